import numpy as np
import pytest
import torch

import calderon
from calderon.geometry.grids import pixel_points
from calderon.learning import loop

TINY = {"count": 48, "hidden_channels": 16, "depth": 1, "n_modes": 8, "batch": 12}


def disc(rng):
    centre = 0.5 * np.exp(2j * np.pi * rng.random())
    return np.where(np.abs(pixel_points(48) - centre) < 0.3, 15.0, 3.0)


@pytest.mark.parametrize("instrument", [None, "adjacent8"])
@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_very_same_weights(tmp_path, monkeypatch, instrument):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    options, taken = {"instrument": instrument, "steps": 12, **TINY}, []

    def stop(stage, fraction):
        if stage == "training" and fraction >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        calderon.train(disc, output=tmp_path / "model", progress=stop, **options)
    calderon.train(
        disc, output=tmp_path / "model", progress=lambda stage, _: taken.append(stage), **options
    )

    assert taken.count("training") == 6
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    resumed, whole = calderon.load_model(tmp_path / "model"), calderon.train(disc, **options)
    torch.testing.assert_close(
        resumed.network.state_dict(), whole.network.state_dict(), atol=0, rtol=0
    )


@pytest.mark.parametrize("instrument", [None, "adjacent8"])
@pytest.mark.slow
def test_a_short_run_learns_a_users_prior_and_its_file_says_the_same(tmp_path, instrument):
    model = calderon.train(
        disc, instrument=instrument, steps=150, output=tmp_path / "disc.safetensors", **TINY
    )
    test = calderon.simulate(disc, 8, instrument=instrument, noise=0.002, seed=3)

    scores = calderon.evaluate(model, test)

    assert scores["relative_l1"] < 0.11  # A uniform image has 0.21.
    assert calderon.evaluate(tmp_path / "disc.safetensors", test) == scores


@pytest.mark.slow
def test_a_dataset_trains_as_its_images_do(tmp_path):
    images = np.stack([disc(np.random.default_rng(seed)) for seed in range(20)])
    calderon.simulate(conductivity=images, grid=96, output=tmp_path / "clean.h5")
    calderon.simulate(conductivity=images, noise=0.2, output=tmp_path / "noisy.npz")
    expected = calderon.train(images, steps=2, **TINY).training["loss"]
    for name in "clean.h5", "noisy.npz":
        found = calderon.train(data=tmp_path / name, steps=2, **TINY).training
        assert (found["bodies"], found["loss"]) == (20, pytest.approx(expected, rel=0.02))


def test_a_time_budget_ends_the_run():
    assert calderon.train(disc, minutes=0.005, **TINY).training["steps"] >= 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_cuda_trains_as_the_cpu_does():
    on_cpu, on_gpu = (
        calderon.train(disc, steps=5, device=name, **TINY) for name in ("cpu", "cuda")
    )
    assert on_gpu.training["loss"] == pytest.approx(on_cpu.training["loss"], rel=1e-2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "either a prior or a dataset"),
        ({"prior": "shapes"}, "no prior or file"),
        ({"prior": "shape", "minutes": -1}, "positive budget"),
        ({"prior": "shape", "count": 10**9}, "count"),
        ({"prior": "shape", "device": "tpu"}, "no device"),
        ({"prior": np.ones((3, 16, 16))}, "uniform"),
        ({"prior": -np.ones((3, 16, 16))}, "positive"),
    ],
)
def test_an_impossible_run_is_refused(options, cause):
    with pytest.raises(calderon.InputError, match=cause):
        calderon.train(**options)


FNO = {"architecture": "fno", "count": 40, "hidden_channels": 8, "n_modes": 4, "pixels": 16}


@pytest.mark.slow
def test_the_fno_learns_at_one_resolution_and_images_at_others(tmp_path):
    calderon.train(disc, epochs=100, batch=16, noise=0.01, output=tmp_path / "fno", **FNO)
    test = calderon.simulate(disc, 8, noise=0.002, seed=3)

    scores = calderon.evaluate(tmp_path / "fno", test)
    assert scores["relative_l1"] < 0.15 and scores["coverage"] > 0.85  # Uniform has 0.21.
    coarse, fine = (calderon.reconstruct(test, model=tmp_path / "fno", pixels=n) for n in (8, 64))
    np.testing.assert_allclose(fine.baseline, 3, rtol=0.01)
    assert coarse.conductivity.shape == (8, 8, 8) and fine.conductivity.min() > 0


def test_the_quick_recipe_learns_where_a_body_lies_from_its_turned_copies(tmp_path):
    points, options = pixel_points(64), FNO | {"count": 3, "pixels": 32, "batch": 16}
    options["hidden_channels"] = 16
    lopsided = np.where(np.abs(points - 0.45 - 0.2j) < 0.3, 4.0, 1)
    model = calderon.train(lambda rng: lopsided, quick=True, bfloat16=True, steps=200, **options)
    unseen = calderon.simulate(conductivity=[lopsided.T, lopsided[::-1, ::-1]], noise=0.01)
    found = calderon.reconstruct(unseen, model=model, pixels=64).conductivity > 2
    centres = (found * points).sum((1, 2)) / found.sum((1, 2))
    np.testing.assert_allclose(centres, [0.2 + 0.45j, -0.45 - 0.2j], atol=0.12)

    # One more step leaves it much as it is, and its file draws the same.
    calderon.train(
        disc, architecture="fno", quick=True, start=model, steps=1, output=tmp_path / "m"
    )
    again = calderon.reconstruct(unseen, model=tmp_path / "m", pixels=64).conductivity > 2
    assert (again == found).mean() > 0.997


def test_the_fno_is_the_papers_by_default():
    model = calderon.train(disc, architecture="fno", steps=1, count=2, batch=1, pixels=24)
    assert sum(weight.numel() for weight in model.network.parameters()) == 2_671_905
    assert model.training["recipe"]["schedule"]["rate"] == 8e-3


@pytest.mark.slow
def test_a_model_for_strong_noise_is_no_worse_on_clean_data():
    model, test = calderon.train(disc, steps=120, noise=0.2, **TINY), calderon.simulate(disc, 8)
    clean, noisy = (calderon.evaluate(model, test, noise=n)["relative_l1"] for n in (0, 0.2))
    assert clean < 1.1 * noisy


def test_validation_keeps_the_best_weights():
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    nearest_to_half = loop.Validation(lambda: abs(network.weight.item() - 0.5), every=1)
    schedule = loop.PaperSchedule(steps=100, seconds=1, rate=0.04)
    options = {"checkpoint": None, "progress": lambda *_: None, "validation": nearest_to_half}
    loop.fit(network, lambda step: -network.weight.sum(), schedule, **options)
    assert network.weight.item() == pytest.approx(0.5, abs=0.02)


def test_bodies_on_disk_train_as_those_in_memory(tmp_path, monkeypatch):
    held = calderon.train(disc, steps=3, **TINY)
    monkeypatch.setattr("calderon.simulation.solved.HELD_BYTES", 0)
    mapped = calderon.train(disc, steps=3, output=tmp_path / "model", **TINY)
    assert mapped.training["loss"] == held.training["loss"]
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(("instrument", "noise"), [(None, 0.1), ("adjacent8", 0.01)])
def test_a_directed_model_draws_what_lies_in_one_place_though_noise_hides_it(
    tmp_path, instrument, noise
):
    points, path = pixel_points(48), tmp_path / "model"

    def fixture_and_object(rng):
        image = np.where(np.abs(points - 0.7 * np.exp(2j * np.pi * rng.random())) < 0.2, 5.0, 1.0)
        return np.where(np.abs(points + 0.25j) < 0.15, 0.5, image)

    options = {"instrument": instrument, "steps": 120, **TINY}
    calderon.train(fixture_and_object, directed=True, output=path, **options)

    test = calderon.simulate(fixture_and_object, 8, instrument=instrument, noise=noise, seed=1)
    change = calderon.reconstruct(test, model=path, pixels=48).change
    below, above = (change[:, np.abs(points - place) < 0.1].mean() for place in (-0.25j, 0.25j))
    assert below == pytest.approx(-0.5, abs=0.15)
    assert above == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize(("name", "prior"), [("tank", "tank"), ("chest", None)])
def test_a_model_is_trained_further_from_its_own_weights(name, prior):
    shipped = calderon.load_model(name)
    before = {key: array.copy() for key, array in shipped.stored()[1].items()}

    further = calderon.train(prior, architecture=name, start=name, steps=2, count=16)

    moved = [np.abs(array - before[key]).max() for key, array in further.stored()[1].items()]
    assert 0 < max(moved) < 0.01
    assert further.training["recipe"]["start"] == shipped.training
    assert all((array == before[key]).all() for key, array in shipped.stored()[1].items())
    with pytest.raises(calderon.InputError, match=f"shape is no {name} model"):
        calderon.train(prior, architecture=name, start="shape")

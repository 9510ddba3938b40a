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
def test_a_short_run_learns_a_users_prior_and_its_file_says_the_same(tmp_path, instrument):
    model = calderon.train(
        disc, instrument=instrument, steps=150, output=tmp_path / "disc.safetensors", **TINY
    )
    test = calderon.simulate(disc, 8, instrument=instrument, noise=0.002, seed=3)

    scores = calderon.evaluate(model, test)

    assert scores["relative_l1"] < 0.11  # A uniform image has 0.21.
    assert calderon.evaluate(tmp_path / "disc.safetensors", test) == scores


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

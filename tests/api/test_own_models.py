"""Anyone's function, module or method gets what calderon's own do."""

import pickle
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import calderon
from calderon.learning import loop

KINDS = {
    "disk": {"prior": "three-phase", "pixels": 96, "noise": 0.01},
    "ball": {"prior": "inclusions", "pixels": 32, "dimension": 3, "grid": 24, "noise": 0.003},
    "ring": {"prior": "inclusions", "pixels": 96, "instrument": "adjacent16", "noise": 0.001},
    "thorax": {"prior": "organs", "pixels": 96, "instrument": "thorax", "grid": 48, "noise": 0.001},
    "solid": {"prior": "inclusions", "pixels": 24, "instrument": "cylinder2x16", "grid": 20},
}


@pytest.fixture(scope="module")
def bodies():
    return calderon.simulate("three-phase", 6, pixels=16, grid=32, modes=4)


def small_network():
    torch.manual_seed(0)
    layers = nn.Flatten(), nn.BatchNorm1d(64), nn.Dropout(0.1), nn.Linear(64, 256), nn.Softplus()
    return nn.Sequential(*layers, nn.Unflatten(1, (1, 16, 16)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_the_misfit_tells_a_functions_right_image_from_a_wrong_one(kind, tmp_path):
    made = calderon.simulate(count=2, seed=3, **KINDS[kind])
    truth = made.conductivity[:]
    right = calderon.reconstruct(made, model=lambda frames: truth, output=tmp_path / "a.png")
    wrong = calderon.reconstruct(made, model=lambda frames: truth[::-1])
    np.testing.assert_array_equal(right.conductivity, truth)
    assert right.misfit.max() < 1.6 and wrong.misfit.min() > 2.4
    assert calderon.score(right, made)["relative_l1"] < 0.01


def test_a_module_is_scored_as_its_output_is_and_left_as_it_was(bodies):
    network = small_network()
    scores = calderon.evaluate(network, bodies)
    assert network.training and np.isfinite(scores["misfit"])
    direct = calderon.score(network.eval()(torch.from_numpy(bodies.data.ntd)), bodies)
    assert direct.keys() == scores.keys()
    assert direct["relative_l1"] == pytest.approx(scores["relative_l1"])
    assert calderon.reconstruct(bodies, model=network, pixels=31).change.shape == (6, 31, 31)


@pytest.mark.parametrize("value", [0.0, -1.0, np.nan])
def test_an_image_that_is_no_conductivity_is_not_called_a_fit(bodies, value):
    image = calderon.reconstruct(bodies, model=lambda ntd: np.full((len(ntd), 8, 8), value))
    assert not (image.misfit < 3).any()


def test_a_function_is_given_no_missing_values():
    tank = calderon.simulate("inclusions", instrument="adjacent16", noise=0.001).data
    tank.voltages[0, 5], seen = np.nan, []
    calderon.reconstruct(tank, model=lambda frames: seen.append(frames) or np.ones((1, 8, 8)))
    assert seen[0][0, 5] == pytest.approx(tank.reference[5])


def test_images_of_the_wrong_shape_are_refused(bodies):
    with pytest.raises(calderon.InputError, match=r"Return \(frames, rows, columns\)"):
        calderon.reconstruct(bodies, model=lambda ntd: np.ones((1, 8, 8)))


def test_any_object_that_prepares_is_a_method(bodies):
    class Blank:
        def prepare(self, calibrated, grid):
            return lambda frames: calderon.Image(np.ones((len(frames), *grid.shape)))

    image = calderon.reconstruct(bodies, method=Blank(), pixels=8)
    assert image.conductivity.shape == (6, 8, 8) and (image.misfit > 3).all()
    by_model = calderon.reconstruct(bodies, method=calderon.load_model("broad").method(), pixels=8)
    assert set(by_model.model) == {"broad"}


@pytest.mark.slow
def test_a_network_resumes_exactly_and_loads_into_a_module(tmp_path, monkeypatch, bodies):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    options, path, steps = (
        {"data": bodies, "steps": 40, "batch": 4, "rate": 0.03},
        tmp_path / "mine",
        [],
    )

    def stop(stage, done):
        if stage == "training" and done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        calderon.train(network=small_network(), output=path, progress=stop, **options)
    calderon.train(
        network=small_network(), output=path, progress=lambda *told: steps.append(told), **options
    )
    whole = calderon.train(network=small_network(), **options)
    loaded = calderon.load_model(path, network=small_network())

    assert len(steps) < 21 and list(tmp_path.iterdir()) == [path]
    torch.testing.assert_close(
        loaded.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0
    )
    errors = [calderon.evaluate(m, bodies)["relative_l1"] for m in (loaded, small_network())]
    assert errors[0] < 0.7 * errors[1]
    with pytest.raises(calderon.InputError, match="network=Sequential"):
        calderon.load_model(path)
    with pytest.raises(calderon.InputError, match="not those of this network"):
        calderon.load_model(path, network=nn.Linear(2, 2))


def test_complex_frozen_and_unused_weights_are_trained_and_stored(tmp_path, bodies):
    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix, self.unused = nn.Linear(64, 64, dtype=torch.cfloat), nn.Linear(1, 1)
            self.frozen = nn.Parameter(torch.ones(()), requires_grad=False)

        def forward(self, ntd):
            return self.frozen * self.mix(ntd.flatten(1) + 0j).abs().view(-1, 8, 8)

    before = deepcopy(network := Odd())
    calderon.train(data=bodies, network=network, steps=3, output=tmp_path / "odd")
    loaded = calderon.load_model(tmp_path / "odd", network=Odd()).network
    assert (loaded.mix.weight == network.mix.weight).all() and loaded.frozen == 1
    assert (loaded.mix.weight.imag != before.mix.weight.imag).any()


def test_a_dataset_has_fresh_noise_and_its_files_truth(tmp_path):
    made = calderon.simulate("shape", 3, pixels=16, grid=32, modes=4, output=tmp_path / "set.h5")
    dataset = pickle.loads(pickle.dumps(calderon.Dataset(tmp_path / "set.h5", noise=0.01)))
    (first, truth), (second, _) = dataset[-1], dataset[2]
    np.testing.assert_array_equal(truth, calderon.read(tmp_path / "set.h5").conductivity[2:][0])
    assert 0 < (first - second).norm() < 0.02 * first.norm()
    frames, _ = next(iter(torch.utils.data.DataLoader(calderon.Dataset(made), 3)))
    np.testing.assert_array_equal(frames, made.data.ntd[:])


@pytest.mark.parametrize("method", [None, "one-step"])
@pytest.mark.parametrize("volts", [1.0, 1e-3])
def test_a_prepared_method_images_as_reconstruct_does(method, volts):
    ring = replace(calderon.load_instrument("adjacent16"), volts=volts)
    tank = calderon.simulate("inclusions", 3, instrument=ring, noise=0.001).data
    tank = replace(tank, voltages=-tank.voltages, reference=-tank.reference)  # It must be mended.
    expected = calderon.reconstruct(tank, method=method, pixels=32).conductivity
    image = calderon.prepare(tank, method=method, pixels=32)
    for frames in tank, tank.voltages, tank.voltages / volts:
        np.testing.assert_allclose(image(frames).conductivity, expected, rtol=1e-3)
    with pytest.raises(calderon.InputError, match="not like those"):
        image(np.ones(207))

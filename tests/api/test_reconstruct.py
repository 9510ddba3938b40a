from dataclasses import replace
from functools import cache

import h5py
import numpy as np
import pytest
from PIL import Image as Picture
from scipy.io import loadmat

import calderon
from calderon.forward.noise import add_noise
from calderon.geometry.fourier import truncate, turn, unit_ntd
from calderon.geometry.grids import pixel_radii
from calderon.learning.metrics import ktc_score, relative_l1


@cache
def clean(prior, instrument=None):
    """Bodies of another seed and a finer solver than any model was trained on."""
    return calderon.simulate(prior, 24, seed=11, grid=192, instrument=instrument)


def noisy(prior, level):
    return add_noise(clean(prior).data.ntd, level, np.random.default_rng(0), "uniform")


@pytest.mark.parametrize(
    ("prior", "level", "papers"),
    [
        ("shape", 0.02, 0.264),
        ("shape", 0.2, 0.357),
        ("three-phase", 0.01, 0.252),
        ("three-phase", 0.2, 0.3),
        ("lognormal", 0.01, 0.014),
        ("lognormal", 0.06, 0.023),
    ],
)
def test_each_model_beats_the_paper_and_explains_its_data(prior, level, papers):
    scores = calderon.evaluate(prior, clean(prior), noise=level)
    assert scores["relative_l1"] < papers * (0.6 if papers > 0.1 and level < 0.1 else 0.95)
    assert 0.5 < scores["misfit"] < 1.6
    assert ("dice" in scores) == (prior == "shape")


@pytest.mark.parametrize("prior", ["shape", "three-phase", "lognormal"])
def test_the_data_chooses_a_model_nearly_as_good_as_its_own(prior):
    chosen, own = (calderon.evaluate(model, clean(prior), noise=0.02) for model in (None, prior))
    assert chosen["relative_l1"] < 1.15 * own["relative_l1"]


def test_a_wrong_model_shows_in_the_misfit():
    assert np.median(calderon.reconstruct(noisy("three-phase", 0.01), model="shape").misfit) > 3


@pytest.mark.parametrize("level", [0.005, 0.03, 0.3])
@pytest.mark.parametrize("symmetrised", [False, True])
def test_the_noise_level_is_estimated(level, symmetrised):
    ntd = noisy("shape", level)
    ntd = (ntd + ntd.mT) / 2 if symmetrised else ntd
    found = calderon.reconstruct(ntd, model="shape", check=False, pixels=8).noise
    assert np.median(found) == pytest.approx(level, rel=0.2 if symmetrised else 0.03)


@pytest.mark.parametrize("background", [1e-5, 0.4, 3e3])
def test_any_background_scales_the_image(background):
    ntd = noisy("three-phase", 0.03)[:4]
    image, scaled = (calderon.reconstruct(ntd / b, pixels=64) for b in (1, background))
    assert relative_l1(scaled.conductivity / background, image.conductivity).max() < 0.005
    np.testing.assert_allclose(scaled.baseline, background, rtol=0.01)


def test_turning_the_body_turns_the_image():
    ntd = noisy("three-phase", 0.03)[:3]
    turned = turn(ntd, np.full(3, np.pi / 2), np.zeros(3, bool))
    before, after = (
        calderon.reconstruct(m, model="three-phase", pixels=64).conductivity for m in (ntd, turned)
    )
    assert relative_l1(after, np.rot90(before, axes=(2, 1))).max() < 0.02


@pytest.mark.parametrize(("n_modes", "bound"), [(8, 0.25), (16, 0.17), (20, 0.17), (64, 0.15)])
def test_any_number_of_modes_serves(n_modes, bound):
    test = calderon.simulate("three-phase", 16, n_modes=n_modes, noise=0.01, seed=5)
    assert calderon.evaluate("three-phase", test)["relative_l1"] < bound


@pytest.mark.parametrize("level", [0, 0.01])
def test_a_homogeneous_disk_gives_a_flat_image(level):
    ntd = add_noise(np.tile(unit_ntd(32) / 2, (8, 1, 1)), level, np.random.default_rng(0))
    image = calderon.reconstruct(ntd, pixels=64)
    assert relative_l1(image.conductivity, np.full((8, 64, 64), 2.0)).max() < 0.01


@pytest.mark.parametrize("inner", [0.2, 1.1, 4.0])
def test_a_centred_disc_is_not_mistaken_for_the_background(inner):
    truth = np.where(pixel_radii(256) < 0.5, inner, 1.0)
    image = calderon.reconstruct(calderon.simulate(conductivity=truth, noise=0.002))
    assert np.log(np.median(image.conductivity[0][pixel_radii(256) < 0.4])) == pytest.approx(
        np.log(inner), rel=0.35
    )
    assert image.baseline[0] == pytest.approx(1, rel=0.005)


@pytest.mark.parametrize("name", ["ktc2023", "kit4", "adjacent8", "skip2-16", "adjacent32", "rpi"])
@pytest.mark.parametrize("absolute", [False, True])
def test_simulated_objects_are_found_by_each_instrument(name, absolute):
    test = calderon.simulate("inclusions", 8, instrument=name, noise=3e-4, seed=2)
    image = calderon.reconstruct(test, absolute=absolute)
    truth = (test.conductivity < 1) + 2 * (test.conductivity > 1)
    assert ktc_score(image.labels, truth).mean() > (
        0.65 if name != "adjacent8" else 0.3 if absolute else 0.45
    )
    assert np.median(image.misfit) < 2


def test_each_frame_is_imaged_from_the_values_it_has():
    data = clean("inclusions", "kit4").data
    frames = data.voltages[:3].copy()
    frames[1, data.instrument.protocol.touching([3])], frames[2] = np.nan, np.nan
    whole, image = (
        calderon.reconstruct(replace(data, voltages=v), pixels=64)
        for v in (data.voltages[:3], frames)
    )
    assert np.abs(np.log(image.conductivity[0] / whole.conductivity[0])).max() < 0.02
    assert (image.labels[1] == whole.labels[1]).mean() > 0.94
    assert np.isnan(image.conductivity[2]).all() and np.isnan(image.misfit[2])


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5", ".NPZ"])
def test_streamed_files_hold_the_image(tmp_path, suffix):
    ntd, path = np.tile(noisy("shape", 0.02), (2, 1, 1)), tmp_path / f"image{suffix}"
    image = calderon.reconstruct(ntd, pixels=32)
    calderon.stream(ntd, pixels=32).save(path)
    stored = {".mat": loadmat, ".h5": h5py.File}.get(suffix, np.load)(path)
    for name in "conductivity", "change", "labels", "x", "y", "misfit":
        np.testing.assert_array_equal(np.squeeze(stored[name]), getattr(image, name))


def test_a_recording_becomes_an_animation(tmp_path):
    calderon.reconstruct(clean("inclusions", "kit4"), pixels=32).save(tmp_path / "run.gif")
    with Picture.open(tmp_path / "run.gif") as animation:
        assert animation.n_frames == 24


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (np.eye(9), {}, "not a set of NtD matrices"),
        (truncate(unit_ntd(8), 2), {}, "at least J = 4"),
        (np.where(np.eye(16), unit_ntd(8), np.nan), {}, "not finite"),
        (-unit_ntd(8), {}, "positive diagonal"),
        (np.zeros((16, 16)), {}, "positive diagonal"),
        (np.linalg.inv(unit_ntd(16)), {}, "Dirichlet-to-Neumann"),
        (np.diag(1 / np.repeat(np.arange(1, 17), 2)), {}, "Order its rows"),
        (unit_ntd(8), {"model": "ktc2023"}, "made for ktc2023"),
        (unit_ntd(8), {"model": "shapes"}, "no model or file"),
        (unit_ntd(8), {"pixels": 10**5}, "8 to 2048"),
        (unit_ntd(8), {"reference": unit_ntd(6)}, "same modes"),
    ],
)
def test_unusable_input_is_refused(source, options, cause):
    with pytest.raises(calderon.InputError, match=cause):
        calderon.reconstruct(source, **options)


@pytest.mark.parametrize("model", ["shape", "ktc2023"])
def test_a_model_for_another_instrument_is_refused(model):
    with pytest.raises(calderon.InputError, match="but the data are voltages of kit4"):
        calderon.reconstruct(clean("inclusions", "kit4"), model=model)


@pytest.mark.parametrize("samples", [-1, 10**6])
def test_an_impossible_number_of_draws_is_refused(samples):
    with pytest.raises(calderon.InputError, match="Ask for 0 to 8,192"):
        calderon.reconstruct(np.diag(1 / np.tile(np.arange(1, 9), 2)), samples=samples)


def test_the_intervals_of_several_batches_wait_until_they_are_asked_for():
    data = calderon.simulate("shape", 34, noise=0.01, pixels=32, grid=32)
    options = {"model": "shape", "check": False, "pixels": 160}
    image, parts = calderon.reconstruct(data, **options), list(calderon.stream(data, **options))

    assert len(parts) > 1 and callable(vars(image)["lower"])
    for name in "conductivity", "lower", "upper", "probabilities":
        expected = np.concatenate([getattr(part, name) for part in parts])
        np.testing.assert_array_equal(getattr(image, name), expected)

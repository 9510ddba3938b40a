import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

import calderon
from calderon.forward.disk import disk_solver
from calderon.forward.noise import add_noise
from calderon.geometry.fourier import unit_ntd
from calderon.geometry.grids import in_disk, pixel_points
from calderon.inverse.learned.flow import SPACE
from calderon.inverse.learned.marginals import SUMMARY
from calderon.inverse.linear.ntd_encoder import NtdEncoder
from calderon.studies.ranks import ranks_of, uniformity

PIXELS, DISK = 52, in_disk((52, 52))  # Every fifth of 256 pixels.


@cache
def case(prior, instrument=None):
    """Bodies and their noisy data."""
    test = calderon.simulate(
        prior, 32, seed=21, instrument=instrument, noise=0.002 if instrument else 0.03
    )
    return test.conductivity[:, ::5, ::5], test.data


@cache
def imaged(prior, model, instrument=None):
    return calderon.reconstruct(case(prior, instrument)[1], model=model, pixels=PIXELS, samples=19)


def within(image, bodies):
    return ((image.lower <= bodies) & (bodies <= image.upper))[..., DISK].mean()


CASES = [
    ("lognormal", "lognormal", None),
    ("shape", "shape", None),
    ("three-phase", None, None),
    ("inclusions", "ring16", "kit4"),
]


@pytest.mark.parametrize(("prior", "model", "instrument"), CASES)
@pytest.mark.slow
def test_intervals_hold_the_truth_the_image_and_the_draws(prior, model, instrument):
    truth, image = case(prior, instrument)[0], imaged(prior, model, instrument)
    most = 0.94 if prior == "lognormal" else 1
    assert 0.86 < within(image, truth) <= most
    assert 0.86 < within(image, image.samples.swapaxes(0, 1)) <= most
    assert within(image, image.conductivity) == 1
    widths = (
        np.log(image.upper / image.lower),
        np.ptp(np.quantile(np.log(truth), [0.05, 0.95], 0), axis=0),
    )
    assert widths[0][:, DISK].mean() < 0.5 * widths[1][DISK].mean()
    assert image.outside.mean() < 0.15


@pytest.mark.parametrize(("prior", "model", "instrument"), CASES[1:])
def test_probabilities_are_calibrated_and_are_those_of_the_draws(prior, model, instrument):
    truth, image = case(prior, instrument)[0], imaged(prior, model, instrument)
    np.testing.assert_allclose(image.probabilities.sum(1), 1, atol=1e-5)
    chances = image.probabilities[:, 2]
    for doubtful in (chances > 0.05) & (chances < 0.5), (chances > 0.5) & (chances < 0.95):
        expected = chances[doubtful].mean()
        assert (truth[doubtful] > 1).mean() == pytest.approx(expected, abs=0.1)
        assert (image.samples > 1.1 * image.samples[..., :1, :1]).mean(1)[
            doubtful
        ].mean() == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("prior", "model", "instrument"), CASES[:3])
def test_draws_give_honest_intervals_of_a_mean(prior, model, instrument):
    means = imaged(prior, model, instrument).samples.mean((2, 3))
    scores = (case(prior)[0].mean((1, 2)) - means.mean(1)) / means.std(1)
    assert 0.6 < np.sqrt(np.mean(scores**2)) < 1.7


def test_each_draw_is_checked_against_the_data_and_the_check_changes_none():
    test = calderon.simulate("three-phase", 4, seed=22, noise=0.01)
    options = {"model": "three-phase", "pixels": 192, "samples": 8}
    checked, plain = (calderon.reconstruct(test, check=c, **options) for c in (True, False))
    encoder = NtdEncoder(calderon.load_model("three-phase").basis, 32)
    frames = encoder(test.data.ntd[:]).take(np.arange(4).repeat(8))

    bodies = (checked.samples / checked.samples[..., :1, :1]).reshape(32, 192, 192)
    misfits = frames.misfit(disk_solver(128, 32)(bodies) - unit_ntd(32)).reshape(4, 8)
    np.testing.assert_allclose(checked.sample_misfit, misfits, rtol=0.15)
    np.testing.assert_array_equal(checked.samples, plain.samples)
    assert np.isnan(plain.sample_misfit).all()


def test_fitting_the_draws_further_leaves_the_laws_of_the_points():
    model = calderon.calibrate("shape", "shape", draws_only=True, count=20, steps=3)
    before, after = (
        calderon.reconstruct(case("shape")[1].ntd[0], model=own, pixels=PIXELS, samples=1)
        for own in ("shape", model)
    )
    np.testing.assert_array_equal(after.probabilities, before.probabilities)
    assert (after.samples != before.samples).any()


def test_draws_look_like_the_priors_bodies():
    draws, truth = imaged("shape", "shape").samples, case("shape")[0]
    assert (np.minimum(np.abs(draws - 1), np.abs(draws / 100 - 1)) < 0.02).mean() > 0.999
    assert np.diff(draws > 50).mean() == pytest.approx(np.diff(truth > 50).mean(), rel=0.1)


@pytest.mark.parametrize("model", ["lognormal", "three-phase"])
def test_a_draw_depends_on_its_frame_and_seed_alone(model):
    ntd = case(model)[1].ntd
    fine = calderon.reconstruct(ntd[:3], model=model, pixels=103, samples=30).samples[
        2, :2, ::2, ::2
    ]
    same, other = (
        calderon.reconstruct(ntd[2], model=model, pixels=52, samples=2, seed=seed).samples[0]
        for seed in (0, 1)
    )
    assert (
        np.isclose(fine, same, rtol=1e-3).mean() > 0.999 > np.isclose(fine, other, rtol=1e-3).mean()
    )


def test_the_flow_is_a_certified_operator_on_functions():
    flow, generator = (
        calderon.load_model("three-phase").uncertainty.flow,
        torch.Generator().manual_seed(0),
    )
    reference = torch.randn(2, flow.channels, SPACE.size, generator=generator, dtype=torch.float64)
    summary = torch.randn(2, SUMMARY, generator=generator, dtype=torch.float64) / 3
    with torch.no_grad():
        function = SPACE.decode(reference, (36, 80))
        moved = flow.operator(function, summary)
        torch.testing.assert_close(SPACE.encode(moved), flow.coefficients(reference, summary))
        torch.testing.assert_close(flow.operator.inverse(moved, summary, tolerance=1e-8), function)
    assert flow.operator.guarantee.lower > 0


@pytest.mark.slow
def test_a_file_without_error_bars_images_alike_and_can_be_given_them(tmp_path):
    path, (truth, data) = tmp_path / "old.safetensors", case("lognormal")
    replace(calderon.load_model("lognormal"), uncertainty=None, novelty=None).save(path)
    before = calderon.reconstruct(data, model=path, pixels=PIXELS)
    assert before.lower is before.outside is None
    np.testing.assert_allclose(
        before.conductivity, imaged("lognormal", "lognormal").conductivity, 1e-5
    )
    with pytest.raises(calderon.InputError, match="no error bars"):
        calderon.reconstruct(data, model=path, samples=1)

    calderon.calibrate(path, "lognormal", count=100, steps=60, output=path)
    after = calderon.reconstruct(data, model=path, pixels=PIXELS)
    np.testing.assert_array_equal(after.conductivity, before.conductivity)
    assert 0.8 < within(after, truth) < 0.96
    assert after.outside.mean() < 0.2
    assert calderon.reconstruct(case("shape")[1], model=path, pixels=8).outside.all()


def test_the_alarm_catches_what_the_misfit_misses():
    image = calderon.reconstruct(case("shape")[1], model="three-phase", pixels=8)
    assert np.median(image.misfit) < 3 and image.outside.mean() > 0.85


def test_strong_noise_does_not_hide_which_prior_it_is():
    ntd = add_noise(case("shape")[1].ntd, 0.2, np.random.default_rng(0))
    assert (calderon.reconstruct(ntd, pixels=8).model == "shape").mean() > 0.85


def test_a_body_that_no_model_explains_is_refined_and_its_intervals_widen():
    points = pixel_points(256)
    odd = np.where(np.abs(points - 0.9j) < 0.3, 0.1, 1) * np.where(
        np.abs(points + 0.3) < 0.25, 4, 1
    )
    bodies = np.stack([np.where(np.abs(points) < 0.3, 3.0, 1), odd])
    test = calderon.simulate(conductivity=bodies, noise=0.002)
    image = calderon.reconstruct(test, pixels=PIXELS, samples=9)
    named = calderon.reconstruct(test, model="broad", pixels=PIXELS)

    assert list(image.model == "gauss-newton") == [False, True]
    assert image.outside[1] and image.misfit[1] < 1.5 < 3 < named.misfit[1]
    errors = [
        np.abs(np.log(i.conductivity[1] / odd[::5, ::5]))[DISK].mean() for i in (image, named)
    ]
    assert errors[0] < 0.9 * errors[1]
    last = image.take(slice(1, 2))
    assert within(last, odd[::5, ::5]) > 0.8 and within(last, image.samples[1]) > 0.8


def test_a_frame_without_values_has_no_error_bars():
    data = case("inclusions", "kit4")[1]
    frames = data.voltages[:3].copy()
    frames[1], frames[2, data.instrument.protocol.touching([3])] = np.nan, np.nan
    image = calderon.reconstruct(replace(data, voltages=frames), pixels=16, samples=2)
    image = pickle.loads(pickle.dumps(image))
    for array in image.lower, image.upper, image.probabilities, image.samples:
        assert np.isnan(array[1]).all() and np.isfinite(array[::2]).all()


@pytest.mark.parametrize(("spread", "honest"), [(1, True), (0.7, False), (1.4, False)])
def test_the_test_of_ranks_tells_honest_draws_even_with_ties(spread, honest):
    rng = np.random.default_rng(0)
    truth, draws = rng.standard_normal((1000, 1)), spread * rng.standard_normal((1000, 9, 1))
    ranks = ranks_of(truth.round(), draws.round(), rng)
    assert (uniformity(np.bincount(ranks.ravel())) > 0.01) == honest


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("ring16", {}, "Give that instrument"),
        ("shape", {"instrument": "kit4"}, "made for NtD"),
        ("shape", {"among": ["lognormal"]}, "leave out the model's own"),
        ("shape", {"steps": 0}, "steps"),
    ],
)
def test_an_impossible_calibration_is_refused(model, options, cause):
    with pytest.raises(calderon.InputError, match=cause):
        calderon.calibrate(model, "shape", **options)

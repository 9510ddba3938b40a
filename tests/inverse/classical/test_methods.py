"""The classical methods as users call them, on data from finer meshes and on real tanks."""

import csv
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage, signal

import calderon
from calderon.data.measurement import ElectrodeData, NtdData
from calderon.forward.body import BodyModel
from calderon.geometry.cells import mesh_of
from calderon.geometry.fourier import frequencies
from calderon.geometry.grids import pixel_points
from calderon.inverse.calibration import calibrate
from calderon.inverse.grid import Grid

METHODS = "gauss-newton", "one-step", "tv", "greit"

PLACES = {2: np.array([0.45, 0.2, 0.7]), 1: np.array([-0.3, -0.35, 1.3])}


@cache
def tank(name="adjacent16", high=2.0, low=0.5, noise=0.002):
    """Two round objects on a background of 0.3, with contacts of all sizes."""
    device, rng = calderon.load_instrument(name), np.random.default_rng(0)
    mesh = mesh_of(device, 12_000 if device.dimension == 2 else 40_000)
    bodies = np.full((2, len(mesh.cells)), 0.3, type(high))
    for kind, contrast in (2, high), (1, low):
        apart = mesh.centres / device.size - PLACES[kind][: device.dimension]
        bodies[0, np.linalg.norm(apart, axis=1) < 0.27] *= contrast
    contact = rng.uniform(0.02, 0.2, device.electrodes.count) * device.size
    frame, reference = device.protocol.voltages(BodyModel(mesh).impedance(bodies, contact))
    frame += noise * np.sqrt(np.mean(frame.real**2)) * rng.normal(size=frame.shape)
    return ElectrodeData(
        instrument=device,
        voltages=frame.real[None],
        quadrature=frame.imag[None] if np.iscomplexobj(frame) else None,
    ).against(reference)


def prepared(data, method="gauss-newton", pixels=64, open_ended=False, **options):
    """The method alone, without the checks of the data."""
    grid = Grid(pixels, getattr(data, "instrument", None), data.dimension)
    return calderon.METHODS[method](**options).prepare(calibrate(data, open_ended=open_ended), grid)


def imaged(data, method="gauss-newton", **options):
    return prepared(data, method, **options)(calibrate(data).phasors[0][:])


def points(image):
    grids = np.meshgrid(*image.axes[::-1], indexing="ij")[::-1]
    return np.stack(grids, -1) / (image.instrument.size if image.instrument else 1)


def near(image, kind, radius=0.15):
    return np.linalg.norm(points(image) - PLACES[kind][: image.dimension], axis=-1) < radius


def assert_in_place(image, frame=0):
    for kind, place in PLACES.items():
        centre = points(image)[image.labels[frame] == kind].mean(0)
        assert np.linalg.norm(centre - place[: image.dimension]) < 0.1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["kit4", "thorax"])
@pytest.mark.parametrize("absolute", [False, True])
def test_objects_background_and_noise_are_found(name, method, absolute):
    image = imaged(tank(name).against(None) if absolute else tank(name), method)
    assert_in_place(image)
    assert image.baseline[0] == pytest.approx(0.3, rel=0.04)
    assert image.difference != absolute and image.model[0] == method
    assert np.ptp(image.conductivity[0][~image.inside]) == 0
    assert image.misfit[0] < (1.2 if method in ("gauss-newton", "tv") else 3)


def test_total_variation_gets_the_contrasts():
    image = imaged(tank(), "tv")
    for kind, contrast in (2, 2.0), (1, 0.5):
        assert image.conductivity[0][near(image, kind)] == pytest.approx(0.3 * contrast, rel=0.15)


@pytest.mark.parametrize("method", ["gauss-newton", "tv"])
def test_the_closed_form_of_a_centred_inclusion(method):
    j = frequencies(16)
    share = 0.5 ** (2 * j) * (3 - 1) / (3 + 1)
    image = imaged(NtdData(ntd=np.diag((1 - share) / (5 * j * (1 + share)))[None]), method)
    radii = np.linalg.norm(points(image), axis=-1)
    assert image.conductivity[0][radii < 0.4].mean() == pytest.approx(15, rel=0.12)
    assert image.conductivity[0][radii > 0.65] == pytest.approx(5, rel=0.08)
    assert ((image.labels[0] == 2) != (radii < 0.5)).mean() < 0.03


def test_noise_and_misfit_of_ntd_matrices():
    simulated = calderon.simulate("lognormal", 1, noise=0.05, pixels=64)
    image = imaged(simulated.data)
    assert image.noise[0] == pytest.approx(0.05, rel=0.1)
    assert image.misfit[0] == pytest.approx(1, abs=0.2)
    truth = simulated.conductivity[:]
    assert np.abs(image.conductivity - truth).mean() < 0.7 * np.abs(truth - 1).mean()


@pytest.mark.parametrize("method", ["gauss-newton", "tv"])
def test_a_cylinder(method):
    image = imaged(tank("cylinder2x16", 3.0, 0.3), method, pixels=24, cells=15_000)
    assert image.conductivity.shape == (1, 24, 24, 24)
    assert_in_place(image)


@pytest.mark.parametrize("method", METHODS)
def test_phase_is_told_from_magnitude(method):
    image = imaged(tank(high=1 + 0.3j), method)
    assert image.susceptivity[0][near(image, 2)].mean() == pytest.approx(0.09, rel=0.35)
    assert np.abs(image.susceptivity[0][near(image, 1)]).max() < 0.01
    assert np.abs(image.change[0][near(image, 2)]).max() < 0.1


@pytest.mark.parametrize("method", METHODS)
def test_missing_values_and_a_glitch(method):
    data = tank()
    frames = np.repeat(data.voltages, 3, axis=0)
    frames[0, data.instrument.protocol.touching([3])] = np.nan
    frames[1, 40] *= 2
    frames[2] = np.nan
    image = imaged(replace(data, voltages=frames), method)
    assert_in_place(image, 0)
    assert_in_place(image, 1)
    assert image.noise[1] < 0.01
    assert np.isnan(image.conductivity[2]).all() and not image.labels[2].any()


@pytest.mark.parametrize("method", METHODS)
def test_no_change_gives_no_image(method):
    image = imaged(replace(tank(), voltages=tank().reference[None]), method)
    assert np.abs(image.change).max() < 1e-4 and image.misfit[0] < 1.5


def test_the_unit_of_the_voltages_only_scales_the_image():
    data = tank("kit4").against(None)
    scaled = imaged(replace(data, voltages=1e6 * data.voltages))
    np.testing.assert_allclose(1e6 * scaled.conductivity, imaged(data).conductivity, rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_more_regularisation_is_fainter(method):
    peaks = [imaged(tank(), method, regularisation=f).change.max() for f in (1, 100, 10_000)]
    assert peaks == sorted(peaks, reverse=True) and peaks[2] < 0.6 * peaks[0]


@pytest.mark.parametrize("method", ["gauss-newton", "tv", "greit"])
def test_a_brief_event_in_an_idle_recording_shows(method):
    data, rng = tank(), np.random.default_rng(1)
    frames = data.reference + 1e-3 * data.reference.std() * rng.normal(size=(100, 208))
    frames[3] = data.voltages[0]
    made = prepared(replace(data, voltages=frames), method, pixels=64)
    image = made(frames[:8])
    assert made.batch > 1
    assert_in_place(image, 3)
    assert image.change[3].max() > 0.4 and not np.delete(image.labels, 3, axis=0).any()


@pytest.mark.parametrize("method", METHODS)
def test_frames_after_a_first_that_is_the_reference(method):
    first = replace(tank(), voltages=tank().reference[None])
    image = prepared(first, method, open_ended=True)(tank().voltages)
    assert_in_place(image)
    assert image.conductivity[0, 0, 0] == pytest.approx(0.3, rel=0.05)


def test_large_changes_in_a_recording_are_iterated():
    data = tank(high=20.0, low=0.02)
    made = prepared(replace(data, voltages=data.voltages.repeat(20, 0)), pixels=64)
    assert made(data.voltages).misfit[0] < 0.5 < 1 < imaged(data, "one-step").misfit[0]


def test_a_good_start_stays_sharp_and_a_bad_one_is_dropped():
    plain, made = imaged(tank()), prepared(tank(), pixels=64)
    truth = 0.3 * 2.0 ** near(plain, 2, 0.27) * 0.5 ** near(plain, 1, 0.27)
    starts = np.array([7 * truth**0.8, truth[::-1]])
    image, deviation = made.solve(tank().voltages.repeat(2, 0), starts)
    good, bad, unsteered = np.abs(np.r_[image.conductivity, plain.conductivity] - truth).mean(
        (1, 2)
    )
    assert good < 0.5 * unsteered and bad == pytest.approx(unsteered, rel=0.01)
    covered = np.abs(np.log(image.conductivity[1] / truth)) < 1.645 * deviation[1]
    assert 0.75 < covered[image.inside].mean() < 0.99


@pytest.mark.parametrize("method", ["gauss-newton", "tv"])
def test_each_frame_begins_at_its_own_start(method):
    made = calderon.simulate("inclusions", 2, instrument="adjacent16", noise=1e-3, pixels=64)
    plain, started = (
        calderon.evaluate(data=made, method=method, **start)["relative_l1"]
        for start in ({}, {"start": made.conductivity})
    )
    assert started < 0.5 * plain


@pytest.mark.parametrize("instrument", ["adjacent16", None])
@pytest.mark.parametrize("method", ["one-step", "tv"])
def test_a_known_reference_body_is_kept_and_changes_are_of_it(method, instrument):
    z = pixel_points(64)
    body, spot = 2 * np.where(np.abs(z + 0.2) < 0.6, 0.2, 1), np.abs(z + 0.3) < 0.25
    both = np.array([body, body * np.where(spot, 1.5, 1)])
    data = calderon.simulate(conductivity=both, instrument=instrument, noise=1e-5).data
    options = {"method": method, "pixels": 64} | ({"reference": 0} if instrument else {})
    image = calderon.reconstruct(data, background=body, **options)
    assert np.abs(image.conductivity[0] / body - 1).mean() < 0.03
    change = image.change[1] - image.change[0]
    assert abs(z.flat[change.argmax()] + 0.3) < 0.25
    assert change[image.inside].sum() / (0.5 * spot.sum()) == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "greit", "iterations": 3},
        {"method": "tv", "iterations": 0},
        {"method": "tv", "regularisation": 1e-9},
        {"method": "tv", "samples": 2},
        {"method": "tv", "start": -np.ones((8, 8))},
        {"method": "tv", "background": np.ones((2, 8, 8))},
        {"method": "greit", "start": np.ones((8, 8))},
        {"method": "tv", "regularise": 2},
    ],
)
def test_impossible_options_are_refused(options):
    with pytest.raises(calderon.InputError):
        calderon.reconstruct(tank(), **options)


@pytest.mark.slow
def test_pytorch_is_not_loaded():
    script = (
        "import sys, calderon; tank = calderon.simulate('shape', instrument='adjacent8')\n"
        "calderon.reconstruct(tank, method='greit'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def centres(image, kind):
    regions, count = ndimage.label(image.labels[0] == kind)
    objects = (points(image)[regions == number + 1] for number in range(count))
    return np.array([pixels.mean(0) for pixels in objects if len(pixels) > 8])


@pytest.mark.parametrize("method", ["gauss-newton", "tv"])
@pytest.mark.parametrize("case", ["3_2", "3_4", "4_4", "5_1"])
def test_kit4_absolutely(shared, case, method):
    image = imaged(calderon.read(shared / f"kit4/datamat_{case}.mat"), method)
    with (shared / "kit4/targets.csv").open() as file:
        targets = [row for row in csv.DictReader(file) if row["case"] == case]
    for kind, material in (1, "plastic"), (2, "metal"):
        places = [[float(row["x"]), float(row["y"])] for row in targets if row["kind"] == material]
        assert len(found := centres(image, kind)) == len(places)
        assert all(np.linalg.norm(found - place, axis=1).min() < 0.1 for place in places)


@pytest.mark.slow
def test_the_rpi_phantom_has_two_lungs_and_a_heart(shared):
    image = imaged(calderon.read(shared / "eidors/rpi/ACT2000r.txt"), "tv")
    found, labels = image.conductivity[0], image.labels[0]
    assert np.linalg.norm(centres(image, 2) - [0, -0.4]) < 0.15
    left, between, right = found[42, [14, 32, 49]]
    assert max(left, right) < 0.8 * between
    assert found[labels == 2].mean() == pytest.approx(0.75, rel=0.25)
    assert found[labels == 1].mean() == pytest.approx(0.24, rel=0.3)


@pytest.mark.parametrize("method", ["gauss-newton", "greit"])
def test_the_neonate_breathes_in_one_step(shared, method):
    image = calderon.reconstruct(shared / "eidors/P04P-1016.get", method=method, pixels=64)
    breaths, _ = signal.find_peaks(-image.curve, prominence=np.ptp(image.curve) / 3)
    assert len(breaths) == 9 and (method == "greit" or "one linear step" in image.notes[-1])
    across = (image.change[breaths].mean(0) - image.change[breaths - 9].mean(0))[24:40].mean(0)
    right, middle, left = across[:28].min(), across[30:44].max(), across[44:].min()
    assert right < left < 0.3 * right < middle


def test_a_rare_large_change_is_iterated_in_a_long_recording():
    lone = tank(high=10.0, low=0.1)
    frames = lone.reference * np.random.default_rng(0).normal(1, 1e-3, (1200, len(lone.reference)))
    frames[7] = lone.voltages[0]

    among = prepared(replace(lone, voltages=frames), "tv")(frames[6:9])

    assert among.conductivity[1] == pytest.approx(
        prepared(lone, "tv")(lone.voltages).conductivity[0], rel=0.02
    )
    assert np.abs(among.change[[0, 2]]).max() < 0.05

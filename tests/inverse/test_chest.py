"""The chest model: its laws, solid chests from scikit-fem, and real breaths."""

import json
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import calderon
from calderon.data.measurement import ElectrodeData
from calderon.forward.chest import SolidChest, layer_levels, port_weights
from calderon.geometry.instrument import Protocol
from calderon.geometry.section import disk_mesh, from_disk, skin_of, turns_of
from calderon.inverse.calibration import calibrate
from calderon.inverse.grid import Grid

SKIN = skin_of(np.exp(2j * np.pi * np.arange(240) / 240).view(float).reshape(-1, 2) @ [1, 0.7j])
POINTS = from_disk(SKIN, disk_mesh()[0][disk_mesh()[1]].mean(1))
LUNGS = np.hypot((abs(POINTS.real) - 0.5) / 0.33, POINTS.imag / 0.5) < 1


def measure(rise, instrument="adjacent16", protocol=None):
    """An elliptic chest with two lungs, before and after its log resistivity rises."""
    device = calderon.load_instrument(instrument)
    device = replace(device, protocol=protocol or device.protocol)
    ports = port_weights(turns_of(device.electrodes.centres), 1 / 80)
    tissues = np.tile(np.where(LUNGS, 0.12, 0.3), (5, 1))
    solids = (SolidChest(SKIN, layer_levels(1, 0.06), tissues / np.exp(r)) for r in (0, rise))
    reference, frame = (device.protocol.voltages(ports @ s.impedance @ ports.T) for s in solids)
    return ElectrodeData(instrument=device, voltages=frame[None], reference=reference)


def air(image):
    return -np.log1p(image.change[0])


def right_share(image):
    shown = np.where(air(image) > 0.2 * air(image).max(), air(image), 0)
    return shown[:, image.x < 0].sum() / shown.sum()


@pytest.fixture(scope="module")
def breath():
    return measure(0.2 * LUNGS)


def test_a_breath_is_drawn_in_the_shape_that_the_reference_shows(breath):
    image = calderon.reconstruct(breath, pixels=48, samples=200)
    assert image.model[0] == "chest" and image.is_chest and not image.outside[0]
    width, depth = np.ptp(image.canvas.outline, axis=(0, 1))
    assert depth / width == pytest.approx(0.7, abs=0.08)
    at = [np.argmin(abs(image.x - x)) for x in (-0.55, 0, 0.55)]
    np.testing.assert_allclose(air(image)[24, at], [0.2, 0, 0.2], atol=0.08)
    assert (image.lower <= image.conductivity).all() and (image.conductivity <= image.upper).all()
    held = (image.lower[:, None] <= image.samples) & (image.samples <= image.upper[:, None])
    assert held[..., image.inside].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("instrument", "protocol"),
    [
        ("adjacent8", None),
        ("adjacent16", None),
        ("skip2-16", None),
        ("skip4-32", None),
        ("thorax", None),
        (
            "adjacent16",
            Protocol.crossing(np.eye(16) - np.roll(np.eye(16), 3, 1), np.eye(16) - 1 / 16),
        ),
    ],
)
def test_a_lung_that_is_still_is_not_painted(instrument, protocol):
    data = measure(0.2 * LUNGS * (POINTS.real < 0), instrument, protocol)
    assert right_share(calderon.reconstruct(data, model="chest", pixels=32)) > 0.97


@pytest.mark.parametrize("place", [0, 0.68j, -0.6j, 0.97, -0.7 - 0.45j])
def test_a_change_outside_the_lungs_shows_where_it_is(place):
    image = calderon.reconstruct(measure(0.3 * (abs(POINTS - place) < 0.13)), pixels=48)
    weights = air(image) * (air(image) > air(image).max() / 2)
    assert abs(np.average(image.x + 1j * image.y[:, None], weights=weights) - place) < 0.1


def test_the_unit_does_not_matter_and_a_breath_out_is_the_opposite(breath):
    image = air(calderon.reconstruct(breath, pixels=32))
    back = breath.reference**2 / breath.voltages
    other = calderon.reconstruct(1e3 * back, reference=1e3 * breath.reference, pixels=32)
    np.testing.assert_allclose(air(other), -image, atol=0.01)


def test_each_frame_is_imaged_from_the_values_that_it_has(breath):
    frames = np.r_[breath.voltages, breath.voltages, breath.voltages, [breath.reference]]
    frames[1, breath.instrument.protocol.touching([3])], frames[2, 5:] = np.nan, np.nan
    image = calderon.prepare(breath, pixels=32)(frames)
    whole, less, none, still = image.change[:, image.inside]
    assert np.corrcoef(whole, less)[0, 1] > 0.95 and np.isnan(none).all() and not still.any()


def test_files_hold_the_outline_and_the_electrodes(breath, tmp_path):
    image = calderon.reconstruct(breath, pixels=16, output=tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as stored:
        np.testing.assert_array_equal(stored["inside"], image.inside)
        assert len(stored["electrode_angles"]) == 16


def test_noise_alone_gives_next_to_no_image(breath):
    size = np.sqrt(np.mean((breath.voltages / breath.reference - 1) ** 2))
    noise = size * np.random.default_rng(0).standard_normal((20, 208))
    image = calderon.prepare(breath, pixels=32)(breath.reference * (1 + noise))
    assert np.abs(image.change).max((1, 2)).mean() < 0.06


def test_what_the_model_cannot_image_is_refused(breath):
    model = calderon.load_model("chest")
    with pytest.raises(calderon.InputError, match="changes only"):
        model.method().prepare(calderon.Calibrated(breath.against(None)), calderon.Grid(8))
    with pytest.raises(calderon.InputError, match="one belt"):
        calderon.reconstruct(measure(0.2 * LUNGS, "trigonometric16"), model=model)


@pytest.mark.slow
def test_a_model_is_trained_stored_and_named(tmp_path, breath):
    path = tmp_path / "own.safetensors"
    model = calderon.train(architecture="chest", steps=2, output=path)
    fresh, stored = (calderon.reconstruct(breath, model=m, pixels=16) for m in (model, path))
    np.testing.assert_array_equal(fresh.change, stored.change)
    assert calderon.load_model("chest16") is calderon.load_model("chest")
    with pytest.raises(calderon.InputError, match="its own solid chests"):
        calderon.train("organs", architecture="chest")


def test_a_traced_chest_from_another_solver_is_imaged_better_than_by_greit(shared, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    bench = import_module("chests")
    traced = next(iter(json.loads((shared / "lungs/ct_outlines.json").read_text()).values()))
    chest = bench.Chest(traced, fat=0.05, slip=0.002, seed=0)
    pixels = bench.BOX.real * chest.half.real + 1j * bench.BOX.imag * chest.half.imag
    rise, truth = (chest.lungs(p) * ((p.real < 0) | (p.imag > 0)) for p in (chest.points, pixels))
    solved = [
        chest.solve(chest.conductivity() / np.exp(s * rise * chest.thorax))[0] for s in (0, 0.2)
    ]
    frames, inside = bench.values(np.array(solved), 16, 0), bench.contains(chest.skin, pixels)
    ours, theirs = (
        np.array(bench.errors(imager(frames[0], frames[1:])[0], truth * 1.0, inside))
        for imager in (bench.ours(None), bench.stored_greit)
    )
    assert (ours[:2] < 0.6 * theirs[:2]).all()


def mean_breath(path):
    data = calderon.read(path)
    frames = data.voltages[:]
    sums = np.nansum(frames / np.nanmean(frames, 0), 1)
    full, empty = frames[sums > np.quantile(sums, 0.8)], frames[sums < np.quantile(sums, 0.2)]
    return calderon.reconstruct(
        full.mean(0), reference=empty.mean(0), instrument=data.instrument, pixels=32
    )


@pytest.mark.parametrize("pig", [1, 2])
def test_an_injured_left_lung_takes_less_air(shared, pig):
    before, after = (
        right_share(mean_breath(shared / f"lungs/{pig}-{state}.RAW"))
        for state in ("control", "injury")
    )
    assert 0.4 < before < 0.7 and after > before + 0.1


def test_the_lungs_of_a_patient_fill_as_the_pressure_rises(shared):
    runs = [calderon.read(shared / f"lungs/1007_c{step}.get").voltages[:] for step in (1, 2, 3, 4)]
    expired = [run[run.sum(1) < np.quantile(run.sum(1), 0.2)].mean(0) for run in runs]
    image = calderon.reconstruct(np.array(expired), reference=0, instrument="goe-mf", pixels=32)
    assert (np.diff(image.curve) < 0).all()


def test_a_classical_method_starts_from_the_chest_drawn_on_its_own_disk(breath):
    calibrated = calibrate(breath)
    grid = Grid(48, breath.instrument, binding=True)

    start = calderon.load_model("chest").method().prepare(calibrated, grid)(breath.voltages)

    assert start.x == pytest.approx(grid.axes[0], abs=1.01 / 48)  # Half a pixel.
    image = calderon.reconstruct(breath, method="gauss-newton", model="chest", pixels=48)
    assert np.corrcoef(air(image)[grid.inside], air(start)[grid.inside])[0, 1] > 0.8

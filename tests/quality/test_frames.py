from dataclasses import replace

import numpy as np
import pytest

import calderon
from calderon.data.measurement import ElectrodeData
from calderon.geometry.builtin import BUILTIN
from calderon.quality.likeness import Template
from calderon.quality.verification import verify

RING = BUILTIN["adjacent16"]()
TOUCHED, DRIVEN = Template.of(RING).touches[:, 11], Template.of(RING).sources[:, 11]
NOISE = np.random.default_rng(1).normal(size=(5, 208)) * 1e-5
FAULTS = {
    "lead off": (lambda v: np.where(TOUCHED, NOISE, v), TOUCHED, "electrode 12"),
    "at the rail": (lambda v: np.where(TOUCHED, 1e-3, v), TOUCHED, "electrode 12"),
    "sagging": (lambda v: v * (1 - 0.2 * DRIVEN), DRIVEN, "current through electrode 12"),
    "flipped": (np.negative, False, "sign was reversed"),
    "rescaled": (lambda v: 2 * v, False, "scaled back"),
    "slipped": (lambda v: np.roll(v, 1, 1), True, "Out of step"),
    "garbage": (lambda v: NOISE, True, "left blank"),
}


@pytest.fixture(scope="module")
def recording(tank):
    """Forty frames, in which a disk slowly appears."""
    empty, full = RING.protocol.voltages(np.array([tank(16).empty, tank(16).with_disk()]))
    frames = empty + np.linspace(0, 1, 40)[:, None] * (full - empty)
    return frames * np.random.default_rng(0).normal(1, 1e-3, frames.shape)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_brief_fault_is_named_and_mended_or_left_out(recording, fault):
    spoil, lost, words = FAULTS[fault]
    frames, expected = recording.copy(), recording.copy()
    frames[12:17], expected[12:17] = spoil(frames[12:17]), np.where(lost, np.nan, frames[12:17])
    found = verify(ElectrodeData(instrument=RING, voltages=frames))

    np.testing.assert_allclose(found.voltages[:], expected, rtol=3e-3)
    assert words in found.notes[-1] and "frames 12 to 16" in found.notes[-1]


@pytest.mark.parametrize("fault", ["lead off", "sagging"])
def test_a_fault_does_not_become_an_object_live(recording, fault):
    frames = recording[[0] * 3] * np.random.default_rng(2).normal(1, 1e-3, (3, 208))
    frames[2] = FAULTS[fault][0](frames[[2] * 5])[0]
    *_, before, during = calderon.live(frames, instrument=RING)

    assert np.abs(during.change).max() < 0.05
    assert "electrode 12 in frame 2" in during.notes[-1] and "electrode 12" not in str(before.notes)


def test_blank_frames_at_the_start_do_not_end_a_live_stream(recording):
    frames = np.r_[np.zeros((2, 208)), recording[:1]]
    images = list(calderon.live(frames, instrument=RING, method="one-step", pixels=16))

    assert [np.isfinite(image.curve[0]) for image in images] == [False, False, True]


def test_nothing_is_mended_as_stated(recording):
    frames = recording[:3] * [[1], [1], [2]]
    options = {"instrument": RING, "reference": 0, "method": "one-step", "pixels": 16}
    image = calderon.reconstruct(frames, as_stated=True, **options)

    assert image.curve[2] == pytest.approx(-0.5, abs=0.02)


def test_a_chest_that_slips_by_a_whole_injection_is_left_blank(shared):
    data = calderon.read(shared / "eidors/P04P-1016.get")
    frames = data.voltages[:40].copy()
    frames[7] = np.roll(frames[7], 13)
    found = verify(replace(data, voltages=frames))

    assert np.isnan(found.voltages[:]).any(1).nonzero()[0].tolist() == [7]


def test_frames_that_never_change_are_noted(recording):
    found = verify(ElectrodeData(instrument=RING, voltages=recording[[0] * 4]))

    assert "All 4 frames are the same" in found.notes[-1]


@pytest.mark.parametrize(("factor", "scale", "words"), [(12, 12, "whole bath"), (1e3, 1, "match")])
def test_a_new_bath_is_told_from_another_unit(recording, factor, scale, words):
    data = ElectrodeData(instrument=RING, voltages=recording[:1] / factor, reference=recording[0])
    found = verify(data)

    np.testing.assert_allclose(found.reference / found.voltages[:][0], scale)
    assert words in found.notes[-1]


@pytest.mark.parametrize("count", [8, 16, 32])
@pytest.mark.parametrize("contrast", [1e-3, 1e3])
def test_an_object_on_an_electrode_is_no_fault(tank, count, contrast):
    ring, bodies = BUILTIN[f"adjacent{count}"](), tank(count)
    impedances = np.array([bodies.empty, bodies.with_disk(0.72j, 0.3, contrast)])
    reference, frame = ring.protocol.voltages(impedances)
    found = verify(ElectrodeData(instrument=ring, voltages=frame[None], reference=reference))

    np.testing.assert_array_equal(found.voltages[:], frame[None])


@pytest.mark.parametrize("name", ["adjacent16", "opposite16", "adjacent32"])
@pytest.mark.parametrize(
    ("radius", "contrast"), [(0.7, 1e-3), (0.85, 1e-3), (0.8, 0.1), (0.85, 10), (0.85, 1e3)]
)
def test_an_object_that_nearly_fills_the_tank_is_no_fault_and_no_unit(tank, name, radius, contrast):
    ring = BUILTIN[name]()
    bodies = tank(ring.electrodes.count)
    impedances = np.array([bodies.empty, bodies.with_disk(0, radius, contrast)])
    reference, frame = ring.protocol.voltages(impedances)
    found = verify(ElectrodeData(instrument=ring, voltages=frame[None], reference=reference))

    np.testing.assert_array_equal([found.voltages[:][0], found.reference], [frame, reference])


def test_strong_objects_beside_a_leaking_electrode_do_not_make_it_look_dead(shared):
    tank = calderon.read(shared / "ktc2023/ref.mat")
    reference, protocol = tank.voltages[:][0], tank.instrument.protocol
    bodies = calderon.simulate(
        "inclusions", 40, instrument=tank.instrument, n_modes=32, grid=48
    ).data
    frames = reference + (bodies.voltages - bodies.reference) / 0.745e-3
    frames[:, protocol.touching(np.arange(12))] = np.nan

    assert not verify(replace(tank, voltages=frames, reference=reference)).notes

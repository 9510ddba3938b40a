import numpy as np
import pytest

import calderon
from calderon.data.measurement import ElectrodeData
from calderon.geometry.builtin import BUILTIN
from calderon.quality.chest import check_absolute, is_chest
from calderon.quality.reference import with_own_reference
from calderon.quality.verification import verify

RING = BUILTIN["adjacent16"]()
CHESTS = [
    *(f"lungs/1007_{step}.get" for step in ("c1", "c4", "d2")),
    *(f"lungs/{pig}-{state}.RAW" for pig in "12" for state in ("control", "injury")),
    *("lungs/p1130107.get", "lungs/CHB_pig06-ref.get", "lungs/CHB_pig06-55.get"),
    *("lungs/vivo150905_t1_001.get", "lungs/vivo150905_t1_002.get"),
    *("lungs/landquart_data_2014.mat", "lungs/montreal_data_1995.mat::zc_resp"),
    *("eidors/P04P-1016.get", "draeger/ID_SC_10_60.eit"),
]


@pytest.fixture(scope="module")
def circling(tank):
    centres = 0.5 * np.exp(2j * np.pi * np.arange(10) / 10)
    return centres, RING.protocol.voltages(np.array(list(map(tank(16).with_disk, centres))))


def test_a_tank_that_is_never_empty_shows_its_object_in_every_frame(circling, place):
    centres, frames = circling
    image = calderon.reconstruct(frames, instrument=RING, pixels=32)

    assert "No frame is empty" in str(image.notes)
    assert max(abs(place(image, frame) - centres[frame]) for frame in range(10)) < 0.1


def test_with_uneven_gains_its_reference_is_the_median_frame(circling, tank):
    gains = np.random.default_rng(0).uniform(0.75, 1.25, 208)
    found = with_own_reference(ElectrodeData(instrument=RING, voltages=gains * circling[1]))
    empty = RING.protocol.voltages(tank(16).empty)

    assert "median frame" in found.notes[-1]
    assert np.std(found.reference / (gains * empty)) < 0.5 * np.std(circling[1] / empty)


def test_an_object_that_stays_is_imaged_absolutely(circling):
    frames = circling[1][:1] * np.random.default_rng(0).normal(1, 1e-3, (10, 208))
    frames *= np.linspace(1, 1.05, 10)[:, None]  # The bath cools.

    assert with_own_reference(ElectrodeData(instrument=RING, voltages=frames)).reference is None


@pytest.mark.parametrize("seed", range(5))
def test_uneven_gains_do_not_make_a_chest(tank, seed):
    rng = np.random.default_rng(seed)
    meters = rng.uniform(0.7, 1.3, 16)[RING.protocol.distinct_meters[1]]
    empty = RING.protocol.voltages(tank(16).empty)

    assert not is_chest(RING, empty * meters)
    assert not is_chest(RING, empty * rng.lognormal(0, 0.3, 208))


@pytest.mark.parametrize("file", CHESTS)
def test_real_chests_are_known_and_keep_their_values(shared, file):
    data = with_own_reference(verify(calderon.read(f"{shared}/{file}")))
    lost = np.isnan(data.voltages[:][:, np.isfinite(data.reference)])

    assert is_chest(data.instrument, data.reference) and "full expiration" in data.notes[-1]
    assert lost.mean() < 0.015 and not lost.all(1).any()
    assert "scaled back" not in str(data.notes)


@pytest.mark.parametrize("file", CHESTS)
def test_an_absolute_image_of_a_chest_is_refused_with_the_reason(shared, file):
    with pytest.raises(calderon.InputError, match=r"those of a chest.*Give a reference"):
        calderon.reconstruct(f"{shared}/{file}", absolute=True)


def test_a_flat_tank_with_a_large_conductor_is_not_refused_as_a_chest(tank):
    frame = RING.protocol.voltages(tank(16).with_disk(0.3, 0.55, 100))
    with pytest.raises(calderon.InputError, match="those of a chest"):
        check_absolute(RING, frame, is_flat_tank=lambda: False)
    image = calderon.reconstruct(frame, instrument=RING, pixels=32)

    disk = np.abs(image.x + 1j * image.y[:, None] - 0.3) < 0.55
    assert ((image.labels[0] == 2) == disk).mean() > 0.95


def test_a_real_tank_picks_its_empty_frame(shared):
    for folder in "adjacent", "skip2":
        assert (
            "frame 0" in with_own_reference(calderon.read(shared / "sciospec" / folder)).notes[-1]
        )

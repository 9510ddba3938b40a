import numpy as np
import pytest

import calderon
from calderon.geometry.builtin import ring_instrument
from calderon.geometry.grids import pixel_points

CENTRES = 0.5 * np.exp(0.3j * np.arange(13))[:, None, None]
BODIES = np.where(np.abs(pixel_points(32) - CENTRES) < 0.25, 0.3, 1)


def frames_of(count, **protocol):
    ring = ring_instrument("ring", calderon.Protocol.pairs(count, **protocol))
    return calderon.simulate(conductivity=BODIES, instrument=ring, noise=1e-3, grid=48).voltages


def lines(frame, per_line):
    return "".join(",".join(map(str, row)) + "\n" for row in frame.reshape(-1, per_line))


@pytest.mark.parametrize("rotating", [True, False])
@pytest.mark.parametrize("count", [8, 10, 12, 14, 16, 20, 24])
def test_one_value_a_line_gives_the_frames_of_any_ring(tmp_path, count, rotating):
    frames = frames_of(count, rotating=rotating)
    for length in 1, 2, 3, 4, 5, 8, 13:
        np.savetxt(tmp_path / "a.txt", frames[:length].ravel())

        np.testing.assert_allclose(calderon.read(tmp_path / "a.txt").voltages, frames[:length])


@pytest.mark.parametrize("per_line", [1, 13, 208])
def test_what_is_titled_as_the_reference_is_that_unless_it_is_all(tmp_path, per_line):
    first, *others = frames = frames_of(16)[:3]
    rest = "".join(f"Frame {n}\n{lines(frame, per_line)}" for n, frame in enumerate(others))
    (tmp_path / "a.csv").write_text(f"Reference:\n{lines(first, per_line)}{rest}")
    (tmp_path / "all.csv").write_text(f"Reference\n{lines(frames, per_line)}")
    data, alone = calderon.read(tmp_path / "a.csv"), calderon.read(tmp_path / "all.csv")

    np.testing.assert_allclose([data.reference, *data.voltages], frames)
    np.testing.assert_allclose(alone.voltages, frames)


@pytest.mark.parametrize("header", ["V (mV)", "V (M V)", "v_m_v"])
def test_a_unit_is_read_however_its_letters_are_parted(tmp_path, header):
    frame = frames_of(16)[0]
    (tmp_path / "a.csv").write_text(f"{header}\n{lines(1e3 * frame, 1)}")

    np.testing.assert_allclose(calderon.read(tmp_path / "a.csv").voltages[0], frame)

import io
import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import calderon
from calderon.data.readers.arriving import arriving_frames


@pytest.fixture(scope="module")
def tank():
    return calderon.simulate("inclusions", 4, instrument="adjacent16", noise=0.001, seed=1).data


def line(frame, mark=","):
    return mark.join(f"{value:.8g}" for value in frame)


def test_each_image_comes_before_the_next_frame_and_is_that_of_the_recording(tank):
    asked = []

    def device():
        for number, frame in enumerate(tank.voltages):
            asked.append(number)
            yield frame

    whole = calderon.reconstruct(tank, pixels=64)
    images = calderon.live(device(), instrument="adjacent16", reference=tank.reference)
    for number, image in enumerate(images):
        assert asked[-1] == number
        assert np.abs(np.log(image.conductivity[0] / whole.conductivity[number])).mean() < 1e-3
    assert number == 3


def test_a_frame_of_another_length_is_named(tank):
    with pytest.raises(calderon.InputError, match="Frame 1 has 207 values"):
        list(calderon.live([tank.reference, tank.voltages[0, 1:]]))


@pytest.mark.parametrize(
    "write",
    [
        lambda rows: "\n".join(map(line, rows)),
        lambda rows: "\r\n\r\n".join(line(row, ";").replace(".", ",") for row in rows),
        lambda rows: (
            "Ready\n" + "".join(f"12:00:0{i}.250 -> {line(r, ' ')}\n" for i, r in enumerate(rows))
        ),
        lambda rows: "".join(f"{i},{line(row)}\n" for i, row in enumerate(rows)),
        lambda rows: (
            ",".join(["time", *(f"v{i}" for i in range(208))])
            + "".join(f"\n{i / 7},{line(row)}" for i, row in enumerate(rows))
        ),
        lambda rows: "\n".join([",".join("-" * 208), *map(line, rows)]),
        lambda rows: "\n".join([line(rows[0][-192:]), *map(line, rows)]),  # Opened in mid line.
    ],
)
@pytest.mark.parametrize("count", [1, 4])
def test_lines_as_devices_print_them(tank, write, count):
    frames = tank.voltages[:count]
    found = list(arriving_frames(io.StringIO(write(frames), newline=None), None, Counter()))
    np.testing.assert_allclose(found, frames, rtol=1e-6)


def test_a_damaged_line_is_a_blank_frame_and_chatter_is_none(tank):
    good = [line(frame) for frame in tank.voltages]
    text = [good[0], good[1][:500], "battery low", good[2] + ",1,2", "x" + good[2], good[3]]
    skipped = Counter()
    found = np.array(list(arriving_frames(io.StringIO("\n".join(text)), None, skipped)))
    assert np.isnan(found).all(1).tolist() == [False, True, True, True, False]
    assert skipped.total() == 3


def test_input_without_frames_is_refused():
    with pytest.raises(calderon.InputError, match="No frame was found in 2"):
        list(arriving_frames(io.StringIO("hello\n1,2,3\n"), None, Counter()))


@pytest.mark.slow
def test_the_command_answers_each_line_and_saves_at_the_end(tank, tmp_path):
    command = [sys.executable, "-m", "calderon", "reconstruct", "-", "-o", tmp_path / "run.npz"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    answers = []
    with subprocess.Popen(command, **pipes) as process:
        for frame in tank.reference, *tank.voltages:
            print(line(frame), file=process.stdin, flush=True)
            answers.append(json.loads(process.stdout.readline()))
    assert process.returncode == 0 and [answer["frame"] for answer in answers] == [0, 1, 2, 3, 4]
    with np.load(tmp_path / "run.npz") as saved:
        np.testing.assert_allclose(saved["curve"], [a["curve"] for a in answers], 0.01, 1e-3)
        assert np.abs(saved["curve"]).max() > 0.01

"""`calderon.lungs`, on chests whose breaths are known and on real ones."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

import calderon
from calderon.cli.main import main

pytest.importorskip("eitprocessing")
QUICK = {"pixels": 32, "method": "one-step"}


def test_each_breath_has_its_times_and_its_size(chest):
    air = chest.wave(12) * np.repeat([1, 0.5], [325, 275])  # It halves at the end of a breath.
    found = calderon.lungs(chest.recording(right=air, left=air), **QUICK)
    breaths = found.breaths
    for name, first in ("start", 1.25), ("peak", 3.75), ("end", 6.25):
        np.testing.assert_allclose(breaths[name], first + 5 * np.arange(5), atol=0.15)
    np.testing.assert_allclose(breaths["rate"], 12, rtol=0.03)
    sizes = breaths["variation"] / breaths["variation"][0]
    np.testing.assert_allclose(sizes, [1, 1, 1, 0.5, 0.5], atol=0.03)
    np.testing.assert_allclose(breaths["right"], 50, atol=3)
    np.testing.assert_allclose([breaths["layers"].sum(1), breaths["quadrants"].sum(1)], 100)
    time, curve, _ = found.curves[0]
    assert np.ptp(curve[time < 15]) == pytest.approx(breaths["variation"][0], rel=0.05)
    assert np.corrcoef(curve, air)[0, 1] > 0.999 and np.isnan(found.heart_rate[0])


def test_one_lung_shows_on_its_side_unless_the_belt_is_mirrored(chest):
    data = chest.recording(right=chest.wave(15))
    found, mirrored = (calderon.lungs(data, pixels=32, mirror=mirror) for mirror in (False, True))
    assert found.right[0] > 90 and mirrored.right[0] < 10
    assert found.x[found.tidal[0].max(0).argmax()] < 0


def test_the_heart_is_taken_out_and_imaged_though_it_beats_near_a_harmonic(chest):
    air = chest.wave(20) ** 3  # Its third harmonic is 60 a minute.
    quiet, beating = (
        calderon.lungs(chest.recording(right=air, left=air, heart=size * chest.wave(64)), pixels=32)
        for size in (0, 1)
    )
    assert beating.heart_rate[0] == pytest.approx(64, abs=1.5)
    assert np.abs(beating.tidal - quiet.tidal).max() < 0.05 * quiet.tidal.max()
    assert beating.breaths["variation"].std() < 0.01 * beating.variation[0]
    row, column = np.unravel_index(beating.pulsatility[0].argmax(), beating.inside.shape)
    assert abs(beating.x[column]) < 0.2 and beating.y[row] > 0.3


def test_a_late_lung_raises_the_delay(chest):
    even, late = (
        calderon.lungs(chest.recording(right=chest.wave(15), left=chest.wave(15, lag=lag)), **QUICK)
        for lag in (0, 0.4)
    )
    # The halves are 0.4 s apart, in an inspiration of 1.7 s from its onset.
    assert even.delay[0] < 1 and late.delay[0] == pytest.approx(100 * 0.2 / 1.7, rel=0.15)


def test_a_held_breath_has_no_breaths_and_no_weight_in_the_rate(chest):
    air = np.r_[chest.wave(15)[:-60], np.zeros(1200), chest.wave(15)[20:]]
    found = calderon.lungs(chest.recording(right=air, left=air, noise=2e-3), **QUICK)
    assert len(found.breaths["peak"]) == 14 and found.rate[0] == pytest.approx(15, rel=0.02)


def test_breaths_with_blank_frames_are_left_out(chest):
    data = chest.recording(right=chest.wave(12), left=chest.wave(12))
    data.voltages[170:180] = data.voltages[400:403, :20] = np.nan
    found = calderon.lungs(data, **QUICK)
    np.testing.assert_allclose(found.breaths["peak"], [3.75, 13.75, 18.75, 23.75], atol=0.15)


def test_a_sigh_counts_and_so_do_breaths_at_the_very_ends(chest):
    air = (1 - np.cos(2 * np.pi * np.arange(1601) / 80)) / 2
    air[800:880] *= 5
    found = calderon.lungs(chest.recording(right=air, left=air), **QUICK)
    np.testing.assert_allclose(found.breaths["peak"], 2 + 4 * np.arange(20), atol=0.1)
    assert found.breaths["variation"].argmax() == 10


def test_a_lost_electrode_makes_no_step_in_the_level(chest):
    data = chest.recording(right=chest.wave(15), left=chest.wave(15))
    data.voltages[300:, data.instrument.protocol.touching([3])] = np.nan
    found = calderon.lungs(data, **QUICK)
    assert np.ptp(found.breaths["level"]) < 0.02 * found.variation[0]


def test_files_share_a_reference_and_a_mask_and_give_the_curves_of_peep(chest):
    air, sizes = chest.wave(20, 12), [(1, 0.5), (0.8, 0.8), (0.5, 1)]
    steps = [chest.recording(right=a * air + n, left=b * air + n) for n, (a, b) in enumerate(sizes)]
    found = calderon.lungs(steps, peep=[5, 10, 15], **QUICK)
    step = found.variation[1] / 0.8
    np.testing.assert_allclose(found.level, [0, step, 2 * step], rtol=0.05)
    np.testing.assert_allclose(found.titration.collapse, [25, 10, 0], atol=4)
    np.testing.assert_allclose(found.titration.overdistension, [0, 10, 25], atol=4)
    driven = calderon.lungs(*steps, peep=[5, 10, 15], driving_pressure=[10, 5, 10], **QUICK)
    assert driven.titration.collapse[1] == driven.titration.overdistension[1] == 0


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (lambda data: calderon.lungs(replace(data, frame_rate=None), **QUICK), "--frame-rate"),
        (lambda data: calderon.lungs(data, data, peep=[5]), "each of the 2"),
        (lambda data: calderon.lungs(data, data, peep=[5, 5]), "two or more"),
        (lambda data: calderon.lungs(data, driving_pressure=[5]), "levels of PEEP"),
        (lambda data: calderon.lungs(data, output="lungs.gif"), r"\.csv"),
        (lambda data: calderon.lungs(data, **QUICK), "No breath"),
        (lambda data: calderon.lungs(), "Give 1 to"),
        (lambda data: calderon.lungs(data, frames=0, **QUICK), "change in time"),
        (
            lambda data: calderon.lungs(data, replace(data, voltages=9 * data.voltages), **QUICK),
            "9 times",
        ),
    ],
)
def test_what_cannot_be_analysed_is_refused(chest, case, message):
    with pytest.raises(calderon.InputError, match=message):
        case(chest.recording(right=np.zeros(600)))


def test_the_command_writes_each_kind_of_file(chest, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = "=<b>$x$.csv", "high.csv"
    for level, name in enumerate(names):
        air = chest.wave(20, 12)
        data = chest.recording(right=air + level, left=air / 2, heart=chest.wave(90, 12))
        np.savetxt(name, data.voltages, "%.7g", ",")
    words = ["lungs", *names, "--frame-rate", "20", "--peep", "5", "12.5", "--pixels", "32"]
    for suffix in "csv", "npz", "html":
        main([*words, "--method", "one-step", "-o", f"out.{suffix}"])
    assert "high.csv" in capsys.readouterr().out

    arrays = np.load("out.npz")
    assert arrays["tidal"].shape == (2, len(arrays["y"]), len(arrays["x"]))
    assert arrays["layers"].shape == (2, 4) and arrays["level"][1] > arrays["level"][0] == 0
    np.testing.assert_allclose([arrays["rate"], arrays["peep"]], [[20, 20], [5, 12.5]], rtol=0.02)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["file"] for row in rows] == [f"'{names[0]}"] * 3 + [names[1]] * 3
    np.testing.assert_allclose([float(row["right"]) for row in rows], arrays["breath_right"], 1e-6)
    page = (tmp_path / "out.html").read_text()
    assert "<b>" not in page and "&lt;b&gt;" in page and "data:image/png" in page
    with pytest.raises(SystemExit):
        main([*words, "-o", "high.csv"])
    assert "overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "frame_rate"), [("p1130107.get", 13), ("CHB_pig06-55.get", 44), ("1-control.RAW", 1)]
)
def test_real_rates_are_those_of_the_spectrum(shared, name, frame_rate):
    data = calderon.read(shared / "lungs" / name, frame_rate=frame_rate)
    rates, power = signal.periodogram(np.nansum(np.abs(data.voltages[:]), 1), frame_rate)
    expected = 60 * rates[np.where(rates > 0.15, power, 0).argmax()]
    assert calderon.lungs(data, pixels=32).rate[0] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("pig", [1, 2])
def test_an_injured_left_lung_takes_less_air(shared, pig):
    files = [shared / f"lungs/{pig}-{state}.RAW" for state in ("control", "injury")]
    before, after = calderon.lungs(files, frame_rate=1, pixels=32).left
    assert after < before - 10


def test_the_level_rises_with_peep_in_ards(shared):
    files = [shared / f"lungs/1007_c{step}.get" for step in (1, 2, 3, 4)]
    found = calderon.lungs(files, frame_rate=13, pixels=32)
    assert (np.diff(found.level) > 0).all() and (np.abs(found.heart_rate - 149) < 5).all()
    assert [note[:11] for note in found.notes if "multiple" in note] == ["1007_c4.get"]  # 4 × 37.


def test_the_manual_runs(chest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    air = chest.wave(20, 9, 13)
    for level, name in enumerate(["low", "middle", "high", "pig"]):
        frames = chest.recording(right=air + level / 4, left=air).voltages
        np.pad(frames, [(0, 0), (0, 48)]).astype("<f4").tofile(f"{name}.get")
    page = (Path(__file__).parents[2] / "docs/lungs.md").read_text("utf-8")
    for line in re.findall(r"^calderon (lungs .*)", page, re.M):
        main(line.split())
    for code in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(code, {})
    calderon.lungs(["high.get", "middle.get", "low.get"], frame_rate=13, output="steps.npz")
    assert np.load("steps.npz")["level"][1] < 0 and Path("pig.png").stat().st_size

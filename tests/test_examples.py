"""The examples that show how to add to calderon, run as a user would run them."""

import json
import re
import runpy
from pathlib import Path

import pytest

import calderon

FOLDER = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the numbers that an example prints, and takes its lines out of the tables again."""
    monkeypatch.chdir(tmp_path)
    for table in calderon.METHODS, calderon.ARCHITECTURES, calderon.WRITERS:
        monkeypatch.setattr(table, "data", dict(table.data))

    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *arguments])
        runpy.run_path(str(FOLDER / name))
        return list(map(float, re.findall(r"-?\d+\.\d+", capsys.readouterr().out)))

    return run


def test_a_new_method_finds_a_rod_and_gets_a_misfit(run):
    x, y, misfit = run("new_method.py")
    assert abs(complex(x, y) - (0.5 + 0.2j)) < 0.25 and 0.5 < misfit < 20


def test_a_new_architecture_is_trained_stored_and_scored(run):
    error, blank = run("new_architecture.py")
    assert error < 0.6 * blank


def test_a_new_writer_gets_every_frame(run):
    run("new_writer.py")
    lines = list(map(json.loads, Path("frames.jsonl").read_text().splitlines()))
    assert len(lines) == 3 and all(0 < line["misfit"] < 3 for line in lines)


def test_a_u_net_is_trained_and_scored_beside_our_methods(run):
    unet, shape, tv, dbar = run("unet.py", "5", "1")[::2]  # Its training is tested elsewhere.
    assert shape < min(unet, tv, dbar) and Path("unet.png").stat().st_size
    assert len((FOLDER / "unet.py").read_text().splitlines()) < 40


@pytest.mark.slow
def test_an_unrolled_method_is_trained_through_the_solver(run):
    blank, unrolled = run("unrolled.py", "40", "8")
    assert unrolled < 0.9 * blank


def test_an_optimised_protocol_beats_adjacent_drive(run):
    adjacent, optimised = run("best_protocol.py", "25", "300")
    assert optimised < adjacent


def test_heat_is_run_backwards(run):
    fno, thresholded = run("own_problem.py", "60")
    assert fno < thresholded

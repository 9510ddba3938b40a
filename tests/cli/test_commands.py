import json
import subprocess
import sys
from inspect import signature
from types import SimpleNamespace
from typing import get_type_hints

import numpy as np
import pytest
from PIL import Image

import calderon
from calderon.cli.commands import app
from calderon.cli.main import main
from calderon.geometry.fourier import unit_ntd


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(line):
        main(line.split())
        return capsys.readouterr().out

    return run


def test_several_files_and_a_range_of_their_frames_become_curves(run):
    tank = calderon.simulate("inclusions", 4, instrument="adjacent8", noise=0.001).data
    for number, frame in enumerate([tank.reference, tank.reference, *tank.voltages]):
        np.savez(f"run{number}.npz", raw=frame, other=frame)
    files = " ".join(f"run{number}.npz::raw" for number in range(6))
    run(f"reconstruct {files} --reference 0:2 --frames 3: --frame-rate 4 --pixels 16 -o a.csv")

    assert np.loadtxt("a.csv", delimiter=",", skiprows=1, usecols=1).tolist() == [0, 0.25, 0.5]
    assert run("inspect run*.npz::raw").startswith("run*.npz::raw\n  Holds       6 frame")


def test_a_picked_prior_and_choices_in_any_letter_case(run):
    np.savez("a.npz", low=np.ones((8, 8)), high=np.full((8, 8), 2))
    run("simulate --prior a.npz::HIGH -n 1 --modes 4 --distribution Uniform -o b.npz")

    np.testing.assert_allclose(np.load("b.npz")["ntd"][0], unit_ntd(4) / 2, atol=1e-3)


def test_help_loads_no_heavy_library():
    script = (
        "import sys; from calderon.cli.main import main\n"
        "main(['--help']); main(['train', '--help'])\n"
        "assert not {'torch', 'numba', 'numpy', 'matplotlib'} & set(sys.modules)"
    )
    shown = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "reconstruct" in shown.stdout and "--minutes" in shown.stdout


@pytest.mark.parametrize(
    "name",
    ["demo", "reconstruct", "inspect", "simulate", "train", "calibrate", "evaluate", "study"],
)
def test_each_option_is_a_keyword_of_the_function(name):
    options = set(signature(app[name].default_command).parameters) - {"json"}
    function = getattr(calderon, name)
    assert options and options <= set(signature(function).parameters)
    assert all(f"{option}: " in function.__doc__ for option in options)


def test_help_lists_the_output_first_and_the_other_options_under_headings(run):
    shown = run("reconstruct --help")
    words = "--output", "Reading the data", "--reference", "Imaging", "--pixels", "--radius"
    assert sorted(words, key=shown.index) == list(words)


def test_the_public_names_have_real_types():
    for function in calderon.train, calderon.load_model, calderon.calibrate:
        assert get_type_hints(function)["return"] is calderon.Model
    assert all(hasattr(calderon, name) for name in calderon.__all__)


def test_the_demo_draws_a_good_image(run):
    assert float(run("demo -o shown").split()[-1].rstrip(".")) < 0.12
    with Image.open("shown/demo.png") as picture:
        assert picture.width > 2 * picture.height


@pytest.mark.slow
def test_simulate_train_evaluate_reconstruct(run):
    run("simulate --prior lognormal -n 40 --pixels 64 --grid 32 -o data.h5")
    assert "120 steps on 40 bodies" in run(
        "train --data data.h5 --steps 120 --width 16 --depth 1 -o mine"
    )
    scores = json.loads(run("evaluate --model mine --data data.h5 --noise 0.01 --json"))
    assert scores["samples"] == 40 and scores["relative_l1"] < scores["relative_l1_disk"] < 0.05
    assert "40 frames, drawn by the model mine" in run(
        "reconstruct data.h5 --model mine -o images.npz"
    )
    with np.load("images.npz") as images:
        assert images["conductivity"].shape == (40, 256, 256)


def test_an_instruments_file_is_inspected_and_imaged_without_overwriting(run, tmp_path):
    run("simulate --prior inclusions --instrument kit4 --noise 0.001 -o tank.mat")
    assert json.loads(run("inspect tank.mat --json -o health.png"))
    assert "Wrote tank.png" in run("reconstruct tank.mat")
    assert "Wrote tank-2.png" in run("reconstruct tank.mat")
    assert len(list(tmp_path.glob("*.png"))) == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("reconstruct wrong.npz -o old.npz", "shape"),
        ("reconstruct nan.npz -o old.npz", "NaN"),
        ("reconstruct cut.npz -o old.npz", "cut short"),
        ("reconstruct absent.npz -o old.npz", "No such file"),
        ("reconstruct good.npz --model ring16 -o old.npz", "made for rings"),
        ("reconstruct good.npz --model good.npz -o old.npz", "not a whole calderon model"),
        ("reconstruct good.npz -o good.npz", "overwrite an input"),
        ("reconstruct good.npz -o old.jpg", ".png"),
        ("reconstruct good.npz --method magic", "magic"),
        ("simulate --conductivity negative.npy -o old.npz", "positive"),
        ("simulate --conductivity negative.npy -o new.h5", "positive"),
        ("simulate --prior shape --noise 3 -o old.npz", "0.03 for 3%"),
        ("simulate --prior shape -n 0 -o old.npz", "0 samples"),
        ("simulate --prior shape --seed -1 -o old.npz", "seed"),
        ("simulate --prior shape", "--output"),
        ("train --prior shape -o old.npz/model", "not a writable folder"),
        ("evaluate --model shape --data good.npz", "conductivity"),
        ("study nothing", "nothing"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(capsys, tmp_path, line, cause):
    for name, ntd in (
        ("good", unit_ntd(8)),
        ("old", 0),
        ("wrong", np.eye(9)[:8]),
        ("nan", unit_ntd(8) * np.nan),
    ):
        np.savez(name, ntd=ntd)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "good.npz").read_bytes()[:900])
    np.save("negative.npy", np.r_[np.ones((140, 16, 16)), -np.ones((1, 16, 16))])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    with pytest.raises(SystemExit) as stop:
        main(line.split())

    (message,) = capsys.readouterr().err.splitlines()
    assert stop.value.code and cause in message
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "line", ["simulate --prior shape -o out.h5", "reconstruct in.npz -o out.h5"]
)
def test_a_full_disk_is_found_before_hdf5_meets_it(monkeypatch, capsys, tmp_path, line):
    np.savez("in", ntd=unit_ntd(8))
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=1000))
    with pytest.raises(SystemExit):
        main(line.split())
    assert "Make room" in capsys.readouterr().err
    assert not (tmp_path / "out.h5").exists()

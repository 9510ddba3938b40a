"""Speed of reconstruction, through the command and through the functions."""

import sys
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import numpy as np
from measure import DATA, best_seconds, command, report

import calderon
from calderon.geometry.grids import pixel_points


def commands(folder):
    tank = DATA / "ktc2023/data1.mat", "--reference", DATA / "ktc2023/ref.mat"
    lines = {
        "--help": ["--help"],
        "demo": ["demo", "-o", folder],
        "reconstruct a kernel to PNG": [
            "reconstruct",
            DATA / "paper/kernel_heart.pt",
            "-o",
            folder / "a.png",
        ],
        "reconstruct a KTC2023 frame to PNG": ["reconstruct", *tank, "-o", folder / "a.png"],
    }
    for name, line in lines.items():
        report(f"{name}: seconds", min(command(*line)[0] for _ in range(3)))


def recordings(folder):
    breaths, runs = (DATA / "eidors/P04P-1016.get").read_bytes(), {}
    for copies in 50, 200:
        with (folder / "long.get").open("wb") as file:
            file.writelines([breaths] * copies)
        runs[220 * copies] = command("reconstruct", folder / "long.get", "-o", folder / "long.h5")
    for frames, (seconds, megabytes) in runs.items():
        report(
            f"chest, {frames} frames to HDF5, whole process, {megabytes:.0f} MB: frames/s",
            frames / seconds,
        )

    # Many bodies, since the few that need a second opinion take much of the time.
    tank = calderon.simulate("inclusions", 6400, instrument="adjacent16", noise=1e-3).data
    np.save(folder / "tank.npy", np.r_[[tank.reference], tank.voltages])
    path = 0.55 * np.exp(2j * np.pi * np.arange(200) / 200)[:, None, None]
    rods = np.where(np.abs(pixel_points(128) - path) < 0.2, 0.01, 1)
    rod = calderon.simulate(conductivity=rods, instrument="adjacent16", noise=1e-3).data
    np.save(folder / "rod.npy", np.r_[[rod.reference], np.tile(rod.voltages, (64, 1))])
    for name in "long.get", "rod.npy", "tank.npy":
        frames = len(calderon.read(folder / name))
        seconds = best_seconds(lambda n=name: sum(map(len, calderon.stream(folder / n))), 1)
        report(
            f"{name} at 64², read, imaged and checked: frames/s", frames / seconds, at_least=2000
        )


def live():
    tank = calderon.simulate("inclusions", 300, instrument="adjacent16", noise=1e-3).data
    frames = [tank.reference, *tank.voltages]
    times = [time.perf_counter() for _ in calderon.live(frames)]
    waits = {"live": 1e3 * np.diff(times)[5:], "live command": []}
    line = [sys.executable, "-m", "calderon", "reconstruct", "-"]
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": DEVNULL, "text": True}
    with Popen(line, **pipes) as process:
        for frame in frames:
            text, start = ",".join(f"{value:.6g}" for value in frame), time.perf_counter()
            print(text, file=process.stdin, flush=True)
            process.stdout.readline()
            waits["live command"].append(1e3 * (time.perf_counter() - start))
    for name, found in waits.items():
        report(f"{name}, frame in to image out: median ms", np.median(found), at_most=5)
        report("  99th percentile", np.quantile(found[5:], 0.99))


def networks():
    ntd = calderon.simulate("three-phase", 512, noise=0.02, pixels=64, grid=32).data.ntd
    for name in "shape", "three-phase", "lognormal", "broad":

        def image(frames, name=name):
            return calderon.stream(frames, model=name, check=False)

        one = best_seconds(lambda: calderon.reconstruct(ntd[0], model=name, check=False), 200)  # noqa: B023
        report(f"{name}: one 256² image, unchecked, ms", 1e3 * one, at_most=2)
        many = best_seconds(lambda: sum(map(len, image(ntd))))
        report("  batched, ms an image", 1e3 * many / len(ntd), at_most=0.5)
    report(
        "default: four models, each checked, ms",
        1e3 * best_seconds(lambda: calderon.reconstruct(ntd[0])),
    )
    report(
        "  batched, ms an image",
        1e3 * best_seconds(lambda: calderon.reconstruct(ntd), 1) / len(ntd),
    )


if DATA.is_dir():
    with tempfile.TemporaryDirectory() as scratch:
        commands(Path(scratch))
        recordings(Path(scratch))
live()
networks()

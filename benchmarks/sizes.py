"""Processor time and memory for large rings, many NtD matrices and a large certificate.

Set OMP_NUM_THREADS=1, so that idle threads are not counted.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from measure import best_seconds, command, report, timed

import calderon
from calderon.geometry.grids import pixel_points

POINTS = pixel_points(128)
BODY = np.where(np.abs(POINTS - 0.4) < 0.2, 0.1, 1) * np.where(np.abs(POINTS + 0.5j) < 0.15, 5, 1)


def tank(count, folder):
    """The file of a ring's frame and its reference."""
    path, ring = folder / f"ring{count}.npz", folder / "ring.toml"
    ring.write_text(f'electrodes = {count}\ndirection = "clockwise"\n')
    calderon.simulate(conductivity=BODY, instrument=ring, noise=1e-3, output=path)
    return path


def seconds(work, repeats):
    return best_seconds(work, repeats, time.process_time)


def rings(folder):
    path = tank(128, folder)
    report(
        "128 electrodes, the command: MB",
        command("reconstruct", path, "-o", folder / "a.npz")[1],
        at_most=1024,
    )
    for count, most, repeats in (32, 0.2, 5), (64, 2, 2), (128, 8, 1):
        data = calderon.read(tank(count, folder))
        report(
            f"{count} electrodes, one warm frame: s",
            seconds(lambda data=data: calderon.reconstruct(data), repeats),
            at_most=most,
        )
        if count == 32:
            image, frame = calderon.prepare(data), data.voltages[0]
            report(
                "  after prepare: ms",
                1e3 * seconds(lambda image=image, frame=frame: image(frame), 100),
                at_most=5,
            )


def matrices():
    ntd = calderon.simulate("three-phase", 256, noise=0.02, pixels=64, grid=32).data.ntd
    for name, clock, most in ("processor", time.process_time, 6), ("wall", time.perf_counter, 3):
        each = best_seconds(lambda: calderon.reconstruct(ntd), 2, clock) / len(ntd)
        report(f"NtD matrices, no model named, on two cores: {name} ms", 1e3 * each, at_most=most)


def certificate():
    operator = calderon.operators.ResidualOperator(8, (12, 12))
    took = timed(lambda: operator.certificate, time.process_time)[0]
    report("ResidualOperator(8, (12, 12)).certificate: s", took, at_most=5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rings(Path(scratch))
    matrices()
    certificate()

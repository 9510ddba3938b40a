"""`simulate` and `train` killed at random moments, on a full disk, and with nowhere to write.

The full disk is a small tmpfs, which needs root on Linux; without that the row is left out.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from measure import report
from safetensors.numpy import load_file

CALDERON = sys.executable, "-m", "calderon"
JOBS = {
    "data.h5": "simulate --prior shape -n 4000 --noise 0.01",
    "model.safetensors": "train --prior shape -n 300 --steps 1500 --width 24 --depth 2",
}
EARLIER = b"an earlier output"


def start(job, output):
    line = [*CALDERON, *job.split(), "-o", output]
    return subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def contents(path):
    if path.suffix != ".h5":
        return load_file(path)
    with h5py.File(path) as file:
        return {"ntd": file["ntd"][:], "conductivity": file["conductivity"][::20]}


def killed(job, output, rng):
    """Kill a job until it ends by itself. Faults are changed results and touched outputs."""
    began = time.monotonic()
    start(job, whole := output.with_stem("whole")).communicate()
    seconds, kills, faults = time.monotonic() - began, 0, 0
    output.write_bytes(EARLIER)
    while output.read_bytes() == EARLIER:
        process = start(job, output)
        try:
            process.communicate(timeout=rng.uniform(0.1, 0.5 + 0.1 * kills) * seconds)
            faults += process.returncode != 0
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
            kills += 1
    expected, found = contents(whole), contents(output)
    faults += sum(not np.array_equal(found[name], expected[name]) for name in expected)
    report(f"{job.split()[0]}, killed {kills} times: faults", faults, at_most=0)


def refused(what, job, output):
    """It must end with one line, and leave an earlier output as it was."""
    began = time.monotonic()
    process = start(job, output)
    lines = [line for line in process.communicate()[1].splitlines() if "%" not in line]
    kept = not output.exists() or output.read_bytes() == EARLIER
    faults = (process.returncode != 1) + (len(lines) != 1) + (not kept)
    seconds = time.monotonic() - began
    report(f"{job.split()[0]}, {what}, after {seconds:.1f} s: faults", faults, at_most=0)


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    (folder / "file").touch()
    (folder / "small").mkdir()
    for name, job in JOBS.items():
        killed(job, folder / name, np.random.default_rng(0))
        refused("no folder to write in", job, folder / "file" / name)
        mount = ["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", folder / "small"]
        if os.geteuid() == 0 and subprocess.run(mount, check=False).returncode == 0:
            try:
                (folder / "small" / name).write_bytes(EARLIER)
                refused("a full disk", job, folder / "small" / name)
            finally:
                subprocess.run(["umount", folder / "small"], check=True)
    left = [path.name for path in folder.iterdir() if path.name.startswith(".")]
    report("unfinished files left behind", len(left), at_most=0)

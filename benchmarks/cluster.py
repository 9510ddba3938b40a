"""Simulation on a real Dask cluster on loopback: kills, and ten times the samples."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
from measure import command, report

SAMPLES = 600
JOB = "simulate", "--prior", "three-phase", "--noise", "0.01", "--seed", "3"


def start(*arguments, **options):
    """A process that ends with the benchmark."""
    line = [sys.executable, "-m", *map(str, arguments)]
    process = subprocess.Popen(
        line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


def worker():
    """In a folder of its own, and with no nanny to revive it."""
    options = "--nthreads", 1, "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"
    options += "--dashboard-address", "127.0.0.1:0"
    home, one = tempfile.mkdtemp(dir=folder), os.environ | {"OMP_NUM_THREADS": "1"}
    return start("dask", "worker", address, *options, "--local-directory", home, cwd=home, env=one)


def run_until(shards, name):
    run = start("calderon", *JOB, "-n", 2 * SAMPLES, "--scheduler", address, "-o", folder / name)
    while len(list(folder.glob(f"{name}.*.shards/[0-9]*"))) < shards:
        assert run.poll() is None, "the run ended too early to disturb"
        time.sleep(0.01)
    return run


def digest(name):
    return hashlib.sha256((folder / name).read_bytes()).digest()


with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    card = folder / "scheduler.json"
    loopback = "--host", "127.0.0.1", "--port", 0, "--dashboard-address", "127.0.0.1:0"
    scheduler = start("dask", "scheduler", *loopback, "--no-dashboard", "--scheduler-file", card)
    while not (card.exists() and card.read_text().endswith("}")):
        assert scheduler.poll() is None, "the scheduler did not start"
        time.sleep(0.1)
    address = json.loads(card.read_text())["address"]
    workers, remote = [worker(), worker()], ("--scheduler", address)
    command(*JOB, "-n", 2 * SAMPLES, "-o", folder / "alone.h5")

    run = run_until(4, "worker.h5")
    workers.pop().kill()
    workers.append(worker())
    assert run.wait() == 0
    report("a worker killed: the same bytes", digest("worker.h5") == digest("alone.h5"), at_least=1)
    run_until(6, "client.h5").kill()
    assert not (folder / "client.h5").exists()
    command(*JOB, "-n", 2 * SAMPLES, *remote, "-o", folder / "client.h5")
    report(
        "a run killed and resumed: the same", digest("client.h5") == digest("alone.h5"), at_least=1
    )

    idle = min(command(*JOB, *remote, "-o", folder / "one.h5")[0] for _ in range(2))
    figures = []
    for count in SAMPLES, 10 * SAMPLES:
        seconds, client = command(*JOB, "-n", count, *remote, "-o", folder / "timed.h5")
        held = [psutil.Process(p.pid).memory_info().rss / 2**20 for p in (scheduler, *workers)]
        figures.append((seconds - idle, client, held[0], max(held[1:])))
    print(f"start-up: {idle:.1f} s")
    names = "seconds after start-up", "client's peak MB", "scheduler's MB", "a worker's MB"
    for name, few, many, bound in zip(names, *figures, (11, 1.1, 1.1, 1.1), strict=True):
        report(f"ten times the samples, {name}: {few:.1f} to {many:.1f}", many / few, at_most=bound)

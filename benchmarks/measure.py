"""What the benchmarks share: timing a call or a command, and a line of the table."""

import os
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def best_seconds(work, repeats=5):
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*arguments):
    """Seconds and peak megabytes of a whole `calderon` process.

    A child's peak starts from its parent's size, so call this before loading much.
    """
    start = time.perf_counter()
    line = [sys.executable, "-m", "calderon", *map(str, arguments)]
    child = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{line} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def report(what, value, *, at_most=None, at_least=None):
    targets = []
    if at_least is not None:
        targets.append(f"≥ {at_least:g}" + "  MISSED" * bool(not value >= at_least))
    if at_most is not None:
        targets.append(f"≤ {at_most:g}" + "  MISSED" * bool(not value <= at_most))
    target = ", ".join(targets)
    print(f"{what:66}{value:10.4g}  {target}", flush=True)

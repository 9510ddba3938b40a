"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from calderon.runtime.progress import Progress

_LOG_SECONDS = 10


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(stage: str, fraction: float) -> None:
            nonlocal last
            if time.monotonic() - last > _LOG_SECONDS:
                last = time.monotonic()
                print(f"{stage}: {fraction:.0%}", file=sys.stderr, flush=True)

        yield log
        return

    from rich.console import Console
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), transient=True) as bars:
        tasks = {}

        def draw(stage: str, fraction: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=1)
            bars.update(tasks[stage], completed=fraction)

        yield draw

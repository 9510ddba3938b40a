"""Spreading independent pieces of work over a Dask cluster. Dask is imported only here, on use."""

import logging
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from calderon.runtime.errors import InputError
from calderon.runtime.threads import serial_blas

Outcome = TypeVar("Outcome")

CONNECT_SECONDS, IDLE_SECONDS = 10, 120


class ClusterError(InputError):
    """The cluster failed, not the work, so what is finished is worth keeping."""


def _perform(task: Callable[[], Outcome], release: str) -> Outcome:
    if version("calderon") != release:
        raise ImportError(f"it has calderon {version('calderon')}")
    with serial_blas():
        return task()


class Cluster:
    """A connection to a scheduler, whose workers need calderon but none of our files."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address, self._release = client, address, version("calderon")
        self._threads, self._counted = 0, -float("inf")

    def _count_threads(self) -> int:
        """Workers come and go, so it asks again every second."""
        if time.monotonic() - self._counted > 1:
            if self._client.status != "running":
                raise ConnectionError
            self._threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()
        return self._threads

    def _result(self, future: Any) -> Any:
        staffed = time.monotonic()
        while True:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                if self._count_threads():
                    staffed = time.monotonic()
            if time.monotonic() - staffed > IDLE_SECONDS:
                raise ClusterError(
                    f"The Dask scheduler at {self._address} has had no workers for {IDLE_SECONDS} "
                    f"s. Start some with `dask worker {self._address}`, and run again."
                )

    def run(self, tasks: Iterable[Callable[[], Outcome]]) -> Iterator[Outcome]:
        """The outcomes in order. Only a few tasks for each worker's thread are under way."""
        from distributed import KilledWorker

        pending: deque[Any] = deque()
        try:
            for task in tasks:
                # As bytes and a lambda, so that the scheduler need not import calderon.
                packed = pickle.dumps(partial(_perform, task, self._release))
                pending.append(self._client.submit(lambda b: pickle.loads(b)(), packed, pure=False))
                while len(pending) > 2 * self._count_threads() + 1:
                    yield self._result(pending.popleft())
            while pending:
                yield self._result(pending.popleft())
        except ImportError as error:
            raise ClusterError(
                f"A worker cannot run the simulation: {error}. "
                f"Install calderon {self._release} on every worker."
            ) from error
        except KilledWorker as error:
            raise ClusterError(
                "Workers keep dying on one shard. Give them more memory, and run again."
            ) from error
        except (CancelledError, OSError) as error:
            raise ClusterError(
                f"Lost the Dask scheduler at {self._address}. Start it, and run again."
            ) from error


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """Connect to a scheduler, or refuse in one line. Dask's own log is quiet meanwhile."""
    if not address.strip():
        raise ClusterError("The scheduler's address is empty. Give one such as tcp://HOST:8786.")
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise ClusterError(
            "A scheduler needs Dask. Install it with `pip install 'dask[distributed]'`."
        ) from error
    logs = [logging.getLogger(name) for name in ("distributed", "distributed.client")]
    levels = [log.level for log in logs]
    try:
        for log in logs:
            log.setLevel(logging.CRITICAL + 1)
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError, OverflowError) as error:
            raise ClusterError(
                f"Cannot reach a Dask scheduler at {address!r}. Start one with `dask scheduler`, "
                "and give its address, such as tcp://HOST:8786."
            ) from error
        with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):
            yield Cluster(client, address)
    finally:
        for log, level in zip(logs, levels, strict=True):
            log.setLevel(level)

"""Spreading independent pieces of work over the cores."""

import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Outcome = TypeVar("Outcome")


def thread_count() -> int:
    """The cores this process may use, or `NUMBA_NUM_THREADS` where that is set."""
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Hold:
    """Holds libraries to one thread. Streams overlap, so holds need not end in reverse order."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.RLock(), Counter[int]()
        self._before: dict[Any, int] = {}

    @contextmanager
    def __call__(self, libraries: Iterable[Any]) -> Iterator[None]:
        holder = threading.get_ident()  # OpenMP keeps a count for each thread.
        with self._lock:
            self._holders[holder] += 1
            for library in libraries:
                if (count := library.get_num_threads()) != 1:
                    self._before.setdefault(library, count)
                    library.set_num_threads(1)
        try:
            yield
        finally:
            with self._lock:
                self._holders[holder] -= 1
                if not self._holders[holder]:
                    del self._holders[holder]
                for library, count in self._before.items() if holder not in self._holders else ():
                    library.set_num_threads(count)
                if not self._holders:
                    self._before.clear()


_BLAS, _TORCH = _Hold(), _Hold()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold NumPy's BLAS to one thread: its idle threads spin, and starve ours."""
    # The controller's own `limit` takes a twentieth of the time of an image.
    with _BLAS(_blas_libraries()):
        yield


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Hold PyTorch, if it is in use, to one thread: ours take a batch each, which is quicker."""
    with _TORCH([sys.modules["torch"]] if "torch" in sys.modules else []):
        yield


def spread(
    work: Callable[[Piece], Outcome], pieces: Collection[Piece], threads: int | None = None
) -> Iterator[Outcome]:
    """Map `work` over `pieces` in threads, in order, holding only a few outcomes at a time."""
    threads = threads or thread_count()
    with serial_blas():
        if threads == 1 or len(pieces) == 1:
            yield from map(work, pieces)
            return
        with ThreadPoolExecutor(threads) as pool:
            pending: deque[Future[Outcome]] = deque()
            for piece in pieces:
                pending.append(pool.submit(work, piece))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


def batches(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(count)`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]

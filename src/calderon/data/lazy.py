"""Arrays that stay in their files until a slice is asked for."""

import math
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Protocol

import numpy as np
from numpy.typing import DTypeLike

BLOCK_VALUES = 2**20
"""How many numbers are held at a time."""


class Frames(Protocol):
    """An array whose first axis counts frames, or a file that is read a slice at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, frames: slice, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class LazyArray:
    """An array on disk. `fetch` takes one slice for each axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    fetch: Callable[[tuple[slice, ...]], np.ndarray]

    def __getitem__(self, key: slice | tuple[slice, ...], /) -> np.ndarray:
        key = key if isinstance(key, tuple) else (key,)
        return self.fetch(key + (slice(None),) * (len(self.shape) - len(key)))

    @property
    def T(self) -> "LazyArray":
        return LazyArray(self.shape[::-1], self.dtype, lambda key: self.fetch(key[::-1]).T)


Array = np.ndarray | LazyArray


def in_file(
    file: Path | IO[bytes],
    dtype: DTypeLike,
    shape: tuple[int, ...],
    offset: int = 0,
    strides: tuple[int, ...] | None = None,
) -> LazyArray:
    """Raw numbers in a file. Each slice maps it afresh, so that no page stays resident."""

    def fetch(key: tuple[slice, ...]) -> np.ndarray:
        mapping = np.memmap(file, mode="r")
        return np.ndarray(shape, dtype, mapping, offset, strides)[key].copy()

    return LazyArray(shape, np.dtype(dtype), fetch)


def as_floats(array: Array) -> Array:
    """The array with integers read as floats, whose differences cannot wrap round."""
    if array.dtype.kind not in "iu":
        return array
    return LazyArray(array.shape, np.dtype(float), lambda key: array[key].astype(float))


def spooled(parts: Iterator[np.ndarray]) -> Array:
    """Blocks of rows as one array, which lies in a temporary file if there are several."""
    first = next(parts)
    if (second := next(parts, None)) is None:
        return first
    spool = tempfile.TemporaryFile()  # noqa: SIM115
    weakref.finalize(spool, spool.raw.close)
    spool.writelines(part.tobytes() for part in chain([first, second], parts))
    spool.flush()
    if not spool.tell():
        return first
    width = first.shape[1]
    return in_file(spool, first.dtype, (spool.tell() // first.itemsize // width, width))


@dataclass(frozen=True, eq=False)
class LazyFrames:
    """Frames that `fetch` makes from a range of frame numbers."""

    shape: tuple[int, ...]
    fetch: Callable[[range], np.ndarray]

    def __getitem__(self, frames: slice, /) -> np.ndarray:
        numbers = range(self.shape[0])[frames]
        if not numbers:
            return np.empty((0, *self.shape[1:]))
        return self.fetch(numbers) if numbers.step > 0 else self.fetch(numbers[::-1])[::-1]


def mapped(
    frames: Frames, change: Callable[[np.ndarray], np.ndarray], numbers: range | None = None
) -> Frames:
    """`change` applied to blocks of `frames`, or of those in `numbers`, when they are read."""
    kept = range(frames.shape[0]) if numbers is None else numbers

    def fetch(wanted: range) -> np.ndarray:
        source = kept[wanted.start : wanted.stop : wanted.step]
        return change(frames[source.start : source.stop : source.step])

    return LazyFrames((len(kept), *fetch(range(1)).shape[1:]), fetch)


def joined(parts: list[Frames]) -> Frames:
    """The frames of one part after another."""
    if len(parts) == 1:
        return parts[0]
    ends = np.cumsum([part.shape[0] for part in parts])
    dtype = np.result_type(*{part[:1].dtype for part in parts})

    def fetch(wanted: range) -> np.ndarray:
        numbers, pieces = np.arange(wanted.start, wanted.stop, wanted.step), []
        owners = np.searchsorted(ends, numbers, "right")
        for owner in np.unique(owners):
            own = numbers[owners == owner] - ends[owner] + parts[owner].shape[0]
            pieces.append(parts[owner][own[0] : own[-1] + 1 : wanted.step])
        return np.concatenate(pieces, dtype=dtype)

    return LazyFrames((int(ends[-1]), *parts[0].shape[1:]), fetch)


def stacked(parts: list[Frames]) -> Frames:
    """Parts of one shape, along a new axis after that of the frames."""

    def fetch(wanted: range) -> np.ndarray:
        return np.stack([part[wanted.start : wanted.stop : wanted.step] for part in parts], 1)

    return LazyFrames((parts[0].shape[0], len(parts), *parts[0].shape[1:]), fetch)


def sliced(array: Array, axis: int, place: int) -> Array:
    """What an array holds at one place along an axis, which it loses."""
    if isinstance(array, np.ndarray):
        return array.take(place, axis)

    def fetch(key: tuple[slice, ...]) -> np.ndarray:
        return array[(*key[:axis], slice(place, place + 1), *key[axis:])].squeeze(axis)

    return LazyArray((*array.shape[:axis], *array.shape[axis + 1 :]), array.dtype, fetch)


def columns_of(table: Frames, kept: np.ndarray) -> Array:
    """Some columns of a table of any length."""
    return spooled(block[:, kept] for block in blocks(table))


def rows_of(table: Frames, kept: np.ndarray) -> Array:
    """The rows of a table of any length for which `kept` is true."""
    marks = iter(kept)
    return spooled(block[np.fromiter(marks, bool, len(block))] for block in blocks(table))


def settled(frames: Frames) -> Frames:
    """An array if the frames are few, so that their faults show at once; otherwise as given."""
    return frames[:] if math.prod(frames.shape) <= BLOCK_VALUES else frames


def blocks(frames: Frames) -> Iterator[np.ndarray]:
    """All the frames, a bounded number at a time."""
    size = max(1, BLOCK_VALUES // math.prod(frames.shape[1:]))
    return (frames[start : start + size] for start in range(0, frames.shape[0], size))


def spaced(frames: Frames, count: int) -> np.ndarray:
    """At most `count` frames, spread evenly from the first to the last."""
    total = frames.shape[0]
    numbers = np.linspace(0, total - 1, min(count, total)).round().astype(int)
    return np.concatenate([frames[number : number + 1] for number in numbers])


def mean_frame(frames: Frames) -> np.ndarray:
    """The mean of each value over the frames that have it."""
    total, count = 0, 0
    for block in blocks(frames):
        total, count = total + np.nansum(block, 0), count + np.isfinite(block).sum(0)
    return total / np.where(count, count, np.nan)


def fullest(frames: np.ndarray) -> np.ndarray:
    """The first of the frames that lack the fewest values."""
    return frames[np.isfinite(frames).sum(1).argmax()]


def by_mask(masks: np.ndarray) -> Iterator[tuple[bytes, list[int]]]:
    """The distinct rows of `masks` (frames, values), as bytes, each with its frames' numbers."""
    alike: dict[bytes, list[int]] = {}
    for frame, mask in enumerate(masks):
        alike.setdefault(mask.tobytes(), []).append(frame)
    return iter(alike.items())


def leading(frames: Frames, count: int) -> Frames:
    """At most the first `count` frames."""
    return mapped(frames, np.asarray, range(min(count, frames.shape[0])))

"""Which way the frames run in an array: along rows or columns, or over several lines each."""

import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from calderon.data.lazy import Array, Frames, LazyFrames, mapped, spaced
from calderon.data.readers.guess import USUAL_COUNTS, electrode_count, frame_sizes, unfit
from calderon.data.readers.margins import MAX_EXTRA, MAX_VALUES, in_rows, value_span
from calderon.data.readers.parts import as_complex, in_pairs, in_two_parts, of_double_length
from calderon.data.readers.plain import PlainFrames
from calderon.data.readers.similarity import ALIKE, ROUGH, are_in_step, roughness
from calderon.data.readers.table import NumberTable
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError
from calderon.runtime.words import counted

_COMPLEX = re.compile(r"uA_\d+Hz|imag|(\b|_)im(\b|_)", re.I)
"""In a header or a file's name. PyEIDORS ends its names in the current and the frequency."""

# The ranks of layouts, from those that a file shows most plainly.
_MARKED = 0  # Text, blank lines or an index part its frames.
_PLAIN = 1  # A line or a column is a frame, a drive or a value.
_DOUBLED = 2  # Its values have two parts.
_WRAPPED = 3  # Its lines break anywhere.
_STOPPED = 4  # It stops within a frame.

Layout = tuple[int, PlainFrames]


def _breaks(table: NumberTable, indices: int) -> Iterator[np.ndarray]:
    """Rows that may start frames: those after text or a blank line, or where an index restarts."""
    steps = np.diff(table.lines) if table.lines is not None else np.zeros(0)
    gaps = [steps > np.median(steps)] if len(steps) else []
    restarts = (np.diff(table.values[:, c : c + 1][:, 0].real) < 0 for c in range(indices))
    return (np.r_[0, np.flatnonzero(own) + 1] for own in chain(gaps, restarts) if own.any())


def _marked_starts(marks: np.ndarray, rows: int, per_frame: int) -> np.ndarray | None:
    """The first row of each frame, if the rows `marks` mostly start frames of that length.

    Rows that make no whole frame are dropped at either end, and elsewhere stand for one frame,
    whose start is given as -1.
    """
    lengths = np.diff(marks, append=rows)
    whole = lengths % per_frame == 0
    if 3 * (lengths == per_frame).sum() < len(marks):
        return None
    if not rows % per_frame and np.isin(np.arange(0, rows, per_frame), marks).all():
        return np.arange(0, rows, per_frame)  # Any other gaps are chatter within a frame.
    ends = np.flatnonzero(whole)[[0, -1]]
    runs = [
        range(marks[i], marks[i] + lengths[i], per_frame) if whole[i] else [-1]
        for i in range(ends[0], ends[1] + 1)
    ]
    return np.concatenate(runs)


def _folded(table: NumberTable, instrument: Instrument | None, parts: int = 1) -> Iterator[Layout]:
    """Frames that take several lines each, and in which each value has `parts` numbers."""
    array = table.values
    if array.shape[1] > 64 + MAX_EXTRA and instrument is None:
        return
    rows, span = array.shape[0], value_span(array[:256])

    def fetch(starts: np.ndarray, per_frame: int, wanted: range) -> np.ndarray:
        own = starts[wanted.start : wanted.stop : wanted.step]
        low = own[own >= 0].min(initial=max(own.max(), 0))
        block = array[low : max(own.max(), 0) + per_frame, span.start : span.stop]
        places = np.maximum(own - low, 0)[:, None] + np.arange(per_frame)
        return np.where(own[:, None] < 0, np.nan, block[places].reshape(len(own), -1))

    usual, breaks = frame_sizes(instrument, usual=True), list(_breaks(table, span.start))
    for size in frame_sizes(instrument) if span else []:
        per_frame, odd = divmod(parts * size, len(span))
        by_drive = per_frame == (count := electrode_count(size, instrument))
        is_rare = not (size in usual or (by_drive and count != len(span)))
        if odd or per_frame < 2 or (is_rare and len(span) > 1):
            continue
        marked = (_marked_starts(marks, rows, per_frame) for marks in breaks)
        starts = next((own for own in marked if own is not None), None)
        is_plain = by_drive or len(span) == parts
        rank = _MARKED if starts is not None else _PLAIN if is_plain else _WRAPPED
        likely = is_plain or rows == per_frame or len(span) in (count, *USUAL_COUNTS)
        if starts is None and likely and not rows % per_frame:
            starts = np.arange(0, rows, per_frame)
        elif starts is None and is_plain and table.lines is not None and rows > 2 * per_frame:
            rank, starts = _STOPPED, np.arange(rows // per_frame) * per_frame
        if starts is None:
            continue
        frames = LazyFrames((len(starts), parts * size), partial(fetch, starts, per_frame))
        if is_rare and (rank == _STOPPED or roughness(frames) > ROUGH):
            continue
        left = rows - per_frame * int((starts >= 0).sum())
        if rank != _STOPPED:
            blank = counted((starts < 0).sum(), "blank frame")
            note = f"{counted(left, 'line')} made no whole frame, which leaves {blank}."
            yield rank, PlainFrames(frames, notes=(note,) * (left > 0))
        elif roughness(frames) < ALIKE and are_in_step(*spaced(frames, 2)):
            note = (
                f"The last {counted(left, 'line')} made no whole frame. Nothing parts the frames, "
                "so the log was taken to start with one and to have lost no line."
            )
            yield rank, PlainFrames(frames, notes=(note,))


def _side_by_side(array: Array, instrument: Instrument | None) -> Iterator[Layout]:
    """Frames of one drive a row, beside one another as on a sheet."""
    count, width = array.shape
    for size in frame_sizes(instrument, usual=True):
        meters, odd = divmod(size, count)
        fits = electrode_count(size, instrument) == count and not (odd or width % meters)
        if fits and meters < width <= MAX_VALUES:
            frames = array[:].reshape(count, -1, meters).swapaxes(0, 1).reshape(-1, size)
            if roughness(frames) < ROUGH:
                yield _WRAPPED, PlainFrames(frames)


def _layouts(table: NumberTable, instrument: Instrument | None, title: str) -> list[Layout]:
    """Every way in which an array of two or more axes holds frames of a likely length."""
    array, sizes = table.values, frame_sizes(instrument)
    if len(array.shape) > 2:
        stacks = (stack for stack in (array, array.T) if math.prod(stack.shape[1:]) in sizes)
        return [(_PLAIN, PlainFrames(mapped(s, lambda b: b.reshape(len(b), -1)))) for s in stacks]
    by_rows, by_columns = in_rows(array, sizes, table.names), in_rows(array.T, sizes, None)
    if by_rows is not None and table.lines is not None and array.shape[1] > 64 + MAX_EXTRA:
        by_rows = in_pairs(by_rows)
    if by_columns is not None:
        clues = " ".join([title, *(table.names or [])])
        by_columns = as_complex(by_columns, hinted=bool(_COMPLEX.search(clues)))
    layouts = [(_PLAIN, found) for found in (by_rows, by_columns) if found is not None]
    if not layouts and array.shape[1] > 1:
        doubled = (found for _, found in _folded(table, instrument, parts=2))
        layouts = [(_DOUBLED, f) for found in doubled for f in in_two_parts(found, halves=False)]
    return [*layouts, *_folded(table, instrument), *_side_by_side(array, instrument)]


def _turns_with_the_drive(frames: Frames) -> bool:
    """Whether a frame of this length holds a ring's drives, each with about the same values."""
    count, size = electrode_count(frames.shape[1], None), frames.shape[1]
    usual = count and size / count in (count, count - 3, count - 4)
    return bool(usual and roughness(frames[:1].reshape(count, -1)) < ROUGH)


def find_frames(table: NumberTable, instrument: Instrument | None, title: str = "") -> PlainFrames:
    """The frames in one frame a row or a column, a few lines each, or (frames, drives, meters).

    Of the layouts whose frames are alike, that is taken which the file shows most plainly, and of
    equals the one with the likeliest length of frame.

    Args:
        table: Or an array of any shape.
        instrument: The user's, which says how long a frame is.
        title: The name of the file.
    """
    array, sizes = table.values, frame_sizes(instrument)
    if not math.prod(shape := array.shape):
        raise InputError("It holds no numbers. Give at least one frame.")
    if len(shape) == 1 and shape[0] <= 2**24:
        return find_frames(NumberTable(array[:][:, None]), instrument)

    def doubt(layout: Layout) -> tuple[bool, bool, int, bool, int]:
        rank, found = layout
        # Some protocols give values so alike that any change of the body is large beside them.
        unlike, rough = (roughness(found.values, floor) > ROUGH for floor in (0.3, 0))
        # In one column, any run of whole drives is as like the next as frames are.
        is_cut = (
            instrument is None and shape[1:] == (1,) and not _turns_with_the_drive(found.values)
        )
        return unlike, is_cut, rank, rough, sizes.index(found.values.shape[1])

    if len(shape) > 1 and (layouts := _layouts(table, instrument, title)):
        return min(layouts, key=doubt)[1]
    usual = frame_sizes(instrument, usual=True)
    if phasors := in_two_parts(of_double_length(array, usual), halves=True):
        return phasors[0]
    if len(shape) > 2 and (fitting := set(shape) & set(usual)):
        raise InputError(
            f"Numbers of shape {shape} have more axes than frames of {max(fitting)} values. "
            "List its `frequencies`, or save one trial at a time."
        )
    square = len(shape) in (2, 3) and shape[-1] == shape[-2] and instrument is None
    raise InputError(
        f"Numbers of shape {shape} {unfit(instrument, shape)}"
        + " If they are a matrix, save it in an .npz file as `ntd` or `kernel`." * square
    )

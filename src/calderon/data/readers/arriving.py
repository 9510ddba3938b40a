"""Frames from lines of text that are still being written, as from a serial port."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np

from calderon.data.readers.guess import frame_sizes
from calderon.data.readers.margins import value_columns
from calderon.data.readers.table import Parser
from calderon.data.readers.text import Line, numbered_lines
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError
from calderon.runtime.words import counted

_PATIENCE = 200  # Lines without a frame, after which none is expected.


def _layout(
    lines: list[Line], instrument: Instrument | None
) -> tuple[Parser, np.ndarray, np.ndarray] | None:
    """How to read frames like the last of some lines, which columns they have, and those so far."""
    with suppress(InputError):
        parser = Parser.fitting(lines[-1:])
        widths = [len(parser.dialect.cells(line)) for _, line in lines]
        alike = [line for line, width in zip(lines, widths, strict=True) if width == parser.width]
        rows, sizes = parser.rows(alike), frame_sizes(instrument)
        rows = rows[~np.isnan(rows).all(1)]  # Such as a row of dashes under the header.
        columns = value_columns(rows, sizes, parser.names) if len(rows) else None
        # A port that is opened in mid line could pass for a smaller ring, until a line repeats it.
        is_likeliest = len(parser.columns) in sizes[: 1 if instrument else 2]
        sure = len(rows) > 1 or parser.names or is_likeliest
        if columns is not None and sure:
            return parser, columns, rows
    return None


def arriving_frames(
    file: IO[str], instrument: Instrument | None, skipped: Counter[str]
) -> Iterator[np.ndarray]:
    """One frame a line, each as soon as its line ends.

    A damaged line gives a frame of NaN, so that later frames keep their numbers, and is counted
    in `skipped`.
    """
    lines, first, layout = numbered_lines(file), [], None
    for line in lines:
        first.append(line)
        if (layout := _layout(first, instrument)) or len(first) > _PATIENCE:
            break
    if layout is None:
        # The input has ended, so no more lines could cast doubt on the last.
        layout = _layout(first + first[-1:], instrument) if 0 < len(first) <= _PATIENCE else None
        if layout is None:
            wanted = f"{instrument.protocol.size} values" if instrument else "208 values, say"
            raise InputError(
                f"No frame was found in {counted(len(first), 'line')} of input. "
                f"Send one frame a line ({wanted}), "
                "and name the instrument if it is no usual ring."
            )
        layout = *layout[:2], layout[2][:-1]
    parser, columns, rows = layout
    yield from rows[:, columns]
    for line in lines:
        try:
            rows = parser.rows([line])[:1]
        except InputError:
            rows, parser.torn[line[0]] = np.full((1, len(parser.columns)), np.nan), ""
        if parser.torn and len(rows):
            skipped["damaged"] += 1
        parser.torn.clear()  # The input may never end.
        parser.lines.clear()
        yield from rows[:, columns]

"""The frames in one table, by what its headers and its columns of electrodes say."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from calderon.data.lazy import as_floats, blocks, columns_of, mapped, rows_of
from calderon.data.readers import quadruples
from calderon.data.readers.columns import (
    IMPEDANCE,
    REFERENCE,
    combined,
    frame_rate_in,
    has_word,
    is_counter,
    volts_in,
)
from calderon.data.readers.layouts import find_frames
from calderon.data.readers.margins import MAX_VALUES
from calderon.data.readers.parts import as_complex
from calderon.data.readers.plain import PlainFrames
from calderon.data.readers.table import NumberTable
from calderon.data.readers.variables import whole
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError

_MEASURED = r"v|u|vmn|volt\w*|value", IMPEDANCE
"""Beside the electrodes, a table may hold quantities that are derived from one of these."""


def _without_numbering(table: NumberTable) -> NumberTable:
    """The table without a first row that only numbers its columns, wherever that row recurs."""
    if table.lines is None or table.values.shape[0] < 2:
        return table
    first = table.values[:1][0].real
    numbers = first[np.isfinite(first)]
    is_header = len(numbers) > 4 or np.isnan(first[0])  # Four may be electrodes.
    if not (is_header and numbers[:1].tolist() in ([0], [1]) and (np.diff(numbers) == 1).all()):
        return table
    alike = (np.isclose(block, first, equal_nan=True).all(1) for block in blocks(table.values))
    if not (kept := ~np.concatenate(list(alike))).any():
        return table
    return replace(table, values=rows_of(table.values, kept), lines=table.lines[kept])


def _reference_columns(names: list[str]) -> np.ndarray:
    """Which columns are named as a reference. `v0` is not, as the first of a series."""
    series = {f"{name[:-1]}0" for name in names if re.fullmatch(r"[uv]_?2", name, re.I)}
    return np.array([bool(REFERENCE.search(name)) and name not in series for name in names], bool)


def _listed_by_row(table: NumberTable, electrodes: list[int]) -> PlainFrames:
    """From a row for each value, with its electrodes beside it."""
    array, frame = whole(table.values), quadruples.frame_column(table)
    columns = [c for c in range(array.shape[1]) if c not in electrodes + frame]
    columns = [column for column in columns if not is_counter(array[:, column])]
    if not columns:
        raise InputError(
            "It lists electrodes, but no values beside them. "
            "Name it in an instrument file as `protocol`, or add the values."
        )
    names = [table.names[column] if table.names else "" for column in columns]
    marked = _reference_columns(names)
    if not marked.all() and marked.any():
        found = PlainFrames(array[:, columns].T[~marked], array[:, columns].T[marked])
    elif len({re.sub(r"\d+", "", name) for name in names}) > 1:
        named = list(zip(columns, names, strict=True))
        measured = [c for kind in _MEASURED for c, name in named if has_word(name, kind)]
        found = PlainFrames(array[:, measured[:1] or columns].T)
    else:
        found = as_complex(PlainFrames(array[:, columns].T))
    count = found.values.shape[0]
    parts = [found.values[:]] + ([] if found.reference is None else [found.reference[:]])
    numbers = array[:, frame[0]] if frame else None
    rows, values = quadruples.gathered(array[:, electrodes], numbers, np.concatenate(parts).T)
    reference = None if found.reference is None else np.concatenate(values[count:])
    return replace(
        found, values=np.concatenate(values[:count]), reference=reference, electrodes=rows
    )


def _listed_by_column(table: NumberTable) -> PlainFrames | None:
    """From a column for each value, with its electrodes in its name or in the first four rows."""
    if len(shape := table.values.shape) == 2 and shape[0] > 4 and shape[1] <= MAX_VALUES:
        top = table.values[:4].T
        if np.isfinite(top).all() and len(quadruples.electrode_columns(NumberTable(top))) == 4:
            frames = mapped(table.values, np.asarray, range(4, shape[0]))
            return PlainFrames(frames, electrodes=top.real.astype(int))
    names = table.names or []
    numbered = np.array([len(re.findall(r"\d+", name)) > 1 for name in names], bool)
    rows = quadruples.electrodes_in_names(
        [n for n, own in zip(names, numbered, strict=True) if own]
    )
    return (
        None if rows is None else PlainFrames(columns_of(table.values, numbered), electrodes=rows)
    )


def _without_reference(table: NumberTable) -> tuple[NumberTable, NumberTable | None]:
    """The table but for the rows or columns that are named as the reference, and those."""
    array, marked = table.values, _reference_columns(table.names or [])
    if marked.any() and not marked.all():
        rest, own = (
            replace(table, values=columns_of(array, kept), names=list(np.array(table.names)[kept]))
            for kept in (~marked, marked)
        )
        return rest, own
    if table.lines is None:
        return table, None
    rows = np.isin(table.lines, table.reference_lines)
    if rows.all() or not rows.any():
        return table, None
    lines = table.lines
    rest, own = (NumberTable(rows_of(array, k), table.names, lines=lines[k]) for k in (~rows, rows))
    return rest, own


def _laid_out(table: NumberTable, instrument: Instrument | None, title: str) -> PlainFrames:
    rest, marked = _without_reference(table)
    if marked is not None:
        with suppress(InputError):  # A setting may have such a name too.
            found, reference = (find_frames(part, instrument) for part in (rest, marked))
            if found.is_like(reference) and not is_counter(found.values[:1][0]):
                note = "The values that are named as a reference were taken as that."
                return replace(found, reference=reference.values, notes=(*found.notes, note))
    return find_frames(table, instrument, title)


def frames_in(table: NumberTable, instrument: Instrument | None, title: str = "") -> PlainFrames:
    """The frames in a table or an array. `title` is the name of its file."""
    table = _without_numbering(replace(table, values=as_floats(table.values)))
    rate, rows, volts = frame_rate_in(table), table.values.shape[0], volts_in(table)
    listed = quadruples.electrode_columns(table)
    table, current = combined(table, listed and listed + quadruples.frame_column(table))
    if listed := quadruples.electrode_columns(table):
        found = _listed_by_row(table, listed)
    else:
        found = _listed_by_column(table) or _laid_out(table, instrument, title)
    return replace(
        found,
        notes=table.notes + found.notes,
        current=current or found.current,
        volts=volts,
        frame_rate=rate if 0.9 * rows <= found.values.shape[0] <= rows else None,
    )

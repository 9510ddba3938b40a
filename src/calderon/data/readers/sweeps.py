"""Tables and arrays that hold several frequencies, as a file for each that other readers take."""

import math
import re
from collections.abc import Callable

import numpy as np

from calderon.data.hertz import UNITS
from calderon.data.lazy import Array, blocks, rows_of, sliced
from calderon.data.readers.columns import FEWEST_VALUES, has_word
from calderon.data.readers.matrices import MATRIX_NAMES
from calderon.data.readers.named import candidates
from calderon.data.readers.open_file import OpenFile
from calderon.data.readers.table import NumberTable
from calderon.data.readers.variables import BARE, Variables, is_numeric, whole

_VECTOR = re.compile(r"(freqs?|frequency|frequencies)(_?[km]?hz)?", re.I)

Sweep = tuple[np.ndarray, Callable[[int], OpenFile]]
"""The frequencies in Hz, and the file as it would be with only the one in each place."""


def _in_hertz(numbers: np.ndarray, name: str) -> np.ndarray:
    unit = re.search("[km]hz", re.sub("[ _]", "", name.lower()))
    return numbers.real.astype(float) * UNITS[unit[0] if unit else "hz"]


def _by_row(table: NumberTable) -> np.ndarray | None:
    """The frequency of each row, in a table with a row for each value and frequency."""
    for column, name in enumerate(table.names or ()):
        if has_word(name, "f|freq|frequency") and table.values.shape[1] < FEWEST_VALUES:
            rows = _in_hertz(np.concatenate([b[:, column] for b in blocks(table.values)]), name)
            if 1 < len(np.unique(rows[rows > 0])) <= len(rows) / FEWEST_VALUES:
                return rows
    return None


def _of_tables(file: OpenFile, tables: dict[str, NumberTable]) -> Sweep | None:
    """Of a text's one table, or of a workbook's."""
    marked = {name: rows for name, table in tables.items() if (rows := _by_row(table)) is not None}
    if not (chosen := [rows for name, rows in marked.items() if name in (file.picked or [name])]):
        return None
    frequencies = np.array(list(dict.fromkeys(chosen[0][chosen[0] > 0].tolist())))

    def at(place: int) -> OpenFile:
        parts = {
            name: NumberTable(rows_of(table.values, kept), table.names, table.notes)
            for name, table in tables.items()
            if name in marked and (kept := marked[name] == frequencies[place]).any()
        }
        if not file.variables:
            return file.holding(table=parts[BARE])
        rest = {name: value for name, value in file.variables.items() if name not in marked}
        return file.holding(variables=rest | parts)

    return frequencies, at


def _stated(fields: Variables) -> tuple[str, np.ndarray] | None:
    """The name and the values of a vector of distinct frequencies."""
    for name, value in fields.items():
        named = _VECTOR.fullmatch(name.rpartition(".")[2]) and is_numeric(value)
        if named and 1 < math.prod(value.shape) == max(value.shape, default=0):
            numbers = _in_hertz(whole(value).ravel(), name)
            if (numbers > 0).all() and len(np.unique(numbers)) == len(numbers):
                return name, numbers
    return None


def _axis(value: object, count: int, least: int) -> int | None:
    """That of so many frequencies, in an array that has at least so many axes."""
    if not isinstance(value, Array) or len(shape := value.shape) < least:
        return None
    axes = (1, 0, *range(2, len(shape))) if len(shape) > 2 else (0, 1)
    return next((axis for axis in axes if shape[axis] == count), None)


def _of_arrays(file: OpenFile) -> Sweep | None:
    vector, frequencies = _stated(file.fields) or (None, np.array(file.frequencies))
    if len(frequencies) < 2 or set(MATRIX_NAMES) & set(file.variables):
        return None
    least = 2 if vector else 3  # A plain table's frames go through the user's frequencies in turn.
    axes = {n: _axis(file.fields.get(n), len(frequencies), least) for n in candidates(file)}
    if not (cut := {name: axis for name, axis in axes.items() if axis is not None}):
        return None
    if _axis(file.fields.get("conductivity"), len(frequencies), 4) == 1:
        cut["conductivity"] = 1

    def at(place: int) -> OpenFile:
        parts = {name: sliced(file.fields[name], axis, place) for name, axis in cut.items()}
        fields, variables = (
            {name: parts.get(name, value) for name, value in own.items() if name != vector}
            for own in (file.fields, file.variables)
        )
        return file.holding(fields=fields, variables=variables)

    return frequencies, at


def sweep_in(file: OpenFile) -> Sweep | None:
    """The parts of a file that has a column of frequencies, or an axis of them."""
    tables = {name: value for name, value in file.fields.items() if isinstance(value, NumberTable)}
    if not file.variables and (table := file.bare_table) is not None:
        tables = {BARE: table}
    return _of_tables(file, tables) or _of_arrays(file)

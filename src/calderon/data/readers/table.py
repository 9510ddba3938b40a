"""The table of numbers in a text file or on a sheet, without the text around it.

The text is parsed once, a block of lines at a time, and a long table goes to a temporary file.
"""

import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np

from calderon.data.lazy import BLOCK_VALUES, Array, spooled
from calderon.data.readers.text import (
    Dialect,
    Line,
    dialect_of,
    numbered_lines,
    open_text,
    states_volts,
)
from calderon.runtime.errors import InputError
from calderon.runtime.words import counted

_MISSING = re.compile(
    r"|-+|[+-]?(?:nan|inf|infinity)(?:\+.*j)?|#?n/?a|none|null|ovf|x|#\w.*[!?]", re.I
)
_SUMMARY = re.compile(r"\W*(?:(?:sub|grand )?totals?|sum|mean|average)\b", re.I)
_REFERENCE = re.compile(r"\W*(?:ref|reference|baseline|homogeneous)\b", re.I)
_REFERENCE_TITLE = re.compile(
    r"\W*(?:ref|reference|baseline|homogeneous|empty)(?: (?:frame|tank|measurement|data))?\W*", re.I
)
# A number with a unit or an odd sign, which must not pass for a label or for garble. Times may.
_DECORATED = re.compile(
    r"[(+-]?\d[\d.,eE+ -]{0,40}([)%-]|[mµu]?V)|[+-]?\d{1,3}([., ]\d{3})+([.,]\d+)?"
)
_NAME = re.compile(r"[^\W\d]\D*")
_UNITS = re.compile(r"[(\[]?(?:[mμuk]?(?:[VAs]|Hz|[Oo]hms?|Ω)|deg|rad|°|-|)[)\]]?")
_NARROWEST_ROW = 20  # That can hold a whole frame.
_MOST_TORN = 1 / 3
"""Of the lines. With more, the file is more likely misunderstood than torn. Chosen by judgement."""


@dataclass(frozen=True, eq=False)
class NumberTable:
    """Numbers (rows, columns), or an array of any other shape. Missing values are NaN.

    Attributes:
        names: Of the columns.
        lines: The number of each row's line in its file. Gaps in them may mark frames.
        reference_lines: The lines that start with a word such as "reference", or lie between such
            a title and the next.
        torn: How many lines were torn.
        ragged: Whether lines of numbers were left out as those of another sensor.
        volts: Volts in one unit of the numbers, if the file says.
    """

    values: Array
    names: list[str] | None = None
    notes: tuple[str, ...] = ()
    lines: np.ndarray | None = None
    reference_lines: tuple[int, ...] = ()
    torn: int = 0
    ragged: bool = False
    volts: float | None = None


def _blocks(lines: Iterator[Line]) -> Iterator[list[Line]]:
    block, size = [], 0
    for line in lines:
        block.append(line)
        size += len(line[1]) + 32
        if size > BLOCK_VALUES and len(block) > 2:
            yield block
            block, size = [], 0
    if block:
        yield block


def _sample(lines: list[Line]) -> list[Line]:
    """Runs of lines from the start, the middle and the end, and the longest few."""
    longest = sorted(lines, key=lambda line: len(line[1]))[-3:]
    run, middle = int(np.clip(16_000 // (len(longest[0][1]) + 1), 2, 20)), len(lines) // 2
    return sorted({*lines[:run], *lines[middle : middle + run], *lines[-run:], *longest})


def _filled(line: str, mark: str) -> str:
    """The line with nan in its empty cells."""
    padded, empty, filled = f"{mark}{line}{mark}", 2 * mark, f"{mark}nan{mark}"
    return padded.replace(empty, filled).replace(empty, filled)[1:-1]


@dataclass(kw_only=True)
class Parser:
    """Turns the lines of one table into rows of numbers. A torn line becomes a row of NaN.

    Attributes:
        width: The cells in a line, of which `columns` hold numbers.
        foreign: The widths of lines that recur but are not the table's, as from a second sensor.
        torn: What is wrong with each torn line, by its number.
        lines: For each block of rows so far, the number of their lines.
        texts: The number of each line of text, and whether it is the title of a reference.
    """

    dialect: Dialect
    width: int
    columns: list[int]
    dtype: type
    foreign: frozenset[int] = frozenset()
    names: list[str] | None = None
    started: bool = False
    torn: dict[int, str] = field(default_factory=dict)
    lines: list[np.ndarray] = field(default_factory=list)
    texts: list[tuple[int, bool]] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    _stub: int = 0  # The cells of the last line, if it was too short.

    @classmethod
    def fitting(cls, sample: list[Line]) -> "Parser":
        """The parser for the dialect, width and columns of numbers that most of some lines have."""
        dialect = dialect_of(sample)
        rows = [dialect.cells(line) for _, line in sample]
        parsed = [[dialect.number(cell) for cell in row] for row in rows]
        weights, repeats = Counter[int](), Counter[int]()
        for values in parsed:
            found = sum(value is not None for value in values)
            weights[len(values)] += found
            repeats[len(values)] += found > 0
        if not weights.total():
            raise InputError(
                f"No table of numbers was found; line {sample[-1][0]} is {sample[-1][1][:40]!r}. "
                "Give plain numbers, without units, one frame a row or one a column."
            )
        width = weights.most_common(1)[0][0]
        recurring = [other for other, count in repeats.items() if count > 1]
        # Frames may be few among the short lines of a quicker sensor.
        width = max([width, *(other for other in recurring if other >= max(20, 4 * width))])
        body = [i for i, row in enumerate(parsed) if len(row) == width and set(row) != {None}]

        def is_label(column: int) -> bool:
            cells = [rows[i][column] for i in body if parsed[i][column] is None]
            words = sum(not (_MISSING.fullmatch(c) or _DECORATED.fullmatch(c)) for c in cells)
            return words > len(body) - len(cells)

        # Labels and dates stand at the sides; a word among the numbers is an error.
        columns = [c for c in range(width) if 6 <= c < width - 6 or not is_label(c)] or [0]
        is_complex = any(isinstance(value, complex) for i in body for value in parsed[i])
        foreign = frozenset(other for other in recurring if width >= 8 and 4 * other < 3 * width)
        dtype = complex if is_complex else float
        return cls(dialect=dialect, width=width, columns=columns, dtype=dtype, foreign=foreign)

    def _is_text(self, line: str, cells: list[str], values: list[complex | None]) -> bool:
        """Whether a line is a title, a header, a total or chatter. A header's names are kept."""
        words = [
            v is None and not _MISSING.fullmatch(c) for c, v in zip(cells, values, strict=True)
        ]
        fits = len(cells) == self.width
        judged = self.columns if fits else range(len(cells))
        found, unread = sum(values[i] is not None for i in judged), sum(words[i] for i in judged)
        few_numbers = (10 if fits else 2) * found < len(self.columns)
        is_prose = any(words) and few_numbers and (found or not fits)
        is_header = unread > 0 and not found
        if fits and not self.started:
            own = [cells[i] for i in self.columns]
            # A setting starts with its name, and pandas numbers the columns that have no name.
            numbers = np.array([values[i] for i in self.columns if values[i] is not None])
            is_header |= unread > 0 and bool(_NAME.fullmatch(own[0]) or all(np.diff(numbers) == 1))
            if self.names and all(map(_UNITS.fullmatch, own)):
                self.names = [f"{name} {unit}" for name, unit in zip(self.names, own, strict=True)]
                return True
            self.names = own if is_header or is_prose else self.names
        if not (is_header or is_prose or _SUMMARY.match(line)):
            return False
        self.skipped["of text among the numbers"] += self.started and not line.startswith("#")
        return True

    def _rows_of(self, number: int, line: str) -> list[list[complex]]:
        """One line, read cell by cell: its row, none, or as many blank rows as it stands for."""
        cells, blank = self.dialect.cells(line), list[complex]([np.nan] * len(self.columns))
        while len(cells) > self.width and not cells[-1]:
            cells.pop()
        values = [self.dialect.number(cell) for cell in cells]
        stub, self._stub = self._stub, 0
        if self._is_text(line, cells, values):
            self.texts.append((number, bool(_REFERENCE_TITLE.fullmatch(line))))
            return []
        if len(cells) != self.width:
            if len(cells) in self.foreign:
                self.skipped["of another length, as from a second sensor"] += self.started
                return []
            if not self.started:
                self.skipped["cut short at the start or end"] += 1
                return []
            fault = f"Line {number} has {len(cells)} fields where others have {self.width}"
            self.torn[number] = fault
            if stub and stub + len(cells) - self.width in (0, 1):  # One line, broken in two.
                return []
            self._stub = len(cells)
            return [blank] * max(1, round(len(cells) / self.width))
        for i in self.columns:
            unread = values[i] is None and not _MISSING.fullmatch(cells[i])
            if unread or (isinstance(values[i], complex) and self.dtype is float):
                fault = f"Line {number}, field {i + 1}: {cells[i][:30]!r} is not a number"
                if _DECORATED.fullmatch(cells[i]):
                    raise InputError(f"{fault}. Write it plainly, or nan for a missing value.")
                self.torn[number] = fault
                return [blank]
        self.started = True
        return [[np.nan if (value := values[i]) is None else value for i in self.columns]]

    def rows(self, block: list[Line]) -> np.ndarray:
        """NumPy's parser takes clean lines; halving finds the others, which are read by cell."""
        if self.started:
            with suppress(ValueError):
                rows, self._stub = self._clean_rows([line for _, line in block]), 0
                self.lines.append(np.array([number for number, _ in block], np.int32))
                return rows
        if len(block) > 1:
            half = len(block) // 2
            return np.concatenate([self.rows(block[:half]), self.rows(block[half:])])
        rows = np.array(self._rows_of(*block[0]), self.dtype).reshape(-1, len(self.columns))
        self.lines.append(np.full(len(rows), block[0][0], np.int32))
        return rows

    def _clean_rows(self, lines: list[str]) -> np.ndarray:
        mark = self.dialect.delimiter
        if self.dialect == Dialect(mark):
            with suppress(ValueError):  # Most tables need no cleaning, which takes as long again.
                return self._loaded(lines)
        lines = [self.dialect.pointed(self.dialect.clean(line)) for line in lines]
        if not all(map(str.strip, lines)):
            raise ValueError
        return self._loaded([_filled(line.rstrip(" "), mark) for line in lines] if mark else lines)

    def _loaded(self, lines: list[str]) -> np.ndarray:
        """The rows of lines that are all of the table's width, or else a ValueError."""
        mark, columns = self.dialect.delimiter, None
        if len(self.columns) < self.width:  # NumPy checks only the columns that it reads.
            widths = {line.count(mark) + 1 if mark else len(line.split()) for line in lines}
            if widths != {self.width} or any(map(_SUMMARY.match, lines)):
                raise ValueError
            columns = self.columns
        rows: np.ndarray = np.loadtxt(
            lines, self.dtype, None, mark, usecols=columns, ndmin=2, quotechar='"'
        )
        if rows.shape != (len(lines), len(self.columns)):
            raise ValueError
        return rows

    def names_in(self, comments: list[str]) -> list[str] | None:
        """The names of the columns, if the last comment that could be a header is one."""
        for comment in reversed(comments):
            for cells in self.dialect.cells(comment), re.split(r"[,;\s]+", comment):
                if len(cells) == self.width and all(self.dialect.number(c) is None for c in cells):
                    return [cells[i] for i in self.columns]
        return None


def _table(file: IO[str]) -> NumberTable:
    comments, references = list[str](), list[int]()
    blocks = _blocks(numbered_lines(file, comments))
    if (first := next(blocks, None)) is None:
        raise InputError("It holds no numbers. Give a file with at least one frame.")
    parser = Parser.fitting(_sample(first))

    def parts() -> Iterator[np.ndarray]:
        for block, following in pairwise(chain([first], blocks, [[]])):
            if parser.width >= _NARROWEST_ROW:
                references.extend(number for number, line in block if _REFERENCE.match(line))
            rows = parser.rows(block)
            if not following and parser.torn.pop(block[-1][0], ""):  # A logger was stopped.
                parser.skipped["cut short at the start or end"] += 1
                rows = rows[: len(rows) - len(parser.lines.pop())]
            yield rows

    values, torn = spooled(parts()), parser.torn
    if len(torn) > _MOST_TORN * values.shape[0]:
        raise InputError(
            f"{torn[min(torn)]}. Mend the {counted(len(torn), 'such line')}, and leave out units."
        )
    if not values.shape[0]:
        raise InputError("No line of it holds only numbers. Remove units and text from the table.")
    notes = [f"Skipped {counted(n, 'line')} {why}." for why, n in parser.skipped.items() if n]
    if torn:
        some = counted(len(torn), "such line")
        notes.append(f"{torn[min(torn)]}; the values of {some} are missing.")
    lines = np.concatenate(parser.lines)
    for (title, is_reference), (following, _) in pairwise(parser.texts):
        if is_reference and title < lines[0]:
            references += lines[lines < following].tolist()
    names = parser.names or parser.names_in(comments)
    in_volts = any(states_volts(line) for number, line in first[:200] if number == lines[0])
    return NumberTable(
        values,
        names,
        notes=tuple(notes),
        lines=lines,
        reference_lines=tuple(references),
        torn=len(torn),
        ragged=bool(parser.foreign),
        volts=1.0 if in_volts else None,
    )


def read_table(path: Path) -> NumberTable:
    """Parse a text file. Titles, headers, comments and columns of dates or labels are left out."""
    with open_text(path) as file:
        return _table(file)


def numbers_in_turn(path: Path) -> Array:
    """All the numbers on the lines that hold nothing else, or within brackets, as one column."""

    def column(block: list[Line]) -> np.ndarray:
        rows = [[dialect.number(cell) for cell in dialect.cells(line) if cell] for _, line in block]
        if any(0 < row.count(None) < len(row) / 4 for row in rows):
            raise InputError("A garbled line puts the numbers after it out of step. Mend it.")
        return np.real([number for row in rows if None not in row for number in row])[:, None]

    with open_text(path) as file:
        lines = numbered_lines(file)
        blocks = _blocks((n, line.rpartition("[")[2].partition("]")[0]) for n, line in lines)
        dialect = dialect_of(_sample(first := next(blocks, [(0, "0")])))
        return spooled(map(column, chain([first], blocks)))


def sheet_table(rows: list[list[Any]]) -> NumberTable:
    """The table among the cells of a spreadsheet, found as in the same text with tabs."""

    def written(cell: Any) -> str:
        # An exponent keeps 1.234 from looking like a thousand and more.
        return f"{cell:.16e}" if type(cell) in (int, float) else " ".join(str(cell).split())

    used = [column for column in zip(*rows, strict=True) if any(cell != "" for cell in column)]
    lines = ("\t".join(map(written, row)) for row in zip(*used, strict=True))
    return _table(io.StringIO("\n".join(lines)))

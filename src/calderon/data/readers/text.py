"""Text as loggers, scripts and spreadsheets write it: its lines, their cells, and the numbers."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes

from calderon.runtime.errors import InputError
from calderon.runtime.files import note_input

MAX_LINE = 2**24
"""Characters in a line."""

Line = tuple[int, str]

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be"]
_REAL = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_NUMBER = re.compile(rf"[+-]?{_REAL}(?P<imaginary>(?: ?[+-] ?(?:{_REAL}|nan))? ?[ij])?")
_HEXADECIMAL = re.compile(r"0x[\da-f]{1,8}", re.I)
_PREFIX = re.compile(
    r"^(?:.{0,60}?\b(?:INFO|DEBUG)\b\W{0,3}?\s+(?:- )?(?=[-\d[])"  # Python's log.
    r"|[^,;\t]{0,40}?->\s*"  # The Arduino monitor's time of arrival.
    r"|[^,;\t]{0,40}?[A-Za-z][\w ]*[:=](?=\s|[-+\d[]\d*[^\d:])\s*)"  # A label, as in "Frame 3: ".
)
_VOLTS = re.compile(r"""(?<=\d) ?([mμu]?)V(?:rms|pp)?(?=\s*(?:[,;|"]|$)|\s+[-+\d])""")
_EXPONENTS = {"": "", "m": "e-3", "μ": "e-6", "u": "e-6"}
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# Complex numbers, tuples, and NumPy's scalars in a printed list.
_BRACKETED = re.compile(r"(np\.\w+)?\((?P<inner>(?(1)[^()]*|(?:[^()]*j|[^()]*,[^()]*,[^()]*)))\)")
_CLOCK = re.compile(r"\d{4}-\d\d-\d\d|\d\d?:\d\d:\d\d(?:\.\d+)?")
_AMONG_WORDS = re.compile(rf"(?:(?<![\w.])-)?{_REAL}")
_SPELLING = {"−": "-", "–": "-", **dict.fromkeys("[]\x1a\0\ufeff", "")}
# Labels, separators, Python's b'…\r\n', a checksum, and the start of an ESP32's log line.
_AROUND_NUMBERS = re.compile(
    r"""\b[A-Za-z]\w{0,40}[+\-"']? ?[:=]|[,;|"'{}<>]|^b'|\\[rn]|\*[0-9A-F]{2}$|^[IWD] \(\d+\)"""
)
_WITH_COMMA = re.compile(r"[+-]?(\d{1,3}(,\d{3})+(\.\d+)?|[\d.]*\d,\d+)")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")  # Of a terminal.
_LABVIEW = re.compile(r"LabVIEW Measurement\W|Channels[\t,]\d+[\t,]+$")
_COMMENTS = "# ", "##", "#\n", "%", "//"


def encoding_of(head: bytes) -> str:
    """Of a file that starts so. Numbers are ASCII, so UTF-8 does for any code page."""
    found = from_bytes(head, cp_isolation=_ENCODINGS).best()
    return found.encoding if found and found.encoding != "utf_8" else "utf_8_sig"


def open_text(path: Path) -> IO[str]:
    """A text file, in which what cannot be decoded becomes a replacement character."""
    with note_input(path).open("rb") as file:
        return path.open(encoding=encoding_of(file.read(4096)), errors="replace")


def numbered_lines(file: IO[str], comments: list[str] | None = None) -> Iterator[Line]:
    """The lines that are neither blank nor comments, each with its number from 1.

    The first comments are added to `comments`.
    """
    in_settings = False
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
        if len(line) > MAX_LINE:
            raise InputError(f"Line {number} is over 16 MiB long. Write one frame a row.")
        content = line.lstrip(' \t,;|"\n\x1a\xa0\0')
        if in_settings or (line.startswith(("Lab", "Chan")) and _LABVIEW.match(line)):
            in_settings = not line.startswith("***End_of_Header***")
        elif content and not content.startswith(_COMMENTS):
            yield number, line.rstrip("\n")
        elif content and comments is not None and number < 100:
            comments.append(content.strip("#%/ \n"))


@dataclass(frozen=True)
class Dialect:
    """How lines are split into cells, and cells read as numbers.

    Attributes:
        delimiter: None for spaces.
        prefixed: Whether lines start with a label or a time of arrival.
        loose: Whether numbers lie among labels and separators of several kinds, all of which go.
        worded: Whether the digits within labels are numbers too, as in "Drive 1-2, E3, E4: 0.5".
    """

    delimiter: str | None
    decimal_comma: bool = False
    prefixed: bool = False
    loose: bool = False
    worded: bool = False

    def pointed(self, text: str) -> str:
        """The text with decimal points."""
        return text.replace(",", ".") if self.decimal_comma else text

    def clean(self, line: str) -> str:
        """The line without what stands round its cells."""
        if not line.isascii():
            line = unicodedata.normalize("NFKC", line)
        if "\x1b" in line:
            line = _COLOUR.sub("", line)
        if "V" in line:
            line = _VOLTS.sub(lambda unit: _EXPONENTS[unit[1]], line)
        if self.worded:
            numbers = _AMONG_WORDS.findall(_CLOCK.sub("", self.pointed(line)))
            return " ".join(numbers) if len(numbers) > 4 else "text"
        if self.prefixed:
            line = _PREFIX.sub("", line)
        if "(" in line:
            line = _BRACKETED.sub(r"\g<inner>", line)
        for odd, plain in _SPELLING.items():
            if odd in line:
                line = line.replace(odd, plain)
        return _AROUND_NUMBERS.sub(" ", line) if self.loose else line

    def cells(self, line: str) -> list[str]:
        """The text of each cell, without quotes."""
        line = self.clean(line)
        if self.delimiter is None:
            cells = line.split()
        elif '"' in line and len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True), [])
        else:
            cells = line.split(self.delimiter)
        return [cell.strip().strip("\"'").strip() for cell in cells]

    def number(self, cell: str) -> complex | None:
        """The cell's real or complex number, if it is one."""
        cell = self.pointed(cell)
        if not (found := _NUMBER.fullmatch(cell) if len(cell) < 100 else None):
            return int(cell, 16) if _HEXADECIMAL.fullmatch(cell) else None
        if found["imaginary"]:
            return complex(cell.replace(" ", "").replace("i", "j"))
        return float(cell)


def _may_split_a_number(line: str, dialect: Dialect) -> bool:
    """Whether a comma may mark decimals or thousands, or a space lie within a complex number."""
    return dialect.decimal_comma or any(
        _WITH_COMMA.fullmatch(cell) or isinstance(dialect.number(cell), complex)
        for cell in dialect.cells(line)
    )


def states_volts(line: str) -> bool:
    """Whether a line's numbers carry a unit of voltage, so that they are read in V."""
    return bool(_VOLTS.search(unicodedata.normalize("NFKC", line)))


def _hides_electrodes(line: str, dialect: Dialect) -> bool:
    """Whether two pairs of electrodes come before a line's value, and `dialect` would lose them."""
    cells = Dialect(None, dialect.decimal_comma, worded=True).cells(line)
    found = sum(dialect.number(cell) is not None for cell in dialect.cells(line))
    return found + 2 <= len(cells) <= 9 and any(
        all(cell.isdecimal() and len(cell) < 4 for cell in (a, b, m, n)) and a != b and m != n
        for a, b, m, n in (cells[start : start + 4] for start in range(len(cells) - 4))
    )


def dialect_of(sample: list[Line]) -> Dialect:
    """The way of splitting lines that makes numbers of the most digits."""
    starts = [line if len(line) < 400 else line[:300] + line[-100:] for _, line in sample]
    prefixed = 2 * sum(bool(_PREFIX.match(_COLOUR.sub("", line))) for line in starts) > len(starts)

    def digits(dialect: Dialect, lines: list[str] = starts) -> int:
        cells = (cell for line in lines for cell in dialect.cells(line))
        numbers = (cell for cell in cells if dialect.number(cell) is not None)
        return sum(map(str.isdigit, "".join(numbers)))

    marks = ("\t", ";", "|", ",", None)
    options = [Dialect(mark, comma, prefixed) for comma in (False, True) for mark in marks]
    # Of equal options the first wins, but nobody writes the integer 032 of "0,032".
    padded = any(re.fullmatch(r"\s*-?\d+,0\d+\s*", line) for line in starts)

    def merit(option: Dialect) -> tuple[float, bool]:
        # Spaces gain a few digits from headers such as "Trial 1", which is no reason to use them.
        return digits(option) * (1 if option.delimiter else 0.9), option.decimal_comma == padded

    dialect = max(options, key=merit)
    hiding = sum(_hides_electrodes(line, dialect) for line in starts if len(line) < 200)
    if 2 * hiding > len(starts):
        return Dialect(None, dialect.decimal_comma, worded=True)
    # Lines such as 0.5,"1.2, 3.4, …" or <1.2,3.4,…> leave a value in a cell that is no number.
    loose = Dialect(None, prefixed=prefixed, loose=True)
    gaining = [digits(loose, [line]) > digits(dialect, [line]) + 2 for line in starts]
    hidden = sum(len(line) for line, gains in zip(starts, gaining, strict=True) if gains)
    longest = max(starts, key=len)
    if 2 * hidden > sum(map(len, starts)) and not _may_split_a_number(longest, dialect):
        return loose
    _check_thousands(dialect, sample)
    return dialect


def _check_thousands(dialect: Dialect, sample: list[Line]) -> None:
    """Refuse 1.234 or 1,234 where the other numbers suggest that it may be a thousand and more."""
    cells = [
        (number, cell)
        for number, line in sample
        for column, cell in enumerate(dialect.cells(line)[:200])
        if dialect.number(cell) is not None and (column or "." in cell or "," in cell)
    ]
    for mark in ".,":
        marked = [(number, cell) for number, cell in cells if mark in cell]
        others = [cell for _, cell in cells if mark not in cell and len(cell.lstrip("+-")) > 1]
        mixed = 10 * len(others) > len(cells) and (mark, dialect.delimiter) != (".", ",")
        doubtful = mixed or mark == dialect.delimiter
        if marked and doubtful and all(_THOUSANDS.fullmatch(cell) for _, cell in marked):
            raise InputError(
                f"In line {marked[0][0]}, {marked[0][1]} may have decimals or thousands. "
                "Save the numbers with a decimal point and no thousands separator."
            )

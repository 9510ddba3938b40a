"""A file as readers see it: its first bytes, its named variables, or its table of numbers."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from calderon.data.lazy import columns_of
from calderon.data.readers.containers import open_container
from calderon.data.readers.foreign import refusal
from calderon.data.readers.table import NumberTable, read_table
from calderon.data.readers.text import encoding_of
from calderon.data.readers.variables import BARE, Variables, flattened, listing, matching, numbers
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, note_input

RANGE = re.compile(r"\s*(\d*)\s*:\s*(\d*)\s*")
"""Of frames, as in 20:30."""


@dataclass(frozen=True)
class OpenFile:
    """A file or a folder. Each view of it is parsed on first use, once for all readers.

    Attributes:
        pick: The array, sheet or column that the user asked for, as in `FILE::NAME`.
        frames: The range of frames that they asked for, as in `FILE::20:30`.
        frequencies: In Hz, if they said which ones it goes through.
    """

    path: Path
    pick: str | None = None
    frames: str | None = None
    frequencies: tuple[float, ...] = ()

    @classmethod
    def named(cls, name: PathLike) -> "OpenFile":
        """From a path, which may end in `::NAME`, `::20:30` or both."""
        path, *picks = os.fspath(name).split("::")
        if not picks or os.path.lexists(name):
            return cls(Path(name))
        frames = picks.pop() if RANGE.fullmatch(picks[-1]) else None
        return cls(Path(path), "::".join(picks) or None, frames)

    def holding(self, **views: object) -> "OpenFile":
        """The file as if it had this `table`, or these `variables` and `fields`."""
        part = replace(self, frequencies=())
        vars(part).update(head=self.head, **views)
        return part

    def __str__(self) -> str:
        return "::".join(filter(None, [str(self.path), self.pick, self.frames]))

    @cached_property
    def head(self) -> bytes:
        """The first 4096 bytes; none for a folder."""
        if self.path.is_dir():
            return b""
        if self.path.exists() and not self.path.is_file():
            raise InputError("It is not a regular file. Save the data to a file first.")
        with note_input(self.path).open("rb") as file:
            if head := file.read(4096):
                return head
        raise InputError("It is empty. Copy or save it again.")

    @cached_property
    def first_text(self) -> str:
        """The first bytes as text; empty if they are not text."""
        text = self.head.decode(encoding_of(self.head), errors="replace").strip("\0")
        controls = sum(letter < "\t" or "\r" < letter < "\x1a" for letter in text)
        # Bytes that are no text may pass for UTF-16, but then hardly ever for ASCII letters.
        return text if controls <= len(text) / 50 < sum(map(str.isascii, text)) else ""

    @property
    def is_binary(self) -> bool:
        """Whether the file starts with bytes that text does not have."""
        return not self.first_text

    @cached_property
    def variables(self) -> Variables:
        """Those of a NumPy, HDF5, MATLAB, PyTorch or JSON file, or a workbook's tables by sheet."""
        return open_container(self.path, self.head)

    @cached_property
    def fields(self) -> Variables:
        """The variables, and all that their structs and groups hold, as `outer.inner`."""
        return flattened(self.variables)

    def _matching(self, offered: Variables, pick: str) -> list[str]:
        if found := matching(offered, pick):
            return found
        shown = {name: v for name, v in offered.items() if name and not isinstance(v, dict)}
        fix = f"It holds {listing(shown)}" if shown else "It names no arrays; leave that out"
        raise InputError(f"There is no {pick!r:.40} in it. {fix}.")

    @cached_property
    def picked(self) -> list[str]:
        """The names of the `fields` that the user picked, if any."""
        return self._matching(self.fields, self.pick) if self.pick and self.variables else []

    def check_pick(self) -> None:
        """Refuse a pick that no reader can have used."""
        if self.pick is not None and "table" not in vars(self):
            self._matching(self.fields, self.pick)

    @cached_property
    def table(self) -> NumberTable:
        """The numbers of a text file, or those in the columns that the user picked."""
        if self.is_binary:
            raise refusal(self.path, self.head)
        table = read_table(self.path)
        if self.pick is None:
            return table
        names = self._matching(dict.fromkeys(table.names or ()), self.pick)
        chosen = np.isin(table.names or [], names)
        return replace(table, values=columns_of(table.values, chosen), names=None)

    @property
    def bare_table(self) -> NumberTable | None:
        """The numbers of a text file, a lone sheet, a nameless array, or the one that is picked."""
        if not self.variables:
            with suppress(InputError):  # The last reader says what is wrong.
                return self.table
            return None
        name, *others = self.picked or self.variables
        if others or isinstance(value := self.fields[name], dict | list):
            return None
        if isinstance(value, NumberTable):
            return value
        return NumberTable(numbers(self.fields, name)) if self.picked or name == BARE else None

    @property
    def lone_table(self) -> NumberTable:
        """The `bare_table` of a file that must have one."""
        if (table := self.bare_table if self.variables else self.table) is None:
            raise InputError(
                f"{self.path.name} holds {listing(self.variables)}. Pick one as FILE::NAME."
            )
        return table


@contextmanager
def reading(file: PathLike | OpenFile) -> Iterator[OpenFile]:
    """Open a file, and put its name before any complaint about it."""
    file = file if isinstance(file, OpenFile) else OpenFile.named(file)
    try:
        # Files may hold any number, and what overflows ends as NaN.
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            yield file
    except InputError as error:
        raise InputError(f"Cannot read {file}: {error}") from error.__cause__
    except OSError as error:
        name = error.filename or file.path
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the name.") from error

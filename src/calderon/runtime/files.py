"""Writing files so that no input is overwritten, and a failure leaves earlier outputs as they were.

Readers call `note_input` on each file that they open, and writers go through `atomic`. Within a
call marked `@spares_inputs`, whichever of the two meets the other's file first refuses it.
"""

import os
import platform
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from calderon.runtime.errors import InputError, NoSpaceError

PathLike = str | os.PathLike[str]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass
class _Ledger:
    """The files that the running call has read, and those that it is yet to write."""

    inputs: set[Path] = field(default_factory=set)
    outputs: set[Path] = field(default_factory=set)


_LEDGER: ContextVar[_Ledger] = ContextVar("ledger")


def spares_inputs(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keep a function from writing over a file that it reads, or that an argument came from.

    Values that were read earlier, such as measurements, list those in their attribute `files`.
    """

    @wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        token = _LEDGER.set(_LEDGER.get(_Ledger()))
        try:
            for value in *arguments, *keywords.values():
                if isinstance(files := getattr(value, "files", None), frozenset):
                    _LEDGER.get().inputs |= files
            return function(*arguments, **keywords)
        finally:
            _LEDGER.reset(token)

    return guarded


def _refuse_overwriting(inputs: Collection[Path], outputs: Collection[Path]) -> None:
    for output in outputs:
        for given in inputs:
            with suppress(OSError):  # One of the two does not exist.
                if output.samefile(given):
                    raise InputError(f"{output} would overwrite an input. Choose another output.")


def note_input(path: PathLike) -> Path:
    """Record that the running call reads a file."""
    ledger, path = _LEDGER.get(_Ledger()), Path(path)
    _refuse_overwriting([path], ledger.outputs)
    ledger.inputs.add(path.absolute())
    return path


def inputs_so_far() -> frozenset[Path]:
    """What the running call has read, for the `files` of a value that it returns."""
    return frozenset(_LEDGER.get(_Ledger()).inputs)


def natural_order(name: PathLike) -> list[str]:
    """A key that sorts names by their numbers, so that frame2 comes before frame10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(name))]


def check_output(path: PathLike, suffixes: Collection[str] = ()) -> Path:
    """Refuse an output that could not be written, before any long work starts."""
    ledger, path = _LEDGER.get(_Ledger()), Path(path)
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: end its name in one of {', '.join(suffixes)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a writable folder. Choose another.")
    _refuse_overwriting(ledger.inputs, [path])
    ledger.outputs.add(path)
    return path


def check_space(folder: Path, size: int) -> None:
    """Refuse to start on about `size` bytes that cannot fit. HDF5 crashes on a full disk."""
    folder = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    needed, free = size * 1.02 + 2**20, shutil.disk_usage(folder).free
    if free < needed:
        raise NoSpaceError(
            f"The output needs {needed / 2**20:,.0f} MB but {folder} has {free / 2**20:,.0f} MB "
            "free. Make room, or write elsewhere."
        )


_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"
"""In the names of scratch files, since a folder may be shared with other machines' processes."""


@cache
def _clear_remnants(folder: Path) -> None:
    """Delete the scratch files that killed processes of this machine left behind."""
    for path in folder.glob(f".{_MACHINE}-*.partial*") if os.name == "posix" else ():
        with suppress(OSError, ValueError, OverflowError):  # They may be another user's.
            try:
                os.kill(int(path.name.split("-")[1]), 0)  # Signal 0 only asks if it is alive.
            except ProcessLookupError:
                path.unlink()


@contextmanager
def atomic(path: PathLike, folder: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds.

    The scratch file lies beside `path`, or in a `folder` on the same disk.
    """
    target = check_output(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    _clear_remnants(folder := folder or target.parent)
    name = f".{_MACHINE}-{os.getpid()}-{secrets.token_hex(4)}.partial{target.suffix.lower()}"
    scratch = folder / name
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
        _LEDGER.get(_Ledger()).outputs.discard(Path(path))  # It may now be read back.
    finally:
        scratch.unlink(missing_ok=True)

"""Writing files so that a failure leaves earlier ones as they were."""

import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from calderon.runtime.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, suffixes: Collection[str] = ()) -> Path:
    """Refuse an output that could not be written, before any long work starts."""
    path = Path(path)
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: end its name in one of {', '.join(suffixes)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a writable folder. Choose another.")
    return path


def check_space(folder: Path, size: int) -> None:
    """Refuse to start on about `size` bytes that cannot fit. HDF5 crashes on a full disk."""
    folder = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    needed, free = size * 1.02 + 2**20, shutil.disk_usage(folder).free
    if free < needed:
        raise InputError(
            f"The output needs {needed / 2**20:,.0f} MB but {folder} has {free / 2**20:,.0f} MB "
            "free. Make room, or write elsewhere."
        )


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    path = check_output(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(4)}.partial{path.suffix.lower()}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)

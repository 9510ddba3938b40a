"""Keeping from the HDF5 library the damage on which it hangs or crashes.

Strings lie in heaps of objects, which the library walks by their stated sizes. At a size of zero
it stays in place for ever. And a string whose type is damaged passes for a ragged array, which
crashes it; no reader needs those.
"""

import io
import struct
from pathlib import Path
from typing import Any

_HEADER = 16  # Of a heap, and of each object in it.


class _Watched(io.FileIO):
    """A file that walks each heap itself, just before the library does."""

    def readinto(self, buffer: Any, /) -> int:
        start = self.tell()
        if self.read(4) == b"GCOL":
            (length,) = struct.unpack("<4xQ", self.read(_HEADER - 4))
            place = _HEADER
            while place + _HEADER <= length:
                self.seek(start + place)
                number, size = struct.unpack("<H6xQ", self.read(_HEADER))
                step = _HEADER + -(-size // 8) * 8 if number else size
                if not 0 < step <= length - place:
                    raise ValueError("a heap of strings is broken")
                place += step
        self.seek(start)
        return super().readinto(buffer)


def is_ragged(identifier: Any) -> bool:
    """Of a dataset's or an attribute's low-level handle."""
    from h5py import h5t

    return identifier.get_type().get_class() == h5t.VLEN


def attributes(node: Any) -> dict[str, Any]:
    return {name: node.attrs[name] for name in node.attrs if not is_ragged(node.attrs.get_id(name))}


def check_heaps(path: Path) -> None:
    """Read the strings that a reader may ask for, and raise where that would have hung."""
    import h5py

    with _Watched(path) as watched, h5py.File(watched, "r") as file:
        attributes(file)
        for node in file.values():
            single = isinstance(node, h5py.Dataset) and node.size == 1
            if single and node.dtype.hasobject and not is_ragged(node.id):
                node[()]

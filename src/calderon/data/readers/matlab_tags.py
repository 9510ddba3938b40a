"""A check of the tags in a MATLAB 5 file, which SciPy trusts: a damaged one crashes the process."""

import math
import struct
import zlib
from collections.abc import Iterator

_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CHAR, _SPARSE, _LAST_NUMERIC = 4, 5, 15
_COMPLEX_FLAG = 0x800


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    place = 0
    while place < len(data):
        kind, size = struct.unpack_from(order + "II", data, place)
        if kind >> 16:  # Up to four bytes share eight with their tag.
            yield kind & 0xFFFF, data[place + 4 : place + 8]
            place += 8
            continue
        if place + 8 + size > len(data):
            raise ValueError("a variable is longer than what holds it")
        yield kind, data[place + 8 : place + 8 + size]
        place += 8 + size + (-size % 8 if kind != _COMPRESSED else 0)


def _check_matrix(data: memoryview, order: str) -> None:
    parts = list(_elements(data, order))
    if not parts:
        return
    flags = struct.unpack(order + "II", parts[0][1])[0]
    kind, matrices = flags & 0xFF, [part for tag, part in parts if tag == _MATRIX]
    sound = all(tag in _PLAIN_TYPES or tag == _MATRIX for tag, _ in parts)
    if _CHAR <= kind <= _LAST_NUMERIC:
        # Flags, shape and name come first; a sparse matrix has two arrays of indices.
        expected = 4 + 2 * (kind == _SPARSE) + bool(flags & _COMPLEX_FLAG)
        sound = sound and not matrices and len(parts) == expected
    if kind <= _LAST_NUMERIC:
        shape = [size for (size,) in struct.iter_unpack(order + "i", parts[1][1])]
        sound = sound and len(shape) > 1 and min(shape) >= 0
        sound = sound and (kind == _SPARSE or math.prod(shape) <= len(data))
    if not sound:
        raise ValueError("a variable has an impossible tag")
    for matrix in matrices:
        _check_matrix(matrix, order)


def checked_size(content: bytes, limit: int) -> int:
    """The bytes of all variables once unpacked, counted until they pass `limit`.

    Raises:
        Exception: Of several kinds, if the file is damaged.
    """
    order, total = {b"IM": "<", b"MI": ">"}[content[126:128]], 0
    for kind, data in _elements(memoryview(content)[128:], order):
        if kind == _COMPRESSED:
            data = memoryview(zlib.decompressobj().decompress(data, limit - total + 9))[8:]
        total += len(data)
        if total > limit:
            break
        _check_matrix(data, order)
    return total

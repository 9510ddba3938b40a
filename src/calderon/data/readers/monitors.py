"""The binary recordings of lung monitors: Dräger PulmoVista and Goe-MF II."""

import re
import struct
from pathlib import Path

import numpy as np

from calderon.data.lazy import in_file, mapped
from calderon.data.readers.recording import Recording
from calderon.geometry.builtin import BUILTIN
from calderon.runtime.errors import InputError

_DRAEGER_FRAME = 5495
_GOE_FRAME = 1024


def _frame_count(size: int, frame: int) -> int:
    count, left = divmod(max(size, 0), frame)
    if left or not count:
        raise InputError(
            f"It is cut short: {count} whole frames are followed by {left} of the {frame} bytes "
            "of another. Copy it again, or remove those bytes."
        )
    return count


def read_draeger(path: Path, head: bytes) -> Recording | None:
    """A PulmoVista .eit file."""
    if b"Draeger EIT" not in head[8:256] or b"\0" not in head[:8]:
        return None
    version, start = struct.unpack_from("<II", head)
    if version != 51:
        raise InputError(f"It has Dräger format {version}, and only 51 is read. Export it as text.")
    count = _frame_count(path.stat().st_size - start - 8, _DRAEGER_FRAME)
    records = in_file(path, "<f8", (count, 530), start + 16, (_DRAEGER_FRAME, 8))

    def voltages(block: np.ndarray) -> np.ndarray:
        # Dräger publishes no factors; these are the estimates that pyEIT uses.
        with np.errstate(invalid="ignore"):
            return 0.00098242 * block[:, :208] - 0.00019607 * block[:, 322:]

    rate = re.search(rb"Framerate \[Hz\]: *([1-9]\d{0,3}(\.\d+)?)", head)
    return Recording(
        values=mapped(records, voltages),
        instrument=BUILTIN["draeger"](),
        frame_rate=float(rate[1]) if rate else None,
    )


def read_goe(path: Path, head: bytes) -> Recording | None:
    """A .get file. It has no header, so only its name or a likely first frame gives it away."""
    if path.suffix.lower() != ".get":
        first = np.abs(np.frombuffer(head[:832].ljust(832, b"\xff"), "<f4"))
        with np.errstate(invalid="ignore"):
            if path.stat().st_size % _GOE_FRAME or not ((first > 1e-6) & (first < 1e4)).all():
                return None
    count = _frame_count(path.stat().st_size, _GOE_FRAME)
    values = in_file(path, "<f4", (count, 208), strides=(_GOE_FRAME, 4))
    return Recording(values=values, instrument=BUILTIN["goe-mf"]())

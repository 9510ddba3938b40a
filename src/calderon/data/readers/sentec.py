"""The raw .eit files of Sentec's (formerly Swisstom's) devices with 32 electrodes.

After a header come records, each of a time, a length and that many bytes. Those of a frame hold
32 × 32 complex counts: every pair of electrodes under each drive in turn.
"""

import struct
from dataclasses import replace
from typing import IO

import numpy as np

from calderon.data.lazy import LazyFrames, spaced
from calderon.data.measurement import ElectrodeData
from calderon.data.readers.open_file import OpenFile
from calderon.data.readers.recording import cut_frame_notes, electrode_data
from calderon.geometry.builtin import BUILTIN, NOMINAL_CURRENT
from calderon.geometry.instrument import Instrument, Protocol
from calderon.geometry.protocols import SENTEC_SKIP

_VERSION_3_HEADER = 2264
_CLOCK_AT, _COUNTS_AT, _COUNTS_BYTES = 16, 328, 8192
"""Within a frame's bytes: its time in µs, and its counts. Both are little-endian."""


def _frame_starts(file: IO[bytes], place: int, prefix: struct.Struct) -> tuple[list[int], int]:
    """Where the bytes of each frame start, and how many are left of a record that is cut off.

    `prefix` unpacks a record's length, and before that its type if it has one: 0 for a frame.
    """
    starts, size = [], file.seek(0, 2)
    while place + prefix.size <= size:
        file.seek(place)
        *kind, length = prefix.unpack(file.read(prefix.size))
        if not any(kind) and length < _COUNTS_AT + _COUNTS_BYTES:
            break
        if place + prefix.size + length > size:
            break
        if not any(kind):
            starts.append(place + prefix.size)
        place += prefix.size + length
    return starts, max(size - place, 0)


def _skip(frames: np.ndarray) -> int:
    """The electrodes between those of a pair, which the file does not state in a known place.

    A meter that shares an electrode with the drive sees its contact, and so has the largest value.
    """
    sizes, drives = np.abs(frames).mean(0).reshape(32, 32), np.arange(32)
    return int(np.argmax([np.median(sizes[drives, (drives + span) % 32]) for span in range(1, 17)]))


def read_sentec(file: OpenFile, instrument: Instrument | None) -> ElectrodeData | None:
    """Format 3 or 4, without the values on driven electrodes."""
    if file.head[:4] == b"\0\0\0\3":
        header, prefix = _VERSION_3_HEADER, struct.Struct(">8xI")
    elif file.head[:4] in (b"\4\0\0\0", b"\0\0\0\4") and len(file.head) > 8:
        order = "<" if file.head[0] else ">"
        (header,) = struct.unpack_from(f"{order}I", file.head, 4)
        prefix = struct.Struct(f"{order}8xII")
    else:
        return None
    with file.path.open("rb") as stream:
        starts, left = _frame_starts(stream, header, prefix)
    if not starts and file.path.suffix.lower() != ".eit":
        return None
    notes = cut_frame_notes(len(starts), left)

    def integers(frames: range, offset: int, count: int) -> np.ndarray:
        mapping = np.memmap(file.path, mode="r")
        return np.array([np.frombuffer(mapping, "<i4", count, starts[i] + offset) for i in frames])

    def phasors(frames: range) -> np.ndarray:
        return integers(frames, _COUNTS_AT, _COUNTS_BYTES // 4).astype(float).view(complex)

    skip = _skip(spaced(LazyFrames((len(starts), 1024), phasors), 5))
    if skip != SENTEC_SKIP:
        notes += (f"Its largest values show that it drives and measures with skip {skip}.",)
    every = Protocol.pairs(
        32, drive_skip=skip, measure_skip=skip, rotating=False, driven=True, current=NOMINAL_CURRENT
    )
    idle = ~every.on_driven
    steps = np.diff(integers(range(min(len(starts), 200)), _CLOCK_AT, 1)[:, 0])
    step = float(np.median(steps)) if len(steps) else 0
    return electrode_data(
        LazyFrames((len(starts), int(idle.sum())), lambda frames: phasors(frames)[:, idle]),
        replace(BUILTIN["sentec"](), protocol=every.subset(idle)),
        frame_rate=1e6 / step if step > 0 else None,
        notes=notes,
    )

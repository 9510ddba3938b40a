"""Devices that read all their channels under each drive, whether or not a wire is on them."""

import math
from dataclasses import dataclass

import numpy as np

from calderon.geometry.builtin import ring_instrument
from calderon.geometry.instrument import MAX_ELECTRODES, Instrument, Protocol
from calderon.runtime.errors import InputError

_LIVE = 0.1
"""How much a connected channel varies with the drive, beside those that are driven at times.

In Sciospec's tank recordings, open channels reach 0.01 by crosstalk, and connected ones 0.6.
"""


def _connected(drives: np.ndarray, columns: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """The channels that are driven, or whose readings follow the drive."""
    readings, driven = np.nan_to_num(readings, posinf=0, neginf=0), np.isin(columns, drives)
    middle = np.median(readings.real, 0) + 1j * np.median(readings.imag, 0)
    spreads = np.median(np.abs(readings - middle), 0)
    return np.unique(columns[driven | (spreads > _LIVE * np.median(spreads[driven]))])


def _differences(drives: np.ndarray, count: int, span: int | None) -> np.ndarray:
    """Rows (drive, plus, minus) in rotating order, off the driven electrodes, which clip."""
    rows = []
    for drive, (source, sink) in enumerate(drives):
        # Measuring across the drive's own span chains all the idle electrodes, if it can.
        own = (sink - source) % count
        step = span or (own if math.gcd(own, count) == 1 else 1)
        for minus in (source + np.arange(count)) % count:
            if not {minus, (minus + step) % count} & {source, sink}:
                rows.append((drive, (minus + step) % count, minus))
    return np.array(rows, int).reshape(-1, 3)


@dataclass(frozen=True, eq=False)
class Channels:
    """How the readings of a frame, drive by drive and channel by channel, give its values.

    Attributes:
        count: Of the electrodes.
        electrodes: Rows (A, B, M, N) of each value.
        plus, minus: The readings whose difference is each value. A differential reading is the
            value's negative, and has no `plus`.
        used: The columns that are read.
    """

    count: int
    electrodes: np.ndarray
    plus: np.ndarray | None
    minus: np.ndarray
    used: np.ndarray
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        drives: np.ndarray,
        columns: np.ndarray,
        readings: np.ndarray,
        given: Instrument | None,
        partners: np.ndarray | None = None,
    ) -> "Channels":
        """From one frame.

        Args:
            drives: The channels of source and sink, shape (drives, 2).
            columns: The channel of each column of `readings`, which has a row for each drive.
            given: The user's instrument, whose number of electrodes settles which are connected.
            partners: For differential readings, the channel that each is measured against.
        """
        if not np.isin(drives, columns).all() or (drives[:, 0] == drives[:, 1]).any():
            raise InputError("It drives channels that it does not measure. Export it again.")
        connected, driven = _connected(drives, columns, readings), np.unique(drives)
        if given and given.electrodes.count != len(connected):
            leading = np.unique(columns[columns >= driven[0]])[: given.electrodes.count]
            stated = driven if len(driven) == given.electrodes.count else leading
            connected = stated if np.isin(driven, stated).all() else connected
        if not 4 <= (count := len(connected)) <= MAX_ELECTRODES:
            raise InputError(f"It has {count} connected channels. Give 4 to {MAX_ELECTRODES}.")
        used, drives = (connected[:, None] == columns).argmax(1), np.searchsorted(connected, drives)
        span = None if partners is None else max(1, int(partners[used[0]] - connected[0]) % count)
        drive, plus, minus = _differences(drives, count, span).T
        if partners is not None:  # A channel whose partner is not on the ring reads nothing.
            on_ring = partners[used[minus]] == connected[plus]
            drive, plus, minus = drive[on_ring], plus[on_ring], minus[on_ring]
        note = (
            f"It drives {len(driven)} channels, and {count} were taken as connected: "
            f"{connected[0]} to {connected[-1]}. Name an instrument if the ring has another number."
        )
        doubted = not given and (len(driven) != count or count % 16 > 0)
        places = drive * len(columns) + used[[plus, minus]]
        electrodes = np.c_[drives[drive], plus, minus]
        added = places[0] if partners is None else None
        return cls(count, electrodes, added, places[1], used, (note,) if doubted else ())

    def instrument(self, name: str, current: float) -> Instrument:
        """The usual ring with these values."""
        protocol = Protocol.of_electrodes(self.count, self.electrodes, current=current)
        return ring_instrument(name, protocol)

    def values(self, readings: np.ndarray) -> np.ndarray:
        """Frames of values, from frames of readings (frames, drives × columns)."""
        with np.errstate(all="ignore"):
            return (0 if self.plus is None else readings[:, self.plus]) - readings[:, self.minus]

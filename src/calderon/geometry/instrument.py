"""Electrodes, what is driven and measured on them, and the two on a body as an instrument."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from calderon.geometry import polygon
from calderon.geometry.body import Body, Meshed
from calderon.runtime.errors import InputError

MAX_ELECTRODES = 256
MAX_ENTRIES = 2**24
"""Values in a frame times electrodes."""
PROTOCOL_PARTS = frozenset({"drive", "measure", "order"})

_MAX_IMBALANCE = 1e-3
"""A pattern's sum, over the sum of its sizes. By judgement: files give four digits or so."""


def check_protocol_size(values: int, electrodes: int) -> None:
    """Refuse a protocol that would not fit in memory, before it is built."""
    if electrodes > MAX_ELECTRODES or values * electrodes > MAX_ENTRIES:
        raise InputError(
            f"A frame of {values} values on {electrodes} electrodes is too large. Use at most "
            f"{MAX_ELECTRODES} electrodes, and at most {MAX_ENTRIES} values times electrodes."
        )


def dipoles(count: int, plus: np.ndarray, minus: np.ndarray) -> np.ndarray:
    """Rows with +1 at `plus` and -1 at `minus`, counted from 0 and round the ring."""
    unit = np.eye(count)
    return unit[plus % count] - unit[minus % count]


def _freeze(value: object, name: str, array: np.ndarray) -> None:
    """Set a field of a frozen dataclass to a copy that cannot be written to."""
    array = np.array(array, float)
    array.flags.writeable = False
    object.__setattr__(value, name, array)


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` over rows, which sorts slowly, after hashing away the repeats."""
    seen: dict[bytes, int] = {}
    labels = np.array([seen.setdefault(row.tobytes(), len(seen)) for row in rows + 0.0])
    firsts = np.frombuffer(b"".join(seen)).reshape(len(seen), -1)
    distinct, ranks = np.unique(firsts, axis=0, return_inverse=True)
    return distinct, ranks[labels]


@dataclass(frozen=True, kw_only=True, eq=False)
class Electrodes:
    """Arcs of the rim, in the order of their numbers.

    Attributes:
        centres: Radians anticlockwise from +x, shape (electrodes,).
        widths: Radians, shape (electrodes,).
    """

    centres: np.ndarray
    widths: np.ndarray

    def __post_init__(self) -> None:
        _freeze(self, "centres", self.centres)
        _freeze(self, "widths", self.widths)
        if self.centres.ndim != 1 or not 2 <= self.count <= MAX_ELECTRODES:
            raise InputError(f"A ring has 2 to {MAX_ELECTRODES} electrodes, not {self.count}.")
        if self.widths.shape != self.centres.shape:
            raise InputError(
                f"{self.count} electrodes have {self.widths.size} widths: give one each."
            )
        order = np.argsort(self.centres % (2 * np.pi))
        pitches = (np.roll(self.centres[order], -1) - self.centres[order]) % (2 * np.pi)
        gaps = pitches - (self.widths[order] + np.roll(self.widths[order], -1)) / 2
        sound = (gaps > 0) & (self.widths[order] > 0)  # Also rejects NaN.
        if not sound.all():
            raise InputError(
                f"Electrode {order[sound.argmin()] + 1} has no width or touches its neighbour. "
                "Give positive widths that leave a gap between electrodes."
            )

    @classmethod
    def ring(
        cls, count: int, width: float, *, first: float = np.pi / 2, clockwise: bool = False
    ) -> "Electrodes":
        """Equally spaced electrodes `width` radians wide, with number 1 at the angle `first`."""
        steps = np.arange(count) * (-1 if clockwise else 1)
        return cls(centres=first + 2 * np.pi * steps / count, widths=np.full(count, width))

    @property
    def count(self) -> int:
        return self.centres.size

    @property
    def gaps(self) -> np.ndarray:
        """The angle between each electrode and the nearer of its neighbours."""
        apart = np.abs((self.centres[:, None] - self.centres + np.pi) % (2 * np.pi) - np.pi)
        np.fill_diagonal(apart, np.inf)
        return (apart - (self.widths[:, None] + self.widths) / 2).min(1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Protocol:
    """One row for each value of a frame: value v is `meters[v] @ Z @ currents[v]`.

    Attributes:
        currents: Current into the body at each electrode, in A, shape (values, electrodes).
        meters: Weight of each electrode's potential, shape (values, electrodes). Each row sums
            to zero: U(3) - U(4) has +1 and -1, and a potential against the mean has the mean
            taken off.
    """

    currents: np.ndarray
    meters: np.ndarray

    def __post_init__(self) -> None:
        _freeze(self, "currents", self.currents)
        _freeze(self, "meters", self.meters)
        if self.currents.ndim != 2 or self.currents.shape != self.meters.shape or not self.size:
            raise InputError(
                f"Currents of shape {self.currents.shape} and meters of shape {self.meters.shape} "
                "do not pair up. Give both as (values, electrodes)."
            )
        for name, rows in ("current", self.currents), ("measurement", self.meters):
            # The comparison also rejects an empty pattern, and NaN.
            balanced = np.abs(rows.sum(1)) < _MAX_IMBALANCE * np.abs(rows).sum(1)
            if not balanced.all():
                raise InputError(
                    f"The {name} pattern of value {balanced.argmin() + 1} is empty or does not "
                    "sum to zero. Give patterns whose positive and negative parts balance."
                )

    @classmethod
    def crossing(cls, currents: np.ndarray, meters: np.ndarray) -> "Protocol":
        """Every meter (rows) under each current (rows), one current after another."""
        check_protocol_size(len(currents) * len(meters), max(currents.shape[1], meters.shape[1]))
        return cls(
            currents=np.repeat(currents, len(meters), axis=0),
            meters=np.tile(meters, (len(currents), 1)),
        )

    @classmethod
    def pairs(
        cls,
        count: int,
        *,
        drive_skip: int = 0,
        measure_skip: int = 0,
        rotating: bool = True,
        driven: bool = False,
        current: float = 1.0,
    ) -> "Protocol":
        """Drive from i to i + 1 + drive_skip, and measure U(j + 1 + measure_skip) - U(j).

        Args:
            count: Number of electrodes.
            drive_skip: Electrodes between the two driven ones; 0 is adjacent.
            measure_skip: Electrodes between the two measured ones.
            rotating: Whether j starts at i, rather than at the first electrode.
            driven: Whether to keep the values measured on a driven electrode.
            current: Amplitude in A.

        Example:
            >>> Protocol.pairs(16).size
            208
        """
        check_protocol_size(count * count, count)
        drive, meter = np.divmod(np.arange(count * count), count)
        meter = (meter + drive * rotating) % count
        currents = dipoles(count, drive, drive + 1 + drive_skip)
        meters = dipoles(count, meter + 1 + measure_skip, meter)
        kept = driven | ~(currents * meters).any(1)
        return cls(currents=current * currents[kept], meters=meters[kept])

    @classmethod
    def trigonometric(cls, angles: np.ndarray, *, current: float = 1.0) -> "Protocol":
        """Drive cos θ … cos(L/2)θ, then sin θ …, and measure each potential against the mean."""
        count = len(angles)
        cosines = np.cos(np.outer(np.arange(1, count // 2 + 1), angles))
        sines = np.sin(np.outer(np.arange(1, (count + 1) // 2), angles))
        patterns = np.r_[cosines, sines]
        patterns -= patterns.mean(1, keepdims=True)
        return cls.crossing(current * patterns, np.eye(count) - 1 / count)

    @classmethod
    def of_electrodes(cls, count: int, rows: np.ndarray, *, current: float = 1.0) -> "Protocol":
        """From rows (A, B, M, N), counted from 0: U(M) - U(N) while current flows from A to B.

        Rows (A, B) are measured on the two electrodes that they drive.

        Example:
            >>> Protocol.of_electrodes(4, np.array([[0, 1, 3, 2]])).meters
            array([[ 0.,  0., -1.,  1.]])
        """
        check_protocol_size(len(rows), count)
        currents, meters = dipoles(count, *rows.T[:2]), dipoles(count, *rows.T[-2:])
        return cls(currents=current * currents, meters=meters)

    def subset(self, values: np.ndarray | slice) -> "Protocol":
        """The protocol of some of the values, picked by their numbers or by a mask."""
        return Protocol(currents=self.currents[values], meters=self.meters[values])

    @property
    def first_of_reciprocals(self) -> np.ndarray:
        """Of `pairs` with one skip, which values have their meter after their drive on the ring."""
        return self.meters.argmin(1) > self.currents.argmax(1)

    @property
    def size(self) -> int:
        """The number of values in a frame."""
        return len(self.currents)

    @cached_property
    def distinct_currents(self) -> tuple[np.ndarray, np.ndarray]:
        """The different current patterns as rows, and which one each value has."""
        return _distinct(self.currents)

    @cached_property
    def distinct_meters(self) -> tuple[np.ndarray, np.ndarray]:
        """The different measurement patterns as rows, and which one each value has."""
        return _distinct(self.meters)

    @cached_property
    def probes(self) -> np.ndarray:
        """Which electrodes each value is measured on, shape (values, electrodes)."""
        weights = np.abs(self.meters)
        return weights > weights.max(1, keepdims=True) / 2

    @cached_property
    def norms(self) -> np.ndarray:
        """The length of each value's current pattern, times that of its meter."""
        return np.linalg.norm(self.currents, axis=1) * np.linalg.norm(self.meters, axis=1)

    @cached_property
    def on_driven(self) -> np.ndarray:
        """Which values are measured on an electrode that carries current."""
        products = np.abs(self.currents * self.meters)
        return products.max(1) > 1e-6 * np.abs(self.currents).max(1)

    @cached_property
    def drives(self) -> np.ndarray:
        """Which injection each value belongs to, counted in the order of their first values."""
        which = self.distinct_currents[1]
        runs = np.r_[0, np.cumsum(np.diff(which) != 0)]
        if 2 * runs[-1] < self.size:  # A current that is injected twice counts twice.
            return runs
        return np.argsort(np.argsort(np.unique(which, return_index=True)[1]))[which]

    @cached_property
    def paired(self) -> bool:
        """Whether current always flows between just two electrodes."""
        return bool((np.count_nonzero(self.distinct_currents[0], axis=1) == 2).all())

    @cached_property
    def single_ended(self) -> bool:
        """Whether each value is one electrode's potential against the mean of several."""
        meters = self.distinct_meters[0]
        return bool(((meters > 0).sum(1) == 1).all() and ((meters < 0).sum(1) > 1).all())

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Values (..., values) less the mean of those in the same injection that are not NaN."""
        members = np.eye(self.drives.max() + 1)[self.drives]
        known = np.isfinite(values)
        means = np.where(known, values, 0) @ members / np.maximum(known @ members, 1)
        return values - means[..., self.drives]

    def against_mean(self, kept: np.ndarray) -> "Protocol":
        """The single-ended protocol whose values are `centred` on those that are `kept`."""
        own = np.eye(self.meters.shape[1])[self.meters.argmax(1)]
        meters = self.centred(np.where(kept, own.T, np.nan)).T
        usable = np.abs(np.nan_to_num(meters)).any(1, keepdims=True)
        return Protocol(currents=self.currents, meters=np.where(usable, meters, self.meters))

    def touching(self, electrodes: np.ndarray | list[int]) -> np.ndarray:
        """Which values drive or measure one of `electrodes`, counted from 0."""
        weights = np.abs([self.currents, self.meters])
        return (weights[:, :, electrodes] > 0.25 * weights.max(2, keepdims=True)).any((0, 2))

    def voltages(self, impedance: np.ndarray) -> np.ndarray:
        """Impedance matrices (..., electrodes, electrodes) → frames (..., values)."""
        (currents, drive), (meters, meter) = self.distinct_currents, self.distinct_meters
        table = meters.astype(impedance.dtype) @ impedance @ currents.T.astype(impedance.dtype)
        return table.reshape(*table.shape[:-2], -1)[..., meter * len(currents) + drive]


@dataclass(frozen=True, kw_only=True, eq=False)
class Instrument:
    """A body, its electrodes, and their protocol.

    Attributes:
        name: What messages call it.
        electrodes: On the disk. With a `body`, which places them itself, they are a diagram.
        body: None for the disk. Use `Instrument.on` to build an instrument with one.
        radius: Of the disk, in m. Images of a disk are in radii.
        height: Of a flat body's conducting layer, in m. With it conductivity is in S/m, without
            it in S.
        volts: Volts in one unit of the device's files. Readers apply it.
        calibrated: Whether currents and voltages are known in A and V. If not, conductivity has
            an arbitrary unit.
        selected: Which of the values in the device's files are the protocol's, if they hold more.
            Readers apply it.
        guessed: Which of the `PROTOCOL_PARTS` nobody stated, so that the data may overrule them.
        notes: What was mended in its description, for the user.
        files: Those that describe it, which no output may overwrite.
    """

    name: str
    electrodes: Electrodes
    protocol: Protocol
    body: Body | None = None
    radius: float | None = None
    height: float | None = None
    volts: float = 1.0
    calibrated: bool = True
    selected: np.ndarray | None = None
    guessed: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    files: frozenset[Path] = frozenset()

    def __post_init__(self) -> None:
        if self.protocol.currents.shape[1] != self.electrodes.count:
            raise InputError(
                f"The patterns have {self.protocol.currents.shape[1]} entries but there are "
                f"{self.electrodes.count} electrodes. Give one entry for each electrode."
            )
        for name in "radius", "height", "volts":
            value = getattr(self, name)
            if value is not None and not 0 < value < np.inf:
                raise InputError(f"{name}={value} is not a size. Give a positive number.")

    @classmethod
    def on(cls, body: Body, **fields: Any) -> "Instrument":
        """The instrument with this body and its electrodes; `fields` are the other attributes."""
        return cls(body=body, electrodes=diagram(body), **fields)

    @property
    def frame_lengths(self) -> list[int]:
        """How many values a frame may have in the device's files."""
        return [self.protocol.size] + ([] if self.selected is None else [len(self.selected)])

    @property
    def dimension(self) -> int:
        return self.body.dimension if self.body else 2

    @property
    def is_sheet(self) -> bool:
        """Whether some electrodes lie inside the body, as on a tactile sheet."""
        return isinstance(self.body, Meshed) and bool(self.body.inner_electrodes.any())

    @property
    def size(self) -> float:
        """The body's radius, or that of a round one like it, in the coordinates of its meshes."""
        return self.body.radius if self.body else 1.0

    @property
    def conductivity_unit(self) -> str:
        if not self.calibrated or (self.body and self.dimension == 3 and not self.body.unit):
            return "arbitrary unit"
        return "S/m" if self.height or self.dimension == 3 else "S"


def diagram(body: Body) -> Electrodes:
    """A body's electrodes as a ring: its rim bent into a circle, or else in order of number."""
    if (flat := body.outline) is None:
        return Electrodes.ring(body.count, 2 * np.pi / max(body.count, 1) / 3, clockwise=True)
    first = polygon.along(flat.points, flat.centres[:1]) - polygon.middle(flat.points)
    scale = 2 * np.pi / flat.perimeter
    centres = np.angle(first) + scale * (flat.centres - flat.centres[0])
    return Electrodes(centres=centres, widths=scale * flat.widths)

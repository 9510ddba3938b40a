"""How much frames look like the homogeneous body's, whatever their scale or bad electrodes.

A thorax changes single values fivefold but keeps their signs and their rough order of size. So
values are compressed to about their logarithms, and then correlated.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations
from operator import iadd

import numpy as np

from calderon.geometry.instrument import Instrument, Protocol
from calderon.quality.sensitivity import homogeneous_body
from calderon.quality.thresholds import FAINT, FEWEST_VALUES, MOST_JUDGED


def upper_median(values: np.ndarray) -> np.ndarray:
    """The median of what is not NaN along the last axis, which is kept with length 1.

    Of two middle values it takes the upper. It is much quicker than `np.nanmedian`.
    """
    place = np.isfinite(values).sum(-1, keepdims=True) // 2
    return np.take_along_axis(np.sort(values), place.clip(max=values.shape[-1] - 1), -1)


def nearest_values(frame: np.ndarray) -> np.ndarray:
    """The places of the largest values, which are measured next to the drive.

    About one is taken for each electrode. Of all values, they feel a body's centre least.
    """
    return np.argsort(np.abs(frame))[-math.isqrt(len(frame)) :]


def typical_size(values: np.ndarray) -> np.ndarray:
    """The median size of the values that are neither zero nor NaN."""
    return upper_median(np.where(values == 0, np.nan, np.abs(values)))


def correlations(values: np.ndarray, model: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Correlate frames (frames, values) with a model, on each subset of values (values, parts).

    Both are first compressed to arcsinh(value / typical size). The result is (frames, parts).
    A part with too few values gets NaN, and one whose values are all equal gets 0.
    """
    known = np.isfinite(values)
    a, b = (
        np.nan_to_num(np.arcsinh(side / typical_size(side))).clip(-5, 5)
        for side in (values, np.where(known, model, np.nan))
    )
    count, *sums = np.stack([known, a, b, a * a, b * b, a * b]) @ parts.astype(float)
    a, b, aa, bb, ab = sums / np.maximum(count, 1)
    found = (ab - a * b) / np.sqrt((np.abs(aa - a * a) + 1e-9) * (np.abs(bb - b * b) + 1e-9))
    return np.where(count >= FEWEST_VALUES, found, np.nan)


@dataclass(frozen=True)
class Leak:
    """How the common-mode voltage of a meter's two probes shows in its value.

    Attributes:
        share: Of that voltage, against the body's mean potential.
        level: A constant that comes with it, if the device's ground is not at that mean.
        rectified: Whether both add to the value's magnitude, whatever its sign.
        floating: Whether all values of an injection may shift together, as the ground does.
    """

    share: float
    level: float
    rectified: bool
    floating: bool


@dataclass(frozen=True, eq=False)
class Template:
    """What a protocol measures on the homogeneous body, for frames to be compared with.

    Attributes:
        instrument: Gives the body and its electrodes.
        leak: What the meters add to each value, if they are not ideal.
    """

    instrument: Instrument
    protocol: Protocol
    leak: Leak | None = None

    @classmethod
    def of(cls, instrument: Instrument) -> "Template":
        """With the instrument's own protocol and ideal meters."""
        return cls(instrument, instrument.protocol)

    @property
    def impedance(self) -> np.ndarray:
        """Of the electrodes at conductivity 1, shape (electrodes, electrodes)."""
        return homogeneous_body(self.instrument)[0]

    @cached_property
    def common_mode(self) -> np.ndarray:
        """For each value, the meter that reads its probes' mean potential against the body's."""
        probes = self.protocol.probes
        return probes / probes.sum(1, keepdims=True) - 1 / probes.shape[1]

    @cached_property
    def meters(self) -> np.ndarray:
        """The protocol's meters with their leak."""
        if self.leak is None:
            return self.protocol.meters
        return self.protocol.meters + self.leak.share * self._leak_signs[:, None] * self.common_mode

    @cached_property
    def _leak_signs(self) -> np.ndarray:
        true = self.read_by(self.protocol.meters)
        return np.sign(true) if self.leak and self.leak.rectified else np.ones_like(true)

    def read_by(self, meters: np.ndarray) -> np.ndarray:
        """The homogeneous body's frame, if each value had these meters."""
        currents, which = self.protocol.distinct_currents
        return np.einsum("ve,ve->v", (currents @ self.impedance)[which], meters)

    @cached_property
    def model(self) -> np.ndarray:
        """The homogeneous body's frame."""
        level = self.leak.level * self._leak_signs if self.leak else 0
        return self.levelled(self.read_by(self.meters) + level)

    def sensitivity(self, rows: np.ndarray) -> np.ndarray:
        """How these values change with a small object at each of many places: (rows, places)."""
        currents, meters = self.protocol.currents[rows], self.meters[rows]
        fields = homogeneous_body(self.instrument)[1]
        return reduce(iadd, ((field.T @ currents.T) * (field.T @ meters.T) for field in fields)).T

    @cached_property
    def injections(self) -> np.ndarray:
        """Which injection each value belongs to, shape (values, injections)."""
        return self.protocol.drives[:, None] == np.arange(self.protocol.drives.max() + 1)

    @cached_property
    def shifts(self) -> np.ndarray:
        """How the values move with each injection's ground; zero if that does not show in them."""
        floating = self.protocol.single_ended or bool(self.leak and self.leak.floating)
        return self.injections * self._leak_signs[:, None] * floating

    @cached_property
    def sources(self) -> np.ndarray:
        """The two electrodes that drive each value; none if all electrodes share the current."""
        return (self.protocol.currents != 0) & self.protocol.paired

    @cached_property
    def touches(self) -> np.ndarray:
        """The electrodes that drive or measure each value, shape (values, electrodes)."""
        return self.protocol.probes | self.sources

    def touching(self, electrodes: Iterable[int]) -> np.ndarray:
        """Which values are lost with these electrodes."""
        return self.touches[:, list(electrodes)].sum(1) > 0

    @cached_property
    def idle(self) -> np.ndarray:
        """The values that are not measured on a source, or all if there are too few such."""
        idle = ~(self.protocol.probes & self.sources).any(1)
        return idle | (idle.sum() < 2 * FEWEST_VALUES)

    @cached_property
    def faint(self) -> np.ndarray:
        """Values that cross so much of a long or solid body that noise may be all they show."""
        size = np.sqrt(np.mean(self.model[self.idle] ** 2))
        return bool(self.instrument.body) & (np.abs(self.model) < FAINT * size)

    @cached_property
    def judged(self) -> np.ndarray:
        """The places of the values that are idle and not faint; of a large frame, a sample."""
        places = np.flatnonzero(self.idle & ~self.faint)
        return np.sort(np.random.default_rng(0).permutation(places)[:MOST_JUDGED])

    @cached_property
    def overdriven(self) -> bool:
        """Whether it has far more different currents than electrodes, as KIT4 and KTC2023 do."""
        return len(self.protocol.distinct_currents[0]) > 1.5 * len(self.impedance)

    @cached_property
    def two_electrode(self) -> bool:
        """Whether every value is measured on the very electrodes that drive it."""
        return bool((self.sources == self.protocol.probes).all())

    def levelled(self, values: np.ndarray) -> np.ndarray:
        """Take each injection's median off single-ended values; leave differences as they are.

        Unlike the mean, the median is not moved by one wild electrode.
        """
        if not self.protocol.single_ended:
            return values
        values = values.copy()
        for drive in range(self.protocol.drives.max() + 1):
            part = values[..., self.protocol.drives == drive]
            median = (upper_median(part) - upper_median(-part)) / 2
            values[..., self.protocol.drives == drive] = part - median
        return values

    @cached_property
    def _omissions(self) -> tuple[np.ndarray, np.ndarray]:
        """Sets of electrodes to try leaving out, and the values that remain (values, sets)."""
        count = self.touches.shape[1]
        sets = np.array(list(combinations(range(count), 2 if 12 <= count <= 20 else 1)))
        return sets, self.touches[:, sets].sum(2) == 0

    def trimmed(self, values: np.ndarray, model: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's correlation without the two electrodes that harm it most, and those.

        Two of 16 touch nearly half the values, so all pairs are tried. A large ring loses them
        one after the other, and a small one can spare only one.
        """
        sets, remaining = self._omissions
        worst = []
        for _ in range(2 if self.touches.shape[1] > 20 else 1):
            found = np.nan_to_num(correlations(values, model, remaining))
            best = np.abs(found).argmax(1)
            values = np.where(remaining.T[best], values, np.nan)
            worst.append(sets[best])
        return found[np.arange(len(values)), best], np.hstack(worst)

    def likeness(self, values: np.ndarray, model: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's likeness to the model, from -1 to 1, and its least fitting electrodes.

        It is `trimmed` on the idle values and on all: their mean if both are high, and otherwise
        the better. Devices often spoil the values on driven electrodes, and noise may drown the
        others.
        """
        values = np.where(self.faint, np.nan, values)
        idle, suspects = self.trimmed(np.where(self.idle, values, np.nan), model)
        if self.idle.all():
            return idle, suspects
        whole, others = self.trimmed(values, model)
        if min(np.abs(idle).max(), np.abs(whole).max()) > 0.9:
            return (idle + whole) / 2, suspects
        better = np.abs(whole) > np.abs(idle)
        return np.where(better, whole, idle), np.where(better[:, None], others, suspects)

    def size(self, frame: np.ndarray) -> float:
        """A frame's scale against the model's, or NaN if that is not positive.

        It is the median ratio of the largest values, which objects inside change least.
        """
        known = np.flatnonzero(self.idle & np.isfinite(frame) & (self.model != 0))
        share = 0.15 if self.protocol.paired else 0.7
        largest = known[np.argsort(-np.abs(self.model[known]))[: int(share * len(known)) + 1]]
        ratio = np.median(frame[largest] / self.model[largest]) if len(known) else 0
        return float(ratio) if ratio > 0 else np.nan

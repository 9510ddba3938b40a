"""Training batches for tanks: each vessel's bodies, measured by a new random rig each time."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from calderon.geometry.instrument import Electrodes
from calderon.geometry.ring_grid import ring_order
from calderon.inverse.learned.tank.calibration import TALL, TankCalibration, calibrate_tank
from calderon.inverse.learned.tank.encoder import TankEncoder, TankEncoding
from calderon.inverse.linear.ring_calibration import calibrate_ring
from calderon.inverse.linear.wiener import Encoding
from calderon.learning.tanks.bodies import TankBodies
from calderon.learning.tanks.rigs import Rig, random_rig
from calderon.quality.values import TooFewValuesError
from calderon.runtime.chance import generator
from calderon.runtime.errors import InputError

_FROM_EACH_RIG = 4  # Bodies in a batch.
_EMPTY_SHARE = 0.04


@dataclass(frozen=True, kw_only=True, eq=False)
class TankBatch:
    """Frames and their truth.

    Attributes:
        encoding: Without signals. Its background is measured from the reference's water.
        objects, water: Log conductivities (frames, angles, rings), against the reference.
        absolute: Which frames have no reference. Their water is measured from its own level.
        mistaken: Which of those are of a tall tank that was taken for a flat one.
    """

    encoding: Encoding
    objects: np.ndarray
    water: np.ndarray
    absolute: np.ndarray
    mistaken: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False)
class _Recording:
    """All the bodies of one vessel, shuffled and measured by one rig.

    Attributes:
        angles: Which angle of the stored bodies each one shows, after turning and mirroring.
        flags: Whether each frame is absolute, and whether it is mistaken.
    """

    vessel: int
    bodies: np.ndarray
    angles: np.ndarray
    encoding: Encoding
    drift: np.ndarray
    flags: np.ndarray


def _symmetry(
    rng: np.random.Generator, electrodes: Electrodes, angles: int
) -> tuple[np.ndarray, np.ndarray]:
    """A random turn or mirror that leaves the ring as it is: of electrodes, and of grid angles."""
    (order, stations), count = ring_order(electrodes), electrodes.count
    step, sign = int(rng.integers(count)), rng.choice([-1, 1])
    if np.ptp(np.diff(stations)) + np.ptp(electrodes.widths) > 1e-6:
        step, sign = 0, 1
    step *= angles * step % count == 0
    sources = np.empty(count, int)
    sources[order] = order[(sign * np.arange(count) + step) % count]
    return sources, (sign * np.arange(angles) + angles * step // count) % angles


def _encoded(
    rig: Rig, reference: np.ndarray, frames: np.ndarray, *, tall: bool
) -> tuple[Encoding, TankCalibration]:
    """An absolute rig is calibrated on the empty tank, which stands in for one of its frames."""
    ring = calibrate_ring(rig.instrument, reference, absolute=rig.absolute)
    tank = calibrate_tank(ring, reference, tall=tall or not rig.absolute)
    encoding = TankEncoder(tank, rig.live)(tank.changes(frames))
    return replace(encoding, signal=encoding.spectrum, encoder=None), tank


class TankExamples:
    """The batch of each step. It depends on the seed and the step alone."""

    def __init__(self, bodies: TankBodies, *, batch: int, seed: int) -> None:
        self._bodies, self._seed = bodies, seed
        self._rigs = -(-batch // _FROM_EACH_RIG)
        self._lifetime = bodies.objects.shape[1] // _FROM_EACH_RIG
        self._recording = lru_cache(self._rigs + 1)(self._usable_recording)

    def _record(self, rng: np.random.Generator, number: int) -> _Recording:
        vessel, (_, count, angles, _) = self._bodies.vessels[number], self._bodies.objects.shape
        rig = random_rig(rng, vessel)
        sources, angles = _symmetry(rng, vessel.nominal, angles)
        bodies = np.r_[0, 1 + rng.permutation(count - 1)]
        bodies *= rng.random(count) > _EMPTY_SHARE
        impedances = self._bodies.impedances[number, bodies][:, sources[:, None], sources]
        reference, frames, drift = rig.measure(rng, impedances)
        encoding, tank = _encoded(rig, reference, frames, tall=rig.tall)
        if rig.absolute:
            encoding = replace(encoding, background=encoding.background * np.exp(-drift))
            drift = 0 * drift
        mistaken = np.zeros(count, bool)
        if rig.tall and vessel.fixed is None and tank.tallness > TALL:
            # In every batch, since a network forgets what it seldom meets.
            mistaken[::_FROM_EACH_RIG] = True
            flat, _ = _encoded(replace(rig, absolute=True), reference, frames[mistaken], tall=False)
            for name, array in encoding.arrays().items():
                array[mistaken] = getattr(flat, name)
        return _Recording(
            vessel=number,
            bodies=bodies,
            angles=angles,
            encoding=encoding,
            drift=drift,
            flags=np.c_[rig.absolute | mistaken, mistaken],
        )

    def _usable_recording(self, index: int) -> _Recording:
        rng = generator(self._seed, "rigs", index)
        for _ in range(100):
            with suppress(InputError):
                return self._record(rng, index % len(self._bodies))
        raise TooFewValuesError

    def __call__(self, step: int, rings: slice = slice(None)) -> TankBatch:
        """With the truth on the chosen `rings` of the grid."""
        parts = []
        for slot in range(self._rigs):  # Each slot takes a new recording at another step.
            round_, used = divmod(step + slot * self._lifetime // self._rigs, self._lifetime)
            made = self._recording((round_ + 1) * self._rigs - 1 - slot)
            own = slice(used * _FROM_EACH_RIG, (used + 1) * _FROM_EACH_RIG)
            objects, water = (
                logs[made.vessel, made.bodies[own]][:, made.angles, rings]
                for logs in (self._bodies.objects, self._bodies.water)
            )
            arrays = {name: array[own] for name, array in made.encoding.arrays().items()}
            parts.append((objects, water, made.drift[own], made.flags[own], *arrays.values()))
        objects, water, drift, flags, *encoded = map(np.concatenate, zip(*parts, strict=True))
        arrays.update(zip(list(arrays), encoded, strict=True))
        return TankBatch(
            encoding=TankEncoding(**arrays),
            objects=objects.astype(np.float32),
            water=water + drift[:, None, None],
            absolute=flags[:, 0],
            mistaken=flags[:, 1],
        )

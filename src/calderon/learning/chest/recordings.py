"""Recordings of the solved chests by random belts, with the errors that real ones have.

The sizes of the errors span those of the public recordings, as reciprocity shows them.
"""

from dataclasses import dataclass

import numpy as np

from calderon.forward.chest import port_weights, probe_weights, unpacked
from calderon.geometry.instrument import Protocol
from calderon.geometry.section import SIDE
from calderon.inverse.learned.chest.belt import Belt, Modes
from calderon.inverse.learned.chest.encoder import median
from calderon.inverse.learned.chest.network import Anatomy
from calderon.learning.chest.bodies import CHANGES, Chests, quantised
from calderon.priors.breaths import KINDS
from calderon.runtime.chance import log_uniform, log_uniforms

_BREATH = 0.02  # The size of the changes. The encoder takes out what is not linear in larger ones.
_CAREFUL = 0.3  # The share of recordings whose errors are a small part of the usual ones.
_MIXED = 7  # Of a chest's changes.
_FOLLOWS_LUNGS = np.array(["breath" in kind for kind in KINDS])

PROTOCOLS = {
    (16, 0, 0): 0.46,
    **{(16, skip, skip): 0.02 for skip in range(1, 7)},
    **{(16, skip, 0): 0.012 for skip in (1, 2, 3, 4, 7)},
    (32, 0, 0): 0.07,
    (32, 4, 4): 0.12,
    **{(32, skip, skip): 0.008 for skip in (1, 2, 3, 5, 6, 7, 8)},
    (32, 15, 0): 0.006,
    (8, 0, 0): 0.03,
    (8, 2, 2): 0.006,
    (8, 3, 0): 0.004,
    **{(count, 0, 0): 0.008 for count in (10, 12, 14, 20, 24)},
    **{(count, 2, 2): 0.004 for count in (12, 20, 24, 28)},
}
"""Electrodes, the drive's skip and the meters' skip, with about their share of the recordings."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Recording:
    """What a belt measured of one chest, and the truth: `images` times their `steps`."""

    belt: Belt
    reference: np.ndarray
    frames: np.ndarray
    images: np.ndarray
    steps: np.ndarray
    anatomy: Anatomy


class Recorder:
    """Draws a chest or its mirror image, a belt, and the errors of both."""

    def __init__(self, chests: Chests, modes: Modes) -> None:
        self._chests, self._modes, self._belts = chests, modes, dict[tuple[float, ...], Belt]()

    def _belt(self, rng: np.random.Generator) -> Belt:
        shares = np.array(list(PROTOCOLS.values()))
        count, drive, meter = list(PROTOCOLS)[rng.choice(len(shares), p=shares / shares.sum())]
        # The sternum lies under the first electrode, or between it and the last.
        key = count, drive, meter, rng.choice([0, 0.5], p=[0.7, 0.3])
        if key not in self._belts:
            protocol = Protocol.pairs(count, drive_skip=drive, measure_skip=meter)
            self._belts[key] = Belt(self._modes, -(np.arange(count) + key[-1]) / count, protocol)
        return self._belts[key]

    def __call__(self, rng: np.random.Generator) -> Recording:
        chests, belt, index = self._chests, self._belt(rng), int(rng.integers(len(self._chests)))
        mirrored = rng.random() < 0.5
        flaws = log_uniform(rng, 0.05, 0.6) if rng.random() < _CAREFUL else 1
        turns = _worn(rng, belt.turns) * (-1 if mirrored else 1)
        width, impedance = rng.uniform(0.15, 0.7) / max(len(turns), 16), chests.impedance[index]
        ports, probes = port_weights(turns, width), probe_weights(turns).astype(np.float32)
        values = belt.measure(ports, impedance)
        slid = belt.measure(port_weights(turns + rng.normal(0, 1e-3, len(turns)), width), impedance)
        motions = np.r_[belt.measure(ports, chests.motions[index]), [slid - values]]
        changes = belt.measure(probes, unpacked(chests.responses[index].astype(np.float32)))

        held = np.maximum(np.abs(values), median(np.abs(values)) / 3).astype(np.float32)
        images, steps = _mixed(rng, changes, chests.images[index], chests.sizes[index])
        sizes = np.sqrt(np.square(changes / held).mean(1))
        motions /= np.sqrt(np.square(motions / held).mean(1, keepdims=True))
        amounts = _wall_movement(rng, _FOLLOWS_LUNGS[chests.kinds[index]], flaws)
        changes = changes / sizes[:, None] + (amounts @ motions).astype(np.float32)
        reference, frames = _measured(rng, belt, values, changes, flaws)

        skin, tissues = chests.skin[index], chests.tissues[index]
        if mirrored:
            skin = -skin[-np.arange(len(skin))].conj()
            images, tissues = _mirrored(images), _mirrored(tissues)
        return Recording(
            belt=belt,
            reference=reference,
            frames=frames,
            images=images,
            steps=_BREATH * steps / sizes,
            anatomy=Anatomy(skin, chests.height[index], tissues),
        )


def _mirrored(images: np.ndarray) -> np.ndarray:
    return images.reshape(-1, SIDE)[:, ::-1].reshape(images.shape)


def _mixed(
    rng: np.random.Generator, changes: np.ndarray, images: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add to a few changes some of another, in place; and give the images and steps that fit.

    That is a breath with a heartbeat, or air that has moved from one region to another.
    """
    own, other = rng.permutation(CHANGES)[: 2 * _MIXED].reshape(2, -1)
    shares = rng.normal(0, 0.5, (_MIXED, 1)).astype(np.float32)
    changes[own] += shares * changes[other]
    sums = images[own] * steps[own, None] + shares * images[other] * steps[other, None]
    images, steps = images.copy(), steps.copy()
    images[own], steps[own] = quantised(sums)
    return images, steps


def _worn(rng: np.random.Generator, turns: np.ndarray) -> np.ndarray:
    """Where electrodes really are: each has slipped, and the belt is stretched or does not meet."""
    slips = rng.normal(0, rng.uniform(0, 0.12) / max(len(turns), 16), len(turns))
    stretch = rng.normal(0, 0.004, 2) @ np.sin(2 * np.pi * np.outer([1, 2], turns))
    gap = (rng.random() < 0.12) * rng.uniform(0, 0.06) * np.linspace(-0.5, 0.5, len(turns))
    return turns + slips + rng.uniform(0, 1.5) * stretch + gap


def _wall_movement(rng: np.random.Generator, breaths: np.ndarray, flaws: float) -> np.ndarray:
    """The swell, the random shift and the electrodes' sliding in each change, over its own size."""
    swell = np.where(breaths, rng.uniform(-0.1, 0.55, CHANGES), rng.normal(0, 0.15, CHANGES))
    shift = rng.normal(0, 0.12, CHANGES)
    slide = rng.normal(0, log_uniforms(rng, 0.01, 0.4, CHANGES))
    amounts = np.c_[swell, flaws * shift, flaws * slide]
    return amounts * rng.choice([0, 0.4, 1, 2], (CHANGES, 1), p=[0.2, 0.25, 0.45, 0.1])


def _gains(rng: np.random.Generator, belt: Belt, flaws: float) -> np.ndarray:
    """Of each value, its drive, its meter, and its distance from the drive."""
    drive, meter = belt.protocol.currents.argmax(1), belt.protocol.meters.argmin(1)
    count, uncalibrated = len(belt.turns), rng.random() < 0.1
    own = log_uniform(rng, 0.1, 0.7) if uncalibrated else log_uniform(rng, 0.003, 0.08)
    channels = rng.normal(0, log_uniform(rng, 0.003, 0.06) + own / 3, (2, count))
    apart = rng.normal(0, log_uniform(rng, 0.005, 0.05) + own / 3, count)
    logs = channels[0, drive] + channels[1, meter] + rng.normal(0, own, len(drive))
    logs = flaws * (logs + apart[np.minimum((meter - drive) % count, (drive - meter) % count)])
    if rng.random() < 0.04:  # Set to make a tank's values alike.
        usual = np.maximum(np.abs(belt.references[:, 0]), belt.wobble)
        logs -= rng.uniform(0.7, 1.1) * np.log(usual)
    return np.exp(logs)


def _live(rng: np.random.Generator, belt: Belt) -> np.ndarray:
    protocol, count = belt.protocol, len(belt.turns)
    drive, meter = protocol.currents.argmax(1), protocol.meters.argmin(1)
    live = np.ones(protocol.size, bool)
    if rng.random() < 0.12:  # No reciprocals.
        live &= meter > drive
    if count > 16 and rng.random() < 0.4:  # Nothing beside a driven electrode.
        driven = protocol.currents != 0
        live &= ~((np.roll(driven, 1, 1) | np.roll(driven, -1, 1)) & (protocol.meters != 0)).any(1)
    if rng.random() < 0.15:  # Electrodes that are off, often side by side.
        steps = [1, 1, *rng.integers(2, count, 2)]
        off = np.cumsum(rng.choice(steps, rng.integers(1, count // 4 + 1)))
        live &= ~protocol.touching((off + rng.integers(count)) % count)
    if rng.random() < 0.08:
        live &= rng.random(len(live)) > log_uniform(rng, 0.01, 0.5)
    return live if live.sum() >= 12 else np.ones_like(live)


def _measured(
    rng: np.random.Generator, belt: Belt, values: np.ndarray, changes: np.ndarray, flaws: float
) -> tuple[np.ndarray, np.ndarray]:
    """The reference and the frames, from clean values and changes of relative size 1."""
    count, quiet = len(values), median(np.abs(values))
    offset = log_uniform(rng, 0.03, 0.25) if rng.random() < 0.3 else log_uniform(rng, 0.002, 0.03)
    wild = 1 + 6 * (rng.random(count) < rng.choice([0, 0.03]))
    offsets = flaws * quiet * offset * wild * rng.standard_normal(count)
    # What leaks into a value follows the breath too, so it is no noise that a mean would lessen.
    leaks = offsets * rng.standard_normal(count) * rng.uniform(0, 1)
    # Some frames are mostly noise, as those near the reference are.
    usual, faint = log_uniforms(rng, 0.002, 0.12, CHANGES), log_uniforms(rng, 0.1, 3, CHANGES)
    levels, share = np.where(rng.random(CHANGES) < 0.08, faint, usual), rng.uniform(0, 1)
    noise = np.hypot(quiet * (1 - share), values * share) * np.where(rng.random() < 0.5, wild, 1)
    noise = np.outer(levels, noise) * rng.standard_normal((CHANGES, count), np.float32)
    changes = changes + (leaks + noise).astype(np.float32)
    gains = np.where(_live(rng, belt), _gains(rng, belt, flaws), np.nan)
    reference = values + offsets
    ratios = np.exp((changes * np.float32(_BREATH / reference)).clip(-0.5, 0.5))
    reference = reference * gains
    frames = ratios * reference
    if rng.random() < (0.3 if len(belt.turns) > 16 else 0.04):  # The largest values saturate.
        limit = np.nanquantile(np.abs(reference), rng.uniform(0.75, 0.98))
        reference, frames = reference.clip(-limit, limit), frames.clip(-limit, limit)
    return (np.abs(reference), np.abs(frames)) if rng.random() < 0.5 else (reference, frames)

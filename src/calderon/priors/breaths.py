"""Random changes in a chest: breaths, heartbeats, and changes that follow no anatomy.

Lungs often ventilate only in part, and over a third of the changes ignore the lungs or reach
beyond them. A model that paints two lungs therefore does badly on this prior.
"""

import numpy as np

from calderon.geometry.section import from_disk, pixel_centres
from calderon.priors.chests import Chest, within
from calderon.priors.fields import smooth_fields

KINDS = {"breath": 0.56, "breath and spot": 0.07, "pulse": 0.05, "spots": 0.22, "field": 0.1}
"""Each kind of change, with its share."""


def _uniform(rng: np.random.Generator, low: float, high: float, count: int) -> np.ndarray:
    return rng.uniform(low, high, (count, 1)).astype(np.float32)


def _chance(rng: np.random.Generator, share: float, count: int) -> np.ndarray:
    return _uniform(rng, 0, 1, count) < share


def _ventilation(rng: np.random.Generator, chest: Chest, count: int) -> np.ndarray:
    """Uneven air in the lungs, less the regions that are lost; at most 1."""
    x, y = chest.box.real.astype(np.float32), chest.box.imag.astype(np.float32)
    middle = chest.lungs @ y / chest.lungs.sum()

    def draw(low: float, high: float) -> np.ndarray:
        return _uniform(rng, low, high, count)

    def field() -> np.ndarray:
        return smooth_fields(rng, chest.box, count, 0.35)

    def flip() -> np.ndarray:
        return np.sign(draw(-1, 1))

    slopes = draw(-1.8, 1.8) * draw(0, 1) * y + draw(-0.5, 0.5) * draw(0, 1) * np.tanh(8 * x)
    air = np.exp(draw(-0.2, 0.5).clip(0) * field() + slopes)
    air *= chest.lungs * np.where(_chance(rng, 0.5, count), 0.05 + chest.aerated, 1)
    height = y - middle + draw(-0.1, 0.2).clip(0) * field()
    regions = (
        (0.22, draw(-0.5, 0.3) - height),  # Collapse at the back.
        (0.07, height - draw(-0.2, 0.5)),  # Overdistension or free air at the front.
        (0.15, flip() * x),
        (0.17, np.minimum(flip() * x, flip() * (height - draw(-0.25, 0.25)))),
        (0.15, 0.3 * (field() - draw(0, 1.2))),
    )
    for share, margin in regions:
        loss = _chance(rng, share, count) * draw(0.5, 1.7).clip(0, 1)
        kept = air * (1 - loss * within(margin, 0.01 + 0.1 * draw(0, 1) ** 3))
        air = np.where(kept.sum(1, keepdims=True) > 0.12 * air.sum(1, keepdims=True), kept, air)
    return air / air.max(1, keepdims=True)


def _spot(rng: np.random.Generator, chest: Chest, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A disk anywhere, and its radius."""
    places = _uniform(rng, 0, 0.9, count) ** 0.5 * np.exp(2j * np.pi * _uniform(rng, 0, 1, count))
    radii = 0.07 * np.exp(_uniform(rng, 0, 1, count) ** 1.5 * 1.7)
    apart = from_disk(chest.skin, pixel_centres().ravel()) - from_disk(chest.skin, places)
    return within(radii - np.abs(apart).astype(np.float32)), radii


def random_changes(
    rng: np.random.Generator, chest: Chest, levels: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Changes of log resistivity (count, layers, SIDE²), and the index of each one's kind."""
    kinds = rng.choice(len(KINDS), count, p=list(KINDS.values()))
    changes = np.empty((count, len(levels) - 1, chest.lungs.size), np.float32)
    thorax = chest.thorax(levels)[:, None]
    dome = max(chest.reach[0], 0.45)
    base = (np.diff(levels.clip(dome, dome + 0.2)) / np.diff(levels))[:, None]

    def signed(low: float, high: float, n: int) -> np.ndarray:
        return _uniform(rng, low, high, n) * np.sign(_uniform(rng, -1, 1, n))

    def breath(n: int) -> np.ndarray:
        heart = _chance(rng, 0.25, n) * _uniform(rng, -0.25, 0.2, n) * chest.heart
        # The diaphragm sinks under lungs and heart alike, out of the slab that an image shows.
        sinking = _uniform(rng, -1, 1, n).clip(0) * (chest.lungs + chest.heart)
        return (_ventilation(rng, chest, n) + heart)[:, None] * thorax + sinking[:, None] * base

    def pulse(n: int) -> np.ndarray:
        lungs = _uniform(rng, 0, 0.8, n) * _ventilation(rng, chest, n)
        return (chest.heart - lungs)[:, None] * thorax

    def spot(n: int) -> np.ndarray:
        disks, radii = _spot(rng, chest, n)
        reach = np.where(_chance(rng, 0.5, n), radii, _uniform(rng, 0.2, 2, n))
        return disks[:, None] * ((reach - levels[:-1]) / np.diff(levels)).clip(0, 1)[..., None]

    def spots(n: int) -> np.ndarray:
        def another() -> np.ndarray:
            return (_chance(rng, 0.25, n) * signed(0.3, 1.5, n))[:, None] * spot(n)

        return spot(n) + (another() + another())

    def field(n: int) -> np.ndarray:
        smooth = smooth_fields(rng, chest.box, n, rng.uniform(0.25, 0.9))
        heights = smooth / np.ptp(smooth, axis=1, keepdims=True)
        regions = within(heights - heights.max(1, keepdims=True) + _uniform(rng, 0.3, 0.7, n))
        return np.where(_chance(rng, 0.4, n), regions, smooth + signed(0, 1.5, n))[:, None] * thorax

    def breath_and_spot(n: int) -> np.ndarray:
        return breath(n) + signed(0.4, 1.5, n)[:, None] * spot(n)

    for kind, draw in enumerate((breath, breath_and_spot, pulse, spots, field)):
        changes[kinds == kind] = draw(int((kinds == kind).sum()))
    return changes, kinds

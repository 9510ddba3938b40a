"""Solved chests, each with many changes, before any belt or noise is chosen."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from calderon.forward.chest import SolidChest, layer_levels, slab_weights
from calderon.geometry.section import RIM, SIDE, triangle_means
from calderon.priors.breaths import random_changes
from calderon.priors.chests import random_chest
from calderon.priors.fields import smooth_fields
from calderon.runtime.chance import generator
from calderon.runtime.progress import Progress
from calderon.runtime.threads import spread

CHANGES = 48
"""Of each chest. They are small, so one Jacobian gives them all."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Chests:
    """Arrays whose first axis counts chests. Each Z is over its typical transfer impedance.

    Attributes:
        impedance: Z of the ports.
        motions: Changes of Z as the chest swells, and as its wall shifts at random.
        responses: Of the probes' pairs to each change, of length 1.
        images: The changes of log resistivity in the belt's slab, at most ±127.
        sizes: The factor on each image that gives its response.
        kinds: Of the changes.
        skin, height: As in `Chest`.
        tissues: The slab's log conductivity on the pixels, less its mean.
    """

    impedance: np.ndarray
    motions: np.ndarray
    responses: np.ndarray
    images: np.ndarray
    sizes: np.ndarray
    kinds: np.ndarray
    skin: np.ndarray
    height: np.ndarray
    tissues: np.ndarray

    def __len__(self) -> int:
        return len(self.skin)


def quantised(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Images as bytes, and what each one's step stands for."""
    steps = np.abs(images).max(1) / 127
    return np.rint(images / steps[:, None]).astype(np.int8), steps


def _solve(rng: np.random.Generator) -> dict[str, np.ndarray]:
    chest = random_chest(rng)
    levels = layer_levels(chest.height, chest.belt)
    conductivity, slab, means = chest.conductivity(levels), slab_weights(levels), triangle_means()
    solid = SolidChest(chest.skin, levels, conductivity)
    typical = -np.diagonal(solid.impedance, RIM // 2).mean()

    changes, kinds = random_changes(rng, chest, levels, CHANGES)
    on_wedges = (means @ changes.reshape(-1, SIDE**2).T).T.reshape(CHANGES, -1)
    responses = -on_wedges @ solid.jacobian().T / typical
    (images, steps), lengths = quantised(slab @ changes), np.linalg.norm(responses, axis=1)

    x, y = solid.points.real, solid.points.imag
    random = np.array([1, 1j]) @ smooth_fields(rng, solid.points, 2, rng.uniform(0.4, 1))
    forwards = y * (1 + rng.uniform(0, 1) * y)
    swell = 1j * forwards + x * (rng.uniform(-0.3, 1.2) + rng.normal(0, 0.2) * y)
    motions = [solid.moved(shift) / typical for shift in (swell, random)]
    logs = np.log(slab @ conductivity)
    return {
        "impedance": (solid.impedance / typical).astype(np.float32),
        "motions": np.array(motions, np.float32),
        "responses": (responses / lengths[:, None]).astype(np.float16),
        "images": images,
        "sizes": (steps / lengths).astype(np.float32),
        "kinds": kinds.astype(np.int8),
        "skin": chest.skin.astype(np.complex64),
        "height": np.array(chest.height, np.float32),
        "tissues": ((logs - logs.mean()) @ means / means.sum(0).clip(1e-9)).astype(np.float16),
    }


def stacked(rows: Iterable[dict[str, np.ndarray]], count: int) -> dict[str, np.ndarray]:
    """Rows as arrays with one more axis, without holding them twice."""
    arrays: dict[str, np.ndarray] = {}
    for index, row in enumerate(rows):
        for name, value in row.items():
            if not index:
                arrays[name] = np.empty((count, *value.shape), value.dtype)
            arrays[name][index] = value
    return arrays


def solve_chests(count: int, seed: int, progress: Progress) -> Chests:
    """Chest i depends on the seed and i alone."""

    def solve(index: int) -> dict[str, np.ndarray]:
        progress("simulating", index / count)
        return _solve(generator(seed, "chests", index))

    return Chests(**stacked(spread(solve, range(count)), count))

"""A chest's anatomy, as a CT slice shows it: the front at the top, the heart a little to the right.

It is drawn in the disk, and takes its usual proportions when it is spread over a thorax.
"""

import numpy as np

from calderon.geometry.grids import PIXELS, pixel_points
from calderon.priors.inclusions import broad
from calderon.priors.outlines import circle, paint
from calderon.runtime.chance import log_uniform


def _organ(rng: np.random.Generator, centre: complex, across: float, deep: float) -> np.ndarray:
    """An ellipse of about this place and size, tilted and dented at random."""
    orders, turn = np.arange(2, 5), circle()
    dents = np.cos(np.outer(np.angle(turn), orders) + rng.uniform(0, 2 * np.pi, 3))
    turn = turn * np.exp(dents @ (rng.normal(0, 0.1, 3) / orders))
    across, deep = np.array([across, deep]) * np.exp(rng.normal(0, 0.1, 2))
    shape = (across * turn.real + 1j * deep * turn.imag) * np.exp(1j * rng.normal(0, 0.12))
    return shape + centre + rng.normal(0, 0.035, 2) @ np.array([1, 1j])


def organs(rng: np.random.Generator, pixels: int = PIXELS) -> np.ndarray:
    """Lungs, heart and spine in muscle. Half the chests have fluid, air or collapse in a lung."""
    image = np.ones((pixels, pixels), np.float32)
    wall, size, aeration = rng.uniform(0.78, 0.92), rng.uniform(0.8, 1.1), rng.uniform(0.2, 0.6)

    def draw(target: np.ndarray, outline: np.ndarray, value: float) -> None:
        paint(target, outline * wall / np.maximum(np.abs(outline), wall), value)

    ill = rng.choice([-1, 0, 1], p=[0.25, 0.5, 0.25])
    for side in -1, 1:
        lung = np.zeros_like(image)
        draw(lung, _organ(rng, 0.47 * side - 0.03j, 0.29 * size, 0.56 * size), 1)
        image[lung > 0] = aeration * np.exp(rng.normal(0, 0.1))
        if side == ill:
            kind, points = rng.integers(4), pixel_points(pixels)
            height = (points * np.exp(1j * rng.normal(0, 0.25))).imag
            spot = 0.47 * side + rng.uniform(-0.1, 0.1) + 1j * rng.uniform(-0.35, 0.35)
            lesion, value = (
                (height < rng.uniform(-0.4, 0), rng.uniform(1.5, 3)),  # Fluid at the back.
                (height > rng.uniform(0, 0.35), log_uniform(rng, 0.02, 0.1)),  # Air at the front.
                (height < rng.uniform(-0.35, 0.3), 1),  # Collapse from the back.
                (np.abs(points - spot) < rng.uniform(0.1, 0.22), rng.uniform(1, 2)),  # A nodule.
            )[kind]
            image[lesion & (lung > 0)] = value
    draw(image, _organ(rng, 0.08 + 0.36j, 0.21, 0.26), rng.uniform(1.5, 3))
    if rng.random() < 0.7:
        draw(image, _organ(rng, -0.62j, 0.09, 0.14), log_uniform(rng, 0.05, 0.4))
    return image


def broad_organs(rng: np.random.Generator, pixels: int = PIXELS) -> np.ndarray:
    """A chest or, as often, anything of `broad`, so that anatomy is never taken for granted."""
    return (organs if rng.random() < 0.5 else broad)(rng, pixels)

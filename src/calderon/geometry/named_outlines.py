"""The outlines that have names, and even places round an outline."""

from collections.abc import Callable

import numpy as np

from calderon.geometry import polygon


def _thorax() -> np.ndarray:
    """A chest: flatter at the back than at the front, and a little hollow at the spine."""
    turn = 2 * np.pi * np.arange(192) / 192
    x, y = np.cos(turn), np.sin(turn)
    fuller = (np.abs(x) ** 2.35 + np.abs(y) ** 2.35) ** (-1 / 2.35)
    spine = 0.07 * np.exp(-((x / 0.24) ** 2)) * (y < 0)
    return fuller * (x * (1 - 0.07 * y) + 1j * y * (1 - spine))


def _circle() -> np.ndarray:
    return np.exp(2j * np.pi * np.arange(512) / 512)


OUTLINES: dict[str, tuple[Callable[[], np.ndarray], float]] = {
    "thorax": (_thorax, 0.7),
    "ellipse": (_circle, 0.7),
    "rectangle": (lambda: np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]), 0.6),
    "circle": (_circle, 1.0),
}
"""Each with its usual depth over its width."""


def named_outline(name: str, width: float, depth: float | None = None) -> np.ndarray:
    """The polygon in a box of this size round the origin."""
    draw, ratio = OUTLINES[name]
    points = draw() - polygon.middle(draw())
    depth = ratio * width if depth is None else depth
    x, y = points.real, points.imag
    return x * width / np.ptp(x) + 1j * y * depth / np.ptp(y)


def evenly(points: np.ndarray, count: int, first: float, *, clockwise: bool) -> np.ndarray:
    """Distances to places equally far apart along an outline, the first in the direction given."""
    steps = np.arange(count) * (-1 if clockwise else 1) / count
    return polygon.towards(points, np.array([first])) + steps * polygon.stations(points)[-1]

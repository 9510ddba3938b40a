"""Intervals that allow for what the unmeasured part of the boundary would have shown.

A network's prior is mostly background, so where the data is blind it is sure of finding nothing.
A linear estimate recovers some share of a smooth field at each point: more from the whole boundary
than from the arcs. The difference is the share of an object that may be hidden there, and it
vanishes as the arcs close.
"""

from functools import lru_cache, partial

import numpy as np

from calderon.data.image import Image
from calderon.forward.noise import kernel_norm, profile_between
from calderon.geometry.arcs import Arcs
from calderon.geometry.fourier import unit_ntd
from calderon.geometry.grids import PolarGrid, to_pixels
from calderon.inverse.linear.ntd_encoder import LEAST_NOISE
from calderon.inverse.reconstructor import Reconstructor

_GRID = PolarGrid(angles=64, rings=16, radius=1.0)
_LENGTH = 0.25  # Of the field, in radii. Its log conductivity has a deviation of 1.
_HIDDEN = 2.3  # The log contrast of an object that is allowed for: a factor of 10.
_FIELDS, _WHOLE_MODES = 128, 12
_MODEL_ERROR = 0.01  # Of the strongest signal: linearised physics tells nothing of fainter ones.


@lru_cache(1)
def _field() -> np.ndarray:
    """The prior's leading directions, shape (points, fields)."""
    points = _GRID.points.ravel()
    centres = np.sqrt(np.arange(0.5, _FIELDS) / _FIELDS) * np.exp(2.4j * np.arange(_FIELDS))
    bumps = np.exp(-np.square(np.abs(points[:, None] - centres) / _LENGTH))
    return bumps / np.linalg.norm(bumps, axis=1, keepdims=True)


def _shown(currents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The field's directions as the currents see them: their squares, and signals over noise."""
    powers = _GRID.points.reshape(-1, 1) ** np.arange(len(currents) // 2) / np.sqrt(np.pi)
    gradients = np.c_[powers, -1j * powers] @ currents
    first, second = np.triu_indices(currents.shape[1])
    areas = np.tile(_GRID.areas, _GRID.angles)
    products = (gradients[:, first] * gradients[:, second].conj()).real
    slopes = products.T * areas * (np.pi / areas.sum())
    slopes = slopes @ _field() / profile_between(currents)[first, second, None]
    signals, directions = np.linalg.eigh(slopes.T @ slopes)
    return np.square(_field() @ directions), signals.clip(0)


class WithUnseen(Reconstructor):
    """Widens the intervals of another's images of a part of the boundary."""

    def __init__(self, first: Reconstructor, arcs: Arcs) -> None:
        self._first, self.notes, self.threadsafe = first, first.notes, first.threadsafe
        self._views = _shown(np.eye(2 * _WHOLE_MODES)), _shown(arcs.currents)

    def _end(self, image: Image, sign: int) -> np.ndarray:
        noise = np.fmax(image.noise, LEAST_NOISE)[:, None] * kernel_norm(unit_ntd(_WHOLE_MODES))
        whole, part = (
            signals / (signals + noise**2 + _MODEL_ERROR**2 * signals.max()) @ squares.T
            for squares, signals in self._views
        )
        lost = (whole - part).clip(0).reshape(len(image), *_GRID.points.shape)
        allowance = _HIDDEN * to_pixels(_GRID, image.inside.shape[0])(lost)
        own = np.log((image.upper if sign > 0 else image.lower) / image.conductivity)
        return image.conductivity * np.exp(sign * np.hypot(own, allowance))

    def __call__(self, frames: np.ndarray) -> Image:
        image = self._first(frames)
        return image.having(lower=partial(self._end, image, -1), upper=partial(self._end, image, 1))

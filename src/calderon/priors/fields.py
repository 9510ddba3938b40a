"""Gaussian random fields, and the EIT paper's three priors.

References:
    de Hoop, Kovachki, Lassas and Nelsen (arXiv:2511.20361), equations C.5 to C.10.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from calderon.geometry.grids import PIXELS, pixel_axis, pixel_radii

SHAPE_TAU, SHAPE_ALPHA, SHAPE_RADIUS, SHAPE_CONDUCTIVITY = 20, 4.5, 0.7, 100

THREE_PHASE_RANGES = [12, 4, 0.65, 2, 0.1], [18, 5, 0.9, 10, 0.5]
"""Least and greatest τ, α, radius, high conductivity and low conductivity."""

LOGNORMAL_RANGES = [7, 3, 0.5, 0.85, 7.5], [9, 4, 0.55, 0.95, 8.5]
"""Least and greatest τ, α, and arguments of `cutoff`."""

_TERMS = np.arange(64, dtype=np.float32)  # Later terms hold under 1e-5 of any field's variance.
_EIGENVALUES = np.pi**2 * (_TERMS[:, None] ** 2 + _TERMS**2)
_ONE = np.float32(1)


@lru_cache(16)
def cosines(pixels: int, terms: int) -> np.ndarray:
    """cos(πk (x + 1)/2) for k below `terms`, along an axis of an image; shape (pixels, terms)."""
    return np.cos(np.pi * np.outer((pixel_axis(pixels) + 1) / 2, range(terms))).astype(np.float32)


def gaussian_field(rng: np.random.Generator, pixels: int, tau: float, alpha: float) -> np.ndarray:
    """A zero-mean field on [-1, 1]², with inverse length τ and smoothness α; equation C.5.

    It is the sum of cos(πj (x + 1)/2) cos(πk (y + 1)/2) over (j, k) ≠ (0, 0), with normal
    coefficients of standard deviation 2 τ^(α - 1) (π² (j² + k²) + τ²)^(-α/2).
    """
    deviations = 2 * tau ** (alpha - 1) * (_EIGENVALUES + tau**2) ** (-alpha / 2)
    deviations[0, 0] = 0
    coefficients = deviations * rng.standard_normal(deviations.shape, np.float32)
    waves = cosines(pixels, len(_TERMS))
    return waves @ coefficients @ waves.T


def smooth_fields(
    rng: np.random.Generator, points: np.ndarray, count: int, length: float
) -> np.ndarray:
    """Normal fields (count, points) of variance 1, whose features are about `length` across."""
    numbers = rng.normal(0, 1 / length, (2, 24)).astype(np.float32)
    phases = np.c_[points.real, points.imag].astype(np.float32) @ numbers
    waves = np.c_[np.cos(phases), np.sin(phases)] / np.float32(24**0.5)
    return rng.standard_normal((count, 48), np.float32) @ waves.T


def cutoff(radii: np.ndarray, inner: float, outer: float, steepness: float) -> np.ndarray:
    """1 within the radius `inner`, falling smoothly to 0 at `outer`; equation C.8."""
    radii = np.clip(radii.astype(np.float32, copy=False), inner + 1e-6, outer - 1e-6)
    return (1 + np.tanh((1 / (radii - inner) + 1 / (radii - outer)) / steepness)) / 2


@dataclass(frozen=True)
class PaperPriors:
    """The paper's three priors, in the disk or in the ball.

    Attributes:
        field: Draws a Gaussian field from a generator, a number of pixels, τ and α.
        radii: The distance of each pixel from the centre.
        pixels: Along a side, by default.
    """

    field: Callable[[np.random.Generator, int, float, float], np.ndarray]
    radii: Callable[[int], np.ndarray]
    pixels: int

    def shape(self, rng: np.random.Generator, pixels: int | None = None) -> np.ndarray:
        """Regions of conductivity 100 within radius 0.7; equation C.6."""
        pixels = pixels or self.pixels
        field = self.field(rng, pixels, SHAPE_TAU, SHAPE_ALPHA)
        inside = (field >= 0) & (self.radii(pixels) < SHAPE_RADIUS)
        return inside * np.float32(SHAPE_CONDUCTIVITY - 1) + _ONE

    def three_phase(self, rng: np.random.Generator, pixels: int | None = None) -> np.ndarray:
        """Regions of one conductivity in [2, 10] and one in [0.1, 0.5]; equation C.7."""
        pixels = pixels or self.pixels
        tau, alpha, radius, high, low = rng.uniform(*THREE_PHASE_RANGES).tolist()
        inside = (self.field(rng, pixels, tau, alpha) >= 0) & (self.radii(pixels) < radius)
        phases = np.where(self.field(rng, pixels, tau, alpha) >= 0, _ONE * high, _ONE * low)
        return np.where(inside, phases, _ONE)

    def lognormal(self, rng: np.random.Generator, pixels: int | None = None) -> np.ndarray:
        """A smooth conductivity that fades to 1 towards the boundary; equation C.10."""
        pixels = pixels or self.pixels
        tau, alpha, *fade = rng.uniform(*LOGNORMAL_RANGES).tolist()
        field = self.field(rng, pixels, tau, alpha)
        return 1 + (np.exp(field) - 1) * cutoff(self.radii(pixels), *fade)


_DISK = PaperPriors(gaussian_field, pixel_radii, PIXELS)
shape, three_phase, lognormal = _DISK.shape, _DISK.three_phase, _DISK.lognormal

"""Gaussian random fields, and the three priors of de Hoop, Kovachki, Lassas and Nelsen."""

from functools import lru_cache

import numpy as np

from calderon.geometry.grids import PIXELS, pixel_axis, pixel_radii

_TERMS = np.arange(64, dtype=np.float32)  # Later terms hold under 1e-5 of any field's variance.
_EIGENVALUES = np.pi**2 * (_TERMS[:, None] ** 2 + _TERMS**2)
_ONE = np.float32(1)


@lru_cache(8)
def _cosines(pixels: int) -> np.ndarray:
    return np.cos(np.pi * np.outer((pixel_axis(pixels) + 1) / 2, _TERMS)).astype(np.float32)


def gaussian_field(rng: np.random.Generator, pixels: int, tau: float, alpha: float) -> np.ndarray:
    """A zero-mean field on [-1, 1]², with inverse length τ and smoothness α; their (C.5)."""
    deviations = 2 * tau ** (alpha - 1) * (_EIGENVALUES + tau**2) ** (-alpha / 2)
    deviations[0, 0] = 0
    coefficients = deviations * rng.standard_normal(deviations.shape, np.float32)
    return _cosines(pixels) @ coefficients @ _cosines(pixels).T


def cutoff(pixels: int, inner: float, outer: float, steepness: float = 8.0) -> np.ndarray:
    """1 within the radius `inner`, falling smoothly to 0 at `outer`; their (C.8)."""
    radii = np.clip(pixel_radii(pixels).astype(np.float32), inner + 1e-6, outer - 1e-6)
    return (1 + np.tanh((1 / (radii - inner) + 1 / (radii - outer)) / steepness)) / 2


def shape(rng: np.random.Generator, pixels: int = PIXELS) -> np.ndarray:
    """Regions of conductivity 100 within radius 0.7; their (C.6)."""
    inside = (gaussian_field(rng, pixels, 20, 4.5) >= 0) & (pixel_radii(pixels) < 0.7)
    return inside * np.float32(99) + _ONE


def three_phase(rng: np.random.Generator, pixels: int = PIXELS) -> np.ndarray:
    """Regions of one conductivity in [2, 10] and one in [0.1, 0.5]; their (C.7)."""
    drawn = rng.uniform([12, 4, 0.65, 2, 0.1], [18, 5, 0.9, 10, 0.5])
    tau, alpha, radius, high, low = drawn.tolist()
    inside = (gaussian_field(rng, pixels, tau, alpha) >= 0) & (pixel_radii(pixels) < radius)
    phases = np.where(gaussian_field(rng, pixels, tau, alpha) >= 0, _ONE * high, _ONE * low)
    return np.where(inside, phases, _ONE)


def lognormal(rng: np.random.Generator, pixels: int = PIXELS) -> np.ndarray:
    """A smooth conductivity that fades to 1 towards the rim; their (C.10)."""
    drawn = rng.uniform([7, 3, 0.5, 0.85, 7.5], [9, 4, 0.55, 0.95, 8.5])
    tau, alpha, *fade = drawn.tolist()
    return 1 + (np.exp(gaussian_field(rng, pixels, tau, alpha)) - 1) * cutoff(pixels, *fade)

"""Pixel and polar grids on the unit disk, and resampling between grids."""

from dataclasses import dataclass
from functools import lru_cache

import numba
import numpy as np

PIXELS = 256


def pixel_axis(pixels: int) -> np.ndarray:
    """The coordinates of an image's columns (x) and of its rows (y)."""
    return np.linspace(-1, 1, pixels)


@lru_cache(8)
def pixel_points(pixels: int) -> np.ndarray:
    """x + iy of each pixel, shape (rows, columns)."""
    points = pixel_axis(pixels) + 1j * pixel_axis(pixels)[:, None]
    points.flags.writeable = False
    return points


@lru_cache(8)
def pixel_radii(pixels: int) -> np.ndarray:
    """The distance of each pixel from the centre."""
    radii = np.abs(pixel_points(pixels))
    radii.flags.writeable = False
    return radii


@numba.njit(cache=True, nogil=True, fastmath=True)
def _gather(values: np.ndarray, sources: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for frame in range(len(values)):
        given, result = values[frame], out[frame]
        for target in range(sources.shape[1]):
            result[target] = 0
        for tap in range(0, len(sources), 4):
            for target in range(sources.shape[1]):
                total = result[target]
                for step in range(4):
                    total += weights[tap + step, target] * given[sources[tap + step, target]]
                result[target] = total


@dataclass(frozen=True, eq=False)
class Resampler:
    """A sparse linear map between grids, with a multiple of four taps for each target."""

    sources: np.ndarray
    weights: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def from_taps(cls, sources: np.ndarray, weights: np.ndarray) -> "Resampler":
        """Build from flat source indices and their weights, both of shape (taps, *targets)."""
        return cls(
            np.ascontiguousarray(sources.reshape(len(sources), -1), np.uint32),
            np.ascontiguousarray(weights.reshape(len(sources), -1), np.float32),
            sources.shape[1:],
        )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(frames, *source grid) → (frames, *target grid), in single precision."""
        flat = np.ascontiguousarray(values, np.float32).reshape(len(values), -1)
        out = np.empty((len(values), self.sources.shape[1]), np.float32)
        _gather(flat, self.sources, self.weights, out)
        return out.reshape(len(values), *self.shape)


def _bilinear(
    row: np.ndarray, column: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Taps at fractional indices. Rows wrap round, as angles do."""
    top, left = np.floor(row).astype(int), np.clip(column.astype(int), 0, shape[1] - 2)
    down, across = row - top, np.clip(column - left, 0, 1)
    sources = [(top + i) % shape[0] * shape[1] + left + j for i in (0, 1) for j in (0, 1)]
    weights = [a * b for a in (1 - down, down) for b in (1 - across, across)]
    return np.stack(sources), np.stack(weights)


def _pixel_indices(
    points: np.ndarray, shape: tuple[int, ...], reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fractional indices of points, pulled in until all within `reach` pixels is in the disk."""
    limit = 1 - reach * np.hypot(2 / (shape[0] - 1), 2 / (shape[1] - 1))
    points = points * (limit / np.maximum(np.abs(points), limit))
    return (points.imag + 1) * (shape[0] - 1) / 2, (points.real + 1) * (shape[1] - 1) / 2


def pixel_means(points: np.ndarray, shape: tuple[int, ...]) -> Resampler:
    """The mean, over the first axis of `points`, of the nearest pixels inside the disk."""
    row, column = _pixel_indices(points, shape, reach=0.5)
    sources = np.rint(row).astype(int) * shape[1] + np.rint(column).astype(int)
    return Resampler.from_taps(sources, np.full(sources.shape, 1 / len(sources)))


@dataclass(frozen=True, kw_only=True)
class PolarGrid:
    """Equally spaced angles from +x, and equally spaced rings from the centre to `radius`."""

    angles: int
    rings: int
    radius: float

    @property
    def points(self) -> np.ndarray:
        """x + iy, shape (angles, rings)."""
        directions = np.exp(2j * np.pi * np.arange(self.angles) / self.angles)
        return np.outer(directions, np.linspace(0, self.radius, self.rings))

    @property
    def areas(self) -> np.ndarray:
        """The area that one point of each ring stands for, shape (rings,)."""
        edges = np.clip(np.arange(self.rings + 1) - 0.5, 0, self.rings - 1)
        return np.pi * np.diff((edges * self.radius / (self.rings - 1)) ** 2) / self.angles

    def from_pixels(self, pixels: int) -> Resampler:
        """Sample images on this grid, using no pixel beyond its radius."""
        limit = self.radius - 2 * np.sqrt(2) / (pixels - 1)
        points = self.points * (limit / np.maximum(np.abs(self.points), limit))
        indices = _pixel_indices(points, (pixels, pixels), reach=0)
        return Resampler.from_taps(*_bilinear(*indices, (pixels, pixels)))

    def to_points(self, points: np.ndarray) -> Resampler:
        """Evaluate functions on this grid at any points; they are zero beyond its radius."""
        radii = np.abs(points) / self.radius
        sources, weights = _bilinear(
            np.angle(points) * self.angles / (2 * np.pi),
            radii * (self.rings - 1),
            (self.angles, self.rings),
        )
        return Resampler.from_taps(sources, weights * (radii < 1))

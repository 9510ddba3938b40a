"""Pixel and polar grids on the unit disk, and resampling between grids."""

from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np

from calderon.runtime.compiled import compiled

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


def distances(shape: tuple[int, ...]) -> np.ndarray:
    """How far from the centre each pixel of an image, or voxel of a volume, lies."""
    return reduce(np.hypot.outer, map(pixel_axis, shape))


@lru_cache(8)
def in_disk(shape: tuple[int, ...]) -> np.ndarray:
    """Which pixels of an image of shape (rows, columns) lie in the unit disk, or ball."""
    inside = distances(shape) <= 1
    inside.flags.writeable = False
    return inside


@compiled(fastmath=True)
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
    """A sparse linear map between grids: each target is a weighted sum of a few source points.

    Attributes:
        sources: The flat index of each such tap, shape (taps, targets). Taps come in fours.
        weights: Of the taps, in the same shape.
        shape: Of the target grid.
    """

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
        if np.iscomplexobj(values):
            return self(values.real) + 1j * self(values.imag)
        flat = np.ascontiguousarray(values, np.float32).reshape(len(values), -1)
        out = np.empty((len(values), self.sources.shape[1]), np.float32)
        _gather(flat, self.sources, self.weights, out)
        return out.reshape(len(values), *self.shape)


def pixel_means(points: np.ndarray, shape: tuple[int, ...], radius: float = 1.0) -> Resampler:
    """The mean, over the first axis of `points`, of the nearest pixels within `radius`."""
    rows, columns = shape
    limit = radius - np.hypot(1 / (rows - 1), 1 / (columns - 1))
    points = points * (limit / np.maximum(np.abs(points), limit)) + 1 + 1j
    row, column = np.rint(points.imag * (rows - 1) / 2), np.rint(points.real * (columns - 1) / 2)
    return Resampler.from_taps(row * columns + column, np.full(row.shape, 1 / len(row)))


def nearest_pixels(points: np.ndarray, shape: tuple[int, ...], radius: float = 1.0) -> Resampler:
    """The pixel within `radius` that is nearest to each point."""
    return pixel_means(np.stack([points] * 4), shape, radius)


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

    def to_points(self, points: np.ndarray) -> Resampler:
        """Interpolate functions on this grid at any points; they are zero beyond its radius."""
        radii = np.abs(points) / self.radius
        angle, ring = np.angle(points) * self.angles / (2 * np.pi), radii * (self.rings - 1)
        before, inner = np.floor(angle), np.minimum(np.floor(ring), self.rings - 2)
        along, outward = np.minimum(angle - before, 1 - 1e-9), ring - inner
        sources = [
            (before + i) % self.angles * self.rings + inner + j for i in (0, 1) for j in (0, 1)
        ]
        weights = [a * b * (radii < 1) for a in (1 - along, along) for b in (1 - outward, outward)]
        return Resampler.from_taps(np.stack(sources), np.stack(weights))


@lru_cache(16)
def to_pixels(grid: PolarGrid, pixels: int) -> Resampler:
    """Interpolates functions on a polar grid at the pixels of a square image."""
    return grid.to_points(pixel_points(pixels))

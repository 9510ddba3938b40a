"""Volumes over [-1, 1]³, of shape (slices, rows, columns) along z, y and x."""

from functools import lru_cache

import numpy as np

from calderon.geometry.grids import distances, pixel_axis

VOXELS, MAX_VOXELS = 64, 256


@lru_cache(4)
def voxel_radii(pixels: int) -> np.ndarray:
    """The distance of each voxel from the centre."""
    radii = distances((pixels,) * 3).astype(np.float32)
    radii.flags.writeable = False
    return radii


def voxel_points(pixels: int) -> np.ndarray:
    """x, y and z of each voxel, shape (slices, rows, columns, 3)."""
    return np.stack(np.meshgrid(*[pixel_axis(pixels)] * 3, indexing="ij")[::-1], -1)


def nearest_voxels(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The flat index of the ball's voxel, or the disk's pixel, nearest each point (..., d)."""
    steps = np.array(shape[::-1], points.dtype) - 1
    limit = 1 - np.linalg.norm(1 / steps)  # Within this radius, rounding cannot leave the body.
    lengths = np.sqrt(np.einsum("...i,...i", points, points))[..., None]
    index = np.rint((points * (limit / np.maximum(lengths, limit)) + 1) * (steps / 2))
    return index.astype(np.int64) @ np.cumprod([1, *shape[:0:-1]])


def random_rotation(rng: np.random.Generator) -> np.ndarray:
    """A uniformly random orthogonal matrix; half of them also mirror."""
    rotation, triangle = np.linalg.qr(rng.standard_normal((3, 3)))
    return rotation * np.sign(triangle.diagonal())

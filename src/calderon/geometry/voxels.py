"""Volumes over [-1, 1]³, of shape (slices, rows, columns) along z, y and x."""

from functools import lru_cache, reduce
from itertools import product

import numpy as np

VOXELS, MAX_VOXELS = 64, 256


@lru_cache(4)
def voxel_radii(pixels: int) -> np.ndarray:
    """The distance of each voxel from the centre."""
    radii = reduce(np.hypot.outer, [np.linspace(-1, 1, pixels)] * 3).astype(np.float32)
    radii.flags.writeable = False
    return radii


def voxel_points(pixels: int) -> np.ndarray:
    """x, y and z of each voxel, shape (slices, rows, columns, 3)."""
    return np.stack(np.meshgrid(*[np.linspace(-1, 1, pixels)] * 3, indexing="ij")[::-1], -1)


def nearest_voxels(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The flat index of the voxel in the unit ball that is nearest to each point (..., 3)."""
    steps = np.array(shape[::-1], np.float32) - 1
    limit = 1 - np.linalg.norm(1 / steps)
    lengths = np.sqrt(np.einsum("...i,...i", points, points))[..., None]
    index = np.rint((points * (limit / np.maximum(lengths, limit)) + 1) * (steps / 2))
    return index.astype(np.int64) @ [1, shape[2], shape[1] * shape[2]]


def interpolate(volume: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Trilinearly, at points (n, 3) of the cube."""
    steps = np.array(volume.shape, np.float32)[:, None] - 1
    places = ((points.T[::-1] + 1) * (steps / 2)).clip(0, steps - 1e-3)
    lowest, strides = np.floor(places), np.array([volume[0].size, volume.shape[2], 1])
    first = strides @ lowest.astype(np.int64)
    values = volume.take(first + (list(product((0, 1), repeat=3)) @ strides)[:, None])
    for share in places - lowest:
        below, above = np.split(values, 2)
        values = below + share * (above - below)
    return values[0]


def random_rotation(rng: np.random.Generator) -> np.ndarray:
    """A uniformly random orthogonal matrix; half of them also mirror."""
    rotation, triangle = np.linalg.qr(rng.standard_normal((3, 3)))
    return rotation * np.sign(triangle.diagonal())

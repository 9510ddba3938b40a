"""The unit ball in hexahedra: a rounded cube, wrapped in shells that become spheres."""

from itertools import product

import numpy as np

_CORE_RADIUS = 0.42


def corners(dimension: int) -> np.ndarray:
    """The corners of a unit cube, in the order in which a cell lists its nodes."""
    return np.array(list(product((0, 1), repeat=dimension)))


def shape_functions(steps: np.ndarray, dimension: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """Multilinear functions on (-1, 1)^d, on the grid that has `steps` along each axis.

    Returns:
        Values (points, corners) and gradients (points, dimension, corners).
    """
    signs = 2 * corners(dimension) - 1
    factors = (1 + np.array(list(product(steps, repeat=dimension)))[:, None] * signs) / 2
    values = factors.prod(2)
    return values, (values[..., None] / factors * signs / 2).mT


def _cells(numbers: np.ndarray, dimension: int) -> np.ndarray:
    """The cells of grids whose nodes are numbered along the last axes."""
    windows = np.lib.stride_tricks.sliding_window_view(
        numbers, (1,) * (numbers.ndim - dimension) + (2,) * dimension
    )
    return windows.reshape(-1, 2**dimension)


def ball_hexahedra(grid: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes, hexahedra and the surface's quadrilaterals, with about `grid` cells on a diameter.

    The surface's nodes lie just outside the sphere, so that the volume is the ball's.
    """
    side = 2 * round(grid / 5)
    shells, axis = (grid - side) // 2, np.linspace(-1, 1, side + 1)
    cube = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), -1).reshape(-1, 3)
    depth, directions = np.abs(cube).max(1, keepdims=True), np.tan(cube * np.pi / 4)
    directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-12)
    roundness = 0.6 * depth**2
    core = _CORE_RADIUS * ((1 - roundness) * 0.85 * cube + roundness * depth * directions)
    skin, outward = np.flatnonzero(depth == 1), np.linspace(0, 1, shells + 1)[1:, None, None]
    nodes = np.r_[core, ((1 - outward) * core[skin] + outward * directions[skin]).reshape(-1, 3)]

    numbers = np.arange(len(cube)).reshape((side + 1,) * 3)
    quads = _cells(np.concatenate([np.moveaxis(numbers, a, 0)[[0, -1]] for a in range(3)]), 2)
    starts = len(cube) + len(skin) * np.arange(shells)[:, None, None]
    layers = np.r_[quads[None], starts + np.searchsorted(skin, quads)]
    wrapping = np.concatenate([layers[:-1], layers[1:]], 2).reshape(-1, 8)

    values, gradients = shape_functions(np.array([-1, 1]) / 3**0.5, 2)
    surface = nodes[layers[-1]]
    frames = np.concatenate([(values @ surface)[:, :, None], gradients @ surface[:, None]], 2)
    nodes *= (4 * np.pi / np.abs(np.linalg.det(frames)).sum()) ** (1 / 3)
    return nodes, np.r_[_cells(numbers, 3), wrapping], layers[-1]

"""The regular grid that holds the unknown log conductivity, whatever the mesh.

On it priors, blurs and interpolation are one small matrix for each axis, in any dimension. The
mesh is then free to be as fine as the physics needs.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import product
from math import gamma

import numpy as np
from scipy import sparse

_NODES = {2: 44**2, 3: 18**3}
_MOST_SAMPLES = 16  # Points for each corner of a cell, at which its mean is taken.
_AT_THE_BOUNDARY = 0.5  # How much priors let the body vary there, beside its inside.


def along(values: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Apply a matrix (new, old) to each axis of flat fields (count, nodes), the slowest first."""
    count, (*slow, last) = len(values), matrices
    values, after = values.reshape(-1, last.shape[1]) @ last.T, len(last)
    for matrix in reversed(slow):
        values, after = matrix @ values.reshape(-1, matrix.shape[1], after), after * len(matrix)
    return values.reshape(count, -1)


def hats(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Linear interpolation from evenly spaced knots, constant beyond them; (points, knots)."""
    apart = points.clip(knots[0], knots[-1])[:, None] - knots
    return np.maximum(1 - np.abs(apart / (knots[1] - knots[0])), 0).astype(np.float32)


def interpolation(points: np.ndarray, axes: Sequence[np.ndarray]) -> sparse.csr_array:
    """Multilinear interpolation at points (count, d) from the grid of `axes`, x first."""
    columns, weights, stride = np.zeros((1, len(points)), np.int32), np.ones((1, len(points))), 1
    for coordinate, knots in zip(points.T, axes, strict=True):
        place = ((coordinate - knots[0]) / (knots[1] - knots[0])).clip(0, len(knots) - 1 - 1e-9)
        before = place.astype(np.int32)
        columns = np.r_[columns + before * stride, columns + (before + 1) * stride]
        weights = np.r_[weights * (1 + before - place), weights * (place - before)]
        stride *= len(knots)
    starts = np.arange(len(points) + 1, dtype=np.int32) * len(columns)
    return sparse.csr_array((weights.T.ravel(), columns.T.ravel(), starts), (len(points), stride))


@cache
def _blends(corners: int) -> np.ndarray:
    """Weights of a cell's corners for points spread over it; each run of `corners` is centred."""
    spread = np.random.default_rng(0).dirichlet(np.ones(corners), _MOST_SAMPLES)
    spread[0] = (1 + corners * np.eye(corners)[0]) / (2 * corners)
    return np.array([np.roll(row, turn) for row, turn in product(spread, range(corners))])


class Lattice:
    """Evenly spaced nodes over the box round a mesh, and never much finer than the mesh.

    Args:
        corners: Of each cell, shape (cells, corners, d).
        volumes: Of each cell.

    Attributes:
        axes: The nodes' x, y and z. Flat fields run over x fastest, as images do.
        radius: Of the disk or ball as large as the body: the scale of all lengths.
        to_cells: Nodes → the mean over each cell, sparse.
    """

    def __init__(self, corners: np.ndarray, volumes: np.ndarray) -> None:
        self._corners, self.volumes, self.dimension = corners, volumes, corners.shape[2]
        d, points = self.dimension, corners.reshape(-1, self.dimension).T.copy()
        low, high = points.min(1), points.max(1)
        count = min(_NODES[d], max(len(volumes), 4**d))
        self.spacing = float(np.prod(high - low) / count) ** (1 / d)
        self.radius = float(volumes.sum() * gamma(d / 2 + 1) / np.pi ** (d / 2)) ** (1 / d)
        sizes = np.ceil((high - low) / self.spacing - 1e-6).astype(int) + 1
        self.axes = tuple(
            middle + self.spacing * (np.arange(size) - (size - 1) / 2)
            for middle, size in zip((low + high) / 2, sizes, strict=True)
        )
        self.shape, self.size = tuple(sizes[::-1].tolist()), int(sizes.prod())
        self.to_cells = self.cell_means(self.axes)

    def cell_means(self, axes: Sequence[np.ndarray]) -> sparse.csr_array:
        """From the grid of `axes` to the cells, sampled the more the larger they are."""
        corners = self._corners.shape[1]
        spanned = self.volumes / np.prod([axis[1] - axis[0] for axis in axes])
        runs = np.rint(2.5 * spanned / corners).clip(0, _MOST_SAMPLES).astype(int)
        counts = np.maximum(runs * corners, 1)
        starts = np.r_[0, np.cumsum(counts)]
        cell = np.repeat(np.arange(len(counts)), counts)
        blends = np.r_[np.full((1, corners), 1 / corners), _blends(corners)]
        blend = blends[np.arange(len(cell)) - starts[cell] + (runs > 0)[cell]]
        taps = interpolation(np.einsum("sc,scd->sd", blend, self._corners[cell]), axes)
        each = 2**self.dimension
        parts = taps.data / counts[cell].repeat(each), taps.indices, starts * each
        means = sparse.csr_array(parts, (len(counts), taps.shape[1]))
        means.sum_duplicates()
        return means

    @cached_property
    def cover(self) -> np.ndarray:
        """How much of each node's neighbourhood lies in the body, from 0 to about 1."""
        return self.volumes @ self.to_cells / self.spacing**self.dimension

    def blur(self, width: float) -> list[np.ndarray]:
        """A Gaussian of standard deviation `width` radii, for `along`."""
        scale = width * self.radius
        height = 1 / np.exp(-((np.arange(-99, 100) * self.spacing / scale) ** 2) / 2).sum()
        bells = (np.exp(-(((axis[:, None] - axis) / scale) ** 2) / 2) for axis in self.axes[::-1])
        return [(height * bell).astype(np.float32) for bell in bells]

    @cached_property
    def depth(self) -> np.ndarray:
        """0 at the boundary and beyond it, and nearly 1 from a fifth of the radius inwards."""
        return (2 * along(self.cover[None].astype(np.float32), self.blur(0.1))[0] - 1).clip(0, 1)

    @cached_property
    def leeway(self) -> np.ndarray:
        """How much priors let each node vary: less near the boundary, where model errors gather."""
        return _AT_THE_BOUNDARY + (1 - _AT_THE_BOUNDARY) * self.depth

    @cached_property
    def rim(self) -> np.ndarray:
        """The nodes of the body's outer layer, where its background is read."""
        inside = self.cover > 0.5 * min(self.cover.max(), 1)
        return np.flatnonzero(inside & (self.depth <= np.quantile(self.depth[inside], 0.35)))

    def to_pixels(self, axes: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Interpolation to the pixels at `axes`, x first, for `along`."""
        return [hats(*pair) for pair in zip(axes[::-1], self.axes[::-1], strict=True)]

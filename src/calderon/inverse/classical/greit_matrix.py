"""GREIT's matrix: the one that best turns the data of small targets into their desired images.

    R = D W Yᵀ (Y W Yᵀ + λ I)⁻¹

Column k of Y is the data of a small target at r_k, and column k of D its desired image, a disk with
a soft edge: 1 / (1 + exp((|r - r_k| - radius) / edge)). W weighs the targets. λ is set by the
noise figure, the data's ratio of signal to noise over the image's:

    NF = (mean |y| / rms of the noise in y) / (mean |R y| / rms of the noise in R y),

for a small target y at the centre, and white noise.

References:
    Adler et al. (2009), "GREIT: a unified approach to 2D linear EIT reconstruction of lung images".
    Grychtol, Müller and Adler (2016), "3D EIT image reconstruction with GREIT", for the soft edge.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from calderon.inverse.classical.lattice import Lattice

_RADIUS, _EDGE = 0.25, 0.04  # In radii of the body, as the stored matrix of 2009 draws them.
_CENTRE = 0.05  # The radius of the target that the noise figure is taken on.
_WEIGHTS = np.geomspace(1, 1e-6, 31)
"""The λ that are tried, over the greatest eigenvalue. Less draws the error of linearising."""


@lru_cache(2)
def _targets(lattice: Lattice) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The nodes that hold targets, their weights, their desired images and the central one."""
    grids = np.meshgrid(*lattice.axes[::-1], indexing="ij")
    points = np.stack(grids, -1).reshape(lattice.size, -1)
    points = (points - np.average(points, 0, lattice.cover)) / lattice.radius
    nodes = np.flatnonzero(lattice.cover > 0.5 * min(lattice.cover.max(), 1))
    points, radii = points.astype(np.float32), np.linalg.norm(points[nodes], axis=1)
    # As many lie at each distance from the centre, and none touches the wall.
    weights = lattice.depth[nodes].clip(0.01) / np.hypot(radii, _CENTRE) ** (lattice.dimension - 1)
    squares = np.square(points).sum(1)
    apart = np.sqrt((squares[:, None] + squares[nodes] - 2 * points @ points[nodes].T).clip(0))
    return nodes, weights, expit((_RADIUS - apart) / _EDGE), radii <= radii.min() + _CENTRE


def _orthonormal(expansion: np.ndarray) -> tuple[Any, Any]:
    """Its factors Q and R, which are sparse and plain where each value repeats one pair."""
    if np.count_nonzero(expansion, axis=1).max() > 1:
        return np.linalg.qr(expansion)
    used = np.flatnonzero(lengths := np.linalg.norm(expansion, axis=0))
    units = sparse.csr_array(expansion)[:, used] / lengths[used]
    return units.tocsr(), sparse.diags_array(lengths, format="csr")[used]


class GreitMatrix:
    """Changes of the data → fields on the lattice, in which an even change of 1 has the mean 1.

    Args:
        slopes: Of the independent pairs by each node's relative change, shape (pairs, nodes).
        expansion: Pairs → data whose noise is white, shape (values, pairs).
        even: The pairs' slopes by a change of the whole body.
        regularisation: A factor on the λ that gives the noise figure.

    Attributes:
        noise_figure: Before `regularisation`. It is that asked for, or else the nearest there is.
    """

    def __init__(
        self,
        lattice: Lattice,
        slopes: np.ndarray,
        expansion: np.ndarray,
        even: np.ndarray,
        *,
        noise_figure: float,
        regularisation: float,
    ) -> None:
        nodes, weights, desired, central = _targets(lattice)
        basis, triangle = _orthonormal(expansion)
        data = triangle @ (slopes[:, nodes] / lattice.cover[nodes])
        powers, modes = np.linalg.eigh((data * weights) @ data.T)
        powers, data, basis = powers.clip(0) / powers[-1], modes.T @ data, basis @ modes
        data /= np.abs(data).max()
        images, target = desired @ (data * weights).T.astype(np.float32), data[:, central].mean(1)

        gains, area = 1 / (powers + _WEIGHTS[:, None]), lattice.cover / lattice.cover.sum()
        signals = np.abs((gains * target) @ images.T) @ area
        noises = np.sqrt(gains**2 @ (area @ np.square(images)))
        figures = np.abs(basis @ target).mean() * noises / signals
        # Past its least, the figure rises again as the image loses the centre.
        rising = np.maximum.accumulate(figures[(least := figures.argmin()) :])
        weight = np.exp(np.interp(np.log(noise_figure), np.log(rising), np.log(_WEIGHTS[least:])))
        self.noise_figure = float(np.clip(noise_figure, rising[0], rising[-1]))

        basis /= powers + regularisation * weight
        mean = area @ images @ (basis.T @ (expansion @ even))
        self._basis, self._images = basis, (images / mean).T.astype(np.float32)

    def __call__(self, changes: np.ndarray) -> np.ndarray:
        """(frames, values) → (frames, nodes)."""
        return (changes @ self._basis).astype(np.float32) @ self._images

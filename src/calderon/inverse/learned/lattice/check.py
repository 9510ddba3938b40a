"""How well the images of a lattice operator explain their frames, by the solver on a mesh."""

import numpy as np

from calderon.inverse.cells import cell_conductivities, water_shares
from calderon.inverse.learned.lattice.decoder import LatticeDecoder
from calderon.inverse.learned.lattice.encoder import LatticeEncoder, Sensitivity
from calderon.inverse.learned.lattice.network import Belief
from calderon.inverse.misfit import misfit

_EDGE_SLIP = 0.2  # Of the nodes' spacing: about what edges are off by, on bodies that it knows.


def _halved(axis: np.ndarray) -> np.ndarray:
    return np.linspace(axis[0], axis[-1], 2 * len(axis) - 1)


def _edge_allowance(contrasts: np.ndarray) -> np.ndarray:
    """The share by which images' signals would change if all their edges moved by `_EDGE_SLIP`."""
    axes = tuple(range(1, contrasts.ndim))
    steps = sum(np.abs(np.diff(contrasts, axis=axis)).sum(axes) for axis in axes)
    # An edge's steps are half as long again as it is, and two pixels make one spacing.
    return (2 * _EDGE_SLIP * steps / 1.5 / (np.abs(contrasts).sum(axes) + 1e-6)).clip(max=0.25)


class LatticeCheck:
    """Simulates the images of beliefs, drawn twice as finely as the lattice."""

    def __init__(self, seen: Sensitivity) -> None:
        axes, self._problem = tuple(map(_halved, seen.nodes.axes)), seen.problem
        self._shape = tuple(map(len, axes[::-1]))
        self._decoder = LatticeDecoder(seen.nodes.to_pixels(axes), np.ones(self._shape, bool))
        self._means = seen.problem.lattice.cell_means(axes).astype(np.float32)

    def __call__(
        self, encode: LatticeEncoder, belief: Belief, departures: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        """The misfit of each frame, whose noise has the variance `noise`."""
        whitening, errors = encode.whitening, self._problem.errors
        shares = water_shares(self._decoder.median(belief))
        pairs = self._problem.simulate(cell_conductivities((self._means @ shares.T).T))
        simulated = whitening.simulated(pairs / whitening.levels(pairs, departures[None])[:, None])
        both = encode.whitened(np.array([departures - simulated[0], departures]))
        residual, signal = np.vecdot(both, both) / both.shape[2]
        edges = _edge_allowance(shares.reshape(-1, *self._shape) - 0.5)
        tolerance = np.hypot(np.hypot(errors.tolerance, errors.model_error), edges)
        return misfit(residual, signal, noise, tolerance)

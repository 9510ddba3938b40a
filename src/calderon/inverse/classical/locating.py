"""Finding where a mesh's electrodes really are, from a reference.

An electrode that is off by a hundredth of the radius changes its neighbours' values by a tenth, but
hardly changes what an object does to them. Taken for gains, such errors would spoil every image.
"""

import numpy as np

from calderon.geometry.mesh import ElectrodeMesh

_SLIP = 0.02  # How far an electrode usually is from its stated place, in radii.
_LEAST_ERROR, _ROUNDS = 0.003, 4  # Of each value, which no mesh gets more nearly right.


def sliding_ways(mesh: ElectrodeMesh) -> np.ndarray:
    """For each electrode, the projection onto the directions that it spans: none for a point."""
    leeways = []
    for facets in mesh.electrodes:
        points = mesh.nodes[np.unique(facets)]
        squares, ways = np.linalg.eigh(np.cov(points.T, bias=True))
        leeways.append(ways * (squares > 0.04 * squares[-1]) @ ways.T)
    return np.array(leeways)


def slips(
    mesh: ElectrodeMesh, radius: float, residual: np.ndarray, moves: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """The posterior mean of each electrode's displacement, shape (electrodes, d).

    What no displacement explains counts as noise, so a chest's reference hardly moves them.

    Args:
        residual: The reference less the model, relative to each value's size.
        moves: Its slopes by the displacements, shape (d, values, electrodes).
        others: What else may move it, times its standard deviation; shape (values, count).
    """
    leeways = _SLIP * radius * sliding_ways(mesh)
    columns = np.c_[np.einsum("dve,edw->vew", moves, leeways).reshape(len(residual), -1), others]
    squares, ways = np.linalg.eigh(columns.T @ columns)
    seen, noise = residual @ columns @ ways, np.square(residual).mean() + _LEAST_ERROR**2
    for _ in range(_ROUNDS):
        sizes = ways @ (seen / (squares + noise))
        freedom = max(len(residual) - (squares / (squares + noise)).sum(), 1)
        noise = np.square(residual - columns @ sizes).sum() / freedom + _LEAST_ERROR**2
    return np.einsum("edw,ew->ed", leeways, sizes[: leeways[..., 0].size].reshape(len(leeways), -1))

"""A flat body drawn out into a tall one, with its electrodes round the middle.

The conductivity does not vary with the height z, so the potential is Σ u_m(x, y) cos(k_m z), and

    -∇·(γ ∇u_m) + k_m² γ u_m = 0,    k_m = m π / H,

are flat problems, for a body from -H to H. Each electrode spreads its current evenly.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from calderon.geometry.mesh import ElectrodeMesh, simplex_mesh, simplex_sizes

_MODES = 16  # Mode m fades within H / mπ of the wall.


def _spreads(mesh: ElectrodeMesh) -> np.ndarray:
    """Each node's share in each electrode, shape (nodes, electrodes)."""
    shares = np.zeros((len(mesh.nodes), len(mesh.electrodes)))
    for own, facets in zip(shares.T, mesh.electrodes, strict=True):
        np.add.at(own, facets, simplex_sizes(mesh.nodes, facets)[:, None] if facets.size > 1 else 1)
    return shares / shares.sum(0)


def belt_fields(
    mesh: ElectrodeMesh, conductivity: np.ndarray, half_height: float, belt: float
) -> tuple[np.ndarray, np.ndarray]:
    """Z, and the potential's gradient in the electrodes' plane under each one's unit current.

    Both hold for currents that sum to zero.

    Args:
        conductivity: Of each triangle.
        half_height: H.
        belt: The electrodes' height.

    Returns:
        Shapes (electrodes, electrodes) and (cells, 2, electrodes).
    """
    cells, spreads = mesh.cells, _spreads(mesh)
    stiffness = simplex_mesh(mesh.nodes, cells).assembled(conductivity)
    mass = np.bincount(cells.ravel(), (conductivity * mesh.volumes / 3).repeat(3))
    impedance, potentials = 0, 0
    for mode in range(_MODES):
        # The mean over the height is fixed only up to a constant, so one node is grounded.
        ground = (np.arange(len(mass)) == 0) * conductivity[0] * (mode == 0)
        system = stiffness + sparse.diags_array((mode * np.pi / half_height) ** 2 * mass + ground)
        covered = np.sinc(mode * belt / (2 * half_height))
        own = splu(system.tocsc(), "MMD_AT_PLUS_A").solve(spreads) * covered / half_height
        own /= 1 if mode else 2
        impedance, potentials = impedance + covered * spreads.T @ own, potentials + own
    corners, values = mesh.nodes[cells], np.asarray(potentials)[cells]
    sides, rises = corners[:, 1:] - corners[:, :1], values[:, 1:] - values[:, :1]
    return np.asarray(impedance), np.linalg.solve(sides, rises)

"""Two maps of a flat body onto the unit disk, both harmonic, from one factorisation.

The conformal map leaves the conductivity equation as it is, so the body is a disk with other
electrodes. The even map keeps distances along the rim, so it carries a disk's prior into the body.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from calderon.geometry import polygon
from calderon.geometry.body import Outline
from calderon.geometry.cells import flat_mesh
from calderon.geometry.instrument import Electrodes
from calderon.geometry.mesh import ElectrodeMesh, simplex_mesh

_CELLS = 10_000
_LEAST_ANGLE = 1e-10  # Of a side of the rim. The end of a long arm would have less than rounding.


@dataclass(frozen=True, kw_only=True, eq=False)
class DiskMap:
    """Where the two maps take a body.

    Attributes:
        mesh: A mesh of the body.
        conformal, even: x + iy in the disk of each of its nodes, under each map.
        electrodes: The body's electrodes under the conformal map.
    """

    mesh: ElectrodeMesh
    conformal: np.ndarray
    even: np.ndarray
    electrodes: Electrodes


@lru_cache(4)
def disk_map(body: Outline) -> DiskMap:
    """The maps that turn the body least, with the disk's centre where the body is thickest."""
    mesh, rim = flat_mesh(body, _CELLS)
    laplacian = simplex_mesh(mesh.nodes, mesh.cells).assembled()
    points = mesh.nodes @ np.array([1, 1j])
    inner = sparse.linalg.splu(laplacian[rim:, rim:].tocsc(), "MMD_AT_PLUS_A")
    coupling = laplacian[rim:, :rim]
    areas = np.bincount(mesh.cells.ravel(), np.repeat(mesh.volumes / 3, 3))
    depth = inner.solve(areas[rim:])
    # Along a ridge of nearly equal depth, take the place nearest the centroid.
    off_centre = np.abs(points[rim:] - polygon.centroid(body.points))
    centre = np.where(depth > 0.9 * depth.max(), off_centre, np.inf).argmin()

    def extended(sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The map under which each side of the rim spans this share of the circle; its angles."""
        angles = 2 * np.pi * (np.cumsum(sides) - sides) / sides.sum()
        solved = inner.solve(-coupling @ np.c_[np.cos(angles), np.sin(angles)])
        mapped = np.r_[np.exp(1j * angles), solved @ np.array([1, 1j])]
        turn = np.angle(areas @ ((points - points[rim + centre]) * mapped.conj()))
        return mapped * np.exp(1j * turn), angles + turn

    # An arc's angle on the disk is the share of a current from the centre that leaves through it.
    leaving = -coupling.T @ inner.solve(1.0 * (np.arange(len(depth)) == centre))
    lengths = np.abs(np.roll(points[:rim], -1) - points[:rim])
    density = leaving / (lengths + np.roll(lengths, 1))
    shares = np.maximum(lengths * (density + np.roll(density, -1)), _LEAST_ANGLE)
    conformal, angles = extended(shares)
    widths = np.array([shares[sides[:, 0]].sum() for sides in mesh.electrodes])
    widths *= 2 * np.pi / shares.sum()
    starts = [np.setdiff1d(*sides.T)[0] for sides in mesh.electrodes]
    return DiskMap(
        mesh=mesh,
        conformal=conformal,
        even=extended(lengths)[0],
        electrodes=Electrodes(centres=angles[starts] + widths / 2, widths=widths),
    )

"""Meshes as plain arrays, and the conformal square that stands in for the disk."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import factorial

import numpy as np
from scipy import sparse
from scipy.special import ellipj, ellipk

from calderon.runtime.errors import InputError

MAX_CELLS = 4_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Mesh:
    """Cells of one kind, in any dimension, with their stiffness at conductivity 1.

    Attributes:
        nodes: Coordinates, shape (nodes, dimension).
        cells: Node numbers from 0, shape (cells, corners).
        stiffness: ∫ ∇φ_a·∇φ_b over each cell, shape (cells, corners, corners); rows sum to 0.
    """

    nodes: np.ndarray
    cells: np.ndarray
    stiffness: np.ndarray

    def assembled(self, conductivity: np.ndarray | float = 1.0) -> sparse.csr_array:
        """The stiffness matrix K of the whole mesh, for one conductivity or one in each cell."""
        corners = self.cells.shape[1]
        entries = np.reshape(conductivity, (-1, 1, 1)) * self.stiffness
        places = self.cells.repeat(corners, 1).ravel(), np.tile(self.cells, corners).ravel()
        return sparse.csr_array((entries.ravel(), places))


@dataclass(frozen=True, eq=False)
class ElectrodeMesh:
    """Triangles or tetrahedra, and the parts of their boundary that electrodes cover.

    Attributes:
        nodes: Coordinates, shape (nodes, dimension).
        cells: Node numbers from 0, shape (cells, dimension + 1).
        electrodes: For each, the node numbers of its facets, shape (facets, dimension); or of its
            one node, shape (1, 1), for a point electrode.
    """

    nodes: np.ndarray
    cells: np.ndarray
    electrodes: tuple[np.ndarray, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "nodes", np.asarray(self.nodes, float))
        object.__setattr__(self, "cells", np.asarray(self.cells, np.int64))
        facets = tuple(np.asarray(facets, np.int64) for facets in self.electrodes)
        object.__setattr__(self, "electrodes", facets)

    @property
    def dimension(self) -> int:
        return self.nodes.shape[1]

    @cached_property
    def centres(self) -> np.ndarray:
        """The centroid of each cell, shape (cells, dimension)."""
        return self.nodes[self.cells].mean(1)

    @cached_property
    def volumes(self) -> np.ndarray:
        """The volume of each cell; its area in two dimensions."""
        return simplex_sizes(self.nodes, self.cells)

    @cached_property
    def cell_at(self) -> np.ndarray:
        """For each node, one of the cells that have it as a corner."""
        cell_at = np.empty(len(self.nodes), int)
        cell_at[self.cells] = np.arange(len(self.cells))[:, None]
        return cell_at

    @cached_property
    def electrode_centres(self) -> np.ndarray:
        """Shape (electrodes, dimension)."""
        return np.array([self.nodes[facets].mean((0, 1)) for facets in self.electrodes])

    def slipped(self, slips: np.ndarray) -> "ElectrodeMesh":
        """With each electrode displaced, and the nodes round it drawn along.

        None goes farther than an eighth of the way to its neighbour, so that no cell folds.
        """
        centres, nodes = self.electrode_centres, self.nodes.copy()
        gaps = np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1]
        for centre, gap, slip in zip(centres, gaps, slips, strict=True):
            squares = np.square(self.nodes - centre).sum(1) / (0.55 * gap) ** 2
            near = np.flatnonzero(squares < 3)
            nodes[near] += np.outer(np.exp(-np.square(squares[near])), slip.clip(-gap / 8, gap / 8))
        return replace(self, nodes=nodes)


def connected_parts(pairs: np.ndarray, count: int) -> np.ndarray:
    """A label from 0 for each of `count` things, the same for those that `pairs` (n, 2) link."""
    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    return sparse.csgraph.connected_components(links, directed=False)[1]


def simplex_sizes(nodes: np.ndarray, simplices: np.ndarray) -> np.ndarray:
    """Lengths of segments, areas of triangles or volumes of tetrahedra; 1 for points."""
    edges = nodes[simplices[:, 1:]] - nodes[simplices[:, :1]]
    rank, dimension = edges.shape[1:]
    if rank == dimension:
        return np.abs((_cofactors(edges)[:, 0] * edges[:, 0]).sum(1)) / factorial(rank)
    return np.sqrt(np.abs(np.linalg.det(edges @ edges.mT))) / factorial(rank)


def _cofactors(edges: np.ndarray) -> np.ndarray:
    """The cofactors of many 2 × 2 or 3 × 3 matrices, written out since LAPACK is slow on them."""
    if edges.shape[1] == 2:
        return edges[:, ::-1, ::-1] * [[1, -1], [-1, 1]]
    return np.cross(np.roll(edges, -1, 1), np.roll(edges, -2, 1))


def simplex_mesh(nodes: np.ndarray, cells: np.ndarray) -> Mesh:
    """Linear elements on triangles or tetrahedra."""
    edges = nodes[cells[:, 1:]] - nodes[cells[:, :1]]
    normals = _cofactors(edges)
    spans = np.abs(np.einsum("cx,cx->c", normals[:, 0], edges[:, 0]))
    if not (spans > 0).all():
        flat = int((spans > 0).argmin())
        raise InputError(
            f"Cell {flat} (counted from 0), on nodes {cells[flat].tolist()}, has no size. "
            "Take it out of the mesh, or move its nodes apart."
        )
    normals = np.concatenate([-np.einsum("cax->cx", normals)[:, None], normals], axis=1)
    scaled = np.divide(normals.mT, spans[:, None, None] * factorial(nodes.shape[1]), order="C")
    return Mesh(nodes=nodes, cells=cells, stiffness=normals @ scaled)


def square_mesh(size: int) -> tuple[Mesh, np.ndarray]:
    """[-1, 1]² in size × size cells, row by row, and its rim's nodes in anticlockwise order."""
    axis = np.linspace(-1, 1, size + 1)
    node = np.arange((size + 1) ** 2).reshape(size + 1, size + 1)
    cells = np.stack([node[:-1, :-1], node[:-1, 1:], node[1:, 1:], node[1:, :-1]], -1)
    # Halfway between bilinear and five-point elements, the leading error has no direction.
    first_row = (np.array([4, -1, -2, -1]) / 6 + np.array([2, -1, 0, -1]) / 2) / 2
    local = np.stack([np.roll(first_row, shift) for shift in range(4)])
    mesh = Mesh(
        nodes=np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2),
        cells=cells.reshape(-1, 4),
        stiffness=np.broadcast_to(local, (size * size, 4, 4)),
    )
    return mesh, np.r_[node[0, :-1], node[:-1, -1], node[-1, :0:-1], node[:0:-1, 0]]


def square_to_disk(points: np.ndarray) -> np.ndarray:
    """The conformal map of [-1, 1]² onto the unit disk, on complex points x + iy.

    It is (1 - i)/2 · sd(K (1 + i) z/2), with Jacobi's sd = sn/dn and K at the parameter 1/2.

    Example:
        >>> square_to_disk(np.array([0, 1, 1j])).round(9) + 0
        array([0.+0.j, 1.+0.j, 0.+1.j])
    """
    argument = ellipk(0.5) * points * (1 + 1j) / 2
    sn, cn, dn, _ = ellipj(argument.real, 0.5)
    sn_i, cn_i, dn_i, _ = ellipj(argument.imag, 0.5)
    numerator = sn * dn_i + 1j * cn * dn * sn_i * cn_i
    return numerator / (dn * cn_i * dn_i - 0.5j * sn * cn * sn_i) * (1 - 1j) / 2

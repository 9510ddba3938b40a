"""The Neumann-to-Dirichlet matrix of the unit ball."""

import threading
from functools import lru_cache

import numpy as np
import scipy  # It loads ndimage on first use.
from numpy.typing import DTypeLike
from scipy import sparse

from calderon.forward.disk import SINGLE_CONTRAST, check_conductivity
from calderon.forward.schur import SchurSolver
from calderon.geometry.ball_mesh import ball_hexahedra, corners, shape_functions
from calderon.geometry.grids import in_disk
from calderon.geometry.harmonics import harmonics, sphere_grid, unit_ball_ntd
from calderon.geometry.mesh import Mesh
from calderon.geometry.voxels import nearest_voxels
from calderon.runtime.errors import InputError

GRID, DEGREE = 40, 8
MAX_GRID, MAX_DEGREE = 80, 20

_QUADRATURE = np.array([-1, 1]) * 0.5**0.5
"""Between Gauss's points and the corners, where the errors of the high degrees largely cancel."""
_PROBES = 3  # Points along a side of a cell at which the volume is read.
_STEP_SHARE = 1 / 3
"""A probe has at least this share of the resistivity interpolated at its place; by judgement."""
_SINGLE_SPAN = 2e4
"""The greatest conductivity over the least, up to which single precision is used; by judgement."""
_EDGES = np.array(
    [(low, low + (4 >> a)) for a in range(3) for low in np.flatnonzero(corners(3)[:, a] == 0)]
)


def _network(nodes: np.ndarray, cells: np.ndarray) -> tuple[Mesh, sparse.csr_array]:
    """Trilinear elements, each split into a resistor on every edge and a remainder.

    Returns:
        The mesh of all remainders and then all resistors; and the weights (resistors, 12·cells)
        by which the cells round a resistor decide its conductivity.
    """
    gradients = shape_functions(_QUADRATURE)[1]
    jacobians = gradients @ nodes[cells][:, None]
    inverses = np.linalg.inv(jacobians) * np.sqrt(np.abs(np.linalg.det(jacobians)))[..., None, None]
    slopes = (inverses @ gradients).reshape(len(cells), -1, 8)
    shares = np.square(inverses).sum((1, 2)).repeat(4, 1) / 16
    drops = np.eye(8)[_EDGES[:, 0]] - np.eye(8)[_EDGES[:, 1]]
    resistors = drops[:, :, None] * drops[:, None]
    remainders = slopes.mT @ slopes - np.tensordot(shares, resistors, 1)

    keys = np.sort(cells[:, _EDGES], -1).swapaxes(0, 1).reshape(-1, 2) @ [len(nodes), 1]
    _, first, resistor = np.unique(keys, return_index=True, return_inverse=True)
    (edge, owner), totals = np.divmod(first, len(cells)), np.bincount(resistor, shares.T.ravel())
    mesh = Mesh(
        nodes=nodes,
        cells=np.r_[cells, cells[owner]],
        stiffness=np.r_[remainders, resistors[edge] * totals[:, None, None]],
    )
    weights = (shares.T.ravel() / totals[resistor]).astype(np.float32)
    return mesh, sparse.csr_array((weights, (resistor, np.arange(len(keys)))))


def _currents(nodes: np.ndarray, quads: np.ndarray, degree: int) -> np.ndarray:
    """What each harmonic feeds to each node, shape (nodes, harmonics)."""
    values, gradients = shape_functions(_QUADRATURE, 2)
    points, tangents = values @ nodes[quads], gradients @ nodes[quads][:, None]
    normals = np.cross(tangents[:, :, 0], tangents[:, :, 1])
    angles = np.abs((normals * points).sum(-1)) / np.linalg.norm(points, axis=-1) ** 3
    loads = np.zeros((len(nodes), (degree + 1) ** 2))
    np.add.at(loads, quads, values.T @ (harmonics(points, degree, 0) * angles[..., None]))
    return loads[:, 1:] - np.outer(loads[:, 0] / loads[:, 0].sum(), loads[:, 1:].sum(0))


def _along_edges(probes: np.ndarray) -> np.ndarray:
    """Conductivities (probes, probes, probes, cells) → those (12, cells) of each cell's edges.

    Along an edge the probes are in series. Across it, each line of them is shared between two
    edges as a voltage would divide, so that a thin layer stays with the side that it touches.
    """
    resistivity, below = 1 / probes, np.minimum(probes, 1)
    blocking, halves = np.maximum(resistivity, 1), np.tri(_PROBES, dtype=np.float32)
    halves -= np.eye(_PROBES, dtype=np.float32) / 2
    edges = []
    for axis in range(3):
        lines = resistivity.mean(axis)
        first = np.tensordot(halves, lines, 1) / lines.sum(0)
        second = halves @ lines / lines.sum(1, keepdims=True)
        # Current goes round an insulator, so its probes are in parallel before they are in series.
        sections = below.mean(tuple({0, 1, 2} - {axis}))
        detour = (1 / sections).mean(0) * (1 / blocking.mean(axis)).mean((0, 1))
        for near in 1 - first, first:
            weighted = near / lines
            edges += [4 * (weighted * far).mean((0, 1)) / detour for far in (1 - second, second)]
    return np.array(edges)


class BallSolver:
    """R(γ) in the real spherical harmonics of degrees 1 … L.

    As in `DiskSolver`, the mesh's error on the homogeneous body is subtracted.

    Args:
        grid: Cells along a diameter.
        degree: Highest degree L.
        dtype: Precision of the elimination.

    Example:
        >>> BallSolver(12, degree=1)(np.full((1, 8, 8, 8), 2.0))[0].diagonal().round(6)
        array([0.5, 0.5, 0.5])
    """

    def __init__(
        self, grid: int = GRID, degree: int = DEGREE, dtype: DTypeLike = np.float64
    ) -> None:
        check_resolution(grid, degree)
        self.grid, self.degree = grid, degree
        nodes, cells, quads = ball_hexahedra(grid)
        self.mesh, self._to_resistors = _network(nodes, cells)
        self.schur = SchurSolver(self.mesh, _currents(nodes, quads, degree), dtype=dtype)
        uniform = self.schur(np.ones((1, len(self.mesh.cells))))[0]
        self._correction = (unit_ball_ntd(degree) - uniform).astype(dtype)
        values = shape_functions((2 * np.arange(_PROBES) + 1) / _PROBES - 1)[0]
        places = np.tensordot(values.astype(np.float32), nodes.astype(np.float32)[cells.T], 1)
        self._places = places.reshape(-1, 3)
        self._voxels = lru_cache(4)(lambda shape: nearest_voxels(places, shape))

    def _probe(self, volume: np.ndarray) -> np.ndarray:
        """The nearest voxels, with the steps of a strong conductor's surface worn down.

        Left sharp, they would act as a conductor that reaches to their tips.
        """
        probes = volume.take(self._voxels(volume.shape))
        if len(strong := np.flatnonzero(probes > 1 / _STEP_SHARE)):
            resistivity = np.where(in_disk(volume.shape), 1 / np.maximum(volume, 1), 0)
            indices = (self._places[strong, ::-1] + 1) * (np.array(volume.shape) - 1) / 2
            nearby = scipy.ndimage.map_coordinates(resistivity, indices.T, order=1, mode="nearest")
            caps = 1 / (_STEP_SHARE * nearby)
            probes.put(strong, np.minimum(probes.take(strong), caps))
        return probes

    def _on_mesh(self, volume: np.ndarray) -> np.ndarray:
        """The conductivity of each remainder and then of each resistor; see `_network`."""
        probes = self._probe(volume.astype(np.float32))
        edges, mixed = np.tile(probes[0], (12, 1)), (probes != probes[0]).any(0)
        edges[:, mixed] = _along_edges(probes.compress(mixed, 1).reshape(*[_PROBES] * 3, -1))
        # The remainder alone is not positive definite: the resistors must outweigh it.
        remainders = np.minimum(edges.mean(0), 1.2 * edges.min(0))
        return np.r_[remainders, self._to_resistors @ edges.ravel()]

    def __call__(self, volumes: np.ndarray, *, threads: int | None = None) -> np.ndarray:
        """Volumes (samples, slices, rows, columns) over [-1, 1]³ → matrices.

        Voxels outside the ball are not used.
        """
        check_volumes(volumes)
        rims = surface_conductivity(volumes).astype(self.schur.dtype)
        with np.errstate(all="ignore"):
            cells = np.stack([self._on_mesh(v / rim) for v, rim in zip(volumes, rims, strict=True)])
        return (self.schur(cells, threads=threads) + self._correction) / rims[:, None, None]


def check_resolution(grid: int, degree: int) -> None:
    """Refuse a degree or a grid beyond the limits, or a grid too coarse for the degree."""
    if not 1 <= degree <= MAX_DEGREE:
        raise InputError(f"Cannot solve for degree {degree}. Ask for 1 to {MAX_DEGREE}.")
    if not (least := max(8, 2 * degree)) <= grid <= MAX_GRID:
        raise InputError(
            f"A grid of {grid} does not suit degree {degree} in the ball. "
            f"Ask for {least} to {MAX_GRID} cells along a diameter."
        )


def check_volumes(volumes: np.ndarray) -> None:
    """Refuse volumes that are no conductivity somewhere in the ball."""
    check_conductivity(volumes, dimension=3)


@lru_cache(8)
def _surface(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The voxels at the points of a quadrature rule on the sphere, and its weights."""
    points, weights = sphere_grid(12)
    return nearest_voxels(points, shape), weights / weights.sum()


def surface_conductivity(volumes: np.ndarray) -> np.ndarray:
    """The background of each volume: the geometric mean of its conductivity on the surface."""
    voxels, weights = _surface(volumes.shape[1:])
    values = volumes.reshape(len(volumes), -1)[:, voxels].astype(float)
    return values[:, 0] * np.exp((np.log(values / values[:, :1]) * weights).sum(1))


_shared = lru_cache(4)(BallSolver)
_planning = threading.Lock()


def ball_solver(grid: int, degree: int, volumes: np.ndarray | None = None) -> BallSolver:
    """A shared solver: in single precision, unless `volumes` have contrasts too great for it."""
    single = True
    if volumes is not None:
        check_volumes(volumes)
        inside = in_disk(volumes.shape[1:])
        peaks = volumes.max((1, 2, 3), where=inside, initial=0)
        least = volumes.min((1, 2, 3), where=inside, initial=peaks.max())
        single = bool((peaks <= SINGLE_CONTRAST * surface_conductivity(volumes)).all())
        single &= bool((peaks <= _SINGLE_SPAN * least).all())
    with _planning:
        return _shared(grid, degree, np.float32 if single else np.float64)

"""The Neumann-to-Dirichlet (NtD) matrix of the unit disk.

R(γ) takes a current density g on the circle to the voltage u there, where ∇·(γ ∇u) = 0 inside and
γ ∂u/∂n = g. Both have mean zero, and are expanded in the basis of `geometry.fourier`.

References:
    de Hoop, Kovachki, Lassas and Nelsen (arXiv:2511.20361), equations 1.1 and 2.9.
"""

import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from calderon.forward.derivatives import Basis, Fields
from calderon.forward.schur import SchurSolver, check_shape
from calderon.geometry.fourier import arc_means, unit_ntd
from calderon.geometry.grids import Resampler, in_disk, nearest_pixels, pixel_means
from calderon.geometry.mesh import square_mesh, square_to_disk
from calderon.runtime.errors import InputError

MAX_MODES = 512
MAX_GRID = 2048
MIN_PIXELS = 4
CONDUCTIVITY_RANGE = (1e-15, 1e15)
"""Its ends, and their squares, are normal numbers in single precision."""

_SINGLE_GRID, SINGLE_CONTRAST = 128, 200
"""Up to this grid, and this peak conductivity over the rim's, single precision is used.

Chosen so that the paper's 100-fold bodies round less than the grid errs, which a test checks.
"""


@dataclass(frozen=True, kw_only=True, eq=False)
class DiskLinearization:
    """NtD matrices (samples, 2J, 2J), and their derivatives by the conductivity of each cell."""

    matrices: np.ndarray
    _fields: Fields
    _rim: np.ndarray
    _rim_slope: np.ndarray
    _correction: np.ndarray

    def jvp(self, change: np.ndarray) -> np.ndarray:
        """J·v: changes (samples, cells) → changes of the matrices."""
        through_rim = (self._rim_slope * change).sum(1)[:, None, None] * self._correction
        return (self._fields.jvp(change / self._rim) - through_rim) / self._rim[..., None]

    def vjp(self, weights: np.ndarray) -> np.ndarray:
        """Jᵀ·w: the gradient of Σ weights·matrices for each sample, shape (samples, cells)."""
        through_rim = (weights * self._correction).sum((-2, -1))[..., None] * self._rim_slope
        return (self._fields.vjp(weights) / self._rim - through_rim) / self._rim

    def jacobian(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        basis: Basis | None = None,
        currents: np.ndarray | None = None,
    ) -> np.ndarray:
        """Of `matrices[:, rows, columns]`, shape (samples, entries, cells or parameters).

        With `currents` (2J, count), it is of the matrices between those.
        """
        unit = np.eye(len(self._correction)) if currents is None else currents.T
        correction = (unit @ self._correction @ unit.T)[rows, columns].astype(self._rim.dtype)
        slope = self._rim_slope if basis is None else self._rim_slope @ basis
        out = self._fields.jacobian((unit, rows), (unit, columns), basis)
        for sample, rim, along in zip(out, self._rim, slope, strict=True):
            sample /= rim * rim
            near = np.flatnonzero(along)
            sample[:, near] -= np.outer(correction, along[near] / rim)
        return out


class DiskSolver:
    """R(γ) in the Fourier basis, for any number of modes.

    The equation is conformally invariant, so it is solved on a uniform square. Most of the error
    of the high modes is that of the homogeneous body, which is known and is subtracted:

        R(γ) ≈ R_grid(γ) + (R(1) - R_grid(1)) / (the geometric mean of γ on the rim).

    Args:
        grid: Cells along a side of the square.
        n_modes: Highest frequency J.
        dtype: Precision of the elimination.

    Example:
        >>> DiskSolver(16, n_modes=2)(np.full((1, 32, 32), 2.0))[0].diagonal().round(6)
        array([0.5 , 0.25, 0.5 , 0.25])
    """

    def __init__(self, grid: int = 128, n_modes: int = 32, dtype: DTypeLike = np.float64) -> None:
        if not 1 <= n_modes <= MAX_MODES:
            raise InputError(f"Cannot solve for {n_modes} modes. Ask for 1 to {MAX_MODES}.")
        if not max(4, n_modes) <= grid <= MAX_GRID:
            raise InputError(
                f"A grid of {grid} does not suit {n_modes} modes. "
                f"Ask for {max(4, n_modes)} to {MAX_GRID} cells along a side."
            )
        self.grid, self.n_modes = grid, n_modes
        mesh, rim = square_mesh(grid)
        corners = mesh.nodes[rim] @ [1, 1j]
        ends = np.unwrap(np.angle(square_to_disk((corners + np.roll(corners, -1)) / 2)))
        lengths = (ends - np.roll(ends, 1)) % (2 * np.pi)
        currents = arc_means(ends - lengths / 2, lengths, n_modes) * lengths[:, None]
        at_nodes = sparse.eye_array(len(mesh.nodes), format="csc")[:, rim]
        self.schur = SchurSolver(mesh, at_nodes @ sparse.csr_array(currents), dtype=dtype)
        self.correction = unit_ntd(n_modes) - self.schur(np.ones((1, grid * grid)))[0]
        self.correction = self.correction.astype(dtype)
        cell = np.arange(grid * grid).reshape(grid, grid)
        self.rim_cells = np.r_[cell[0], cell[:, -1], cell[-1, ::-1], cell[::-1, 0]]
        self.rim_shares = lengths / (2 * np.pi)
        self._samplers: dict[tuple[int, ...], Resampler] = {}

    def points(self, per_side: int = 1) -> np.ndarray:
        """x + iy in the disk of per_side² points in each cell, shape (per_side², cells)."""
        centres = (np.arange(self.grid) + 0.5) * 2 / self.grid - 1
        shifts = ((np.arange(per_side) + 0.5) / per_side - 0.5) * 2 / self.grid
        offsets = (shifts + 1j * shifts[:, None]).reshape(-1, 1)
        return square_to_disk((centres + 1j * centres[:, None]).ravel() + offsets)

    def rim(self, conductivity: np.ndarray) -> np.ndarray:
        """The geometric mean of each sample round the rim, shape (samples, 1)."""
        check_shape(conductivity, self.schur.n_cells)
        with np.errstate(all="ignore"):  # The solver refuses what is not positive.
            rim = np.exp(np.log(conductivity[:, self.rim_cells]) @ self.rim_shares)
        return rim.astype(self.schur.number_type(rim))[:, None]

    def linearize(
        self, conductivity: np.ndarray, *, threads: int | None = None
    ) -> DiskLinearization:
        """What `on_cells` gives, with its derivatives."""
        rim = self.rim(conductivity)
        fields = self.schur.fields(conductivity / rim, threads=threads)
        shares = np.bincount(self.rim_cells, self.rim_shares, self.schur.n_cells)
        return DiskLinearization(
            matrices=(fields.matrices + self.correction) / rim[..., None],
            _fields=fields,
            _rim=rim,
            _rim_slope=(shares / conductivity).astype(rim.dtype),
            _correction=self.correction,
        )

    def on_cells(self, conductivity: np.ndarray, *, threads: int | None = None) -> np.ndarray:
        """Conductivities (samples, cells) → matrices (samples, 2J, 2J)."""
        rim = self.rim(conductivity)
        return (self.schur(conductivity / rim, threads=threads) + self.correction) / rim[..., None]

    def __call__(self, images: np.ndarray, *, threads: int | None = None) -> np.ndarray:
        """Images (samples, rows, columns) over [-1, 1]² → matrices (samples, 2J, 2J).

        A cell takes the Maxwell Garnett mean of its pixels against the rim's conductivity, which
        follows an interface more closely than their geometric mean. Pixels outside the disk are
        not used.
        """
        return self.on_cells(self.cell_means(images), threads=threads)

    def sampler(self, shape: tuple[int, ...]) -> Resampler:
        """The pixels that each cell reads in images of shape (rows, columns), equally weighted."""
        if shape not in self._samplers:
            per_side = 2 * int(np.clip(np.ceil(max(shape) / self.grid / 4), 1, 4))
            self._samplers[shape] = pixel_means(self.points(per_side), shape)
        return self._samplers[shape]

    def cell_means(self, images: np.ndarray, rims: np.ndarray | None = None) -> np.ndarray:
        """Images → conductivities (samples, cells), by the Maxwell Garnett mean of each cell.

        That is Σ wγ / Σ w over its pixels, with w = 1/(γ + rim). A caller who has checked the
        images may pass their `rims`, which skips the check.
        """
        rims = _checked_rims(images) if rims is None else rims
        mean = self.sampler(images.shape[1:])
        with np.errstate(all="ignore"):
            weights = 1 / (images + rims[:, None, None])
            return mean(images * weights) / mean(weights)


def check_conductivity(images: np.ndarray, dimension: int = 2) -> None:
    """Refuse images of the disk, or volumes of the ball, that are no conductivity inside it."""
    shaped = images.ndim == dimension + 1 and min(images.shape[1:]) >= MIN_PIXELS
    if not shaped or images.dtype.kind not in "biuf":
        kind, unit = ("images", "pixels") if dimension == 2 else ("volumes", "voxels")
        axes = ", ".join(("slices", "rows", "columns")[-dimension:])
        raise InputError(
            f"An array of shape {images.shape} and type {images.dtype} is not a set of {kind}. "
            f"Give real (frames, {axes}), with at least {MIN_PIXELS} {unit} a side."
        )
    check_range(images, in_disk(images.shape[1:]), "disk" if dimension == 2 else "ball")


def conducting(images: np.ndarray) -> np.ndarray:
    """What is checked of admittivities: their real part, or NaN where the other is no number."""
    return images.real + 0 * images.imag if np.iscomplexobj(images) else images


def check_range(images: np.ndarray, inside: np.ndarray, body: str) -> None:
    """Refuse images or volumes with an impossible value where the mask `inside` is set."""
    low, high = CONDUCTIVITY_RANGE
    if images.min() > low and images.max() < high:
        return
    unusable = ~((images > low) & (images < high)) & inside
    if unusable.any():
        where, axes = tuple(np.argwhere(unusable)[0]), ("slice", "row", "column")[4 - images.ndim :]
        place = ", ".join(f"{axis} {index}" for axis, index in zip(axes, where[1:], strict=True))
        raise InputError(
            f"The conductivity is {images[where]:g} at {place}. "
            f"It must be positive and finite in the {body} ({low:g} to {high:g}); "
            "give an insulator a thousandth of the background."
        )


@lru_cache(8)
def rim_sampler(shape: tuple[int, ...]) -> Resampler:
    """Reads 128 pixels round the rim of images of shape (rows, columns)."""
    return nearest_pixels(np.exp(2j * np.pi * np.arange(128) / 128), shape)


def rim_conductivity(images: np.ndarray) -> np.ndarray:
    """The background of each image: the geometric mean of its conductivity round the rim."""
    rim = rim_sampler(images.shape[1:])(images)
    return rim[:, 0] * np.exp(np.log(rim / rim[:, :1]).mean(1))


def _checked_rims(images: np.ndarray) -> np.ndarray:
    check_conductivity(images)
    return rim_conductivity(images)


_shared = lru_cache(6)(DiskSolver)
_planning = threading.Lock()


def _suited(grid: int, n_modes: int, contrast: float) -> DiskSolver:
    single = grid <= _SINGLE_GRID and contrast <= SINGLE_CONTRAST
    with _planning:
        return _shared(grid, n_modes, np.float32 if single else np.float64)


def disk_solver(grid: int, n_modes: int, images: np.ndarray | None = None) -> DiskSolver:
    """A shared solver: in single precision where that rounds less than the grid errs.

    Rounding grows with the grid and with how much more than their rim `images` conduct.
    """
    if images is None:
        return _suited(grid, n_modes, contrast=1)
    rims = _checked_rims(images)
    return _suited(grid, n_modes, (images.max((1, 2)) / rims).max())


def disk_ntd(
    images: np.ndarray, grid: int, n_modes: int, *, threads: int | None = None
) -> np.ndarray:
    """`disk_solver(grid, n_modes, images)(images)`, with the images checked only once.

    They may be complex.
    """
    check_conductivity(sizes := conducting(images))
    rims = rim_conductivity(images)
    solver = _suited(grid, n_modes, (sizes.max((1, 2)) / np.abs(rims)).max())
    return solver.on_cells(solver.cell_means(images, rims), threads=threads)

"""Finite-dimensional subspaces of L², with bases that are orthonormal on every grid."""

import itertools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Literal

import numpy as np
import torch
from scipy import linalg, special
from torch import Tensor

from calderon.operators.arguments import grid_of, require_count
from calderon.operators.domains import Box, Disk, Domain, Grid, Torus, gauss_rule, product_rule
from calderon.runtime.errors import InputError

_MAX_GRAM_ERROR = 0.5
"""A grid resolves a basis if its Gram matrix is this close to the identity; by judgement."""


class Space(ABC):
    """A subspace V. `encode` is the discretization paper's E_N, and `decode` is its adjoint D_N.

    The sampled basis is corrected to be orthonormal in the grid's own quadrature, so that
    certificates hold on that grid exactly. A grid that cannot resolve the basis is refused.
    """

    domain: Domain

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of basis functions."""

    @abstractmethod
    def evaluate(self, nodes: np.ndarray) -> np.ndarray:
        """The orthonormal basis at nodes of the domain's rule, shape (points, size)."""

    def encode(self, x: Tensor) -> Tensor:
        """Coefficients (batch, channels, size) of functions (batch, channels, *grid)."""
        basis = _basis(self, grid_of(x), x.dtype, x.device)
        return (x * self.domain.weights(x)).flatten(2) @ basis

    def decode(self, coefficients: Tensor, grid: Grid) -> Tensor:
        """Functions (batch, channels, *grid) from coefficients (batch, channels, size)."""
        basis = _basis(self, tuple(grid), coefficients.dtype, coefficients.device)
        return (coefficients @ basis.T).unflatten(-1, grid)

    def project(self, x: Tensor) -> Tensor:
        """The orthogonal projection P_V x."""
        return self.decode(self.encode(x), grid_of(x))


@dataclass(frozen=True)
class _Modes(Space):
    """The `n_modes` lowest functions of a family, or a product with `n_modes[i]` along axis i."""

    n_modes: int | tuple[int, ...]
    domain: Domain

    def __post_init__(self) -> None:
        _check_counts("n_modes", self.n_modes)
        if isinstance(self.domain, Disk) and isinstance(self.n_modes, tuple):
            raise InputError(f"n_modes={self.n_modes} has no meaning on the disk. Give one count.")

    @property
    def size(self) -> int:
        return math.prod(_per_axis(self.n_modes))

    @abstractmethod
    def _along_axis(self, index: np.ndarray, t: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _radial(self, order: int, count: int, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Frequencies and values of the first radial profiles of an angular order."""

    def _frequency(self, index: np.ndarray) -> np.ndarray:
        return index

    def evaluate(self, nodes: np.ndarray) -> np.ndarray:
        if isinstance(self.domain, Disk):
            return self._on_disk(nodes[:, :1], nodes[:, 1:])
        indices = self._indices(nodes.shape[1])
        factors = (self._along_axis(j, t[:, None]) for j, t in zip(indices.T, nodes.T, strict=True))
        return reduce(np.multiply, factors)

    def _indices(self, dimension: int) -> np.ndarray:
        if isinstance(self.n_modes, tuple):
            _check_axes(self.n_modes, dimension)
            counts = self.n_modes
        else:  # A cube of this side contains the ball of the lowest modes.
            counts = (min(self.size, math.ceil(3 * self.size ** (1 / dimension))),) * dimension
        indices = np.array(list(itertools.product(*map(range, counts))))
        order = np.argsort((self._frequency(indices) ** 2).sum(1), kind="stable")
        return indices[order[: self.size]]

    def disk_modes(self, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each function on the disk: its frequency, its wave's index, and its radial profile."""
        reach = math.ceil(2 * math.sqrt(self.size)) + 1
        modes = []
        for order in range(reach + 1):
            frequencies, profiles = self._radial(order, (reach - order) // 2 + 2, radii[:, None])
            for angular in range(max(2 * order - 1, 0), 2 * order + 1):
                modes += [(k, angular, row) for k, row in zip(frequencies, profiles.T, strict=True)]
        lowest = sorted(modes, key=lambda mode: mode[:2])[: self.size]
        frequencies, angulars, profiles = map(np.array, zip(*lowest, strict=True))
        return frequencies, angulars, profiles

    def _on_disk(self, radius: np.ndarray, turn: np.ndarray) -> np.ndarray:
        radii, ring = np.unique(radius.ravel(), return_inverse=True)
        _, angulars, profiles = self.disk_modes(radii)
        return profiles.T[ring] * _waves(angulars, turn)


@dataclass(frozen=True)
class Fourier(_Modes):
    """Eigenfunctions of the Laplacian, lowest first.

    On the torus they are 1, √2 cos 2πt, √2 sin 2πt, √2 cos 4πt, …; on a box sines or cosines,
    and on the disk Bessel functions, by the `boundary` condition.

    Example:
        >>> t = Torus().points((8,))[None]
        >>> Fourier(3).encode(2 + torch.cos(2 * torch.pi * t)).abs().round(decimals=3).tolist()
        [[[2.0, 0.707, 0.0]]]
    """

    domain: Domain = Torus()  # noqa: RUF009
    boundary: Literal["dirichlet", "neumann"] = "dirichlet"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.boundary not in ("dirichlet", "neumann"):
            raise InputError(f"boundary={self.boundary!r} is unknown. Use dirichlet or neumann.")

    def _frequency(self, index: np.ndarray) -> np.ndarray:
        if isinstance(self.domain, Torus):
            return (index + 1) // 2
        return index + (self.boundary == "dirichlet")

    def _along_axis(self, index: np.ndarray, t: np.ndarray) -> np.ndarray:
        if isinstance(self.domain, Torus):
            return _waves(index, t)
        phase = np.pi * self._frequency(index) * t
        if self.boundary == "dirichlet":
            return math.sqrt(2) * np.sin(phase)
        return np.where(index == 0, 1.0, math.sqrt(2) * np.cos(phase))

    def _radial(self, order: int, count: int, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.boundary == "dirichlet":
            zeros = special.jn_zeros(order, count)
            norms = special.jv(order + 1, zeros)
        else:
            zeros = special.jnp_zeros(order, count)
            norms = special.jv(order, zeros) * np.sqrt(1 - (order / zeros) ** 2)
            if order == 0:  # The constant, which the list of zeros leaves out.
                zeros, norms = np.r_[0.0, zeros], np.r_[1.0, norms]
        return zeros, special.jv(order, zeros * radius) / np.abs(norms)


@dataclass(frozen=True)
class Polynomials(_Modes):
    """Orthonormal polynomials, lowest first: Legendre's on a box, Zernike's on the disk."""

    domain: Domain = Box(order=None)  # noqa: RUF009

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.domain, Torus):
            raise InputError("Polynomials are not periodic. Use Fourier on the torus.")

    def _along_axis(self, index: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.sqrt(2 * index + 1) * special.eval_legendre(index, 2 * t - 1)

    def _radial(self, order: int, count: int, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k = np.arange(count)
        degrees = order + 2 * k
        jacobi = special.eval_jacobi(k, 0, order, 2 * radius**2 - 1)
        return degrees, np.sqrt(degrees + 1) * radius**order * jacobi


@dataclass(frozen=True)
class Hats(Space):
    """Continuous finite elements, linear along each axis, in an orthonormalised basis.

    `n_elements` counts the elements of each axis; on the disk these are (rings, sectors).
    """

    n_elements: int | tuple[int, ...]
    domain: Domain = Box(order=2)  # noqa: RUF009

    def __post_init__(self) -> None:
        _check_counts("n_elements", self.n_elements)
        if isinstance(self.domain, Disk) and len(_per_axis(self.n_elements)) != 2:
            raise InputError(f"n_elements={self.n_elements} is no disk. Give (rings, sectors).")

    @property
    def size(self) -> int:
        counts = _per_axis(self.n_elements)
        if isinstance(self.domain, Box):
            return math.prod(n + 1 for n in counts)
        return math.prod(counts) + isinstance(self.domain, Disk)

    def evaluate(self, nodes: np.ndarray) -> np.ndarray:
        counts = _per_axis(self.n_elements)
        _check_axes(counts, nodes.shape[1])
        exact, weights = product_rule([gauss_rule(n, 2) for n in counts])
        if isinstance(self.domain, Disk):
            weights = 2 * exact[:, 0] * weights
        return _orthonormalise(self._nodal(nodes), _gram(self._nodal(exact), weights))

    def _nodal(self, nodes: np.ndarray) -> np.ndarray:
        on_disk = isinstance(self.domain, Disk)
        factors = []
        for axis, n in enumerate(_per_axis(self.n_elements)):
            hats = np.maximum(0, 1 - np.abs(n * nodes[:, axis, None] - np.arange(n + 1)))
            if isinstance(self.domain, Torus) or (on_disk and axis == 1):
                hats[:, 0] += hats[:, -1]
                hats = hats[:, :-1]
            factors.append(hats)
        if on_disk:  # The centre is a single node, whatever the angle.
            rings, sectors = factors
            return np.hstack([rings[:, :1], _row_products(rings[:, 1:], sectors)])
        return reduce(_row_products, factors)


@lru_cache(maxsize=32)
@torch.inference_mode(False)  # What is cached must stay usable in training.
def _basis(space: Space, grid: Grid, dtype: torch.dtype, device: torch.device) -> Tensor:
    nodes, weights = space.domain.rule(grid)
    values = space.evaluate(nodes)
    gram = _gram(values, weights)
    if np.abs(np.linalg.eigvalsh(gram) - 1).max() > _MAX_GRAM_ERROR:
        raise InputError(
            f"A grid of {grid} is too coarse for {space.size} basis functions of "
            f"{type(space).__name__}. Use a finer grid or fewer functions."
        )
    return torch.from_numpy(_orthonormalise(values, gram)).to(device, dtype).contiguous()


def _gram(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values.T @ (weights[:, None] * values)


def _orthonormalise(values: np.ndarray, gram: np.ndarray) -> np.ndarray:
    # A triangular correction keeps nested spaces nested.
    return linalg.solve_triangular(np.linalg.cholesky(gram), values.T, lower=True).T


def _waves(index: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """1, √2 cos 2πt, √2 sin 2πt, √2 cos 4πt, … for the indices 0, 1, 2, 3, …, at t = `turn`."""
    phase = 2 * np.pi * ((index + 1) // 2) * turn
    return np.where(index == 0, 1, math.sqrt(2) * np.where(index % 2, np.cos(phase), np.sin(phase)))


def _row_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def _per_axis(counts: int | tuple[int, ...]) -> tuple[int, ...]:
    return counts if isinstance(counts, tuple) else (counts,)


def _check_counts(name: str, counts: int | tuple[int, ...]) -> None:
    for count in _per_axis(counts) or (0,):
        require_count(**{name: count})


def _check_axes(counts: tuple[int, ...], dimension: int) -> None:
    if len(counts) != dimension:
        raise InputError(
            f"The space has counts {counts}, but the grid is {dimension}-dimensional. "
            "Give one count for each grid axis."
        )

"""Where functions live: each domain turns a grid shape into a quadrature rule.

Weights are positive and sum to one, so the norm of a function is its root mean square at any
resolution. In such a norm a pointwise activation keeps its Lipschitz constants exactly.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
import torch
from scipy.special import roots_legendre
from torch import Tensor

from calderon.operators.arguments import grid_of, require_count
from calderon.runtime.errors import InputError

Grid = tuple[int, ...]
Rule = tuple[np.ndarray, np.ndarray]


def gauss_rule(panels: int, order: int) -> Rule:
    """Nodes and weights on [0, 1]: `order` Gauss nodes in each of `panels` equal panels."""
    nodes, weights = roots_legendre(order)
    starts = np.arange(panels)[:, None]
    return ((starts + (nodes + 1) / 2) / panels).ravel(), np.tile(weights / 2, panels) / panels


def product_rule(rules: list[Rule]) -> Rule:
    """The tensor product of rules: nodes of shape (points, axes), weights of shape (points,)."""
    nodes = np.meshgrid(*(nodes for nodes, _ in rules), indexing="ij")
    weights = reduce(np.multiply.outer, (weights for _, weights in rules))
    return np.stack(nodes, -1).reshape(-1, len(rules)), weights.ravel()


class Domain(ABC):
    """A set on which functions are sampled as tensors of shape (batch, channels, *grid)."""

    @abstractmethod
    def rule(self, grid: Grid) -> Rule:
        """Nodes in the unit cube that parametrises the domain, and their weights."""

    def points(self, grid: Grid) -> Tensor:
        """Coordinates of the samples, shape (axes, *grid)."""
        return torch.from_numpy(self.rule(grid)[0].T.reshape(-1, *grid))

    def weights(self, like: Tensor) -> Tensor:
        """Quadrature weights for the functions `like`, in the shape of their grid."""
        return _weights(self, grid_of(like), like.dtype, like.device)

    def norm(self, x: Tensor) -> Tensor:
        """The L² norm of each function of a batch, summed over channels."""
        return torch.linalg.vector_norm((x * self.weights(x).sqrt()).flatten(1), dim=1)


@dataclass(frozen=True)
class Torus(Domain):
    """The periodic unit cube, sampled at j/n. With one grid axis it is the circle."""

    def rule(self, grid: Grid) -> Rule:
        return product_rule([(np.arange(n) / n, np.full(n, 1 / n)) for n in grid])


@dataclass(frozen=True)
class Box(Domain):
    """The unit interval, square or cube, by the number of grid axes.

    Args:
        order: Gauss nodes in each panel. 1 samples the midpoints of equal cells; 2 integrates
            linear finite elements exactly; None is one Gauss rule, exact for polynomials.
    """

    order: int | None = 1

    def __post_init__(self) -> None:
        if self.order is not None:
            require_count(order=self.order)

    def rule(self, grid: Grid) -> Rule:
        if self.order and any(n % self.order for n in grid):
            raise InputError(
                f"A grid of {grid} does not split into panels of {self.order} Gauss nodes. "
                f"Use multiples of {self.order}."
            )
        return product_rule([gauss_rule(n // (self.order or n), self.order or n) for n in grid])


@dataclass(frozen=True)
class Disk(Domain):
    """The unit disk on a polar grid (radii, angles): Gauss nodes by equal angles."""

    def rule(self, grid: Grid) -> Rule:
        if len(grid) != 2:
            raise InputError(f"The disk has no grid of {grid}. Give two axes: (radii, angles).")
        radii, weights = gauss_rule(1, grid[0])
        turns, shares = Torus().rule(grid[1:])
        return product_rule([(radii, 2 * radii * weights), (turns[:, 0], shares)])

    def points(self, grid: Grid) -> Tensor:
        radius, turn = super().points(grid)
        angle = 2 * torch.pi * turn
        return radius * torch.stack([angle.cos(), angle.sin()])


@lru_cache(maxsize=32)
@torch.inference_mode(False)  # What is cached must stay usable in training.
def _weights(domain: Domain, grid: Grid, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.from_numpy(domain.rule(grid)[1].reshape(grid)).to(device, dtype)

"""A ReLU network with a guaranteed error for any Lipschitz map, built without training.

References:
    Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
    discretized?", Proposition 5.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from calderon.operators.arguments import require_count, require_vectors
from calderon.runtime.errors import InputError

_MAX_NODES = 1_000_000


class ReluInterpolant(nn.Module):
    """The simplicial interpolant of f on the cube [−radius, radius]^dimension, as a ReLU network.

    With `cells` cells along each axis, of side h, it is within Lip(f) · h · √dimension of f.
    It has O(cells^dimension) weights, and need not be invertible even if f is.
    """

    def __init__(
        self, f: Callable[[Tensor], Tensor], dimension: int, *, radius: float, cells: int
    ) -> None:
        super().__init__()
        require_count(dimension=dimension, cells=cells)
        if not 0 < radius < math.inf or (cells + 1) ** dimension > _MAX_NODES:
            raise InputError(
                f"Cannot interpolate with radius={radius} and {cells + 1}^{dimension} nodes. "
                f"Use a positive radius and at most {_MAX_NODES} nodes."
            )
        axis = torch.linspace(-radius, radius, cells + 1, dtype=torch.float64)
        self.spacing = 2 * radius / cells
        self.nodes = nn.Buffer(torch.cartesian_prod(*[axis] * dimension).reshape(-1, dimension))
        self.values = nn.Buffer(f(self.nodes).detach())

    def forward(self, x: Tensor) -> Tensor:
        require_vectors(x, self.nodes.shape[1])
        offsets = (x[:, None] - self.nodes.to(x.dtype)) / self.spacing
        # A hat of the Freudenthal triangulation is relu(1 − max(0, z) − max(0, −z)) over the
        # offsets z from its node, and max(a, b) = a + relu(b − a) takes one layer an axis.
        above = below = torch.zeros_like(offsets[..., 0])
        for z in offsets.unbind(-1):
            above, below = above + (z - above).relu(), below + (-z - below).relu()
        return (1 - above - below).relu() @ self.values.to(x.dtype)

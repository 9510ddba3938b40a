"""Invertible operators for many channels and modes, whose layers invert in closed form."""

import math
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from calderon.operators.arguments import require_count
from calderon.operators.certificate import MARGIN, Certificate
from calderon.operators.domains import Grid
from calderon.operators.finite_rank import Confined
from calderon.operators.invertible import ROUNDING, Chain, Invertible, Solution
from calderon.operators.spaces import Fourier, Space
from calderon.operators.weights import Bias, contractive_matrix, free_for_identity, monotone_matrix
from calderon.runtime.errors import InputError


def _by_mode(matrices: Tensor, coefficients: Tensor) -> Tensor:
    """A matrix (modes, out, in) for each mode of coefficients (batch, in, modes)."""
    return torch.einsum("koi,bik->bok", matrices.to(coefficients.dtype), coefficients)


class _Explicit(Invertible):
    """A map of vectors with a formula for its inverse, through which gradients simply pass."""

    def undo(self, y: Tensor, context: Tensor | None) -> Tensor:
        raise NotImplementedError

    def _solve(self, y: Tensor, context: Tensor | None, error: Tensor, max_steps: int) -> Solution:
        x, bounds = self.undo(y, context), self.guarantee
        with torch.no_grad():
            slack = ROUNDING * (self.norm(y) + bounds.upper * self.norm(x))
            return Solution(x, (self.norm(self(x, context) - y) + slack) / bounds.lower, 1)


class ModeMatrices(_Explicit):
    """A channel matrix for each mode, which stretches and shrinks by at most `stretch`."""

    def __init__(self, channels: int, modes: int, stretch: float) -> None:
        super().__init__()
        self.bounds = Certificate.strongly_monotone(1 / stretch, stretch)
        self._limits = (1 + MARGIN) / stretch, (1 - MARGIN) * stretch
        start = free_for_identity(*self._limits) * torch.eye(channels)
        self.free = nn.Parameter(start + 0.05 * torch.randn(modes, channels, channels))

    def matrices(self) -> Tensor:
        return monotone_matrix(contractive_matrix(self.free), *self._limits)

    @property
    def certificate(self) -> Certificate:
        with torch.no_grad():
            return self.bounds.best(Certificate.of_matrices(self.matrices()))

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return _by_mode(self.matrices(), x.unflatten(1, (-1, len(self.free)))).flatten(1)

    def undo(self, y: Tensor, context: Tensor | None) -> Tensor:
        return _by_mode(self.matrices().inverse(), y.unflatten(1, (-1, len(self.free)))).flatten(1)

    def log_det(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return torch.linalg.slogdet(self.matrices()).logabsdet.sum().to(x.dtype).expand(len(x))


class Coupling(_Explicit):
    """Adds to some coefficients a neural operator G of all the others.

    G mixes the channels mode by mode, applies tanh at the points of its own `grid`, and mixes
    again. The layer is a shear: with Lip(G) ≤ s - 1/s it stretches and shrinks by at most s, and
    it keeps volumes.

    Args:
        moved: Which coefficients change, shape (channels, space.size).

    References:
        Dinh, Krueger and Bengio (2015), "NICE: non-linear independent components estimation".
    """

    def __init__(
        self,
        space: Space,
        grid: Grid,
        moved: Tensor,
        *,
        hidden_channels: int,
        stretch: float,
        context_features: int = 0,
    ) -> None:
        super().__init__()
        self.space, self.grid, self.moved = space, grid, nn.Buffer(moved, persistent=False)
        self._slope = (stretch - 1 / stretch) * (1 - MARGIN)
        self.bounds = Certificate(lower=1 / stretch, upper=stretch, monotone=1 - self._slope / 2)
        shape = space.size, hidden_channels, len(moved)
        # Every mode starts with the same weights, as a network that acts at each point.
        self.into = nn.Parameter(torch.randn(shape[1:]).repeat(space.size, 1, 1))
        self.out = nn.Parameter(0.02 * torch.randn(shape))
        self.bias = Bias(hidden_channels, context_features, spread=0.5)

    def _shift(self, x: Tensor, context: Tensor | None) -> Tensor:
        kept = x.unflatten(1, self.moved.shape) * ~self.moved
        hidden = self.space.decode(_by_mode(contractive_matrix(self.into), kept), self.grid)
        bias = self.bias(x, context)[(...,) + (None,) * len(self.grid)]
        shift = _by_mode(contractive_matrix(self.out).mT, self.space.encode((hidden + bias).tanh()))
        return (self._slope * shift * self.moved).flatten(1)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return x + self._shift(x, context)

    def undo(self, y: Tensor, context: Tensor | None) -> Tensor:
        return y - self._shift(y, context)

    def log_det(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return x.new_zeros(len(x))


class _SameVolumes(Chain):
    """Layers whose determinants do not depend on the input, which need not be passed along."""

    def log_det(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        logs: Any = (layer.log_det(x) for layer in self.layers)
        return sum(logs, x.new_zeros(()))


class CouplingOperator(Confined):
    """An invertible operator whose cost grows in proportion to its modes.

    Each of its `depth` blocks is a `Coupling` and then `ModeMatrices`. The inverse costs a few
    forward passes. The log-determinant is exact, and is the same for every input and grid.

    It takes the arguments of `InvertibleOperator`, with these two in place of `width`.

    Args:
        hidden_channels: Of each coupling.
        grid: Where the couplings apply their activation, whatever the input's grid. By default,
            two points for each of `n_modes`.

    Example:
        >>> op = CouplingOperator(channels=8, n_modes=(12, 12))
        >>> x = torch.randn(2, 8, 64, 64)
        >>> torch.allclose(op.inverse(op(x)), x, atol=1e-5)
        True
    """

    def __init__(
        self,
        channels: int = 1,
        n_modes: int | tuple[int, ...] = 8,
        depth: int = 4,
        *,
        space: Space | None = None,
        hidden_channels: int = 16,
        grid: Grid | None = None,
        lower: float = 0.2,
        upper: float = 5.0,
        context_features: int = 0,
    ) -> None:
        require_count(channels=channels, depth=depth, hidden_channels=hidden_channels)
        if not 0 < lower < 0.99 < 1.01 < upper < math.inf:
            raise InputError(
                f"lower={lower} and upper={upper} leave no room. Use lower < 1 < upper."
            )
        if space and not grid:
            raise InputError(
                "The couplings need a grid that resolves this space. Give one as grid=."
            )
        space = space or Fourier(n_modes)
        grid = grid or tuple(2 * n for n in (n_modes if isinstance(n_modes, tuple) else [n_modes]))
        stretch = min(upper, 1 / lower) ** (0.5 / depth) * (1 - MARGIN)
        squares = torch.arange(channels)[:, None] + torch.arange(space.size)
        layers: list[Invertible] = []
        for block in range(depth):
            # Channels take turns to move. A single channel is split by its modes instead.
            moved = (squares if channels == 1 else squares[:, :1]) % 2 == block % 2
            coupling = Coupling(
                space,
                grid,
                moved.expand_as(squares),
                hidden_channels=hidden_channels,
                stretch=stretch,
                context_features=context_features,
            )
            layers += [coupling, ModeMatrices(channels, space.size, stretch)]
        super().__init__(space, _SameVolumes(*layers), channels)

    def _slopes(self) -> tuple[Tensor, Certificate]:
        """Of the channel matrices alone, since a coupling keeps volumes."""
        layers: Any = self.network.layers
        mixers = Chain(*layers[1::2])
        product = reduce(torch.matmul, (layer.matrices() for layer in reversed(mixers.layers)))
        return torch.linalg.svdvals(product.nan_to_num(1)), mixers.guarantee

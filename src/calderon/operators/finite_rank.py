"""Operators that change only finitely many coefficients of a function."""

import math
import warnings

import torch
from torch import Tensor, nn

from calderon.operators.arguments import grid_of, require_bounds, require_channels, require_count
from calderon.operators.certificate import Certificate
from calderon.operators.invertible import Invertible, Solution
from calderon.operators.monotone import MonotoneChain, MonotoneNetwork
from calderon.operators.spaces import Fourier, Space
from calderon.runtime.errors import InputError

_PRESSED = 0.8
"""The share of a bound's logarithm from which weights move ever more slowly, and fits suffer."""
_CALLS_BETWEEN_LOOKS = 100
_SHARE_BETWEEN_LOOKS = 0.1  # Of the calls so far, while that is fewer: short runs are watched too.


class BoundsWarning(UserWarning):
    """Training wants to shrink or stretch by more than the operator's bounds allow."""


class FiniteRank(Invertible):
    """F = Id + D_N ∘ (f − Id) ∘ E_N: the map f on the coefficients in `space`, Id on the rest.

    E_N takes a function's N coefficients, and D_N builds the function that has given ones.
    Certificate, inverse and log-determinant are those of f, so none depends on the grid.

    Args:
        space: The subspace in which F moves its input.
        network: An invertible map f of vectors of length channels × space.size.

    References:
        Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
        discretized?", equation 10 and Theorem 5.
    """

    def __init__(self, space: Space, network: Invertible, channels: int = 1) -> None:
        super().__init__()
        require_count(channels=channels)
        self.space, self.domain, self.channels = space, space.domain, channels
        self.network = network

    @property
    def guarantee(self) -> Certificate:
        return self.network.guarantee.beside_identity()

    @property
    def certificate(self) -> Certificate:
        return self.network.certificate.beside_identity()

    def coefficients(self, x: Tensor) -> Tensor:
        """E_N x, shape (batch, channels × space.size)."""
        require_channels(x, self.channels)
        return self.space.encode(x).flatten(1)

    def on_coefficients(self, coefficients: Tensor, context: Tensor | None = None) -> Tensor:
        """f."""
        return self.network(coefficients, context)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        before = self.coefficients(x)
        return x + self._decode(self.on_coefficients(before, context) - before, x)

    def log_det(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self.network.log_det(self.coefficients(x), context)

    def jacobian(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        inner = self.network.jacobian(self.coefficients(x), context)
        identity = torch.eye(inner.shape[1]).to(x)
        basis = self.to_rows(self._decode(identity, x))
        return torch.eye(basis.shape[1]).to(x) + basis.T @ (inner - identity) @ basis

    def _decode(self, coefficients: Tensor, like: Tensor) -> Tensor:
        return self.space.decode(coefficients.unflatten(1, (self.channels, -1)), grid_of(like))

    def _solve(self, y: Tensor, context: Tensor | None, error: Tensor, max_steps: int) -> Solution:
        after = self.coefficients(y)
        found = self.network._solve(after, context, error, max_steps)
        return Solution(y + self._decode(found.x - after, y), found.error_bound, found.steps)


class Confined(FiniteRank):
    """An operator that is trained within fixed bounds, and says once if it presses against them."""

    _calls, _next_look, _warned = 0, 10, False

    def strain(self) -> tuple[float, float]:
        """How much of its room to shrink, and of its room to stretch, it uses: from 0 to 1.

        That is log(the extreme slope) / log(its bound), at the input and context 0.
        """
        with torch.no_grad():
            slopes, bounds = self._slopes()
        ends = zip((slopes.min(), slopes.max()), (bounds.lower, bounds.upper), strict=True)
        lower, upper = (max(0.0, math.log(slope, end)) if end != 1 else 0.0 for slope, end in ends)
        return lower, upper

    def _slopes(self) -> tuple[Tensor, Certificate]:
        """Singular values, and the bounds within which training can move them."""
        raise NotImplementedError

    def on_coefficients(self, coefficients: Tensor, context: Tensor | None = None) -> Tensor:
        self._watch()
        return super().on_coefficients(coefficients, context)

    def _solve(self, y: Tensor, context: Tensor | None, error: Tensor, max_steps: int) -> Solution:
        self._watch()
        return super()._solve(y, context, error, max_steps)

    def _watch(self) -> None:
        if torch.compiler.is_compiling() or self._warned or not torch.is_grad_enabled():
            return
        self._calls += self.training
        if self._calls < self._next_look:
            return
        self._next_look += math.ceil(min(_SHARE_BETWEEN_LOOKS * self._calls, _CALLS_BETWEEN_LOOKS))
        weight = next(self.parameters())
        # The stand-ins of `torch.func` are no parameters, and may have no single value.
        if not (isinstance(weight, nn.Parameter) and weight.requires_grad):
            return
        bounds, (shrinks, stretches) = self.guarantee, self.strain()
        if max(shrinks, stretches) > _PRESSED:
            self._warned = True
            pressed = (
                f"lower={bounds.lower:.3g}. Lower it, or use SmoothingOperator if the map smooths"
                if shrinks > stretches
                else f"upper={bounds.upper:.3g}. Raise it, or scale the outputs down"
            )
            warnings.warn(f"Training presses against {pressed}.", BoundsWarning, stacklevel=2)


class InvertibleOperator(Confined):
    """A trainable operator on (batch, channels, *grid) that is invertible at every resolution.

    It composes `depth` strongly monotone blocks Id + D_N ∘ NN ∘ E_N. Whatever training does to
    the weights, its bi-Lipschitz constants stay within [lower, upper]; `certificate` proves
    sharper ones for the present weights.

    Args:
        channels: Components of the function.
        n_modes: How many of the lowest periodic Fourier basis functions it acts on; a tuple
            gives a count for each grid axis.
        depth: Number of blocks.
        space: Another subspace, which replaces `n_modes` and sets the domain.
        width: Hidden neurons in each block.
        lower: It never shrinks a difference by more than this factor.
        upper: It never stretches a difference by more than this factor.
        context_features: Length of the context vector on which it is conditioned, if any.

    Example:
        >>> op = InvertibleOperator(channels=1, n_modes=8, depth=3)
        >>> x = torch.randn(4, 1, 128)
        >>> torch.allclose(op.inverse(op(x)), x, atol=1e-5)
        True
        >>> 0.2 <= op.certificate.lower <= op.certificate.upper <= 5
        True
    """

    def __init__(
        self,
        channels: int = 1,
        n_modes: int | tuple[int, ...] = 8,
        depth: int = 3,
        *,
        space: Space | None = None,
        width: int = 64,
        lower: float = 0.2,
        upper: float = 5.0,
        context_features: int = 0,
    ) -> None:
        require_count(channels=channels, depth=depth)
        require_bounds(lower, upper)
        if not lower <= 1 <= upper:
            raise InputError(
                f"lower={lower} and upper={upper} exclude 1, but high modes pass unchanged. "
                "Use lower ≤ 1 ≤ upper."
            )
        space = space or Fourier(n_modes)
        blocks = (
            MonotoneNetwork(
                channels * space.size,
                width,
                lower=lower ** (1 / depth),
                upper=upper ** (1 / depth),
                context_features=context_features,
            )
            for _ in range(depth)
        )
        super().__init__(space, MonotoneChain(list(blocks)), channels)
        self._features = context_features

    def _slopes(self) -> tuple[Tensor, Certificate]:
        origin = next(self.parameters()).new_zeros(1, self.channels * self.space.size)
        jacobian = self.network.jacobian(origin, origin.new_zeros(1, self._features))
        return torch.linalg.svdvals(jacobian.nan_to_num(1)), self.network.guarantee

"""Further invertible maps of coefficient vectors, for use in `FiniteRank`."""

import itertools
import math

import torch
from torch import Tensor, nn

from calderon.operators.arguments import (
    require_bounds,
    require_contraction,
    require_count,
    require_vectors,
)
from calderon.operators.certificate import MARGIN, Certificate
from calderon.operators.invertible import Invertible, Solution
from calderon.operators.solvers import Root, RowMap
from calderon.operators.weights import Bias, cayley, spectral_norm
from calderon.runtime.errors import InputError


class MatrixMap(Invertible):
    """x ↦ A x for a fixed square matrix A, with its exact certificate."""

    def __init__(self, matrix: Tensor) -> None:
        super().__init__()
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.isfinite().all():
            raise InputError(f"Cannot use a matrix of {tuple(matrix.shape)}. Give a finite square.")
        self.matrix = nn.Buffer(matrix.detach().clone())

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        require_vectors(x, len(self.matrix))
        return x @ self.matrix.to(x.dtype).T

    @property
    def guarantee(self) -> Certificate:
        return Certificate.of_matrices(self.matrix)

    def jacobian(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self.matrix.to(x.dtype).expand(len(x), -1, -1)


class Scaling(Invertible):
    """Each entry times a gain between `lower` and `upper`, which may depend on a context.

    Args:
        profiles: Shape (count, size). A channel's log gains are a squashed combination of them.
        channels: Vectors have length channels × size.
    """

    def __init__(
        self,
        profiles: Tensor,
        channels: int = 1,
        *,
        lower: float = 0.5,
        upper: float = 2.0,
        context_features: int = 0,
    ) -> None:
        super().__init__()
        require_count(channels=channels)
        require_bounds(lower, upper)
        self.bounds, self.channels = Certificate.strongly_monotone(lower, upper), channels
        self.profiles = nn.Buffer(profiles.detach().clone())
        self.weights = Bias(channels * len(profiles), context_features)

    def gains(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """In the shape of `x`, on whose values they do not depend."""
        require_vectors(x, self.channels * self.profiles.shape[1])
        free = self.weights(x, context).unflatten(-1, (self.channels, -1)) @ self.profiles.to(x)
        least, greatest = math.log(self.bounds.lower) + MARGIN, math.log(self.bounds.upper) - MARGIN
        return (least + (greatest - least) * free.flatten(-2).sigmoid()).exp().expand_as(x)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return x * self.gains(x, context)

    def log_det(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self.gains(x, context).log().sum(1)

    def _root(self, y: Tensor, context: Tensor | None, goal: Tensor, max_steps: int) -> Root:
        x = y / self.gains(y, context)
        return Root(x, self.norm(self(x, context) - y), 1)


class GroupSortNetwork(Invertible):
    """f(x) = (upper + lower)/2 · x + (upper − lower)/2 · H(x), with H a GroupSort network.

    H pads x to `width`, alternates rotations with sorting pairs of entries, and truncates. No
    step stretches, so f has monotonicity `lower` and Lipschitz constant `upper` everywhere.

    References:
        Anil, Lucas and Grosse (2019), "Sorting out Lipschitz function approximation"; the
        discretization paper, Theorem 7.
    """

    def __init__(
        self,
        size: int,
        width: int | None = None,
        depth: int = 2,
        *,
        lower: float = 0.5,
        upper: float = 1.5,
        context_features: int = 0,
    ) -> None:
        super().__init__()
        width = 2 * size if width is None else width
        require_count(size=size, width=width, depth=depth)
        require_bounds(lower, upper)
        if width < size or width % 2:
            raise InputError(f"width={width} cannot be sorted. Use an even width ≥ {size}.")
        self.size, self.bounds = size, Certificate.strongly_monotone(lower, upper)
        self.free = nn.Parameter(torch.randn(depth + 1, width, width) / math.sqrt(width))
        self.biases = nn.ModuleList(Bias(width, context_features, 0.1) for _ in range(depth + 1))

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self._frozen()(x, context)

    def _frozen(self) -> RowMap:
        rotations = cayley(self.free)
        centre = (self.bounds.upper + self.bounds.lower) / 2
        reach = centre - self.bounds.lower * (1 + MARGIN)

        def f(x: Tensor, context: Tensor | None) -> Tensor:
            require_vectors(x, self.size)
            hidden = nn.functional.pad(x, (0, rotations.shape[-1] - self.size))
            for index, bias in enumerate(self.biases):
                if index:
                    first, second = hidden.chunk(2, 1)
                    hidden = torch.cat([first.minimum(second), first.maximum(second)], 1)
                hidden = hidden @ rotations[index].to(x.dtype) + bias(x, context)
            return centre * x + reach * hidden[:, : self.size]

        return f

    def _relaxation(self, bounds: Certificate) -> float:
        return 2 / (bounds.lower + bounds.upper)


class ReCUNetwork(Invertible):
    """f(x) = x + NN(x) on the ball ‖x‖ ≤ radius, with the activation max(0, z)³.

    The slope 3z² is unbounded, so intervals are propagated from the ball, NN is scaled to a
    contraction there, and inputs outside the ball are refused.

    References:
        The discretization paper, Theorem 5.
    """

    def __init__(
        self,
        size: int,
        width: int = 32,
        depth: int = 1,
        *,
        radius: float = 1.0,
        contraction: float = 0.9,
    ) -> None:
        super().__init__()
        require_count(size=size, width=width, depth=depth)
        require_contraction(contraction)
        if not 0 < radius < math.inf:
            raise InputError(f"radius={radius} is no ball. Give a positive number.")
        self.size, self.radius, self.contraction = size, radius, contraction
        sizes = [size, *[width] * depth, size]
        self.weights = nn.ParameterList(
            torch.randn(before, after) / math.sqrt(before + after)
            for before, after in itertools.pairwise(sizes)
        )
        self.biases = nn.ParameterList(0.1 * torch.randn(n) for n in sizes[1:])

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        self._require_in_ball(x, 0.0)
        return self._frozen()(x, context)

    @property
    def guarantee(self) -> Certificate:
        with torch.no_grad():
            distance = float(self._intervals()[1]) * (1 + MARGIN)
        return Certificate.near_identity(min(distance, self.contraction))

    def _intervals(self) -> tuple[list[Tensor], Tensor]:
        """The most that each neuron receives from the ball, and the Lipschitz bound of NN."""
        weights = [weight.double() for weight in self.weights]
        reach = self.radius * weights[0].norm(dim=0)
        tops, bound, slopes = [], weights[0].new_ones(()), weights[0].new_ones(self.size)
        for weight, bias, following in zip(weights, self.biases, weights[1:], strict=False):
            top = (reach + bias).clamp_min(1e-6)
            tops.append(top)
            # Each neuron's greatest slope 3 top² is shared between its two neighbouring matrices.
            bound = bound * spectral_norm(slopes[:, None] * weight * (math.sqrt(3) * top))
            slopes, reach = math.sqrt(3) * top, top**3 @ following.relu()
        return tops, bound * spectral_norm(slopes[:, None] * weights[-1])

    def _frozen(self) -> RowMap:
        tops, bound = self._intervals()
        limit = self.contraction / (1 + MARGIN)
        scale = limit / bound.clamp_min(limit)

        def f(x: Tensor, context: Tensor | None) -> Tensor:
            require_vectors(x, self.size)
            hidden = x
            for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
                if index:  # Linear past the top, so that a solver may leave the ball on its way.
                    inside = hidden.relu().minimum(tops[index - 1].to(x.dtype))
                    hidden = inside**2 * (3 * hidden - 2 * inside)
                hidden = torch.addmm(bias.to(x.dtype), hidden, weight.to(x.dtype))
            return x + scale * hidden

        return f

    def _relaxation(self, bounds: Certificate) -> float:
        return 1.0

    def _solve(self, y: Tensor, context: Tensor | None, error: Tensor, max_steps: int) -> Solution:
        found = super()._solve(y, context, error, max_steps)
        self._require_in_ball(found.x, error)
        return found

    def _require_in_ball(self, x: Tensor, error: Tensor | float) -> None:
        size = self.norm(x.detach())
        if (size - error > self.radius * (1 + MARGIN)).any():
            raise InputError(
                f"Coefficients of norm {size.max():.3g} lie outside the certified ball of radius "
                f"{self.radius:.3g}. Scale the input down, or raise the radius."
            )

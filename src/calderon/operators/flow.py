"""Invertible operators as probability distributions."""

import torch
from torch import Tensor, nn
from torch.distributions import Transform, constraints

from calderon.operators.arguments import grid_of
from calderon.operators.domains import Grid
from calderon.operators.finite_rank import FiniteRank
from calderon.operators.invertible import Invertible
from calderon.operators.spaces import Space
from calderon.runtime.errors import InputError


class OperatorTransform(Transform):
    """An operator as a `torch.distributions.Transform` of events (channels, *grid).

    Args:
        grid_axes: How many axes the grid has.
        context: Shape (*batch, context_features), broadcast over samples.
    """

    bijective = True

    def __init__(
        self,
        operator: Invertible,
        grid_axes: int = 1,
        context: Tensor | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(cache_size=cache_size)
        self.operator, self.grid_axes, self.context = operator, grid_axes, context
        self._event_axes = 1 if operator.domain is None else 1 + grid_axes
        self.domain = self.codomain = constraints.independent(constraints.real, self._event_axes)

    def with_cache(self, cache_size: int = 1) -> "OperatorTransform":
        return OperatorTransform(self.operator, self.grid_axes, self.context, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        return self.operator(*self._flatten(x)).reshape(x.shape)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.operator.inverse(*self._flatten(y)).reshape(y.shape)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.operator.log_det(*self._flatten(x)).reshape(x.shape[: -self._event_axes])

    def _flatten(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        events = x.reshape(-1, *x.shape[-self._event_axes :])
        if self.context is None:
            return events, None
        context = self.context.expand(*x.shape[: -self._event_axes], self.context.shape[-1])
        return events, context.reshape(len(events), -1)


class Flow(nn.Module):
    """The law of the function x for which z = F(x) is a Gaussian field.

    Densities on a grid diverge as it is refined. The density relative to the Gaussian does not:

        log p(x) = log det DF(x) − Σ_j (z_j² − x_j²) / (2 λ_j).

    Args:
        operator: F.
        variances: λ_j of the coefficients in `reference`, shape (size,) or (channels, size).
        reference: The space of the Gaussian. It contains the operator's, which is the default.
    """

    def __init__(
        self, operator: FiniteRank, variances: Tensor, reference: Space | None = None
    ) -> None:
        super().__init__()
        self.operator, self.reference = operator, reference or operator.space
        shape = operator.channels, self.reference.size
        if variances.shape not in (shape, shape[1:]) or not (variances > 0).all():
            raise InputError(
                f"Cannot use these variances of shape {tuple(variances.shape)}. "
                f"Give {shape[1]} positive numbers, one for each basis function."
            )
        self.variances = nn.Buffer(variances.expand(shape).clone())

    def log_density(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """The log-density of each function relative to the Gaussian, the same on every grid."""
        self._require_nested(grid_of(x))
        before, after = self.reference.encode(x), self.reference.encode(self.operator(x, context))
        energy = ((after - before) * (after + before) / (2 * self.variances)).sum((1, 2))
        return self.operator.log_det(x, context) - energy

    def sample(
        self,
        count: int,
        grid: Grid,
        context: Tensor | None = None,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Draw functions on any grid, shape (count, channels, *grid)."""
        self._require_nested(grid)
        noise = self.variances.new_empty(count, *self.variances.shape).normal_(generator=generator)
        gaussian = self.reference.decode(noise * self.variances.sqrt(), grid)
        return self.operator.inverse(gaussian, context)

    def _require_nested(self, grid: Grid) -> None:
        space = self.operator.space
        if self.reference == space:
            return
        basis = space.decode(torch.eye(space.size, dtype=torch.float64)[:, None], grid)
        if not torch.allclose(self.reference.project(basis), basis, atol=1e-8):
            raise InputError(
                "The reference does not contain the operator's space, so there is no density. "
                "Use a space of the same kind with at least as many functions."
            )

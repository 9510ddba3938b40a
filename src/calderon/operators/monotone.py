"""The default network: strongly monotone for all weights, with a Jacobian in closed form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor, nn

from calderon.operators.arguments import require_bounds, require_count, require_vectors
from calderon.operators.certificate import MARGIN, Certificate
from calderon.operators.invertible import Chain, Invertible
from calderon.operators.solvers import Equation, Root, newton
from calderon.operators.tightening import Skip, Tightened
from calderon.operators.weights import (
    Bias,
    Memo,
    contractive_matrix,
    free_for_identity,
    isometry,
    monotone_matrix,
)

_MAX_SWEEPS = 32  # By then Newton's method is cheaper.
_FLOAT32_REACH = 1e-6  # The relative residual that sweeps in float32 reliably attain.


@dataclass(frozen=True)
class _Weights:
    """The map x ↦ x linear + φ(x into + inner) out + outer, on rows x."""

    linear: Tensor
    into: Tensor
    out: Tensor
    inner: Tensor
    outer: Tensor

    def output(self, x: Tensor, hidden: Tensor) -> Tensor:
        return torch.addmm(self.outer, x, self.linear).addmm_(hidden, self.out)

    @cached_property
    def outer_products(self) -> Tensor:
        return (self.into.T[:, :, None] * self.out[:, None, :]).flatten(1)

    @cached_property
    def on_columns(self) -> tuple[Tensor, Tensor, Tensor]:
        """The inverse of the linear part, the way into the neurons, and the way back."""
        undo = torch.linalg.inv(self.linear.T)
        return undo, self.into.T.contiguous(), -undo @ self.out.T


class MonotoneNetwork(Invertible):
    """f(x) = (upper + lower)/2 · x + (upper − lower)/2 · H(x) on vectors, with H 1-Lipschitz.

        H(x) = U₀ᵀ K V₀ x + U₁ᵀ Ψ φ(Ψ⁻¹ V₁ x + b),    φ(z) = √(1 + z²).

    [U₀; U₁] and [V₀; V₁] have orthonormal columns, ‖K‖ < 1, Ψ is positive diagonal and
    |φ'| < 1. So f has monotonicity `lower` and Lipschitz constant `upper` for all parameters.
    It starts close to the identity.

    References:
        The form of f is that of Wang, Dvijotham and Manchester (2024), "Monotone, bi-Lipschitz,
        and Polyak-Łojasiewicz networks".
    """

    def __init__(
        self,
        size: int,
        width: int = 64,
        *,
        lower: float = 0.5,
        upper: float = 2.0,
        context_features: int = 0,
    ) -> None:
        super().__init__()
        require_count(size=size, width=width)
        require_bounds(lower, upper)
        self.bounds = Certificate.strongly_monotone(lower, upper)
        spreads = torch.tensor([0.3, 0.03])[:, None, None]
        self.frames = nn.Parameter(spreads * torch.randn(2, width, size))
        self.mixing = nn.Parameter(free_for_identity(lower, upper) * torch.eye(size))
        self.log_scale = nn.Parameter(torch.full((width,), math.log(0.3 / math.sqrt(width))))
        self.inner = Bias(width, context_features, spread=1.0)
        self.outer = Bias(size, context_features)
        self._memo = Memo()

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        weights = self._weights(x, context)
        return weights.output(x, _soft_abs(torch.addmm(weights.inner, x, weights.into)))

    def jacobian(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self.linearize(x, context)[1]

    def linearize(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """f(x) and Df(x), in one pass."""
        weights = self._weights(x, context)
        z = torch.addmm(weights.inner, x, weights.into)
        hidden = _soft_abs(z)
        y = weights.output(x, hidden)
        if len(x) < x.shape[1]:
            return y, (weights.linear + weights.into * (z / hidden)[:, None] @ weights.out).mT
        # With the neurons' outer products at hand, a whole batch is one matrix product.
        flat = torch.addmm(weights.linear.flatten(), z / hidden, weights.outer_products)
        return y, flat.unflatten(1, weights.linear.shape).mT

    def skip(self) -> Skip:
        """The matrices on which the Jacobian depends; Ψ cancels from it."""
        lower, upper = self.bounds.lower * (1 + MARGIN), self.bounds.upper * (1 - MARGIN)
        _, width, size = self.frames.shape
        # Scaled so, an optimiser's noise does not pile up in neurons that cancel one another.
        # They would fit no better, and would loosen the certificate several times over.
        v, u = isometry(self.frames / math.sqrt(width))
        mixing = v[:size].T @ contractive_matrix(self.mixing) @ u[:size]
        linear = monotone_matrix(mixing, lower, upper)
        return Skip(linear, v[size:].T, (upper - lower) / 2 * u[size:])

    def sweep(
        self, y: Tensor, context: Tensor | None, goal: Tensor, start: Tensor, max_steps: int
    ) -> tuple[Tensor, int]:
        """Approach f⁻¹(y) by solving for the linear part exactly and iterating on the rest."""
        weights = self._weights(y, context)
        undo, into, back = weights.on_columns  # Thin products are quicker with a batch in columns.
        base, one = undo @ (y - weights.outer).T, y.new_ones(())
        inner = weights.inner.expand(len(y), -1).T.contiguous()
        z, x, sweeps = torch.empty_like(inner), start.T, 0
        limit = min(max_steps, _MAX_SWEEPS)
        planned = min(6 if start is y else 1, limit)
        while 0 < planned <= limit - sweeps:
            for _ in range(planned):
                torch.addmm(inner, into, x, out=z)
                before, x = x, torch.addmm(base, back, torch.addcmul(one, z, z, out=z).sqrt_())
            sweeps += planned
            # A test costs as much as a sweep, so plan ahead at a typical gain of 6 a sweep.
            excess = math.sqrt((x - before).div_(goal).square_().sum(0).max()) / 4
            planned = math.ceil(math.log(excess, 6)) if 1 < excess < math.inf else 0
        return x.T, sweeps

    def _weights(self, x: Tensor, context: Tensor | None) -> _Weights:
        def build() -> _Weights:
            linear, into, out = self.skip()
            scale = self.log_scale.double().clamp(-20, 20).exp()
            linear, into, out = (
                m.to(x.dtype) for m in (linear, into / scale, scale[:, None] * out)
            )
            inner = self.inner.constant.to(x.dtype)
            # Measuring φ from its value at x = 0 keeps the offset from drifting with the weights.
            outer = self.outer.constant.to(x.dtype) - _soft_abs(inner) @ out
            return _Weights(linear, into, out, inner, outer)

        sources = self.frames, self.mixing, self.log_scale, self.inner.constant, self.outer.constant
        weights = self._memo.get(x.dtype, sources, build)
        require_vectors(x, weights.linear.shape[0])
        if not self.inner.features:
            return weights
        inner = self.inner(x, context)
        outer = self.outer(x, context) - _soft_abs(inner) @ weights.out
        return replace(weights, inner=inner, outer=outer)

    def _root(self, y: Tensor, context: Tensor | None, goal: Tensor, max_steps: int) -> Root:
        start, sweeps = self.sweep(y, context, goal, y, max_steps // 2)
        equation = Equation(self, y, context, goal, 2 / (self.bounds.lower + self.bounds.upper))
        root = newton(equation, self.jacobian, start, max_steps - sweeps)
        return root._replace(steps=root.steps + sweeps)


class MonotoneChain(Tightened):
    """A composition of `MonotoneNetwork`s, certified and inverted as a whole."""

    def __init__(self, layers: Sequence[MonotoneNetwork]) -> None:
        super().__init__()
        self.chain = Chain(*layers)
        self.bounds = self.chain.guarantee

    def _skips(self) -> list[Skip]:
        return [layer.skip() for layer in self.chain.layers]

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self.chain(x, context)

    def jacobian(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        first, *others = self.chain.layers
        x, product = first.linearize(x, context)
        for layer in others:
            x, factor = layer.linearize(x, context)
            product = torch.bmm(product.mT, factor.mT).mT
        return product

    def log_det(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        # One determinant of the product is quicker, but loses digits with its condition number.
        if self.bounds.upper > 1e3 * self.bounds.lower:
            return self.chain.log_det(x, context)
        return super().log_det(x, context)

    def _root(self, y: Tensor, context: Tensor | None, goal: Tensor, max_steps: int) -> Root:
        """Sweep through the layers, check once in float64, and redo the rows that fall short."""
        layers = list(self.chain.layers)
        share = goal / len(layers)
        floor = _FLOAT32_REACH * y.norm(dim=1).clamp_min(1)
        needs_float64 = bool((goal < floor).any())
        rough_goal = torch.maximum(share, floor / len(layers)).float()
        x, steps = y, 0
        for layer in reversed(layers):
            target, rough = x, x.float()
            x, sweeps = layer.sweep(rough, context, rough_goal, rough, max_steps)
            if needs_float64:
                x, more = layer.sweep(target, context, share, x.double(), max_steps - sweeps)
                sweeps += more
            steps += sweeps
        x = x.double().contiguous()
        residual = (self(x, context) - y).norm(dim=1)
        if len(rows := (~(residual <= goal)).nonzero()[:, 0]):
            part = Equation(self, y, context, goal, 0.0).rows(rows)
            found = self.chain._solve(
                part.y, part.context, part.goal / self.bounds.upper, max_steps
            )
            x[rows], residual[rows] = found.x, part.residual(found.x).norm(dim=1)
            steps += found.steps
        return Root(x, residual, steps)


def _soft_abs(z: Tensor) -> Tensor:
    """φ(z) = √(1 + z²)."""
    return torch.addcmul(z.new_ones(()), z, z).sqrt_()

"""Invertible layers that act on all of a function."""

import math

import torch
from torch import Tensor, nn

from calderon.operators.activations import Activation
from calderon.operators.arguments import (
    grid_of,
    require_bounds,
    require_channels,
    require_contraction,
    require_count,
)
from calderon.operators.bounded import Bounded, BoundedLinear, mix_channels
from calderon.operators.certificate import MARGIN, Certificate
from calderon.operators.domains import Domain, Torus
from calderon.operators.invertible import Invertible
from calderon.operators.solvers import Root, RowMap
from calderon.operators.spaces import Space
from calderon.operators.weights import contractive_matrix, free_for_identity, monotone_matrix
from calderon.runtime.errors import InputError


class Layer(Invertible):
    """F(x) = x + s · T₂ G(T₁ x), where s ≤ 1 keeps the second term a contraction.

    Args:
        g: The nonlinear operator G.
        before: T₁, or None for the identity.
        after: T₂, or None for the identity.
        contraction: The most that ‖T₂‖ Lip(G) ‖T₁‖ may be, whatever training does.
        lower: A lower Lipschitz constant of x + T₂ G(T₁ x) for which you vouch. With it s = 1,
            and the layer need not be monotone.
        domain: Needed only if no part fixes the domain; the torus by default.

    References:
        Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
        discretized?", Definition 4 and Lemmas 3 and 4.
    """

    def __init__(
        self,
        g: Bounded,
        before: BoundedLinear | None = None,
        after: BoundedLinear | None = None,
        *,
        contraction: float = 0.9,
        lower: float | None = None,
        domain: Domain | None = None,
    ) -> None:
        super().__init__()
        require_contraction(contraction)
        if lower is not None and not 0 < lower < math.inf:
            raise InputError(f"lower={lower} bounds nothing. Give a positive number.")
        self.g, self.before, self.after = g, before, after
        self.contraction, self.lower = contraction, lower
        domains = {domain, *(part.domain for part in self._parts())} - {None}
        if len(domains) > 1:
            raise InputError("The parts of this layer lie on different domains. Use one for all.")
        self.domain = domains.pop() if domains else Torus()

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self._frozen()(x, context)

    @property
    def guarantee(self) -> Certificate:
        with torch.no_grad():
            distance = float(self.scale() * self._lipschitz()) * (1 + MARGIN)
        bounds = Certificate.near_identity(distance)
        if self.lower is None:
            return bounds
        return bounds.best(Certificate(lower=self.lower, upper=math.inf, monotone=-math.inf))

    @torch.no_grad()
    def tail(self, space: Space, like: Tensor) -> float:
        """A bound on Lip(F − F^V), where F^V = Id + P_V (F − Id) P_V, on the grid of `like`."""
        if self.before is None or self.after is None:
            raise InputError("This layer has no compact T₁ and T₂. Give it before= and after=.")
        inner = self.g(self.before(like))
        tails = self.before.tail(space, like) * self.after.lipschitz()
        tails = tails + self.after.tail(space, inner) * self.before.lipschitz()
        return float(self.scale() * self.g.lipschitz() * tails) * (1 + MARGIN)

    def _parts(self) -> list[Bounded]:
        return [part for part in (self.before, self.g, self.after) if part is not None]

    def _lipschitz(self) -> Tensor:
        return math.prod((part.lipschitz() for part in self._parts()), start=torch.tensor(1.0))

    def scale(self) -> Tensor | float:
        """The factor s."""
        if self.lower is not None:
            return 1.0
        limit = self.contraction / (1 + 2 * MARGIN)
        return limit / self._lipschitz().clamp_min(limit)

    def _frozen(self) -> RowMap:
        scale, parts = self.scale(), self._parts()

        def f(x: Tensor, context: Tensor | None) -> Tensor:
            change = x
            for part in parts:
                change = part(change, context)
            if change.shape != x.shape:
                raise InputError(
                    f"The layer's parts turn shape {tuple(x.shape)} into {tuple(change.shape)}. "
                    "End with as many channels as you start with."
                )
            return x + scale * change

        return f

    def _relaxation(self, bounds: Certificate) -> float:
        return 1.0 if bounds.monotone > 0 else 0.0


class Nemytskii(Invertible):
    """u ↦ σ ∘ u, strongly monotone if the least slope of σ is positive.

    References:
        The discretization paper, Proposition 2.
    """

    def __init__(self, activation: Activation, domain: Domain | None = None) -> None:
        super().__init__()
        self.activation, self.domain = activation, domain or Torus()
        self.bounds = Certificate.strongly_monotone(activation.least_slope, activation.lipschitz)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self.activation.function(x)

    def log_det(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self.activation.slope(x).abs().log().flatten(1).sum(1)

    def _root(self, y: Tensor, context: Tensor | None, goal: Tensor, max_steps: int) -> Root:
        """Newton's method at each point, kept inside the bracket that the slopes give."""
        x, steps = y, 0
        low, high = torch.full_like(y, -math.inf), torch.full_like(y, math.inf)
        while ((size := self.norm(residual := self(x) - y)) > goal).any() and steps < max_steps:
            far = x - residual / self.activation.least_slope
            near = x - residual / self.activation.greatest_slope
            low, high = low.maximum(far.minimum(near)), high.minimum(far.maximum(near))
            x = (x - residual / self.activation.slope(x)).clamp(low, high)
            if steps % 3 == 2:  # An occasional bisection stops Newton's method from cycling.
                x = (low + high) / 2
            steps += 1
        return Root(self.to_rows(x), size, steps)

    def _solve_adjoint(
        self, x: Tensor, context: Tensor | None, gradient: Tensor, max_steps: int
    ) -> Tensor:
        return gradient / self.activation.slope(x).flatten(1)


class Linear(Invertible):
    """A strongly monotone linear layer, whose certificate is exact and within [lower, upper].

    It has a channel matrix for each basis function of `space`, and one for all that lies outside.

    References:
        The discretization paper, Lemma 2.
    """

    def __init__(
        self, space: Space, channels: int = 1, *, lower: float = 0.5, upper: float = 2.0
    ) -> None:
        super().__init__()
        require_count(channels=channels)
        require_bounds(lower, upper)
        self.space, self.domain, self.lower, self.upper = space, space.domain, lower, upper
        noise = 0.05 * torch.randn(space.size + 1, channels, channels)
        self.free = nn.Parameter(free_for_identity(lower, upper) * torch.eye(channels) + noise)

    def matrices(self) -> Tensor:
        """Shape (space.size + 1, channels, channels); the last acts outside the space."""
        return monotone_matrix(contractive_matrix(self.free), self.lower, self.upper)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self._apply_matrices(self.matrices(), x)

    @property
    def guarantee(self) -> Certificate:
        with torch.no_grad():
            return Certificate.of_matrices(self.matrices())

    def log_det(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        logs = torch.linalg.slogdet(self.matrices()).logabsdet.to(x.dtype)
        outside = math.prod(grid_of(x)) - self.space.size
        return (logs[:-1].sum() + outside * logs[-1]).expand(len(x))

    def _apply_matrices(self, matrices: Tensor, x: Tensor) -> Tensor:
        require_channels(x, matrices.shape[-1])
        extra = (matrices[:-1] - matrices[-1]).to(x.dtype)
        inside = torch.einsum("koi,bik->bok", extra, self.space.encode(x))
        return mix_channels(matrices[-1], x) + self.space.decode(inside, grid_of(x))

    def _root(self, y: Tensor, context: Tensor | None, goal: Tensor, max_steps: int) -> Root:
        x = self._apply_matrices(self.matrices().inverse(), y)
        return Root(self.to_rows(x), self.norm(self(x) - y), 1)

    def _solve_adjoint(
        self, x: Tensor, context: Tensor | None, gradient: Tensor, max_steps: int
    ) -> Tensor:
        transposed = self.matrices().inverse().mT
        return self.to_rows(self._apply_matrices(transposed, self.from_rows(gradient, x)))

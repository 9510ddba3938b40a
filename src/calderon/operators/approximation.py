"""Any bi-Lipschitz map, on a ball, as a composition of strongly monotone finite-rank blocks.

References:
    Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
    discretized?", Theorem 5.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from calderon.operators.arguments import require_count
from calderon.operators.domains import Domain, Grid, Torus
from calderon.operators.factorization import split_matrix
from calderon.operators.finite_rank import FiniteRank
from calderon.operators.invertible import Chain, ConvergenceError, Invertible
from calderon.operators.monotone import MonotoneChain, MonotoneNetwork
from calderon.operators.networks import MatrixMap
from calderon.operators.spaces import Fourier, Space
from calderon.runtime.errors import InputError

Map = Callable[[Tensor], Tensor]
MAX_COEFFICIENTS = 128
_SPACE_SHARE = 0.5  # Of the tolerance, which the modes that are left out may take.
_LINEAR_STEP = 0.9  # How far a linear block may be from the identity.
_STARTS, _SEARCH_STEPS = 64, 60  # Of the search for the greatest error.
_SAMPLES, _BATCH, _DEPTH = 8192, 256, 3  # Of the fit.
_FIRST_STEPS, _FIRST_WIDTH = 250, 32  # Both double with each round.


@dataclass(frozen=True, kw_only=True)
class Approximation:
    """G ∘ A, which is close to a given map on a ball.

    Attributes:
        operator: G ∘ A. It is certified invertible everywhere, and on every grid.
        error: The greatest distance from the map that a search of the ball found. It is
            attained, and so it is no proof.
        reflects: Whether A reverses the first basis function; otherwise it is the identity.
    """

    operator: FiniteRank
    error: float
    reflects: bool


@dataclass(frozen=True)
class _Ball:
    """The functions on a grid whose norm is at most `radius`."""

    domain: Domain
    like: Tensor
    radius: float

    def coefficients(self, space: Space, count: int) -> Tensor:
        """Random points, most of them near the sphere, where a map is hardest to follow."""
        points = torch.randn(count, self.like.shape[1] * space.size)
        points *= torch.rand(points.shape) ** torch.randint(4, (count, 1))  # Some near the axes.
        lengths = self.radius * torch.rand(count, 1) ** 0.25
        return points * lengths / points.norm(dim=1, keepdim=True)

    def functions(self, space: Space, coefficients: Tensor) -> Tensor:
        return space.decode(coefficients.unflatten(1, (-1, space.size)), self.like.shape[2:])

    def farthest(self, f: Map, g: Map, space: Space) -> tuple[Tensor, float]:
        """Where a gradient search over all of the grid finds two maps farthest apart."""

        def each(values: Tensor) -> Tensor:
            return values.view(-1, *[1] * (self.like.ndim - 1))

        def distances(x: Tensor) -> tuple[Tensor, Tensor]:
            """At the nearest inputs in the ball, and those inputs."""
            x = x.detach() / each(self.domain.norm(x.detach()) / self.radius).clamp(min=1)
            return self.domain.norm(f(x.requires_grad_()) - g(x)), x

        x = self.functions(space, self.coefficients(space, 16 * _STARTS))
        with torch.no_grad():
            found, x = distances(x + self.radius / 8 * torch.randn_like(x))
        x, greatest = x[found.topk(_STARTS).indices], 0.0
        for step in range(_SEARCH_STEPS):
            found, x = distances(x)
            greatest = max(greatest, found.max().item())
            # The steepest way in the domain's own norm, so that no step is spent on noise.
            slope = torch.autograd.grad(found.sum(), x)[0] / self.domain.weights(x)
            length = self.radius / 2 * (1 - step / _SEARCH_STEPS) ** 2
            x = x + length * slope / each(self.domain.norm(slope)).clamp(min=1e-30)
        return distances(x)[1].detach(), greatest


def approximate(
    f: Map,
    tolerance: float,
    *,
    radius: float,
    grid: Grid,
    channels: int = 1,
    spaces: Iterable[Space] | None = None,
    rounds: int = 5,
    seed: int = 0,
) -> Approximation:
    """Find a certified invertible operator within `tolerance` of F on the ball of this radius.

    A subspace is grown until it holds what F changes. Df(0) gives a reflection, if it reverses
    orientation, and linear blocks. Monotone networks are fitted to the rest, and are widened and
    fitted longer until a search finds no input in the ball that they miss.

    Args:
        f: F, a differentiable function of tensors (batch, channels, *grid). It must be
            bi-Lipschitz, and the identity plus a compact map.
        grid: Where F is evaluated.
        spaces: Growing candidates for the subspace. By default, Fourier spaces of the domain of
            F if it has one, and otherwise of the torus.
        rounds: Of fitting. Each takes two to four times as long as the one before.

    Raises:
        ConvergenceError: If the last round is not within the tolerance.
    """
    require_count(channels=channels, rounds=rounds)
    if not (0 < tolerance < math.inf and 0 < radius < math.inf):
        raise InputError(
            f"Cannot use tolerance={tolerance} and radius={radius}. Give both above 0."
        )
    like = torch.zeros(1, channels, *grid)
    with torch.no_grad():
        if (value := f(like)).shape != like.shape or not value.isfinite().all():
            raise InputError("The map must give finite functions of its input's shape. Check it.")
    if spaces is None:
        domain, most = getattr(f, "domain", None) or Torus(), MAX_COEFFICIENTS // channels
        sizes = sorted({2 * int(1.3**n) - 1 for n in range(17)})
        spaces = (Fourier(n, domain) for n in sizes if n <= min(most, math.prod(grid) // 2))
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        for space in spaces:
            ball = _Ball(space.domain, like, radius)
            if ball.farthest(f, _compressed(f, space), space)[1] < _SPACE_SHARE * tolerance:
                return _fitted(f, space, ball, tolerance, rounds)
    raise InputError(
        f"No subspace holds this map to tolerance={tolerance}. It must leave high modes nearly "
        "unchanged: for a smoothing map use SmoothingOperator. Or give larger spaces."
    )


def _compressed(f: Map, space: Space) -> Map:
    """Id + P (F − Id) P."""

    def compressed(x: Tensor) -> Tensor:
        low = space.project(x)
        return x - low + space.project(f(low))

    return compressed


def _fitted(f: Map, space: Space, ball: _Ball, tolerance: float, rounds: int) -> Approximation:
    def on_coefficients(points: Tensor) -> Tensor:
        return space.encode(f(ball.functions(space, points))).flatten(1)

    def jacobians(points: Tensor) -> Tensor:
        found = torch.autograd.functional.jacobian(lambda p: on_coefficients(p).sum(0), points)
        return found.transpose(0, 1).double()

    points = ball.coefficients(space, _SAMPLES)
    size, slopes = points.shape[1], jacobians(torch.cat([0 * points[:1], points[:_BATCH]]))
    signs = torch.linalg.slogdet(slopes).sign
    if not (signs * signs[0] > 0).all():
        raise InputError("The map folds this ball, so it has no inverse there. Shrink the radius.")
    reflection, matrices = split_matrix(slopes[0].numpy(), _LINEAR_STEP)
    repeated = [matrix for matrix, count in matrices for _ in range(count)]
    linear = [MatrixMap(torch.from_numpy(m)) for m in (reflection, *repeated) if m is not None]
    # The blocks get twice the room, in logarithms, that the slopes seen so far would take.
    stretches = torch.linalg.svdvals(torch.linalg.solve(slopes[0], slopes, left=False))
    room = (1.5 * float(stretches.log().abs().max().exp())) ** (2 / _DEPTH)
    least = math.inf
    for effort in (2**n for n in range(rounds)):
        width = _FIRST_WIDTH * effort
        blocks = [MonotoneNetwork(size, width, lower=1 / room, upper=room) for _ in range(_DEPTH)]
        network = MonotoneChain(blocks)
        with torch.no_grad():
            inputs, targets = Chain(*linear)(points), on_coefficients(points)
        _fit(network, inputs, targets, _FIRST_STEPS * effort)
        operator = FiniteRank(space, Chain(*linear, network), ball.like.shape[1])
        hardest, error = ball.farthest(f, operator.requires_grad_(False), space)
        if error <= tolerance:
            return Approximation(operator=operator, error=error, reflects=reflection is not None)
        least = min(least, error)
        points = torch.cat([points, space.encode(hardest).flatten(1).repeat(4, 1)])
    raise ConvergenceError(
        f"The closest operator is {least:.2g} from the map, not {tolerance:.2g}. "
        "Raise rounds or tolerance, or shrink the radius."
    )


def _fit(network: Invertible, inputs: Tensor, targets: Tensor, steps: int) -> None:
    """Minimise the L⁴ norm of the error over the inputs, which leans towards the greatest."""
    optimiser = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)
    for step in range(steps):
        done = (step + 1) / steps
        optimiser.param_groups[0]["lr"] = 0.04 * min(20 * done, 1 - done)
        rows = torch.randint(len(inputs), (_BATCH,))
        optimiser.zero_grad()
        (network(inputs[rows]) - targets[rows]).norm(dim=1).norm(4).backward()
        optimiser.step()

"""Does an operator stay invertible when it is discretized?

In finite dimensions a path of invertible maps cannot change the sign of its determinant, but in
infinite dimensions it can. So the discretization of an invertible operator may be singular.

References:
    Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
    discretized?", Theorem 2.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from scipy.optimize import brentq
from torch import Tensor

from calderon.operators.arguments import grid_of
from calderon.operators.discretization import Discretization, Operator
from calderon.operators.search import descend
from calderon.operators.spaces import Space


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What became of an operator on one subspace.

    Attributes:
        verdict: "certified" proves invertibility, from strong monotonicity. "singular" means
            that the Jacobian of P_V F|_V is singular, or changes orientation, at `witness`.
            "no failure found" proves nothing.
        least_singular_value: The least that the search met.
        orientation: The sign of the determinant; 0 if singular.
        witness: The function, shape (channels, *grid), at which the search did worst.
    """

    space: Space
    verdict: Literal["certified", "singular", "no failure found"]
    least_singular_value: float
    orientation: int
    witness: Tensor


def signed_margin(matrices: Tensor) -> Tensor:
    """The least singular value with the sign of the determinant: continuous, and 0 if singular."""
    return torch.linalg.svdvals(matrices)[..., -1] * torch.linalg.slogdet(matrices.detach()).sign


@torch.no_grad()
def singular_parameters(matrix: Callable[[float], Tensor], scan: Sequence[float]) -> list[float]:
    """Where the determinant of a path of matrices vanishes or changes sign along `scan`."""

    def margin(t: float) -> float:
        return float(signed_margin(matrix(t)))

    samples = [(float(t), margin(t)) for t in scan]
    pairs = itertools.pairwise(samples)
    crossings = [brentq(margin, s, t) for (s, left), (t, right) in pairs if left * right < 0]
    return sorted(crossings + [t for t, value in samples if value == 0])


@torch.no_grad()
def check_discretizations(
    operator: Operator, spaces: Iterable[Space], inputs: Tensor, *, steps: int = 50
) -> list[Finding]:
    """Look for inputs at which P_V F|_V stops being a diffeomorphism, for each space V.

    Args:
        operator: Any differentiable PyTorch function of (batch, channels, *grid).
        inputs: Typical inputs. Gradient descent moves them towards a singular Jacobian.

    Example:
        A quarter turn of the circle is an isometry, but it takes cos t out of span(1, cos t):

        >>> from calderon.operators import Fourier
        >>> spaces, inputs = [Fourier(2), Fourier(3)], torch.randn(2, 1, 16)
        >>> findings = check_discretizations(lambda x: x.roll(4, -1), spaces, inputs)
        >>> [finding.verdict for finding in findings]
        ['singular', 'no failure found']
    """
    return [_check_space(operator, space, inputs, steps) for space in spaces]


def check_path(
    family: Callable[[float], Operator], space: Space, at: Tensor, scan: Sequence[float]
) -> list[float]:
    """The parameters t at which the discretization of family(t) is singular.

    Args:
        at: One function, shape (1, channels, *grid), at which Jacobians are taken.
        scan: Increasing values of t. Two crossings between neighbours cancel and are missed.
    """
    point = space.encode(at).flatten(1)

    def jacobian(t: float) -> Tensor:
        return Discretization(family(t), space, grid_of(at), at.shape[1]).jacobian(point)[0]

    return singular_parameters(jacobian, scan)


def _check_space(operator: Operator, space: Space, inputs: Tensor, steps: int) -> Finding:
    grid, channels = grid_of(inputs), inputs.shape[1]
    discrete = Discretization(operator, space, grid, channels)
    starts = space.encode(inputs).flatten(1)
    first = discrete.jacobian(starts[:1])
    orientation = 1 if signed_margin(first) > 0 else -1
    noise = 100 * torch.finfo(inputs.dtype).eps * max(1.0, float(first.abs().max()))

    def margin(points: Tensor) -> Tensor:
        return orientation * signed_margin(discrete.jacobian(points))

    points, margins = descend(margin, starts, steps)
    worst, least = points[margins.argmin()][None], float(margins.min())
    singular = least <= noise
    if least < -noise:  # Both orientations occur, so the segment between them holds a zero.
        gap = worst - starts[:1]
        worst = starts[:1] + brentq(lambda t: float(margin(starts[:1] + t * gap)), 0, 1) * gap
        least = float(margin(worst))
    certified = discrete.guarantee.monotone > 0
    return Finding(
        space=space,
        verdict="singular" if singular else "certified" if certified else "no failure found",
        least_singular_value=abs(least),
        orientation=0 if singular else orientation,
        witness=space.decode(worst.unflatten(1, (channels, -1)), grid)[0],
    )

"""A bi-Lipschitz layer as a product of layers that are each close to the identity.

References:
    Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
    discretized?", Theorem 4.
"""

import copy
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import linalg
from torch import Tensor

from calderon.operators.certificate import Certificate
from calderon.operators.discretization import Discretization
from calderon.operators.domains import Grid
from calderon.operators.finite_rank import FiniteRank
from calderon.operators.homotopy import (
    INNER_TOLERANCE,
    Dilation,
    Step,
    certified_times,
    count_factors,
    searched_times,
)
from calderon.operators.invertible import Chain, Invertible
from calderon.operators.layers import Layer
from calderon.operators.networks import MatrixMap
from calderon.operators.spaces import Fourier, Space
from calderon.runtime.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Factorization:
    """F = H_J ∘ … ∘ H_1 ∘ A₀ on a ball, with Lip(H_k − Id) < ε everywhere.

    Attributes:
        reflection: A₀, which reverses the first basis function; None if it is the identity.
        factors: H_1 to H_J, each strongly monotone.
        space: The subspace in which all factors but the last move their input.
        certified: Whether ε is proven for all factors, or estimated for the nonlinear ones.
    """

    reflection: Invertible | None
    factors: tuple[Invertible, ...]
    space: Space
    certified: bool

    def product(self) -> Chain:
        """The composition, which equals F on the ball."""
        return Chain(*([] if self.reflection is None else [self.reflection]), *self.factors)


@torch.no_grad()
def factorize(
    layer: Layer | FiniteRank,
    epsilon: float,
    *,
    radius: float,
    grid: Grid,
    channels: int = 1,
    curvature: float | None = None,
    spaces: Iterable[Space] | None = None,
) -> Factorization:
    """Factor a bi-Lipschitz layer into at most one reflection and layers within ε of Id.

    A subspace W is grown until F is close to its compression f. The derivative Df(0) splits
    into a reflection, equal rotations and equal stretches, and a homotopy leads from it to f.
    A last factor restores what W left out. The count grows as 1/ε.

    Args:
        layer: F, with a positive lower Lipschitz constant. It is copied, and left as it is.
        radius: The product equals F on inputs of at most this norm.
        grid: The quadrature grid on which a `Layer` is compressed.
        channels: The channels of a `Layer`'s input.
        curvature: A Lipschitz constant of DF. With it ε is proven; without it, the nonlinear
            steps are sized by a gradient search.
        spaces: Growing candidates for W; by default Fourier spaces of the layer's domain.
    """
    if not (0 < epsilon < 1 and 0 < radius < math.inf and (curvature is None or curvature >= 0)):
        raise InputError(
            f"Cannot factor with epsilon={epsilon}, radius={radius} and curvature={curvature}. "
            "Use 0 < epsilon < 1, a positive radius, and a curvature of 0 or more."
        )
    if not isinstance(layer, Layer | FiniteRank) or not layer.certificate.lower > 0:
        raise InputError("Cannot factor this. Pass a Layer or FiniteRank with a lower bound.")
    layer = copy.deepcopy(layer).requires_grad_(False)
    bounds, last = layer.certificate, []
    if isinstance(layer, FiniteRank):
        space, f, channels = layer.space, layer.network, layer.channels
        bounds = f.certificate
    else:
        like = torch.zeros(1, channels, *grid, dtype=torch.float64)
        space, tail = _sufficient_space(layer, like, epsilon, spaces)
        f = Discretization(layer, space, grid, channels)
        bounds = replace(bounds, lower=bounds.lower - tail)
        compression = FiniteRank(space, Dilation(f, 1.0, bounds), channels)
        last = [_Remainder(layer, compression, tail / bounds.lower)]

    origin = torch.zeros(1, channels * space.size, dtype=torch.float64)
    reflection, matrices = split_matrix(f.jacobian(origin)[0].numpy(), epsilon)
    if curvature is None:
        times, distance = searched_times(f, origin, radius, epsilon), epsilon
    else:
        times, distance = certified_times(bounds.lower, curvature, radius, epsilon)
    path = itertools.pairwise(Dilation(f, t, bounds) for t in times)
    steps = [FiniteRank(space, Step(*ends, radius, distance), channels) for ends in path]

    def lift(matrix: np.ndarray) -> FiniteRank:
        return FiniteRank(space, MatrixMap(torch.from_numpy(matrix)), channels)

    linear = [factor for matrix, count in matrices for factor in [lift(matrix)] * count]
    return Factorization(
        reflection=None if reflection is None else lift(reflection),
        factors=(*linear, *steps, *last),
        space=space,
        certified=curvature is not None,
    )


class _Remainder(Invertible):
    """F ∘ (F^W)⁻¹: what the compression to W leaves out."""

    def __init__(self, layer: Layer, compression: FiniteRank, distance: float) -> None:
        super().__init__()
        self.layer, self.compression, self.domain = layer, compression, layer.domain
        self.bounds = Certificate.near_identity(distance)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self.layer(self._source(x)).to(x.dtype)

    def jacobian(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        inner, outer = (part.jacobian(self._source(x)) for part in (self.compression, self.layer))
        return torch.linalg.solve(inner, outer, left=False).to(x.dtype)

    def _source(self, x: Tensor) -> Tensor:
        return self.compression.inverse(x.double(), tolerance=INNER_TOLERANCE)


def _sufficient_space(
    layer: Layer, like: Tensor, epsilon: float, spaces: Iterable[Space] | None
) -> tuple[Space, float]:
    """The first space W whose last factor is within ε of Id, and its bound on Lip(F − F^W)."""
    assert layer.domain is not None
    if spaces is None:
        spaces = (Fourier(n, layer.domain) for n in range(1, like[0, 0].numel(), 2))
    lower = layer.certificate.lower
    for space in spaces:
        if (tail := layer.tail(space, like)) < epsilon * (lower - tail):
            return space, tail
    raise InputError(
        f"No subspace holds this layer to epsilon={epsilon}. "
        "Use a finer grid, larger spaces, or compact operators T₁ and T₂."
    )


def split_matrix(
    matrix: np.ndarray, epsilon: float
) -> tuple[np.ndarray | None, list[tuple[np.ndarray, int]]]:
    """A reflection or None, then a small rotation and a small stretch with their repeat counts."""
    left, stretches, right = np.linalg.svd(matrix)
    rotation, reflection = left @ right, None
    if np.linalg.det(rotation) < 0:
        reflection = np.diag(np.r_[-1.0, np.ones(len(matrix) - 1)])
        rotation = rotation @ reflection
    generator = _rotation_logarithm(rotation)
    turns = count_factors(np.linalg.norm(generator, 2) / (2 * math.asin(epsilon / 2)))
    logs = np.log(stretches)
    pulls = count_factors(max(logs[0] / math.log1p(epsilon), logs[-1] / math.log1p(-epsilon)))
    stretch = left * np.exp(logs / pulls) @ left.T
    return reflection, [(linalg.expm(generator / turns), turns), (stretch, pulls)]


def _rotation_logarithm(rotation: np.ndarray) -> np.ndarray:
    """A real skew logarithm. The eigenvalues −1, which have none alone, pair into half turns."""
    blocks, frame = linalg.schur(rotation, output="real")
    angles = np.zeros_like(blocks)
    planes = np.flatnonzero(np.diag(blocks, -1))
    angles[planes + 1, planes] = np.arctan2(blocks[planes + 1, planes], blocks[planes, planes])
    flips = np.setdiff1d(np.flatnonzero(np.diag(blocks) < 0), np.r_[planes, planes + 1])
    angles[flips[1::2], flips[::2]] = np.pi
    return frame @ (angles - angles.T) @ frame.T

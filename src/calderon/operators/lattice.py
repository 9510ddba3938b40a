"""A neural operator that solves a linear inverse problem on a lattice of any shape.

The unknown field x is seen through a few orthonormal modes V, as c = V x + noise. The operator has
two kinds of kernel. Small convolutions are learned, and hold what fields look like. The others are
the problem's own: for a prior variance Γ at each node and the noise's variances N, the posterior
mean is

    x = Γ Vᵀ (V Γ Vᵀ + N)⁻¹ c.

The first Γ is 1. Each stage then says where x is likely to differ from 0, and the next one gets the
estimate under that prior. No weight depends on V, so one set serves every V and every lattice.

References:
    Wipf and Rao (2004), "Sparse Bayesian learning for basis selection", which finds Γ by iteration.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PATCH = 2
"""Nodes along a side of the patches that the layers work on."""
_CAUTIONS = 0.3, 6.0, 120.0  # Factors on the noise, for sharp and for smooth first estimates.
_LEAST_CHANCE = 0.002
_FOCUS = 6  # One node in so many keeps a variance of its own; the others share their mean.
_PROPOSALS = 2  # Fields that each stage holds against the data.
_ANSWERS = 2 + 2 * _PROPOSALS


@dataclass(frozen=True, kw_only=True)
class LatticeShape:
    """The sizes of a `LatticeOperator`.

    Attributes:
        context_channels: Given fields, which are the same for a whole batch.
        conditions: Given numbers of each input.
        out_channels: Fields that it gives. The first two are the log odds that x is negative and
            that it is positive, against its being 0.
        depth: Number of layers, in stages of two.
        hints: Given fields of each input. Any take the place of the first estimates.
    """

    dimension: int
    context_channels: int
    conditions: int
    out_channels: int
    hidden_channels: int
    depth: int
    hints: int = 0


class Observed(NamedTuple):
    """A batch of data of one problem. Fields are flat, and the lattice's sides are even.

    Attributes:
        modes: V, shape (modes, nodes).
        leeway: The field of interest is this times x, shape (nodes,).
        context: Shape (channels, *lattice). The first is 1 where x matters, and else 0.
        coefficients, variances: c and N, shape (batch, modes), scaled so that x is about 1.
        conditions: Shape (batch, conditions).
        hints: Shape (batch, hints, nodes).
    """

    modes: Tensor
    leeway: Tensor
    context: Tensor
    coefficients: Tensor
    variances: Tensor
    conditions: Tensor
    hints: Tensor | None = None


class Solved(NamedTuple):
    """What the operator finds.

    Attributes:
        fields: Shape (batch, out_channels, nodes).
        guesses: The log odds of each earlier stage, shape (batch, 2, nodes).
        estimate: The last posterior mean of the field of interest, shape (batch, nodes); or none.
        summary: The mean of the hidden channels, shape (batch, hidden_channels).
    """

    fields: Tensor
    guesses: list[Tensor]
    estimate: Tensor | None
    summary: Tensor


def _folded(fields: Tensor, lattice: torch.Size) -> Tensor:
    """(batch, channels, nodes) → (batch, *patches, channels × nodes of a patch)."""
    d, split = len(lattice), [size for side in lattice for size in (side // PATCH, PATCH)]
    order = 0, *range(2, 2 + 2 * d, 2), 1, *range(3, 2 + 2 * d, 2)
    return fields.unflatten(2, split).permute(order).flatten(1 + d)


def _unfolded(patches: Tensor) -> Tensor:
    """The inverse of `_folded`, in single precision."""
    d = patches.ndim - 2
    order = 0, 1 + d, *(axis for side in range(d) for axis in (1 + side, 2 + d + side))
    return patches.unflatten(-1, (-1, *[PATCH] * d)).permute(order).flatten(2).float()


def _squashed(values: Tensor) -> Tensor:
    """Like the values up to 1, and like their root beyond."""
    return values * (1 + values.abs()).rsqrt()


class _FirstLook:
    """The estimates under the prior Γ = 1, and what the data shows at each node."""

    def __init__(self, observed: Observed) -> None:
        self.modes, variances = observed.modes, observed.variances[:, None]
        self.filters = 1 / (1 + variances.new_tensor(_CAUTIONS)[:, None] * variances)
        self.resolution = self.filters @ self.modes.square() + 1e-9
        filtered = self.filters * observed.coefficients[:, None]
        self.estimates = filtered @ self.modes
        power = (filtered * observed.coefficients[:, None]).sum(2, keepdim=True) + 1e-9
        # Times an estimate, it gives the correlation of the data with that of a point: up to 1.
        self.to_scores = 3 * (self.resolution * power).rsqrt()

    def features(self, leeway: Tensor) -> Tensor:
        sharpness = (self.resolution + 1e-4).log() / 2 + 2
        return torch.cat(
            [self.estimates * self.to_scores, _squashed(self.estimates * leeway), sharpness], 1
        )

    def unexplained(self, coefficients: Tensor, proposals: Tensor) -> Tensor:
        """The scores of what each proposed field leaves of the data, sharp and then less so."""
        residuals = coefficients[:, None] - proposals @ self.modes.T
        filtered = self.filters[:, :2, None] * residuals[:, None]
        return (filtered @ self.modes * self.to_scores[:, :2, None]).flatten(1, 2)


@torch.no_grad()
def _posterior(observed: Observed, trust: Tensor, chances: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of x for a prior variance in proportion to `chances`, and its slope by that."""
    modes, coefficients = observed.modes, observed.coefficients
    prior = (chances + _LEAST_CHANCE) / observed.leeway.square() * observed.context[0].flatten()
    own, nodes = prior.topk(prior.shape[1] // _FOCUS, sorted=False)
    rest = prior.sum(1, keepdim=True) - own.sum(1, keepdim=True)
    shared = (rest / (prior.shape[1] - own.shape[1])).clamp(min=1e-4)
    own = (own - shared).clamp(min=0)
    columns = F.embedding(nodes, modes.T.contiguous()) * own.sqrt()[..., None]
    gram = columns.mT @ columns
    gram.diagonal(0, 1, 2).add_(shared)
    power = (trust * coefficients.square()).sum(1) / (trust * gram.diagonal(0, 1, 2)).sum(1)
    gram.diagonal(0, 1, 2).mul_(1.0001).add_(observed.variances / (power[:, None] + 1e-9))
    weights = torch.cholesky_solve(coefficients[..., None], torch.linalg.cholesky_ex(gram).L)
    slope = weights[..., 0] @ modes
    return slope * shared.expand_as(prior).scatter_add(1, nodes, own), slope


def _answer(
    observed: Observed, first: _FirstLook, odds: Tensor, proposals: Tensor
) -> tuple[Tensor, Tensor]:
    """The posterior mean under a stage's odds, and the fields that the next stage is given.

    Those are that mean, where the data asks for more variance, and what each proposal leaves.
    """
    chances, leeway = odds.logsumexp(1).sigmoid(), observed.leeway
    estimate, slope = _posterior(observed, first.filters[:, 0], chances)
    slope = slope * first.resolution[:, 0].rsqrt()
    slope = slope * (slope.square().mean(1, keepdim=True) + 1e-12).rsqrt()
    left = first.unexplained(observed.coefficients, 8 * proposals * chances[:, None] / leeway)
    found = torch.stack([_squashed(estimate * leeway), slope], 1)
    return estimate, torch.cat([found, 3 * F.softsign(left)], 1)


class _Layer(nn.Module):
    """A convolution of some channels and the mean of all, then a gated perceptron at each patch."""

    def __init__(self, width: int, dimension: int) -> None:
        super().__init__()
        self.norm, half = nn.LayerNorm(width), width // 2
        self.narrow = nn.Linear(width, half, bias=False)
        self.kernel = nn.Linear(3**dimension * half, half, bias=False)
        self.overall = nn.Linear(width, half, bias=False)
        self.gate, self.up = (nn.Linear(width + half, width + half, bias=False) for _ in range(2))
        self.down = nn.Linear(width + half, width, bias=False)

    def forward(self, patches: Tensor) -> Tensor:
        normed, d = self.norm(patches), patches.ndim - 2
        kernel = self.kernel.weight.unflatten(1, (*[3] * d, -1)).movedim(-1, 1)
        convolve = F.conv3d if d == 3 else F.conv2d
        near = convolve(self.narrow(normed).movedim(-1, 1), kernel, padding=1).movedim(1, -1)
        near = near + self.overall(normed.mean(tuple(range(1, d + 1)), keepdim=True))
        both = torch.cat([normed, near], -1)
        return patches + self.down(F.silu(self.gate(both)) * self.up(both))


class LatticeOperator(nn.Module):
    """From `Observed` data to fields on its lattice, in two or three dimensions."""

    def __init__(self, shape: LatticeShape) -> None:
        super().__init__()
        self.shape, width, each = shape, shape.hidden_channels, PATCH**shape.dimension
        given = (shape.hints or 3 * len(_CAUTIONS)) + shape.context_channels
        later = range((shape.depth - 1) // 2)
        self.lift = nn.Linear(given * each, width)
        self.condition = nn.Linear(shape.conditions, width, bias=False)
        self.layers = nn.ModuleList(_Layer(width, shape.dimension) for _ in range(shape.depth))
        self.asks = nn.ModuleList(nn.Linear(width, (2 + _PROPOSALS) * each) for _ in later)
        self.answers = nn.ModuleList(nn.Linear(_ANSWERS * each, width, bias=False) for _ in later)
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, shape.out_channels * each)

    def forward(self, observed: Observed) -> Solved:
        lattice, leeway = observed.context.shape[1:], observed.leeway
        exactly = partial(torch.autocast, leeway.device.type, enabled=False)
        given, estimate = observed.hints, None
        if given is None or self.asks:
            with exactly():
                first = _FirstLook(observed)
        if given is None:
            given, estimate = first.features(leeway), first.estimates[:, 0]
        context = observed.context.flatten(1).expand(len(given), -1, -1)
        patches = self.lift(_folded(torch.cat([given, context], 1), lattice))
        conditions = self.condition(observed.conditions)
        patches = patches + conditions.unflatten(0, (-1, *[1] * len(lattice)))
        guesses = list[Tensor]()
        for number, layer in enumerate(self.layers):
            if number and number % 2 == 0:
                asked = _unfolded(self.asks[len(guesses)](patches))
                odds, proposals = 2 * asked[:, :2] - 3, asked[:, 2:]
                with exactly():
                    estimate, answer = _answer(observed, first, odds.detach(), proposals)
                patches = patches + self.answers[len(guesses)](_folded(answer, lattice))
                guesses.append(odds)
            patches = layer(patches)
        normed = self.norm(patches)
        fields = _unfolded(self.head(normed))
        fields = torch.cat([3 * fields[:, :2] - 3, fields[:, 2:]], 1)  # Most nodes hold nothing.
        estimate = None if estimate is None else estimate * leeway
        return Solved(fields, guesses, estimate, normed.flatten(1, -2).mean(1).float())

"""Tight certificates for compositions of networks, by semidefinite programming.

Multiplying the constants of layers assumes that all of them do their worst along the same
direction. Here the whole composition is bounded at once. Collect the differences, between two
inputs, of the input and of every neuron's output in a vector e. Slopes in [−1, 1] make each
neuron's (input difference)² − (output difference)² a non-negative quadratic form in e. So if

    Q − Σ λᵢ (form of neuron i) − t (form ‖input difference‖²)

is positive definite for some λ > 0, then Q(e) ≥ t ‖input difference‖² for every pair of inputs
(the S-procedure, as in LipSDP of Fazlyab et al., 2019). A primal-dual interior-point method
raises t, along the direction of Helmberg, Kojima and Monteiro. Each of its iterates has
passed a Cholesky factorisation, so stopping early loses sharpness, never truth.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from calderon.operators.certificate import MARGIN, Certificate
from calderon.operators.invertible import Invertible
from calderon.operators.weights import Memo

_MAX_WORK = 1024**3  # Blocks × neurons³, beyond which a composition is bounded in parts.
_MAX_STEPS = 200
_FEW_BLOCKS = 16  # That a bound is first found for.
_CENTRING = 0.3  # The least share of the gap that a step aims to leave.
_SHORT = 0.8  # A step goes at most this far towards a singular matrix.
_GAP = 0.02  # The search stops once a bound is within this share of the best; by judgement.


class Skip(NamedTuple):
    """A layer whose Jacobian on rows is linear + into Δ out, for diagonal Δ with |Δ| ≤ 1.

    The matrices may have a leading axis of blocks that act on orthogonal subspaces, such as the
    modes of a function. The neurons are then channels, and all blocks share their multipliers.
    """

    linear: Tensor
    into: Tensor
    out: Tensor


class Tightened(Invertible):
    """A composition whose certificate comes from `tighten`, once for each value of its weights."""

    def __init__(self, *layers: Invertible) -> None:
        super().__init__(*layers)
        self._memo = Memo()

    def _skips(self) -> list[Skip]:
        """Its layers, first to last."""
        raise NotImplementedError

    @property
    @torch.no_grad()
    def certificate(self) -> Certificate:
        weights = list(self.parameters())
        return self._memo.get(None, weights, lambda: tighten(self._skips()).best(self.guarantee))


def tighten(layers: Sequence[Skip]) -> Certificate:
    """A certificate of the composition of `layers`, first to last."""
    layers = [Skip(*(m.cpu().reshape(-1, *m.shape[-2:]) for m in layer)) for layer in layers]
    widths = [layer.out.shape[1] for layer in layers]
    if len(layers[0].out) * sum(widths) ** 3 <= _MAX_WORK:
        return _as_a_whole(layers, widths)
    if len(layers) > 1:
        half = len(layers) // 2
        return tighten(layers[:half]).then(tighten(layers[half:]))
    linear, into, out = (torch.linalg.svdvals(matrix) for matrix in layers[0])
    reach = float(into.max() * out.max() + MARGIN * linear.max())
    upper = float(linear.max()) + reach
    return Certificate(lower=max(float(linear.min()) - reach, 0.0), upper=upper, monotone=-upper)


def _as_a_whole(layers: Sequence[Skip], widths: list[int]) -> Certificate:
    """One program for each bound. `state` and `feeds` give outputs and neurons' inputs from e."""
    blocks, size, _ = layers[0].linear.shape
    identity = torch.eye(size + sum(widths), dtype=torch.float64).expand(blocks, -1, -1)
    source, *neurons = identity.split([size, *widths], 2)
    state, inputs = source, []
    for (linear, into, out), outputs in zip(layers, neurons, strict=True):
        # Equal norms in and out give the multipliers of all neurons a common scale.
        balance = ((out.norm(dim=(0, 2)) + 1e-9) / (into.norm(dim=(0, 1)) + 1e-9)).sqrt()
        inputs.append(state @ into * balance)
        state = state @ linear + outputs @ (out / balance[:, None])
    depth = torch.arange(len(layers), 0, -1).repeat_interleave(torch.tensor(widths)).double()
    feeds = torch.cat(inputs, 2)
    stretch, overlap = state @ state.mT, source @ state.mT
    lower = math.sqrt(max(_proven_lower_bound(stretch, feeds, depth), 0.0))
    upper = math.sqrt(-_proven_lower_bound(-stretch, feeds, depth))
    monotone = _proven_lower_bound((overlap + overlap.mT) / 2, feeds, depth)
    slack = MARGIN * min(upper, 1e3 * lower)
    return Certificate(lower=lower - slack, upper=upper * (1 + MARGIN), monotone=monotone - slack)


def _proven_lower_bound(form: Tensor, feeds: Tensor, depth: Tensor) -> float:
    """A proven t with form(e) ≥ t ‖input difference‖², within a few percent of the best.

    Few blocks set the bound. So it is found for some, and those that it fails on are added.
    """
    chosen = torch.arange(len(form))[:_FEW_BLOCKS]
    while (point := _best_point(form[chosen], feeds[chosen], depth)) is not None:
        if len(chosen) == len(form):
            return float(point[-1])
        point[-1] -= _GAP / 10 * point[-1].abs()
        slack = form + _Program(feeds).matrix(point)
        failed = torch.linalg.cholesky_ex(slack)[1] > 0
        failed[chosen] = False
        if not failed.any():
            return float(point[-1])
        worst = torch.linalg.eigvalsh(slack[failed])[:, 0].argsort()[: _FEW_BLOCKS // 2]
        chosen = torch.cat([chosen, failed.nonzero()[worst, 0]])
    return -math.inf


def _best_point(form: Tensor, feeds: Tensor, depth: Tensor) -> Tensor | None:
    """The multipliers λ and last the t that they prove; None if none are found."""
    program = _Program(feeds)
    # Multipliers that grow fast enough towards the input always dominate what follows them.
    for growth in (1.5**power for power in range(1, 60)):
        point = torch.cat([growth**depth, -(growth ** (depth[:1] + 1))])
        if (root := _factor(slack := form + program.matrix(point))) is not None:
            break
    else:
        return None
    goal, order = (torch.arange(len(point)) == len(depth)).double(), form[..., 0].numel()
    order += len(depth)
    target, centring, infeasible = float(-point[-1]) / order, _CENTRING, 1.0
    # The duals of the matrices, and those of λ > 0.
    dual, signs = target * torch.cholesky_inverse(root), target / point[:-1]
    for _ in range(_MAX_STEPS):
        multipliers, inverse = point[:-1], torch.cholesky_inverse(root)
        gap = float((dual * slack).sum() + signs @ multipliers)
        if gap < _GAP * max(abs(float(point[-1])), 1e-4) and infeasible < _GAP:
            break
        target = centring * gap / order
        schur, gradient = program.schur(dual, inverse), goal + target * program.traces(inverse)
        _diagonal(schur)[:-1] += signs / multipliers
        gradient[:-1] += target / multipliers
        step = torch.linalg.solve_ex(schur, gradient)[0]
        sign_step = (target - signs * step[:-1]) / multipliers - signs
        change = program.matrix(step)
        pull = dual @ change @ inverse
        dual_step = target * inverse - dual - (pull + pull.mT) / 2
        along = min(_longest(slack, change), _positive(multipliers, step[:-1]))
        dual_along = min(_longest(dual, dual_step), _positive(signs, sign_step))
        trial = point + along * step
        if not along or (root := _factor(slack := form + program.matrix(trial))) is None:
            break
        point, dual, signs = trial, dual + dual_along * dual_step, signs + dual_along * sign_step
        infeasible *= 1 - dual_along
        centring = max(_CENTRING, (1 - min(along, dual_along)) ** 2)
    return point


def _factor(matrices: Tensor) -> Tensor | None:
    """The Cholesky factors, if all are positive definite."""
    root, failed = torch.linalg.cholesky_ex(matrices)
    return None if failed.any() else root


def _longest(matrices: Tensor, change: Tensor) -> float:
    """A share of a change, up to 1, that leaves matrices well short of singular."""
    for share in (0.7**power for power in range(40)):
        failed = torch.linalg.cholesky_ex(matrices.add(change, alpha=share / _SHORT))[1] > 0
        if not failed.any():
            return share
        matrices, change = matrices[failed], change[failed]  # The others allow less too.
    return 0.0


def _positive(values: Tensor, change: Tensor) -> float:
    """The same for positive numbers."""
    return _SHORT / max(float((-change / values).max()), _SHORT)


class _Program(NamedTuple):
    """The map from a point (λ, t) to −Σ λᵢ (form of neuron i) − t (form of the input).

    The input comes first in e. A positive definite Q + `matrix` proves t if λ > 0.
    """

    feeds: Tensor

    @property
    def size(self) -> int:
        return self.feeds.shape[1] - self.feeds.shape[2]

    def matrix(self, point: Tensor) -> Tensor:
        matrix = (self.feeds * -point[:-1]) @ self.feeds.mT
        _diagonal(matrix).add_(torch.cat([-point[-1:].expand(self.size), point[:-1]]))
        return matrix

    def traces(self, matrices: Tensor) -> Tensor:
        """The adjoint of `matrix`."""
        diagonal, ins = _diagonal(matrices).sum(0), (matrices @ self.feeds * self.feeds).sum((0, 1))
        return torch.cat([diagonal[self.size :] - ins, -diagonal[: self.size].sum()[None]])

    def schur(self, dual: Tensor, inverse: Tensor) -> Tensor:
        """tr(Fᵢ dual Fⱼ inverse), for the slopes F of `matrix`. A neuron's has rank two."""
        size, feeds = self.size, self.feeds
        first, second = dual @ feeds, inverse @ feeds
        both, cross = (dual * inverse).sum(0), (first * second).sum(0)
        ins = ((feeds.mT @ first) * (feeds.mT @ second)).sum(0)
        schur = both.new_empty(len(ins) + 1, len(ins) + 1)
        schur[:-1, :-1] = both[size:, size:] + ins - cross[size:] - cross[size:].T
        schur[-1, :-1] = schur[:-1, -1] = (cross[:size] - both[:size, size:]).sum(0)
        schur[-1, -1] = both[:size, :size].sum()
        return schur


def _diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)

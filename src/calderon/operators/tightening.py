"""Tight certificates for compositions of networks, by semidefinite programming.

Multiplying the constants of layers assumes that all of them do their worst along the same
direction. Here the whole composition is bounded at once. Collect the differences, between two
inputs, of the input and of every neuron's output in a vector e. Slopes in [−1, 1] make each
neuron's (input difference)² − (output difference)² a non-negative quadratic form in e. So if

    Q − Σ λᵢ (form of neuron i) − t (form ‖input difference‖²)

is positive definite for some λ > 0, then Q(e) ≥ t ‖input difference‖² for every pair of inputs
(the S-procedure, as in LipSDP of Fazlyab et al., 2019). A barrier method raises t. Each of its
iterates has passed a Cholesky factorisation, so stopping early loses sharpness, never truth.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from calderon.operators.certificate import MARGIN, Certificate

_MOST_NEURONS = 1024  # The cost is cubic, so longer compositions are bounded in parts.
_MOST_STEPS = 150
_GAP = 0.02


class Skip(NamedTuple):
    """A layer whose Jacobian on rows is linear + into Δ out, for diagonal Δ with |Δ| ≤ 1."""

    linear: Tensor
    into: Tensor
    out: Tensor


def tighten(layers: Sequence[Skip]) -> Certificate:
    """A certificate of the composition of `layers`, first to last."""
    widths = [len(layer.out) for layer in layers]
    if sum(widths) <= _MOST_NEURONS:
        return _as_a_whole(layers, widths)
    if len(layers) > 1:
        half = len(layers) // 2
        return tighten(layers[:half]).then(tighten(layers[half:]))
    return _by_norms(layers[0])


def _by_norms(layer: Skip) -> Certificate:
    linear, into, out = (torch.linalg.svdvals(matrix) for matrix in layer)
    reach = float(into[0] * out[0] + MARGIN * linear[0])
    upper = float(linear[0]) + reach
    return Certificate(lower=max(float(linear[-1]) - reach, 0.0), upper=upper, monotone=-upper)


def _as_a_whole(layers: Sequence[Skip], widths: list[int]) -> Certificate:
    size = len(layers[0].linear)
    source, *neurons = torch.eye(size + sum(widths), dtype=torch.float64).split([size, *widths], 1)
    state, inputs = source, []
    for layer, outputs in zip(layers, neurons, strict=True):
        # Equal norms in and out give the multipliers of all neurons a common scale.
        balance = ((layer.out.norm(dim=1) + 1e-9) / (layer.into.norm(dim=0) + 1e-9)).sqrt()
        inputs.append(state @ layer.into * balance)
        state = state @ layer.linear + outputs @ (layer.out / balance[:, None])
    depth = torch.arange(len(layers), 0, -1).repeat_interleave(torch.tensor(widths))
    feeds = torch.cat(inputs, 1)
    stretch, overlap = state @ state.T, source @ state.T
    lower = math.sqrt(max(_least(stretch, feeds, depth), 0.0))
    upper = math.sqrt(-_least(-stretch, feeds, depth))
    monotone = _least((overlap + overlap.T) / 2, feeds, depth)
    slack = MARGIN * min(upper, 1e3 * lower)
    return Certificate(lower=lower - slack, upper=upper * (1 + MARGIN), monotone=monotone - slack)


def _least(form: Tensor, feeds: Tensor, depth: Tensor) -> float:
    """A proven t with form(e) ≥ t ‖input difference‖², within a few percent of the best."""
    size = len(form) - len(depth)

    def factor(point: Tensor) -> Tensor | None:
        multipliers, t = point[:-1], point[-1:]
        if not (multipliers > 0).all():
            return None
        matrix = form - (feeds * multipliers) @ feeds.T
        matrix.diagonal().add_(torch.cat([-t.expand(size), multipliers]))
        root, failed = torch.linalg.cholesky_ex(matrix)
        return None if failed else root

    def barrier(point: Tensor, root: Tensor, weight: float) -> float:
        return float(weight * point[-1] + 2 * root.diagonal().log().sum() + point[:-1].log().sum())

    # Multipliers that grow fast enough towards the input always dominate what follows them.
    for growth in (1.5**power for power in range(1, 60)):
        point = torch.cat(
            [growth ** depth.double(), form.new_tensor([-(growth ** (depth[0] + 1.0))])]
        )
        if (root := factor(point)) is not None:
            break
    else:
        return -math.inf
    order = len(form) + len(depth)  # The barrier's optimum is within order / weight of the best t.
    weight = order / float(-point[-1])
    for _ in range(_MOST_STEPS):
        gradient, hessian = _derivatives(torch.cholesky_inverse(root), feeds, point[:-1], weight)
        step = torch.linalg.solve_ex(hessian, gradient)[0]
        gain, level = float(gradient @ step), barrier(point, root, weight)
        for length in (0.5**power for power in range(30)):
            trial = point + length * step
            new = factor(trial)
            if new is not None and barrier(trial, new, weight) >= level + length * gain / 10:
                point, root = trial, new
                break
        else:
            break
        if gain < order / 20:
            if order / weight < _GAP * max(abs(float(point[-1])), 1e-4):
                break
            weight *= 4
    return float(point[-1])


def _derivatives(
    inverse: Tensor, feeds: Tensor, multipliers: Tensor, weight: float
) -> tuple[Tensor, Tensor]:
    """The barrier's gradient and negated Hessian in (λ, t). Each neuron's form has rank two."""
    size = len(inverse) - len(multipliers)
    mixed = inverse @ feeds
    outs, cross, ins = inverse[size:, size:], mixed[size:], feeds.T @ mixed
    in_multipliers = outs.diagonal() - ins.diagonal() + 1 / multipliers
    gradient = torch.cat([in_multipliers, (weight - inverse[:size, :size].trace())[None]])
    hessian = inverse.new_empty(len(gradient), len(gradient))
    hessian[:-1, :-1] = outs**2 + ins**2 - cross**2 - cross.T**2 + torch.diag(multipliers**-2)
    hessian[-1, :-1] = hessian[:-1, -1] = (mixed[:size] ** 2 - inverse[:size, size:] ** 2).sum(0)
    hessian[-1, -1] = (inverse[:size, :size] ** 2).sum()
    return gradient, hessian

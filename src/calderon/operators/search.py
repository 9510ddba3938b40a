"""Searching for the inputs on which an operator does its worst, to test a certificate."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from calderon.operators.certificate import Certificate
from calderon.operators.invertible import Invertible


@dataclass(frozen=True, kw_only=True)
class WorstCase:
    """The extreme ratios that a search met. They are attained, and so they are not bounds."""

    lower: float
    upper: float
    monotone: float

    def respects(self, certificate: Certificate, rounding: float = 1e-9) -> bool:
        """Whether nothing found contradicts the certificate."""
        return (
            self.lower >= certificate.lower - rounding
            and self.upper <= certificate.upper + rounding
            and self.monotone >= certificate.monotone - rounding
        )

    def slack(self, certificate: Certificate) -> float:
        """The larger factor by which the certificate's two Lipschitz constants overshoot."""
        return max(self.lower / certificate.lower, certificate.upper / self.upper)


def descend(loss: Callable[[Tensor], Tensor], start: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Minimise a loss for each row of `start` on its own; return the best rows and losses."""
    scale = start.square().mean(-1, keepdim=True).sqrt()
    scale = torch.where(scale > 0, scale, 1)
    point = (start / scale).detach().requires_grad_()
    optimiser = torch.optim.Adam([point], betas=(0.8, 0.9), eps=1e-14)
    best, least = start.clone(), start.new_full((len(start),), torch.inf)
    for step in range(steps + 1):
        with torch.enable_grad():
            values = loss(point * scale)
        better = values.detach() < least
        best[better], least[better] = (point * scale).detach()[better], values.detach()[better]
        if step == steps or not values.requires_grad:
            break
        optimiser.zero_grad()
        values.backward(torch.ones_like(values), inputs=[point])
        optimiser.param_groups[0]["lr"] = 0.3 * (1 - step / steps)
        optimiser.step()
    return best, least


@torch.no_grad()
def worst_case(
    operator: Invertible, inputs: Tensor, context: Tensor | None = None, *, steps: int = 200
) -> WorstCase:
    """Attack an operator from the given inputs, in float64.

    Takes the exact singular values of the Jacobian at each input, then moves pairs of inputs by
    gradient descent from the extreme directions, and takes the Jacobians again where they end.
    """
    inputs = inputs.double()
    f, rows = operator._on_rows(inputs), operator.to_rows(inputs)
    reach = 1e-3 * rows.norm(dim=1, keepdim=True).clamp_min(1e-2)

    def search(goal: int, directions: Tensor) -> tuple[Tensor, Tensor]:
        """`goal` picks one of the three ratios, in the order of `_extremes`."""

        def loss(pairs: Tensor) -> Tensor:
            x, gap = pairs.unbind(1)
            gap = gap * (reach / gap.norm(dim=1, keepdim=True)).clamp_min(1)  # No cancellation.
            change, length = f(x + gap, context) - f(x, context), gap.norm(dim=1)
            stretch = change.norm(dim=1) / length
            return (stretch, -stretch, (change * gap).sum(1) / length**2)[goal]

        pairs, least = descend(loss, torch.stack([rows, reach * directions], 1), steps)
        return pairs[:, 0], least

    at_start, directions = _extremes(operator.jacobian(inputs, context))
    worst = []
    for goal in range(3):
        ends, of_pairs = search(goal, directions[goal])
        best = of_pairs.argmin()[None]
        there = None if context is None else context[best]
        at_end, _ = _extremes(operator.jacobian(operator.from_rows(ends[best], inputs), there))
        worst.append(float(torch.cat([at_start[goal], of_pairs, at_end[goal]]).min()))
    return WorstCase(lower=worst[0], upper=-worst[1], monotone=worst[2])


def _extremes(jacobians: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Least stretch, negated greatest stretch and least monotonicity, with their directions."""
    squares, right = torch.linalg.eigh(jacobians.mT @ jacobians)
    overlaps, vectors = torch.linalg.eigh((jacobians + jacobians.mT) / 2)
    stretch = squares.clamp_min(0).sqrt()
    values = [stretch[:, 0], -stretch[:, -1], overlaps[:, 0]]
    return values, [right[..., 0], right[..., -1], vectors[..., 0]]

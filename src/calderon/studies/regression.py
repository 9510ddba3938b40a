"""Fitting a map of functions to pairs, as the studies of invertible operators do."""

import time
from collections.abc import Callable
from itertools import count

import torch
from torch import Tensor, nn

Done = Callable[[int], float]
"""The share of a budget that is spent with each step, counted from 1."""


def for_steps(steps: int, report: Callable[[float], None] = lambda share: None) -> Done:
    def done(step: int) -> float:
        report(step / steps)
        return step / steps

    return done


def for_seconds(seconds: float, report: Callable[[float], None]) -> Done:
    """Of processor time, from now."""
    start = time.process_time()

    def done(step: int) -> float:
        report(share := min(1, (time.process_time() - start) / seconds))
        return share

    return done


def relative_error(found: Tensor, truth: Tensor) -> Tensor:
    """The mean over a batch of the relative L² error."""
    return ((found - truth).flatten(1).norm(dim=1) / truth.flatten(1).norm(dim=1)).mean()


def fit(
    model: nn.Module,
    inputs: Tensor,
    targets: Tensor,
    *,
    done: Done,
    batch: int,
    rate: float,
) -> None:
    """Minimise the relative error with Adam, at a rate that rises briefly and falls to zero."""
    real = not any(weight.is_complex() for weight in model.parameters())
    optimiser = torch.optim.Adam(model.parameters(), rate, betas=(0.9, 0.99), fused=real)
    for step, share in enumerate(map(done, count(1)), 1):
        # The rise also counts steps, since some of a budget of time may be spent before the first.
        optimiser.param_groups[0]["lr"] = rate * min(20 * share, step / 10, 1 - share)
        rows = torch.randint(len(inputs), (batch,))
        optimiser.zero_grad()
        relative_error(model(inputs[rows]), targets[rows]).backward()
        optimiser.step()
        if share >= 1:
            return

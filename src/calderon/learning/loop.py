"""The one training loop, with its budget and its checkpoint."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from calderon.learning.optimizer import Optimizer
from calderon.runtime.errors import InputError
from calderon.runtime.progress import Progress
from calderon.runtime.tensors import read_tensors, write_tensors
from calderon.runtime.threads import serial_blas

FORMAT_VERSION = 1
CHECKPOINT_SECONDS = 15.0
_WARM_UP_STEPS = 30
_COOLING_SHARE = 0.7


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How long and how fast to train: for `steps` if given, otherwise for `seconds`."""

    steps: int | None
    seconds: float
    rate: float = 8e-3
    decay: float = 0.03

    def done(self, step: int, elapsed: float) -> float:
        return step / self.steps if self.steps else elapsed / self.seconds

    def rate_at(self, step: int, done: float) -> float:
        return self.rate * min(1, (step + 1) / _WARM_UP_STEPS, (1 - done) / _COOLING_SHARE)


def _restore(path: Path, state: dict[str, Tensor]) -> tuple[int, float]:
    damaged = f"The checkpoint {path} is damaged. Delete it to start again."
    with read_tensors(path, FORMAT_VERSION, damaged) as (position, tensors):
        for name, value in state.items():
            value.copy_(torch.from_numpy(tensors[name]))
        return position["step"], position["seconds"]


def _store(path: Path, state: dict[str, Tensor], step: int, seconds: float) -> None:
    position = {"format_version": FORMAT_VERSION, "step": step, "seconds": seconds}
    write_tensors(path, position, {name: value.cpu().numpy() for name, value in state.items()})


def fit(
    network: nn.Module,
    loss: Callable[[int], Tensor],
    schedule: Schedule,
    *,
    checkpoint: Path | None,
    progress: Progress,
) -> tuple[int, float]:
    """Train in place, and return the steps taken and the recent mean loss.

    `loss(step)` must depend on the step and the weights alone. A run that finds its checkpoint
    then takes up the very steps that it would have taken.
    """
    optimizer = Optimizer(network, schedule.decay)
    state = {**network.state_dict(), **optimizer.state}
    step, elapsed = _restore(checkpoint, state) if checkpoint and checkpoint.exists() else (0, 0.0)
    start, stored = time.monotonic() - elapsed, elapsed
    losses: deque[float] = deque(maxlen=200)
    with serial_blas():
        while (done := schedule.done(step, elapsed)) < 1:
            network.zero_grad()
            value = loss(step)
            value.backward()
            if not nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True).isfinite():
                raise InputError(
                    "Training met values that are not finite. Check the data for them."
                )
            optimizer.step(schedule.rate_at(step, done), step)
            losses.append(value.item())
            step, elapsed = step + 1, time.monotonic() - start
            if checkpoint and elapsed - stored >= CHECKPOINT_SECONDS:
                _store(checkpoint, state, step, stored := elapsed)
            progress("training", min(1, schedule.done(step, elapsed)))
    return step, sum(losses) / max(1, len(losses))

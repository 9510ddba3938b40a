"""The one training loop, with its budget and its checkpoint."""

import json
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from calderon.learning.optimizer import Optimizer
from calderon.runtime.errors import InputError
from calderon.runtime.files import atomic
from calderon.runtime.progress import Progress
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
    try:
        with safe_open(path, "pt") as file:
            position = json.loads(file.metadata()["calderon"])
            if position["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer calderon. Upgrade to resume it.")
            for name, value in state.items():
                value.copy_(file.get_tensor(name))
    except (SafetensorError, LookupError, TypeError, RuntimeError) as error:
        raise InputError(f"The checkpoint {path} is damaged. Delete it to start again.") from error
    return position["step"], position["seconds"]


def _store(path: Path, state: dict[str, Tensor], step: int, seconds: float) -> None:
    position = {"format_version": FORMAT_VERSION, "step": step, "seconds": seconds}
    tensors = {name: value.cpu() for name, value in state.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(tensors, {"calderon": json.dumps(position)}))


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

"""Training the chest model: solve chests, find their modes, and fit the network."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from calderon.inverse.learned.chest.model import ChestModel
from calderon.inverse.learned.chest.network import ChestNetwork, Shape
from calderon.inverse.learned.weights import seeded
from calderon.learning.architectures import Chest, setting
from calderon.learning.bodies import Bodies
from calderon.learning.budget import Budget
from calderon.learning.chest.bodies import solve_chests
from calderon.learning.chest.loss import Loss
from calderon.learning.chest.modes import fit_modes
from calderon.learning.chest.recordings import Recorder
from calderon.learning.loop import Schedule
from calderon.learning.optimizer import Muon
from calderon.learning.start import RATE_SHARE, starting_model

_MINUTES, _CHESTS_A_SECOND = 5, 7
_LEAST_CHESTS, _MOST_CHESTS = 16, 30_000  # Each takes 0.3 MB of memory.


class _HalfMuon(Muon):
    def step(self, rate: float, step: int) -> None:
        with torch.autocast("cpu", torch.bfloat16):
            super().step(rate, step)


@dataclass(frozen=True, kw_only=True)
class ChestSchedule(Schedule):
    rate: float = 4e-3
    decay: float = 0.08
    bfloat16: bool

    def optimizer(self, weights: dict[str, Tensor]) -> Muon:
        return (_HalfMuon if self.bfloat16 else Muon)(weights, self.decay)


@dataclass(frozen=True, kw_only=True)
class ChestRecipe:
    """Everything that decides a run. `start` is the record of an earlier one."""

    schedule: ChestSchedule
    shape: Shape
    seed: int
    start: dict[str, Any] | None = None


def train(options: Chest, bodies: Bodies, budget: Budget) -> ChestModel:
    """On the CPU, which draws the recordings."""
    seconds, seed = budget.seconds(_MINUTES), budget.seed
    schedule = ChestSchedule(steps=budget.steps, seconds=seconds, bfloat16=options.bfloat16)
    recipe = ChestRecipe(schedule=schedule, shape=Shape(), seed=seed)
    if start := starting_model(options.start, ChestModel):
        schedule = replace(schedule, rate=RATE_SHARE * schedule.rate)
        recipe = replace(recipe, schedule=schedule, shape=start.network.shape, start=start.training)
    wanted = min(max(budget.steps or _CHESTS_A_SECOND * seconds, _LEAST_CHESTS), _MOST_CHESTS)
    count = setting("a count of", options.count, wanted, _LEAST_CHESTS, _MOST_CHESTS)
    chests = solve_chests(count, seed, bodies.progress)
    modes = start.modes if start else fit_modes(chests, recipe.shape)
    network = start.network if start else seeded(lambda: ChestNetwork(recipe.shape), seed)
    budget.name_run((recipe,), chests.images)
    loss = Loss(network, Recorder(chests, modes), count, seed, options.bfloat16)
    record = budget.spend(network, loss, recipe, count)
    for weight in network.parameters():
        weight.data = weight.data.half().float()  # As its file holds them.
    return ChestModel(network=network, modes=modes, training=record)

"""How an FNO is fitted to any inverse problem: as in the EIT paper, or by a quicker recipe."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from calderon.learning.budget import Budget
from calderon.learning.loop import Schedule, Validation
from calderon.learning.optimizer import AdamW, Muon
from calderon.learning.ranks import share, share_weight
from calderon.operators.fno import EVERY_POINT, FNO, FnoShape, Sublattice
from calderon.runtime.chance import generator

PAPER_BODIES, PAPER_HELD_OUT, PAPER_EPOCHS = 9500, 100, 250
_FIRST_PACE, _LATER_PACE = 6.0, 0.15  # Of the spectral weights; from short runs on `shape`.
_POINTS_A_MODE = 3  # Along each axis of a lattice. Two hold the waves, and more lessen aliasing.

Errors = Callable[[np.ndarray, Sublattice, np.random.Generator | None], Tensor]
"""The relative error of each chosen sample on a lattice. With a generator, of a fresh variant."""


@dataclass(frozen=True, kw_only=True)
class QuickSchedule(Schedule):
    """Muon for the FNO's matrices, and Adam at a pace that suits each of its other weights.

    The data enters through the first layer's spectral weights, and is the fainter the higher
    the frequency. They must therefore grow far more than those of later layers.
    """

    rate: float = 0.012
    decay: float = 0.0

    def optimizer(self, weights: dict[str, Tensor]) -> Muon | AdamW:
        outer = weights["head.outer.weight"].detach()
        size = outer.norm() * 3**0.5  # What `start_at` multiplied it by.
        paces = {"head.outer.weight": size, "head.outer.bias": size}
        for name, weight in weights.items():
            if name.endswith("spectral"):
                n = weight.shape[1]
                down, across = torch.arange(-n, n).roll(n).to(outer), torch.arange(n).to(outer)
                gain = (1 + down[:, None].hypot(across)).sqrt()[..., None, None, None]
                paces[name] = gain * (_FIRST_PACE if name.startswith("layers.0.") else _LATER_PACE)
        hidden = {"layers.head": weights["head.inner.weight"]}
        others = {name: weight for name, weight in weights.items() if name != "head.inner.weight"}
        return Muon(others | hidden, self.decay, paces)


@dataclass(frozen=True, kw_only=True)
class FnoRecipe:
    """Everything that decides a run, beside its samples; by default as in the paper.

    Attributes:
        noise: Each sample has one draw of Gaussian noise of this level, for the whole run.
        pixels: Along a side of the data and images that it trains on.
        held_out: The last samples, which only choose the best epoch.
    """

    schedule: Schedule
    seed: int = 0
    noise: float = 0.03
    pixels: int = 128
    batch: int = 32
    held_out: int = PAPER_HELD_OUT
    shape: FnoShape = field(default_factory=FnoShape)


@dataclass(frozen=True, kw_only=True)
class QuickRecipe(FnoRecipe):
    """Each step works on a random coarse lattice of the pixels.

    Attributes:
        fresh: Whether each step also takes fresh variants of its samples, such as other noise.
    """

    fresh: bool = True
    bfloat16: bool = False

    def lattice(self, rng: np.random.Generator) -> Sublattice:
        """The coarsest that resolves the modes and goes evenly round the padded square."""
        period = self.pixels + self.pixels // 8
        most = max(1, period // (_POINTS_A_MODE * self.shape.n_modes))
        stride = next(n for n in range(most, 0, -1) if period % n == 0)
        row, column = rng.integers(stride, size=2).tolist()
        return slice(row, None, stride), slice(column, None, stride)


@torch.no_grad()
def start_at(network: FNO, values: np.ndarray) -> None:
    """Give a new network's output the level and the spread of these values."""
    network.head.outer.weight.mul_(float(values.std()))
    network.head.outer.bias.fill_(float(np.median(values)))


def fit_epochs(
    network: FNO, errors: Errors, samples: int, recipe: FnoRecipe, budget: Budget
) -> dict[str, Any]:
    """Minimise the mean of `errors`, and keep the best epoch; the model's record."""
    count = samples - recipe.held_out
    epoch_steps = -(-count // recipe.batch)

    def loss(step: int) -> Tensor:
        epoch, index = divmod(step, epoch_steps)
        order = generator(recipe.seed, "epochs", epoch).permutation(count)
        chosen = order.take(index * recipe.batch + np.arange(recipe.batch), mode="wrap")
        lattice, fresh, half = EVERY_POINT, None, False
        if isinstance(recipe, QuickRecipe):
            lattice = recipe.lattice(rng := generator(recipe.seed, "variants", step))
            fresh, half = rng if recipe.fresh else None, recipe.bfloat16
        with torch.autocast(budget.device.type, torch.bfloat16, half):
            own = errors(chosen[share(recipe.batch)], lattice, fresh)
        return own.mean() * share_weight(recipe.batch)

    held_out = np.arange(count, samples)
    validation = Validation(
        lambda: errors(held_out, EVERY_POINT, None).mean().item(),
        max(epoch_steps, 100 if isinstance(recipe, QuickRecipe) else 20),
    )
    return budget.spend(
        network, loss, recipe, count, validation=validation if recipe.held_out else None
    )

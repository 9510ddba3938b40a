"""A user's own inverse problem, learned as the EIT paper learns Calderón's; its section 6.1."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor, nn

from calderon.forward.noise import Distribution, add_voltage_noise, check_level
from calderon.inverse.learned.weights import choose_device, seeded
from calderon.learning.architectures import setting
from calderon.learning.budget import Budget
from calderon.learning.fno_fitting import (
    PAPER_HELD_OUT,
    FnoRecipe,
    QuickRecipe,
    QuickSchedule,
    fit_epochs,
    start_at,
)
from calderon.operators.fno import EVERY_POINT, FNO, FnoShape, Sublattice
from calderon.runtime.chance import generator
from calderon.runtime.errors import InputError
from calderon.runtime.progress import Progress, silent

_MOST_VALUES = 2**29  # Of the unknowns or of the data, which are held in memory: 2 GB each.
_SHAPE = FnoShape(hidden_channels=24, n_modes=8, head_channels=64)


class Pairs(NamedTuple):
    """Unknowns (count, n, n) and their clean data (count, …)."""

    unknowns: np.ndarray
    data: np.ndarray


def with_white_noise(
    data: np.ndarray, level: float, rng: np.random.Generator, kind: Distribution = "gaussian"
) -> np.ndarray:
    """Each sample with noise of `level` times its root mean square."""
    return add_voltage_noise(data.reshape(len(data), -1), level, rng, kind).reshape(data.shape)


def _stacked(
    values: list[ArrayLike], source: str, wanted: str, axes: tuple[int, ...]
) -> np.ndarray:
    arrays = [np.asarray(value) for value in values]
    first = arrays[0]
    if first.ndim not in axes or not first.size or first.dtype.kind not in "biuf":
        raise InputError(
            f"The {source} gave {first.dtype} values of shape {first.shape}. Return real {wanted}."
        )
    if not all(array.shape == first.shape and np.isfinite(array).all() for array in arrays):
        raise InputError(f"The {source} must always give finite values of one shape. Check it.")
    return np.array(arrays, np.float32)


class InverseMap(nn.Module):
    """An FNO from data to unknowns. As the paper does with kernels, it reads data as a picture.

    The data is standardised at each point, and interpolated onto the unknown's grid.
    """

    def __init__(self, data: np.ndarray, pixels: int, shape: FnoShape) -> None:
        super().__init__()
        self.pixels, spread = pixels, data.std(0)
        self.mean = nn.Buffer(torch.as_tensor(data.mean(0)))
        # Points that never vary, such as a fixed boundary, are not magnified.
        self.spread = nn.Buffer(torch.as_tensor(spread + 1e-3 * (spread.max() or 1)))
        self.network = FNO(shape, in_channels=data.shape[1] if data.ndim == 4 else 1)

    def forward(self, data: ArrayLike | Tensor, lattice: Sublattice = EVERY_POINT) -> Tensor:
        """Data (batch, …) → unknowns (batch, n, n)."""
        values = torch.as_tensor(data).to(self.mean)
        if values.shape[1:] != self.mean.shape:
            raise InputError(
                f"Got data of shape {tuple(values.shape)}. "
                f"Pass a batch of arrays of shape {tuple(self.mean.shape)}."
            )
        values = ((values - self.mean) / self.spread).view(len(values), -1, *values.shape[-2:])
        values = F.interpolate(values, self.pixels, mode="bilinear", antialias=True)
        return self.network(values, lattice=lattice)[:, 0]


def fit_inverse(pairs: Pairs, recipe: FnoRecipe, budget: Budget) -> InverseMap:
    """Minimise the mean relative L1 error. The recipe's last pairs choose the best epoch."""
    unknowns, clean = pairs
    fixed = with_white_noise(clean, recipe.noise, generator(recipe.seed, "training noise", 0))
    count, pixels, norms = (
        len(clean) - recipe.held_out,
        unknowns.shape[1],
        abs(unknowns).mean((1, 2)),
    )
    if pixels < 2 * recipe.shape.n_modes:
        raise InputError(
            f"An unknown of {pixels}² cannot hold {recipe.shape.n_modes} modes. "
            f"Draw it on at least {2 * recipe.shape.n_modes} points a side."
        )
    inverse = seeded(lambda: InverseMap(fixed[:count], pixels, recipe.shape), recipe.seed)
    start_at(inverse.to(budget.device).network, unknowns[:count])

    def errors(
        chosen: np.ndarray, lattice: Sublattice, fresh: np.random.Generator | None
    ) -> Tensor:
        data = with_white_noise(clean[chosen], recipe.noise, fresh) if fresh else fixed[chosen]
        drawn = inverse(data, lattice)
        truth = drawn.new_tensor(unknowns[chosen][:, lattice[0], lattice[1]])
        return (drawn - truth).abs().mean((1, 2)) / drawn.new_tensor(norms[chosen])

    fit_epochs(inverse.network, errors, len(clean), recipe, budget)
    return inverse.cpu().eval().requires_grad_(False)


@dataclass(frozen=True, kw_only=True)
class InverseProblem:
    """To find an unknown function on a square from noisy values of a forward map.

    Attributes:
        prior: From a NumPy generator to an unknown, shape (n, n).
        forward: From an unknown to its data, shape (rows, columns) or (channels, rows, columns).
            It needs no derivative.

    Example:
        >>> blur = InverseProblem(prior=lambda rng: rng.random((16, 16)), forward=lambda x: x[::2])
        >>> blur.train(count=8, steps=1)(blur.pairs(3, seed=1).data).shape
        torch.Size([3, 16, 16])
    """

    prior: Callable[[np.random.Generator], ArrayLike]
    forward: Callable[[np.ndarray], ArrayLike]

    def unknowns(self, numbers: range, seed: int = 0, purpose: str = "test") -> np.ndarray:
        """The prior's draws of these numbers."""
        drawn = [self.prior(generator(seed, purpose, number)) for number in numbers]
        found = _stacked(drawn, "prior", "(n, n)", (2,))
        if found.shape[1] != found.shape[2] or not found.any((1, 2)).all():
            raise InputError(
                "Errors are relative, and on a square. Let the prior give arrays (n, n), "
                "none of which is zero everywhere."
            )
        return found

    def data(self, unknowns: np.ndarray) -> np.ndarray:
        """The clean data of a batch of unknowns."""
        solved = [self.forward(unknown.astype(float)) for unknown in unknowns]
        return _stacked(solved, "forward map", "(rows, columns), after any channels", (2, 3))

    def pairs(
        self, count: int, seed: int = 0, purpose: str = "test", progress: Progress = silent
    ) -> Pairs:
        """Unknowns with their data. By default they are none of those that training sees."""
        first = self.unknowns(range(1), seed, purpose)
        most = _MOST_VALUES // max(first.size, self.data(first).size)
        unknowns = self.unknowns(range(setting("a count of", count, 1, 1, most)), seed, purpose)

        def solved(number: int) -> np.ndarray:
            progress("simulating", (number + 1) / count)
            return self.data(unknowns[number : number + 1])[0]

        return Pairs(unknowns, _stacked([*map(solved, range(count))], "forward map", "", (2, 3)))

    def train(
        self,
        *,
        count: int = 2000,
        steps: int = 1000,
        noise: float = 0.01,
        shape: FnoShape = _SHAPE,
        seed: int = 0,
        device: str | None = None,
        progress: Progress = silent,
    ) -> InverseMap:
        """Learn the inverse map, by the FNO's quick recipe.

        Args:
            count: Pairs to train on. Up to 100 more choose the best epoch.
            steps: Of 32 pairs each, with fresh noise.
            noise: White, as a share of the root mean square of each sample's data.
            shape: The sizes of the FNO.
        """
        budget = Budget(steps=steps, seed=seed, device=choose_device(device), progress=progress)
        held_out = min(PAPER_HELD_OUT, -(-setting("a count of", count, 2, 2, _MOST_VALUES) // 4))
        recipe = QuickRecipe(
            schedule=QuickSchedule(steps=steps, seconds=1),
            seed=seed,
            noise=check_level(noise),
            pixels=self.unknowns(range(1)).shape[1],
            held_out=held_out,
            shape=shape,
        )
        return fit_inverse(self.pairs(count + held_out, seed, "training", progress), recipe, budget)

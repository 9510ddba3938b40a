"""Darcy flow, a map that smooths: an invertible operator beside an FNO, in equal time."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from calderon.operators.domains import Box
from calderon.operators.finite_rank import InvertibleOperator
from calderon.operators.fno import FNO, FnoShape
from calderon.operators.smoothing import SmoothingOperator
from calderon.operators.spaces import Fourier
from calderon.runtime.progress import Progress, silent
from calderon.studies.darcy_solver import permeabilities, solve_darcy
from calderon.studies.plotting import panel_grid
from calderon.studies.regression import Done, fit, for_seconds, relative_error
from calderon.studies.tables import Row

GRID, MODES, RIDGE = 64, 144, 0.1
_TESTS = 200
_COARSE = 16, 16  # A grid that resolves the modes.
_FNO_SHAPE = FnoShape(hidden_channels=16, depth=4, n_modes=8, head_channels=32)


def draw(count: int, points: int, seed: int) -> tuple[Tensor, Tensor]:
    """Permeabilities and their pressures, each (count, 1, points, points)."""
    a = permeabilities(np.random.default_rng(seed), count, points)
    u = np.array([solve_darcy(one) for one in a])
    return torch.from_numpy(a[:, None]).float(), torch.from_numpy(u[:, None]).float()


class _Standardised(nn.Module):
    """An FNO on values of about 1, which learns how u departs from its mean."""

    def __init__(self, network: nn.Module, a: Tensor, u: Tensor) -> None:
        super().__init__()
        self.network = network
        self.before, self.after = (a.mean(), a.std()), (u.mean(0), u.std(0).max())

    def forward(self, a: Tensor) -> Tensor:
        return self.after[0] + self.after[1] * self.network((a - self.before[0]) / self.before[1])


def _operator(a: Tensor, u: Tensor, done: Done) -> SmoothingOperator:
    """Trained on a coarse grid, which holds all that it sees of a and draws of u."""
    cosines, sines = Fourier(MODES, Box(), "neumann"), Fourier(MODES, Box())
    a, u = (space.decode(space.encode(f), _COARSE) for space, f in ((cosines, a), (sines, u)))
    inner = InvertibleOperator(space=cosines, depth=2, width=192, lower=0.05, upper=20)
    operator = SmoothingOperator(inner, a, u, target=sines)
    fit(operator, a, u, done=done, batch=512, rate=6e-2)
    return operator


def run(
    progress: Progress = silent,
    *,
    seconds: float = 30,
    samples: int = 10_000,
    points: int = GRID,
    rivals: Mapping[str, Callable[[], nn.Module]] | None = None,
) -> dict[str, object]:
    """Train each for so many seconds of processor time, and test on new permeabilities.

    Args:
        rivals: What makes further networks, by name. They are trained as the FNO is.
    """
    networks: dict[str, Callable[[], nn.Module]] = {"FNO": partial(FNO, _FNO_SHAPE)}
    networks |= rivals or {}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        (a, u), (test, pressure) = draw(samples, points, seed=0), draw(_TESTS, points, seed=1)
        ours = _operator(a, u, for_seconds(seconds, partial(progress, "Training the operator")))
        trained = {name: _Standardised(make(), a, u) for name, make in networks.items()}
        for name, network in trained.items():
            done = for_seconds(seconds, partial(progress, f"Training the {name}"))
            fit(network, a, u, done=done, batch=8, rate=1e-2)
    with torch.no_grad():
        forward, backward = ours(test), ours.inverse(pressure, ridge=RIDGE)
        found = {
            "SmoothingOperator": (forward, backward),
            **{name: (network(test), None) for name, network in trained.items()},
            "the mean": (u.mean(0), a.mean(0)),
        }
    errors: list[Row] = [
        {
            "model": name,
            "forward_error": float(relative_error(solved, pressure)),
            "inverse_error": "" if inverted is None else float(relative_error(inverted, test)),
        }
        for name, (solved, inverted) in found.items()
    ]
    pictures = {"a": test, "a from u": backward, "u": pressure, "u from a": forward}
    return {"errors": errors, "pictures": {name: f[:2, 0].numpy() for name, f in pictures.items()}}


def plot(results: dict[str, dict[str, np.ndarray]]) -> Figure:
    """Two test problems, solved both ways by one set of weights."""
    pictures = results["pictures"]
    figure, panels = panel_grid("−∇·(a∇u) = 1, by a SmoothingOperator", 2, len(pictures), 3.2)
    for (name, images), column in zip(pictures.items(), panels.T, strict=True):
        for axes, image, truth in zip(column, images, pictures[name[0]], strict=True):
            shown = axes.imshow(image, vmin=truth.min(), vmax=truth.max(), origin="lower")
            axes.set(title=name, xticks=[], yticks=[])
            figure.colorbar(shown, shrink=0.8)
    return figure

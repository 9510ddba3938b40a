"""Example A.1: learn u'' − u³ = x on a coarse grid, then run it both ways on fine ones.

With the Green's operator Q = (−d²/dt²)⁻¹ and v = u'', the equation reads x = v + (Q v)³. That
is a layer "identity plus compact", and it is what is learned. The solution operator is its
inverse followed by −Q; being compact, it could not itself be bi-Lipschitz.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from torch import Tensor, nn

from calderon.operators.domains import Box
from calderon.operators.finite_rank import InvertibleOperator
from calderon.operators.spaces import Fourier
from calderon.runtime.progress import Progress, silent
from calderon.studies.interval_fno import IntervalFNO, invert_by_optimisation
from calderon.studies.plotting import panel_row, tick
from calderon.studies.regression import fit, for_steps, relative_error
from calderon.studies.semilinear_solver import solve_semilinear
from calderon.studies.tables import Row, Tables, columns, groups

TRAINING_GRID = 64
UNIT = 100.0  # Sources are about this large, and networks see them in this unit.
_TESTS, _INVERSIONS = 256, 32  # Inverting by optimisation is slow.
_SOURCE_SPACE = Fourier(255, Box())


class Samples(NamedTuple):
    """Sources x, solutions u and their second derivatives v, in `UNIT`, at cell midpoints."""

    x: Tensor
    u: Tensor
    v: Tensor


def draw(count: int, points: int, seed: int) -> Samples:
    """Gaussian sources whose k-th sine coefficient is 100/k² in size, with their solutions."""
    k = np.arange(1, _SOURCE_SPACE.size + 1)
    coefficients = UNIT * np.random.default_rng(seed).normal(size=(count, len(k))) / k**2

    def source(t: np.ndarray) -> np.ndarray:
        return coefficients @ _SOURCE_SPACE.evaluate(t[:, None]).T

    u = solve_semilinear(source, 2 * points)[:, 1::2]
    x = source((np.arange(points) + 0.5) / points)
    sources, solutions = (torch.from_numpy(f[:, None] / UNIT) for f in (x, u))
    return Samples(sources.float(), solutions, differentiate_twice(solutions))


def integrate_twice(v: Tensor) -> Tensor:
    """−Q v: the u with u'' = v that vanishes at both ends."""
    return _laplacian_power(v, -1)


def differentiate_twice(u: Tensor) -> Tensor:
    """u'' in float32. It takes u in float64, since it magnifies rounding a millionfold."""
    return _laplacian_power(u, 1).float()


def _laplacian_power(f: Tensor, power: int) -> Tensor:
    n = f.shape[-1]
    sines, frequencies = Fourier(n - 1, Box()), torch.pi * torch.arange(1, n, dtype=f.dtype)
    return sines.decode(-sines.encode(f) * frequencies ** (2 * power), (n,))


def train_operator(data: Samples, steps: int, progress: Progress = silent) -> InvertibleOperator:
    """Learn v ↦ x."""
    operator = InvertibleOperator(space=Fourier(15, Box()), depth=3, lower=0.6, upper=24)
    report = partial(progress, "Training the invertible operator")
    fit(operator, data.v, data.x, done=for_steps(steps, report), batch=128, rate=4e-2)
    return operator


def run(
    progress: Progress = silent,
    *,
    steps: int = 6000,
    samples: int = 4096,
    grids: Sequence[int] = (64, 128, 256, 512),
) -> Tables:
    """Train the invertible operator and two FNOs, and measure them both ways on each grid.

    One FNO maps x to u. The other maps x to v and is given Q, as the invertible operator is.
    """
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        data = draw(samples, TRAINING_GRID, seed=0)
        operator = train_operator(data, steps, progress)
        plain, informed = IntervalFNO(), IntervalFNO()
        gain = float(1 / data.u.std())
        for name, model, targets in (
            ("FNO", plain, gain * data.u.float()),
            ("FNO given Q", informed, data.v),
        ):
            report = partial(progress, f"Training the {name}")
            fit(model, data.x, targets, done=for_steps(steps // 2, report), batch=32, rate=1e-2)

    def backward(model: nn.Module, y: Tensor, test: Samples) -> Tensor:
        with torch.enable_grad():
            return invert_by_optimisation(model, y, test.x, max(steps // 40, 10))

    methods: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Samples], Tensor]]] = {
        "invertible": (lambda x: integrate_twice(operator.inverse(x)), lambda s: operator(s.v)),
        "FNO": (lambda x: plain(x) / gain, lambda s: backward(plain, gain * s.u.float(), s)),
        "FNO given Q": (
            lambda x: integrate_twice(informed(x)),
            lambda s: backward(informed, s.v, s),
        ),
        "linear": (integrate_twice, lambda s: s.v),
    }
    errors: list[Row] = []
    for done, points in enumerate(grids, 1):
        test = draw(_TESTS, points, seed=1)
        few = Samples(*(part[:_INVERSIONS] for part in test))
        curves = {
            "t": Box().points((points,))[0],
            "u": UNIT * test.u[0, 0],
            "x": UNIT * test.x[0, 0],
        }
        for method, (solve, recover) in methods.items():
            with torch.no_grad():
                u = solve(test.x)
                start = time.process_time()
                x = recover(few)
                seconds = time.process_time() - start
            errors.append(
                {
                    "method": method,
                    "points": points,
                    "forward_error": float(relative_error(u, test.u)),
                    "inverse_error": float(relative_error(x, few.x)),
                    "inverse_seconds": seconds,
                }
            )
            curves |= {f"u {method}": UNIT * u[0, 0], f"x {method}": UNIT * x[0, 0]}
        progress("Testing", done / len(grids))
    sample: list[Row] = [{k: float(f[i]) for k, f in curves.items()} for i in range(grids[-1])]
    return {"errors": errors, "sample": sample}


def plot(tables: Tables) -> Figure:
    """One test problem solved both ways, and the mean errors on each grid."""
    figure, panels = panel_row("u″ − u³ = x, learned on 64 points", 4)
    sample = tables["sample"]
    for index, ((method,), rows) in enumerate(groups(tables["errors"], "method")):
        for axes, name in zip(panels, "ux", strict=False):
            axes.plot(*columns(sample, "t", f"{name} {method}"), f"C{index}", label=method)
        for axes, name in zip(panels[2:], ("forward", "inverse"), strict=True):
            points, errors = columns(rows, "points", f"{name}_error")
            axes.loglog(points, [100 * error for error in errors], f"C{index}o-")
            axes.set(title=f"Mean {name} error", xlabel="grid points", ylabel="relative L², %")
            tick(axes, points)
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.yaxis.set_minor_formatter(NullFormatter())
    for axes, name, title in zip(
        panels, "ux", ("Solution u from x", "Source x from u"), strict=False
    ):
        axes.plot(*columns(sample, "t", name), "k--", linewidth=1, label="finite elements")
        axes.set(title=f"{title}, {len(sample)} points", xlabel="t")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure

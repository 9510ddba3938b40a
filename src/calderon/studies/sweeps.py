"""Errors over a sweep of training noise and numbers of samples, and their plots."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from matplotlib.axes import Axes

from calderon.studies.lab import Lab, Run
from calderon.studies.laws import BASES
from calderon.studies.plotting import tick
from calderon.studies.tables import Row, columns

TESTS = "as training", "none"
CONVERGED = 0.02
"""A network has converged if twice the steps take less than this share off its error."""


@dataclass(frozen=True)
class Sweep:
    """What training at every level of noise, on every count of bodies, gave.

    Attributes:
        errors: The table of their means and deviations over the seeds.
        means: For each prior and test, shape (levels, counts).
        gains: For each prior and level, what `gain_of_longer` says of the most bodies.
    """

    errors: list[Row]
    means: dict[tuple[str, str], np.ndarray]
    gains: dict[str, np.ndarray]


def gain_of_longer(lab: Lab, run: Run) -> float:
    """The share of a run's error, at its own noise, that twice the steps take off."""
    usual, longer = (lab.errors(each)[run.noise] for each in (run, replace(run, longer=True)))
    return 1 - longer / usual


def convergence(gain: float) -> Row:
    """The columns that say whether a law is one of converged networks."""
    return {"converged": bool(gain < CONVERGED), "gain_of_twice_the_steps": float(gain)}


def titled(title: str, laws: list[Row]) -> str:
    """A plot's title, with a warning if its laws are not those of converged networks."""
    if priors := dict.fromkeys(row["prior"] for row in laws if not row["converged"]):
        return (
            f"{title}. Some networks have NOT converged, so doubt the laws of: {', '.join(priors)}"
        )
    return title


def sweep(lab: Lab) -> Sweep:
    size, effort = lab.size, lab.size.sweeps
    cases = product(lab.priors, size.levels, effort.counts, [effort], range(size.seeds))
    found, gains = defaultdict(list), defaultdict(list)
    for run in lab.each([Run(*case) for case in cases]):
        for level, error in lab.errors(run).items():
            found[run.prior, run.noise, run.count, level].append(error)
        # Those on the most bodies see each of them least often, and so converge last.
        if (run.count, run.seed) == (effort.counts[-1], 0):
            gains[run.prior].append(gain_of_longer(lab, run))
    names = "prior", "training_noise", "count", "test_noise"
    rows: list[Row] = [
        dict(zip(names, case, strict=True))
        | {"error": float(np.mean(errors)), "deviation": float(np.std(errors, ddof=1))}
        for case, errors in found.items()
    ]
    means = {
        (prior, test): np.mean(
            [
                [found[prior, level, count, level * (test != "none")] for count in effort.counts]
                for level in size.levels
            ],
            axis=2,
        )
        for prior, test in product(lab.priors, TESTS)
    }
    return Sweep(rows, means, {prior: np.array(each) for prior, each in gains.items()})


def band(axes: Axes, rows: list[Row], x: str, label: str) -> None:
    """The mean over seeds, and two standard deviations round it."""
    at, error, deviation = np.array(columns(rows, x, "error", "deviation"))
    axes.plot(at, error, "o-", label=label, markersize=4)
    axes.fill_between(at, error - 2 * deviation, error + 2 * deviation, alpha=0.2)


def excess(axes: Axes, rows: list[Row], x: str, fit: Row, colour: str) -> None:
    """The errors above a law's floor, on axes where the law is a straight line."""
    at, error = np.array(columns(rows, x, "error"))
    base, above = BASES[str(fit["law"])](at), error - float(fit["floor"])
    shown = base > 0
    if not float(fit["scale"]) > 0:
        return
    place = base[shown] if fit["law"] == "Hölder" else 1 / base[shown]
    axes.loglog(place, np.where(above > 0, above, np.nan)[shown], "o", color=colour, markersize=4)
    line = float(fit["scale"]) * base[shown] ** float(fit["exponent"])
    axes.plot(place, line, color=colour, label=f"{fit['exponent']:.2f}")
    axes.legend(title="exponent", fontsize=8)
    tick(axes, [float(f"{value:.3g}") for value in place])


def tested(rows: list[Row], *, clean: bool) -> list[Row]:
    return [row for row in rows if row["test_noise"] == (0 if clean else row["training_noise"])]

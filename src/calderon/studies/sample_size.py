"""The rate of convergence in the number of samples: figures 4, 6, 8 and table 1."""

from dataclasses import asdict

import numpy as np
from matplotlib.figure import Figure

from calderon.studies.lab import Lab
from calderon.studies.laws import fit_law
from calderon.studies.plotting import ERROR, panel_grid, tick
from calderon.studies.sweeps import band, convergence, excess, sweep, tested, titled
from calderon.studies.tables import Row, Tables, columns, groups

PAPER_RATES = {
    ("shape", "as training"): {0.0: 0.231, 0.03: 0.261, 0.1: 0.293, 0.3: 0.252},
    ("shape", "none"): {0.0: 0.231, 0.03: 0.254, 0.1: 0.291, 0.3: 0.321},
    ("three-phase", "as training"): {0.0: 0.100, 0.03: 0.095, 0.1: 0.081, 0.3: 0.058},
    ("three-phase", "none"): {0.0: 0.100, 0.03: 0.098, 0.1: 0.090, 0.3: 0.070},
    ("lognormal", "as training"): {0.0: 0.332, 0.03: 0.432, 0.1: 0.406, 0.3: 0.360},
    ("lognormal", "none"): {0.0: 0.332, 0.03: 0.445, 0.1: 0.485, 0.3: 0.431},
}


def run(lab: Lab) -> Tables:
    if lab.given is not None:
        lab = lab.retraining()
    found = sweep(lab)
    rates: list[Row] = [
        {"prior": prior, "test_noise": test, "training_noise": level}
        | asdict(fit_law("power", np.array(lab.size.sweeps.counts), row))
        | {"paper_exponent": PAPER_RATES.get((prior, test), {}).get(level, "")}
        | convergence(gain)
        for (prior, test), table in found.means.items()
        for level, row, gain in zip(lab.size.levels, table, found.gains[prior], strict=True)
    ]
    return {"errors": found.errors, "rates": rates}


def plot(tables: Tables) -> Figure:
    """For each prior: errors and their excess, for noisy and for clean tests."""
    priors = dict(groups(tables["errors"], "prior"))
    fits = dict(groups(tables["rates"], "prior", "test_noise", "training_noise"))
    figure, panels = panel_grid(titled("Sample complexity", tables["rates"]), len(priors), 4, 3.9)
    for ((prior,), rows), row in zip(priors.items(), panels, strict=True):
        for (left, right), test in zip(row.reshape(2, 2), ("as training", "none"), strict=True):
            chosen = tested(rows, clean=test == "none")
            for index, ((level,), runs) in enumerate(groups(chosen, "training_noise")):
                band(left, runs, "count", f"training δ = {level:.0%}")
                excess(right, runs, "count", fits[prior, test, level][0], f"C{index}")
            left.set(title=f"Test noise: {test}", xlabel="N", xscale="log")
            tick(left, columns(runs, "count")[0])
            right.set(title="Excess: power law", xlabel="N")
        row[0].set_ylabel(f"{prior}\n{ERROR}")
        row[0].legend(fontsize=8)
    return figure

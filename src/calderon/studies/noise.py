"""Every training noise against every test noise, and both laws: figures 4, 6, 8 and 10."""

from dataclasses import asdict

import numpy as np
from matplotlib.figure import Figure

from calderon.studies.lab import Lab, Run
from calderon.studies.laws import fit_law
from calderon.studies.plotting import ERROR, panel_grid, panel_row
from calderon.studies.sweeps import band, convergence, excess, sweep, tested, titled
from calderon.studies.tables import Row, Tables, columns, groups

_LAWS = "logarithmic", "Hölder"


def _of_given_model(lab: Lab) -> Tables:
    """One model, as it is, at every test noise."""
    tables = Tables(errors=[], fits=[])
    for case in lab.each([Run(prior, 0, 0, lab.size.sweeps) for prior in lab.priors]):
        found, row = lab.errors(case), {"prior": case.prior}
        tables["errors"] += [row | {"test_noise": n, "error": e} for n, e in found.items()]
        levels, errors = np.array(list(found.items())).T
        tables["fits"] += [row | asdict(fit_law(law, levels, errors)) for law in _LAWS]
    return tables


def run(lab: Lab) -> Tables:
    if lab.given is not None:
        return _of_given_model(lab)
    found = sweep(lab)
    fits: list[Row] = [
        {"prior": prior, "test_noise": test, "count": count}
        | asdict(fit_law(law, np.array(lab.size.levels), column))
        | convergence(found.gains[prior].max())
        for (prior, test), table in found.means.items()
        for count, column in zip(lab.size.sweeps.counts, table.T, strict=True)
        for law in _LAWS
    ]
    return {"errors": found.errors, "fits": fits}


def plot(tables: Tables) -> Figure:
    """For each prior: noisy and clean tests, the two moduli, and every pair of levels."""
    priors = dict(groups(tables["errors"], "prior"))
    if "count" not in tables["errors"][0]:
        figure, row = panel_row("Robustness to noise", len(priors))
        for axes, ((prior,), rows) in zip(row, priors.items(), strict=True):
            axes.plot(*columns(rows, "test_noise", "error"), "o-")
            axes.set(title=prior, xlabel="test δ", ylabel=ERROR)
        return figure
    fits = dict(groups(tables["fits"], "prior", "test_noise", "count", "law"))
    figure, panels = panel_grid(titled("Robustness to noise", tables["fits"]), len(priors), 5, 3.9)
    for ((prior,), rows), row in zip(priors.items(), panels, strict=True):
        for index, ((count,), runs) in enumerate(groups(rows, "count")):
            for axes, clean in zip(row, (False, True), strict=False):
                band(axes, tested(runs, clean=clean), "training_noise", f"N = {count}")
            for axes, law in zip(row[2:], _LAWS, strict=False):
                (fit,) = fits[prior, "as training", count, law]
                excess(axes, tested(runs, clean=False), "training_noise", fit, f"C{index}")
        row[0].set(title="Tested at the training noise", xlabel="δ", ylabel=f"{prior}\n{ERROR}")
        row[0].legend(fontsize=8)
        row[1].set(title="Tested without noise", xlabel="training δ")
        row[2].set(title="Excess: logarithmic law", xlabel="log(1/δ)")
        row[3].set(title="Excess: Hölder law", xlabel="δ")
        levels = [f"{level:.0%}" for (level,), _ in groups(runs, "test_noise")]
        matrix = np.reshape(columns(runs, "error"), (len(levels), -1))
        row[4].imshow(matrix, cmap="Blues", norm="log", alpha=0.6, aspect="auto")
        for (down, across), error in np.ndenumerate(matrix):
            row[4].text(across, down, f"{error:.3f}", ha="center", va="center", fontsize=8)
        row[4].set_xticks(range(len(levels)), levels)
        row[4].set_yticks(range(len(levels)), levels)
        row[4].set(title=f"N = {count}", xlabel="test δ", ylabel="training δ")
    return figure

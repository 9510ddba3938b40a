"""The least error that any method could reach on the EIT paper's priors, under Gaussian noise.

A body drawn from the prior is an exact draw from the posterior of its own data, and so is every
state of a chain that starts from it. The best image for those states does at least as well on them
as the best for the whole posterior, so its error bounds the limit from below however badly the
chain mixes. The image from chains that start elsewhere is a method like any other, so its error
bounds the limit from above. The two meet as the chains converge.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from calderon.forward.disk import disk_solver
from calderon.forward.noise import add_noise, kernel_norm
from calderon.inverse.learned.shipped import load_model
from calderon.inverse.linear.spectrum import MODES
from calderon.inverse.mcmc.latent import LATENT_PRIORS
from calderon.inverse.mcmc.posterior import Likelihood, images_of, run_chains
from calderon.learning.metrics import relative_l1
from calderon.priors.catalogue import Draws, named_sampler
from calderon.runtime.chance import generator
from calderon.runtime.progress import Progress, silent
from calderon.runtime.threads import batches, one_thread_each, spread
from calderon.studies.lab import imaged
from calderon.studies.plotting import panel_row
from calderon.studies.tables import Row, Tables, columns, groups

_CHAINS, _PIXELS = 8, 64
_STATES = 400  # That are kept of each half of the chains.
_FINE = 192  # Cells along a side of the solver whose data the model gets.
_SCORED = 400  # Bodies for the model's mean error.


@dataclass(frozen=True)
class Case:
    """A prior and a level of noise, with what `sample_posterior` may spend on each body."""

    prior: str
    noise: float
    bodies: int
    evaluations: int
    cells: int
    n_modes: int
    model: Any = None  # By default the prior's shipped one.


CASES = (
    Case("lognormal", 0.01, 6, 800, 32, 12),
    Case("lognormal", 0.06, 8, 400, 32, 10),
    Case("shape", 0.2, 6, 2500, 32, 10),
    Case("three-phase", 0.2, 6, 1500, 32, 12),
    Case("shape", 0.02, 2, 1000, 48, 14),
    Case("three-phase", 0.01, 2, 600, 64, 24),
)


def _learned(case: Case, ntd: np.ndarray, pixels: int) -> np.ndarray:
    return imaged(load_model(case.prior if case.model is None else case.model), ntd, pixels)


def _model_error(case: Case) -> float:
    bodies, errors = Draws(named_sampler(case.prior), _SCORED, 0, "limit"), []
    for part in batches(_SCORED, 16):
        truth, rng = bodies[part], generator(0, "limit noise", part.start)
        ntd = add_noise(disk_solver(_FINE, MODES)(truth), case.noise, rng)
        errors += list(relative_l1(_learned(case, ntd, len(truth[0])), truth))
    return float(np.mean(errors))


def _best_image(bodies: np.ndarray) -> np.ndarray:
    """The one with the least mean relative L1 error."""
    return np.quantile(bodies, 0.5, 0, weights=1 / bodies.sum((1, 2)), method="inverted_cdf")


def sample_body(case: Case, index: int) -> Row:
    """Mean errors, over the posterior of one body's data, of the two bounds and of the model."""
    prior, rng = LATENT_PRIORS[case.prior], generator(0, f"limit {case.prior}", index)
    truth = rng.standard_normal((1, prior.size))
    clean = disk_solver(_FINE, MODES)(images_of(prior, truth, 256), threads=1)
    noisy, deviation = add_noise(clean, case.noise, rng), case.noise * float(kernel_norm(clean)[0])
    # The chains get the same noise on data from their own solver, so their likelihood is exact.
    likelihood = Likelihood(prior, deviation, cells=case.cells, n_modes=case.n_modes)
    found = run_chains(
        likelihood,
        likelihood(truth)[0] + likelihood.whiten(noisy - clean),
        rng,
        chains=_CHAINS,
        evaluations=case.evaluations,
        joining=truth.repeat(_CHAINS // 2, 0),
    )
    kept = found.states[:: -(-len(found.states) * _CHAINS // (2 * _STATES))]
    exact, others = (
        images_of(prior, half.reshape(-1, prior.size), _PIXELS) for half in np.split(kept, 2, 1)
    )
    images = _best_image(exact), _best_image(others), _learned(case, noisy, _PIXELS)[0]
    low, high, model = (float(relative_l1(image[None], exact).mean()) for image in images)
    row: Row = {"prior": case.prior, "noise": case.noise, "low": low, "high": high, "model": model}
    return row | {
        "r_hat": found.r_hat,
        "effective_size": found.effective_size,
        "converged": int(found.converged),
    }


def summarise(case: Case, rows: list[Row]) -> Row:
    """The bounds as shares of the model's error on the same bodies, times its error on many."""
    model, error = np.array([row["model"] for row in rows], float), _model_error(case)
    summary: Row = {"prior": case.prior, "noise": case.noise, "model": error}
    for name in "low", "high":
        bounds = np.array([row[name] for row in rows], float)
        share = bounds.sum() / model.sum()
        doubt = (bounds - share * model).std(ddof=1) / len(rows) ** 0.5 / model.mean()
        summary |= {name: float(share * error), f"{name}_doubt": float(doubt * error)}
    converged = sum(int(row["converged"]) for row in rows)
    return summary | {"bodies": len(rows), "converged": converged}


def run(size: str = "quick", model: Any = None, progress: Progress = silent) -> Tables:
    """With the size 'paper', four times the bodies and twenty times the evaluations."""
    more, longer = (4, 20) if size == "paper" else (1, 1)
    cases = [
        replace(c, bodies=more * c.bodies, evaluations=longer * c.evaluations, model=model)
        for c in CASES
    ]
    jobs, bodies = [(case, n) for case in cases for n in range(case.bodies)], list[Row]()
    with one_thread_each():
        for row in spread(lambda job: sample_body(*job), jobs, None if model is None else 1):
            bodies.append(row)
            progress("Running chains", len(bodies) / len(jobs))
    limits = [
        summarise(case, [row for row, job in zip(bodies, jobs, strict=True) if job[0] is case])
        for case in cases
    ]
    return {"limits": limits, "bodies": bodies}


def plot(tables: Tables) -> Figure:
    """The bounds on the least error, beside the model's."""
    priors = list(groups(tables["limits"], "prior"))
    figure, panels = panel_row("The least error that any method could reach", len(priors))
    for axes, ((prior,), rows) in zip(panels, priors, strict=True):
        rows = sorted(rows, key=lambda row: row["noise"])
        names = [
            f"{r['noise']:.0%} noise\n{r['converged']} of {r['bodies']} converged" for r in rows
        ]
        places, (errors,) = np.arange(len(rows)), columns(rows, "model")
        axes.bar(places, errors, 0.6, color="0.8", label="the model", tick_label=names)
        for name, shift, style in ("low", -0.1, "^"), ("high", 0.1, "v"):
            values, doubts = columns(rows, name, f"{name}_doubt")
            label = "lower bound" if name == "low" else "upper bound"
            axes.errorbar(places + shift, values, doubts, fmt=style, label=label)
        axes.set(title=prior, ylabel="relative L¹ error")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure

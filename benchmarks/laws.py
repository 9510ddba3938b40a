"""The paper's laws of noise and of sample size, and whether the networks behind them converged.

Give the folder of the studies, whose runs are reused, and then the priors.
"""

import sys
from pathlib import Path

import numpy as np
from measure import report

import calderon
from calderon.forward.noise import add_noise
from calderon.learning.metrics import relative_l1
from calderon.runtime.progress import silent
from calderon.studies.lab import Lab, imaged
from calderon.studies.laws import fit_law
from calderon.studies.sample_size import PAPER_RATES
from calderon.studies.sweeps import CONVERGED, sweep

LEVELS = np.geomspace(0.003, 0.3, 9)  # The shipped models take cleaner data to have the first.


def noise_laws(what, levels, errors):
    for law in "Hölder", "logarithmic":
        fit = fit_law(law, levels, errors)
        report(f"{what}: {law} exponent {fit.exponent:.2f}, residual", fit.residual)


def shipped_model(prior):
    """Under Gaussian noise, since it gains from the bounds of uniform noise only at high levels."""
    test, model = calderon.simulate(prior, 200, seed=2027, grid=256), calderon.load_model(prior)
    data = (add_noise(test.data.ntd[:], level, np.random.default_rng(0)) for level in LEVELS)
    truth = test.conductivity[:, ::3, ::3]
    errors = np.array([relative_l1(imaged(model, ntd, 86), truth).mean() for ntd in data])
    noise_laws(f"{prior}, shipped, to 30%", LEVELS, errors)
    noise_laws("  to 3%", LEVELS[:5], errors[:5])


def small_fnos(prior):
    lab = Lab.of(Path(sys.argv[1]) / "runs", silent, architecture="fno", prior=prior)
    levels, counts, found = np.array(lab.size.levels), np.array(lab.size.sweeps.counts), sweep(lab)
    errors = found.means[prior, "as training"]
    noise_laws(f"{prior}, FNO on {counts[-1]} bodies", levels, errors[:, -1])
    for level, row, gain in zip(levels, errors, found.gains[prior], strict=True):
        paper = PAPER_RATES[prior, "as training"].get(level)
        what = f"  {level:.0%} noise, errors {row.round(3)}: rate (the paper's: {paper})"
        report(what, fit_law("power", counts, row).exponent)
        report("    without the fewest bodies", fit_law("power", counts[1:], row[1:]).exponent)
        report("    last slope, with no floor", -np.polyfit(*np.log([counts, row])[:, -2:], 1)[0])
        report("    gain of twice the steps", gain, at_most=CONVERGED)


for name in sys.argv[2:]:
    shipped_model(name)
    small_fnos(name)

"""The paper's laws of noise and of sample size, and whether the networks behind them converged.

Give the folder of the studies, whose runs are reused, and then the priors.
"""

import sys
from dataclasses import replace
from pathlib import Path

from measure import report

from calderon.runtime.progress import silent
from calderon.studies import noise, sample_size
from calderon.studies.lab import PRIORS, Lab, Run

folder, priors = Path(sys.argv[1]) / "runs", sys.argv[2:]


def laws(what, fits):
    for fit in fits:
        report(f"{what}: {fit['law']} exponent {fit['exponent']:.2f}, residual", fit["residual"])


for prior in PRIORS:
    shipped = Lab.of(folder, silent, model=prior, prior=prior)
    laws(f"{prior}, the shipped model", noise.run(shipped)["fits"])

for prior in priors:
    lab = Lab.of(folder, silent, architecture="fno", prior=prior)
    effort, most = lab.size.sweeps, lab.size.sweeps.counts[-1]
    fits = noise.run(lab)["fits"]
    for count in effort.counts[-2:]:
        own = [f for f in fits if (f["test_noise"], f["count"]) == ("as training", count)]
        laws(f"{prior}, FNO on {count} bodies", own)
    for rate in sample_size.run(lab)["rates"]:
        if rate["test_noise"] == "as training" and rate["paper_exponent"]:
            what = f"rate at {rate['training_noise']:.0%} (the paper's: {rate['paper_exponent']})"
            report(f"  {what}", rate["exponent"])
    usual, longer = (
        lab.errors(Run(prior, 0.03, most, replace(effort, steps=factor * effort.steps)))[0.03]
        for factor in (1, 2)
    )
    report(f"  error on {most} bodies after twice the steps, over the usual", longer / usual)

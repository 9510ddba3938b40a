"""The paper's FNO, trained at the paper's 3% noise, against the paper's errors at 256².

Name the priors. The test bodies are those of `accuracy.py`.
"""

import sys
import time

from measure import report

import calderon

STAGES = {
    "shape": [
        {"steps": 6500},
        {"steps": 3000, "pixels": 256},
        {"steps": 10_000, "pixels": 256, "seed": 1},
    ],
    "three-phase": [{"steps": 3500}],
    "lognormal": [{"steps": 2500}],
}
PAPER = {"shape": (0.02, 0.264), "three-phase": (0.01, 0.252), "lognormal": (0.01, 0.014)}

for prior in sys.argv[1:] or PAPER:
    model, began = None, time.process_time()
    for stage in STAGES[prior]:
        model = calderon.train(
            prior, architecture="fno", quick=True, bfloat16=True, start=model, **stage
        )
    report(f"{prior}: minutes of processor time", (time.process_time() - began) / 60, at_most=90)
    test, (noise, error) = calderon.simulate(prior, 400, seed=2027, grid=384), PAPER[prior]
    for name, value in calderon.evaluate(model, test, noise=noise).items():
        report(f"  {name} at {noise:.0%}", value, at_most=error if name == "relative_l1" else None)

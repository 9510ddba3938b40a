"""The shipped NtD models on 400 samples from a solver three times finer than in training."""

from measure import report

import calderon

TARGETS = {
    "shape": {0.02: 0.15, 0.2: None},
    "three-phase": {0.01: 0.15, 0.2: None},
    "lognormal": {0.01: 0.0125, 0.06: None},
}

for prior, targets in TARGETS.items():
    test = calderon.simulate(prior, 400, seed=2027, grid=384)
    for noise, target in targets.items():
        scores = calderon.evaluate(prior, test, noise=noise)
        report(
            f"{prior} at {noise:.0%} noise: relative L1", scores.pop("relative_l1"), at_most=target
        )
        del scores["samples"]
        for name, value in scores.items():
            report(f"  {name}", value)
        report(
            "  relative L1 with no model named",
            calderon.evaluate(None, test, noise=noise)["relative_l1"],
        )
    report(f"{prior} without noise: relative L1", calderon.evaluate(prior, test)["relative_l1"])

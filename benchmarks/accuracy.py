"""The shipped NtD models on 400 samples from a solver three times finer than in training."""

from measure import report

import calderon

TARGETS = {
    "shape": {0.02: 0.125, 0.2: 0.245},
    "three-phase": {0.01: 0.115, 0.2: 0.225},
    "lognormal": {0.01: 0.0112, 0.06: 0.021},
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
        gaussian = calderon.evaluate(prior, test, noise=noise, distribution="gaussian")
        report("  relative L1 under Gaussian noise", gaussian["relative_l1"])
        report(
            "  relative L1 with no model named",
            calderon.evaluate(None, test, noise=noise)["relative_l1"],
        )
    report(f"{prior} without noise: relative L1", calderon.evaluate(prior, test)["relative_l1"])

"""Certificates against a search, and round trips, on random and trained weights.

Each operator is attacked by `worst_case`: exact Jacobian singular values and gradient descent on
pairs. Slack is the larger of (found / certified) for the lower and (certified / found) for the
upper Lipschitz constant. The round trip is the greatest error at any grid point, for inputs of
unit size, half of them smooth and half white noise.

Name kinds of operator as arguments to run only those.
"""

import sys

import torch

from calderon import operators as ops
from calderon.studies import regression, semilinear

SEARCH_GRIDS, ROUND_TRIP_GRIDS = (16, 64, 512), (16, 32, 64, 128, 256, 512)
SMOOTH = ops.Fourier(15)


def smooth(count, points):
    return SMOOTH.decode(torch.randn(count, 1, 15) / (1.5 + torch.arange(15) / 2), (points,))


def randomise(operator):
    for parameter in operator.parameters():
        parameter.data.add_(torch.randn_like(parameter))
    return operator


def regress(operator):
    """Fit a nonlocal, nonlinear operator with plain Adam and no regularisation."""
    x = smooth(4096, 32)
    y = x + 0.8 * torch.tanh(2 * x.roll(4, -1))
    regression.fit(operator, x, y, done=regression.for_steps(500), batch=64, rate=2e-2)
    return operator


def fit_density(operator):
    flow, optimiser = (
        ops.Flow(operator, torch.ones(8)),
        torch.optim.Adam(operator.parameters(), 1e-2),
    )
    for _ in range(500):
        x = smooth(128, 32)
        optimiser.zero_grad()
        (-flow.log_density(x + 0.3 * x**2).mean()).backward()
        optimiser.step()
    return operator


def groupsort():
    return ops.FiniteRank(ops.Fourier(8), ops.GroupSortNetwork(8, lower=0.4, upper=2))


MODELS = {
    "default": {
        "random": lambda: randomise(ops.InvertibleOperator()),
        "regression": lambda: regress(ops.InvertibleOperator()),
        "likelihood": lambda: fit_density(ops.InvertibleOperator()),
        "semilinear": lambda: semilinear.train_operator(semilinear.draw(4096, 64, 0), 2000),
    },
    **{
        kind: {"random": lambda b=build: randomise(b()), "regression": lambda b=build: regress(b())}
        for kind, build in [
            ("groupsort", groupsort),
            ("residual", ops.ResidualOperator),
            ("generalized", ops.GeneralizedOperator),
        ]
    },
}


@torch.no_grad()
def round_trip(operator, dtype):
    inputs = (torch.cat([smooth(16, n), torch.randn(16, 1, n)]).to(dtype) for n in ROUND_TRIP_GRIDS)
    return max(float((operator.inverse(operator(x)) - x).abs().max()) for x in inputs)


def attack(operator, points):
    count = 32 if points < 512 else 4
    inputs = smooth(count, points) * torch.logspace(-1, 1, count)[:, None, None]
    return ops.worst_case(operator, inputs, steps=100)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"{'':24}{'certified':16}{'found':16}slack  violated  float32  float64")
    for kind in sys.argv[1:] or MODELS:
        for weights, build in MODELS[kind].items():
            torch.manual_seed(0)
            operator = build()
            bounds, cases = operator.certificate, [attack(operator, n) for n in SEARCH_GRIDS]
            found = ops.WorstCase(
                lower=min(case.lower for case in cases),
                upper=max(case.upper for case in cases),
                monotone=min(case.monotone for case in cases),
            )
            print(
                f"{kind:12}{weights:12}{bounds.lower:5.3f} to {bounds.upper:<7.2f}"
                f"{found.lower:5.3f} to {found.upper:<7.2f}{found.slack(bounds):<7.2f}"
                f"{not found.respects(bounds)!s:10}{round_trip(operator, torch.float32):<9.0e}"
                f"{round_trip(operator, torch.float64):.0e}",
                flush=True,
            )

"""Theorem 5 on the factorization study's layers, checked on new inputs and a finer grid."""

import time

import torch
from measure import report

from calderon.operators import Smoothing, approximate
from calderon.studies.factorization import GRID, RADIUS, example_layer

torch.manual_seed(1)
for orientation, tolerance in (1, 0.1), (-1, 0.1), (-1, 0.03):
    layer, start = example_layer(orientation)[0], time.process_time()
    found = approximate(layer, tolerance, radius=RADIUS, grid=GRID)
    seconds, modes = time.process_time() - start, found.operator.space.size
    what = f"orientation {orientation}: {modes} modes, {seconds:.0f} s, reflects {found.reflects}"
    report(f"{what}: error", found.error, at_most=tolerance)
    x = Smoothing(order=2, bandwidth=2)(torch.randn(10_000, 1, 256))
    x *= RADIUS / layer.norm(x)[:, None, None]
    worst = layer.norm(found.operator(x) - layer(x)).max()
    report("  at 10,000 inputs on 256 points", worst, at_most=tolerance)

"""Train a model on a prior of your own, here one bar at any place and angle, and use it."""

import numpy as np

import calderon

AXIS = np.linspace(-1, 1, 64)
POINTS = AXIS + 1j * AXIS[:, None]


def bar(rng):
    local = (POINTS - complex(*rng.uniform(-0.3, 0.3, 2))) * np.exp(1j * rng.uniform(0, np.pi))
    return np.where((abs(local.real) < 0.4) & (abs(local.imag) < 0.12), 8.0, 1.0)


model = calderon.train(bar, steps=150, count=300)
test = calderon.simulate(bar, 20, noise=0.02)
scores = calderon.evaluate(model, test)
print(scores)

"""Find the 16 currents and 16 meters that show most of a prior's bodies, at a given power."""

import sys

import numpy as np
import torch

import calderon
from calderon.forward.differentiable import ring_impedance
from calderon.geometry.instrument import Electrodes

steps, count = map(int, sys.argv[1:] or (100, 1500))
ring, contact, noise = Electrodes.ring(16, 0.2), 0.02, 0.005  # Each value's noise, in V at 1 A.
adjacent = torch.eye(16).double() - torch.eye(16).double().roll(1, 1)

bodies = calderon.simulate("three-phase", count, pixels=32, modes=16, grid=32)
impedances = ring_impedance(
    torch.tensor(bodies.data.ntd[:]).double(), torch.tensor(ring.centres), 0.2, contact
)
typical = impedances.mean(0)


def fair(patterns):
    """Currents with adjacent drive's power Σ IᵀZI, and meters with its gain for noise."""
    currents, meters = patterns - patterns.mean(2, keepdim=True)
    wanted, power = ((rows @ typical @ rows.T).trace() for rows in (adjacent, currents))
    return currents * (wanted / power).sqrt(), 2**0.5 * meters / meters.norm(dim=1, keepdim=True)


def information(currents, meters):
    """What the voltages tell of the body, in nats, if their law is taken as Gaussian.

    The error of the best linear image is a worse guide: no linear image draws these bodies well,
    so it gains little from better data.
    """
    volts = (currents @ (impedances - typical) @ meters.T).flatten(1) / noise
    return torch.logdet(volts.T @ volts / count + torch.eye(volts.shape[1])) / 2


patterns = torch.stack([adjacent, adjacent]).requires_grad_()
optimizer = torch.optim.Adam([patterns], 0.05, maximize=True)
for _ in range(steps):
    optimizer.zero_grad()
    information(*fair(patterns)).backward()
    optimizer.step()

# The test has other bodies, a finer grid, and calderon's default method.
for name, rows in ("adjacent", (adjacent, adjacent)), ("optimised", fair(patterns.detach())):
    protocol = calderon.Protocol.crossing(*(part.numpy() for part in rows))
    instrument = calderon.Instrument(name=name, electrodes=ring, protocol=protocol)
    test = calderon.simulate("three-phase", count // 8, instrument=instrument, pixels=64, seed=1)
    volts = np.random.default_rng(0).normal(test.data.voltages[:], noise)
    options = {"instrument": instrument, "reference": test.data.reference, "pixels": 64}
    error = calderon.score(calderon.reconstruct(volts, **options), test)["relative_l1"]
    print(f"{name:10} relative L1 error {error:.3f}")

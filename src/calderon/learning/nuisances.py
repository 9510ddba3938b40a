"""What a real instrument would measure of a body, after calibration."""

import numpy as np

from calderon.learning.setups import Setup, log_uniform

_WHITE_NOISE = 3e-5, 3e-3  # In the units of `Ring`, where a typical value is about 0.05.


def measure(rng: np.random.Generator, setup: Setup, changes: np.ndarray) -> np.ndarray:
    """Values less their baseline, for bodies with R(γ) - R(1) = `changes`, with fresh errors."""
    ring, count = setup.actual, len(changes)
    (currents, drive), (meters, meter) = (
        ring.protocol.distinct_currents,
        ring.protocol.distinct_meters,
    )
    size, electrodes = ring.protocol.size, ring.electrodes.count

    def errors(typical: float, *shape: int) -> np.ndarray:
        """Normal errors, whose size also differs from frame to frame."""
        levels = typical * np.exp(0.6 * rng.standard_normal((count, *[1] * len(shape)), np.float32))
        return levels * rng.standard_normal((count, *shape), np.float32)

    def gains(typical: float) -> np.ndarray:
        return errors(typical, len(meters))[:, meter] + errors(typical / 2, len(currents))[:, drive]

    moved = ring.response.density + ring.response.density_slope * errors(0.004, 1, electrodes)
    impedance = ring.response.impedance_change(changes, moved)
    strength = np.sqrt(np.square(ring.values(impedance)).mean(1))[:, None, None]
    reciprocal = errors(0.008, electrodes, electrodes)
    impedance += strength * (errors(0.02, electrodes, electrodes) + reciprocal + reciprocal.mT)
    values = ring.values(impedance) * (1 + errors(0.04, 1) + gains(0.015) + errors(0.005, size))
    values += log_uniform(rng, *_WHITE_NOISE, count)[:, None] * errors(0.85, size)

    if setup.absolute:
        values += ring.homogeneous * (1 + gains(0.01)) - setup.believed.homogeneous
        values += errors(0.003, electrodes) @ ring.position_effects
    else:  # The instrument drifts a little between the reference and the frame.
        values += ring.homogeneous * gains(0.0002)
    values += ring.homogeneous * errors(0.02, 1).clip(-0.3, 0.3)
    values += errors(0.003, electrodes) * ring.electrodes.widths @ ring.contact_effects
    if setup.leak is not None:
        direction = setup.leak / setup.leak.std() + errors(0.1, len(meters))[:, meter]
        common_mode = errors(0.001 if setup.absolute else 0.0002, len(currents)) + errors(
            0.005 if setup.absolute else 0.0003, 1
        )
        values += direction * common_mode[:, drive]
    return values

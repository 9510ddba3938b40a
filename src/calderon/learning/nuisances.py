"""What a real instrument would measure of a body, after calibration."""

import numpy as np

from calderon.forward.ring import Ring
from calderon.geometry.fourier import basis
from calderon.learning.setups import Setup
from calderon.runtime.chance import log_uniforms

_WHITE_NOISE = 3e-5, 3e-3  # In the units of `Ring`, where a typical value is about 0.05.


def _distortion(rng: np.random.Generator, ring: Ring, values: np.ndarray) -> np.ndarray:
    """Errors of size 1 from a body that is neither flat, round nor still. All are reciprocal."""
    count, electrodes = len(values), ring.electrodes.count

    def symmetric(size: int) -> np.ndarray:
        draws = rng.standard_normal((count, size, size))
        return (draws + draws.mT) / 2**0.5

    waves = basis(ring.electrodes.centres, 2)
    sides = [
        np.abs(rows) @ waves / np.abs(rows).sum(1)[:, None]
        for rows in (ring.protocol.meters, ring.protocol.currents)
    ]
    smooth = ((sides[0] @ symmetric(4)) * sides[1]).sum(2)
    sizes = np.abs(ring.homogeneous) + 0.2 * np.median(np.abs(ring.homogeneous))
    relative = np.sqrt(np.square(values / sizes).mean(1, keepdims=True))
    rough = ring.values(symmetric(electrodes)) * sizes
    movement = rng.standard_normal((count, electrodes)) @ ring.position_effects
    return 0.5 * values * smooth + relative * (0.35 * rough + 0.05 * movement)


def measure(
    rng: np.random.Generator, setup: Setup, changes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Values less their baseline, for bodies with R(γ) - R(1) = `changes`, with fresh errors.

    Also the relative drift of each frame's background resistance.
    """
    ring, count = setup.actual, len(changes)
    currents, drive = ring.protocol.distinct_currents
    meters, meter = ring.protocol.distinct_meters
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
    if setup.distortion:
        values += setup.distortion * (2 if setup.is_chest else 1) * _distortion(rng, ring, values)
    values += log_uniforms(rng, *_WHITE_NOISE, count)[:, None] * errors(0.85, size)

    if setup.absolute:
        values += ring.homogeneous * (1 + gains(0.01)) - setup.believed.homogeneous
        values += errors(0.003, electrodes) @ ring.position_effects
        # Currents spread in depth, so near and far electrodes couple otherwise than on a disk.
        apart = np.abs(np.sin((ring.electrodes.centres[:, None] - ring.electrodes.centres) / 2))
        ranges = np.array([2, 5, 12])[:, None, None] / electrodes
        values += errors(0.003, 3) @ ring.values(np.exp(-apart / ranges))
    else:  # The instrument drifts a little between the reference and the frame.
        values += ring.homogeneous * gains(0.0002)
    drift = errors(0.02, 1).clip(-0.3, 0.3) * (not setup.is_chest)
    values += ring.homogeneous * drift
    values += errors(0.003, electrodes) * ring.electrodes.widths @ ring.contact_effects
    if setup.leak is not None:
        direction = setup.leak / setup.leak.std() + errors(0.1, len(meters))[:, meter]
        of_each, of_all = (0.001, 0.005) if setup.absolute else (0.0002, 0.0003)
        common_mode = errors(of_each, len(currents)) + errors(of_all, 1)
        values += direction * common_mode[:, drive]
    return values, drift[:, 0]

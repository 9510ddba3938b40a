"""The noise of de Hoop, Kovachki, Lassas and Nelsen: κ + δ‖κ‖ξ, their (5.1) and (C.4).

In the ball, κ is their smoothed kernel, and ξ a field on the product of two spheres with the same
size, length scale and smoothness as theirs on the torus.
"""

from functools import lru_cache
from typing import Literal

import numpy as np

from calderon.geometry.fourier import frequencies
from calderon.geometry.harmonics import degree_of, degrees, smoothing
from calderon.runtime.errors import InputError

Distribution = Literal["gaussian", "uniform"]

_PAPER_MODES = 127
_FIELD_RMS = 0.385


@lru_cache(8)
def noise_profile(n_modes: int) -> np.ndarray:
    """The standard deviation of each entry of an NtD matrix when δ‖R‖ = 1."""
    j = frequencies(n_modes)
    return np.sqrt(10 * (4 * np.pi**2 * (j[:, None] ** 2 + j**2) + 100) ** -1.5).astype(np.float32)


def profile_between(currents: np.ndarray) -> np.ndarray:
    """As `noise_profile`, for the matrix between orthonormal currents (2J, count)."""
    return np.sqrt((currents**2).T @ noise_profile(len(currents) // 2) ** 2 @ currents**2)


@lru_cache(8)
def _tail(n_modes: int) -> float:
    return 2 * float(np.sum(np.arange(n_modes + 1.0, _PAPER_MODES + 1) ** -2))


def kernel_norm(ntd: np.ndarray) -> np.ndarray:
    """‖R‖_F over the paper's 127 modes; those not given are taken to fall off as 1/j."""
    n_modes = ntd.shape[-1] // 2
    last = (ntd[..., n_modes - 1, n_modes - 1] + ntd[..., -1, -1]) * n_modes / 2
    return np.sqrt(np.square(ntd).sum((-2, -1)) + _tail(n_modes) * last**2)


@lru_cache(8)
def ball_noise_profile(degree: int) -> np.ndarray:
    """The standard deviation of each entry of the ball's NtD matrix when δ‖κ‖ = 1."""
    every = np.arange(1.0, _PAPER_MODES + 1)
    eigenvalues, counts = every * (every + 1), 2 * every + 1
    variances = (4 * np.pi**2 * (eigenvalues[:, None] + eigenvalues) + 100) ** -2.5
    variances *= _FIELD_RMS**2 / (counts @ variances @ counts)
    kept = degrees(degree) - 1
    return (np.sqrt(variances[kept[:, None], kept]) / smoothing(degree)).astype(np.float32)


def ball_kernel_norm(ntd: np.ndarray) -> np.ndarray:
    """‖κ‖ of the smoothed kernel, to which degrees above the third add under 0.3%."""
    return np.linalg.norm(ntd * smoothing(degree_of(ntd.shape[-1])), axis=(-2, -1))


def unit_noise(
    rng: np.random.Generator, shape: tuple[int, ...], distribution: Distribution = "gaussian"
) -> np.ndarray:
    """Independent draws of mean 0 and variance 1."""
    if distribution == "gaussian":
        return rng.standard_normal(shape, np.float32)
    if distribution == "uniform":
        return (rng.random(shape, np.float32) - 0.5) * 12**0.5
    raise InputError(f"There is no {distribution!r} noise. Use 'gaussian' or 'uniform'.")


def check_level(level: float) -> float:
    """Refuse a noise level that is not a fraction."""
    if not 0 <= level < 1:
        raise InputError(f"Noise level {level:g} is not in [0, 1). Give a fraction: 0.03 for 3%.")
    return level


def add_noise(
    ntd: np.ndarray,
    level: float | np.ndarray,
    rng: np.random.Generator,
    distribution: Distribution = "gaussian",
) -> np.ndarray:
    """Matrices (frames, 2J, 2J) with noise of level δ, one for all or one for each."""
    size = (level * kernel_norm(ntd)).astype(ntd.dtype)[:, None, None]
    return ntd + size * noise_profile(ntd.shape[-1] // 2) * unit_noise(rng, ntd.shape, distribution)


def add_ball_noise(
    ntd: np.ndarray,
    level: float | np.ndarray,
    rng: np.random.Generator,
    distribution: Distribution = "gaussian",
) -> np.ndarray:
    """As `add_noise`, for matrices of the ball."""
    size = (level * ball_kernel_norm(ntd)).astype(ntd.dtype)[:, None, None]
    profile = ball_noise_profile(degree_of(ntd.shape[-1]))
    return ntd + size * profile * unit_noise(rng, ntd.shape, distribution)


def add_voltage_noise(
    voltages: np.ndarray,
    level: float,
    rng: np.random.Generator,
    distribution: Distribution = "gaussian",
) -> np.ndarray:
    """Frames (frames, values) with white noise of `level` times each frame's root mean square.

    Each part of a complex value gets as much.
    """
    size = level * np.sqrt(np.square(np.abs(voltages)).mean(-1, keepdims=True))
    noisy = voltages + size * unit_noise(rng, voltages.shape, distribution)
    if np.iscomplexobj(voltages):
        noisy += 1j * size * unit_noise(rng, voltages.shape, distribution)
    return noisy

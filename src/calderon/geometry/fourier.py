"""The Fourier basis of the unit circle, and the NtD matrix and kernel in it."""

import numpy as np


def frequencies(n_modes: int) -> np.ndarray:
    """The frequency of each basis function: 1 … J for the cosines, then again for the sines."""
    return np.arange(2 * n_modes) % n_modes + 1


def basis(angles: np.ndarray, n_modes: int) -> np.ndarray:
    """cos θ … cos Jθ, sin θ … sin Jθ, each over √π; shape (angles, 2J)."""
    phase = np.multiply.outer(angles, np.arange(1, n_modes + 1))
    return np.concatenate([np.cos(phase), np.sin(phase)], axis=-1) / np.sqrt(np.pi)


def arc_means(middles: np.ndarray, lengths: np.ndarray, n_modes: int) -> np.ndarray:
    """The mean of each basis function over each arc; shape (arcs, 2J)."""
    damping = np.sinc(np.multiply.outer(lengths, frequencies(n_modes)) / (2 * np.pi))
    return basis(middles, n_modes) * damping


def unit_ntd(n_modes: int) -> np.ndarray:
    """The NtD matrix of the disk of conductivity 1, which is diag(1/j)."""
    return np.diag(1 / frequencies(n_modes))


def truncate(ntd: np.ndarray, n_modes: int) -> np.ndarray:
    """Keep the first `n_modes` frequencies of matrices (..., 2J, 2J)."""
    given = ntd.shape[-1] // 2
    if given <= n_modes:
        return ntd
    kept = np.r_[:n_modes, given : given + n_modes]
    return ntd[..., kept[:, None], kept]


def kernel_from_ntd(ntd: np.ndarray, size: int) -> np.ndarray:
    """The kernel κ(θ_a, θ_b) = Φ R Φᵀ at θ_a = 2πa/size, so that u = (2π/size) κ g.

    Example:
        With one mode, the unit disk has κ(a, b) = cos(a - b)/π:

        >>> (np.pi * kernel_from_ntd(unit_ntd(1), 4)[0]).round(6) + 0
        array([ 1.,  0., -1.,  0.])
    """
    functions = basis(2 * np.pi * np.arange(size) / size, ntd.shape[-1] // 2).astype(ntd.dtype)
    return functions @ ntd @ functions.T


def ntd_from_kernel(kernel: np.ndarray, n_modes: int) -> np.ndarray:
    """Invert `kernel_from_ntd`, for `n_modes` below half the kernel's size."""
    size = kernel.shape[-1]
    weighted = basis(2 * np.pi * np.arange(size) / size, n_modes) * (2 * np.pi / size)
    return weighted.T @ kernel @ weighted


def turn(ntd: np.ndarray, angles: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """The matrices of bodies mirrored in the x axis where asked, then turned anticlockwise."""
    n_modes = ntd.shape[-1] // 2
    phase = np.multiply.outer(angles, np.arange(1, n_modes + 1))
    cos, sin, sign = np.cos(phase), np.sin(phase), np.where(mirrored, -1, 1)[:, None]
    first, second = np.arange(n_modes), np.arange(n_modes, 2 * n_modes)
    motion = np.zeros_like(ntd)
    motion[:, first, first], motion[:, first, second] = cos, -sin * sign
    motion[:, second, first], motion[:, second, second] = sin, cos * sign
    return motion @ ntd @ motion.mT

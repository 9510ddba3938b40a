"""Darcy flow on the unit square: −∇·(a∇u) = 1 with u = 0 on the boundary, by finite volumes."""

import numpy as np
from scipy.fft import idctn
from scipy.linalg import solveh_banded


def permeabilities(rng: np.random.Generator, count: int, points: int) -> np.ndarray:
    """12 where a Gaussian field of covariance (9 − Δ)⁻² is positive, and 3 elsewhere.

    References:
        Li and others (2021), "Fourier neural operator for parametric partial differential
        equations", appendix A.3.2.
    """
    k = np.arange(points)
    deviations = 1 / (np.pi**2 * (k[:, None] ** 2 + k**2) + 9)
    deviations[0, 0] = 0
    fields = idctn(deviations * rng.normal(size=(count, points, points)), axes=(1, 2), norm="ortho")
    return np.where(fields > 0, 12.0, 3.0)


def solve_darcy(permeability: np.ndarray) -> np.ndarray:
    """The pressure u at the midpoints of the cells (n, n) whose permeabilities a are given.

    Example:
        For a = 1 the series gives 0.0737 at the centre:

        >>> print(solve_darcy(np.ones((65, 65)))[32, 32].round(4))
        0.0737
    """
    n, resistance = len(permeability), np.pad(1 / permeability, 1)
    # Each face has half a cell's resistance on either side, or on one side at the boundary.
    down = 2 / (resistance[:-1, 1:-1] + resistance[1:, 1:-1])
    across = 2 / (resistance[1:-1, :-1] + resistance[1:-1, 1:])
    bands = np.zeros((n + 1, n, n))
    bands[0] = down[:-1] + down[1:] + across[:, :-1] + across[:, 1:]
    bands[1, :, :-1], bands[n, :-1] = -across[:, 1:-1], -down[1:-1]
    source = np.full(n * n, n**-2.0)
    return solveh_banded(bands.reshape(n + 1, -1), source, lower=True).reshape(n, n)

"""The semilinear problem u'' − u³ = x on (0, 1) with u = 0 at both ends, by finite elements."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded

from calderon.operators.domains import gauss_rule
from calderon.operators.invertible import ConvergenceError

Function = Callable[[np.ndarray], np.ndarray]


class Reaction(NamedTuple):
    """An increasing function g, with its antiderivative and its derivative."""

    potential: Function
    value: Function
    slope: Function


CUBIC = Reaction(lambda u: (u * u) ** 2 / 4, lambda u: u * u * u, lambda u: 3 * u * u)


def solve_semilinear(source: Function, n_elements: int, reaction: Reaction = CUBIC) -> np.ndarray:
    """The Galerkin solution of u'' − g(u) = x in linear elements, by damped Newton.

    It minimises the convex energy ∫ u'²/2 + G(u) + x u, where G' = g.

    Args:
        source: Maps points (n,) to the values (batch, n) of a batch of sources x.

    Returns:
        u at the nodes j / n_elements, shape (batch, n_elements + 1).
    """
    h = 1 / n_elements
    right, weights = gauss_rule(1, 3)
    left, weights = 1 - right, h * weights
    x = source(gauss_rule(n_elements, 3)[0]).reshape(-1, n_elements, 3)

    def inside(u: np.ndarray) -> np.ndarray:
        return u[:, :-1, None] * left + u[:, 1:, None] * right

    def energy(u: np.ndarray) -> np.ndarray:
        values = inside(u)
        cells = np.diff(u) ** 2 / (2 * h) + (reaction.potential(values) + x * values) @ weights
        return cells.sum(1)

    def assemble(cells: np.ndarray, power: int) -> np.ndarray:
        return cells[:, :-1] @ (weights * right**power) + cells[:, 1:] @ (weights * left**power)

    u = np.zeros((len(x), n_elements + 1))
    for _ in range(100):
        values = inside(u)
        gradient = assemble(reaction.value(values) + x, 1) - np.diff(u, 2) / h
        slopes = reaction.slope(values)
        above = slopes[:, :-1] @ (weights * left * right) - 1 / h
        above[:, 0] = 0  # Uncouples the problems, so that the batch is one tridiagonal system.
        bands = np.stack([above.ravel(), assemble(slopes, 2).ravel() + 2 / h])
        step = solveh_banded(bands, gradient.ravel()).reshape(gradient.shape)
        step = np.pad(step, ((0, 0), (1, 1)))
        if np.abs(step).max() <= 1e-9 * max(1, np.abs(u).max()):
            return u - step
        level = energy(u)
        for _ in range(40):
            rises = energy(u - step) > level + 1e-12 * np.abs(level)
            if not rises.any():
                break
            step[rises] /= 2
        u = u - step
    raise ConvergenceError("Newton's method did not converge. Check that g is increasing.")

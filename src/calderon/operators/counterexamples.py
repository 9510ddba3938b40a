"""Paths of invertible operators along which every discretization becomes singular.

References:
    Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
    discretized?", Theorem 2 and the examples A.2 and A.3.
"""

import math

import numpy as np
import torch
from torch import Tensor

from calderon.operators.arguments import require_count
from calderon.operators.domains import gauss_rule
from calderon.operators.spaces import Polynomials
from calderon.runtime.errors import InputError


def sign_changing_matrix(s: float, n: int, *, elements: bool = False) -> Tensor:
    """The Galerkin matrix of u ↦ −((1 + t) sign(t − s) u')' on (0, 1): example A.2.

        b_jk = ∫ (1 + t) sign(t − s) χ_j' χ_k' dt.

    The χ_j' are orthonormal: Legendre polynomials, or constant on each of n linear elements.
    In this norm the operator itself has all its singular values in [1, 2], whatever s.

    Example:
        >>> sign_changing_matrix(0.0, 1).round(decimals=6).item()  # ∫ (1 + t) dt
        1.5
    """
    _require_point(s, n)
    if elements:
        edges = 1 + np.linspace(0, 1, n + 1)
        cut = np.clip(1 + s, edges[:-1], edges[1:])
        return torch.from_numpy(np.diag(n * ((edges[:-1] ** 2 + edges[1:] ** 2) / 2 - cut**2)))
    nodes, weights = gauss_rule(1, n)
    t = np.r_[s * nodes, s + (1 - s) * nodes]
    signed = np.r_[-s * weights, (1 - s) * weights] * (1 + t)
    basis = Polynomials(n).evaluate(t[:, None])
    return torch.from_numpy(basis.T @ (signed[:, None] * basis))


def rotation_matrix(t: float, n: int) -> Tensor:
    """The leading n × n block of a path of isometries of ℓ² from Id to a reflection: example A.3.

    Up to t = 1/2, pairs of coordinates turn by π one after another, which ends at −Id. Then
    they turn back with the pairing shifted by one, which leaves the first coordinate reversed.
    """
    _require_point(t, n)
    clock = 1 / abs(1 - 2 * t) if t != 0.5 else math.inf
    shift = int(t > 0.5)
    matrix = -torch.eye(n + 1, dtype=torch.float64)
    for pair, start in enumerate(range(shift, n, 2), 1):
        angle = math.pi * _ramp(clock - pair)
        cos, sin = math.cos(angle), math.sin(angle)
        matrix[start : start + 2, start : start + 2] = matrix.new_tensor([[cos, sin], [-sin, cos]])
    return matrix[:n, :n]


def _ramp(x: float) -> float:
    """A smooth, symmetric step from 0 at x ≤ 0 to 1 at x ≥ 1."""
    if not 0 < x < 1:
        return float(x >= 1)
    return (1 + math.tanh((1 / (1 - x) - 1 / x) / 2)) / 2


def _require_point(parameter: float, n: int) -> None:
    require_count(n=n)
    if not 0 <= parameter <= 1:
        raise InputError(f"The path has no point at {parameter}. Give a parameter in [0, 1].")

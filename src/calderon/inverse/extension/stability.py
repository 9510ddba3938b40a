"""How far data can move when the conductivity does: the stability of the forward map.

References:
    de Hoop, Kovachki, Lassas and Nelsen (arXiv:2511.20361), section 4.1.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from calderon.forward.disk import DiskSolver
from calderon.geometry.fourier import operator_norm
from calderon.geometry.grids import in_disk
from calderon.runtime.errors import InputError

Norm = Literal["kernel", "operator"]


@dataclass(frozen=True, kw_only=True)
class HolderBound:
    """y ≤ constant · x^exponent, which some pairs obey. Others may need a larger constant.

    Attributes:
        exponent: The slope of log y against log x, by least squares.
        constant: The least that all the pairs allow.
        lipschitz: The least constant for the exponent 1.

    Example:
        >>> x = np.array([1.0, 4.0, 16.0])
        >>> bound = HolderBound.fit(x, 3 * x**0.5)
        >>> round(bound.exponent, 6), round(bound.constant, 6), bound.lipschitz
        (0.5, 3.0, 3.0)
    """

    exponent: float
    constant: float
    lipschitz: float

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray) -> "HolderBound":
        """From distances of unknowns and of their data. Pairs that do not differ are left out."""
        x, y = (distances[(x > 0) & (y > 0)] for distances in (x, y))
        if not len(x) or x.max() < 1.01 * x.min():
            raise InputError("These pairs show no exponent. Give some at different distances.")
        exponent = float(np.polyfit(np.log(x), np.log(y), 1)[0])
        constant, lipschitz = (float((y / x**power).max()) for power in (exponent, 1))
        return cls(exponent=exponent, constant=constant, lipschitz=lipschitz)


def lp_norms(values: np.ndarray, p: float, measure: float = 1.0) -> np.ndarray:
    """The Lᵖ norm of each function (count, …), sampled evenly over a set of this measure."""
    if not p >= 1:
        raise InputError(f"p={p} gives no norm. Use 1 or more, or inf.")
    rows = values.reshape(len(values), -1).astype(float)
    return np.linalg.norm(rows, p, axis=1) * (measure / rows.shape[1]) ** (1 / p)


class ForwardStability:
    """Distances between pairs of conductivities on the disk, and between their NtD maps.

    For bodies between m and M that are 1 near the rim, there is a q > 2 with

        ‖R - R′‖ ≤ C ‖γ - γ′‖_q                    from H^(-1/2) to H^(1/2)    (Theorem 4.1),
        ‖κ - κ′‖ ≤ C ‖γ - γ′‖_p^(min(1, p/q) / 2)   in L² of the torus          (Corollary 4.3).

    Args:
        first, second: The pairs' images, (pairs, rows, columns). One may be a single image.
        cells: Along a side of the solver.

    Example:
        A conductivity of 2 halves R, whose norm is √2:

        >>> pair = ForwardStability(np.ones((9, 9)), np.full((1, 9, 9), 2.0), cells=32)
        >>> print(pair.conductivities(np.inf), pair.data("operator").round(3))
        [1.] [0.707]
    """

    def __init__(
        self, first: np.ndarray, second: np.ndarray, *, cells: int = 128, n_modes: int = 32
    ) -> None:
        first, second = (np.array(images, ndmin=3) for images in (first, second))
        if first.shape[1:] != second.shape[1:] or len({len(first), len(second)} - {1}) > 1:
            raise InputError(
                f"Images of shapes {first.shape} and {second.shape} make no pairs. "
                "Give equally many, on one grid."
            )
        # Rounding in single precision would hide small changes.
        solver = DiskSolver(cells, n_modes)
        self._changes = solver(first) - solver(second)
        self._differences = np.subtract(first, second, dtype=float)[:, in_disk(first.shape[1:])]

    def conductivities(self, p: float = 2) -> np.ndarray:
        """‖γ - γ′‖ in Lᵖ of the disk, for each pair."""
        return lp_norms(self._differences, p, np.pi)

    def data(self, norm: Norm = "kernel") -> np.ndarray:
        """‖κ - κ′‖ or ‖R - R′‖, for each pair."""
        if norm == "operator":
            return operator_norm(self._changes, -0.5, 0.5)
        if norm == "kernel":
            return np.linalg.norm(self._changes, axis=(1, 2))
        raise InputError(f"There is no norm {norm!r}. Use 'kernel' or 'operator'.")

    def bound(self, p: float = 2, norm: Norm = "kernel") -> HolderBound:
        """The Hölder law that these pairs follow."""
        return HolderBound.fit(self.conductivities(p), self.data(norm))

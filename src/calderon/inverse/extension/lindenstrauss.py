"""The Benyamin–Lindenstrauss extension of sampled pairs to every input.

References:
    de Hoop, Kovachki, Lassas and Nelsen (arXiv:2511.20361), Theorems 3.1 and 3.9. They show that
    the extension exists; the quadratic programs here construct one.
"""

from collections.abc import Callable

import numpy as np

from calderon.inverse.extension.modulus import HilbertModulus, flattened, squared_distances
from calderon.runtime.errors import InputError

# Both are shares of the largest squared distance, a little above rounding.
_RIDGE = 1e-11  # Keeps the system solvable where samples coincide.
_SLACK = 1e-9  # A sample that promises less does not join.


def _least_on_simplex(linear: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The λ ≥ 0 of sum 1 that minimizes λ·linear - λᵀ table λ/2, for a table of squared distances.

    An active-set method: the most promising sample joins, and those that it displaces leave.
    """
    scale = table.max() or 1.0
    support = np.array([linear.argmin()])
    shares: np.ndarray = np.ones(1)
    for _ in range(10 * len(linear)):
        slopes = linear - shares @ table[support]
        level, slopes[support] = shares @ slopes[support], np.inf
        if slopes.min() >= level - _SLACK * scale:
            break
        support, shares = np.append(support, slopes.argmin()), np.append(shares, 0)
        while True:
            system = np.ones((len(support) + 1,) * 2)
            among = table[support[:, None], support] / scale
            system[1:, 1:] = _RIDGE * np.eye(len(support)) - among
            system[0, 0] = 0
            best = np.linalg.solve(system, np.r_[1, -linear[support] / scale])[1:]
            if (best > 0).all():
                shares = best
                break
            room = np.where(best > 0, np.inf, shares / np.maximum(shares - best, 1e-300))
            kept = np.arange(len(support)) != room.argmin()
            support, shares = support[kept], (shares + room.min() * (best - shares)).clip(0)[kept]
    return np.bincount(support, shares, len(linear))


class Extension:
    """A map that sends each x_i to y_i, and keeps their modulus ω on the whole space.

    Its value is Σ λ_i y_i, so it stays in any convex set that holds the samples. With
    w_i = ω(|x - x_i|)², W_ij = ω(|x_i - x_j|)² and Y_ij = |y_i - y_j|², the weights minimize

        global:     2 λ·w - λᵀ(W + Y)λ/2
        one-point:  λ·w - λᵀYλ/2

    over the simplex. The first is one map of modulus ω. The second takes any concave ω and gives
    |y - y_i| ≤ ω(|x - x_i|), but the answers to two queries need not obey ω with each other.

    Args:
        x, y: Samples (count, ...), each in the Euclidean norm of its entries. Scale them to use
            another Hilbert norm.
        modulus: One that the samples obey; by default the `HilbertModulus` fitted to them.
        one_point: Whether to extend to each query on its own.

    Example:
        >>> extension = Extension([0.0, 1.0], [0.0, 1.0], np.sqrt, one_point=True)
        >>> extension([0.25, 1.0]).round(6)
        array([0.25, 1.  ])
    """

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        modulus: Callable[[np.ndarray], np.ndarray] | None = None,
        *,
        one_point: bool = False,
    ) -> None:
        inputs, self._table = squared_distances(x, y)
        self.x, self.y, self.one_point = np.asarray(x, float), np.asarray(y), one_point
        self.modulus = modulus or HilbertModulus.above(inputs, self._table)
        if not (one_point or isinstance(self.modulus, HilbertModulus)):
            raise InputError(
                "The global extension needs a HilbertModulus. Give none, or ask for one_point=True."
            )
        if not getattr(self.modulus, "is_concave", True):
            raise InputError(f"{modulus} is not concave. Keep t₀² at or below exp(-1 - ρ).")
        allowed = self.modulus(np.sqrt(inputs)) ** 2
        if (self._table > allowed * (1 + 1e-6)).any():
            raise InputError("The samples do not obey the modulus. Give a larger one, or none.")
        if not one_point:
            self._table = (self._table + allowed) / 2

    def weights(self, queries: np.ndarray) -> np.ndarray:
        """The λ of each query (count, ...); shape (queries, samples)."""
        if np.shape(queries)[1:] != self.x.shape[1:]:
            raise InputError(
                f"Queries of shape {np.shape(queries)} do not match samples of shape "
                f"{self.x.shape}. Give them a first axis that counts them."
            )
        samples = self.x.reshape(len(self.x), -1)
        distances = (np.linalg.norm(samples - query, axis=1) for query in flattened(queries))
        return np.stack([_least_on_simplex(self.modulus(t) ** 2, self._table) for t in distances])

    def __call__(self, queries: np.ndarray) -> np.ndarray:
        """The value at each query (count, ...)."""
        return np.tensordot(self.weights(queries), self.y, 1)

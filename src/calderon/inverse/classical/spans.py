"""Orthonormal coordinates in the space that some columns span."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, lapack, solve_triangular

_DEPENDENT = 1e-7


class Span:
    """By a pivoted Cholesky factor of the columns' Gram matrix.

    Args:
        lengths: What is next to nothing beside these is left out; by default the columns' own.

    Attributes:
        columns: Their own coordinates, shape (size, columns).
    """

    def __init__(self, columns: np.ndarray, lengths: np.ndarray | None = None) -> None:
        gram = columns.T @ columns
        lengths = (np.sqrt(gram.diagonal()) if lengths is None else lengths) + 1e-300
        upper, order, self.size, _ = lapack.dpstrf(gram / lengths / lengths[:, None], _DEPENDENT)
        upper, chosen = np.triu(upper[: self.size]), order[: self.size] - 1
        self._chosen = columns.take(chosen, 1) / lengths[chosen]
        self._upper = np.asfortranarray(upper[:, : self.size])
        self.columns: Any = upper.take(np.argsort(order), 1) * lengths

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The coordinates of each row's projection."""
        products = (rows @ self._chosen).T
        return lapack.dtrtrs(self._upper, products, trans=1)[0].T

    def remainder(self, vector: np.ndarray) -> np.ndarray:
        """What lies outside."""
        solved = cho_solve((self._upper, False), vector @ self._chosen, check_finite=False)
        return vector - self._chosen @ solved

    def basis(self) -> np.ndarray:
        """The orthonormal vectors, as rows."""
        return solve_triangular(self._upper, self._chosen.T, trans=1, check_finite=False)


class SparseSpan:
    """As `Span`, of very many sparse columns that share no row, and then of some `others`."""

    def __init__(self, disjoint: sparse.csr_array, others: np.ndarray) -> None:
        lengths = np.sqrt(disjoint.power(2).sum(0))
        used = np.flatnonzero(lengths)
        self._units = sparse.csr_array(disjoint[:, used] / lengths[used])
        within = self._units.T @ others
        self._rest = Span(others - self._units @ within, np.linalg.norm(others, axis=0))
        self.size = len(used) + self._rest.size
        diagonal = sparse.diags_array(lengths, format="csr")[used]
        blocks = [
            [diagonal, sparse.csr_array(within)],
            [None, sparse.csr_array(self._rest.columns)],
        ]
        self.columns: Any = sparse.block_array(blocks, format="csc")

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([rows @ self._units, self._rest(rows)])

    def remainder(self, vector: np.ndarray) -> np.ndarray:
        return self._rest.remainder(vector - self._units @ (vector @ self._units))


def dense(matrix: Any) -> np.ndarray:
    """Of a matrix that may be sparse."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix

"""Noise in proportion to each entry of an NtD matrix, which lies mostly on the diagonal.

The antisymmetric part cannot show it. But at a high frequency a cosine and its sine have nearly
the same entry, and what a body adds to their difference it also adds to the entries round them.
"""

from functools import lru_cache

import numpy as np

from calderon.geometry.harmonics import degrees

_CLEARLY = 3  # Differences count as noise from this multiple of the entries round them.


def _relative_error(differences: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Of each diagonal entry, or 0 if the differences are no larger than the controls."""
    # A symmetric mesh errs in every second pair or fewer, which the lower third leaves out.
    typical = np.sort(np.abs(differences))[:, differences.shape[1] // 3]
    spread = np.sqrt(np.square(differences).mean(1))
    real = (spread > _CLEARLY * np.sqrt(np.square(controls).mean(1))) & (typical > 0.1 * spread)
    return real * spread / 2**0.5


def disk_diagonal_error(ntd: np.ndarray) -> np.ndarray:
    """For matrices of a body whose background is about 1."""
    n_modes = ntd.shape[-1] // 2
    cos = np.arange(n_modes // 3, n_modes - 1)
    sin, j = cos + n_modes, cos + 1
    beside = ntd[:, cos - 1, cos + 1] - ntd[:, sin - 1, sin + 1]
    controls = np.hypot(beside, ntd[:, cos, sin] + ntd[:, sin, cos])
    return _relative_error(j * (ntd[:, cos, cos] - ntd[:, sin, sin]), j * controls)


@lru_cache(8)
def _top_pairs(degree: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In the three highest degrees: the orders m > 0, their -m, and the blocks' other entries."""
    each = degrees(degree)
    orders = np.arange(len(each)) + 1 - each * (each + 1)
    cos = np.flatnonzero((each > degree - 3) & (orders > 0))
    blocks = np.equal.outer(each, each) & (each > degree - 3) & ~np.eye(len(each), dtype=bool)
    return cos, cos - 2 * orders[cos], np.array(np.nonzero(blocks))


def ball_diagonal_error(ntd: np.ndarray, degree: int) -> np.ndarray:
    """The same in the ball."""
    (cos, sin, (rows, columns)), each = _top_pairs(degree), degrees(degree)
    differences = each[cos] * (ntd[:, cos, cos] - ntd[:, sin, sin])
    return _relative_error(differences, 2 * each[rows] * ntd[:, rows, columns])

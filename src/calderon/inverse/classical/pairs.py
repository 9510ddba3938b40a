"""The independent values of a protocol."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from calderon.geometry.instrument import Protocol

MOST_PAIRS = 2100
"""Enough for 64 electrodes. Of more, this many are used, spread evenly over the protocol."""
MANY_PAIRS = 1000
"""Beyond this, from about 48 electrodes on, matrices are sparse where they can be."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Pairs:
    """Pairs of patterns, whose transfer impedances give a protocol's values.

    Attributes:
        protocol: One row for each pair.
        kept: The values that are used.
        expansion: Pairs → kept values, shape (kept, pairs).
    """

    protocol: Protocol
    kept: np.ndarray
    expansion: Any

    @cached_property
    def coupling(self) -> Any:
        """The pairs' covariance when the impedance matrix has white, reciprocal errors."""
        currents, meters = self.protocol.currents, self.protocol.meters
        if self.protocol.size > MANY_PAIRS and np.count_nonzero(currents) <= 2 * len(currents):
            currents, meters = sparse.csr_array(currents), sparse.csr_array(meters)
        mixed = currents @ meters.T
        return (currents @ currents.T) * (meters @ meters.T) + mixed * mixed.T


def _directions(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The patterns that differ by more than a factor, which one each row is, and its factor."""
    sizes = np.abs(rows)
    leading = (sizes > 0.99 * sizes.max(1, keepdims=True)).argmax(1)
    factors = rows[np.arange(len(rows)), leading]
    seen: dict[bytes, int] = {}
    scaled = rows / factors[:, None]
    which = np.array([seen.setdefault(row.tobytes(), len(seen)) for row in scaled.round(9) + 0.0])
    return scaled[np.unique(which, return_index=True)[1]], which, factors


@lru_cache(4)
def independent_pairs(protocol: Protocol) -> Pairs:
    """The values without their reciprocal twins or, if those are more, the matrix's entries.

    Example:
        >>> independent_pairs(Protocol.pairs(16)).protocol.size
        104
    """
    (currents, drive), (meters, meter) = protocol.distinct_currents, protocol.distinct_meters
    patterns, which, factors = _directions(np.r_[currents, meters])
    meter, count = meter + len(currents), currents.shape[1]
    low, high = np.sort([which[drive], which[meter]], axis=0)
    keys, pair = np.unique(low * len(patterns) + high, return_inverse=True)
    if count * (count - 1) // 2 < min(len(keys), MOST_PAIRS):
        dipoles = np.eye(count)[:-1] - np.eye(count)[-1]
        first, second = np.triu_indices(count - 1)
        c, m = (rows - rows.mean(1, keepdims=True) for rows in (protocol.currents, protocol.meters))
        return Pairs(
            protocol=Protocol(currents=dipoles[first], meters=dipoles[second]),
            kept=np.arange(protocol.size),
            expansion=c[:, first] * m[:, second] + (first != second) * c[:, second] * m[:, first],
        )
    chosen = np.sort(np.random.default_rng(0).permutation(len(keys))[:MOST_PAIRS])
    kept, (first, second) = (
        np.flatnonzero(np.isin(pair, chosen)),
        np.divmod(keys[chosen], len(patterns)),
    )
    places = np.arange(len(kept)), np.searchsorted(chosen, pair[kept])
    expansion = sparse.csr_array(((factors[drive] * factors[meter])[kept], places))
    return Pairs(
        protocol=Protocol(currents=patterns[first], meters=patterns[second]),
        kept=kept,
        expansion=expansion if len(chosen) > MANY_PAIRS else expansion.toarray(),
    )

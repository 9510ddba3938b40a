"""From a frame's values to the fewest coordinates that hold all it says, with equal noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from calderon.inverse.classical.pairs import MANY_PAIRS
from calderon.inverse.classical.spans import Span, SparseSpan, dense
from calderon.quality.values import LEAST_VALUES, TooFewValuesError

_LEAST_NOISE = 1e-5
_MOST_OUTLIERS = 6


def parts(numbers: np.ndarray) -> np.ndarray:
    """The real part and, if there is one, the imaginary part, along a new first axis."""
    return np.stack([numbers.real, numbers.imag]) if np.iscomplexobj(numbers) else numbers[None]


@dataclass(frozen=True, eq=False)
class Nuisance:
    """Directions (values, count) in which a frame moves for reasons other than the body.

    Attributes:
        most: The largest standard deviation of their sizes that is believed.
        free: Whether any size is usual, so that they do not count towards the signal.
    """

    directions: np.ndarray
    most: float
    free: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Errors:
    """How a measurement's values come about and go wrong.

    Attributes:
        expansion: Pairs → values, shape (values, pairs). It and `coupling` may be sparse.
        homogeneous: The pairs of the body of conductivity 1.
        weights: What makes the values' noise alike.
        coupling: The covariance of the pairs when the impedance matrix has white errors.
        model_error: The share of the signal that is not trusted, however quiet the device.
        tolerance: The share that a misfit counts as noise, beside that.
        leading: Gives the directions (pairs, count) in which bodies move the pairs most.
    """

    expansion: Any
    homogeneous: np.ndarray
    weights: np.ndarray
    nuisances: list[Nuisance]
    coupling: Any
    model_error: float
    tolerance: float
    leading: Callable[[], np.ndarray] | None = None


class Whitening:
    """Orthonormal coordinates of what bodies and nuisances can do to the `live` weighted values.

    What lies outside them breaks reciprocity or superposition, and so measures the noise. Work
    grows as the cube of their number, so of very many only those are kept that the nuisances and
    the `leading` bodies move.

    Attributes:
        pairs: Pairs → coordinates, shape (size, pairs).
        nuisances: Their directions side by side; `groups` says whose each column is.
        coupling: The covariance of model error, with a mean variance of 1.
        share: The part of all coordinates that is kept.
    """

    def __init__(self, errors: Errors, live: np.ndarray) -> None:
        if live.sum() < LEAST_VALUES:
            raise TooFewValuesError
        self.errors, self._live, self._weights = errors, live, errors.weights[live]
        count, weights = len(errors.homogeneous), self._weights[:, None]
        pairs = errors.expansion[np.flatnonzero(live)] * weights
        others = np.hstack([nuisance.directions[live] for nuisance in errors.nuisances]) * weights
        self._span = span = (
            SparseSpan(pairs.tocsr(), others)
            if sparse.issparse(pairs)
            else Span(np.c_[pairs, others])
        )
        self.spare, self._kept = int(live.sum()) - span.size, None
        self.pairs, self.nuisances = span.columns[:, :count], dense(span.columns[:, count:])
        if count > MANY_PAIRS and errors.leading:
            spread = (pairs.T @ pairs * errors.coupling).sum() / span.size
            self._kept = Span(np.c_[self.pairs @ errors.leading(), self.nuisances]).basis()
            self.pairs, self.nuisances = self._kept @ self.pairs, self._kept @ self.nuisances
        self.size, self.share = len(self.pairs), len(self.pairs) / span.size
        widths = [nuisance.directions.shape[1] for nuisance in errors.nuisances]
        self.groups = np.repeat(np.arange(len(widths)), widths)

        self._homogeneous = (errors.expansion @ errors.homogeneous)[live]
        self.background = self.pairs @ errors.homogeneous
        free = np.array([nuisance.free for nuisance in errors.nuisances])[self.groups]
        free = np.c_[self.background, self.nuisances[:, free]]
        left, sizes, _ = np.linalg.svd(free / (np.linalg.norm(free, axis=0) + 1e-300), False)
        self._free = left[:, sizes > 0.02]
        if self.size - self._free.shape[1] < LEAST_VALUES:
            raise TooFewValuesError
        coupling = self.pairs @ errors.coupling @ self.pairs.T
        self.coupling = coupling / (coupling.trace() / self.size if self._kept is None else spread)
        self.least_noise = _LEAST_NOISE**2 * float(np.square(self.background).mean())

    def departures(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How frames differ from the homogeneous body, and the variance of their noise.

        Returns:
            Shapes (parts, frames, size) and (parts, frames). The variance is 0 where too few
            values repeat others.
        """
        weighted = parts((values.compress(self._live, 1) - self._homogeneous) * self._weights)
        coordinates = self._span(weighted.reshape(-1, weighted.shape[2]))
        coordinates = coordinates.reshape(*weighted.shape[:2], -1)
        left = np.square(weighted).sum(2) - np.square(coordinates).sum(2)
        coordinates = coordinates if self._kept is None else coordinates @ self._kept.T
        return coordinates, np.maximum(left, 0) / self.spare if self.spare >= 8 else 0 * left

    def outliers(self, frame: np.ndarray) -> np.ndarray:
        """The few values that break reciprocity far more than all the others do together."""
        found: list[int] = []
        left = self._span.remainder((frame.real[self._live] - self._homogeneous) * self._weights)
        while len(found) < _MOST_OUTLIERS and self.spare > 50:
            worst = np.abs(left).argmax()
            trace = self._span.remainder(np.eye(1, len(left), worst)[0])
            share = left[worst] ** 2 / trace[worst] if trace[worst] > 1e-6 else 0
            if share <= max(0.2, 40 / self.spare) * (left @ left + self.spare * self.least_noise):
                break
            left -= trace * (left[worst] / trace[worst])
            found.extend(np.flatnonzero(np.abs(trace) > 0.9 * trace[worst]))  # With its twin.
        return np.flatnonzero(self._live)[found]

    def simulated(self, pairs: np.ndarray) -> np.ndarray:
        """The departures (parts, ..., size) of simulated pairs."""
        return parts(pairs - self.errors.homogeneous) @ self.pairs.T

    def levels(self, pairs: np.ndarray, departures: np.ndarray) -> np.ndarray:
        """For each body, the factor on its conductivity that fits its frame's magnitude best."""
        simulated, measured = pairs @ self.pairs.T, departures[0] + self.background
        return (np.vecdot(simulated, measured) / np.vecdot(measured, measured)).clip(0.1, 10)

    def power(self, coordinates: np.ndarray) -> np.ndarray:
        """The mean square of each frame, less what the background and free nuisances explain."""
        return np.square(coordinates - coordinates @ self._free @ self._free.T).mean(-1)

"""From a frame's values to the fewest coordinates that hold all it says, with equal noise."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from calderon.quality.values import LEAST_VALUES, TooFewValuesError

_DEPENDENT = 1e-7  # A column with less of its square left is a combination of the others.
_LEAST_NOISE = 1e-5  # Over the size of the homogeneous frame.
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
        expansion: Pairs → values, shape (values, pairs).
        homogeneous: The pairs of the body of conductivity 1.
        weights: What makes the values' noise alike.
        coupling: The covariance of the pairs when the impedance matrix has white errors.
        model_error: The share of the signal that is not trusted, however quiet the device.
        tolerance: The share that a misfit counts as noise, beside that.
    """

    expansion: np.ndarray
    homogeneous: np.ndarray
    weights: np.ndarray
    nuisances: list[Nuisance]
    coupling: np.ndarray
    model_error: float
    tolerance: float


class Whitening:
    """Orthonormal coordinates of what bodies and nuisances can do to the `live` weighted values.

    What lies outside them breaks reciprocity or superposition, and so measures the noise.

    Attributes:
        pairs: Pairs → coordinates, shape (size, pairs).
        nuisances: Their directions side by side; `groups` says whose each column is.
        coupling: The covariance of model error, with a mean variance of 1.
    """

    def __init__(self, errors: Errors, live: np.ndarray) -> None:
        if live.sum() < LEAST_VALUES:
            raise TooFewValuesError
        self.errors, self._live, self._weights = errors, live, errors.weights[live]
        blocks = [errors.expansion, *(nuisance.directions for nuisance in errors.nuisances)]
        columns = np.hstack([block[live] for block in blocks]) * self._weights[:, None]
        count, gram = len(errors.homogeneous), columns.T @ columns
        lengths = np.sqrt(gram.diagonal()) + 1e-300
        upper, order, self.size, _ = lapack.dpstrf(gram / lengths / lengths[:, None], _DEPENDENT)
        upper, order = np.triu(upper[: self.size]), order - 1
        self._columns = (columns / lengths).take(order[: self.size], 1)
        self._upper = np.asfortranarray(upper[:, : self.size])
        self.pairs, self.nuisances = np.hsplit(upper.take(np.argsort(order), 1) * lengths, [count])
        widths = [block.shape[1] for block in blocks[1:]]
        self.groups = np.repeat(np.arange(len(widths)), widths)
        self.spare = int(live.sum()) - self.size

        self._homogeneous = (errors.expansion @ errors.homogeneous)[live]
        self.background = self.pairs @ errors.homogeneous
        free = np.array([nuisance.free for nuisance in errors.nuisances])[self.groups]
        free = np.c_[self.background, self.nuisances[:, free]]
        left, sizes, _ = np.linalg.svd(free / (np.linalg.norm(free, axis=0) + 1e-300), False)
        self._free = left[:, sizes > 0.02]
        if self.size - self._free.shape[1] < LEAST_VALUES:
            raise TooFewValuesError
        coupling = self.pairs @ errors.coupling @ self.pairs.T
        self.coupling = coupling * (self.size / coupling.trace())
        self.least_noise = _LEAST_NOISE**2 * float(np.square(self.background).mean())

    def departures(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How frames differ from the homogeneous body, and the variance of their noise.

        Returns:
            Shapes (parts, frames, size) and (parts, frames). The variance is 0 where too few
            values repeat others.
        """
        weighted = parts((values.compress(self._live, 1) - self._homogeneous) * self._weights)
        projected = (weighted @ self._columns).reshape(-1, self.size).T
        coordinates = solve_triangular(self._upper, projected, trans=1, check_finite=False).T
        coordinates = coordinates.reshape(*weighted.shape[:2], -1)
        left = np.square(weighted).sum(2) - np.square(coordinates).sum(2)
        return coordinates, np.maximum(left, 0) / self.spare if self.spare >= 8 else 0 * left

    def _remainder(self, weighted: np.ndarray) -> np.ndarray:
        solved = cho_solve((self._upper, False), weighted @ self._columns, check_finite=False)
        return weighted - self._columns @ solved

    def outliers(self, frame: np.ndarray) -> np.ndarray:
        """The few values that break reciprocity far more than all the others do together."""
        found: list[int] = []
        left = self._remainder((frame.real[self._live] - self._homogeneous) * self._weights)
        while len(found) < _MOST_OUTLIERS and self.spare > 50:
            worst = np.abs(left).argmax()
            trace = self._remainder(np.eye(1, len(left), worst)[0])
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

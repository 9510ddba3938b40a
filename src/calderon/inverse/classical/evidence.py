"""The sizes of noise, nuisances and body that make the data most likely.

The whitened data d is normal with the covariance C = Σ θ_k G_k. Each variance θ_k is multiplied by
(dᵀC⁻¹G_kC⁻¹d) / tr(C⁻¹G_k), which is 1 at the greatest evidence (MacKay, 1992). Real model error
looks like a body, so the noise is never let fall below a share of the signal.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np
from scipy.linalg import lapack

from calderon.inverse.classical.whitening import Whitening

_FAINTEST = 1e-7
_DRIFT = 0.3**2
_STRONGEST = 2.0**2


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix."""
    lower = lapack.dpotri(lapack.dpotrf(matrix.T, lower=1)[0], lower=1, overwrite_c=1)[0]
    full = lower + lower.T
    np.fill_diagonal(full, lower.diagonal())
    return full


class Evidence:
    """The variances of one frame, or of several that share them.

    Args:
        departures: From the homogeneous body, shape (frames, size).
        noise: The variance that reciprocity shows.
        drifts: Whether the background may differ from 1.
        regularisation: Divides the body's variance, once that is fitted.

    Attributes:
        body: The variance of each part of the prior, and last the background's.
        precision: C⁻¹.
    """

    def __init__(
        self,
        whitening: Whitening,
        departures: np.ndarray,
        noise: float,
        *,
        drifts: bool,
        regularisation: float,
    ) -> None:
        self.whitening, self._regularisation, self._drift = (
            whitening,
            regularisation,
            _DRIFT * drifts,
        )
        self.noise = max(noise, whitening.least_noise)
        self.signal = float(whitening.power(departures).mean()) + self.noise
        self._most = np.array([nuisance.most**2 for nuisance in whitening.errors.nuisances])
        powers = np.bincount(whitening.groups, np.square(whitening.nuisances).mean(0)) + 1e-300
        self._least = np.minimum(_FAINTEST * self.signal / powers, self._most)
        self._nuisances = np.minimum(1e-3 * self.signal / powers, self._most)
        self.white, self.floor, self.body = self.noise, 0.0, np.empty(0)

    def scatter(self) -> np.ndarray:
        """The covariance of noise and model error."""
        covariance = self.floor / 2 * self.whitening.coupling
        covariance.flat[:: len(covariance) + 1] += self.white
        return covariance

    def errors(self) -> np.ndarray:
        """The covariance of all that is not the body."""
        scaled = self.whitening.nuisances * np.sqrt(self._nuisances)[self.whitening.groups]
        return self.scatter() + scaled @ scaled.T

    def _solve(self, grams: Sequence[np.ndarray]) -> None:
        self._errors = self.errors()
        self.precision = inverse(sum(map(np.multiply, grams, self.body), self._errors))

    def on(self, whitening: Whitening, grams: Sequence[np.ndarray]) -> "Evidence":
        """The same variances, for frames that lack other values."""
        if whitening is self.whitening:
            return self
        other = copy(self)
        other.whitening = whitening
        other._solve(grams)
        return other

    def whitener(self) -> np.ndarray:
        """The matrix that gives `errors` the covariance 1."""
        return lapack.dtrtri(lapack.dpotrf(self._errors.T, lower=1)[0], lower=1, overwrite_c=1)[0]

    def fit(self, grams: Sequence[np.ndarray], data: np.ndarray, floor: float, rounds: int) -> None:
        """Improve the variances, for the prior's parts and then the background in `grams`.

        Args:
            data: Shape (frames, size).
            floor: The variance of model error.
        """
        whitening, self.floor = self.whitening, floor
        least_white = max(self.noise, floor / 2)
        powers = np.array([gram.diagonal().mean() for gram in grams[:-1]])
        if not self.body.size:
            self.body = np.r_[
                np.minimum(self.signal / powers / len(powers), _STRONGEST), self._drift
            ]
            self.white = 0.01 * self.signal
        else:
            self.body[:-1] *= self._regularisation
        self.white = max(self.white, least_white)
        for _ in range(rounds):
            self._solve(grams)
            precision, weights = self.precision, data @ self.precision

            def ratio(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
                return (seen / len(data) / (expected + 1e-300)).clip(0.01, 100)

            seen = np.array([np.vdot(weights @ gram, weights) for gram in grams[:-1]])
            factors = ratio(seen, np.array([np.vdot(precision, gram) for gram in grams[:-1]]))
            body = np.minimum(
                np.maximum(self.body[:-1] * factors, _FAINTEST * self.signal / powers), _STRONGEST
            )
            directions, groups = whitening.nuisances, whitening.groups
            seen = np.bincount(groups, np.square(weights @ directions).sum(0))
            factors = ratio(seen, np.bincount(groups, (precision @ directions * directions).sum(0)))
            self._nuisances = (self._nuisances * factors).clip(self._least, self._most)
            factors = ratio(np.square(weights).sum(), precision.trace())
            self.white = max(float(self.white * factors), least_white)
            self.body[:-1] = body
        self.body[:-1] /= self._regularisation
        self._solve(grams)

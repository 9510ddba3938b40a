"""The sizes of noise, nuisances and body that make the data most likely.

The whitened data d is normal with the covariance C = Σ θ_k G_k. Each variance θ_k is multiplied by
(dᵀC⁻¹G_kC⁻¹d) / tr(C⁻¹G_k), which is 1 at the greatest evidence (MacKay, 1992). Real model error
looks like a body, so the noise is never let fall below a share of the signal.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from calderon.inverse.classical.whitening import Whitening
from calderon.inverse.misfit import misfit

_FAINTEST = 1e-7  # The least share of the signal that a variance stands for, so it can grow back.
_DRIFT = 0.3**2  # The greatest variance of the background's logarithm.
_TAILS = 2.0  # Degrees of freedom of each nuisance's size: one electrode may be far the worst.


class Signals(NamedTuple):
    """The covariance of the data under the prior, and its slope by the background's logarithm."""

    gram: np.ndarray
    background: np.ndarray


def inverse(covariance: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix."""
    lower = lapack.dtrtri(lapack.dpotrf(covariance.T, lower=1)[0], lower=1, overwrite_c=1)[0]
    return lower.T @ lower


def _ratio(seen: np.ndarray | float, expected: np.ndarray | float) -> np.ndarray:
    return np.clip(seen / (expected + 1e-300), 0.01, 100)


class Evidence:
    """The variances of one frame, or of several that share them.

    Args:
        signal: The mean square of the departures from the homogeneous body.
        noise: The variance that reciprocity shows.
        strongest: The largest variance of the body that is believed.
        drifts: Whether the background may differ from 1.
        regularisation: Divides the body's variance, once that is fitted.

    Attributes:
        body, drift: The variances of the prior's field, and of the background.
        white: The variance of the noise.
        errors: The covariance of all that is not the body.
        precision: C⁻¹.
    """

    def __init__(
        self,
        whitening: Whitening,
        signal: float,
        noise: float,
        *,
        strongest: float,
        drifts: bool,
        regularisation: float,
    ) -> None:
        self.whitening, self._regularisation = whitening, regularisation
        self._noise = max(noise, whitening.least_noise)
        self.signal, self._strongest = signal + self._noise, strongest
        self._most = np.array([nuisance.most**2 for nuisance in whitening.errors.nuisances])
        powers = np.bincount(whitening.groups, np.square(whitening.nuisances).mean(0)) + 1e-300
        self._least = np.minimum(_FAINTEST * self.signal / powers, self._most)
        self._usual = np.minimum(1e-3 * self.signal / powers, self._most)
        self._nuisances = self._usual[whitening.groups]
        # Frames come levelled, to within about what the body does to them.
        self.drift = drifts * min(_DRIFT, 10 * self.signal / np.square(whitening.background).mean())
        self.body, self.white = 0.0, 1e-3 * self.signal

    def scatter(self) -> np.ndarray:
        """The covariance of noise and model error."""
        covariance = self._floor / 2 * self.whitening.coupling
        covariance.flat[:: len(covariance) + 1] += self.white
        return covariance

    def _solve(self, signals: Signals) -> None:
        scaled = self.whitening.nuisances * np.sqrt(self._nuisances)
        self.errors = self.scatter() + scaled @ scaled.T
        covariance = np.outer(self.drift * signals.background, signals.background)
        covariance += self.errors
        covariance += self.body * signals.gram
        self.precision = inverse(covariance)
        vars(self).pop("error_precision", None)

    @cached_property
    def error_precision(self) -> np.ndarray:
        return inverse(self.errors)

    def on(self, whitening: Whitening, signals: Signals) -> "Evidence":
        """The same variances, for frames that lack other values."""
        if whitening is self.whitening:
            return self
        other = copy(self)
        other.whitening = whitening
        other._solve(signals)
        return other

    def _update_nuisances(self, weights: np.ndarray) -> None:
        directions, groups, own = self.whitening.nuisances, self.whitening.groups, self._nuisances
        seen = own * np.square(weights @ directions).sum(0)
        expected = own * (self.precision @ directions * directions).sum(0)
        factors = _ratio(np.bincount(groups, seen), np.bincount(groups, expected))
        self._usual = (self._usual * factors).clip(self._least, self._most)
        sizes = (_TAILS * self._usual[groups] + own * seen) / (_TAILS + expected)
        self._nuisances = np.minimum(sizes, 10 * self._most[groups])

    def fit(
        self, signals: Signals, data: np.ndarray, floor: float, rounds: int, least: float = 0
    ) -> None:
        """Improve the variances for `data` (frames, size).

        Args:
            floor: The variance of model error.
            least: The least ratio of the body's signal to the noise, in variance.
        """
        self._floor, least_white, gram = floor, max(self._noise, floor / 2), signals.gram
        whole = self.signal / gram.diagonal().mean()
        self.body = self.body * self._regularisation or min(whole, self._strongest)
        self.white = max(self.white, least_white)
        for _ in range(rounds):
            self._solve(signals)
            weights = data @ self.precision / len(data) ** 0.5
            factor = _ratio(np.vdot(weights @ gram, weights), np.vdot(self.precision, gram))
            self.body = min(max(float(self.body * factor), _FAINTEST * whole), self._strongest)
            factor = _ratio(np.square(weights).sum(), self.precision.trace())
            self.white = max(float(self.white * factor), least_white)
            self._update_nuisances(weights)
        faintest = least * self.white / gram.diagonal().mean()
        self.body = max(self.body, faintest) / self._regularisation
        self._solve(signals)

    def misfit(
        self, departures: np.ndarray, noise: np.ndarray, simulated: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's misfit once the nuisances are fitted, and the variance of its noise.

        Args:
            departures, noise: From `Whitening.departures`.
            simulated: The departures of the images. Without them the misfit is NaN.
        """
        whitening, residual = self.whitening, np.full(departures.shape[1], np.nan)
        if simulated is not None:
            unexplained = (departures - simulated)[0] @ self.error_precision
            residual = whitening.power(unexplained @ self.scatter())
        noise = np.where(noise[0] > whitening.least_noise, noise[0], np.fmin(self.white, residual))
        tolerance = np.hypot(whitening.errors.tolerance, whitening.errors.model_error)
        residual, departure = (  # The coordinates that were not kept hold noise alone.
            whitening.share * power + (1 - whitening.share) * noise
            for power in (residual, whitening.power(departures[0]))
        )
        return misfit(residual, departure, noise + whitening.least_noise, tolerance), noise

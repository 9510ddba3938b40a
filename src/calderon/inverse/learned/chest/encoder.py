"""From any belt's values to the same few numbers, by weighted least squares on the modes.

Only the magnitude of each reference value and each value's ratio to it are used. So the sign of a
value does not matter, and its gain matters to the chest's shape alone.
"""

import numpy as np
from scipy.linalg import lapack

from calderon.inverse.learned.chest.belt import Belt

# All chosen by judgement. The network is trained behind them, and makes up for their errors.
_FIRST_SPREAD, _LEAST_SPREAD = 0.2, 0.02  # Of the reference's values about the fitted chest's.
_ROUNDS = 3
_LEAST_FALL = 0.35  # Of log values with distance, over the mean chest's. A flat body has 0.6.
_NOISE = 0.04  # Of a frame's changes, as a share of their size.
_MOST_LOSS = 0.8  # Of a value, as a share of the reference's.


def median(values: np.ndarray) -> float:
    """The upper one. Training takes millions, and NumPy's own spends its time on checks."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _covariance(whitened: np.ndarray) -> np.ndarray:
    """(AᵀA + 1)⁻¹: the posterior's, for a whitened design A and a standard normal prior."""
    precision = whitened.T @ whitened + np.eye(whitened.shape[1], dtype=np.float32)
    root = lapack.strtri(lapack.spotrf(precision, clean=True)[0])[0]
    return root @ root.T


def _levelling(belt: Belt, frame: np.ndarray, live: np.ndarray) -> float:
    """1 if a device has amplified the small values until all are alike, and 0 if it has not."""
    mean = np.abs(belt.references[:, 0])
    steady = live & (belt.wobble < mean / 2)
    usual = np.log(mean[steady])
    usual -= usual.sum() / max(len(usual), 1)
    # The 1 keeps a protocol whose values are much alike in any case from seeming levelled.
    fall = (usual @ np.log(np.abs(frame[steady])) + 1) / (usual @ usual + 1)
    return float(1 - fall) if fall < _LEAST_FALL else 0.0


class Reference:
    """A reference frame, and the chest that explains it best.

    Args:
        frame: The belt's used values; NaN or zero where missing.

    Attributes:
        features: The chest's coefficients, how unsure each is, and the spread that is left.
        scale: The frame over the values of the mean chest.
        trust: Of each value, from 0 if it is missing or wild to 1.
    """

    def __init__(self, belt: Belt, frame: np.ndarray) -> None:
        self.belt, self.frame = belt, frame
        live, mean = np.isfinite(frame) & (frame != 0), belt.references[:, 0]
        levelling = _levelling(belt, frame, live)
        gains = np.abs(mean) ** -levelling
        self.scale = median(np.abs(frame / gains / mean)[live])
        gains *= self.scale
        sizes, fitted = np.where(live, np.abs(frame) / gains, 0), mean
        spread, trust, count = _FIRST_SPREAD, 1.0 * live, belt.references.shape[1]
        for _ in range(_ROUNDS):
            # A slip moves a value by the same share in any chest.
            share = np.minimum(np.abs(fitted / mean), 2)
            held = np.maximum(np.maximum(sizes, np.abs(fitted) / 2), np.abs(mean) / 20)
            design = np.hstack([belt.references, belt.slips * share[:, None]], dtype=np.float32)
            # A value that slips can carry through zero has no sure sign.
            sure = 1 / (1 + (1.5 * belt.wobble * share / np.abs(fitted)) ** 4)
            weights = (np.sqrt(trust * sure) / (spread * held)).astype(np.float32)
            whitened = design * weights[:, None]
            covariance = _covariance(whitened)
            departure = np.float32(np.copysign(sizes, fitted) - mean) * weights
            coefficients = covariance @ (departure @ whitened)
            fitted = mean + design @ coefficients
            errors = np.abs(sizes - np.abs(fitted)) / np.maximum(sizes + np.abs(fitted), 1e-30) * 2
            spread = float(np.hypot(2 * median(errors[live]), _LEAST_SPREAD))
            trust = live / (1 + (errors / (3 * spread + 0.1)) ** 2) ** 2
        self.trust = trust * sure
        self.held, self.gains = np.maximum(sizes, np.abs(fitted) / 2), gains
        shape = coefficients[1:count] / max(1 + coefficients[0], 0.2)
        unsure = np.sqrt(np.diagonal(covariance)[1:count])
        features = np.r_[np.arcsinh(shape), unsure, levelling, np.log(spread / 0.1)]
        self.features = features.astype(np.float32)


class ChangeEncoder:
    """For frames that have the `live` values.

    Attributes:
        context: How much the values tell of each mode, and where on the belt they are.
        weights: Of each value's relative change, with a mean square of 1.
    """

    def __init__(self, reference: Reference, live: np.ndarray) -> None:
        belt, held = reference.belt, reference.held
        self._live = live = live & (reference.trust > 0)
        self._frame = reference.frame
        self._slopes = np.sign(reference.frame) / (held * reference.gains)
        # Noise in volts weighs more on the small values.
        weights = np.sqrt(live * reference.trust / (1 + (0.5 * median(held[live]) / held) ** 2))
        self._total = np.float32(np.sqrt(np.square(weights).sum()))
        self.weights = weights.astype(np.float32)
        self._design = belt.changes * self.weights[:, None]
        covariance = _covariance(self._design / np.float32(_NOISE))
        self._inverse = covariance / np.float32(_NOISE**2)
        unsure = np.diagonal(covariance)
        self._noisiness = unsure - np.square(covariance).sum(1)
        self._spare = max(live.sum() - (1 - unsure).sum(), 1)
        coverage = weights**2 @ belt.touches
        self.context = np.r_[np.sqrt(unsure), np.log(0.1 + coverage / 50)].astype(np.float32)

    def changes(self, frames: np.ndarray) -> np.ndarray:
        """The weighted log ratios to the reference, which stay nearly linear in a full breath."""
        relative = np.where(self._live, (frames - self._frame) * self._slopes, 0).astype(np.float32)
        return np.log1p(relative.clip(-_MOST_LOSS)) * self.weights

    def __call__(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Features that no scale or sign of a change alters, its signed size, and its noise."""
        sizes = np.linalg.norm(changes, axis=1, keepdims=True) / self._total
        units = changes / (sizes + np.float32(1e-30))
        coefficients = units @ self._design @ self._inverse
        left = np.linalg.norm(units - coefficients @ self._design.T, axis=1, keepdims=True)
        noise = left / np.float32(self._spare**0.5) + np.float32(1e-4)
        coefficients /= np.sqrt(1 + 4 * np.square(noise / np.float32(_NOISE)) * self._noisiness)
        lengths = np.sqrt(np.square(coefficients).mean(1, keepdims=True)) + np.float32(1e-6)
        signs = np.copysign(np.float32(1), coefficients[:, :1])
        features = np.c_[
            coefficients * (signs / lengths), np.log(lengths), np.log(noise / np.float32(_NOISE))
        ]
        return features, (signs * sizes)[:, 0], noise[:, 0]

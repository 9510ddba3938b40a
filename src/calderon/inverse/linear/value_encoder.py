"""The linear estimate of a body on the disk, from any values that are linear in its NtD matrix."""

from abc import ABC, abstractmethod

import numpy as np

from calderon.inverse.linear.spectrum import MODES
from calderon.inverse.linear.wiener import Encoding, Wiener
from calderon.inverse.misfit import ELECTRODE_TOLERANCE

_MODEL_ERROR = 0.01  # Share of the signal that is not trusted, however quiet the device.
_LEAST_DEVIATION = 1e-5  # Of the noise, which is divided by.
_WEAKEST = 2e-4  # Directions below this share of the strongest are left out.


class ValueEncoder(ABC):
    """Encodes values, less those of the homogeneous body. It says at each angle how much they show.

    Args:
        slopes: How the values change along each of a prior's directions.
        homogeneous: The values of the body of conductivity 1.
        n_modes: The network's frequencies.
    """

    size: int
    tolerance = ELECTRODE_TOLERANCE
    _is_chest, _untrusted = False, 0.0

    def __init__(self, slopes: np.ndarray, homogeneous: np.ndarray, n_modes: int) -> None:
        forward = self.whiten(slopes).astype(float)
        strengths, self._left, right = _leading_singular(forward.T, int(0.8 * self.size))
        self._wiener = Wiener(strengths, leading=6) if self._is_chest else Wiener(strengths)
        self._model_error = float(_MODEL_ERROR * np.sqrt(np.square(strengths).sum() / self.size))
        right = right.reshape(len(right), 2, MODES, -1)[:, :, :n_modes]
        self._spectrum_shape, self._right = right.shape[1:], right.reshape(len(right), -1)
        phase = np.outer(np.arange(2 * n_modes) * np.pi / n_modes, np.arange(n_modes))
        synthesis = np.c_[np.cos(phase), np.sin(phase)].astype(np.float32)
        on_circle = synthesis @ right.reshape(len(right), 2 * n_modes, -1)
        self._visibility = np.square(on_circle).reshape(len(right), -1) * (2 / n_modes)

        self._drift = self.whiten(homogeneous[None])[0]
        self._drift_inside = self._drift @ self._left
        self._drift_outside = self._drift - self._left @ self._drift_inside

    @abstractmethod
    def whiten(self, values: np.ndarray) -> np.ndarray:
        """Frames (frames, values) → coordinates with equal noise and without nuisances."""

    @abstractmethod
    def simulated(self, changes: np.ndarray) -> np.ndarray:
        """How the values change for bodies with R(γ) - R(1) = `changes`."""

    def project(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Signals or residuals along the prior's directions, and the strength of each."""
        return vectors @ self._left, self._wiener.strengths

    def _drift_size(self, inside: np.ndarray, along: np.ndarray, ratio: np.ndarray) -> np.ndarray:
        """Generalised least squares for the relative change of the background's resistance."""
        if self._is_chest:
            return np.zeros_like(along)
        weights = self._drift_inside / (1 + (self._wiener.strengths / ratio[:, None]) ** 2)
        normal = weights @ self._drift_inside + self._drift_outside @ self._drift_outside
        return ((weights * inside).sum(1) + along) / normal

    def __call__(self, values: np.ndarray) -> Encoding:
        whitened = self.whiten(values)
        inside = whitened @ self._left
        unexplained = whitened - inside @ self._left.T
        along = unexplained @ self._drift_outside
        squared_length = np.square(self._drift_outside).sum() + 1e-30
        unexplained -= np.outer(along, self._drift_outside) / squared_length
        noise = np.sqrt(np.square(unexplained).sum(1) / (self.size - inside.shape[1]))

        amplitude, deviation = np.ones_like(noise), np.maximum(noise, _LEAST_DEVIATION)
        for _ in range(2):
            drift = self._drift_size(inside, along, deviation / amplitude).clip(-0.9, 9)
            body = inside - np.outer(drift, self._drift_inside)
            amplitude = self._wiener.amplitude(body, deviation)
            deviation = np.hypot(noise, self._model_error * amplitude)
            distorted = self._untrusted * np.sqrt(np.square(body).sum(1) / self.size)
            deviation = np.maximum(np.hypot(deviation, distorted), _LEAST_DEVIATION)
        scale = 1 / (1 + drift)
        estimate, shares, amplitude, levels = self._wiener(body * scale[:, None], deviation * scale)
        seen = (shares @ self._visibility - 1).reshape(len(values), -1, self._spectrum_shape[2])
        return Encoding(
            spectrum=(estimate @ self._right).reshape(-1, *self._spectrum_shape),
            context=np.concatenate([seen, np.repeat(levels[:, None], seen.shape[1], 1)], 2),
            amplitude=amplitude,
            background=scale,
            noise=noise / np.sqrt(np.square(self._drift).mean()),
            signal=(whitened - np.outer(drift, self._drift)) * scale[:, None],
            deviation=deviation * scale,
            encoder=self,
        )

    def residual(self, signal: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """What bodies with R(γ) - R(1) = `changes` leave unexplained, at the best background."""
        residual = signal - self.whiten(self.simulated(changes))
        drift = self._drift
        return residual - np.outer(residual @ drift, drift) / (drift @ drift)


def _leading_singular(matrix: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Singular values, left vectors and right vectors (rows), from the smaller Gram matrix."""
    wide = matrix.shape[0] <= matrix.shape[1]
    short = matrix if wide else matrix.T
    squares, vectors = np.linalg.eigh(short @ short.T)
    kept = min(most, int((squares > _WEAKEST**2 * squares[-1]).sum()))
    strengths, near = np.sqrt(squares[::-1][:kept]), vectors[:, ::-1][:, :kept]
    far = short.T @ near / strengths
    left, right = (near, far) if wide else (far, near)
    return (
        strengths,
        np.ascontiguousarray(left, np.float32),
        np.ascontiguousarray(right.T, np.float32),
    )

"""The linear first step of every learned reconstruction, and what it hands to the network.

Data are y = s A z + σ n, with z and n standard normal. The best linear estimate of z is the same
kind of thing for any instrument, subset of measurements and noise level, so one network serves
them all. It is told how much of each component the data shows.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from calderon.inverse.misfit import misfit


class Encoder(Protocol):
    """What turns one kind of data into an `Encoding`.

    Attributes:
        size: How many independent values a frame has.
        tolerance: The share of the signal that a misfit counts as noise.
    """

    size: int
    tolerance: float

    def __call__(self, frames: np.ndarray, /) -> "Encoding": ...

    def residual(self, signal: np.ndarray, changes: np.ndarray) -> np.ndarray: ...

    def project(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class Encoding:
    """Frames as the network takes them, and what was estimated on the way.

    Attributes:
        spectrum: The estimate of z, shape (frames, 2, frequencies, channels).
        context: Shape (frames, angles or 1, channels + 2).
        amplitude: s, the strength of the signal against the prior's.
        background: Conductivity at the rim, as a multiple of the calibrated one.
        noise: The level reported to users, as a fraction.
        signal: The data less the background's, whitened, for the check against physics.
        deviation: σ, in the units of `signal`.
        encoder: What made it.
    """

    spectrum: np.ndarray
    context: np.ndarray
    amplitude: np.ndarray
    background: np.ndarray
    noise: np.ndarray
    signal: np.ndarray
    deviation: np.ndarray
    encoder: Encoder | None = None

    def arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "encoder"}

    def take(self, frames: slice | np.ndarray) -> Self:
        return replace(self, **{name: array[frames] for name, array in self.arrays().items()})

    def misfit(self, changes: np.ndarray) -> np.ndarray:
        """Of bodies with R(γ) - R(1) = `changes`."""
        assert self.encoder
        return self.weigh(self.encoder.residual(self.signal, changes))

    def weigh(self, residual: np.ndarray, allowance: np.ndarray | float = 0.0) -> np.ndarray:
        """The misfit of a residual, with an `allowance` beyond the encoder's tolerance."""
        assert self.encoder
        noise = self.encoder.size * self.deviation.astype(float) ** 2
        left, departure = (np.square(values).sum(1) for values in (residual, self.signal))
        tolerance = np.hypot(self.encoder.tolerance, allowance)
        return misfit(left, departure, noise, tolerance)


class Wiener:
    """The estimate of z in the singular coordinates of A, where it is a scaling.

    Args:
        strengths: Singular values of A, of any shape.
        leading: How many of the strongest components s is judged by.
    """

    def __init__(self, strengths: np.ndarray, leading: int = 24) -> None:
        self.strengths = strengths.astype(np.float32)
        floor = max(float(np.sort(strengths, axis=None)[-leading:][0]), 1e-3 * strengths.max())
        weights = (self.strengths**2 / (self.strengths**2 + floor**2) ** 2).ravel()
        self._amplitude_weights = weights / (weights @ self.strengths.ravel() ** 2)

    def amplitude(self, coordinates: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """s from the leading components; never below what the noise would give."""
        energy = np.square(coordinates).reshape(len(coordinates), -1) @ self._amplitude_weights
        return np.sqrt(np.maximum(energy, deviation**2 * self._amplitude_weights.sum()))

    def __call__(
        self, coordinates: np.ndarray, deviation: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The estimate; the share of each component that it recovers; s; and log s and log σ/s."""
        amplitude = self.amplitude(coordinates, deviation).astype(np.float32)
        ratio = (deviation / amplitude).astype(np.float32)
        each = (slice(None), *[None] * self.strengths.ndim)
        gain = self.strengths / (self.strengths**2 + ratio[each] ** 2)
        levels = np.log(np.stack([amplitude, ratio / self.strengths.max() * 100], 1)) / 2
        return coordinates * gain / amplitude[each], gain * self.strengths, amplitude, levels

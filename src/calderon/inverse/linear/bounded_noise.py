"""What uniform noise gives away beyond its variance.

Each entry of an NtD matrix is measured twice, as (j, k) and as (k, j). Under bounded noise, two
values far apart pin the true one down. Expectation propagation uses those bounds; its estimate is
then handed on as data with less noise of the usual kind.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from calderon.forward.noise import noise_profile
from calderon.geometry.fourier import frequencies
from calderon.inverse.linear.wiener import Wiener
from calderon.runtime.compiled import compiled

_STRONG = 0.07  # δ‖R‖, about 4% noise. Below it the gain is not worth a millisecond a frame.
_MOST_DIRECTIONS, _SWEEPS = 128, 2
_FAINT = 0.1  # Directions weaker than this share of the noise are counted as noise.
_LEAST_WITNESSES = 200  # Entries that hold noise alone, from which its bound is read.
_QUIETER = 0.85  # The Gaussian noise that leaves as much doubt, as a share of the true level.


@compiled(fastmath=True)
def _propagate(rows: np.ndarray, low: np.ndarray, high: np.ndarray, blur: np.ndarray) -> np.ndarray:
    """The mean of a standard normal z, given low ≤ rows @ z + N(0, blur) ≤ high."""
    count, size = rows.shape
    covariance, (mean, along) = np.eye(size, dtype=rows.dtype), np.zeros((2, size), rows.dtype)
    precisions, shifts = np.zeros(count), np.zeros(count)
    for step in range(_SWEEPS * count):
        i, variance, value = step % count, 1e-12, 0.0
        for a in range(size):
            total = np.float32(0)
            for b in range(size):
                total += covariance[a, b] * rows[i, b]
            along[a], variance = total, variance + total * rows[i, a]
            value += mean[a] * rows[i, a]
        # What the other entries say of this one, and how its bounds change that.
        doubt = 1 / (1 / variance - precisions[i])
        centre, width = doubt * (value / variance - shifts[i]), math.sqrt(doubt + blur[i])
        below, above = (low[i] - centre) / width, (high[i] - centre) / width
        mass = (math.erf(above / 2**0.5) - math.erf(below / 2**0.5)) * (math.pi / 2) ** 0.5
        if not mass > 1e-9:
            continue
        left, right = math.exp(-below * below / 2) / mass, math.exp(-above * above / 2) / mass
        narrowing = (left - right) ** 2 - below * left + above * right
        new_value = centre + doubt / width * (left - right)
        new_variance = doubt * (1 - doubt / width**2 * min(max(narrowing, 0.0), 0.9999))
        precisions[i] = 1 / new_variance - 1 / doubt
        shifts[i] = new_value / new_variance - centre / doubt
        gain = (new_variance - variance) / variance**2
        for a in range(size):
            mean[a] += along[a] * (new_value - value) / variance
            factor = np.float32(gain * along[a])
            for b in range(size):
                covariance[a, b] += factor * along[b]
    return mean


class BoundedNoise:
    """Sharpens frames whose noise shows itself to be uniform, and is strong enough to matter.

    Args:
        n_modes: J of the data.
        project: From matrices to the coordinates that `wiener` takes.
        wiener: The linear estimate that follows.
    """

    def __init__(
        self, n_modes: int, project: Callable[[np.ndarray], np.ndarray], wiener: Wiener
    ) -> None:
        self._n_modes, self._project, self._wiener = n_modes, project, wiener
        j = frequencies(n_modes)
        # Bodies leave no trace in these entries, so the largest of them is the bound.
        self._witnesses = np.flatnonzero((j[:, None] + j > 1.25 * n_modes) & (j[:, None] != j))
        self._scales = 1 / noise_profile(n_modes).ravel()[self._witnesses]

    @cached_property
    def _design(self) -> tuple[np.ndarray, ...]:
        """Entries, their units and bounds, directions, and the map between; strongest first."""
        j, profile = frequencies(self._n_modes), noise_profile(self._n_modes)
        rows, columns = np.nonzero(np.tril(j[:, None] + j <= 20))
        units = np.where(rows == columns, 1, 0.5**0.5) * profile[rows, columns]
        matrices, each = np.zeros((len(rows), *profile.shape), np.float32), np.arange(len(rows))
        matrices[each, rows, columns] = matrices[each, columns, rows] = units
        design = (self._project(matrices) * self._wiener.strengths).reshape(len(rows), -1)
        directions, entries = (np.argsort(-np.square(design).sum(axis)) for axis in (0, 1))
        limits, design = profile[rows, columns] / units, design[entries][:, directions]
        places, powers = np.array([rows, columns])[:, entries], np.square(design).sum(1)
        return places, units[entries], limits[entries], directions, design, powers

    def sharpen(
        self, signal: np.ndarray, coordinates: np.ndarray, deviation: np.ndarray
    ) -> np.ndarray:
        """Rewrite the `coordinates` of matrices `signal` in place, and return their new noise."""
        if len(self._witnesses) < _LEAST_WITNESSES or deviation.max() < _STRONG:
            return deviation
        bounds = np.abs(signal.reshape(len(signal), -1)[:, self._witnesses] * self._scales).max(1)
        bounded = np.abs(bounds / deviation / 3**0.5 - 1) < 0.07
        if not len(uniform := np.flatnonzero(bounded & (deviation >= _STRONG))):
            return deviation
        places, units, limits, directions, design, powers = self._design
        strengths, deviation = self._wiener.strengths.ravel()[directions], deviation.copy()
        amplitudes = self._wiener.amplitude(coordinates, deviation)
        for frame in uniform:
            amplitude, level = float(amplitudes[frame]), float(deviation[frame])
            size = -(-int((amplitude * strengths > _FAINT * level).sum()) // 8) * 8
            if not 0 < size <= _MOST_DIRECTIONS:
                continue
            seen, kept = slice(2 * size), amplitude * strengths[:size]
            pair = signal[frame, places[:, seen], places[::-1, seen]] / units[seen]
            rows, reach = amplitude * design[seen, :size], bounds[frame] * limits[seen]
            high = np.maximum(pair.min(0) + reach, (low := pair.max(0) - reach) + 0.01 * level)
            rest = (amplitude**2 * powers[seen] - np.square(rows).sum(1)).clip(0)
            z = _propagate(np.ascontiguousarray(rows), low, high, rest + (0.03 * level) ** 2)
            deviation[frame] = level = _QUIETER * level
            flat = _QUIETER * coordinates[frame].ravel()
            flat[directions[:size]] = z * (kept + level**2 / kept)
            coordinates[frame] = flat.reshape(coordinates.shape[1:])
        return deviation

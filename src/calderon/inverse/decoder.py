"""What a network's output on the polar grid means, as an image."""

from dataclasses import dataclass
from functools import lru_cache

import numba
import numpy as np

from calderon.geometry.grids import PolarGrid, Resampler, pixel_points

RESISTIVE, CONDUCTIVE = 1, 2
_MAX_LOG_CONTRAST = 7.0
_HARD = 1e-6


def label_threshold(peak: np.ndarray) -> np.ndarray:
    """The |log contrast| from which a point is no longer background, given a body's largest."""
    return np.clip(0.35 * peak, 1e-3, 0.2)


def label(logs: np.ndarray) -> np.ndarray:
    """0 background, 1 resistive, 2 conductive, for log contrasts (frames, ·, ·)."""
    threshold = label_threshold(np.abs(logs).max((1, 2), keepdims=True))
    return (logs < -threshold) * np.uint8(RESISTIVE) + (logs > threshold) * np.uint8(CONDUCTIVE)


@lru_cache(16)
def _to_pixels(grid: PolarGrid, pixels: int) -> Resampler:
    return grid.to_points(pixel_points(pixels))


@dataclass(frozen=True, kw_only=True)
class SmoothDecoder:
    """One field: the log contrast, over `scale` and the signal's amplitude."""

    grid: PolarGrid
    scale: float

    channels = 1

    def __call__(
        self, output: np.ndarray, amplitude: np.ndarray, pixels: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Log contrasts and labels, each (frames, pixels, pixels)."""
        logs = output[..., 0] * self.scale * amplitude[:, None, None]
        logs = _to_pixels(self.grid, pixels)(logs.clip(-_MAX_LOG_CONTRAST, _MAX_LOG_CONTRAST))
        return logs, label(logs)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _paint_regions(
    fields: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    steepness: np.float32,
    logs: np.ndarray,
    labels: np.ndarray,
) -> None:
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    for frame in range(len(fields)):
        field = fields[frame]
        for pixel in range(sources.shape[1]):
            low = high = below = above = zero
            if weights[0, pixel] + weights[3, pixel] + weights[1, pixel] + weights[2, pixel] > 0:
                for tap in range(4):
                    source, weight = sources[tap, pixel], weights[tap, pixel]
                    low += weight * field[source, 0]
                    high += weight * field[source, 1]
                    below += weight * field[source, 2]
                    above += weight * field[source, 3]
            low, high = low - max(high, zero), high - max(low, zero)
            below *= min(max(half + steepness * low, zero), one)
            above *= min(max(half + steepness * high, zero), one)
            logs[frame, pixel] = above - below
            labels[frame, pixel] = (low > 0) * RESISTIVE + (high > 0) * CONDUCTIVE


@dataclass(frozen=True, kw_only=True)
class RegionDecoder:
    """Four fields: the log odds of being resistive and conductive, and the log contrast of each.

    Odds are interpolated before they are cut, so edges are sharper than the polar grid.

    Attributes:
        softness: Log odds at which a region has its whole contrast. At 0 the image is the
            pointwise median, which has the least L1 error; above, doubtful regions fade.
        contrasts: Least and greatest |log contrast| of resistive, then of conductive regions.
    """

    grid: PolarGrid
    softness: float
    contrasts: tuple[tuple[float, float], tuple[float, float]]

    channels = 4

    @property
    def log_bounds(self) -> np.ndarray:
        """The logarithms of `contrasts`; the size fields are measured from their middles."""
        return np.log(self.contrasts, dtype=np.float32)

    def __call__(
        self, output: np.ndarray, amplitude: np.ndarray, pixels: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Log contrasts and labels, each (frames, pixels, pixels)."""
        fields = output.reshape(len(output), -1, 4).copy()
        for kind, (least, greatest) in enumerate(self.log_bounds):
            sizes = fields[..., 2 + kind] + (least + greatest) / 2
            fields[..., 2 + kind] = np.exp(sizes.clip(least, greatest))
        taps = _to_pixels(self.grid, pixels)
        logs = np.empty((len(output), pixels * pixels), np.float32)
        labels = np.empty(logs.shape, np.uint8)
        steepness = np.float32(0.5 / max(self.softness, _HARD))
        _paint_regions(fields, taps.sources, taps.weights, steepness, logs, labels)
        return logs.reshape(-1, pixels, pixels), labels.reshape(-1, pixels, pixels)


Decoder = SmoothDecoder | RegionDecoder


def suitable_decoder(logs: np.ndarray, grid: PolarGrid) -> Decoder:
    """Regions for bodies that are mostly objects on a plain background, otherwise smooth."""
    labels, sizes = label(logs), np.abs(logs)
    faint = (labels == 0) & (sizes > 0.02 * label_threshold(sizes.max((1, 2), keepdims=True)))
    graded = (faint * grid.areas).sum((1, 2)) > 0.15 * np.pi * grid.radius**2
    if graded.mean() > 0.5:
        return SmoothDecoder(grid=grid, scale=float(logs.std()))

    def extent(kind: int) -> tuple[float, float]:
        found = sizes[labels == kind].clip(max=_MAX_LOG_CONTRAST)
        return (float(found.min()), float(found.max())) if found.size else (1e-3, 1e-3)

    return RegionDecoder(
        grid=grid,
        softness=1.5 if graded.mean() > 0.02 else 0.0,
        contrasts=(extent(RESISTIVE), extent(CONDUCTIVE)),
    )

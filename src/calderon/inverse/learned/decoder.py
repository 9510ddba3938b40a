"""What a network's output on the polar grid means, as an image."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np

from calderon.data.labels import CONDUCTIVE, FAINTEST_OBJECT, RESISTIVE, label, label_threshold
from calderon.geometry.grids import PolarGrid, to_pixels
from calderon.runtime.compiled import compiled

_MAX_LOG_CONTRAST = 7.0
_HARD = 1e-6  # Stands in for a softness of zero.
_UNSURE = 3  # In place of a label, for a cell of the polar grid that an edge may cross.


@dataclass(frozen=True, kw_only=True)
class SmoothDecoder:
    """One field: the log contrast, over `scale` and the signal's amplitude."""

    grid: PolarGrid
    scale: float

    channels = 1

    def __call__(
        self, output: np.ndarray, amplitude: np.ndarray, background: np.ndarray, pixels: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Conductivities and labels, each (frames, pixels, pixels)."""
        logs = output[..., 0] * self.scale * amplitude[:, None, None]
        logs = to_pixels(self.grid, pixels)(logs.clip(-_MAX_LOG_CONTRAST, _MAX_LOG_CONTRAST))
        labels, images = label(logs), np.exp(logs, out=logs)
        images *= background.astype(np.float32)[:, None, None]
        return images, labels


@numba.njit(inline="always")
def _interpolate(field: np.ndarray, sources: np.ndarray, weights: np.ndarray, at: int) -> Any:
    near = weights[0, at] * field[sources[0, at]] + weights[1, at] * field[sources[1, at]]
    return near + weights[2, at] * field[sources[2, at]] + weights[3, at] * field[sources[3, at]]


@compiled(fastmath=True)
def _paint_regions(
    fields: np.ndarray,
    settled: np.ndarray,
    backgrounds: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    steepness: np.float32,
    faintest: np.float32,
    images: np.ndarray,
    labels: np.ndarray,
) -> None:
    """`fields` are both odds, both log contrasts and both contrasts."""
    zero, half, one = np.array([0, 0.5, 1], np.float32)
    least, greatest = np.exp(-faintest), np.exp(faintest)
    for frame in range(len(fields)):
        low_odds, high_odds, below, above, resistive, conductive = fields[frame]
        cells, image, labelled = settled[frame], images[frame], labels[frame]
        background = backgrounds[frame]
        image[:], labelled[:] = background, 0
        for at in range(sources.shape[1]):
            kind = cells[sources[0, at]]
            if kind == 0 or weights[0, at] == 0:
                continue
            if kind == RESISTIVE:
                contrast = _interpolate(resistive, sources, weights, at)
            elif kind == CONDUCTIVE:
                contrast = _interpolate(conductive, sources, weights, at)
            else:
                low = _interpolate(low_odds, sources, weights, at)
                high = _interpolate(high_odds, sources, weights, at)
                low, high = low - max(high, zero), high - max(low, zero)
                down = min(max(half + steepness * low, zero), one)
                up = min(max(half + steepness * high, zero), one)
                if up + down == 0:
                    continue
                up *= _interpolate(above, sources, weights, at)
                contrast = np.exp(up - down * _interpolate(below, sources, weights, at))
                kind = (low > 0) * RESISTIVE + (high > 0) * CONDUCTIVE
            image[at] = background * contrast
            labelled[at] = kind * ((contrast < least) | (contrast > greatest))


@compiled()
def _settled(fields: np.ndarray, softness: np.float32) -> np.ndarray:
    """The label of each polar cell whose four corners are sure of it, or else `_UNSURE`."""
    count, _, angles, rings = fields.shape
    corners, cells = np.empty((angles, rings), np.uint8), np.empty((count, angles, rings), np.uint8)
    for frame in range(count):
        for angle in range(angles):
            for ring in range(rings):
                low, high = fields[frame, 0, angle, ring], fields[frame, 1, angle, ring]
                if softness == 0:  # The greater odds then win outright, as in posterior draws.
                    low, high = low - max(high, 0), high - max(low, 0)
                sure = min(abs(low), abs(high)) > softness
                kind = (low > 0) * RESISTIVE + (high > 0) * CONDUCTIVE
                corners[angle, ring] = kind if sure else _UNSURE
        for angle in range(angles):
            here, after = corners[angle], corners[(angle + 1) % angles]
            for ring in range(rings - 1):
                alike = here[ring] == here[ring + 1] == after[ring] == after[ring + 1]
                cells[frame, angle, ring] = here[ring] if alike else _UNSURE
    return cells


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

    @cached_property
    def log_bounds(self) -> np.ndarray:
        """The logarithms of `contrasts`; the size fields are measured from their middles."""
        return np.log(self.contrasts, dtype=np.float32)

    def __call__(
        self, output: np.ndarray, amplitude: np.ndarray, background: np.ndarray, pixels: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Conductivities and labels, each (frames, pixels, pixels)."""
        count, taps = len(output), to_pixels(self.grid, pixels)
        fields = np.empty((count, 6, *output.shape[1:3]), np.float32)
        fields[:, :4] = output.transpose(0, 3, 1, 2)
        sizes, (least, greatest) = fields[:, 2:4], self.log_bounds.T[..., None, None]
        sizes += (least + greatest) / 2
        np.exp(np.minimum(np.maximum(sizes, least), greatest), out=sizes)
        np.exp(-sizes[:, 0], out=fields[:, 4])
        np.exp(sizes[:, 1], out=fields[:, 5])
        images = np.empty((count, pixels * pixels), np.float32)
        labels = np.empty(images.shape, np.uint8)
        _paint_regions(
            fields.reshape(count, 6, -1),
            _settled(fields, np.float32(self.softness)).reshape(count, -1),
            background.astype(np.float32),
            taps.sources,
            taps.weights,
            np.float32(0.5 / max(self.softness, _HARD)),
            np.float32(min(FAINTEST_OBJECT, 0.1 * max(map(max, self.contrasts)))),
            images,
            labels,
        )
        return images.reshape(-1, pixels, pixels), labels.reshape(-1, pixels, pixels)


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

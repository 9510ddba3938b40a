"""Flat views of a body, with its outline and electrodes: all of a 2D one, or a volume's slices."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import scipy  # Its ndimage loads on first use, which only volumes make.
from contourpy import contour_generator

from calderon.data.image import Image
from calderon.geometry.instrument import Instrument
from calderon.views.selection import departures

# Lengths as shares of the body's size, chosen by eye.
_MARGIN = 0.09  # Round the body, for the electrodes' numbers.
_NEAR = 0.04  # How much farther than the nearest a slice's electrodes may be.
_LEAST_ELECTRODE = 0.012  # A smaller one would not show.
_NUMBER_SIZE = 0.05
_SIDE_MARGIN = 0.08  # Round that, for the names of a chest's sides.
_SIDES = ("right", (-1, 0), 90), ("left", (1, 0), -90), ("front", (0, 1), 0), ("back", (0, -1), 0)


def length_unit(images: Image) -> tuple[str, float]:
    """What lengths are shown in, and how many of those one unit of the image's axes is."""
    canvas, instrument = images.canvas, images.instrument
    outline_is_estimated = images.is_chest and instrument and not instrument.body
    if canvas and not outline_is_estimated:
        return ("cm", 100) if canvas.unit == "m" else ("", 1)
    radius = instrument and instrument.radius
    return ("cm", 100 * radius) if radius else ("radii", 1)


def _arc(centre: float = 0, width: float = 2 * np.pi, pieces: int = 96) -> np.ndarray:
    """Points along the unit circle, shape (pieces + 1, 2); by default all the way round."""
    angles = centre + width * np.linspace(-0.5, 0.5, pieces + 1)
    return np.c_[np.cos(angles), np.sin(angles)]


def _arcs(instrument: Instrument | None) -> list[np.ndarray]:
    """The electrodes of the unit disk, as `Canvas.electrodes` has them for other bodies."""
    if instrument is None:
        return []
    ring = instrument.electrodes
    return [_arc(*place, 4)[None] for place in zip(ring.centres, ring.widths, strict=True)]


def _crossing(facets: np.ndarray, normal: int, place: float) -> np.ndarray:
    """Where a plane cuts facets once it is moved onto them; their edges if they lie in it."""
    edges = np.stack([facets, np.roll(facets, -1, 1)], 2).reshape(-1, 2, 3)
    heights = edges[..., normal]
    inset = 0.1 * np.ptp(heights)
    heights = heights - np.clip(place, heights.min() + inset, heights.max() - inset)
    cut = (heights[:, 0] < 0) != (heights[:, 1] < 0)
    if not cut.any():
        return edges
    (start, end), (below, over) = edges[cut].swapaxes(0, 1), heights[cut].T[..., None]
    return (start + (end - start) * below / (below - over)).reshape(-1, 2, 3)


@dataclass(frozen=True, eq=False)
class Section:
    """A 2D body, or the slice `index` across a volume's x, y or z (`normal` 0, 1 or 2)."""

    images: Image
    normal: int | None = None
    index: int = 0

    @property
    def plane(self) -> list[int]:
        """The coordinates that run across and up."""
        return [axis for axis in range(self.images.dimension) if axis != self.normal]

    @cached_property
    def axes(self) -> list[np.ndarray]:
        return [self.images.axes[axis] for axis in self.plane]

    @cached_property
    def span(self) -> float:
        """The size of the whole body."""
        return float(max(map(np.ptp, self.images.axes)))

    @property
    def place(self) -> float:
        """The slice's own coordinate."""
        return 0 if self.normal is None else float(self.images.axes[self.normal][self.index])

    @property
    def caption(self) -> str:
        if self.normal is None:
            return ""
        unit, factor = length_unit(self.images)
        place = round(self.place / self.span, 6) * self.span  # So that the middle is exactly 0.
        return f"{'xyz'[self.normal]} = {factor * place:z.3g} {unit}".strip()

    def _margin(self, numbered: bool) -> float:
        wide = numbered and (self.images.canvas or self.images.instrument)
        return _MARGIN if wide else _MARGIN / 3

    def limits(self, *, numbered: bool) -> np.ndarray:
        """Of a square round the body: [[left, right], [bottom, top]]."""
        half = (0.5 + self._margin(numbered) + _SIDE_MARGIN * self.images.is_chest) * self.span
        return np.array([(axis[0] + axis[-1]) / 2 + np.array([-half, half]) for axis in self.axes])

    def sides(self, *, numbered: bool) -> list[tuple[str, np.ndarray, float]]:
        """Of a chest: each side's name, the place for it, and its text's angle in degrees."""
        if not self.images.is_chest:
            return []
        filled = (axis[self.inside.any(across)] for across, axis in enumerate(self.axes))
        low, high = np.array([axis[[0, -1]] for axis in filled]).T
        reach = (high - low) / 2 + (self._margin(numbered) + 0.55 * _SIDE_MARGIN) * self.span
        return [(name, (low + high) / 2 + reach * way, angle) for name, way, angle in _SIDES]

    def cut(self, image: np.ndarray) -> np.ndarray:
        return image if self.normal is None else image.take(self.index, 2 - self.normal)

    @cached_property
    def inside(self) -> np.ndarray:
        return self.cut(self.images.inside)

    @cached_property
    def outline(self) -> list[np.ndarray]:
        """Lines, each of shape (points, 2)."""
        canvas = self.images.canvas
        if not canvas:
            return [_arc() * np.sqrt(1 - self.place**2)]
        if self.normal is None and canvas.outline is not None:
            return list(canvas.outline)
        x, y = (np.pad(axis, 2, "reflect", reflect_type="odd") for axis in self.axes)
        smooth = scipy.ndimage.gaussian_filter(np.pad(self.inside, 2).astype(float), 0.8)
        return [np.array(loop) for loop in contour_generator(x, y, smooth).lines(0.5)]

    @cached_property
    def electrodes(self) -> dict[int, tuple[np.ndarray, bool]]:
        """By number: an electrode's lines, and whether the section touches it.

        A slice has those near it, or the nearest ring if it is level.
        """
        canvas = self.images.canvas
        facets = canvas.electrodes if canvas else _arcs(self.images.instrument)
        gaps = [0.0] * len(facets)
        if self.normal is not None:
            heights = (corners[..., self.normal] - self.place for corners in facets)
            gaps = [max(height.min(), -height.max(), 0) for height in heights]
        near = _NEAR * self.span + (min(gaps, default=0) if self.normal == 2 else 0)
        least, found = _LEAST_ELECTRODE * self.span, {}
        for index in np.flatnonzero(np.array(gaps) <= near).tolist():
            lines = facets[index]
            if self.normal is not None:
                lines = _crossing(lines, self.normal, self.place)[..., self.plane]
            if np.ptp(lines, axis=(0, 1)).max() < least:
                lines = lines.mean((0, 1)) + np.array([[[-least / 2, 0], [least / 2, 0]]])
            found[index + 1] = lines, gaps[index] == 0
        return found

    def strokes(self) -> list[tuple[list[np.ndarray], str, float]]:
        """Lines, their colour and their width in points. Untouched electrodes are grey."""
        strokes = [(self.outline, "#555555", 0.7)]
        for touched, colour in (False, "#aaaaaa"), (True, "#222222"):
            if some := [lines for lines, touches in self.electrodes.values() if touches == touched]:
                strokes.append(([line for lines in some for line in lines], colour, 2.8))
        return strokes

    def beside(self, lines: np.ndarray) -> np.ndarray:
        """The place for an electrode's number, just outside the body."""
        # The body's centre of mass under a Gaussian window at the electrode lies inwards.
        centre, size = lines.mean((0, 1)), _NUMBER_SIZE * self.span
        across, up = self.axes[0] - centre[0], self.axes[1] - centre[1]
        near_x, near_y = (np.exp(-((way / (1.6 * size)) ** 2)) for way in (across, up))
        inward = near_y @ self.inside @ (near_x * across), (near_y * up) @ self.inside @ near_x
        return centre - size * np.divide(inward, np.hypot(*inward) or 1)

    @cached_property
    def numbers(self) -> dict[int, np.ndarray]:
        """The places of as many of the electrodes' numbers as there is room for."""
        places: dict[int, np.ndarray] = {}
        for number, (lines, _) in self.electrodes.items():
            place, room = self.beside(lines), 1.1 * _NUMBER_SIZE * self.span
            if all(math.dist(place, other) > room for other in places.values()):
                places[number] = place
        return places


def strongest_pixel(images: Image) -> tuple[int, ...]:
    """The middle of the strongest departure from the baseline in any frame; indices of x, y, z."""
    # The small addition makes it the middle of a body with nothing in it.
    strength = (reduce(np.maximum, departures(images)) + 1e-3) * images.inside
    smooth = scipy.ndimage.gaussian_filter(strength, max(strength.shape) / 20, mode="constant")
    best = np.argwhere(images.inside & (smooth >= 0.999 * smooth[images.inside].max()))
    return tuple(best[np.square(best - best.mean(0)).sum(1).argmin(), ::-1].tolist())


def main_sections(images: Image) -> list[Section]:
    """All of a 2D body, or a volume's slices across z, y and x through its strongest point."""
    if images.dimension == 2:
        return [Section(images)]
    point = strongest_pixel(images)
    return [Section(images, normal, point[normal]) for normal in (2, 1, 0)]


def level_sections(images: Image, count: int) -> list[Section]:
    """Level slices of a volume, evenly spaced from the bottom up."""
    filled = np.flatnonzero(images.inside.any((1, 2)))
    chosen = filled[((np.arange(count) + 0.5) / count * len(filled)).astype(int)]
    return [Section(images, 2, int(index)) for index in np.unique(chosen)]

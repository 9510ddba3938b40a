"""A picture as plain data, which Pillow paints quickly and matplotlib turns into a figure."""

from dataclasses import dataclass, field, replace

import numpy as np

INK = "#222222"
TEXT = 13
"""The height of ordinary text. All sizes are in pixels."""

Ticks = dict[float, str]


def round_ticks(low: float, high: float, most: int = 6) -> Ticks:
    """At most `most` multiples of 1, 2 or 5 times a power of ten.

    Example:
        >>> list(round_ticks(-1.1, 1.1).values())
        ['-1', '-0.5', '0', '0.5', '1']
    """
    least = (high - low) / most
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least))
    step = steps[steps > least * (1 - 1e-9)][0]
    values = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1) + 0.0
    return {float(value): f"{value:.8g}" for value in values}


def segments(points: np.ndarray) -> np.ndarray:
    """Paths (..., points, 2) → their segments (segments, 2, 2), but those with a missing end."""
    ends = np.stack([points[..., :-1, :], points[..., 1:, :]], -2).reshape(-1, 2, 2)
    return ends[np.isfinite(ends).all((1, 2))]


@dataclass(frozen=True, eq=False)
class Line:
    segments: np.ndarray
    colour: str = INK
    width: float = 1


@dataclass(frozen=True)
class Word:
    text: str
    x: float
    y: float
    size: int = TEXT
    centred: bool = True


@dataclass(frozen=True, kw_only=True, eq=False)
class Chart:
    """Axes and what stays on them from frame to frame.

    Attributes:
        size: Width and height.
        limits: Of the coordinates: left, right, bottom and top.
        boxed: Whether the axes themselves are drawn.
        right: Whether y is labelled on the right, as a colour bar is.
    """

    size: tuple[int, int]
    limits: tuple[float, float, float, float] = 0, 1, 0, 1
    lines: tuple[Line, ...] = ()
    words: tuple[Word, ...] = ()
    xticks: Ticks = field(default_factory=dict)
    yticks: Ticks = field(default_factory=dict)
    xlabel: str = ""
    ylabel: str = ""
    boxed: bool = False
    right: bool = False

    @property
    def margins(self) -> tuple[int, int, int, int]:
        """The room for labels: left, top, right and bottom."""
        side = 8 + bool(self.ylabel) * (30 + 8 * max(map(len, self.yticks.values()), default=0))
        return 8 if self.right else side, 28, side if self.right else 8, 44 if self.xlabel else 8

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Coordinates (..., 2) → pixels from the top left corner of the axes."""
        left, right, bottom, top = self.limits
        return (points - [left, top]) / [right - left, bottom - top] * self.size


@dataclass(frozen=True, eq=False)
class Plot:
    """A chart with its contents and its place.

    Attributes:
        pixels: RGBA that fills the axes, with the top row first.
        cursor: The x of an upright line.
        corner: Of the axes on the sheet, from the top left.
    """

    chart: Chart
    title: str = ""
    pixels: np.ndarray | None = None
    cursor: float | None = None
    corner: tuple[int, int] = 0, 0


@dataclass(frozen=True, eq=False)
class Sheet:
    size: tuple[int, int] = 0, 0
    plots: tuple[Plot, ...] = ()

    @classmethod
    def of(cls, plot: Plot) -> "Sheet":
        (left, top, right, bottom), (width, height) = plot.chart.margins, plot.chart.size
        size = left + width + right, top + height + bottom
        return cls(size, (replace(plot, corner=(left, top)),))

    def with_sheet(self, other: "Sheet", x: int, y: int) -> "Sheet":
        moved = (replace(p, corner=(p.corner[0] + x, p.corner[1] + y)) for p in other.plots)
        size = max(self.size[0], x + other.size[0]), max(self.size[1], y + other.size[1])
        return Sheet(size, (*self.plots, *moved))


def beside(*sheets: Sheet) -> Sheet:
    whole = Sheet()
    for sheet in sheets:
        whole = whole.with_sheet(sheet, whole.size[0], 0)
    return whole


def above(*sheets: Sheet) -> Sheet:
    whole = Sheet()
    for sheet in sheets:
        whole = whole.with_sheet(sheet, 0, whole.size[1])
    return whole

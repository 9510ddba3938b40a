"""The parts of a picture: a section in colour, and the key to its colours."""

from functools import lru_cache

import numpy as np
from PIL import Image

from calderon.views.layers import Key, Layer
from calderon.views.sections import Section
from calderon.views.sheet import Chart, Line, Plot, Sheet, Word


def _enclosed(outline: np.ndarray, width: int, height: int) -> np.ndarray:
    """Which pixels have an odd number of segments, in any order, to their left."""
    (x0, y0), (x1, y1) = outline.transpose(1, 2, 0)
    rows = np.arange(height)[:, None] + 0.5
    row, which = np.nonzero((y0 < rows) != (y1 < rows))
    x = x0[which] + (row + 0.5 - y0[which]) * (x1 - x0)[which] / (y1 - y0)[which]
    crossings = np.zeros((height, width + 1), np.uint8)
    np.add.at(crossings, (row, x.round().clip(0, width).astype(int)), 1)
    return crossings.cumsum(1, np.uint8)[:, :-1] % 2 == 1


class Panel:
    """Draws any layer of any frame on one section, `size` pixels large."""

    def __init__(self, section: Section, size: int, *, labelled: bool = False) -> None:
        self.section, self.chart = section, section.chart(size, labelled=labelled)
        x, y = section.axes
        first, last = self.chart.to_pixels(np.array([[x[0], y[-1]], [x[-1], y[0]]]))
        steps = (np.array([len(x), len(y)]) - 1) / (last - first)
        start = 1.5 - first * steps
        self._map = steps[0], 0, start[0], 0, steps[1], start[1]
        # Dividing by the enlarged mask carries the colours right up to the outline.
        weights = self._enlarged(section.inside)
        inside = _enclosed(self.chart.to_pixels(section.outline), *self.chart.size) & (weights > 0)
        self._weights = np.where(inside, weights, np.float32("nan"))

    def _enlarged(self, image: np.ndarray) -> np.ndarray:
        image = np.where(self.section.inside, image, 0).astype(np.float32)
        source = Image.fromarray(np.pad(image[::-1], 1))
        affine, smooth = Image.Transform.AFFINE, Image.Resampling.BILINEAR
        return np.asarray(source.transform(self.chart.size, affine, self._map, smooth))

    def __call__(self, layer: Layer, frame: int, title: str | None = None) -> Sheet:
        fields = (self._enlarged(self.section.cut(f[frame])) / self._weights for f in layer.fields)
        pixels = layer.key.paint(layer.values(*fields))
        return Sheet.of(Plot(self.chart, layer.title if title is None else title, pixels))


@lru_cache(8)
def legend(key: Key, height: int) -> Sheet:
    """A colour bar, or the list of a key's classes."""
    if not key.classes:
        chart = Chart(
            size=(16, height),
            limits=(0, 1, key.low, key.high),
            yticks=key.ticks,
            ylabel=key.label,
            boxed=True,
            right=True,
        )
        values = np.linspace(key.high, key.low, height)[:, None].repeat(16, 1)
        return Sheet.of(Plot(chart, pixels=key.paint(values)))
    heading, lines = enumerate(key.label.splitlines()), []
    words = [Word(text, 0, -8 - 17 * row, centred=False) for row, text in heading]
    for row, index in enumerate(sorted(range(len(key.classes)), key=lambda i: (i > 4, -i))):
        y = -50 - 22 * row
        lines.append(Line(np.array([[[0, y], [16, y]]]), key.colours[index], 16))
        words.append(Word(key.classes[index], 23, y, centred=False))
    top = (height - 170) / 2
    chart = Chart(
        size=(182, height),
        limits=(0, 182, top - height, top),
        lines=tuple(lines),
        words=tuple(words),
    )
    return Sheet.of(Plot(chart))

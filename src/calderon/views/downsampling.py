"""Fitting a run of any length into a report, by giving up pixels first and then frames."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from calderon.data.image import Image
from calderon.data.write import peek
from calderon.views.layers import layers_of
from calderon.views.selection import MOST_FRAMES, Selection, select

MOST_VALUES = 2**23
"""In all frames and layers together."""

# By dimension: the most frames; and the fewest pixels that a side is thinned to, and the most.
_FRAMES = {2: 2000, 3: 200}
_SIDES = {2: (64, 256), 3: (32, 64)}


def _coarser(images: Image, side: int) -> Image:
    """With at most `side` pixels along any axis, picked evenly from the original's."""
    shape = images.inside.shape
    stride = math.ceil(max(shape) / side)
    rows = [np.linspace(0, n - 1, max(3, math.ceil(n / stride))).round().astype(int) for n in shape]
    chosen: Any = (..., *np.ix_(*rows))
    changes: dict[str, Any] = {n: a[chosen] for n, a in images.per_frame().items() if a.ndim > 2}
    if images.reference_body is not None:
        changes["reference_body"] = images.reference_body[chosen]
    if canvas := images.canvas:
        counts = map(len, rows[::-1])
        axes = (np.linspace(a[0], a[-1], n) for a, n in zip(canvas.axes, counts, strict=True))
        changes["canvas"] = replace(canvas, axes=tuple(axes), inside=canvas.inside[chosen])
    return images.having(**changes)


def _extent(shown: Image, count: int, original: Image) -> str:
    """What a page leaves out of the original images; empty if it holds them whole."""
    now, before = (" × ".join(map(str, image.inside.shape[::-1])) for image in (shown, original))
    kept, made = (0 if i.samples is None else i.samples.shape[1] for i in (shown, original))
    shares = (
        (f"{len(shown):,}", f"{count:,}", "frames"),
        (now, before, "pixels"),
        (kept, made, "draws"),
    )
    cuts = [f"{part} of {whole} {noun}" for part, whole, noun in shares if part != whole]
    text = f"To stay small, this page holds {' and '.join(cuts)}." if cuts else ""
    if len(shown) < count:
        text += " A pixel's curve misses the frames between; the curve of the mean takes in all."
    return text


def for_report(
    parts: Iterable[Image], count: int, compare: Callable[[Image], np.ndarray] | None
) -> tuple[Selection, np.ndarray, str]:
    """Evenly spaced frames, with at most `MOST_VALUES` values.

    Args:
        parts: The consecutive parts of the run.
        count: Its frames.
        compare: Gives further values for each frame kept, from all of its pixels.

    Returns:
        The frames; what `compare` gave for each; and how much of the run that is, in words.
    """
    first, parts = peek(parts)
    few, dimension, shape = count <= MOST_FRAMES, first.dimension, first.inside.shape
    probe = select([first], [0], draws=few, probabilities=few).shown
    layers = sum(map(len, layers_of(probe).values()))
    further = compare(first.take(slice(1))).size if compare else 0

    pixels = max(MOST_VALUES / min(count, _FRAMES[dimension]) - further, 0) / layers
    shrinkage = (pixels / math.prod(shape)) ** (1 / dimension)
    side = int(np.clip(max(shape) * shrinkage, *_SIDES[dimension]))
    fitting = max(1, MOST_VALUES // (layers * _coarser(probe, side).inside.size + further))
    step = math.ceil(count / min(fitting, _FRAMES[dimension]))
    compared: list[np.ndarray] = []

    def reduce(frames: Image) -> Image:
        if compare:
            compared.extend(compare(frames).astype(np.float32))
        return _coarser(frames, side)

    run = select(parts, range(0, count, step), reduce=reduce, draws=few, probabilities=few)
    return run, np.array(compared), _extent(run.shown, count, first)

"""Images as a table for a spreadsheet: one frame's pixels, or a recording's curves."""

import csv
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from calderon.data.image import Image
from calderon.data.write import peek


def as_cell(value: Any) -> Any:
    """What to write for a value, so that a spreadsheet takes no text for a formula.

    Example:
        >>> [as_cell(value) for value in ("=1+1", "ring16", -0.25, float("nan"))]
        ["'=1+1", 'ring16', '-0.25', '']
    """
    if isinstance(value, str):
        like_a_formula = value.lstrip().startswith(tuple("=+-@")) or value.startswith(("\t", "\r"))
        return f"'{value}" if like_a_formula else value
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.7g}"
    return value


def write_columns(path: Path, parts: Iterable[dict[str, Any]]) -> None:
    """Write consecutive parts of named columns, under one header."""
    first, parts = peek(parts)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_cell, first))
        for part in parts:
            cells = (map(as_cell, np.asarray(column).tolist()) for column in part.values())
            writer.writerows(zip(*cells, strict=True))


def _pixels(image: Image) -> dict[str, np.ndarray]:
    places = np.nonzero(image.inside)
    columns = {
        name: axis[own] for name, axis, own in zip("xyz", image.axes, places[::-1], strict=False)
    }
    for name in "conductivity", "change", "labels", "lower", "upper", "susceptivity":
        if (values := getattr(image, name)) is not None:
            columns[name] = values[0][places]
    return columns


def _curves(images: Iterable[Image]) -> Iterator[dict[str, np.ndarray]]:
    start = 0
    for image in images:
        frames, change = start + np.arange(len(image)), image.change[:, image.inside]
        yield {
            "frame": frames,
            **({"time_s": frames / image.frame_rate} if image.frame_rate else {}),
            **({} if image.frequency is None else {"frequency_hz": image.frequency}),
            "mean_change": image.curve,
            "least_change": np.fmin.reduce(change, axis=1),
            "greatest_change": np.fmax.reduce(change, axis=1),
            **{name: getattr(image, name) for name in ("baseline", "misfit", "noise", "model")},
        }
        start += len(image)


def write_csv(images: Iterable[Image], count: int, path: Path) -> None:
    """A row for each pixel inside the body of a lone frame, or else for each frame."""
    write_columns(path, map(_pixels, images) if count == 1 else _curves(images))

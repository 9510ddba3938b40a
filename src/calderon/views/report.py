"""One HTML file that shows images with their evidence, works offline and makes no request."""

import json
import zlib
from base64 import b64encode
from collections.abc import Iterable
from dataclasses import asdict, replace
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from calderon.data.image import Image
from calderon.data.write import peek
from calderon.views import markup
from calderon.views.downsampling import for_report
from calderon.views.evidence import Evidence, evidence_of
from calderon.views.layers import greatest, layers_of
from calderon.views.objects import object_rows
from calderon.views.pictures import png
from calderon.views.scales import Scale
from calderon.views.sections import Section, length_unit, strongest_pixel
from calderon.views.selection import Selection, strengths
from calderon.views.states import STATE_COLOURS
from calderon.views.verdicts import POOR_MISFIT, blank_verdict, fit_verdict

_MISSING = -(2**15)
_SIZE = 400  # The side of a section's SVG drawing.


def _key(scale: Scale) -> dict[str, Any]:
    colormap, norm = scale.colorizer.cmap, scale.colorizer.norm
    palette = colormap(np.arange(colormap.N), bytes=True).view("<u4").ravel()
    ticks = [(norm(tick), scale.tick_label(tick)) for tick in scale.ticks(scale.low, scale.high)]
    return asdict(scale) | {"label": scale.label, "palette": palette, "ticks": ticks}


def _plane(images: Image, normal: int | None, faulty: dict[int, str]) -> dict[str, Any]:
    """Every section across one axis, in the pixels of an SVG drawing."""
    count = 1 if normal is None else len(images.axes[normal])
    sections = [Section(images, normal, index) for index in range(count)]
    (left, right), (_, top) = sections[0].limits(numbered=True)

    def place(points: np.ndarray) -> np.ndarray:
        return ((points - [left, top]) * [_SIZE, -_SIZE] / (right - left)).round(2)

    slices = []
    for section in sections:
        strokes = [(list(map(place, lines)), *style) for lines, *style in section.strokes()]
        numbers = [(number, *place(point)) for number, point in section.numbers.items()]
        for number in faulty.keys() & section.electrodes.keys():
            lines = section.electrodes[number][0]
            strokes.append((list(map(place, lines)), STATE_COLOURS[faulty[number]], 6))
        slices.append({"caption": section.caption, "strokes": strokes, "numbers": numbers})
    ends = place(np.array([axis[[0, -1]] for axis in sections[0].axes]).T)
    sides = [
        (name, *place(point), angle) for name, point, angle in sections[0].sides(numbered=True)
    ]
    return {
        "plane": sections[0].plane,
        "normal": normal,
        "ends": ends,
        "slices": slices,
        "sides": sides,
    }


def _or_none(values: np.ndarray) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]


def _packed(run: Selection, start: int, evidence: Evidence, compared: np.ndarray) -> str:
    """All that the script shows: arrays, then their description in JSON.

    Each is compressed and in base64, in which no text of a user's can pass for markup.
    """
    shown, entries, keys, layers = run.shown, list[bytes](), dict[Scale, int](), []

    def store(values: np.ndarray, levels: int) -> dict[str, float]:
        """As differences of whole multiples of a step, which compress well."""
        step = (greatest(values) or 1) / levels
        whole = np.where(np.isfinite(values), np.rint(values / step), _MISSING).astype("<i2")
        entries.append(np.diff(whole.ravel(), prepend=np.int16(0)).tobytes())
        return {"index": len(entries) - 1, "step": step}

    for kind, group in layers_of(shown).items():
        for title, scale, values in group:
            # Places on the colour bar, from its middle, so that "no change" is stored exactly.
            places = np.ma.filled(scale.colorizer.norm(values.ravel()), np.nan) - 0.5
            stored = store(np.where(shown.inside, places.reshape(values.shape), np.nan), 4000)
            key = keys.setdefault(scale, len(keys))
            layers.append({"kind": kind, "title": title, "key": key, "values": stored})
    times, means = run.curve_points()
    comparison = evidence.comparison
    frames = (shown.take(slice(i, i + 1)) for i in range(len(shown)))
    states = enumerate((state for state, _ in evidence.electrodes), 1)
    faulty = {number: state for number, state in states if state in ("weak", "dead")}
    normals = [None] if shown.dimension == 2 else [2, 1, 0]
    page = {
        "size": _SIZE,
        "axes": [np.round(axis / np.ptp(axis), 6) * np.ptp(axis) for axis in shown.axes],
        "keys": list(map(_key, keys)),
        "layers": layers,
        "planes": [_plane(shown, normal, faulty) for normal in normals],
        "length": length_unit(shown),
        "objects": None if shown.is_chest else list(map(object_rows, frames)),
        "faults": [f"electrode {number} is {state}" for number, state in faulty.items()],
        "explained": [None if np.isnan(m) else bool(m <= POOR_MISFIT) for m in shown.misfit],
        "point": strongest_pixel(shown.take(slice(start, start + 1))),
        "frame": start,
        "captions": list(map(run.caption, range(len(shown)))),
        "times": run.times,
        "timeLabel": run.time_label,
        "pace": run.seconds_per_frame,
        "mean": {
            "times": times,
            "values": _or_none(means),
            "shown": _or_none(100 * run.curve[run.numbers]),
        },
        "data": comparison and vars(comparison) | {"values": store(compared, 30000)},
    }
    entries.append(json.dumps(page, allow_nan=False, default=lambda a: a.tolist()).encode())
    return json.dumps([b64encode(zlib.compress(entry, 3)).decode() for entry in entries])


def _summary(run: Selection) -> str:
    shown, count = run.shown, len(run.curve)
    kind = "Difference" if shown.difference else "Absolute"
    text = f"{kind} image of one frame"
    if count > 1:
        rate = f" at {shown.frame_rate:g} a second" if shown.frame_rate else ""
        text = f"{kind} images of {count:,} frames{rate}"
    if shown.instrument:
        text += f", from the instrument {shown.instrument.name}"
    verdicts = fit_verdict(run.misfits), blank_verdict(np.isnan(run.curve))
    return " ".join(filter(None, [f"{text}.", *verdicts]))


def _electrodes(evidence: Evidence) -> str:
    return "".join(
        f'<li class="{state.replace(" ", "-")}"><b>{number}</b>{state}'
        f"{f'<small>{error:.1%}</small>' if np.isfinite(error) else ''}</li>"
        for number, (state, error) in enumerate(evidence.electrodes, 1)
    )


def _facts(evidence: Evidence, shown: Image) -> list[tuple[str, str]]:
    """Those of `inspect`, less the orders that were ruled out and the notes at the page's top.

    The noise is the one that the images allowed for, which the command reports too.
    """
    noises = shown.noise[np.isfinite(shown.noise)]
    own = {"Noise": f"{np.median(noises):.2%} of the signal"} if len(noises) else {}
    return [
        (label, own.get(label, text))
        for label, text in evidence.facts
        if label != "Less likely" and text not in shown.notes
    ]


def write_report(parts: Iterable[Image], count: int, path: Path) -> None:
    """Write the page for consecutive parts of `count` frames."""
    head, parts = peek(parts)
    evidence = evidence_of(head.origin, compare=not head.is_chest and head.frequency is None)
    absence = "The measurement is not at hand."
    if head.frequency is not None:
        absence = "Each frequency has a calibration of its own. Image one to compare its voltages."
    if head.is_chest:
        absence = "A flat image cannot give the voltages of a solid, moving chest. See the misfit."
    comparison = evidence.comparison
    run, compared, extent = for_report(parts, count, comparison.values if comparison else None)
    start = int(strengths(run.shown).argmax()) if run.is_recording else 0
    one = slice(start, start + 1)
    first = replace(run, shown=run.shown.take(one), numbers=run.numbers[one])
    texts = {
        "summary": _summary(run),
        "comparison": comparison.explanation if comparison else absence,
        "thinned": extent,
    }
    content = Template(markup.page_file("report.html")).substitute(
        {name: escape(text) for name, text in texts.items()},
        notes=markup.items(run.shown.notes),
        picture=markup.picture_address(png(first)),
        electrodes=_electrodes(evidence),
        facts=markup.table(_facts(evidence, run.shown)),
    )
    style, script = markup.page_file("report.css"), markup.page_file("report.js")
    packed = _packed(run, start, evidence, compared)
    path.write_bytes(markup.page(evidence.name, content, style, script, packed))

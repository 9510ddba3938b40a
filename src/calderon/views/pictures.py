"""Whole pictures of reconstructions: stills, a recording's summary, and its animation."""

from collections.abc import Iterator

import numpy as np

from calderon.views.digest import Digest, envelope
from calderon.views.layers import DRAWS, Layer, Layers, greatest
from calderon.views.panels import Panel, legend
from calderon.views.sections import Section, sections, storeys
from calderon.views.sheet import Chart, Line, Plot, Sheet, above, beside, round_ticks, segments

_LARGE, _MEDIUM, _SMALL = 400, 300, 200


def _keyed(layer: Layer, *panels: Sheet) -> Sheet:
    """Panels in a row, and the key to their colours."""
    height = max(panel.plots[0].chart.size[1] for panel in panels)
    return beside(*panels, legend(layer.key, max(height, 170)))


def _headed(heading: str, sheet: Sheet) -> Sheet:
    return Sheet.of(Plot(Chart(size=(sheet.size[0] - 16, 1)), heading)).with_sheet(sheet, 0, 22)


def _title(*words: str) -> str:
    return ", ".join(filter(None, words))


def _row(layer: Layer, panels: list[Panel], frame: int) -> Sheet:
    titles = (_title(layer.title * (p is panels[0]), p.section.caption) for p in panels)
    return _keyed(layer, *(p(layer, frame, t) for p, t in zip(panels, titles, strict=True)))


def _main(layers: Layers, panels: list[Panel], frame: int) -> Sheet:
    """One frame's main layers: side by side in 2D, and a row of slices each in 3D."""
    rows = (_row(layer, panels, frame) for layer in layers.main)
    return beside(*rows) if len(panels) == 1 else above(*rows)


def _draws(layers: Layers, section: Section, of: str = "") -> Sheet:
    if not layers.draws:
        return Sheet()
    panel = Panel(section, _SMALL)
    return beside(*(panel(draw, 0, _title(draw.title, of)) for draw in layers.draws))


def _flat(layers: Layers, section: Section) -> Sheet:
    (estimate, *others), large = layers.main, Panel(section, _LARGE, labelled=True)
    shown = [large(layer, 0) for layer in (*layers.truth, estimate)]
    if layers.ends and not layers.truth:
        small = Panel(section, (_LARGE - 28) // 2 + 14)
        shown.append(above(*(small(end, 0) for end in layers.ends)))
    rest = (_keyed(layer, large(layer, 0)) for layer in others)
    return above(beside(_keyed(estimate, *shown), *rest), _draws(layers, section))


def _volume(layers: Layers, cuts: list[Section]) -> Sheet:
    levels = [Panel(cut, 165) for cut in storeys(cuts[0].images, DRAWS)]
    return above(
        _main(layers, [Panel(cut, _MEDIUM, labelled=True) for cut in cuts], 0),
        beside(*(level(layers.main[0], 0, level.section.caption) for level in levels)),
        _draws(layers, cuts[0], cuts[0].caption),
    )


def _several(digest: Digest, layers: Layers) -> Sheet:
    """A column for each frame; for volumes a row, cut through the frame's own strongest point."""
    shown, rows = digest.shown, []
    frames, of = range(len(shown)), f"frame {digest.numbers[0]}"
    if shown.dimension == 3:
        for frame in frames:
            panels = [Panel(cut, _SMALL) for cut in sections(shown.take(np.array([frame])))]
            row = beside(*(_row(layer, panels, frame) for layer in layers.main))
            rows.append(_headed(digest.caption(frame), row))
        return above(*rows)
    panel = Panel(section := Section(shown), _LARGE if len(shown) == 2 else _MEDIUM)
    for some in (frames,) if len(shown) <= 4 else (frames[:3], frames[3:]):
        for layer in layers.main:
            titles = (digest.caption(f) if layer is layers.main[0] else layer.title for f in some)
            rows.append(_keyed(layer, *(panel(layer, *p) for p in zip(some, titles, strict=True))))
    return above(*rows, _draws(layers, section, of))


def _curve(digest: Digest, size: tuple[int, int]) -> Chart:
    rate = digest.shown.frame_rate
    points = envelope(digest.curve) * [1 / (rate or 1), 100]
    end, values = max(len(digest.curve) - 1, 1) / (rate or 1), np.nan_to_num(points[:, 1])
    margin = 0.05 * np.ptp(values) + 1e-3 * greatest(values) + 1e-3
    low, high = values.min() - margin, values.max() + margin
    return Chart(
        size=size,
        limits=(0, end, low, high),
        lines=(Line(segments(points), "#2a71b2", 1.4),),
        xticks=round_ticks(0, end, 10 if rate else min(10, int(end))),
        yticks=round_ticks(low, high, 5),
        xlabel="Time (s)" if rate else "Frame",
        ylabel="Mean change (%)",
        boxed=True,
    )


def animation(digest: Digest, size: int = _MEDIUM) -> Iterator[Sheet]:
    """Each frame shown, with the global curve with that frame marked."""
    shown, curve = digest.shown, None
    layers, cuts = Layers.of(shown), sections(shown)
    panels = [
        Panel(cut, size if len(cuts) == 1 else _MEDIUM, labelled=size > _MEDIUM) for cut in cuts
    ]
    alone = len(panels) == len(layers.main) == 1
    for frame, number in enumerate(digest.numbers):
        main = _main(layers, panels, frame)
        curve = curve or _curve(digest, (480, size) if alone else (main.size[0] - 110, 150))
        timeline = Sheet.of(Plot(curve, cursor=number / (shown.frame_rate or 1)))
        draws = _draws(layers, cuts[0], cuts[0].caption)
        whole = above(beside(main, timeline), draws) if alone else above(main, draws, timeline)
        yield _headed(digest.caption(frame), whole)


def pace(digest: Digest) -> float:
    """Seconds for each frame shown: the recording's own, where that is known and can be watched."""
    rate = digest.shown.frame_rate
    return float(np.clip(len(digest.curve) / len(digest.shown) / rate, 0.03, 0.3)) if rate else 0.2


def still(digest: Digest, truth: np.ndarray | None = None) -> Sheet:
    """The frames of a digest, or a recording's frame with its curve.

    Args:
        digest: The frames.
        truth: Of a lone 2D frame, to draw beside it on one colour scale.
    """
    if digest.is_recording:
        return next(animation(digest, _LARGE))
    layers = Layers.of(digest.shown, truth)
    if len(digest.shown) > 1:
        return _several(digest, layers)
    cuts = sections(digest.shown)
    sheet = _flat(layers, cuts[0]) if len(cuts) == 1 else _volume(layers, cuts)
    return _headed(digest.caption(0), sheet)

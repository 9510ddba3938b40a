"""Which panels a figure has, for one frame, several, a volume or a recording."""

import textwrap

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from calderon.data.image import Image
from calderon.geometry.belt import direction
from calderon.views.layers import Layer, Layers, layers_of
from calderon.views.layout import LARGE, LETTERS_PER_INCH, MEDIUM, SMALL, Layout
from calderon.views.panels import Panel
from calderon.views.sections import Section, level_sections, main_sections
from calderon.views.selection import Selection

_LEVELS = 6


def slices(layer: Layer, sections: list[Section], frame: int = 0) -> list[Panel]:
    """A layer on each section. The first title names the layer, and each names its slice."""
    first, *others = (Panel(layer, section, section.caption, frame) for section in sections)
    return [first._replace(title=", ".join(filter(None, [layer.title, first.title]))), *others]


def belt_caption(images: Image) -> str:
    """What the sides of a chest rest on; empty for other bodies."""
    if not images.is_chest:
        return ""
    if images.instrument is None:
        return "Sides as the monitor has them, unless mirrored or turned"
    return f"Sides assume {direction(images.instrument)}"


def add_belt(layout: Layout, images: Image) -> None:
    if caption := belt_caption(images):
        layout.add_heading(caption)


def add_curve(layout: Layout, selection: Selection) -> Line2D:
    """Draw the mean change through the run. Returns the line that marks the frame shown."""
    axes = layout.add_wide_axes()
    axes.plot(*selection.curve_points(), color="#2a71b2", linewidth=1)
    axes.set(xlabel=selection.time_label, ylabel="Mean change (%)", xmargin=0)
    axes.locator_params("x", integer=not selection.shown.frame_rate)
    return axes.axvline(selection.times[0], color="#222222", linewidth=1, clip_on=False)


def _add_lone_frame(layout: Layout, layers: Layers, selection: Selection) -> None:
    (estimate, *others), sections = layers["main"], main_sections(selection.shown)
    flat, detailed = len(sections) == 1, not selection.is_recording
    size = LARGE if flat else MEDIUM
    truth, ends = ([Panel(a, sections[0], a.title) for a in layers[k]] for k in ("truth", "ends"))
    stacked = ends if flat and detailed and not truth else []
    layout.add_heading(selection.caption(0))
    layout.add_group(truth + slices(estimate, sections), size, labelled=True, stacked=stacked)
    for layer in others:
        layout.add_group(slices(layer, sections), size, labelled=True)
    if detailed and not flat:
        levels = level_sections(selection.shown, _LEVELS)
        layout.add_group([Panel(estimate, cut, cut.caption) for cut in levels], SMALL, keyed=False)
    _add_draws(layout, layers, sections[0], sections[0].caption)


def _add_draws(layout: Layout, layers: Layers, section: Section, subtitle: str) -> None:
    panels = [Panel(draw, section, f"{draw.title}\n{subtitle}".strip()) for draw in layers["draws"]]
    if panels:
        layout.add_group(panels, SMALL, keyed=False)


def _add_images(layout: Layout, layers: Layers, selection: Selection) -> None:
    """A column for each frame and a row for each layer; twice over for more than four frames."""
    frames, section = range(len(selection.shown)), Section(selection.shown)
    size = LARGE if len(frames) == 2 else MEDIUM
    captions = [textwrap.fill(selection.caption(f), int(LETTERS_PER_INCH * size)) for f in frames]
    for some in [frames] if len(frames) <= 4 else [frames[:3], frames[3:]]:
        for layer in layers["main"]:
            titles = captions if layer is layers["main"][0] else [layer.title] * len(frames)
            layout.new_line()
            layout.add_group([Panel(layer, section, titles[f], f) for f in some], size)
    _add_draws(layout, layers, section, f"frame {selection.numbers[0]}")


def _add_volumes(layout: Layout, layers: Layers, selection: Selection) -> None:
    """A row for each frame, cut through the frame's own strongest point."""
    for frame in range(len(selection.shown)):
        sections = main_sections(selection.shown.take(slice(frame, frame + 1)))
        layout.add_heading(selection.caption(frame))
        for layer in layers["main"]:
            layout.add_group(slices(layer, sections, frame), SMALL)


def figure_of(
    selection: Selection, figure: Figure | None = None, truth: np.ndarray | None = None
) -> Figure:
    """The still picture of some frames.

    Args:
        selection: The frames.
        figure: An empty one to draw on.
        truth: Of a lone 2D frame, to draw beside it on one colour scale.
    """
    shown, layout = selection.shown, Layout(figure)
    add_several = _add_images if shown.dimension == 2 else _add_volumes
    add = _add_lone_frame if len(shown) == 1 else add_several
    add_belt(layout, shown)
    add(layout, layers_of(shown, truth), selection)
    if selection.is_recording:
        add_curve(layout, selection)
    return layout.finish()

"""The picture and the page of a chest's ventilation."""

from pathlib import Path
from string import Template

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calderon.ventilation.result import Ventilation
from calderon.ventilation.titration import Titration
from calderon.views import markup
from calderon.views.figures import add_belt
from calderon.views.layers import Layer, greatest
from calderon.views.layout import LARGE, LETTERS_PER_INCH, MEDIUM, Layout
from calderon.views.panels import Panel
from calderon.views.pictures import png_of
from calderon.views.scales import BLUE_RED, PURPLE_GREEN, Scale
from calderon.views.sections import Section
from calderon.views.selection import thinned
from calderon.views.verdicts import maker

_BLUE, _RED, _INK = "#2a71b2", "#bb2d35", "#222222"
_MOST_IN_A_ROW = 4
_MOST_MARKED = 300  # More breaths than this would hide the curve under their marks.
_MOST_LISTED = 2000


def _shortened(name: str, letters: int) -> str:
    return name if len(name) <= letters else f"…{name[1 - letters :]}"


def _add_images(layout: Layout, found: Ventilation) -> None:
    """The mean breaths on one scale, and the mean heartbeats on another."""
    count, section = len(found.names), Section(found.body)
    size, most = LARGE if count == 1 else MEDIUM, greatest(found.tidal)
    letters = int(LETTERS_PER_INCH * size)
    names = [_shortened(name, letters) for name in found.names]
    air = Scale("Air that enters", BLUE_RED[::-1], -most, most, unit=found.unit)
    breaths, beats = [], []
    for number, name in enumerate(names):
        rate = f"{found.rate[number]:.1f}/min" if np.isfinite(found.rate[number]) else "no rate"
        peep = f", PEEP {found.titration.peep[number]:g}" if found.titration else ""
        shares = f"right {found.right[number]:.0f}%, left {found.left[number]:.0f}%"
        title = f"{name}\nMean breath, {rate}{peep}\n{shares}"
        breaths.append(Panel(Layer("", air, found.tidal), section, title, number))
    most = greatest(found.pulsatility) or 1
    pulse = Scale("In step with the strongest pulse", PURPLE_GREEN, -most, most, unit=found.unit)
    for number in np.flatnonzero(np.isfinite(found.heart_rate)).tolist():
        title = f"{names[number]}\nPulsatility\nheart {found.heart_rate[number]:.0f}/min"
        beats.append(Panel(Layer("", pulse, found.pulsatility), section, title, number))
    in_a_row = -(-count // -(-count // _MOST_IN_A_ROW))
    for panels in breaths, beats:
        for start in range(0, len(panels), in_a_row):
            if count > 1:
                layout.new_line()
            layout.add_group(panels[start : start + in_a_row], size)


def _draw_curves(axes: Axes, found: Ventilation) -> None:
    """The recordings one after another, each with the starts and peaks of its breaths."""
    begin, table = 0.0, found.breaths
    for number, (times, air, pulse) in enumerate(found.curves):
        for values, colour, width in (air + pulse, "#bbbbbb", 0.8), (air, _BLUE, 1):
            frames, points = thinned(values)
            axes.plot(begin + frames * times[1], points, color=colour, linewidth=width)
        if len(table["file"]) <= _MOST_MARKED:
            marks = np.r_[table["start"], table["peak"]][np.tile(table["file"] == number, 2)]
            axes.plot(begin + marks, np.interp(marks, times, air), ".", color=_INK, markersize=3)
        if number:
            axes.axvline(begin, color=_INK, linewidth=0.5)
        begin += times[-1]
    label = "Time (s)" + ", one recording after another" * (len(found.curves) > 1)
    label += "; grey is with the heartbeat" * bool(np.isfinite(found.heart_rate).any())
    axes.set(xlabel=label, ylabel=f"Air ({found.unit})", xmargin=0)


def _draw_titration(axes: Axes, titration: Titration) -> None:
    levels, *means = titration.curves()
    kinds = (
        ("Collapse", titration.collapse, _BLUE),
        ("Overdistension", titration.overdistension, _RED),
    )
    for (name, values, colour), mean in zip(kinds, means, strict=True):
        axes.plot(levels, mean, color=colour, label=name)
        axes.plot(titration.peep, values, "o", color=colour, markersize=4)
    axes.axvline(titration.crossing, color=_INK, linewidth=0.5)
    axes.set(xlabel=f"PEEP; the curves cross at {titration.crossing:.1f}", ylabel="Lost (%)")
    axes.legend(frameon=False, ncols=2)


def figure_of(found: Ventilation, figure: Figure | None = None) -> Figure:
    """See `Ventilation.plot`."""
    layout = Layout(figure)
    layout.add_heading(f"Ventilation, drawn by {maker(found.body.model[0])}")
    add_belt(layout, found.body)
    _add_images(layout, found)
    _draw_curves(layout.add_wide_axes(), found)
    if found.titration:
        _draw_titration(layout.add_wide_axes(), found.titration)
    return layout.finish()


def png(found: Ventilation) -> bytes:
    return png_of(figure_of(found))


def write_png(found: Ventilation, path: Path) -> None:
    path.write_bytes(png(found))


def _breath_rows(found: Ventilation, step: int) -> list[list[str]]:
    columns = {name: values[::step] for name, values in found.columns().items()}
    texts = {"file": [found.names[number] for number in columns.pop("file")]}
    for name, values in columns.items():
        digits = 2 if name in ("start", "peak", "end", "variation", "level", "inhomogeneity") else 1
        texts[name.replace("_", " ")] = [f"{v:z.{digits}f}".replace("nan", "–") for v in values]
    return [list(texts), *map(list, zip(*texts.values(), strict=True))]


def write_page(found: Ventilation, path: Path) -> None:
    """One file without scripts, which works offline and makes no request."""
    count = len(found.breaths["file"])
    step = -(-count // _MOST_LISTED)
    others = len(found.names) - 1
    content = Template(markup.page_file("lungs.html")).substitute(
        summary=markup.grid(found.summary()),
        picture=markup.picture(png(found), "The mean breath and heartbeat, and the curve of air"),
        notes=markup.items(found.notes),
        listed=f"All {count:,}." if step == 1 else f"One in {step} of {count:,}; a .csv has all.",
        breaths=markup.grid(_breath_rows(found, step)),
    )
    style = markup.page_file("report.css") + markup.page_file("lungs.css")
    name = found.names[0] + f" and {others} more" * bool(others)
    path.write_bytes(markup.page(name, content, style))

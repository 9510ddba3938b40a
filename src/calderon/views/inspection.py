"""Pictures of a measurement itself: its fit to the protocol, its reciprocity, its electrodes."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from calderon.data.image import Image
from calderon.data.measurement import is_of_a_ball
from calderon.geometry.harmonics import degree_of, degrees
from calderon.geometry.raster import canvas_of
from calderon.quality.diagnosis import NtdDiagnosis, RingDiagnosis
from calderon.quality.inspection import Inspection
from calderon.quality.likeness import typical_size
from calderon.views import markup
from calderon.views.panels import draw_lines
from calderon.views.sections import Section
from calderon.views.states import STATE_COLOURS, electrode_states

_SHOWN_VALUES = 260


def _figure(title: str, height: float) -> Figure:
    figure = Figure(figsize=(12, height), layout="constrained")
    lines = (textwrap.fill(line, 130) for line in title.splitlines())
    figure.suptitle("\n".join(lines), parse_math=False, fontsize=11)
    return figure


def _unavailable(axes: Axes, why: str) -> None:
    axes.text(0.5, 0.5, why, ha="center", va="center", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def _values(axes: Axes, found: RingDiagnosis, unit: str) -> None:
    template, frame = found.template, found.template.levelled(found.frame)
    scale = template.size(np.where(found.left_out, np.nan, frame))
    scale = scale if scale > 0 else (typical_size(frame) / typical_size(template.model))[0]
    numbers = np.arange(1, len(frame) + 1)[:_SHOWN_VALUES]
    frame, left_out = frame[: len(numbers)], found.left_out[: len(numbers)]
    axes.plot(
        numbers, scale * template.model[: len(numbers)], c="#999999", label="homogeneous body"
    )
    kept = np.where(left_out, np.nan, frame)
    axes.plot(numbers, kept, ".", c=STATE_COLOURS["sound"], ms=4, label="measured")
    if left_out.any():
        # At the edge if need be, since a wild value would flatten all others.
        wild = frame[left_out].clip(*axes.get_ylim())
        axes.plot(numbers[left_out], wild, "x", c=STATE_COLOURS["dead"], label="left out")
    axes.set(
        title="First frame" + f", up to value {len(numbers)}" * (len(numbers) < len(found.frame)),
        xlabel="value",
        ylabel=f"voltage ({unit})",
    )
    axes.legend(loc="upper right", ncols=3, framealpha=0.9)
    axes.margins(x=0.005, y=0.25)


def _ring(axes: Axes, found: RingDiagnosis) -> None:
    """The electrodes on the body's outline; those of a solid are set in one ring."""
    instrument, states = found.instrument, electrode_states(found)
    canvas = canvas_of(instrument, 64) if instrument.dimension == 2 else None
    body = np.ones(canvas.inside.shape if canvas else (64, 64))
    section = Section(Image(body, canvas=canvas, instrument=instrument))
    draw_lines(axes, section.outline, "#999999", 1)
    for (number, (lines, _)), state in zip(section.electrodes.items(), states, strict=True):
        draw_lines(axes, lines, STATE_COLOURS[state], 5)
        if number in section.numbers or state not in ("sound", "not tested"):
            x, y = section.beside(lines)
            axes.text(x, y, str(number), ha="center", va="center", fontsize=8)
    handles = [
        Patch(color=STATE_COLOURS[state], label=state) for state in STATE_COLOURS if state in states
    ]
    axes.legend(handles=handles, loc="center", frameon=False)
    title = "Electrodes" + ", in order of number" * (found.instrument.dimension == 3)
    xlim, ylim = section.limits(numbered=True)
    axes.set(title=title, xlim=xlim, ylim=ylim, aspect=1)
    axes.set_axis_off()


def _reciprocity(axes: Axes, found: RingDiagnosis, unit: str) -> None:
    if found.reciprocity is None:
        axes.set_title("Reciprocity")
        return _unavailable(axes, "no reciprocal pairs")
    axes.ticklabel_format(scilimits=(-2, 3))
    axes.axline((0, 0), slope=1, c="#999999", lw=1)
    axes.plot(*found.reciprocity.pairs, ".", c=STATE_COLOURS["sound"], ms=3)
    axes.set(
        title=f"Reciprocity: error {found.reciprocity.error:.1%}",
        xlabel=f"voltage ({unit})",
        ylabel="with current and meter swapped",
    )


def _errors(axes: Axes, found: RingDiagnosis, unit: str) -> None:
    axes.set_title("Reciprocity error by electrode")
    if found.errors is None:
        return _unavailable(axes, "no electrode has pairs of its own")
    states = ["weak" if index in found.weak else "sound" for index in range(len(found.errors))]
    numbers = np.arange(1, len(states) + 1)
    axes.bar(numbers, np.nan_to_num(found.errors), color=[STATE_COLOURS[state] for state in states])
    axes.set(xlabel="electrode", ylabel=f"median ({unit})", xticks=numbers[:: -(-len(states) // 8)])


def ring_figure(found: RingDiagnosis, title: str) -> Figure:
    """The first frame beside the disk's, the ring, reciprocity and any time curve."""
    long = len(found.data) > 1
    figure = _figure(title, 9 if long else 7)
    rows = [["values"] * 3, ["ring", "pairs", "errors"]] + [["curve"] * 3] * long
    axes = figure.subplot_mosaic(rows, height_ratios=[1, 1.15, 0.6][: len(rows)])  # type: ignore[arg-type]
    unit = "V" if found.instrument.calibrated else "file's unit"
    _values(axes["values"], found, unit)
    _ring(axes["ring"], found)
    _reciprocity(axes["pairs"], found, unit)
    _errors(axes["errors"], found, unit)
    if long:
        (numbers, sizes), rate = found.curve, found.data.frame_rate
        axes["curve"].plot(numbers / (rate or 1), sizes, c=STATE_COLOURS["sound"])
        axes["curve"].set(xlabel="time (s)" if rate else "frame", ylabel=f"mean size ({unit})")
    return figure


def ntd_figure(found: NtdDiagnosis, title: str) -> Figure:
    """The first matrix's entries, and its diagonal beside the homogeneous disk's."""
    figure = _figure(title, 5)
    entries, diagonal = figure.subplots(1, 2)
    sizes, n_modes = np.abs(found.first), len(found.first) // 2
    top = sizes.max() or 1.0
    image = entries.imshow(sizes.clip(1e-6 * top), norm=LogNorm(1e-6 * top, top))
    figure.colorbar(image, label="|R| (Ω)")
    if is_of_a_ball(found.first):
        order, body, symbol = degrees(degree_of(len(sizes))), "ball", "l"
        entries.set(xlabel="harmonic, by degree and then order")
        diagonal.plot(order, order * found.first.diagonal(), ".")
    else:
        order, body, symbol = np.arange(1, n_modes + 1), "disk", "j"
        middles = [n_modes / 2, 1.5 * n_modes]
        names = [f"{f} θ … {f} {n_modes}θ" for f in ("cos", "sin")]
        entries.set_xticks(middles, names)
        entries.set_yticks(middles, names, rotation=90, va="center")
        for values, f in zip(found.first.diagonal().reshape(2, -1), ("cos", "sin"), strict=True):
            diagonal.semilogx(order, order * values, ".-", label=f"{f} jθ")
        diagonal.legend()
    entries.set_title("First NtD matrix")
    title = f"Diagonal: flat for a homogeneous {body}"
    diagonal.set(title=title, xlabel=symbol, ylabel=f"{symbol} × R (Ω)")
    return figure


def plot(inspection: Inspection) -> Figure:
    found, name = inspection.diagnosis, Path(inspection.source).name
    if isinstance(found, NtdDiagnosis):
        return ntd_figure(found, name)
    verdict = found.problem or f"{found.instrument.name}: fits {found.fits[0]}"
    return ring_figure(found, f"{name}\n{verdict}")


def as_html(inspection: Inspection) -> str:
    picture = markup.picture(inspection._repr_png_(), inspection.source)
    return markup.table(inspection.lines()) + picture

"""Pictures of a measurement itself: its fit to the protocol, its reciprocity, its electrodes."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch, Wedge

from calderon.inverse.diagnosis import NtdDiagnosis, RingDiagnosis
from calderon.inverse.likeness import typical_size

_SHOWN_VALUES = 260
_COLOURS = {"sound": "#0072b2", "weak": "#e69f00", "dead": "#d55e00", "no values": "#999999"}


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
        numbers, scale * template.model[: len(numbers)], c="#999999", label="homogeneous disk"
    )
    axes.plot(numbers, frame, ".", c=_COLOURS["sound"], ms=4, label="measured")
    if left_out.any():
        axes.plot(numbers[left_out], frame[left_out], "x", c=_COLOURS["dead"], label="left out")
    axes.set(
        title=f"First frame, {len(numbers)} of {len(found.frame)} values",
        xlabel="value",
        ylabel=f"voltage ({unit})",
    )
    axes.legend(loc="upper right", ncols=3, framealpha=0.9)
    axes.margins(x=0.005, y=0.25)


def _ring(axes: Axes, found: RingDiagnosis) -> None:
    electrodes = found.instrument.electrodes
    states = ["sound"] * electrodes.count
    for state, members in ("weak", found.weak), ("dead", found.dead), ("no values", found.absent):
        for member in members:
            states[member] = state
    axes.add_patch(Circle((0, 0), 1, fill=False, color="#999999"))
    for index, (centre, width) in enumerate(
        zip(electrodes.centres, electrodes.widths, strict=True)
    ):
        start, end = np.degrees([centre - width / 2, centre + width / 2])
        axes.add_patch(Wedge((0, 0), 1.07, start, end, width=0.14, color=_COLOURS[states[index]]))
        if index % -(-electrodes.count // 32) == 0 or states[index] != "sound":
            place = 1.2 * np.cos(centre), 1.2 * np.sin(centre)
            axes.text(*place, str(index + 1), ha="center", va="center", fontsize=8)
    handles = [Patch(color=_COLOURS[state], label=state) for state in _COLOURS if state in states]
    axes.legend(handles=handles, loc="center", frameon=False)
    axes.set(title="Electrodes", xlim=(-1.3, 1.3), ylim=(-1.3, 1.3), aspect=1)
    axes.set_axis_off()


def _reciprocity(axes: Axes, found: RingDiagnosis, unit: str) -> None:
    if found.reciprocity is None:
        axes.set_title("Reciprocity")
        return _unavailable(axes, "no reciprocal pairs")
    axes.axline((0, 0), slope=1, c="#999999", lw=1)
    axes.plot(*found.reciprocity.pairs, ".", c=_COLOURS["sound"], ms=3)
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
    axes.bar(numbers, np.nan_to_num(found.errors), color=[_COLOURS[state] for state in states])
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
        axes["curve"].plot(numbers / (rate or 1), sizes, c=_COLOURS["sound"])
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
    middles, names = (
        [n_modes / 2, 1.5 * n_modes],
        [f"{f} θ … {f} {n_modes}θ" for f in ("cos", "sin")],
    )
    entries.set_xticks(middles, names)
    entries.set_yticks(middles, names, rotation=90, va="center")
    entries.set_title("First NtD matrix")
    j = np.arange(1, n_modes + 1)
    for values, label in zip(
        found.first.diagonal().reshape(2, -1), ("cos jθ", "sin jθ"), strict=True
    ):
        diagonal.semilogx(j, j * values, ".-", label=label)
    diagonal.set(title="Diagonal: flat for a homogeneous disk", xlabel="j", ylabel="j × R (Ω)")
    diagonal.legend()
    return figure

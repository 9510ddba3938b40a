"""One image of the body on matplotlib axes, and the key to its colours."""

from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter

from calderon.views.layers import Layer
from calderon.views.scales import RoundTicks, Scale
from calderon.views.sections import Section, length_unit

_COARSE = 128  # An image with fewer pixels along a side is smoothed, as its pixels would show.
_CLASS_ORDER = 4, 3, 2, 1, 0, 5  # As on the colour bar, with the unknown last.


class Panel(NamedTuple):
    """One frame of a layer on a section."""

    layer: Layer
    section: Section
    title: str
    frame: int = 0

    def draw(self, axes: Axes, *, numbered: bool = True, labelled: bool = True) -> AxesImage:
        """Draw the image in the body's coordinates, with the outline and the electrodes.

        Args:
            axes: To draw on.
            numbered: Whether to number the electrodes.
            labelled: Whether to show the axes themselves.
        """
        section, scale = self.section, self.layer.scale
        (x, y), (xlim, ylim) = section.axes, section.limits(numbered=numbered)
        dx, dy = (x[1] - x[0]) / 2, (y[1] - y[0]) / 2
        coarse, bar = max(len(x), len(y)) < _COARSE, scale.colorizer.colorbar
        image = axes.imshow(
            section.cut(self.layer.values[self.frame]),
            colorizer=scale.colorizer,
            alpha=section.inside.astype("float32"),
            extent=(x[0] - dx, x[-1] + dx, y[0] - dy, y[-1] + dy),
            origin="lower",
            aspect="equal",
            # Blending values is faster, but would move a coarse edge and mix classes into others.
            interpolation="nearest" if scale.classes and not coarse else "bilinear",
            interpolation_stage="rgba" if coarse else "data",
        )
        image.colorbar = bar  # A new image makes the shared scale forget it.
        for stroke in section.strokes():
            draw_lines(axes, *stroke)
        for number, place in section.numbers.items() if numbered else ():
            axes.text(place[0], place[1], str(number), ha="center", va="center", size=8)
        for name, (across, up), angle in section.sides(numbered=numbered):
            font: Any = {"size": 9 if numbered else 7, "style": "italic"}
            axes.text(across, up, name, ha="center", va="center", rotation=angle, **font)
        axes.set(xlim=xlim, ylim=ylim)
        axes.set_title(self.title, size="medium", y=1, parse_math=False)
        if labelled:
            canvas, unit = section.images.canvas, " / radius"
            if canvas and (canvas.unit or length_unit(section.images)[0] != "radii"):
                unit = canvas.unit and f" ({canvas.unit})"
            axes.set_xlabel("xyz"[section.plane[0]] + unit, parse_math=False)
            axes.set_ylabel("xyz"[section.plane[1]] + unit, parse_math=False)
            axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        else:
            axes.set_axis_off()
        return image


def draw_lines(axes: Axes, lines: Any, colour: str, width: float) -> None:
    """As one path, which has no seams where the lines meet."""
    path = Path.make_compound_path(*map(Path, lines))
    axes.add_artist(PathPatch(path, fill=False, color=colour, linewidth=width, snap=False))


def draw_colour_bar(image: AxesImage, scale: Scale, **place: Any) -> None:
    """Label an image's colours; `place` is `ax` or `cax`, as for `Figure.colorbar`."""
    labels = FuncFormatter(lambda value, _: scale.tick_label(value))
    bar = image.axes.figure.colorbar(image, ticks=RoundTicks(scale), format=labels, **place)
    bar.minorticks_off()
    bar.set_label(scale.label, parse_math=False)


def draw_legend(axes: Axes, scale: Scale) -> None:
    """Name the colours of a scale of classes, to the right of the axes."""
    handles = [Patch(color=scale.colours[i], label=scale.classes[i]) for i in _CLASS_ORDER]
    style = {"alignment": "left", "handlelength": 1, "frameon": False}
    axes.legend(
        handles=handles, title=scale.label, loc="center left", bbox_to_anchor=(1, 0.5), **style
    )

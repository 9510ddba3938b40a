"""One conductivity image on axes, with its electrodes and its colour bar."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Circle

from calderon.data.image import Frameset
from calderon.geometry.instrument import Electrodes

_EMPTY_RANGE = 0.3  # So that an empty tank looks empty.


@dataclass(frozen=True, kw_only=True)
class Scale:
    """Colours by log conductivity: white at `centre`, blue below and red above.

    Attributes:
        reach: The greatest |log(conductivity / centre)| shown.
        unit: Of the conductivity; None to label the bar with the change in percent.
    """

    centre: float
    reach: float
    unit: str | None

    @classmethod
    def of(cls, images: Frameset, *others: np.ndarray) -> "Scale":
        centre = float(np.median(images.baseline))
        ends = [
            end(image) for image in (images.conductivity, *others) for end in (np.nanmin, np.nanmax)
        ]
        least = 0.01 if (images.labels > 0).mean() > 0.005 else _EMPTY_RANGE
        reach = max(float(np.abs(np.log(np.divide(ends, centre))).max()), least)
        relative = images.instrument and images.difference and not images.instrument.calibrated
        return cls(centre=centre, reach=reach, unit=None if relative else images.unit)

    def colours(self, conductivity: np.ndarray) -> np.ndarray:
        return np.log(conductivity / self.centre)


def _draw_electrodes(axes: Axes, electrodes: Electrodes) -> None:
    angles = electrodes.centres[:, None] + np.outer(electrodes.widths, np.linspace(-0.5, 0.5, 5))
    arcs = 1.015 * np.stack([np.cos(angles), np.sin(angles)], -1)
    axes.add_collection(LineCollection(list(arcs), colors="black", linewidths=3))
    for index in range(0, electrodes.count, -(-electrodes.count // 32)):
        place = 1.11 * np.exp(1j * electrodes.centres[index])
        axes.text(place.real, place.imag, str(index + 1), ha="center", va="center", fontsize=8)


def draw_image(
    axes: Axes, conductivity: np.ndarray, scale: Scale, title: str, electrodes: Electrodes | None
) -> AxesImage:
    edge = 1 + 1 / (len(conductivity) - 1)
    image = axes.imshow(
        scale.colours(conductivity),
        cmap="RdBu_r",
        vmin=-scale.reach,
        vmax=scale.reach,
        origin="lower",
        extent=(-edge, edge, -edge, edge),
    )
    rim = Circle((0, 0), 1, fill=False, edgecolor="0.3", linewidth=0.8)
    image.set_clip_path(axes.add_patch(rim))
    if electrodes:
        _draw_electrodes(axes, electrodes)
    limit, ticks = 1.2 if electrodes else 1.05, [-1, -0.5, 0, 0.5, 1]
    axes.set(xlim=(-limit, limit), ylim=(-limit, limit), xticks=ticks, yticks=ticks)
    axes.set(xlabel="x / radius", ylabel="y / radius")
    axes.set_title(title, fontsize=10, parse_math=False)
    return image


def draw_bar(figure: Figure, image: AxesImage, panels: list[Axes], scale: Scale) -> None:
    ticks = np.linspace(-scale.reach, scale.reach, 7)
    if scale.unit is None:
        label, values = "Change of conductivity (%)", 100 * np.expm1(ticks)
    elif scale.unit.startswith("S") and scale.centre < 0.1:
        label, values = f"Conductivity (m{scale.unit})", 1000 * scale.centre * np.exp(ticks)
    else:
        label, values = f"Conductivity ({scale.unit})", scale.centre * np.exp(ticks)
    bar = figure.colorbar(image, ax=panels, label=label, shrink=0.9)
    bar.set_ticks(ticks.tolist(), labels=[f"{float(f'{value:.3g}'):g}" for value in values])

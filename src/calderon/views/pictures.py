"""Whole pictures of reconstructions: stills, a recording's summary, and its animation."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from PIL import Image

from calderon.data.image import Frameset
from calderon.runtime.files import PathLike, atomic
from calderon.views.digest import Digest
from calderon.views.panels import Scale, draw_bar, draw_image


def _title(digest: Digest, index: int) -> str:
    shown, count = digest.shown, len(digest.curve)
    words = [f"frame {digest.numbers[index]} of {count}"] * (count > 1)
    words.append(f"model {shown.model[index]}")
    if np.isfinite(shown.misfit[index]):
        words.append(f"misfit {shown.misfit[index]:.2f}")
    return ", ".join(words)


def _panels(
    images: list[np.ndarray], titles: list[str], scale: Scale, like: Frameset, figure: Figure | None
) -> Figure:
    columns = 2 if len(images) == 4 else min(len(images), 3)
    rows = -(-len(images) // columns)
    figure = figure or Figure()
    figure.set_size_inches(4.6 * columns + 1.2, 4.7 * rows)
    figure.set_layout_engine("constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(len(images))]
    electrodes = like.instrument.electrodes if like.instrument else None
    for axes, image, title in zip(panels, images, titles, strict=True):
        drawn = draw_image(axes, image, scale, title, electrodes)
    draw_bar(figure, drawn, panels, scale)
    return figure


def _times(digest: Digest) -> np.ndarray:
    return np.arange(len(digest.curve)) / (digest.shown.frame_rate or 1)


def _timeline(digest: Digest, figure: Figure) -> tuple[Axes, AxesImage, Line2D]:
    """The first frame shown, beside the global curve with that frame marked."""
    shown, scale, times = digest.shown, Scale.of(digest.shown), _times(digest)
    figure.set_size_inches(11, 4.7)
    figure.set_layout_engine("constrained")
    left, right = figure.subplots(1, 2)
    electrodes = shown.instrument.electrodes if shown.instrument else None
    image = draw_image(left, shown.conductivity[0], scale, _title(digest, 0), electrodes)
    draw_bar(figure, image, [left], scale)
    right.plot(times, 100 * digest.curve, linewidth=1)
    right.set(xlabel="Time (s)" if shown.frame_rate else "Frame")
    right.set(ylabel="Mean change of conductivity (%)")
    return left, image, right.axvline(times[digest.numbers[0]], color="0.3", linewidth=1)


def still(digest: Digest, figure: Figure | None = None) -> Figure:
    """The frames of a digest side by side, or a recording's frame beside its curve."""
    if digest.is_recording:
        _timeline(digest, figure := figure or Figure())
        return figure
    shown = digest.shown
    titles = [_title(digest, index) for index in range(len(shown))]
    return _panels(list(shown.conductivity), titles, Scale.of(shown), shown, figure)


def beside_truth(digest: Digest, truth: np.ndarray) -> Figure:
    """The truth and the first frame, on one colour scale."""
    images, scale = [truth, digest.shown.conductivity[0]], Scale.of(digest.shown, truth)
    return _panels(images, ["truth", _title(digest, 0)], scale, digest.shown, None)


def save_figure(figure: Figure, path: PathLike) -> None:
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=110)


def save_animation(digest: Digest, path: PathLike) -> None:
    """A GIF at the recording's own pace, where that is known and can be watched."""
    canvas = FigureCanvasAgg(figure := Figure(dpi=80))
    axes, image, marker = _timeline(digest, figure)
    moving = image, marker, axes.title
    for artist in moving:
        artist.set_animated(True)
    axes.title.set_text(" ")
    canvas.draw()
    backdrop, scale, times = (
        canvas.copy_from_bbox(figure.bbox),
        Scale.of(digest.shown),
        _times(digest),
    )
    pages: list[Image.Image] = []
    for index, number in enumerate(digest.numbers):
        canvas.restore_region(backdrop)
        image.set_data(scale.colours(digest.shown.conductivity[index]))
        marker.set_xdata([times[number]] * 2)
        axes.title.set_text(_title(digest, index))
        for drawn in *moving, *axes.patches, *axes.collections:
            figure.draw_artist(drawn)
        page = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        # The first page shows the whole colour bar, so its palette serves all.
        pages.append(page.quantize(palette=pages[0] if pages else None, dither=Image.Dither.NONE))
    pace = np.ptp(times) / len(pages) if digest.shown.frame_rate else 0.2
    with atomic(path) as scratch:
        duration = int(1000 * np.clip(pace, 0.03, 0.3))
        pages[0].save(scratch, save_all=True, append_images=pages[1:], duration=duration, loop=0)

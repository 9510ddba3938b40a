"""The result of a reconstruction, which can draw and save itself."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from calderon.api.origin import Origin
from calderon.data.image import Frameset
from calderon.data.write import ARRAY_SUFFIXES, MAX_MEMORY_BYTES, gather, write_arrays
from calderon.runtime.files import PathLike, check_output
from calderon.views import markup
from calderon.views.digest import digest
from calderon.views.paint import png, save_gif, save_png
from calderon.views.paraview import VTK_SUFFIXES, write_vtk
from calderon.views.pictures import animation, pace, still

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IMAGE_SUFFIXES = ".png", ".gif", ".html", *VTK_SUFFIXES, *ARRAY_SUFFIXES


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Image(Frameset):
    """Reconstructed frames: `.conductivity`, `.change`, `.labels`, `.x`, `.y` and `.misfit`.

    Attributes:
        origin: The measurement, for the report.
    """

    origin: Origin | None = None

    @classmethod
    def of(cls, parts: Iterable[Frameset], count: int) -> "Image":
        """The `count` frames of consecutive parts, in memory."""
        first = cls(**vars(next(parts := iter(parts))))
        if len(first) == count:
            return first
        arrays = (part.per_frame() for part in chain([first], parts))
        remedy = "Ask for fewer pixels, or use `calderon.stream` or the command."
        values: dict[str, Any] = vars(first) | gather(arrays, count, MAX_MEMORY_BYTES, remedy)
        if origin := first.origin:
            start = origin.numbers[0]
            values["origin"] = replace(origin, numbers=range(start, start + count))
        return cls(**values)

    def take(self, frames: slice | np.ndarray) -> Self:
        return replace(super().take(frames), origin=self.origin and self.origin.take(frames))

    def __getstate__(self) -> dict[str, Any]:
        # The measurement may be an open file, and the intervals a function not yet called.
        return vars(self) | self.per_frame() | {"origin": None}

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """The default picture as a matplotlib figure, with axes in the body's coordinates.

        Args:
            figure: An empty figure to draw on, such as `pyplot.figure()` to get a window.
        """
        from calderon.views.figure import to_figure

        return to_figure(still(digest([self], len(self))), figure)

    def _repr_png_(self) -> bytes:
        return png(still(digest([self], len(self))))

    def _repr_html_(self) -> str:
        return markup.picture(self._repr_png_(), repr(self)) + markup.items(self.notes)

    def save(self, path: PathLike) -> None:
        """Write a file, whose suffix picks what it holds.

        That is a picture (.png), an animation (.gif), a report (.html), a grid for ParaView (.vti,
        .vtk, .vtkhdf) or the arrays (.npz, .mat, .h5).
        """
        save_images([self], len(self), path)


def save_images(parts: Iterable[Image], count: int, path: PathLike) -> None:
    """Write consecutive parts as they come, holding only a few in memory."""
    suffix = check_output(path, IMAGE_SUFFIXES).suffix.lower()
    first = next(parts := iter(parts))
    parts = chain([first], parts)
    if suffix in ARRAY_SUFFIXES:
        write_arrays(path, first.header(count), (part.arrays() for part in parts))
    elif suffix in VTK_SUFFIXES:
        write_vtk(parts, count, path)
    elif suffix == ".html":
        from calderon.api.evidence import evidence
        from calderon.views.report import write_report

        write_report(parts, count, path, evidence(first.origin))
    elif suffix == ".gif":
        frames = digest(parts, count, animated=True)
        save_gif(animation(frames), pace(frames), path)
    else:
        save_png(still(digest(parts, count)), path)

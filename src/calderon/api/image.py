"""The result of a reconstruction, which can draw and save itself."""

from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

from calderon.data.image import Frameset
from calderon.data.write import ARRAY_SUFFIXES, MAX_MEMORY_BYTES, gather, write_arrays
from calderon.runtime.files import PathLike, check_output
from calderon.views.digest import digest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IMAGE_SUFFIXES = ".png", ".gif", *ARRAY_SUFFIXES


class Image(Frameset):
    """Reconstructed frames: `.conductivity`, `.change`, `.labels`, `.x`, `.y` and `.misfit`."""

    @classmethod
    def of(cls, parts: Iterable[Frameset], count: int) -> "Image":
        """The `count` frames of consecutive parts, in memory."""
        first = next(parts := iter(parts))
        if len(first) == count:
            return cls(**vars(first))
        arrays = (part.per_frame() for part in chain([first], parts))
        remedy = "Ask for fewer pixels, or use `calderon.stream` or the command."
        values: dict[str, Any] = vars(first) | gather(arrays, count, MAX_MEMORY_BYTES, remedy)
        return cls(**values)

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Draw the first six frames, or a recording's strongest frame beside its curve.

        Args:
            figure: An empty figure to draw on, such as `pyplot.figure()` to get a window.
        """
        from calderon.views.pictures import still

        return still(digest([self], len(self), animated=False), figure)

    def save(self, path: PathLike) -> None:
        """Write a picture (.png), an animation (.gif) or the arrays (.npz, .mat, .h5)."""
        save_images([self], len(self), path)


def save_images(parts: Iterable[Frameset], count: int, path: PathLike) -> None:
    """Write consecutive parts as they come, holding only a few in memory."""
    suffix = check_output(path, IMAGE_SUFFIXES).suffix.lower()
    if suffix in ARRAY_SUFFIXES:
        first = next(parts := iter(parts))
        write_arrays(path, first.header(count), (part.arrays() for part in chain([first], parts)))
        return
    from calderon.views.pictures import save_animation, save_figure, still

    if suffix == ".gif":
        save_animation(digest(parts, count, animated=True), path)
    else:
        save_figure(still(digest(parts, count, animated=False)), path)

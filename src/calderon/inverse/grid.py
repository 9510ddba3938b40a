"""The pixels that a method draws on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calderon.data.image import rim_level
from calderon.geometry.canvas import Canvas
from calderon.geometry.grids import in_disk, pixel_axis
from calderon.geometry.instrument import Instrument
from calderon.geometry.raster import canvas_of


@dataclass(frozen=True, eq=False)
class Grid:
    """Pixels, or voxels, over the box round a body. Rows are of increasing y.

    Attributes:
        pixels: Along the longest side.
        instrument: None for NtD data.
        asked: Whether the user chose `pixels`. If not, a function's images keep their own size.
        binding: Whether images must show this very body, not an outline that a method estimates.
    """

    pixels: int
    instrument: Instrument | None = None
    dimension: int = 2
    asked: bool = True
    binding: bool = False

    @cached_property
    def canvas(self) -> Canvas | None:
        """None for the unit disk and the unit ball."""
        return canvas_of(self.instrument, self.pixels) if self.instrument else None

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """x, y and, in 3D, z."""
        return self.canvas.axes if self.canvas else (pixel_axis(self.pixels),) * self.dimension

    @property
    def inside(self) -> np.ndarray:
        """Which pixels lie in the body."""
        return self.canvas.inside if self.canvas else in_disk((self.pixels,) * self.dimension)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inside.shape

    def resampled(self, images: np.ndarray) -> np.ndarray:
        """Images (frames, …) of the same box, interpolated linearly onto these pixels."""
        from scipy.ndimage import zoom

        if images.shape[1:] == self.shape:
            return images
        factors = np.divide(self.shape, images.shape[1:])
        return np.stack([zoom(image, factors, order=1, mode="nearest") for image in images])

    def extended(self, images: np.ndarray) -> np.ndarray:
        """Images with their value at the rim all round the body."""
        return np.where(self.inside.T[..., None], images.T, rim_level(images, self.inside)).T

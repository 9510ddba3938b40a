"""From images of a body's conductivity to the frames of its instrument, on a mesh."""

from functools import cached_property

import numpy as np

from calderon.forward.body import BodyModel
from calderon.forward.disk import check_range, conducting
from calderon.geometry.body import boundary_facets
from calderon.geometry.instrument import Instrument
from calderon.geometry.mesh import simplex_sizes
from calderon.geometry.raster import Raster
from calderon.runtime.errors import InputError

FINE_CELLS = {2: 30_000, 3: 150_000}


class ImageModel:
    """The complete electrode model of any instrument, for images on its canvas.

    Args:
        instrument: Of any body, the disk included.
        pixels: As for `canvas_of`.
        cells: Of the mesh; by default 30,000 triangles or 150,000 tetrahedra.

    Example:
        >>> from calderon.geometry.builtin import BUILTIN
        >>> ImageModel(BUILTIN["thorax"](), 32, 1000).voltages(np.ones((2, 32, 32)), 0.01).shape
        (2, 208)
    """

    def __init__(self, instrument: Instrument, pixels: int, cells: int | None = None) -> None:
        self.instrument = instrument
        cells = FINE_CELLS[instrument.dimension] if cells is None else cells
        self.raster = Raster.of(instrument, pixels, cells)

    @cached_property
    def _model(self) -> BodyModel:
        return BodyModel(self.raster.mesh)

    @cached_property
    def _rim_shares(self) -> np.ndarray:
        """How much of the boundary each cell stands for."""
        mesh = self.raster.mesh
        facets = boundary_facets(mesh.cells)
        sizes = simplex_sizes(mesh.nodes, facets)
        return np.bincount(mesh.cell_at[facets[:, 0]], sizes / sizes.sum(), len(mesh.cells))

    def _logs(self, images: np.ndarray) -> np.ndarray:
        """The mean of log γ in each cell of the mesh, once the images have been checked."""
        inside = self.raster.inside
        if images.shape[1:] != inside.shape:
            raise InputError(
                f"An array of shape {images.shape} and type {images.dtype} is not a set of images "
                f"of {self.instrument.name}. Give ones of shape {inside.shape}."
            )
        check_range(conducting(images), inside, "body")
        precise = np.result_type(images, float)
        return self.raster.to_cells(np.log(np.where(inside, images, 1), dtype=precise))

    def background(self, images: np.ndarray) -> np.ndarray:
        """The geometric mean of each image's conductivity over the body's boundary."""
        return np.exp(self._logs(images) @ self._rim_shares)

    def voltages(self, images: np.ndarray, contact: float | np.ndarray) -> np.ndarray:
        """Images in the instrument's unit of conductivity → frames in V.

        `contact` is the impedance over the body's radius: one for all electrodes, or one each.
        """
        conductivity, contact = np.exp(self._logs(images)), contact * self.instrument.size
        # One at a time, so that a frame does not depend on its batch even by rounding.
        impedance = [self._model.impedance(one[None], contact, threads=1) for one in conductivity]
        volts = self.instrument.protocol.voltages(np.concatenate(impedance))
        return volts / (self.instrument.height or 1)

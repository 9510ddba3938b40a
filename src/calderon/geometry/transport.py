"""Carrying images between the disk and a body's canvas.

`spreading` lays a prior's image over the body. `pulling` and `pushing` go to and from the conformal
disk, where the body gives the same data. `geometry.disk_map` explains the two maps.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import scipy

from calderon.geometry.disk_map import disk_map
from calderon.geometry.grids import Resampler, in_disk
from calderon.geometry.instrument import Instrument
from calderon.geometry.mesh import ElectrodeMesh
from calderon.geometry.raster import Raster, body_canvas
from calderon.geometry.voxels import nearest_voxels

Carry = Callable[[np.ndarray], np.ndarray]
"""Images (frames, ...) → images."""


def _taking(sources: np.ndarray) -> Carry:
    """Gives each pixel the value of the one whose flat index is in `sources`."""
    return lambda images: images.reshape(len(images), -1).take(sources, axis=1)


def _disk_coordinates(instrument: Instrument, pixels: int, which: str) -> np.ndarray:
    """x and y in the disk of each pixel of the canvas; those outside go to the corner (-1, -1)."""
    assert instrument.body and instrument.body.outline
    found = disk_map(instrument.body.outline)
    points = getattr(found, which)
    raster = Raster(found.mesh, body_canvas(instrument.body, pixels))
    return raster.from_nodes(np.array([points.real, points.imag]), -1)


def _nearest_in_disk(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`nearest_voxels` for points whose coordinates run along the first axis."""
    return nearest_voxels(np.moveaxis(points, 0, -1).astype(float), shape)


@lru_cache(4)
def spreading(instrument: Instrument, shape: tuple[int, ...], pixels: int) -> Carry:
    """A prior's images of the disk or ball → images on the canvas, with the rim's value outside.

    They fill a body that has an outline. In any other, they fill the ellipsoid in its box.
    """
    assert instrument.body
    canvas = body_canvas(instrument.body, pixels)
    if instrument.body.outline:
        return _taking(_nearest_in_disk(_disk_coordinates(instrument, pixels, "even"), shape))
    places = np.indices(canvas.inside.shape)[::-1]
    low, high = (end(places[:, canvas.inside], axis=1) for end in (np.min, np.max))
    points = ((2 * places.T - low - high) / (high - low + 1)).T
    return _taking(_nearest_in_disk(np.where(canvas.inside, points, -1), shape))


@lru_cache(4)
def pulling(instrument: Instrument, pixels: int, disk_pixels: int) -> Carry:
    """Images on the canvas → the same conductivities on the conformal disk."""
    assert instrument.body and instrument.body.outline
    found, canvas = disk_map(instrument.body.outline), body_canvas(instrument.body, pixels)
    bent = ElectrodeMesh(np.c_[found.conformal.real, found.conformal.imag], found.mesh.cells, ())
    bent = ElectrodeMesh(bent.nodes, bent.cells[bent.volumes > 1e-12], ())
    points = Raster(bent, disk_pixels).from_nodes(found.mesh.nodes.T)
    points = points[:, in_disk((disk_pixels,) * 2)].T
    rows, columns = np.nonzero(canvas.inside)
    tree = scipy.spatial.KDTree(
        np.c_[canvas.axes[0][columns], canvas.axes[1][rows]], balanced_tree=False
    )
    sources = np.zeros((disk_pixels, disk_pixels), int)
    sources[in_disk(sources.shape)] = (rows * pixels + columns)[tree.query(points)[1]]
    outside = np.indices(sources.shape)[::-1] * 2 / (disk_pixels - 1) - 1
    beyond = sources.ravel()[_nearest_in_disk(outside, sources.shape)]
    return _taking(np.where(in_disk(sources.shape), sources, beyond))


@lru_cache(4)
def pushing(instrument: Instrument, pixels: int) -> tuple[Carry, Carry]:
    """Images of the conformal disk → images on the canvas: interpolated, and by nearest pixel.

    Outside the body they have the value of the disk's corner.
    """
    coordinates = _disk_coordinates(instrument, pixels, "conformal").astype(float)
    places = (coordinates + 1) * (pixels - 1) / 2
    low = np.floor(places).clip(0, pixels - 2)
    (column, row), (across, up) = low, places - low
    sources = [(row + j) * pixels + column + i for j in (0, 1) for i in (0, 1)]
    weights = [a * b for a in (1 - up, up) for b in (1 - across, across)]
    nearest = np.rint(places[1]) * pixels + np.rint(places[0])
    return Resampler.from_taps(np.stack(sources), np.stack(weights)), _taking(nearest.astype(int))

"""A flat body with round electrodes inside it, as a tactile sheet has."""

import numpy as np

from calderon.geometry import meshing, polygon
from calderon.geometry.body import Meshed, Outline, place
from calderon.geometry.cells import USUAL_CELLS
from calderon.geometry.mesh import ElectrodeMesh
from calderon.runtime.errors import InputError

_SIDES = 12  # Of the polygon that stands for an electrode.
_GROWTH = 1.55  # From one circle of nodes to the next, which gives cells about as long as wide.
_CLEARANCE = 1.2  # The least room round an electrode, in its radii.


def rows_and_columns(points: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """x + iy of the middles of equal parts of an outline's box, row by row from the top left."""
    across, down = ((np.arange(count) + 0.5) / count - 0.5 for count in (columns, rows))
    offsets = np.ptp(points.real) * across - 1j * np.ptp(points.imag) * down[:, None]
    return polygon.middle(points) + offsets.ravel()


def _room(points: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """How far from each centre nodes may be laid: up to the rim, or its share of a gap."""
    to_rim = np.abs(polygon.along(points, polygon.nearest(points, centres)) - centres)
    shares = np.abs(centres[:, None] - centres) * radii[:, None] / (radii[:, None] + radii)
    np.fill_diagonal(shares, to_rim)
    if (tight := shares.min(1) < _CLEARANCE * radii).any():
        raise InputError(
            f"The electrode at {place(complex(centres[tight.argmax()]))} touches another or the "
            "rim, or nearly. Give a smaller `width`, or move it."
        )
    return shares.min(1)


def sheet(rim: Outline, centres: np.ndarray, widths: np.ndarray, inside: np.ndarray) -> Meshed:
    """The meshed body, with finer cells round each electrode.

    Args:
        rim: The outline, with the electrodes that lie on it.
        centres, widths: x + iy and the diameter of each of the others.
        inside: For all electrodes in the order of their numbers, whether it is one of those.
    """
    size = 3.1 * rim.radius / USUAL_CELLS[2] ** 0.5
    edges = np.r_[rim.centres - rim.widths / 2, rim.centres + rim.widths / 2]
    grading = meshing.sizes(size, rim.radius, rim.widths.min(initial=np.inf))
    if not len(edges):
        edges, grading = np.zeros(1), grading | {"finest": size}
    marks, free = meshing.seeds(rim.points, edges, grading)
    circle, near = np.exp(2j * np.pi * np.arange(_SIDES) / _SIDES), [centres]
    for centre, radius, room in zip(
        centres, widths / 2, _room(rim.points, centres, widths / 2), strict=True
    ):
        steps = np.arange(1, np.log(min(2 * size, 0.8 * room) / radius) / np.log(_GROWTH))
        near.append(
            (centre + radius * np.outer((_GROWTH * circle[1] ** 0.5) ** steps, circle)).ravel()
        )
        free = free[np.abs(free - centre) > 1.25 * radius * _GROWTH ** len(steps)]
    pinned = (centres[:, None] + np.outer(widths / 2, circle)).ravel()
    inner = np.concatenate([pinned, *near, free])
    nodes, cells, middles = meshing.triangles(rim.points, marks, inner, pinned=len(pinned))

    def loop(first: int, count: int) -> np.ndarray:
        return first + np.c_[np.arange(count), np.roll(np.arange(count), -1)]

    covered = np.abs(rim.offsets(middles)) < rim.widths[:, None] / 2
    patches = [loop(0, len(middles))[own] for own in covered]
    patches += [loop(len(middles) + _SIDES * number, _SIDES) for number in range(len(centres))]
    ranks = np.argsort(np.argsort(inside, kind="stable"))
    return Meshed(
        mesh=ElectrodeMesh(nodes, cells, tuple(patches[rank] for rank in ranks)), unit=rim.unit
    )

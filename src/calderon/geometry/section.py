"""A chest's cross-section as an image of the unit disk, so that all chests share pixels and mesh.

The disk's point at radius r and a share t of a turn anticlockwise from the top stands for
r × skin(t), where skin(t) lies that share of the way round the chest from the sternum. As in a CT
slice, the front is at the top and the subject's right at low x.
"""

from functools import cache

import numpy as np
import scipy  # Its spatial loads on first use, which only a chest makes.
from scipy import sparse

from calderon.geometry import polygon

RIM = 96
"""Points of a skin, which are also the outermost nodes of the mesh."""
SIDE = 32
"""Pixels along a side of the square round the disk."""

_RINGS = 12
_SAMPLES = 6  # Along a side of a pixel, to find what share of it each triangle covers.


def skin_of(outline: np.ndarray) -> np.ndarray:
    """`RIM` even steps anticlockwise from the front, centred in their box, 2π round.

    Example:
        >>> skin = skin_of(3 + 5 * np.exp(2j * np.pi * np.arange(960) / 960))
        >>> skin[[0, RIM // 4]].round(2) + 0
        array([ 0.+1.j, -1.+0.j])
    """
    perimeter = polygon.stations(outline)[-1]
    front = polygon.towards(outline, np.array([np.pi / 2]))
    skin = polygon.along(outline, front + perimeter * np.arange(RIM) / RIM)
    return (skin - polygon.middle(outline)) * 2 * np.pi / perimeter


def turns_of(angles: np.ndarray) -> np.ndarray:
    """Radians anticlockwise from +x → shares of a turn anticlockwise from the front."""
    return (angles / (2 * np.pi) - 0.25) % 1


def on_skin(skin: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """The points at these shares of the way round."""
    return np.interp(turns, np.arange(len(skin)) / len(skin), skin, period=1)


def from_disk(skin: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where points of the disk lie in a chest. Those beyond the disk go to the skin."""
    return np.minimum(np.abs(points), 1) * on_skin(skin, turns_of(np.angle(points)))


def to_disk(skin: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The inverse of `from_disk`, for a skin that each ray from the middle crosses once."""
    steps = np.arange(8 * RIM) / (8 * RIM)
    fine = on_skin(skin, steps)
    in_disk = 1j * np.exp(2j * np.pi * steps) / np.abs(fine)
    return np.abs(points) * np.interp(np.angle(points), np.angle(fine), in_disk, period=2 * np.pi)


def pixel_centres(side: int = SIDE) -> np.ndarray:
    """x + iy of the pixels that tile the square round the disk, in rows of increasing y."""
    axis = (2 * np.arange(side) + 1) / side - 1
    return axis + 1j * axis[:, None]


@cache
def disk_mesh() -> tuple[np.ndarray, np.ndarray]:
    """Nodes x + iy on rings that crowd towards the rim, the rim's first; and triangles."""
    radii = np.linspace(1, 0, _RINGS, endpoint=False) ** 0.8
    counts = 2 * np.rint(RIM / 2 * radii**1.4).clip(3)
    rings = [
        1j * radius * np.exp(2j * np.pi * (np.arange(count) + ring % 2 / 2) / count)
        for ring, (radius, count) in enumerate(zip(radii, counts, strict=True))
    ]
    nodes = np.concatenate([*rings, [0]])
    return nodes, scipy.spatial.Delaunay(np.c_[nodes.real, nodes.imag]).simplices


@cache
def triangle_means() -> sparse.csr_array:
    """From flat images to the mean over each triangle, shape (triangles, SIDE²)."""
    nodes, triangles = disk_mesh()
    spread = np.random.default_rng(0).dirichlet(np.ones(3), 4 * _SAMPLES)
    blends = np.concatenate([np.roll(spread, turn, axis=1) for turn in range(3)])
    points = nodes[triangles] @ blends.T
    columns, rows = (((part + 1) * SIDE / 2).astype(int) for part in (points.real, points.imag))
    owners = np.repeat(np.arange(len(triangles)), len(blends))
    shares = np.full(points.size, 1 / len(blends), np.float32)
    return sparse.csr_array(
        (shares, (owners, (rows * SIDE + columns).ravel())), (len(triangles), SIDE**2)
    )

"""Triangles in an outline and tetrahedra in a prism, graded towards the electrodes' edges."""

from itertools import combinations

import numpy as np
import scipy

from calderon.geometry import polygon
from calderon.geometry.body import place
from calderon.runtime.errors import InputError

# These four were chosen by judgement.
_FINEST = 0.2  # The size of cells at an electrode's edge, over their size far inside.
_REACH = 0.4  # How far the grading reaches, over the radius of the body.
_STEEPEST = 0.7  # The most that the cells' size grows with a unit of distance.
_CORNER = np.radians(20)  # A vertex at which the outline turns by more becomes a node.
_SIXTH_TURN = np.exp(1j * np.pi / 3)


def _xy(points: np.ndarray) -> np.ndarray:
    return np.c_[points.real, points.imag]


def graded(
    fixed: np.ndarray, edges: np.ndarray, *, finest: float, slope: float, size: float
) -> np.ndarray:
    """Marks along a line that include the sorted `fixed` ones, and lie closer near `edges`.

    Their spacing is min(size, finest + slope · distance to the nearest edge).
    """
    steps = np.geomspace(finest / 8, size / slope, 24)
    samples = np.r_[fixed, (edges[:, None] + np.r_[-steps, steps]).ravel()]
    samples = np.unique(samples.clip(fixed[0], fixed[-1]))
    fence = np.r_[-np.inf, np.sort(edges), np.inf]
    after = np.searchsorted(fence, samples)
    distance = np.minimum(fence[after] - samples, samples - fence[after - 1])
    density = 1 / np.minimum(size, finest + slope * distance)
    counted = np.r_[0, np.cumsum(np.diff(samples) * (density[1:] + density[:-1]) / 2)]
    at_fixed = np.interp(fixed, samples, counted)
    numbers = np.r_[0, np.cumsum(np.maximum(np.rint(np.diff(at_fixed)), 1))]
    marks = np.interp(np.interp(np.arange(numbers[-1] + 1), numbers, at_fixed), counted, samples)
    marks[numbers.astype(int)] = fixed
    return marks


def _corners(outline: np.ndarray, size: float) -> np.ndarray:
    """Distances to the vertices that are sharp also at `size`, as a staircase's are not."""
    marks = polygon.stations(outline)[:-1]
    own = np.angle((np.roll(outline, -1) - outline) / (outline - np.roll(outline, 1)))
    sharp = np.abs(own) > _CORNER
    marks, points = marks[sharp], outline[sharp]
    before, after = (polygon.along(outline, marks + side * size) for side in (-1, 1))
    return marks[np.abs(np.angle((after - points) * (points - before).conj())) > _CORNER]


def _lattice(rim: np.ndarray, size: float, slope: float) -> np.ndarray:
    """Nested triangular lattices inside the rim, as fine near it as its own nodes are."""
    sides = np.abs(np.roll(rim, -1) - rim)
    spacing, tree = (sides + np.roll(sides, 1)) / 2, scipy.spatial.KDTree(_xy(rim))
    up, across = int(np.ptp(rim.imag) / size / 3**0.5) + 1, int(np.ptp(rim.real) / size / 2) + 2
    rows, columns = np.ogrid[-up : up + 1, -across : across + 1]
    coarsest = (columns + rows % 2 / 2 + 1j * rows * _SIXTH_TURN.imag).ravel()
    points = polygon.middle(rim) + size * coarsest
    old, chosen, step = 0, list[np.ndarray](), size
    while len(points) > old and len(chosen) < 12:
        far = 2 * step / slope + step + spacing.max()  # Beyond it, nothing finer is wanted.
        distance, node = tree.query(_xy(points), distance_upper_bound=far)
        near = spacing[node % len(rim)]
        wanted = np.minimum(size, near + slope * distance)
        kept = (wanted < 2**0.5 * step) & (distance > 0.75 * near)
        kept[:old] = False
        chosen.append(points[kept][polygon.within(rim, points[kept])])
        parents = points[wanted < step / 2**0.5 + slope * step]
        step, old = step / 2, len(parents)
        if spacing.min() > 2**0.5 * step:
            break
        points = np.r_[parents, (parents[:, None] + step * _SIXTH_TURN ** np.arange(3)).ravel()]
    return np.concatenate(chosen)


def _smoothed(points: np.ndarray, cells: np.ndarray, fixed: int) -> np.ndarray:
    """Move the inner nodes towards the middle of their neighbours, unless a cell would fold."""
    own, degree = cells.ravel(), np.bincount(cells.ravel())
    for _ in range(3):
        others = (points[cells].sum(1, keepdims=True) - points[cells]).ravel() / 2
        moved = (np.bincount(own, others.real) + 1j * np.bincount(own, others.imag)) / degree
        moved[:fixed] = points[:fixed]
        if (_areas(moved, cells) < 0.2 * _areas(points, cells)).any():
            break
        points = moved
    return points


def _areas(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    a, b, c = points[cells.T]
    return polygon.cross(b - a, c - a) / 2


def triangles(
    outline: np.ndarray, marks: np.ndarray, inner: np.ndarray, *, pinned: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Delaunay's triangles inside an outline, after halving each side of the rim that they miss.

    Args:
        marks, inner: The nodes on the rim and inside it, as `seeds` gives them.

    The first `pinned` inner nodes stay where they are, as the rim's do.

    Returns:
        The nodes, the rim's first; the cells; and the distance along the outline to the middle of
        each side of the rim.
    """
    centre, scale = polygon.middle(outline), np.abs(outline - polygon.middle(outline)).max()
    for _ in range(12):
        rim, count = polygon.along(outline, marks[:-1]), len(marks) - 1
        points = np.r_[rim, inner]
        # A frame keeps straight stretches of the rim off the hull, where they give flat cells.
        framed = np.r_[(points - centre) / scale, 3 * 1j ** np.arange(4)]
        delaunay = scipy.spatial.Delaunay(_xy(framed), qhull_options="Qbb Qz Q12")
        cells = delaunay.simplices.astype(np.int64)
        cells = cells[cells.max(1) < len(points)]
        unsure = np.flatnonzero(cells.max(1) < count)
        cells = np.delete(cells, unsure[~polygon.within(rim, points[cells[unsure]].mean(1))], 0)
        starts = cells[(cells < count) & (np.roll(cells, -1, 1) == (cells + 1) % count)]
        missed = np.bincount(starts, minlength=count) == 0
        if not missed.any():
            return (
                _xy(_smoothed(points, cells, count + pinned)),
                cells,
                (marks[:-1] + marks[1:]) / 2,
            )
        marks = np.sort(np.r_[marks, (marks[:-1] + marks[1:])[missed] / 2])
    raise InputError(
        f"The outline cannot be meshed near {place(rim[missed.argmax()])}, where it "
        "nearly touches itself. Smooth it there."
    )


def sizes(size: float, radius: float, narrowest: float) -> dict[str, float]:
    """The grading of cells of `size` in a body of `radius`, as `graded` takes it."""
    finest, slope = min(_FINEST * size, narrowest / 2), min(size / (_REACH * radius), _STEEPEST)
    return {"size": size, "finest": finest, "slope": slope}


def seeds(
    outline: np.ndarray, edges: np.ndarray, grading: dict[str, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Distances along the outline to the rim's nodes, the first one twice; and the inner nodes."""
    length = polygon.stations(outline)[-1]
    fixed = np.sort(np.r_[edges, _corners(outline, grading["size"] / 2)] % length)
    fixed = fixed[np.diff(fixed, append=fixed[0] + length) > 1e-7 * length]
    repeated = np.r_[edges % length - length, edges % length, edges % length + length]
    marks = graded(np.r_[fixed, fixed[0] + length], repeated, **grading)
    return marks, _lattice(polygon.along(outline, marks[:-1]), grading["size"], grading["slope"])


def extruded(simplices: np.ndarray, nodes: int, layers: int) -> np.ndarray:
    """Each simplex swept through each layer, shape (layers, simplices, parts, corners + 1).

    Corners rise in the order of their numbers, so neighbours cut the face between them alike.
    """
    ordered = np.sort(simplices, axis=1)
    parts = [np.c_[ordered[:, : k + 1], ordered[:, k:] + nodes] for k in range(ordered.shape[1])]
    return np.stack(parts, 1) + nodes * np.arange(layers)[:, None, None, None]


_CHILDREN = {  # Of the corners, then the middles of the edges in the order of `combinations`.
    2: [[0, 2], [2, 1]],
    3: [[0, 3, 4], [3, 1, 5], [4, 5, 2], [3, 5, 4]],
    4: [
        *([0, 4, 5, 6], [4, 1, 7, 8], [5, 7, 2, 9], [6, 8, 9, 3]),
        *([4, 5, 6, 8], [4, 5, 8, 7], [5, 6, 8, 9], [5, 7, 9, 8]),
    ],
}


def halved(nodes: np.ndarray, groups: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Halve every edge of the cells, which are the first group, and of the facets in the others."""

    def edges(simplices: np.ndarray) -> np.ndarray:
        ends = simplices[:, list(combinations(range(simplices.shape[1]), 2))].astype(np.int64)
        return ends.min(2) * len(nodes) + ends.max(2)

    known = np.unique(edges(groups[0]))
    parents = (np.c_[group, len(nodes) + np.searchsorted(known, edges(group))] for group in groups)
    children = [
        parent[:, _CHILDREN[group.shape[1]]].reshape(-1, group.shape[1])
        for parent, group in zip(parents, groups, strict=True)
    ]
    return np.r_[nodes, (nodes[known // len(nodes)] + nodes[known % len(nodes)]) / 2], children

"""Bodies other than the disk, each with its electrodes: an outline, a prism on one, or a mesh."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from calderon.geometry import polygon
from calderon.runtime.errors import InputError

if TYPE_CHECKING:  # It loads SciPy, which reading a file does not need.
    from calderon.geometry.mesh import ElectrodeMesh

MAX_VERTICES = 20_000
_POINT_SHARE = 0.05  # Of the smallest spacing: the width that stands in for a point electrode.
_ROUND = 1.03  # The greatest elongation of a disk: a polygon of 16 sides has 1.02.
_LEAST_GAP = 0.03  # Between electrodes on a wall, over the smallest one's size; by judgement.


def place(point: np.ndarray | complex) -> str:
    """Coordinates as messages give them."""
    parts = (point.real, point.imag) if isinstance(point, complex) else point
    return f"({', '.join(f'{part + 0:.4g}' for part in parts)})"


def checked_outline(points: np.ndarray) -> np.ndarray:
    """Vertices x + iy as a simple anticlockwise polygon, without repeats."""
    points = np.asarray(points, complex)
    if points.ndim != 1 or len(points) > MAX_VERTICES or not (np.abs(points) < 1e30).all():
        raise InputError(f"An outline is up to {MAX_VERTICES:,} finite points. Give such a list.")
    sides = np.abs(np.roll(points, -1) - points)
    points = points[sides > 1e-9 * sides.sum()]
    if len(points) >= 3 and (crossing := polygon.self_crossing(points)) is not None:
        raise InputError(
            f"The outline crosses itself at {place(crossing)}. List its points in order round it."
        )
    if len(points) < 3 or abs(polygon.area(points)) < 1e-4 * sides.sum() ** 2:
        raise InputError("The outline encloses next to nothing. Give points round the body.")
    return points if polygon.area(points) > 0 else points[::-1]


@dataclass(frozen=True, kw_only=True, eq=False)
class Outline:
    """A flat body inside a polygon, with electrodes on its rim.

    Attributes:
        points: x + iy of the vertices, anticlockwise, as `checked_outline` gives them.
        centres: Of each electrode, as the distance along the rim from the first vertex.
        widths: Of each electrode, along the rim.
        unit: Of all these lengths: "m", or empty where it is not known.
    """

    dimension: ClassVar[int] = 2
    points: np.ndarray
    centres: np.ndarray
    widths: np.ndarray
    unit: str = ""

    @cached_property
    def perimeter(self) -> float:
        return float(polygon.stations(self.points)[-1])

    @cached_property
    def radius(self) -> float:
        """The radius of the disk of the same area."""
        return float(np.sqrt(polygon.area(self.points) / np.pi))

    @property
    def outline(self) -> "Outline":
        return self

    @cached_property
    def elongation(self) -> float:
        """The rim's greatest distance from the centroid, over its least."""
        rim = polygon.along(self.points, self.perimeter * np.arange(500) / 500)
        radii = np.abs(rim - polygon.centroid(self.points))
        return float(radii.max() / max(radii.min(), 1e-9 * radii.max()))

    @property
    def is_round(self) -> bool:
        """Whether it is a disk, but for the straight sides of a mesh."""
        return self.elongation < _ROUND

    @property
    def count(self) -> int:
        """The number of electrodes."""
        return len(self.centres)

    def offsets(self, distances: np.ndarray) -> np.ndarray:
        """How far places on the rim are from each electrode's centre; (electrodes, places)."""
        half = self.perimeter / 2
        return (distances - self.centres[:, None] + half) % self.perimeter - half


@dataclass(frozen=True, kw_only=True, eq=False)
class Prism:
    """An upright body from z = 0 to `height`, with rectangular electrodes on its wall.

    Attributes:
        section: Its cross-section, and where the electrodes are as seen from above.
        levels: The z of each electrode's centre.
        heights: Of each electrode.
    """

    dimension: ClassVar[int] = 3
    outline: ClassVar[None] = None
    section: Outline
    height: float
    levels: np.ndarray
    heights: np.ndarray

    def __post_init__(self) -> None:
        widths, reach = self.section.widths, np.abs(self.levels - self.height / 2)
        fits = (self.heights > 0) & (reach + self.heights / 2 <= self.height * (0.5 + 1e-9))
        if not (fits := fits & (widths > 0)).all():
            raise InputError(
                f"Electrode {fits.argmin() + 1} has no size or reaches past the top or the bottom. "
                "Give levels and sizes that keep it on the wall."
            )
        beside = np.abs(self.section.offsets(self.section.centres)) - (widths[:, None] + widths) / 2
        above = (
            np.abs(self.levels[:, None] - self.levels) - (self.heights[:, None] + self.heights) / 2
        )
        touch = np.maximum(beside / widths.min(), above / self.heights.min()) < _LEAST_GAP
        if len(pairs := np.argwhere(np.triu(touch, 1))):
            raise InputError(
                f"Electrodes {pairs[0, 0] + 1} and {pairs[0, 1] + 1} touch. Leave a gap between."
            )

    @property
    def unit(self) -> str:
        return self.section.unit

    @property
    def radius(self) -> float:
        return self.section.radius

    @property
    def count(self) -> int:
        return self.section.count


@dataclass(frozen=True, kw_only=True, eq=False)
class Meshed:
    """A body that is given as a sound mesh; see `repair.sound_mesh`.

    Attributes:
        unit: Of the coordinates: "m", or empty where it is not known.
    """

    mesh: "ElectrodeMesh"
    unit: str = ""

    @property
    def dimension(self) -> int:
        return self.mesh.dimension

    @property
    def count(self) -> int:
        return len(self.mesh.electrodes)

    @cached_property
    def radius(self) -> float:
        """The radius of the disk or ball of the same size."""
        unit = np.pi if self.dimension == 2 else 4 * np.pi / 3
        return float((self.mesh.volumes.sum() / unit) ** (1 / self.dimension))

    @cached_property
    def boundary(self) -> np.ndarray:
        """The facets that only one cell has; in 2D with the body on their left."""
        return boundary_facets(self.mesh.cells)

    @cached_property
    def inner_electrodes(self) -> np.ndarray:
        """Whether each electrode lies off the boundary, as those of a tactile sheet do."""
        return np.array([not np.isin(own, self.boundary).all() for own in self.mesh.electrodes])

    @cached_property
    def rim(self) -> np.ndarray | None:
        """The nodes round a flat body without holes, anticlockwise."""
        if self.dimension != 2 or len(self.boundary) > MAX_VERTICES:
            return None
        following = dict(self.boundary.tolist())
        loop = [int(self.boundary[0, 0])]
        while (node := following.pop(loop[-1], loop[0])) != loop[0]:
            loop.append(node)
        return np.array(loop) if len(loop) == len(self.boundary) else None

    @cached_property
    def outline(self) -> Outline | None:
        """The same body, if it has a `rim` of which each electrode is one arc."""
        if (loop := self.rim) is None:
            return None
        points = self.mesh.nodes[loop] @ np.array([1, 1j])
        marks, rank = polygon.stations(points), np.full(len(self.mesh.nodes), -1)
        rank[loop] = np.arange(len(loop))
        arcs = []
        for facets in self.mesh.electrodes:
            own = np.unique(rank[facets])
            starts = own[~np.isin((own - 1) % len(loop), own)]
            if len(starts) != 1 or own[0] < 0:
                return None
            width = (marks[(starts[0] + len(own) - 1) % len(loop)] - marks[starts[0]]) % marks[-1]
            arcs.append((marks[starts[0]] + width / 2, width))
        centres, widths = np.array(arcs).T
        starts = np.sort((centres - widths / 2) % marks[-1])
        ends = (centres + widths / 2) % marks[-1]
        gaps = (np.roll(starts, -1)[np.searchsorted(starts, ends, "right") - 1] - ends) % marks[-1]
        widths = np.where(widths > 0, widths, _POINT_SHARE * gaps.min())
        return Outline(points=points, centres=centres, widths=widths, unit=self.unit)


Body = Outline | Prism | Meshed

_FACES = {3: [[0, 1], [1, 2], [2, 0]], 4: [[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]]}


def facets_of(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every cell's facets in turn, and a label for each that is shared only by the same facet."""
    facets = cells[:, _FACES[cells.shape[1]]].reshape(-1, cells.shape[1] - 1)
    labels, span = np.zeros(len(facets), np.int64), int(cells.max()) + 1
    for column in np.sort(facets, axis=1).T:
        labels = labels * span + column
        if labels.max() > 2**62 // span:
            labels = np.unique(labels, return_inverse=True)[1]
    return facets, np.unique(labels, return_inverse=True)[1]


def boundary_facets(cells: np.ndarray) -> np.ndarray:
    """The facets that belong to just one cell, as rows of node numbers."""
    facets, labels = facets_of(cells)
    return facets[np.bincount(labels)[labels] == 1]

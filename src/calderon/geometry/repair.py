"""A user's mesh, mended where only one mending makes sense, and otherwise refused."""

from collections.abc import Sequence

import numpy as np
import scipy

from calderon.geometry.body import boundary_facets, facets_of, place
from calderon.geometry.mesh import MAX_CELLS, ElectrodeMesh, connected_parts, simplex_sizes
from calderon.runtime.errors import InputError
from calderon.runtime.words import counted

# All of these were chosen by judgement.
_SAME_PLACE = 1e-8  # Nodes this close, over the mesh's width, are one.
_FLAT = 1e-9  # A cell is flat below this volume, over that of the cube on its longest edge.
_NEAR_BOUNDARY = 0.04  # An electrode this near the boundary, over the body's width, is on it.
_LEAST_BODY = 0.8  # The main part's share of the volume, below which the rest is no scrap.


def _whole_numbers(numbers: np.ndarray, count: int, base: int, what: str) -> np.ndarray:
    """Node numbers counted from `base`, checked and then counted from 0."""
    numbers = np.asarray(numbers)
    if numbers.dtype.kind not in "iuf":
        raise InputError(f"{what} is not made of node numbers. Give whole numbers.")
    odd = ~((numbers >= base) & (numbers < count + base) & (np.floor(numbers) == numbers))
    if odd.any():
        raise InputError(
            f"{what} names node {numbers[odd][0]:g}, but the nodes are {base} to "
            f"{count + base - 1}. Count them from {base}."
        )
    return numbers.astype(np.int64) - base


def checked_arrays(
    nodes: np.ndarray, cells: np.ndarray, base: int
) -> tuple[np.ndarray, np.ndarray]:
    """Finite nodes, and cells that count them from 0. Other arrays are refused."""
    nodes, cells = np.asarray(nodes), np.atleast_2d(cells)
    shapes = (nodes.shape[1:], cells.shape[1:])
    if shapes not in (((2,), (3,)), ((3,), (3,)), ((3,), (4,))) or nodes.dtype.kind not in "iuf":
        raise InputError(
            f"Nodes of shape {nodes.shape} and cells of shape {cells.shape} are no mesh. Give a "
            "row of coordinates for each node, and a row of 3 or 4 nodes for each cell."
        )
    if not 0 < len(cells) <= MAX_CELLS:
        raise InputError(f"The mesh has {len(cells):,} cells. Give 1 to {MAX_CELLS:,}.")
    cells = _whole_numbers(cells, len(nodes), base, "A cell")
    if (odd := ~(np.abs(nodes) < 1e30).all(1)).any():
        raise InputError(f"Node {odd.argmax() + base} has no finite coordinates. Mend the mesh.")
    if shapes == ((3,), (3,)):
        extents = np.ptp(nodes[np.unique(cells)], axis=0)
        if extents.min() > 1e-6 * extents.max():
            raise InputError("The triangles form a surface in space. Fill it with tetrahedra.")
        nodes = np.delete(nodes, extents.argmin(), axis=1)
    return nodes.astype(float), cells


def _first_coincident(nodes: np.ndarray) -> np.ndarray:
    """For each node, the first one in the same place."""
    reach = _SAME_PLACE * np.ptp(nodes, axis=0).max()
    tree = scipy.spatial.KDTree(nodes, balanced_tree=False)
    distance, nearest = tree.query(nodes, 8, distance_upper_bound=reach)
    same = distance <= reach
    labels = connected_parts(np.c_[np.nonzero(same)[0], nearest[same]], len(nodes))
    return np.unique(labels, return_index=True)[1][labels]


def _relative_volumes(nodes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Signed volumes, over the power of the longest edge from the first corner."""
    edges = nodes[cells[:, 1:]] - nodes[cells[:, :1]]
    longest = np.linalg.norm(edges, axis=2).max(1)
    return np.linalg.det(edges / np.where(longest, longest, 1)[:, None, None])


def _without_flat(nodes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Peel flat cells off the boundary, and share a flat triangle's neighbour among its sides."""
    for _ in range(20):
        flat = np.flatnonzero(np.abs(_relative_volumes(nodes, cells)) < _FLAT)
        if not len(flat) or len(flat) == len(cells):
            break
        facets, labels = facets_of(cells)
        exposed = (np.bincount(labels)[labels] == 1).reshape(cells.shape)[flat]
        own = facets.reshape(*cells.shape, -1)[flat]
        sizes = simplex_sizes(nodes, own.reshape(exposed.size, -1)).reshape(exposed.shape)
        gone = (sizes * exposed).sum(1) > 0.499 * sizes.sum(1)
        if gone.any() or cells.shape[1] == 4:
            cells = np.delete(cells, flat[gone], axis=0)
            continue
        cells, touched, labels = cells.copy(), set(flat.tolist()), labels.reshape(cells.shape)
        for cell, side in list(zip(flat, sizes.argmax(1), strict=True))[:2000]:
            for other in set(np.nonzero(labels == labels[cell, side])[0].tolist()) - touched:
                start, end, middle = np.roll(cells[cell], -side)
                cells[cell], cells[other] = (
                    np.where(cells[other] == corner, middle, cells[other])
                    for corner in (start, end)
                )
                touched.add(other)
    if (flat_now := np.abs(_relative_volumes(nodes, cells)) < _FLAT).any():
        where = place(nodes[cells[flat_now.argmax()]].mean(0))
        raise InputError(f"The mesh has a flat cell at {where}. Mesh that place again.")
    return cells


def _normals(nodes: np.ndarray, facets: np.ndarray) -> np.ndarray:
    edges = nodes[facets[:, 1:]] - nodes[facets[:, :1]]
    flat = facets.shape[1] == 2
    normals = edges[:, 0, ::-1] * [1, -1] if flat else np.cross(edges[:, 0], edges[:, 1])
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


def _neighbours(nodes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The pairs of cells that share a facet. Cells on the same side of it are refused."""
    facets, labels = facets_of(cells)
    order = np.argsort(labels, kind="stable")
    twins = np.c_[order[:-1], order[1:]][np.diff(labels[order]) == 0]
    facing = (_normals(nodes, facets[twins[:, 0]]) * _normals(nodes, facets[twins[:, 1]])).sum(1)
    if (folded := (facing > 0) | (np.bincount(labels)[labels[twins[:, 0]]] > 2)).any():
        where = place(nodes[facets[twins[folded.argmax(), 0]]].mean(0))
        raise InputError(f"Cells of the mesh overlap at {where}. Mesh that place again.")
    return twins // cells.shape[1]


def _check_seams(nodes: np.ndarray, boundary: np.ndarray) -> None:
    """Refuse boundary facets that lie face to face: a cut, which current would not cross."""
    middles, normals = nodes[boundary].mean(1), _normals(nodes, boundary)
    reach = np.linalg.norm(nodes[boundary] - middles[:, None], axis=2).max(1)[:, None]
    distance, near = scipy.spatial.KDTree(middles).query(middles, min(6, len(middles)))
    apart = np.abs(np.einsum("fkd,fd->fk", middles[near] - middles[:, None], normals))
    opposed = np.einsum("fkd,fd->fk", normals[near], normals) < -0.9
    if (cut := (opposed & (distance < reach) & (apart < 0.05 * reach)).any(1)).any():
        raise InputError(
            f"The mesh is cut at {place(middles[cut.argmax()])}: the cells on the two sides do not "
            "share their nodes. Mesh the body as one."
        )


def _main_part(
    nodes: np.ndarray, cells: np.ndarray, pairs: np.ndarray, electrodes: Sequence[np.ndarray]
) -> np.ndarray:
    """Which cells belong to the body, when the others are scraps with no electrode."""
    parts = connected_parts(pairs, len(cells))
    if not parts.any():
        return np.ones(len(cells), bool)
    volumes = np.bincount(parts, simplex_sizes(nodes, cells))
    main = parts == volumes.argmax()
    loose = np.setdiff1d(cells[~main], cells[main])
    used = np.intersect1d(loose, np.concatenate([[], *(np.ravel(own) for own in electrodes)]))
    if len(used) or volumes.max() < _LEAST_BODY * volumes.sum():
        where = nodes[int(used[0])] if len(used) else nodes[cells[~main][0]].mean(0)
        raise InputError(
            f"The part of the mesh at {place(where)} is not joined to the rest. "
            "Mesh the body as one, or leave that part out."
        )
    return main


def _sound_cells(
    nodes: np.ndarray, cells: np.ndarray, electrodes: Sequence[np.ndarray], base: int
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], list[str]]:
    """Nodes, positively oriented cells and electrodes' nodes, from 0; and what was mended."""
    nodes, given = checked_arrays(nodes, cells, base)
    merged = _first_coincident(nodes)
    electrodes = [
        merged[_whole_numbers(own, len(nodes), base, f"Electrode {number}")]
        for number, own in enumerate(electrodes, 1)
    ]
    cells = merged[given]
    ordered = np.sort(cells, axis=1)
    order = np.lexsort(ordered.T)
    kept = np.diff(ordered, axis=1).min(1) > 0
    kept[order[1:]] &= np.diff(ordered[order], axis=0).any(1)
    if not kept.any():
        raise InputError("Every cell of the mesh is flat. Give triangles or tetrahedra.")
    flat = int((np.abs(_relative_volumes(nodes, cells[kept])) < _FLAT).sum())
    cells = _without_flat(nodes, cells[kept])
    flipped = _relative_volumes(nodes, cells) < 0
    cells[flipped, :2] = cells[flipped, 1::-1]
    pairs = _neighbours(nodes, cells)
    _check_seams(nodes, boundary_facets(cells))
    main = _main_part(nodes, cells, pairs, electrodes)
    counts = {
        ("repeated node", "merged"): int((merged != np.arange(len(nodes))).sum()),
        ("unused node", "left out"): len(nodes) - len(np.unique(given)),
        ("repeated or flat cell", "taken out"): int((~kept).sum()) + flat,
        ("flipped cell", "turned over"): min(flipped.sum(), (~flipped).sum()),
    }
    mended = [f"{counted(count, noun)} {done}" for (noun, done), count in counts.items() if count]
    if not main.all():
        where = place(nodes[cells[~main][0]].mean(0))
        mended.append(f"{counted((~main).sum(), 'loose cell')}, the first at {where}, left out")
    return nodes, cells[main], list(electrodes), mended


class _Surface:
    """The boundary of a mesh, on which electrodes are laid."""

    def __init__(self, nodes: np.ndarray, cells: np.ndarray) -> None:
        self.nodes, self.facets = nodes, boundary_facets(cells)
        self.on = np.unique(self.facets)
        self.tree, self.moved = scipy.spatial.KDTree(nodes[self.on]), set[int]()
        self.slack = _NEAR_BOUNDARY * np.ptp(nodes[self.on], axis=0).max()

    def _nearest(self, points: np.ndarray, number: int, slack: float) -> np.ndarray:
        distance, nearest = self.tree.query(points)
        if distance.max() > slack:
            raise InputError(
                f"Electrode {number}, at {place(points[distance.argmax()])}, is "
                f"{distance.max():.3g} from the mesh's boundary. Put it on the boundary."
            )
        return self.on[nearest]

    def _within(self, own: np.ndarray) -> np.ndarray:
        chosen = np.zeros(len(self.nodes), bool)
        chosen[own] = True
        return self.facets[chosen[self.facets].all(1)]

    def from_nodes(self, own: np.ndarray, number: int) -> np.ndarray:
        """The facets that the nodes span, or the one node of a point electrode."""
        if not own.size:
            raise InputError(f"Electrode {number} has no nodes. Give it some on the boundary.")
        facets, inner = self._within(own), ~np.isin(own, self.on)
        if inner.any():
            self.moved.add(number)
        elif own.shape[1:] == facets.shape[1:] and len(own) < len(facets):
            listed = set(map(frozenset, own.tolist()))
            facets = facets[[frozenset(facet) in listed for facet in facets.tolist()]]
        if len(facets):
            return facets
        own = np.unique(self._nearest(self.nodes[own.ravel()], number, self.slack))
        if len(facets := self._within(own)):
            return facets
        if np.ptp(self.nodes[own], axis=0).max() > 2 * self.slack:
            raise InputError(
                f"The nodes of electrode {number}, at {place(self.nodes[own[0]])}, span no part "
                "of the boundary. Give all the nodes under it."
            )
        return self._nearest(self.nodes[own].mean(0)[None], number, np.inf)[None]

    def from_position(self, centre: np.ndarray, width: float, number: int) -> np.ndarray:
        """The facets within half the width of a point, or else the nearest node."""
        corners = self.nodes[self.facets]
        distances = np.linalg.norm(corners.mean(1) - centre, axis=1)
        spacing = np.ptp(corners[distances.argmin()], axis=0).max()
        nearest = self._nearest(centre[None], number, self.slack + spacing / 2)
        facets = self.facets[distances < width / 2]
        return facets if len(facets) else nearest[None]


class _Interior:
    """The inside of a flat mesh, where a tactile sheet has its electrodes."""

    def __init__(self, surface: _Surface, cells: np.ndarray) -> None:
        self._surface, self._cells = surface, cells

    def holds(self, points: np.ndarray) -> bool:
        """Whether the middle of some points lies in a cell, too deep to belong on the boundary."""
        surface = self._surface
        if surface.nodes.shape[1] != 2 or not len(points):
            return False
        ends = surface.nodes[surface.facets] @ [1, 1j] - points.mean(0) @ [1, 1j]
        sides = ends[:, 1] - ends[:, 0]
        gaps = np.abs(ends[:, 0] + sides * (-ends[:, 0] / sides).real.clip(0, 1))
        # A patch that is clear of the boundary was meant to lie there, however near it is.
        least = surface.slack if len(points) < 6 else 0
        if gaps.min() <= least or not surface.tree.query(points)[0].all():
            return False
        return bool(np.angle(ends[:, 1] / ends[:, 0]).sum() > np.pi)

    def from_nodes(self, own: np.ndarray) -> np.ndarray:
        """The sides that the nodes span or list, or else the node nearest their middle."""
        sides = np.unique(np.sort(facets_of(self._cells)[0]), axis=0)
        sides = sides[np.isin(sides, own).all(1)]
        if own.shape[1:] == (2,) and 0 < len(own) <= len(sides):
            return own
        return (
            sides if len(sides) else self.from_position(self._surface.nodes[own.ravel()].mean(0), 0)
        )

    def from_position(self, centre: np.ndarray, width: float) -> np.ndarray:
        """The sides within half the width of a point, or else the nearest node."""
        used = np.unique(self._cells)
        distances = np.linalg.norm(self._surface.nodes[used] - centre, axis=1)
        near = used[distances < width / 2]
        return self.from_nodes(near) if len(near) > 1 else used[[[distances.argmin()]]]


def _laid(
    surface: _Surface,
    cells: np.ndarray,
    electrodes: list[np.ndarray],
    centres: np.ndarray | None,
    widths: np.ndarray | None,
) -> list[np.ndarray]:
    """The facets of each electrode. A lone point inside a flat body is taken for a slip."""
    nodes, interior = surface.nodes, _Interior(surface, cells)
    if centres is None or widths is None:
        inside = [interior.holds(nodes[own.ravel()]) for own in electrodes]
        return [
            interior.from_nodes(own)
            if inner and max(sum(inside), own.size) > 1
            else surface.from_nodes(own, number)
            for number, (own, inner) in enumerate(zip(electrodes, inside, strict=True), 1)
        ]
    if centres.shape[1] < nodes.shape[1]:
        raise InputError("The mesh is solid. Give each electrode's position as [x, y, z].")
    centres = centres[:, : nodes.shape[1]]
    inside = [interior.holds(centre[None]) for centre in centres]
    return [
        interior.from_position(centre, width)
        if inner and sum(inside) > 1
        else surface.from_position(centre, width, number)
        for number, (centre, width, inner) in enumerate(
            zip(centres, widths, inside, strict=True), 1
        )
    ]


def sound_mesh(
    nodes: np.ndarray,
    cells: np.ndarray,
    electrodes: Sequence[np.ndarray] = (),
    *,
    centres: np.ndarray | None = None,
    widths: np.ndarray | None = None,
    base: int = 0,
) -> tuple[ElectrodeMesh, tuple[str, ...]]:
    """A mesh that can be solved on, and a sentence about what was mended, if anything was.

    Args:
        nodes: Coordinates; a third that is the same for all triangles is dropped.
        cells: Triangles or tetrahedra.
        electrodes: The nodes of each, or its facets.
        centres, widths: Of round electrodes, in place of their nodes.
        base: The number of the first node.
    """
    nodes, cells, electrodes, mended = _sound_cells(nodes, cells, electrodes, base)
    surface = _Surface(nodes, cells)
    patches = _laid(surface, cells, electrodes, centres, widths)
    if surface.moved:
        numbers = ", ".join(map(str, sorted(surface.moved)))
        mended.append(f"electrode {numbers} moved onto the boundary")
    owner = np.zeros(len(nodes), int)
    for number, facets in enumerate(patches, 1):
        if len(shared := facets[owner[facets] > 0]):
            raise InputError(
                f"Electrodes {owner[shared[0]]} and {number} touch at {place(nodes[shared[0]])}. "
                "Leave a gap between them, on a finer mesh if need be."
            )
        owner[facets] = number
    used = np.unique(cells)
    cells, *patches = (np.searchsorted(used, numbers) for numbers in (cells, *patches))
    notes = (f"The mesh was mended: {'; '.join(mended)}.",) if mended else ()
    return ElectrodeMesh(nodes[used], cells, tuple(patches)), notes

"""The order of elimination for a mesh and its ports, by recursive bisection.

The tree is complete and binary, so each of its levels is planned at once with array operations.
Unknowns are the nodes, then the ports; a (front, unknown) pair is the key front·unknowns + unknown.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calderon.geometry.mesh import Mesh

_LEAF_CELLS = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """What `eliminate` needs to know of a mesh.

    Attributes:
        fronts: One row each, children first: size, pivots, the sizes of the two children's
            complements, the start in `places`, and the start and stop in `slots`.
        places: Where each row of a child's complement lies in its parent; increasing.
        slots, cells, values: Entries to assemble: `front[slot] += value * conductivity[cell]`.
            The cell after the last has conductivity 1, and carries the ports.
    """

    fronts: np.ndarray
    places: np.ndarray
    slots: np.ndarray
    cells: np.ndarray
    values: np.ndarray

    @property
    def stack_size(self) -> int:
        """The most entries that ever wait on the stack."""
        size, pivots, left, right = self.fronts[:, :4].T
        return int(np.cumsum(_triangle(size - pivots) - _triangle(left) - _triangle(right)).max())


def _triangle(rows: np.ndarray) -> np.ndarray:
    return rows * (rows + 1) // 2


def _bisect(centres: np.ndarray, depth: int) -> np.ndarray:
    """The leaf of each cell, after `depth` cuts across the longest side of each part."""
    count = len(centres)
    order, positions = np.arange(count), np.arange(count)
    for level in range(depth):
        part = (positions << level) // count
        starts = np.searchsorted(part, np.arange(1 << level))
        points = centres[order]
        low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
        along = points[positions, np.round(high - low, 12).argmax(1)[part]]
        order = order[np.lexsort((along, part))]
    leaf = np.empty(count, np.int64)
    leaf[order] = (positions << depth) // count
    return leaf


def _levels(
    keys: np.ndarray, ready_at: np.ndarray, coupling: sparse.csr_array, depth: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """The keys of each level from the leaves up, and the level that eliminates each unknown."""
    n_nodes, n_ports = coupling.shape
    unknowns, coupled = n_nodes + n_ports, np.r_[np.diff(coupling.indptr) > 0, [False] * n_ports]
    eliminated_at = np.full(unknowns, depth + 1)
    levels = []
    for level in range(depth + 1):
        front, unknown = np.divmod(keys, unknowns)
        ready = ready_at[unknown] <= level
        rim, shape = ready & coupled[unknown], (1 << depth - level, n_nodes)
        chosen = sparse.csr_array((np.ones(rim.sum()), (front[rim], unknown[rim])), shape=shape)
        wanted_by, port = (chosen @ abs(coupling)).nonzero()
        port_keys = wanted_by.astype(np.int64) * unknowns + n_nodes + port
        if level == depth:
            port_keys, wanted_by = n_nodes + np.arange(n_ports), np.zeros(n_ports, int)
        new = ~np.isin(port_keys, keys[unknown >= n_nodes])
        # Nodes wait while the ports that they would bring in cost more than they save.
        worthwhile = 2 * chosen.sum(1) >= np.bincount(wanted_by[new], minlength=shape[0])
        worthwhile |= level == depth
        eliminated_at[unknown[ready & (~rim | worthwhile[front])]] = level
        keys = np.sort(np.r_[keys, port_keys[new & worthwhile[wanted_by]]])
        levels.append(keys)
        front, unknown = np.divmod(keys, unknowns)
        keys = _distinct(((front >> 1) * unknowns + unknown)[eliminated_at[unknown] > level])
    return levels, eliminated_at


def _distinct(keys: np.ndarray) -> np.ndarray:
    keys = np.sort(keys, axis=None)  # Several times quicker than the hashing of np.unique.
    return keys[np.diff(keys, prepend=-1) > 0]


def make_plan(mesh: Mesh, ports: sparse.csr_array, ground: int) -> Plan:
    """Plan Bᵀ K⁻¹ B for ports B of shape (nodes, ports), with node `ground` held at zero."""
    n_cells, (n_nodes, n_ports) = len(mesh.cells), ports.shape
    unknowns, depth = n_nodes + n_ports, max(0, int(np.ceil(np.log2(n_cells / _LEAF_CELLS))))
    leaf = _bisect(mesh.nodes[mesh.cells].mean(1), depth)

    # A node is ready in the first front that holds all its cells.
    corner_leaf = np.broadcast_to(leaf[:, None], mesh.cells.shape)
    first, last = np.full(n_nodes, 1 << depth), np.zeros(n_nodes, np.int64)
    np.minimum.at(first, mesh.cells.ravel(), corner_leaf.ravel())
    np.maximum.at(last, mesh.cells.ravel(), corner_leaf.ravel())
    ready_at = np.r_[np.frexp(first ^ last)[1], np.full(n_ports, depth + 1)]
    leaf_keys = _distinct((corner_leaf * unknowns + mesh.cells)[mesh.cells != ground])
    levels, eliminated_at = _levels(leaf_keys, ready_at, ports, depth)

    # Number fronts from the leaves up, and sort each one's unknowns by when they are eliminated.
    widths = 1 << np.arange(depth, -1, -1)
    offsets, level_of = np.r_[0, np.cumsum(widths)], np.repeat(np.arange(depth + 1), widths)
    rank = np.argsort(np.argsort(eliminated_at, kind="stable"))
    front, unknown = np.divmod(
        np.concatenate([keys + offsets[level] * unknowns for level, keys in enumerate(levels)]),
        unknowns,
    )
    order = np.argsort(front * unknowns + rank[unknown])
    front, unknown = front[order], unknown[order]
    ranked, size = front * unknowns + rank[unknown], np.bincount(front, minlength=offsets[-1])
    starts = np.cumsum(size) - size

    def place(fronts: np.ndarray, which: np.ndarray) -> np.ndarray:
        return np.searchsorted(ranked, fronts * unknowns + rank[which]) - starts[fronts]

    index = np.arange(offsets[-1]) - offsets[level_of]
    parent = offsets[level_of + 1] + (index >> 1)
    passed = eliminated_at[unknown] > level_of[front]
    remaining = np.bincount(front[passed], minlength=len(size))
    passed &= front < len(size) - 1
    children = np.zeros((len(size), 2), np.int64)
    children[widths[0] :] = remaining[:-1].reshape(-1, 2)

    a, b = np.tril_indices(mesh.cells.shape[1])
    corner = place(corner_leaf, mesh.cells)
    free = (mesh.cells[:, a] != ground) & (mesh.cells[:, b] != ground)
    high, low = np.maximum(corner[:, a], corner[:, b]), np.minimum(corner[:, a], corner[:, b])
    cell = np.nonzero(free)[0]
    coupling = ports.tocoo()
    node, port, weight = (
        part[coupling.row != ground] for part in (*coupling.coords, coupling.data)
    )
    home = offsets[eliminated_at[node]] + (first[node] >> eliminated_at[node])
    owner = np.r_[leaf[cell], home]
    slots = np.r_[
        (_triangle(high) + low)[free], _triangle(place(home, n_nodes + port)) + place(home, node)
    ]
    entries, by_owner = np.bincount(owner, minlength=len(size)), np.argsort(owner, kind="stable")
    table = np.c_[
        size,
        size - remaining,
        children,
        np.cumsum(children.sum(1)) - children.sum(1),
        np.cumsum(entries) - entries,
        np.cumsum(entries),
    ]
    return Plan(
        fronts=table[np.lexsort((level_of, (index + 1) << level_of))],
        places=place(parent[front[passed]], unknown[passed]).astype(np.uint32),
        slots=slots[by_owner].astype(np.uint32),
        cells=np.r_[cell, np.full(len(node), n_cells)][by_owner].astype(np.uint32),
        values=np.r_[mesh.stiffness[:, a, b][free], weight][by_owner],
    )

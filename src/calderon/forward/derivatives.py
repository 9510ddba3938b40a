"""Derivatives of Bᵀ K⁻¹ B. K is symmetric, so the potentials U = K⁻¹ B are their own adjoints.

The change is -Uᵀ δK U. It is analytic in a complex admittivity, and nothing here is conjugated.
"""

from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

import numpy as np
from scipy import sparse

from calderon.forward.blas import at
from calderon.forward.network import Network
from calderon.geometry.mesh import Mesh
from calderon.runtime.compiled import compiled
from calderon.runtime.errors import InputError
from calderon.runtime.threads import batches, serial_blas, spread

Basis: TypeAlias = np.ndarray | sparse.sparray
"""The change of each cell's conductivity with each parameter, shape (cells, parameters)."""

Patterns = tuple[np.ndarray, np.ndarray]
"""Distinct weights of the ports as rows, and which row each value has."""

MAX_JACOBIAN = 2**31

_BLOCK, _TASK = 136, 1224
"""Cells that share the cache (a power of two would collide in it), and cells in a thread's task."""


@compiled(fastmath=True)
def _edge_products(ends: np.ndarray, u: np.ndarray, v: np.ndarray, out: np.ndarray) -> None:
    """Δu · Δv along each edge, summed over the ports."""
    for edge in range(len(out)):
        a, b, total = np.uint64(ends[0, edge]), np.uint64(ends[1, edge]), out[edge]
        for port in range(u.shape[1]):
            total += (u[a, port] - u[b, port]) * (v[a, port] - v[b, port])
        out[edge] = total


@compiled(fastmath=True)
def _outflow(ends: np.ndarray, conductance: np.ndarray, u: np.ndarray, out: np.ndarray) -> None:
    """K u, for the conductance of each edge."""
    for edge in range(len(conductance)):
        a, b, weight = np.uint64(ends[0, edge]), np.uint64(ends[1, edge]), conductance[edge]
        for port in range(u.shape[1]):
            flow = weight * (u[a, port] - u[b, port])
            out[a, port] += flow
            out[b, port] -= flow


@compiled(fastmath=True)
def _cell_products(
    corners: np.ndarray,
    stiffness: np.ndarray,
    u: np.ndarray,
    meter: np.ndarray,
    drive: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
    column: int,
) -> None:
    """-uᵀ stiffness u between two columns of u for each value, from `column` of `out` on."""
    patterns, rank, block = work.shape[1:]
    rises, flows = at(work, 0), at(work, patterns * rank * block)
    zero = work.dtype.type(0)
    for start in range(0, len(corners), block):
        count = min(block, len(corners) - start)
        for cell in range(count):
            base = at(u, corners[start + cell, 0] * patterns)
            for a in range(rank):
                corner = at(u, corners[start + cell, a + 1] * patterns)
                for pattern in range(patterns):
                    rises[(pattern * rank + a) * block + cell] = corner[pattern] - base[pattern]
        for row in range(patterns * rank):
            flow, a = at(flows, row * block), row % rank
            for b in range(rank):
                rise = at(rises, (row - a + b) * block)
                weight = at(stiffness, (a * rank + b) * len(corners) + start)
                for cell in range(count):
                    flow[cell] = (flow[cell] if b else zero) - weight[cell] * rise[cell]
        for value in range(len(meter)):
            total = at(out, value * out.shape[1] + column + start)
            for a in range(rank):
                rise = at(rises, (meter[value] * rank + a) * block)
                flow = at(flows, (drive[value] * rank + a) * block)
                for cell in range(count):
                    total[cell] = (total[cell] if a else zero) + rise[cell] * flow[cell]


@compiled(fastmath=True)
def _add_projection(
    block: np.ndarray, starts: np.ndarray, columns: np.ndarray, shares: np.ndarray, out: np.ndarray
) -> None:
    """out += (block @ basis)ᵀ, for the compressed rows of a sparse basis; out's last is scratch."""
    n_values, slopes = len(block), at(out, (len(out) - 1) * len(block))
    for cell in range(block.shape[1]):
        for value in range(n_values):
            slopes[value] = block[value, cell]
        for entry in range(starts[cell], starts[cell + 1]):
            total, share = at(out, columns[entry] * n_values), shares[entry]
            for value in range(n_values):
                total[value] += share * slopes[value]


def number_type(precision: np.dtype, other: Basis) -> np.dtype:
    """The type `precision`, made complex if the array `other` is."""
    return np.result_type(precision, np.complex64 if np.iscomplexobj(other) else np.float32)


def outflows(
    network: Network, conductivity: np.ndarray, u: np.ndarray, threads: int | None = None
) -> np.ndarray:
    """K(γ) U, for any γ (samples, cells) and U (samples, nodes, columns)."""
    out = np.zeros(u.shape, number_type(u.dtype, conductivity))

    def fill(sample: int) -> None:
        given = network.conductances @ conductivity[sample], u[sample]
        _outflow(network.ends, *(np.ascontiguousarray(x, out.dtype) for x in given), out[sample])

    list(spread(fill, range(len(u)), threads))
    return out


def energies(
    network: Network, u: np.ndarray, v: np.ndarray, threads: int | None = None
) -> np.ndarray:
    """The slope of tr(Uᵀ K V) by each cell's conductivity, shape (samples, cells)."""
    kind = number_type(u.dtype, v)

    def one(sample: int) -> np.ndarray:
        products = np.zeros(network.ends.shape[1], kind)
        given = (np.ascontiguousarray(x[sample], kind) for x in (u, v))
        _edge_products(network.ends, *given, products)
        return (products @ network.conductances).astype(kind, copy=False)

    return np.stack(list(spread(one, range(len(u)), threads)))


@dataclass(frozen=True, eq=False)
class Fields:
    """A batch of solved problems.

    Attributes:
        matrices: Bᵀ K⁻¹ B, shape (samples, ports, ports).
        potentials: K⁻¹ B, zero at the ground, shape (samples, nodes, ports).
    """

    mesh: Mesh
    network: Network
    matrices: np.ndarray
    potentials: np.ndarray
    threads: int | None = None

    def jvp(self, change: np.ndarray) -> np.ndarray:
        """J·v: changes of conductivity (samples, cells) → changes of the matrices."""
        change = np.broadcast_to(change, (len(self.matrices), len(self.mesh.cells)))
        return -(self.potentials.mT @ outflows(self.network, change, self.potentials, self.threads))

    def vjp(self, weights: np.ndarray) -> np.ndarray:
        """Jᵀ·w: the gradient of Σ weights·matrices for each sample, shape (samples, cells)."""
        adjoints = self.potentials @ -weights.astype(number_type(self.potentials.dtype, weights))
        return energies(self.network, self.potentials, adjoints, self.threads)

    def jacobian(
        self,
        meters: Patterns,
        currents: Patterns,
        basis: Basis | None = None,
        cells: slice = slice(None),
    ) -> np.ndarray:
        """Of each value meter @ matrix @ current, shape (samples, values, cells or parameters)."""
        corners, stiffness = self.mesh.cells[cells], self.mesh.stiffness[cells, 1:, 1:]
        dtype, n_values, parts = self.potentials.dtype, len(meters[1]), batches(len(corners), _TASK)
        width = len(corners) if basis is None else basis.shape[1]
        if len(self.matrices) * n_values * width > MAX_JACOBIAN:
            raise InputError(
                f"A Jacobian of {len(self.matrices)} × {n_values} × {width} is over the limit of "
                f"{MAX_JACOBIAN} entries. Give a coarser basis, or use its products jvp and vjp."
            )
        patterns = np.r_[meters[0], currents[0]].T.astype(dtype)
        # The kernel trusts its indices, so NumPy checks them here.
        meter, drive = np.split(np.arange(patterns.shape[1]), [len(meters[0])])
        meter, drive = np.array([meter[meters[1]], drive[currents[1]]])
        with serial_blas():
            potentials = self.potentials @ patterns

        def fill(task: tuple[int, slice], out: np.ndarray, column: int) -> np.ndarray:
            sample, part = task
            nodes = np.array(corners[part], np.int64, order="C")
            weights = np.array(stiffness[part].transpose(1, 2, 0), dtype, order="C")
            work = np.empty((2, patterns.shape[1], len(weights), _BLOCK), dtype)
            _cell_products(nodes, weights, potentials[sample], meter, drive, work, out, column)
            return out

        tasks = list(product(range(len(potentials)), parts))
        if basis is None:
            out = np.empty((len(potentials), n_values, len(corners)), dtype)
            list(spread(lambda task: fill(task, out[task[0]], task[1].start), tasks, self.threads))
            return out
        if basis.shape[0] != len(corners):
            raise InputError(
                f"A basis of shape {basis.shape} does not fit the mesh. "
                f"Give ({len(corners)}, parameters), one row for each cell."
            )

        def block_of(task: tuple[int, slice]) -> np.ndarray:
            return fill(task, np.empty((n_values, task[1].stop - task[1].start), dtype), 0)

        kind = number_type(dtype, basis)
        out = np.zeros((len(potentials), width + 1, n_values), kind)
        rows = sparse.csr_array(basis, dtype=kind) if sparse.issparse(basis) else np.asarray(basis)
        for block, (sample, part) in zip(spread(block_of, tasks, self.threads), tasks, strict=True):
            if isinstance(rows, np.ndarray):
                out[sample, :-1] += rows[part].T @ block.T
            else:
                _add_projection(
                    block, rows.indptr[part.start :], rows.indices, rows.data, out[sample]
                )
        return out[:, :-1].mT

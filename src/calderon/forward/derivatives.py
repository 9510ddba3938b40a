"""Derivatives of Bᵀ K⁻¹ B. K is symmetric, so the potentials U = K⁻¹ B are their own adjoints.

The change is -Uᵀ δK U. It is analytic in a complex admittivity, and nothing here is conjugated.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np
from scipy import sparse

from calderon.forward.network import Network
from calderon.geometry.mesh import Mesh
from calderon.runtime.threads import batches, spread

Basis = np.ndarray | sparse.sparray
"""The change of each cell's conductivity with each parameter, shape (cells, parameters)."""

Patterns = tuple[np.ndarray, np.ndarray]
"""Distinct weights of the ports as rows, and which row each value has."""

_BLOCK = 128


@numba.njit(cache=True, nogil=True, fastmath=True)
def _edge_products(ends: np.ndarray, u: np.ndarray, v: np.ndarray, out: np.ndarray) -> None:
    """Δu · Δv along each edge, summed over the ports."""
    for edge in range(len(out)):
        a, b, total = np.uint64(ends[0, edge]), np.uint64(ends[1, edge]), out[edge]
        for port in range(u.shape[1]):
            total += (u[a, port] - u[b, port]) * (v[a, port] - v[b, port])
        out[edge] = total


@numba.njit(cache=True, nogil=True, fastmath=True)
def _outflow(ends: np.ndarray, conductance: np.ndarray, u: np.ndarray, out: np.ndarray) -> None:
    """K u, for the conductance of each edge."""
    for edge in range(len(conductance)):
        a, b, weight = np.uint64(ends[0, edge]), np.uint64(ends[1, edge]), conductance[edge]
        for port in range(u.shape[1]):
            flow = weight * (u[a, port] - u[b, port])
            out[a, port] += flow
            out[b, port] -= flow


@numba.njit(cache=True, nogil=True, fastmath=True)
def _cell_products(
    rises: np.ndarray, flows: np.ndarray, meter: np.ndarray, drive: np.ndarray, out: np.ndarray
) -> None:
    """out[value, cell] = Σ rises[meter[value], :, cell] · flows[drive[value], :, cell]."""
    for value in range(len(out)):
        for corner in range(rises.shape[1]):
            rise, flow, row = rises[meter[value], corner], flows[drive[value], corner], out[value]
            for cell in range(len(row)):
                row[cell] += rise[cell] * flow[cell]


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

    def _each(
        self, work: Callable[[np.ndarray, np.ndarray], np.ndarray], given: np.ndarray
    ) -> np.ndarray:
        if np.iscomplexobj(given) and not np.iscomplexobj(self.potentials):
            return self._each(work, given.real) + 1j * self._each(work, given.imag)
        given = np.ascontiguousarray(given, self.potentials.dtype)
        pairs = list(zip(self.potentials, given, strict=True))
        return np.stack(list(spread(lambda pair: work(*pair), pairs, self.threads)))

    def jvp(self, change: np.ndarray) -> np.ndarray:
        """J·v: changes of conductivity (samples, cells) → changes of the matrices."""

        def one(u: np.ndarray, conductance: np.ndarray) -> np.ndarray:
            outflow = np.zeros_like(u)
            _outflow(self.network.ends, conductance, u, outflow)
            return -(u.T @ outflow)

        change = np.broadcast_to(change, (len(self.matrices), len(self.mesh.cells)))
        return self._each(one, (self.network.conductances @ change.T).T)

    def vjp(self, weights: np.ndarray) -> np.ndarray:
        """Jᵀ·w: the gradient of Σ weights·matrices for each sample, shape (samples, cells)."""

        def one(u: np.ndarray, weight: np.ndarray) -> np.ndarray:
            products = np.zeros(self.network.ends.shape[1], u.dtype)
            _edge_products(self.network.ends, u, u @ -weight, products)
            return (products @ self.network.conductances).astype(u.dtype, copy=False)

        return self._each(one, np.broadcast_to(weights, self.matrices.shape))

    def jacobian(
        self,
        meters: Patterns,
        currents: Patterns,
        basis: Basis | None = None,
        cells: slice = slice(None),
    ) -> np.ndarray:
        """Of each value meter @ matrix @ current, shape (samples, values, cells or parameters)."""
        corners, stiffness = self.mesh.cells[cells], self.mesh.stiffness[cells, 1:, 1:]
        dtype = self.potentials.dtype
        width = len(corners) if basis is None else basis.shape[1]
        out = np.zeros((len(self.matrices), len(meters[1]), width), dtype)
        for u, sample in zip(self.potentials, out, strict=True):
            for part in batches(len(corners), 2048):
                rises = u[corners[part, 1:]] - u[corners[part, :1]]
                flows = -stiffness[part] @ rises
                rises = np.ascontiguousarray((rises @ meters[0].T).T, dtype)
                flows = np.ascontiguousarray((flows @ currents[0].T).T, dtype)
                block = np.zeros((len(sample), rises.shape[2]), dtype)
                _cell_products(rises, flows, meters[1], currents[1], block)
                if basis is None:
                    sample[:, part] = block
                else:
                    sample += (
                        block @ (sparse.csr_array(basis) if sparse.issparse(basis) else basis)[part]
                    )
        return out

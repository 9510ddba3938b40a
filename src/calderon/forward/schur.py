"""The one solver: Bᵀ K(γ)⁻¹ B for any mesh and any ports."""

import threading

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from calderon.forward.derivatives import Fields
from calderon.forward.elimination import OVERHANG, eliminate
from calderon.forward.lanes import aligned, lane_count
from calderon.forward.network import Network
from calderon.forward.plan import make_plan
from calderon.geometry.mesh import Mesh
from calderon.runtime.errors import InputError
from calderon.runtime.threads import batches, spread


class SchurSolver:
    """The voltages that a mesh's ports see of each other's currents, planned once.

    The ports are the last unknowns of one elimination, so there is no back-substitution.

    Args:
        mesh: Connected, with every node in a cell.
        ports: B, the current that each port feeds to each node, shape (nodes, ports); dense or
            sparse. What a column does not balance leaves through the ground.
        ground: The node held at zero volts; by default the one nearest the middle.
        dtype: Single precision solves twice as many conductivities at a time.

    Example:
        A unit square of conductivity 2, between electrodes on opposite sides, has 0.5 Ω:

        >>> from calderon.geometry.mesh import square_mesh
        >>> mesh, _ = square_mesh(1)
        >>> solver = SchurSolver(mesh, np.array([[0.5], [-0.5], [0.5], [-0.5]]))
        >>> solver(np.array([[2.0]])).round(9)
        array([[[0.5]]])
    """

    def __init__(
        self,
        mesh: Mesh,
        ports: np.ndarray | sparse.sparray,
        *,
        ground: int | None = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        ports = sparse.csr_array(ports, copy=True)
        ports.sum_duplicates()
        ports.eliminate_zeros()
        if ports.shape[0] != len(mesh.nodes):
            raise InputError(
                f"The ports have {ports.shape[0]} rows but the mesh has {len(mesh.nodes)} nodes. "
                "Give one row for each node."
            )
        if ground is None:
            ground = int(np.square(mesh.nodes - mesh.nodes.mean(0)).sum(1).argmin())
        self.mesh, self._ports, self._ground = mesh, ports, ground
        self.network = Network.of(mesh)
        self.plan = make_plan(mesh, ports, ground)
        self.dtype = np.dtype(dtype)
        self.lanes = lane_count(self.dtype)
        self.n_cells, self.n_ports = len(mesh.cells), ports.shape[1]
        self._values = self.plan.values.astype(self.dtype)
        row, column = np.indices((self.n_ports, self.n_ports))
        high = np.maximum(row, column)
        self._unpack = high * (high + 1) // 2 + np.minimum(row, column)
        self._local = threading.local()

    def number_type(self, conductivity: np.ndarray) -> np.dtype:
        """The type of the results: this solver's precision, and complex for an admittivity."""
        return np.result_type(self.dtype, "F" if np.iscomplexobj(conductivity) else "f")

    def _workspace(self) -> list[np.ndarray]:
        if not hasattr(self._local, "arrays"):
            size, pivots = self.plan.fronts[:, 0] + OVERHANG + 1, self.plan.fronts[:, 1]
            largest = int(size.max())
            lengths = (
                self.n_cells + 1,
                largest * (largest + 1) // 2,
                int((size * pivots).max()) + 1,
                self.plan.stack_size + (OVERHANG + 1) * largest,
            )
            self._local.arrays = [aligned(length, self.dtype) for length in lengths]
            self._local.arrays[0][:] = 1
        return self._local.arrays

    def __call__(self, conductivity: np.ndarray, *, threads: int | None = None) -> np.ndarray:
        """Conductivities (samples, cells) → matrices (samples, ports, ports)."""
        if conductivity.ndim != 2 or conductivity.shape[1] != self.n_cells:
            raise InputError(
                f"Conductivities of shape {conductivity.shape} do not fit the mesh. "
                f"Give (samples, {self.n_cells}), one value for each cell."
            )
        if np.iscomplexobj(conductivity):
            return self.fields(conductivity).matrices
        if not (conductivity.min(initial=1) > 0 and conductivity.max(initial=1) < np.inf):
            raise InputError("Conductivity must be positive and finite in every cell.")
        out = np.empty((len(conductivity), self.n_ports, self.n_ports), self.dtype)
        plan = self.plan

        def solve(samples: slice) -> None:
            lanes, front, lower, stack = self._workspace()
            count = samples.stop - samples.start
            lanes[:-1, :count] = conductivity[samples].T
            arrays = plan.fronts, plan.places, plan.slots, plan.cells, self._values
            eliminate(*arrays, lanes, front, lower, stack)
            out[samples] = -stack[self._unpack, :count].transpose(2, 0, 1)

        list(spread(solve, batches(len(conductivity), self.lanes), threads))
        return out

    def fields(self, conductivity: np.ndarray, *, threads: int | None = None) -> Fields:
        """The matrices with the potentials behind them, from which all derivatives follow."""
        from scipy.sparse.linalg import splu

        mesh, ports = self.mesh, self._ports.toarray()
        dtype = self.number_type(conductivity)
        free = np.arange(len(ports)) != self._ground
        corners = mesh.cells.shape[1]
        at = np.repeat(mesh.cells, corners, 1).ravel(), np.tile(mesh.cells, corners).ravel()
        potentials = np.zeros((len(conductivity), *ports.shape), dtype)
        for sample, out in zip(conductivity, potentials, strict=True):
            matrix = sparse.csc_array(((mesh.stiffness * sample[:, None, None]).ravel(), at))
            factors = splu(matrix[free][:, free], "MMD_AT_PLUS_A", 0)
            out[free] = factors.solve(ports[free])
        return Fields(mesh, self.network, (ports.T @ potentials).astype(dtype), potentials, threads)

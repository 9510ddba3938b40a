"""The one solver: Bᵀ K(γ)⁻¹ B for any mesh and any ports."""

import threading

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from calderon.forward.derivatives import Fields, number_type
from calderon.forward.dissection import dissect
from calderon.forward.elimination import LaneKernel
from calderon.forward.lanes import REGISTER_BYTES
from calderon.forward.network import Network
from calderon.forward.panels import PanelKernel
from calderon.forward.plan import Plan, make_plan
from calderon.geometry.mesh import Mesh
from calderon.runtime.errors import InputError
from calderon.runtime.threads import batches, spread, thread_count

_LANES_LEAF, _PANELS_LEAF = 16, 24
"""Nodes in the smallest fronts. Vectors that run along the rows need longer rows."""

_WIDEST_IN_LANES = 600
"""Of a cross-section's nodes and the ports together. Wider fronts in lanes overflow the cache."""

_WORTH_SHARING = 3e7
"""Operations from which threads share one sample, where there are too few to go round."""


def check_shape(conductivity: np.ndarray, n_cells: int) -> None:
    """Refuse all but a batch with one value for each cell."""
    if conductivity.ndim != 2 or conductivity.shape[1] != n_cells:
        raise InputError(
            f"Conductivities of shape {conductivity.shape} do not fit the mesh. "
            f"Give (samples, {n_cells}), one value for each cell."
        )


class SchurSolver:
    """The voltages that a mesh's ports see of each other's currents, planned once.

    The ports are the last unknowns of one elimination, so there is no back-substitution. Where
    fronts are small, several conductivities share each vector register; large fronts, complex
    admittivities and potentials go through BLAS, one sample at a time.

    Args:
        mesh: Connected, with every node in a cell.
        ports: B, the current that each port feeds to each node, shape (nodes, ports); dense or
            sparse. What a column does not balance leaves through the ground.
        ground: The node held at zero volts; by default the one nearest the middle.
        dtype: Single precision is about twice as quick.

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
        self.mesh, self.network, self._ports, self._ground = mesh, Network.of(mesh), ports, ground
        self.dtype = np.dtype(dtype)
        self.lanes = REGISTER_BYTES // self.dtype.itemsize
        self.n_cells, (self.n_nodes, self.n_ports) = len(mesh.cells), ports.shape
        cross_section = self.n_nodes ** (1 - 1 / mesh.nodes.shape[1])
        self._narrow = cross_section + self.n_ports <= _WIDEST_IN_LANES
        self._plans: dict[bool, Plan] = {}
        self._planning, self._local = threading.Lock(), threading.local()

    def plan(self, in_lanes: bool) -> Plan:
        """The plan for one of the two kernels, made when it is first needed."""
        with self._planning:
            if in_lanes not in self._plans:
                leaf = _LANES_LEAF if in_lanes else _PANELS_LEAF
                parts = dissect(self.mesh.nodes, self.network.ends, leaf)
                self._plans[in_lanes] = make_plan(
                    self.network, self._ports, self._ground, parts, self.dtype, packed=in_lanes
                )
            return self._plans[in_lanes]

    def number_type(self, conductivity: np.ndarray) -> np.dtype:
        """The type of the results: this solver's precision, and complex for an admittivity."""
        return number_type(self.dtype, conductivity)

    def _matrices_for(self, conductivity: np.ndarray) -> np.ndarray:
        """Room for the results, once the conductivities have been checked."""
        check_shape(conductivity, self.n_cells)
        sizes = np.abs(conductivity) if np.iscomplexobj(conductivity) else conductivity
        if not (conductivity.real.min(initial=1) > 0 and sizes.max(initial=1) < np.inf):
            raise InputError("Conductivity must be positive and finite in every cell.")
        shape = len(conductivity), self.n_ports, self.n_ports
        return np.empty(shape, self.number_type(conductivity))

    def _one_by_one(
        self,
        conductivity: np.ndarray,
        threads: int | None,
        solved: np.ndarray | None = None,
        *,
        sources: bool = False,
    ) -> np.ndarray:
        """The matrices by the panel kernel, which also writes the potentials into `solved`."""
        out = self._matrices_for(conductivity)
        plan, threads = self.plan(in_lanes=False), threads or thread_count()
        inner = threads if 2 * len(out) <= threads and plan.operations > _WORTH_SHARING else 1

        def solve(sample: int) -> None:
            kernels, kind = vars(self._local), f"{out.dtype} on {inner}"
            if kind not in kernels:
                kernels[kind] = PanelKernel(plan, self.n_cells, self.n_ports, out.dtype, inner)
            potentials = None if solved is None else solved[sample]
            out[sample] = kernels[kind](conductivity[sample], potentials, sources=sources)

        list(spread(solve, range(len(out)), threads // inner))
        return out

    def __call__(self, conductivity: np.ndarray, *, threads: int | None = None) -> np.ndarray:
        """Conductivities (samples, cells) → matrices (samples, ports, ports).

        Not even the rounding of a sample depends on the batch that it is in.
        """
        if np.iscomplexobj(conductivity) or not self._narrow:
            return self.singly(conductivity, threads=threads)
        out = self._matrices_for(conductivity)

        def solve(samples: slice) -> None:
            if not hasattr(self._local, "lanes"):
                self._local.lanes = LaneKernel(self.plan(in_lanes=True), self.n_cells, self.n_ports)
            out[samples] = self._local.lanes(conductivity[samples])

        list(spread(solve, batches(len(out), self.lanes), threads))
        return out

    def singly(self, conductivity: np.ndarray, *, threads: int | None = None) -> np.ndarray:
        """The same, one sample at a time: quicker for too few to fill a register."""
        return self._one_by_one(conductivity, threads)

    def fields(self, conductivity: np.ndarray, *, threads: int | None = None) -> Fields:
        """The matrices with the potentials behind them, from which all derivatives follow."""
        check_shape(conductivity, self.n_cells)
        shape = len(conductivity), self.n_nodes + self.n_ports, self.n_ports
        solved = np.zeros(shape, self.number_type(conductivity))
        solved[:, self.n_nodes :] = -np.eye(self.n_ports)
        out = self._one_by_one(conductivity, threads, solved)
        return Fields(self.mesh, self.network, out, solved[:, : self.n_nodes], threads)

    def potentials(self, conductivity: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """K⁻¹ F, for currents F (samples, nodes, columns) whose excess leaves by the ground."""
        shape = len(sources), self.n_nodes + self.n_ports, sources.shape[2]
        solved = np.zeros(shape, self.number_type(conductivity))
        solved[:, : self.n_nodes], solved[:, self._ground] = sources, 0
        self._one_by_one(conductivity, None, solved, sources=True)
        return solved[:, : self.n_nodes]

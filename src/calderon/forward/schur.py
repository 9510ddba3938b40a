"""The one solver: Bᵀ K(γ)⁻¹ B for any mesh and any ports."""

import threading
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from calderon.forward import elimination, panels
from calderon.forward.blas import routines
from calderon.forward.derivatives import Fields
from calderon.forward.dissection import dissect
from calderon.forward.lanes import lane_count
from calderon.forward.network import Network
from calderon.forward.plan import Plan, make_plan
from calderon.geometry.mesh import Mesh
from calderon.runtime.errors import InputError
from calderon.runtime.threads import batches, spread

_LANES_LEAF, _PANELS_LEAF = 12, 24
"""Nodes in the smallest fronts. A call to BLAS needs more work to be worth making."""

_WIDEST_IN_LANES = 450
"""Of a cross-section's nodes and the ports together. Wider fronts in lanes overflow the cache."""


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
        self.lanes = lane_count(self.dtype)
        self.n_cells, (self.n_nodes, self.n_ports) = len(mesh.cells), ports.shape
        cross_section = self.n_nodes ** (1 - 1 / mesh.nodes.shape[1])
        self._narrow = cross_section + self.n_ports <= _WIDEST_IN_LANES
        self._low, self._high = np.sort(np.indices((self.n_ports, self.n_ports)), axis=0)
        self._plans: dict[bool, Plan] = {}
        self._planning, self._local = threading.Lock(), threading.local()

    def plan(self, in_lanes: bool) -> Plan:
        """The plan for one of the two kernels, made when it is first needed."""
        with self._planning:
            if in_lanes not in self._plans:
                leaf = _LANES_LEAF if in_lanes else _PANELS_LEAF
                parts = dissect(self.mesh.nodes, self.network.ends, leaf)
                plan = make_plan(self.network, self._ports, self._ground, parts, packed=in_lanes)
                self._plans[in_lanes] = replace(plan, values=plan.values.astype(self.dtype))
            return self._plans[in_lanes]

    def number_type(self, conductivity: np.ndarray) -> np.dtype:
        """The type of the results: this solver's precision, and complex for an admittivity."""
        return np.result_type(self.dtype, "F" if np.iscomplexobj(conductivity) else "f")

    def _matrices_for(self, conductivity: np.ndarray) -> np.ndarray:
        """Room for the results, once the conductivities have been checked."""
        if conductivity.ndim != 2 or conductivity.shape[1] != self.n_cells:
            raise InputError(
                f"Conductivities of shape {conductivity.shape} do not fit the mesh. "
                f"Give (samples, {self.n_cells}), one value for each cell."
            )
        sizes = np.abs(conductivity) if np.iscomplexobj(conductivity) else conductivity
        if not (conductivity.real.min(initial=1) > 0 and sizes.max(initial=1) < np.inf):
            raise InputError("Conductivity must be positive and finite in every cell.")
        return np.empty((len(conductivity), *self._low.shape), self.number_type(conductivity))

    def _in_lanes(self, conductivity: np.ndarray, out: np.ndarray) -> None:
        plan, spaces = self.plan(in_lanes=True), vars(self._local)
        if "lanes" not in spaces:
            spaces["lanes"] = elimination.workspace(plan.fronts, self.n_cells, self.dtype)
        lanes, _, _, stack = spaces["lanes"]
        lanes[:-1, : len(out)] = conductivity.T
        elimination.eliminate(*plan.arrays, *spaces["lanes"])
        out[:] = -stack[self._high * (self._high + 1) // 2 + self._low, : len(out)].transpose(
            2, 0, 1
        )

    def _in_panels(
        self, conductivity: np.ndarray, out: np.ndarray, potentials: np.ndarray | None = None
    ) -> None:
        plan, spaces, keep = self.plan(in_lanes=False), vars(self._local), potentials is not None
        if out.dtype not in spaces:
            spaces[out.dtype] = panels.workspace(plan.fronts, self.n_cells, self.n_ports, out.dtype)
        (cells, factor, stacks, work), (gemm, syrk, numbers) = (
            spaces[out.dtype],
            routines(out.dtype),
        )
        cells[:-1] = conductivity
        panels.factorize(*plan.arrays, cells, factor, keep, stacks, gemm, syrk, numbers)
        out[:] = -stacks[0, self._low * self.n_ports + self._high]
        if potentials is not None:
            potentials[self._ground], potentials[self.n_nodes :] = 0, -np.eye(self.n_ports)
            panels.substitute(plan.fronts, plan.unknowns, factor, potentials, work, gemm, numbers)

    def __call__(self, conductivity: np.ndarray, *, threads: int | None = None) -> np.ndarray:
        """Conductivities (samples, cells) → matrices (samples, ports, ports).

        Not even the rounding of a sample depends on the batch that it is in.
        """
        if np.iscomplexobj(conductivity) or not self._narrow:
            return self.singly(conductivity, threads=threads)
        out = self._matrices_for(conductivity)
        parts = batches(len(out), self.lanes)
        list(spread(lambda part: self._in_lanes(conductivity[part], out[part]), parts, threads))
        return out

    def singly(self, conductivity: np.ndarray, *, threads: int | None = None) -> np.ndarray:
        """The same, one sample at a time: quicker for too few to fill a register."""
        out = self._matrices_for(conductivity)
        list(spread(lambda i: self._in_panels(conductivity[i], out[i]), range(len(out)), threads))
        return out

    def fields(self, conductivity: np.ndarray, *, threads: int | None = None) -> Fields:
        """The matrices with the potentials behind them, from which all derivatives follow."""
        out = self._matrices_for(conductivity)
        solved = np.empty((len(out), self.n_nodes + self.n_ports, self.n_ports), out.dtype)
        samples = list(zip(conductivity, out, solved, strict=True))
        list(spread(lambda sample: self._in_panels(*sample), samples, threads))
        return Fields(self.mesh, self.network, out, solved[:, : self.n_nodes], threads)

"""NtD matrices of the unit disk, as a problem for the classical methods."""

from collections.abc import Callable
from copy import copy
from functools import lru_cache

import numpy as np

from calderon.forward.disk import disk_solver
from calderon.forward.noise import kernel_norm, profile_between
from calderon.geometry.arcs import Arcs
from calderon.geometry.fourier import frequencies, truncate, unit_ntd
from calderon.geometry.mesh import square_to_disk
from calderon.inverse.classical.lattice import Lattice
from calderon.inverse.classical.problem import Jacobian, Levelled, Problem, ReferenceBody
from calderon.inverse.classical.whitening import Errors, Nuisance
from calderon.inverse.linear.ntd_encoder import rough_resistivity
from calderon.inverse.misfit import NTD_TOLERANCE

_MODES, _GRID = 20, 64
_DEGREE = 24  # Entry (j, k) sees the body through r^(j + k - 2): higher ones see only its rim.
_MODEL_ERROR = 0.01


class DiskProblem(Problem):
    """The values are the entries of low degree, with the paper's noise.

    Args:
        n_modes: J of the data.
        cells: Of the solver's square.
        arcs: The measured part of the boundary, whose currents then take the place of the modes.
    """

    def __init__(
        self, n_modes: int, cells: int | None, body: ReferenceBody, arcs: Arcs | None = None
    ) -> None:
        currents = arcs.currents if arcs else np.eye(2 * min(n_modes, _MODES))
        self._modes = n_modes = len(currents) // 2
        j = arcs.frequencies if arcs else frequencies(n_modes)
        self._currents, j = currents[:, j <= _MODES], j[j <= _MODES]
        grid = max(round(cells**0.5) if cells else _GRID, n_modes)
        self._solver = disk_solver(grid, n_modes)
        axis = np.linspace(-1, 1, grid + 1)
        nodes = square_to_disk(axis + 1j * axis[:, None])
        corners = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], -1)
        a, b, c, d = corners.reshape(-1, 4).T
        areas = np.abs(((c - a).conj() * (d - b)).imag) / 2
        super().__init__(Lattice(corners.view(float).reshape(-1, 4, 2), areas), body)

        used = j[:, None] + j <= _DEGREE
        self._entries, self._pairs = used, np.triu(used)
        number = np.zeros(used.shape, int)
        number[self._pairs] = number.T[self._pairs] = np.arange(self._pairs.sum())
        # What is left of another solver's.
        mesh_error = self._between(np.diag(frequencies(n_modes) / 32**2))[self._entries]
        self._calibration: Callable[[np.ndarray], np.ndarray] = np.asarray
        profile = profile_between(self._currents)
        self.errors = Errors(
            expansion=np.eye(self._pairs.sum())[number[self._entries]],
            homogeneous=self.simulate(np.ones((1, 1)))[0]
            if body
            else self._between(unit_ntd(n_modes))[self._pairs],
            weights=1 / profile[self._entries],
            nuisances=[Nuisance(mesh_error[:, None], 0.02)],
            coupling=np.diag(profile[self._pairs] ** 2),
            model_error=_MODEL_ERROR,
            tolerance=NTD_TOLERANCE,
        )

    def _between(self, ntd: np.ndarray) -> np.ndarray:
        return self._currents.T @ ntd @ self._currents

    def taking(
        self, calibration: Callable[[np.ndarray], np.ndarray], level: float
    ) -> "DiskProblem":
        """The same, for matrices that `calibration` brings from that `level` to one of 1."""
        problem = copy(self)
        problem._calibration, problem.level = calibration, level
        return problem

    def levelled(self, data: np.ndarray) -> Levelled:
        ntd = truncate(self._calibration(data), self._modes).astype(float)
        resistivity = rough_resistivity(ntd)
        ntd /= resistivity[:, None, None]
        return Levelled(
            values=self._between(ntd)[:, self._entries],
            levels=self.level / resistivity,
            sizes=kernel_norm(ntd),
        )

    def simulate(self, admittivity: np.ndarray) -> np.ndarray:
        return self._between(self._solver.on_cells(admittivity * self.body, threads=1))[
            :, self._pairs
        ]

    def linearize(self, conductivity: np.ndarray) -> tuple[np.ndarray, Jacobian]:
        at = self._solver.linearize(conductivity[None], threads=1)
        rows, columns = np.nonzero(self._pairs)
        pairs = self._between(at.matrices[0])[self._pairs]
        return pairs, lambda basis: at.jacobian(rows, columns, basis, self._currents)[0]


disk_problem = lru_cache(4)(DiskProblem)

"""Instruments as they really are, and the impedance matrices of bodies in them."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from calderon.forward.body import BodyModel
from calderon.forward.ring import UNSEEN_CONTACT
from calderon.geometry.cells import USUAL_CELLS, mesh_of
from calderon.geometry.instrument import Instrument
from calderon.geometry.mesh import ElectrodeMesh
from calderon.inverse.cells import cell_conductivities, water_shares
from calderon.inverse.classical.lattice import Lattice
from calderon.inverse.classical.locating import sliding_ways
from calderon.runtime.chance import log_uniform, log_uniforms

_CELLS = {2: 6000, 3: 17_000}
_SLIPS, _BELT_SLIPS = (0.002, 0.025), (0.03, 0.08)  # Of electrodes, in radii.
_STRETCHES = np.array([0.08, 0.08, 0.25])  # Of a chest, along x, y and z.
_CONTACTS = 1e-3, 0.1  # In radii.


def training_mesh(instrument: Instrument) -> ElectrodeMesh:
    """Another than that of the encoder, wherever the body can be meshed anew."""
    return mesh_of(instrument, _CELLS[instrument.dimension], even=True)


@lru_cache(2)
def _stated(mesh: ElectrodeMesh, size: float) -> np.ndarray:
    ones = np.ones((1, len(mesh.cells)))
    return BodyModel(mesh).impedance(ones, UNSEEN_CONTACT * size, threads=1)[0]


def stated_impedance(instrument: Instrument) -> np.ndarray:
    """Of the homogeneous body, as its user describes it."""
    return _stated(mesh_of(instrument, USUAL_CELLS[instrument.dimension]), instrument.size)


@dataclass(frozen=True, kw_only=True, eq=False)
class Vessel:
    """One body with its electrodes, for some bodies in it.

    Attributes:
        instruments: As their user describes them: the same body, under each of some protocols.
        warp: How far it is from its stated shape, in radii.
        living: Whether its reference is as uneven as a chest, and its changes as soft.
        touches: Whether it is encoded for a model of touches.
    """

    instruments: tuple[Instrument, ...]
    warp: float
    living: bool = False
    touches: bool = False

    def _slipped(self, rng: np.random.Generator, mesh: ElectrodeMesh) -> ElectrodeMesh:
        """With each electrode off its place."""
        slip = log_uniform(rng, *(_BELT_SLIPS if self.living else _SLIPS))
        ways = self.instruments[0].size * (sliding_ways(mesh) + 0.1 * np.eye(mesh.dimension))
        return mesh.slipped(np.matvec(ways, rng.normal(0, slip, ways.shape[:2])))

    def _bent(self, rng: np.random.Generator, mesh: ElectrodeMesh) -> ElectrodeMesh:
        """With all that is in it. A chest's proportions are a guess."""
        d, size, nodes = mesh.dimension, self.instruments[0].size, mesh.nodes
        waves = np.sin(nodes @ rng.normal(0, 1 / size, (d, 8)) + rng.uniform(0, 2 * np.pi, 8))
        nodes = nodes + waves @ rng.normal(0, self.warp * size / 2, (8, d))
        return replace(mesh, nodes=nodes * rng.lognormal(0, _STRETCHES[:d] * self.living))

    def impedances(
        self, rng: np.random.Generator, logs: np.ndarray, axes: tuple[np.ndarray, ...]
    ) -> np.ndarray:
        """Of flat images of log γ on the pixels at `axes`.

        A coarse mesh errs most at the electrodes, so its empty body is swapped for a finer one's.
        """
        instrument = self.instruments[0]
        mesh, size = training_mesh(instrument), instrument.size
        actual = self._slipped(rng, mesh)
        means = Lattice(actual.nodes[mesh.cells], actual.volumes).cell_means(axes)
        cells = cell_conductivities((means.astype(np.float32) @ water_shares(logs).T).T)
        contact = log_uniform(rng, *_CONTACTS) * log_uniforms(rng, 0.5, 2, len(mesh.electrodes))
        model = BodyModel(self._bent(rng, actual))
        # That one errs too, by a part of the same.
        error = (stated_impedance(instrument) - _stated(mesh, size)) * rng.uniform(0.9, 1.5)
        return model.impedance(cells, contact * size, threads=1) + error

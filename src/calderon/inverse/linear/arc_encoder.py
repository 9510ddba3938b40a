"""From the NtD matrices of a part of the boundary to the input of a model for rings.

Such a model has learned from rings that lack some of their electrodes, and is told what is unseen.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import orth

from calderon.forward.noise import kernel_norm, profile_between
from calderon.geometry.arcs import Arcs
from calderon.geometry.fourier import frequencies, unit_ntd
from calderon.inverse.linear.ntd_encoder import rough_resistivity
from calderon.inverse.linear.spectrum import MODES
from calderon.inverse.linear.value_encoder import ValueEncoder
from calderon.inverse.linear.wiener import Encoding

_MESH_ORDERS = 2, 4  # Another solver's relative error grows with these powers of the frequency.


class ArcEncoder(ValueEncoder):
    """Encodes `Arcs.completed` matrices. Its values are those between the arcs' currents.

    Args:
        matrices: A prior's directions, from `basis_matrices`.
        n_modes: The network's frequencies.
    """

    def __init__(self, arcs: Arcs, matrices: np.ndarray, n_modes: int) -> None:
        self._arcs, self._upper = arcs, np.triu_indices(len(arcs.frequencies))
        profile = profile_between(arcs.currents) * np.sqrt(2 + 2 * np.eye(len(arcs.frequencies)))
        self._unit = profile[0, 0]  # The values are then about as large as a ring's.
        self._weights = self._unit / profile[self._upper]
        growths = [np.diag(frequencies(MODES) ** (order - 1.0)) for order in _MESH_ORDERS]
        errors = self.simulated(np.array(growths))
        self._nuisances = orth(errors.T / np.linalg.norm(errors, axis=1))
        self.size = len(self._weights) - len(_MESH_ORDERS) - 1
        self._homogeneous = self.simulated(unit_ntd(MODES)[None])[0]
        super().__init__(self.simulated(matrices), self._homogeneous, n_modes)

    def simulated(self, changes: np.ndarray) -> np.ndarray:
        seen = self._arcs.seen(changes)
        return (seen + seen.mT)[:, *self._upper] * self._weights

    def whiten(self, values: np.ndarray) -> np.ndarray:
        return (values - values @ self._nuisances @ self._nuisances.T).astype(np.float32)

    def __call__(self, ntd: np.ndarray) -> Encoding:
        ntd = ntd / (rough := rough_resistivity(ntd))[:, None, None]
        found = super().__call__(self.simulated(ntd) - self._homogeneous)
        deviation = found.noise * np.sqrt(np.square(self._drift).mean()) / self._unit
        return replace(
            found, background=found.background / rough, noise=deviation / kernel_norm(ntd)
        )

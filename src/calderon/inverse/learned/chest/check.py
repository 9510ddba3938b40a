"""The misfit of a chest's images, by simulating them in the solid that its reference showed."""

import numpy as np

from calderon.forward.chest import SolidChest, layer_levels, port_weights, probe_weights, unpacked
from calderon.geometry.section import triangle_means
from calderon.inverse.learned.chest.belt import WIDTH, Belt
from calderon.inverse.learned.chest.network import DRAWN, Anatomy
from calderon.inverse.misfit import misfit

TOLERANCE = 0.3
"""The share of a change that even its true image leaves, since the anatomy is an estimate."""
_BELT, _REACH = 0.07, 0.7  # The usual half height of electrodes, and of a change; in radii.
_GAINS = 0.3, 2.0  # How far a change reaches above and below the belt scales its data this much.


class SolidCheck:
    """Solves one chest once. Each image is then simulated to first order."""

    def __init__(self, belt: Belt, anatomy: Anatomy) -> None:
        means, levels = triangle_means()[:, DRAWN], layer_levels(anatomy.height, _BELT)
        tissues = np.tile(np.exp(means @ anatomy.tissues), (len(levels) - 1, 1))
        solid, ports = SolidChest(anatomy.skin, levels, tissues), port_weights(belt.turns, WIDTH)
        values = belt.measure(ports, solid.impedance)
        values = np.copysign(np.maximum(np.abs(values), np.median(np.abs(values)) / 5), values)
        reached = np.diff(levels.clip(0, _REACH)) / np.diff(levels)
        jacobian = reached @ solid.jacobian().reshape(-1, *tissues.shape) @ means
        responses = belt.measure(probe_weights(belt.turns), unpacked(jacobian.T.astype(np.float32)))
        self._responses = (-responses / values).astype(np.float32)
        x, y = solid.points.real, solid.points.imag
        motions = np.array([solid.moved(shift) for shift in (x, 1j * y, 1j * y**2)])
        self._motions = (belt.measure(ports, motions) / values).astype(np.float32)

    def __call__(
        self, images: np.ndarray, changes: np.ndarray, weights: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        """For `ChangeEncoder.changes` with their weights, and the noise in each of their values."""
        wall = np.linalg.qr((self._motions * weights).T)[0]
        pair = np.array([changes, images @ self._responses * weights])
        measured, simulated = pair - pair @ wall @ wall.T
        gains = np.vecdot(measured, simulated) / (np.vecdot(simulated, simulated) + 1e-30)
        left = measured - gains.clip(*_GAINS)[:, None] * simulated
        variances = np.square(noise) * np.count_nonzero(weights) + 1e-30
        return misfit(np.vecdot(left, left), np.vecdot(changes, changes), variances, TOLERANCE)

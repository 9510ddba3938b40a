"""From any subset of a ring's calibrated values to the network's input."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import orth

from calderon.forward.disk import disk_solver
from calderon.forward.ring import Ring
from calderon.geometry.fourier import unit_ntd
from calderon.inverse.linear.spectrum import MODES
from calderon.inverse.linear.value_encoder import ValueEncoder
from calderon.inverse.linear.wiener import Encoding
from calderon.quality.values import LEAST_VALUES, TooFewValuesError

_UNEXPLAINED = 0.1  # Of a body's signal, once its image is simulated.


def ntd_changes(bodies: np.ndarray) -> np.ndarray:
    """R(γ) - R(1) of images whose background is 1, by a coarse solver."""
    return disk_solver(48, MODES)(bodies, threads=1) - unit_ntd(MODES).astype(np.float32)


def _averaging(ring: Ring, live: np.ndarray, distortion: float) -> sparse.csr_array:
    """Pool the live values of each meter whose currents are combinations of one another.

    Half of the noise is taken to be white, and half to follow the currents as model error does.
    On a distorted body the errors grow with the values, so relative changes count alike.
    """
    sizes = np.abs(ring.homogeneous) / np.median(np.abs(ring.homogeneous[live]))
    weights = np.hypot(1, 10 * distortion) / np.hypot(1, 10 * distortion * np.maximum(sizes, 0.5))
    currents, meter = ring.protocol.currents, ring.protocol.distinct_meters[1]
    currents = currents * (weights / np.linalg.norm(currents, axis=1))[:, None]
    groups = [np.flatnonzero(live & (meter == which)) for which in np.unique(meter[live])]
    blocks = []
    for group in groups:
        left, sizes, _ = np.linalg.svd(currents[group], full_matrices=False)
        blocks.append((left / np.sqrt(1 + sizes**2))[:, sizes > 1e-3].T)
    choice = sparse.diags_array(weights, format="csr")[np.concatenate(groups)]
    return sparse.csr_array(sparse.block_diag(blocks) @ choice, dtype=np.float32)


def _nuisances(
    ring: Ring, live: np.ndarray, leak: np.ndarray | None, absolute: bool, is_chest: bool
) -> np.ndarray:
    """Directions (rows) in which a frame moves for reasons other than the body."""
    protocol = ring.protocol
    directions = [ring.contact_effects]
    if leak is not None:
        common_mode = np.c_[protocol.currents, np.abs(protocol.currents).max(1)]
        directions.append(common_mode.T * leak / ring.norms)
    if absolute or is_chest:
        directions.append(ring.position_effects)
    if absolute:
        meter, drive = protocol.distinct_meters[1], protocol.distinct_currents[1]
        # Where each value drives every electrode, gains of the currents would swallow the body.
        for channel in (meter,) if protocol.on_driven.all() else (meter, drive):
            if channel.max() < ring.electrodes.count:
                gains = (channel == np.arange(channel.max() + 1)[:, None]) * ring.homogeneous
                gains = gains[(gains * live).any(1)]  # A dead channel's would be the background.
                directions.append(gains - gains.mean(0))  # Their mean is the background.
    return np.concatenate(directions)


class RingEncoder(ValueEncoder):
    """Encodes a ring's values, less their baseline, in the units of `Ring`.

    Args:
        ring: The instrument as calibrated.
        matrices: A prior's directions, from `basis_matrices`.
        n_modes: The network's frequencies.
        live: Which values to use.
        leak: How a common-mode voltage shows in each value, where that is known.
        absolute: Whether the baseline is computed, so that the instrument's errors do not cancel.
        distortion: How far the reference body is from a homogeneous disk; see `Calibration`.
        is_chest: Whether the body moves its electrodes, and has no water level to drift.
    """

    def __init__(
        self,
        ring: Ring,
        matrices: np.ndarray,
        n_modes: int,
        *,
        live: np.ndarray,
        leak: np.ndarray | None,
        absolute: bool,
        distortion: float,
        is_chest: bool,
    ) -> None:
        if live.sum() < LEAST_VALUES:
            raise TooFewValuesError
        self.ring, self._pool = ring, _averaging(ring, live, distortion)
        self._is_chest, self._untrusted = is_chest, distortion * (1.2 if is_chest else 0.6)
        nuisances = self._pool @ _nuisances(ring, live, leak, absolute, self._is_chest).T
        lengths = np.linalg.norm(nuisances, axis=0)
        self._nuisances = orth(nuisances / np.maximum(lengths, 1e-9), 0.02).astype(np.float32)
        self.size = len(nuisances) - self._nuisances.shape[1] - 1
        if self.size < LEAST_VALUES:
            raise TooFewValuesError

        density = ring.response.density.astype(np.float32)
        super().__init__(ring.values(density.T @ matrices @ density), ring.homogeneous, n_modes)

    def whiten(self, values: np.ndarray) -> np.ndarray:
        pooled = (self._pool @ values.T.astype(np.float32)).T
        return pooled - pooled @ self._nuisances @ self._nuisances.T

    def simulated(self, changes: np.ndarray) -> np.ndarray:
        return self.ring.values(self.ring.response.impedance_change(changes))

    def levelled(self, encoding: Encoding, bodies: np.ndarray) -> Encoding:
        """With the backgrounds fitted again, now that images of background 1 explain most."""
        residual = encoding.signal - self.whiten(self.simulated(ntd_changes(bodies)))
        inside, along = residual @ self._left, residual @ self._drift_outside
        ratio = encoding.deviation / (_UNEXPLAINED * encoding.amplitude)
        drift = self._drift_size(inside, along, ratio).clip(-0.3, 0.3)
        return replace(encoding, background=encoding.background / (1 + drift))

"""Fitting a tank, flat or tall, and its instrument to one frame."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth
from scipy.optimize import nnls

from calderon.forward.ring import Ring
from calderon.forward.transfers import Transfers
from calderon.geometry.instrument import Instrument
from calderon.inverse.channels import fit_channels
from calderon.inverse.linear.ring_calibration import RingCalibration
from calderon.quality.values import is_redundant, trusted_values

TALL = 0.25
"""From this `tallness` on, an absolute image of a tank must allow for its height."""

_DECAYS = np.array([0, 1, 2, 4, 8, 16])  # Of a transfer with the distance, by radii.
_RIDGE = 0.02  # On all of them but the flat one.
_TOO_SMALL = 0.1  # Of the median value: a smaller one's ratio to its model is mostly error.
_LEAST_GAIN = 0.1
_LEAST_TOLERANCE = 0.03  # What the check's coarse mesh gets wrong of a smooth body.
USUAL_MISMATCH = 0.025
"""Of real empty tanks, such as KIT4's and RPI's. Without a reference it does not cancel."""


@dataclass(frozen=True, kw_only=True, eq=False)
class TankCalibration:
    """How frames follow from the relative changes x of a tank's transfers.

    In the units of `Ring`, a frame is `unchanged` + `slopes` x.

    Attributes:
        ring: The instrument, with the contact impedances found.
        conductance: Sheet conductance of the background, in S.
        unchanged: The reference, or else the homogeneous tank.
        slopes: Shape (values, transfers).
        gains: Each value of the reference over that of the homogeneous tank.
        falloff: Each transfer of the homogeneous tank over that of a flat one.
        mismatch: The share of the frame that the tank and the gains of its channels leave.
        leak: How a common-mode voltage shows in each value, where the protocol reveals it.
    """

    ring: Ring
    transfers: Transfers
    conductance: float
    unchanged: np.ndarray
    slopes: np.ndarray
    gains: np.ndarray
    falloff: np.ndarray
    mismatch: float
    leak: np.ndarray | None
    absolute: bool

    @property
    def tallness(self) -> float:
        """The logarithm of `falloff` from the nearest pairs to the farthest; 0 for a flat tank."""
        return float(np.log(self.falloff.max() / self.falloff.min()))

    @property
    def model_error(self) -> float:
        """The share of a body's signal that no flat tank gives.

        It grows with what the reference leaves unexplained, and with the tank's height.
        """
        mismatch = USUAL_MISMATCH if self.absolute else self.mismatch
        return math.hypot(1.5 * mismatch, 0.25 * self.tallness)

    @property
    def tolerance(self) -> float:
        """The share of a body's signal that the check would leave even of its true image."""
        return math.hypot(_LEAST_TOLERANCE, self.model_error)

    def changes(self, voltages: np.ndarray) -> np.ndarray:
        """Frames in V → changes in the units of `Ring`; NaN where a value is missing."""
        return voltages * (self.conductance / self.ring.norms) - self.unchanged


def error_scales(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """How the errors of values compare: those of small ones are alike, and large ones' grow."""
    return np.hypot(values, np.median(np.abs(values[used])))


def _falloff(
    ring: Ring, flat: np.ndarray, distances: np.ndarray, values: np.ndarray, used: np.ndarray
) -> np.ndarray:
    """The positive sum of exponentials in the distance that best turns a flat tank into `values`.

    Current that can spread upwards falls off faster with distance than in a flat tank.
    """
    decays = np.exp(-np.outer(distances - distances.min(), _DECAYS))
    system = np.c_[flat @ decays, values][used] / error_scales(values, used)[used, None]
    contacts = orth(ring.contact_effects.T[used] / error_scales(values, used)[used, None])
    system -= contacts @ (contacts.T @ system)
    # Where the protocol cannot tell, as with opposite drive on 8 electrodes, the tank stays flat.
    system = np.r_[system, _RIDGE * np.diag(np.linalg.norm(system, axis=0))[1:-1]]
    falloff = decays @ nnls(system[:, :-1], system[:, -1])[0]
    return np.maximum(falloff, 0.01 * falloff.max()) if falloff.any() else 1 + falloff


def calibrate_tank(
    fitted: RingCalibration, frame: np.ndarray, *, tall: bool, power: float = 1
) -> TankCalibration:
    """From a ring that is `fitted` to the same frame. Unless it may be `tall`, the tank is flat.

    Args:
        power: A factor on the tallness that fits best.
    """
    ring, protocol, live = fitted.ring, fitted.ring.protocol, np.isfinite(frame)
    transfers, used = Transfers(ring.electrodes), trusted_values(protocol, live)
    values = frame * fitted.conductance / ring.norms
    flat = transfers.expansion(protocol) * transfers.of(ring.response.impedance)
    flat /= ring.norms[:, None]
    falloff = np.ones(flat.shape[1])
    if tall:
        falloff = _falloff(ring, flat, transfers.distances, values, used)
        falloff *= (falloff / np.median(falloff)) ** (power - 1)
    model = ring.homogeneous + flat @ (falloff - 1)
    instrument = Instrument(name="a tank", electrodes=ring.electrodes, protocol=protocol)
    volts = ring.norms / fitted.conductance
    channels = fit_channels(instrument, frame, model * volts, absolute=fitted.absolute)
    gains = channels.gains
    if not fitted.absolute and protocol.paired and not is_redundant(protocol):
        # No other value says what this one should be, so the reference is taken at its word.
        expected, floor = gains * model, _TOO_SMALL * np.median(np.abs(model[used]))
        excess = np.where(used, values - expected, 0) * expected / (expected**2 + floor**2)
        gains = np.maximum(gains * (1 + excess), _LEAST_GAIN)
    return TankCalibration(
        ring=ring,
        transfers=transfers,
        conductance=fitted.conductance,
        unchanged=model if fitted.absolute else values,
        slopes=gains[:, None] * flat * falloff,
        gains=gains,
        falloff=falloff,
        mismatch=channels.mismatch,
        leak=None if channels.leak is None else channels.leak * channels.gains,
        absolute=fitted.absolute,
    )

"""Fitting a ring's background, contacts and channels to one frame, on the disk."""

from dataclasses import dataclass

import numpy as np

from calderon.forward.electrodes import ElectrodeModel
from calderon.forward.ring import UNSEEN_CONTACT, Ring
from calderon.geometry.instrument import Instrument
from calderon.inverse.channels import CONTACT_RANGE, Channels, check_resistance, fit_channels
from calderon.inverse.linear.priors import LinearPrior
from calderon.inverse.linear.ring_encoder import RingEncoder
from calderon.quality.values import LEAST_VALUES, TooFewValuesError, trusted_values


@dataclass(frozen=True, kw_only=True, eq=False)
class RingCalibration(Channels):
    """What turns a ring's volts into the changes that a model was trained on.

    Attributes:
        ring: The instrument, with the contact impedances found.
        conductance: Sheet conductance of the background, in S.
        baseline: The frame of no change, in V: the reference, or else the homogeneous disk.
        absolute: Whether there was no reference.
    """

    ring: Ring
    conductance: float
    baseline: np.ndarray
    absolute: bool

    def changes(self, voltages: np.ndarray) -> np.ndarray:
        """Frames in V → changes in the units of `Ring`; NaN where a value is missing."""
        return (voltages - self.baseline) * (self.conductance / (self.gains * self.ring.norms))

    def encoder(self, prior: LinearPrior, live: np.ndarray) -> RingEncoder:
        """For changes that have the `live` values."""
        return RingEncoder(
            self.ring,
            prior.matrices,
            prior.n_modes,
            live=live,
            leak=self.leak,
            absolute=self.absolute,
            distortion=self.distortion,
            is_chest=self.is_chest,
        )


def _fit_contact(instrument: Instrument, values: np.ndarray, live: np.ndarray) -> Ring:
    electrodes, protocol = instrument.electrodes, instrument.protocol
    ring = Ring(electrodes, protocol, UNSEEN_CONTACT)
    if not (live & protocol.on_driven).any():
        return ring
    model, trusted = ElectrodeModel(electrodes), trusted_values(protocol, live)
    contact = np.full(electrodes.count, UNSEEN_CONTACT)
    for _ in range(3):  # Gauss-Newton: the values are nearly linear in the contacts.
        homogeneous = ring.values(model.response(contact).impedance)
        effects, free = ring.contact_effects.T, np.c_[homogeneous, ring.contact_effects.T]
        resistance = np.linalg.lstsq(free[trusted], values[trusted], rcond=1e-6)[0][0]
        if resistance <= 0:
            break
        excess = (values / resistance - homogeneous)[live]
        step = np.linalg.lstsq(effects[live], excess, rcond=1e-6)[0]
        contact = (contact + step).clip(*CONTACT_RANGE)
    return Ring(electrodes, protocol, contact)


def calibrate_ring(instrument: Instrument, frame: np.ndarray, *, absolute: bool) -> RingCalibration:
    """Calibrate a ring on a reference or, if `absolute`, on the frame to be imaged."""
    protocol, live = instrument.protocol, np.isfinite(frame)
    if live.sum() < LEAST_VALUES:
        raise TooFewValuesError
    norms, used = protocol.norms, trusted_values(protocol, live)
    values = np.where(live, frame, 0) / norms
    ring = _fit_contact(instrument, values, live)
    model = ring.homogeneous[used]
    check_resistance(resistance := float(values[used] @ model / (model @ model)), instrument)
    homogeneous = ring.homogeneous * norms * resistance
    return RingCalibration(
        ring=ring,
        conductance=1 / resistance,
        baseline=homogeneous if absolute else frame,
        absolute=absolute,
        **vars(fit_channels(instrument, frame, homogeneous, absolute=absolute)),
    )

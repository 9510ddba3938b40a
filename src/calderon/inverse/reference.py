"""Choosing the reference frame of a recording that names none."""

from dataclasses import replace

import numpy as np

from calderon.data.lazy import blocks
from calderon.data.measurement import ElectrodeData
from calderon.forward.ring import Ring
from calderon.inverse.calibration import UNSEEN_CONTACT, trusted_values

_TANK_MISMATCH = 0.2  # An empty tank differs less than this from the homogeneous disk.
_AS_GOOD = 1.15


def with_own_reference(data: ElectrodeData) -> ElectrodeData:
    """The emptiest frame of a tank, or the most conductive frame of a body: full expiration."""
    protocol = data.instrument.protocol
    ring = Ring(data.instrument.electrodes, protocol, UNSEEN_CONTACT)
    trusted = trusted_values(protocol, np.ones(protocol.size, bool))
    model = ring.homogeneous[trusted]
    scores = []
    for block in blocks(data.voltages):
        values = (block / ring.norms)[:, trusted]
        live = np.isfinite(values)
        values[~live] = 0
        product, power, energy = values @ model, live @ model**2, np.square(values).sum(1)
        with np.errstate(all="ignore"):
            mismatch = np.sqrt(np.maximum(energy * power / product**2 - 1, 0))
            scores.append(np.c_[live.sum(1), product / power, mismatch])
    counts, resistance, mismatch = np.concatenate(scores).T

    # A frame that lacks values would take them from all the others, and a glitch is no reference.
    whole = (counts >= np.median(counts)) & (resistance > 0.5 * np.nanmedian(resistance))
    mismatch = np.where(whole, mismatch, np.inf)
    if mismatch.min() < _TANK_MISMATCH:
        frame = int(np.argmax(mismatch <= _AS_GOOD * mismatch.min()))
        reason = "the first that looks like an empty tank"
    else:
        usual = whole & (mismatch <= 1.5 * np.median(mismatch[whole] if whole.any() else 0))
        frame = int(np.where(usual, resistance, np.inf).argmin())
        reason = "the most conductive, as a chest is at full expiration"
    note = f"The reference is frame {frame}, {reason}. Name another, or ask for absolute images."
    reference = data.voltages[frame : frame + 1][0].copy()
    return replace(data, reference=reference, notes=(*data.notes, note))

"""Every method for the disk, on any flat body without holes.

A conformal map carries the body onto the disk, and leaves each conductivity and each voltage as it
was. Only the electrodes move, so a wrong outline is no more than misplaced electrodes.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from calderon.data.image import Frameset
from calderon.forward.ring import Ring
from calderon.geometry.disk_map import disk_map
from calderon.geometry.instrument import Electrodes, Instrument
from calderon.geometry.raster import canvas_of
from calderon.geometry.transport import pushing
from calderon.inverse.calibration import UNSEEN_CONTACT, trusted_values
from calderon.inverse.ring_encoder import LEAST_VALUES
from calderon.runtime.errors import InputError

_USUAL_SLIP = 0.04  # Radians on the disk.
_EXPLAINED = 0.5  # The share of a reference's misfit that moving the electrodes may leave.


def _located(ring: Ring, frame: np.ndarray) -> Electrodes:
    """The electrodes where a reference shows them, unless something else spoils it more."""
    used, nominal = trusted_values(ring.protocol, np.isfinite(frame)), ring.electrodes
    if used.sum() < max(LEAST_VALUES, 3 * nominal.count) or ring.protocol.on_driven[used].any():
        return nominal
    sizes = np.abs(ring.homogeneous[used])
    weights = 1 / (sizes + 0.5 * np.median(sizes))
    values = frame[used] / ring.norms[used] * weights
    shifts, room, misfits = np.zeros(nominal.count), 0.45 * nominal.gaps, []
    for _ in range(5):
        model = ring.homogeneous[used] * weights
        residual = values * (model @ model) / (values @ model) - model
        misfits.append(np.sqrt(np.mean(residual**2)))
        effects = ring.position_effects[:, used] * weights
        effects -= np.outer(effects @ model, model) / (model @ model)
        # Neighbouring values err alike, so they count for fewer than they are.
        damping = (3 * max(misfits[-1], 1e-3) / _USUAL_SLIP) ** 2
        normal = effects @ effects.T + damping * np.eye(nominal.count)
        shifts += np.linalg.solve(normal, effects @ residual - damping * shifts)
        shifts = shifts.clip(-room, room)
        ring = replace(ring, electrodes=replace(nominal, centres=nominal.centres + shifts))
    return ring.electrodes if misfits[-1] < _EXPLAINED * misfits[0] else nominal


def on_disk(instrument: Instrument, reference: np.ndarray | None = None) -> Instrument:
    """The ring that measures on the conformal disk what the instrument does on its body.

    The frame of a homogeneous `reference` corrects the places of its electrodes.
    """
    if instrument.body is None:
        return instrument
    if instrument.body.outline is None:
        raise InputError(
            f"This needs a flat body without holes and with its electrodes on the rim, which "
            f"{instrument.name} is not. Reconstruct with the method gauss-newton, tv or greit."
        )
    electrodes = disk_map(instrument.body.outline).electrodes
    if reference is not None:
        electrodes = _located(Ring(electrodes, instrument.protocol, UNSEEN_CONTACT), reference)
    return replace(instrument, electrodes=electrodes, body=None)


def on_body(
    reconstructor: Callable[[np.ndarray], Frameset], instrument: Instrument
) -> Callable[[np.ndarray], Frameset]:
    """A reconstructor for `on_disk(instrument)`, as one that draws the body in its own shape."""
    if instrument.body is None:
        return reconstructor

    def reconstruct(frames: np.ndarray) -> Frameset:
        images = reconstructor(frames)
        pixels = images.conductivity.shape[-1]
        smoothly, nearest = pushing(instrument, pixels)
        carried: dict[str, Any] = {
            name: (smoothly if array.dtype.kind == "f" else nearest)(
                array.reshape(-1, pixels, pixels)
            ).reshape(array.shape)
            for name, array in images.per_frame().items()
            if array.ndim > 2 and array.size
        }
        return replace(
            images, canvas=canvas_of(instrument, pixels), instrument=instrument, **carried
        )

    return reconstruct

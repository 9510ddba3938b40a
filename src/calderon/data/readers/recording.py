"""Electrode data as a file gives it, before the user's instrument and reference are applied."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calderon.data.lazy import mapped, settled
from calderon.data.measurement import ElectrodeData, Frames, imaginary
from calderon.geometry.instrument import Instrument


@dataclass(frozen=True, kw_only=True, eq=False)
class Recording:
    """Frames of one length, real or complex.

    Attributes:
        values: Shape (frames, values).
        instrument: What the file or its format states; the values are then in its volts.
            None for plain numbers.
        reference: Frames that the file sets apart as the reference.
        in_phase: Whether the device itself has turned complex values to the current's phase.
    """

    values: Frames
    instrument: Instrument | None = None
    reference: Frames | None = None
    in_phase: bool = False
    frame_rate: float | None = None
    notes: tuple[str, ...] = ()

    def turned(self) -> "Recording":
        """The same in double precision and in phase, with NaN for all that is not finite."""
        if self.in_phase:
            return self
        notes = self.notes
        if np.iscomplexobj(self.values[:1]):
            notes += ("The values are complex: each frame's common phase was removed.",)
        reference = None if self.reference is None else in_phase(self.reference)
        return replace(self, values=in_phase(self.values), reference=reference, notes=notes)


def _phases(block: np.ndarray) -> np.ndarray:
    """The direction within ±90° that each frame's values lie along, whatever their signs."""
    # Capped weights keep a few wild values from setting it.
    sizes = np.nan_to_num(np.abs(block))
    weights = np.minimum(sizes, np.median(sizes, axis=1, keepdims=True) + sizes.max() * 1e-9)
    return np.angle(np.nansum(weights * np.exp(2j * np.angle(block)), axis=1, keepdims=True)) / 2


def in_phase(frames: Frames) -> Frames:
    """Cables and amplifiers delay all channels alike, and a resistive body delays none."""

    def finite(block: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            block = block.astype(complex if np.iscomplexobj(block) else float)
            block[~(np.abs(block) < 1e30)] = np.nan
        return block

    if not np.iscomplexobj(frames[:1]):
        return mapped(frames, finite)
    # Measuring from the first frame's phase keeps the sign steady when that is near ±90°.
    start = np.exp(-1j * _phases(finite(frames[:1])))

    def turned(block: np.ndarray) -> np.ndarray:
        block = finite(block) * start
        return block * np.exp(-1j * _phases(block))

    return mapped(frames, turned)


def with_frames(data: ElectrodeData, frames: Frames, **changes: Any) -> ElectrodeData:
    """The data with other frames, real or complex and in phase, and any other `changes`."""
    voltages, quadrature = settled(frames), None
    if np.iscomplexobj(voltages[:1]):
        voltages, quadrature = (settled(mapped(voltages, part)) for part in (np.real, imaginary))
    return replace(data, voltages=voltages, quadrature=quadrature, **changes)

"""From the numbers that a device wrote, real or complex, to electrode data."""

from dataclasses import replace
from typing import Any

import numpy as np

from calderon.data.lazy import Frames, mapped, mean_frame, settled
from calderon.data.measurement import ElectrodeData, imaginary
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError


def finite(block: np.ndarray) -> np.ndarray:
    """The values in double precision, with NaN for any that is infinite or absurdly large."""
    with np.errstate(invalid="ignore", over="ignore"):
        block = block.astype(complex if np.iscomplexobj(block) else float)
        block[~(np.abs(block) < 1e30)] = np.nan
    return block


def _common_phases(block: np.ndarray) -> np.ndarray:
    """The direction within ±90° of the line that each frame's values lie on.

    Crosstalk adds the same to every value, so the line may miss zero.
    """
    sizes = np.nan_to_num(np.abs(block))
    scale = np.median(sizes, axis=1, keepdims=True) + sizes.max(1, keepdims=True) * 1e-9 + 1e-30
    # These weights keep a few wild values from setting it.
    weights, values = (sizes > 0) / (1 + np.square(sizes / scale)), np.nan_to_num(block) / scale
    weights /= weights.sum(1, keepdims=True) + 1e-30
    mean, square, power = (
        np.vecdot(weights, own)[:, None] for own in (values, values**2, np.abs(values) ** 2)
    )
    # Values that are all alike show no line of their own. Theirs is the one through zero.
    alike = (np.abs(mean) ** 2 / (power + 1e-30)) ** 32
    return np.angle(square - (1 - alike) * mean**2) / 2


def in_phase(frames: Frames) -> Frames:
    """The frames, each turned by its common phase if they are complex.

    Cables and amplifiers delay all channels alike, and a resistive body delays none.
    """
    if not np.iscomplexobj(frames[:1]):
        return mapped(frames, finite)
    # Measuring from the first frame's phase keeps the sign steady when that is near ±90°.
    start = np.exp(-1j * _common_phases(finite(frames[:1])))

    def turned(block: np.ndarray) -> np.ndarray:
        block = finite(block) * start
        return block * np.exp(-1j * _common_phases(block))

    return mapped(frames, turned)


def with_frames(data: ElectrodeData, frames: Frames, **changes: Any) -> ElectrodeData:
    """The data with other frames, real or complex and in phase, and any other `changes`."""
    voltages, quadrature = settled(frames), None
    if np.iscomplexobj(voltages[:1]):
        voltages, quadrature = (settled(mapped(voltages, part)) for part in (np.real, imaginary))
    return replace(data, voltages=voltages, quadrature=quadrature, **changes)


def cut_frame_notes(count: int, left: int) -> tuple[str, ...]:
    """What to say of a recording with `count` whole frames, and `left` bytes after them."""
    if not count:
        raise InputError("It is cut short before the end of its first frame. Copy it again.")
    note = f"After {count} whole frames come {left} bytes of none; they were left out."
    return (note,) if left else ()


def electrode_data(
    frames: Frames, instrument: Instrument, reference: Frames | None = None, **fields: Any
) -> ElectrodeData:
    """Frames in volts, and any that are to be averaged as their reference, as a measurement.

    `fields` are its other attributes, such as `frame_rate`.
    """
    data = ElectrodeData(instrument=instrument, voltages=frames, **fields)
    if np.iscomplexobj(frames[:1]):
        data = data.noting("The values are complex: each frame's common phase was removed.")
    data = with_frames(data, in_phase(frames))
    return data if reference is None else data.against(mean_frame(in_phase(reference)))

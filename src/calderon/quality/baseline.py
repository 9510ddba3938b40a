"""Checks of the data and its reference as wholes: their offset, direction, unit and outline."""

from dataclasses import replace

import numpy as np

from calderon.geometry.builtin import usual_ring
from calderon.quality import thresholds
from calderon.quality.jumps import power_of_ten
from calderon.quality.likeness import Template, nearest_values, typical_size, upper_median
from calderon.runtime.errors import InputError


def _reshaping(ratio: float, frame: np.ndarray, reference: np.ndarray) -> float:
    """How unevenly the values changed, as a logarithm. A gain changes them all alike.

    An object that nearly fills the tank does so too, but for the values next to the drive.
    """
    sizes = np.abs([frame / ratio, reference]) + 0.2 * typical_size(reference)
    sizes = sizes[:, np.isfinite(sizes).all(0)]
    changes = np.log(sizes[0] / sizes[1])
    low, middle, high = np.quantile(changes, [0.25, 0.5, 0.75])
    nearest = np.median(changes[nearest_values(sizes[1])])
    return float(max(high - low, (middle - nearest) * np.sign(np.log(ratio))))


def common_unit(
    ratio: float, frame: np.ndarray, reference: np.ndarray, notes: list[str]
) -> list[float]:
    """What to multiply the frames and the reference by, if the first are `ratio` times as large."""
    reshaping = _reshaping(ratio, frame, reference)
    power = float(power_of_ten(np.array(ratio), reshaping))
    if power == 1 or abs(np.log(ratio)) < 5 * reshaping:
        if abs(np.log(ratio)) > max(np.log(thresholds.SAME_GAIN), 2 * reshaping):
            notes.append(
                f"The voltages are {ratio:.2g} times the reference's. That is imaged as a change "
                "of the whole bath, which cannot be told from another gain, current or unit."
            )
        return [1, 1]
    if abs(np.log(ratio / power)) > np.log(thresholds.SAME_GAIN):
        raise InputError(
            f"The voltages are {ratio:.3g} times the reference's. "
            "Give both in one unit, measured with the same gain and current."
        )
    doubt = ", though a change of the whole bath would look the same" * (0.01 < power < 100)
    # The one whose values are nearer a tenth of a volt is taken to be in volts.
    sizes = typical_size(np.array([frame, reference]))[:, 0]
    if np.abs(np.log(sizes / 0.1)).argmin():
        notes.append(f"The data was multiplied by {1 / power:g} to match the reference{doubt}.")
        return [1 / power, 1]
    notes.append(f"The reference was multiplied by {power:g} to match the data{doubt}.")
    return [1, power]


def check_direction(template: Template, frame: np.ndarray, reference: np.ndarray) -> None:
    """Refuse a frame that runs the other way than its reference. Alone, it would pass."""
    frame, reference = frame / template.size(frame), reference / template.size(reference)
    forwards, backwards = upper_median(np.abs(frame - [reference, reference[::-1]]))[:, 0]
    if forwards > thresholds.MIRROR_LEAD * backwards + 0.01 * typical_size(reference)[0]:
        raise InputError(
            "The data is the mirror image of its reference: one of them lists its values from "
            "last to first. Save both in the same order."
        )


def spreads(template: Template, frames: np.ndarray) -> np.ndarray:
    """How widely each frame's compressed values spread, over the homogeneous body's."""
    idle = np.where(template.idle, [template.model, *frames], np.nan)
    found = np.ma.masked_invalid(np.arcsinh(idle / typical_size(idle))).std(1).filled(np.nan)
    return found[1:] / (found[0] + 1e-12)


def check_offset(template: Template, frames: list[np.ndarray]) -> None:
    """Refuse frames with a large offset, which flattens them but leaves their likeness."""
    if template.two_electrode:  # The contacts are an offset.
        return
    # A large central insulator flattens a frame too, but it narrows the gaps between its values.
    flat = spreads(template, np.array(frames)) < thresholds.FLAT
    gaps = np.nanstd(np.array(frames)[:, template.idle], axis=1)
    if flat.all() or (flat & (gaps > thresholds.NARROWED * gaps.max())).any():
        raise InputError(
            "The values are nearly all alike, as if they shared an offset. Subtract the "
            "converter's zero level; if an insulator fills the body, give a reference."
        )


def check_outline(template: Template, frame: np.ndarray) -> None:
    """Refuse an empty body that closely fits the disk, or its outline numbered otherwise."""
    instrument = template.instrument
    count, used = instrument.electrodes.count, template.idle & np.isfinite(frame)
    numbers = np.arange(count)
    orders = [(sign * numbers + shift) % count for sign in (1, -1) for shift in numbers]
    disk = Template.of(replace(instrument, body=None, electrodes=usual_ring(count)))
    renumbered, misfits = [template.impedance[np.ix_(order, order)] for order in orders], []
    for impedance in [*renumbered, disk.impedance]:
        model = template.levelled(template.protocol.voltages(impedance))[used]
        weights = 1 / (np.abs(model) + typical_size(model))
        values, model = frame[used] * weights, model * weights
        scaled = values * (model @ model) / (values @ model)
        misfits.append(np.linalg.norm(scaled - model) / np.linalg.norm(model))
    if min(misfits) < thresholds.OUTLINE_FITS and misfits[0] > 5 * min(misfits) + 0.06:
        best = int(np.argmin(misfits))
        other = "a round body"
        if best < len(orders):
            other = f"one with electrode 1 at the place of its number {orders[best][0] + 1}"
        raise InputError(
            f"The voltages are not those of {instrument.name}, but closely those of {other}. "
            "Check the instrument's outline, and where its first electrode is."
        )

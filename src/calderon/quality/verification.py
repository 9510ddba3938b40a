"""Making sure that voltages mean what their instrument says, before they become an image.

The file's convention is found from a few frames. Then one sound frame, the reference if there is
one, is checked against the homogeneous body, and every frame against that baseline.
"""

from dataclasses import dataclass, replace

import numpy as np

from calderon.data.lazy import blocks, spaced
from calderon.data.measurement import ElectrodeData
from calderon.data.readers.recording import with_frames
from calderon.geometry.instrument import Instrument, Protocol
from calderon.quality import thresholds
from calderon.quality.ambiguity import twin_places
from calderon.quality.baseline import (
    check_direction,
    check_offset,
    check_outline,
    common_unit,
    spreads,
)
from calderon.quality.choice import Excerpt, agreed_matches
from calderon.quality.converter import has_filler
from calderon.quality.frames import FrameCheck
from calderon.quality.hardware import LeakRemoval
from calderon.quality.likeness import Template, typical_size
from calderon.quality.orders import Convention
from calderon.quality.ranking import Match
from calderon.quality.repairs import Monitor, Readout, Repairs
from calderon.runtime.errors import InputError
from calderon.runtime.progress import Progress, silent


@dataclass(frozen=True, kw_only=True, eq=False)
class Verdict:
    """Data that matches its instrument, and the findings that made it so.

    Attributes:
        match: The convention that the data was read in; None if it was taken as stated.
        dead: The electrodes, counted from 0, that were left out of any frame.
        ambiguous: Whether the protocol cannot tell two places apart.
        frame_notes: Those of the data's notes that hold for its own frames only.
    """

    data: ElectrodeData
    ambiguous: bool = False
    match: Match | None = None
    dead: tuple[int, ...] = ()
    repairs: Repairs | None = None
    frame_notes: tuple[str, ...] = ()

    def monitor(self) -> Monitor:
        """What checks and mends further frames of the same device, as they come."""
        return Monitor(self.repairs)


def excerpt_of(data: ElectrodeData) -> Excerpt:
    """A few evenly spaced frames of the data, with the usual conventions ranked on them."""
    frames = spaced(data.voltages, thresholds.SAMPLED_FRAMES)
    template, alone = Template.of(data.instrument), data.reference is None
    # With no empty frame to go by, a small offset cannot be told from an insulator at the centre.
    offset = alone and len(data) > 1
    offset = offset and not (spreads(template, frames) > thresholds.FLATTENED).any()
    return Excerpt.of("data", frames, template, hardware=alone, offset=offset)


def _unusable(role: str, notes: list[str]) -> str:
    """The refusal of the data or the reference, with the fault that the first note names."""
    return (
        f"No frame of the {role} can be used ({notes[0].split(',')[0].lower()}). Check the "
        "electrodes with `calderon inspect`, and that the instrument is the right one."
    )


def _soundest(
    convention: Convention, frames: np.ndarray, role: str, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, set[int]]:
    """Of a few frames, the one nearest to the homogeneous body's, without its gross faults.

    Also the values that those cost, and the dead electrodes. Smaller errors of the channels are no
    faults here, since they cancel in a change.
    """
    template = convention.template
    size = typical_size(frames[:, template.idle].ravel())
    model = template.model * size / typical_size(template.model[template.idle])
    leeway = thresholds.BASELINE_LEEWAY * (4 if template.overdriven else 1)
    check = FrameCheck(convention, np.where(np.isfinite(frames).any(0), model, np.nan), leeway)
    findings = check(frames)
    frames = check.sound(frames, findings)
    if not np.isfinite(frames).any():
        raise InputError(_unusable(role, check.notes(findings)))
    best = 0
    if len(frames) > 1:
        residuals, changes = check.model.unexplained(frames)
        rescaled = np.abs(np.log(np.abs(findings.sizes) / np.nanmedian(np.abs(findings.sizes))))
        costs = np.isnan(frames).mean(1) + 5 * residuals + changes + rescaled
        best = int(np.argmax(costs <= 1.01 * np.nanmin(costs)))
    found = findings[[best]]
    notes += check.notes(found, role if role == "reference" else 0)
    return frames[best], check.lost(found.cases[0]), check.dead(found)


def _reading_notes(excerpt: Excerpt, convention: Convention) -> list[str]:
    role, name, notes = excerpt.role, excerpt.template.instrument.name, []
    if not convention.is_assumed:
        notes.append(f"To fit {name}, the {role} was read as having {convention.name}.")
    if "backwards" in convention.name:
        notes.append("If the drives run backwards instead, the image is mirrored.")
    if np.isfinite(excerpt.clip):
        notes.append(f"The {role} clips at {excerpt.clip:.4g}; such values were left out.")
    return notes


def _readings(excerpts: list[Excerpt], notes: list[str]) -> tuple[Match, list[Readout]]:
    """The data's convention, and how to read the data and any reference."""
    matches, readings = agreed_matches(excerpts, notes), []
    filled = False
    for excerpt, match in zip(excerpts, matches, strict=True):
        said = _reading_notes(replace(excerpt, role="data"), match.convention)
        notes += [] if set(said) <= set(notes) else _reading_notes(excerpt, match.convention)
        readings.append(Readout(match.convention, excerpt.clip))
        filled |= has_filler(match.convention.template, readings[-1](excerpt.frames))
    if filled:
        notes.append("The values on driven electrodes are not usable, and were left out.")
        readings = [replace(r, kept=r.convention.template.idle) for r in readings]
    return matches[0], readings


def _as_found(
    instrument: Instrument,
    protocol: Protocol,
    convention: Convention,
    baseline: np.ndarray,
    notes: list[str],
) -> Instrument:
    """The instrument with the protocol that was found, and without a unit if it has none."""
    volts = typical_size(baseline)[0]
    if instrument.calibrated and volts > thresholds.PLAUSIBLE_VOLTS:
        instrument = replace(instrument, calibrated=False)
        notes.append(f"Values of about {volts:.3g} are not volts, so conductivity has no unit.")
    if convention.pattern:
        instrument = replace(instrument, name=f"{instrument.name} with {convention.pattern}")
    return instrument if protocol is instrument.protocol else replace(instrument, protocol=protocol)


def _repaired(
    data: ElectrodeData, excerpt: Excerpt, progress: Progress, *, absolute: bool
) -> Verdict:
    """Find the convention and a baseline, match the reference, and then judge every frame."""
    instrument, excerpts, notes = data.instrument, [excerpt], list[str]()
    if data.reference is not None:
        excerpts.append(Excerpt.of("reference", data.reference[None], excerpt.template))
    match, readings = _readings(excerpts, notes)
    convention, template = match.convention, match.convention.template
    samples = [read(each.frames) for read, each in zip(readings, excerpts, strict=True)]
    baseline, lost, dead = _soundest(readings[-1].convention, samples[-1], excerpts[-1].role, notes)

    # Of the frames that are not blank, the one nearest to the baseline in size stands for the data.
    check = FrameCheck(convention, baseline, usual=samples[0])
    found = check(samples[0])
    blank, sound = check.is_blank(found), check.sound(samples[0], found)
    nearest = np.lexsort((np.abs(np.log(np.abs(found.sizes))), blank))[0]
    frame, scales = (samples[0] if blank[nearest] else sound)[nearest], [1.0, 1.0]
    check_offset(template, [frame, baseline])
    if instrument.body and instrument.body.outline:
        check_outline(template, baseline)
    if data.reference is not None and not blank[nearest]:
        check_direction(template, frame, baseline)
        scales = common_unit(abs(found.sizes[nearest]), frame, baseline, notes)
    if scales[1] != 1:
        check = FrameCheck(convention, baseline := scales[1] * baseline, usual=samples[0])

    protocol, kept = template.protocol, readings[0].kept & ~lost
    if protocol.single_ended:
        kept &= np.isfinite(baseline)
        if not blank.all() and (gone := kept & np.isnan(sound).all(0)).any():
            kept, dead = kept & ~gone, dead | check.dead(found[[nearest]])
            notes += check.notes(found[[nearest]])
        protocol = protocol if kept.all() else protocol.against_mean(kept)
    instrument = _as_found(instrument, protocol, convention, baseline, notes)
    unreferenced = data.reference is None and (absolute or len(data) == 1)
    removal = LeakRemoval(template, baseline, absolute=unreferenced) if template.leak else None
    repairs = Repairs(
        reading=replace(readings[0], kept=kept, scale=scales[0]),
        check=check,
        baseline=baseline,
        leak_removal=removal,
        instrument=instrument,
    )
    monitor = Monitor(repairs)
    frames, more = monitor(data.phasors, progress)
    if not monitor.sound:
        raise InputError(_unusable("data", more))
    mended = with_frames(data.against(None), frames, instrument=instrument).noting(*notes, *more)
    if (reference := data.reference_phasor) is not None:
        reference = scales[1] * readings[1](reference[None])
        sign = np.sign(np.nansum(reference.real * baseline))
        reference *= np.where(kept & np.isfinite(baseline), sign, np.nan)
        mended = mended.against(repairs.finished(reference)[0])
    return Verdict(
        data=mended,
        match=match,
        dead=tuple(sorted(dead | monitor.dead)),
        repairs=repairs,
        frame_notes=tuple(more),
    )


def examine(
    data: ElectrodeData,
    excerpt: Excerpt | None = None,
    *,
    as_stated: bool = False,
    absolute: bool = False,
    progress: Progress = silent,
) -> Verdict:
    """As `verify`, but with the findings.

    Args:
        excerpt: `excerpt_of(data)`, if it is already at hand.
        as_stated: Take the data as it is, with no check and no repair.
        absolute: Whether the frames will be imaged without any reference.
    """
    known = tuple(note for note in data.instrument.notes if note not in data.notes)
    data = replace(data, notes=known + data.notes)
    verdict = Verdict(data=data)
    if not as_stated:
        verdict = _repaired(data, excerpt or excerpt_of(data), progress, absolute=absolute)
    data = verdict.data
    if len(data) > 1 and all(_equal(block, data.voltages[:1]) for block in blocks(data.voltages)):
        data = data.noting(f"All {len(data):,} frames are the same. Has the device stopped?")
    twins = twin_places(Template.of(data.instrument))
    return replace(verdict, data=data.noting(twins) if twins else data, ambiguous=bool(twins))


def _equal(frames: np.ndarray, frame: np.ndarray) -> bool:
    return np.array_equal(frames, np.broadcast_to(frame, frames.shape), equal_nan=True)


def verify(data: ElectrodeData) -> ElectrodeData:
    """The data in the order, sign and scale of its instrument, with NaN for faulty values.

    Every frame is read once, and judged. Whatever is changed adds a sentence to `notes`, and
    another pattern than was guessed changes the instrument's protocol.

    Raises:
        InputError: If no usual convention fits, or several do. The message names them.
    """
    return examine(data).data

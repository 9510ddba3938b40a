"""The whole analysis of several recordings, on one reference and one lung mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from calderon.data.selection import title_of
from calderon.runtime.errors import InputError
from calderon.runtime.files import inputs_so_far
from calderon.runtime.progress import Progress
from calderon.runtime.threads import one_thread_each, serial_blas
from calderon.ventilation import exchange, heart, regions
from calderon.ventilation.recording import Recording, of_voltages
from calderon.ventilation.result import Ventilation
from calderon.ventilation.separation import Separation
from calderon.ventilation.titration import Titration

MOST_RECORDINGS = 48
_INSTANTS = 6  # Of each inspiration, for its delay. One of fewer frames has no delay.
_LOCKED = 1 / 60  # Hz. Half a minute cannot tell rates that are nearer than this.
_MOST_UNCOVERED = 0.25  # A greater share of a recording outside its breaths is worth a note.


def _pressures(given: Sequence[float] | None, name: str, count: int) -> np.ndarray | None:
    if given is None:
        return None
    values = np.ravel(given)
    if len(values) != count or values.dtype.kind not in "fiu" or not np.isfinite(values).all():
        raise InputError(
            f"Give one {name} for each of the {count} files, as numbers in their order."
        )
    return values.astype(float)


def _names(sources: Sequence[Any]) -> list[str]:
    """Of the files, numbered where they are alike. A file's own need not be Unicode."""
    titles = [(title_of(s) or "recording").encode(errors="replace").decode() for s in sources]
    return [title + f" {n}" * (titles.count(title) > 1) for n, title in enumerate(titles, 1)]


def _recordings(
    sources: Sequence[Any], options: dict[str, Any], progress: Progress
) -> list[Recording]:
    recordings: list[Recording] = []
    for source, name in zip(sources, _names(sources), strict=True):
        progress("reading", len(recordings) / len(sources))
        own = options | {"reference": None} if recordings else options
        if (sequence := exchange.loaded(source)) is None:
            recording = of_voltages(source, name, own, progress)
        else:
            recording = exchange.of_images(sequence, name, own)
        recordings.append(recording.beside(recordings[0]) if recordings else recording)
    progress("reading", 1)
    return recordings


def _each_breath(split: Separation, lung: np.ndarray, progress: Progress) -> dict[str, np.ndarray]:
    """The regional measures and the delay, from images of each inspiration."""
    breaths, imager = split.breaths, split.recording.imager
    onset = breaths.onset
    spans = breaths.peak - onset
    steps = _INSTANTS if np.median(spans) >= _INSTANTS - 2 else 1
    offsets = np.ceil(np.outer(spans, np.arange(1, steps + 1)) / steps).astype(int)
    rows = []
    for part, changes in split.inspirations(onset[:, None] + offsets):
        images = imager.images(changes.reshape(-1, changes.shape[2]))
        images = images.reshape(-1, steps, *lung.shape)
        delay = regions.delay(images[..., lung], offsets[part] / spans[part, None])
        rows.append(regions.measures(images[:, -1], lung, imager.body.inside))
        rows[-1]["delay"] = np.where(steps > 1, delay, np.nan)
        progress("imaging breaths", part.stop / len(breaths))
    return _joined(rows)


def _joined(rows: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def _pulsatility(split: Separation, breath: np.ndarray) -> np.ndarray:
    imager = split.recording.imager
    if (beat := split.mean_beat()) is None:
        return np.full(imager.body.inside.shape, np.nan)
    # Noise is averaged out of it, so it is imaged at a breath's size, and either way for symmetry.
    beat = np.where(np.isfinite(breath), beat, np.nan)
    of_breath, of_beat = (np.nansum((change * imager.weights) ** 2) for change in (breath, beat))
    gain = np.sqrt(of_breath / of_beat)
    forth, back = imager.images(gain / 2 * np.array([beat, -beat]))
    image = (forth - back) / gain
    return image * np.sign(image.flat[np.abs(image).argmax()])


def _median(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else np.nan


def _notes(split: Separation) -> list[str]:
    breaths = split.breaths
    notes = [note.replace(", or ask for absolute images", "") for note in split.recording.notes]
    uncovered = 1 - (breaths.end - breaths.start).sum() / len(breaths.curve)
    if not breaths.whole:
        notes.append("There is no whole breath, so one inspiration was measured, without a rate.")
    elif uncovered > _MOST_UNCOVERED:
        notes.append(f"{uncovered:.0%} of the recording lies outside the breaths that were found.")
    rate = split.recording.frame_rate / breaths.usual_period
    if abs(split.heart_rate - np.rint(split.heart_rate / rate) * rate) < _LOCKED:
        notes.append(
            "The heart keeps to a multiple of the breath's rate, so pulsatility is unsure."
        )
    if not split.beats:
        notes.append("No heartbeat stands out, so none was taken out or imaged.")
        if heart.SLOWEST <= rate <= heart.FASTEST:
            notes.append("These breaths are as quick as a heart: see that their image shows lungs.")
    return notes


def _merged_notes(splits: list[Separation]) -> tuple[str, ...]:
    """A note names its recordings unless it holds for all. Only the first's reference is used."""
    owners: dict[str, list[str]] = {}
    for split in splits:
        for note in dict.fromkeys(_notes(split)):
            if split is splits[0] or not note.startswith("The reference is"):
                owners.setdefault(note, []).append(split.recording.name)
    return tuple(
        note if len(names) == len(splits) else f"{', '.join(names)}: {note}"
        for note, names in owners.items()
    )


def analyse(
    sources: Sequence[Any],
    peep: Sequence[float] | None,
    driving_pressure: Sequence[float] | None,
    options: dict[str, Any],
    progress: Progress,
) -> Ventilation:
    """See `calderon.lungs`."""
    if not 1 <= (count := len(sources)) <= MOST_RECORDINGS:
        raise InputError(f"Cannot analyse {count} recordings. Give 1 to {MOST_RECORDINGS}.")
    levels = _pressures(peep, "PEEP", count)
    driving = _pressures(driving_pressure, "driving pressure", count)
    if levels is not None and not np.ptp(levels):
        raise InputError("Collapse is judged between levels of PEEP. Give files at two or more.")
    if driving is not None and (levels is None or driving.min() <= 0):
        raise InputError("Driving pressures must be positive, and come with the levels of PEEP.")
    recordings = _recordings(sources, options, progress)
    imager = recordings[0].imager
    with serial_blas(), one_thread_each():
        splits = [Separation.of(recording, progress) for recording in recordings]
        means = np.array([split.mean_breath() for split in splits])
        tidal = imager.images(means)
        for recording, image in zip(recordings, tidal, strict=True):
            if not image.max() > 0:
                raise InputError(
                    f"The mean breath of {recording.name} shows no air entering. Check its "
                    "electrodes with `calderon inspect`."
                )
        lung = regions.lung_mask(tidal)
        rows = [_each_breath(split, lung, progress) for split in splits]
        beats = [_pulsatility(split, mean) for split, mean in zip(splits, means, strict=True)]
    whole = regions.measures(tidal, lung, imager.body.inside)

    # The curves take the images' unit: the mean breath is as high as its image's mean.
    heights = [split.breaths.heights.mean() for split in splits]
    scale = np.abs(whole["variation"]).sum() / np.sum(heights)
    zero, curves = splits[0].breaths.level.mean(), []
    for number, split in enumerate(splits):
        breaths, rate = split.breaths, split.recording.frame_rate
        times = np.arange(len(breaths.curve)) / rate
        curves.append(np.array([times, scale * (breaths.curve - zero), scale * split.pulse]))
        rows[number] = {
            "file": np.full(len(breaths), number),
            **{name: getattr(breaths, name) / rate for name in ("start", "peak", "end")},
            "rate": 60 * rate / breaths.periods,
            "level": scale * (breaths.level - zero),
            **rows[number],
        }
    compliance = tidal[:, lung] / (1 if driving is None else driving[:, None])
    return Ventilation(
        names=tuple(recording.name for recording in recordings),
        tidal=tidal,
        pulsatility=np.array(beats),
        lung=lung,
        rate=np.array([60 * s.recording.frame_rate / s.breaths.usual_period for s in splits]),
        heart_rate=np.array([60 * split.heart_rate for split in splits]),
        level=scale * np.array([split.breaths.level.mean() - zero for split in splits]),
        delay=np.array([_median(row["delay"]) for row in rows]),
        **whole,
        breaths=_joined(rows),
        curves=tuple(curves),
        titration=None if levels is None else Titration.of(compliance, levels),
        unit=imager.unit,
        body=imager.body,
        notes=_merged_notes(splits),
        files=inputs_so_far(),
    )

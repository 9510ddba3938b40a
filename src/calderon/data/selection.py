"""Which files and which frames a user means, and several recordings as one."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeGuard, cast

import numpy as np

from calderon.data.lazy import Frames, joined, mapped, settled
from calderon.data.measurement import ElectrodeData, Measurement, frames_of
from calderon.data.readers.open_file import RANGE, OpenFile
from calderon.data.readers.recording import with_frames
from calderon.data.readers.sciospec import holds_frames
from calderon.data.spectra import NO_FREQUENCIES, swept
from calderon.geometry.instrument import Protocol
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, natural_order
from calderon.runtime.words import counted

Files = PathLike | Sequence[PathLike]
"""A file, a folder, a pattern such as run_*.csv, or a list of those."""

FrameRange = int | slice | range | str
"""A frame's number from 0, or a range such as "20:30", which ends before frame 30."""

_MOST_NOTES = 8


def is_files(source: object) -> TypeGuard[Files]:
    """Whether it is a path, or a list of them."""
    paths = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def title_of(source: object) -> str | None:
    """What to call a source that is files: the first as it was named, without its folder."""
    if not is_files(source):
        return None
    first, *others = [source] if isinstance(source, str | os.PathLike) else source
    file = OpenFile.named(first)
    return str(replace(file, path=Path(file.path.name))) + f" and {len(others)} more" * bool(others)


def name_of(files: Sequence[str]) -> str:
    """A stem for what is made from these files: that of the first, and of any array picked."""
    file = OpenFile.named(files[0])
    stem = "-".join(filter(None, [file.path.resolve().stem, file.pick]))
    return re.sub(r"[_-]?[*?/:]+", "", stem) or "image"


def _series_in(folder: Path) -> list[Path]:
    """The files whose names differ only in their numbers, if most of a folder's do."""
    files = [file for file in folder.glob("[!.]*") if file.is_file()]
    stems = Counter(re.sub(r"\d+", "", file.name) for file in files)
    for stem, count in stems.most_common(1):
        if 2 * count > len(files):
            return [file for file in files if re.sub(r"\d+", "", file.name) == stem]
    raise InputError(
        f"Cannot read {folder}: This folder holds no series of numbered files. "
        f"Name a file, or a pattern such as {folder / '*.csv'}."
    )


def files_named(names: Files) -> list[OpenFile]:
    """The files in the order given; those of a pattern or a folder in that of their numbers.

    A list in the order of the alphabet is taken to come from a shell's pattern, in which
    frame10 comes before frame2.
    """
    listed = [names] if isinstance(names, str | os.PathLike) else names
    given = [os.fspath(name) for name in listed]
    if given == sorted(given):
        given.sort(key=natural_order)
    files = []
    for file in map(OpenFile.named, given):
        paths = [file.path]
        if file.path.is_dir() and not holds_frames(file.path):
            paths = _series_in(file.path)
        elif not os.path.lexists(file.path):
            paths = list(map(Path, glob.glob(str(file.path)))) or paths  # noqa: PTH207
        files += [replace(file, path=path) for path in sorted(paths, key=natural_order)]
    if not files:
        raise InputError("No file is named. Give at least one.")
    return files


def frame_range(frames: FrameRange, count: int) -> range:
    """Those of `count` frames that are meant, all of which must exist."""
    wanted = frames
    if isinstance(frames, str) and (ends := RANGE.fullmatch(frames)):
        wanted = slice(*(int(end) if end else None for end in ends.groups()))
    elif isinstance(frames, int | np.integer) or str(frames).strip().isdecimal():
        wanted = slice(int(str(frames)), int(str(frames)) + 1)
    if isinstance(wanted, slice | range):
        start, stop = wanted.start or 0, count if wanted.stop is None else wanted.stop
        if 0 <= start < stop <= count and (wanted.step or 1) > 0:
            return range(start, stop, wanted.step or 1)
    raise InputError(
        f"The data has no frame {frames}. Give one from 0 to {count - 1}, or a range such as "
        f"0:{count}, which ends before its second number."
    )


def some_frames(data: Measurement, frames: FrameRange | None) -> Measurement:
    """A range of the frames, with their true images."""
    if frames is None:
        return data
    kept = frame_range(frames, len(data))

    def part(whole: Frames) -> Frames:
        return settled(mapped(whole, np.asarray, kept))

    truth = data.conductivity
    truth = part(truth) if truth is not None and truth.shape[0] == len(data) else None
    if not isinstance(data, ElectrodeData):
        return replace(data, ntd=part(data.ntd), conductivity=truth)
    rate = data.frame_rate and data.frame_rate / kept.step
    return with_frames(data, part(data.phasors), conductivity=truth, frame_rate=rate)


def in_turn(data: Measurement, frequencies: Sequence[float]) -> Measurement:
    """Frames that go through some frequencies in turn, as a measurement at those."""
    if not frequencies:
        return data
    if not isinstance(data, ElectrodeData):
        raise InputError(NO_FREQUENCIES)
    if data.spectrum:
        if np.array_equal(data.frequencies, frequencies):
            return data
        raise InputError("The data names its own frequencies. Pick one as `frequency`.")
    if len(data) % (count := len(frequencies)):
        raise InputError(
            f"{counted(len(data), 'frame')} cannot go through {count} frequencies in turn. "
            "Give a frame at each, and list them all."
        )
    parts = [range(place, len(data), count) for place in range(count)]
    return swept(frequencies, lambda place: cast(ElectrodeData, some_frames(data, parts[place])))


def _normalised(rows: np.ndarray) -> tuple[list[bytes], np.ndarray]:
    """A key for each pattern that is the same whatever its size and sign, and its signed size."""
    large = np.abs(rows) > 0.999 * np.abs(rows).max(1, keepdims=True)
    sizes = rows[np.arange(len(rows)), large.argmax(1)]
    return [row.tobytes() for row in (rows / sizes[:, None]).round(3) + 0.0], sizes


def conversion(source: Protocol, target: Protocol) -> tuple[np.ndarray, np.ndarray] | None:
    """For each value of `target`, the value of `source` that gives it, and the factor.

    Values may differ in order, amplitude and sign, or be each other's reciprocals. The factor is
    NaN for a value that `source` lacks. None if it lacks over half.
    """
    if source.currents.shape[1] != target.currents.shape[1]:
        return None
    if source.size == target.size:
        gains, alike = np.ones(source.size), True
        for old, new in (source.currents, target.currents), (source.meters, target.meters):
            ratio = (old * new).sum(1) / (old * old).sum(1)
            alike &= np.abs(ratio[:, None] * old - new).max() <= 1e-3 * np.abs(new).max()
            gains *= ratio
        if alike:
            return np.arange(source.size), gains
    (drives, amperes), (meters, weights) = _normalised(source.currents), _normalised(source.meters)
    places = {key: place for place, key in enumerate(zip(meters, drives, strict=True))}
    places |= {key: place for place, key in enumerate(zip(drives, meters, strict=True))}
    drives, wanted_amperes = _normalised(target.currents)
    meters, wanted_weights = _normalised(target.meters)
    take = np.array([places.get(key, -1) for key in zip(drives, meters, strict=True)])
    gains = np.where(take < 0, np.nan, wanted_amperes * wanted_weights / (amperes * weights)[take])
    return (take, gains) if 2 * (take >= 0).sum() >= len(take) else None


def phasors_as(
    data: ElectrodeData, protocol: Protocol, frames: Frames | None = None
) -> Frames | None:
    """The data's frames, or others like them, as values of another protocol, if they give those."""
    own = data.instrument
    # A guessed order says nothing of where another protocol's values are.
    if "order" in own.guessed and own.protocol.size != protocol.size:
        return None
    if (found := conversion(own.protocol, protocol)) is None:
        return None
    return mapped(data.phasors if frames is None else frames, lambda b: b[:, found[0]] * found[1])


def one_recording(parts: list[Measurement], files: list[OpenFile]) -> Measurement:
    """The frames of several files in turn, with the first file's instrument and reference."""
    first, pieces = parts[0], list[Frames]()
    if len(parts) == 1:
        return first
    start = frames_of(first)[:1]
    for part, file in zip(parts, files, strict=True):
        piece = None
        if isinstance(first, ElectrodeData) and isinstance(part, ElectrodeData):
            piece = phasors_as(part, first.instrument.protocol)
        elif not isinstance(first, ElectrodeData) and not isinstance(part, ElectrodeData):
            alike = getattr(part, "arcs", None) == getattr(first, "arcs", None)
            piece = part.ntd if alike and part.ntd.shape[1:] == first.ntd.shape[1:] else None
        if piece is None:
            raise InputError(
                f"{file} holds other measurements than {files[0]}. Give files of one protocol."
            )
        # Each file's phase was taken out up to a sign.
        if np.iscomplexobj(piece[:1]) and np.nansum(piece[:1].real * start) < 0:
            piece = mapped(piece, np.negative)
        pieces.append(piece)
    truths = [part.conductivity for part in parts if part.conductivity is not None]
    alike = len(truths) == len(parts) and len({truth.shape[1:] for truth in truths}) == 1
    first = replace(first, conductivity=joined(truths) if alike else None)
    if not isinstance(first, ElectrodeData):
        return replace(first, ntd=settled(joined(pieces)))
    recordings = [part for part in parts if isinstance(part, ElectrodeData)]
    notes = list(dict.fromkeys(note for part in recordings for note in part.notes))[:_MOST_NOTES]
    notes.append(
        f"{len(files)} files, {files[0].path.name} to {files[-1].path.name}, are one recording."
    )
    steady = len({part.frame_rate for part in recordings}) == 1 and min(map(len, parts)) > 1
    rate = first.frame_rate if steady else None
    return with_frames(first, joined(pieces), notes=tuple(notes), frame_rate=rate)

"""From a user's file to a measurement. The content chooses the reader, not the name."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from calderon.data.hertz import Frequency, Hertz, listed
from calderon.data.instruments import load_instrument
from calderon.data.lazy import Frames, mapped, mean_frame
from calderon.data.masks import masked
from calderon.data.measurement import BallData, ElectrodeData, Measurement, NtdData, frames_of
from calderon.data.readers import eit_hdf5, matrices, monitors, named, sciospec, sentec, tanks
from calderon.data.readers.images import IMAGE_NAMES, image_box, image_variables, read_images
from calderon.data.readers.open_file import RANGE, OpenFile, reading
from calderon.data.readers.recording import in_phase
from calderon.data.readers.sweeps import sweep_in
from calderon.data.selection import (
    Files,
    FrameRange,
    conversion,
    files_named,
    frame_range,
    in_turn,
    is_files,
    one_recording,
    phasors_as,
    some_frames,
)
from calderon.data.spectra import at_each, like, swept, tuned
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, inputs_so_far, spares_inputs
from calderon.runtime.table import Table

Reader = Callable[[OpenFile, Instrument | None], Measurement | None]
"""Gives what a file holds, in volts, or None if the file is of another format.

The instrument is the user's, if they named one. A reader whose format states the patterns may
ignore it: `read` then puts those patterns on the user's body.
"""

Reference = np.ndarray | Files | FrameRange | None
"""What changes are measured from: a frame's values, files, or some of the data's own frames."""


def _read_sweep(file: OpenFile, instrument: Instrument | None) -> ElectrodeData | None:
    """A table or arrays with several frequencies, each of which is read as a file would be."""
    if (sweep := sweep_in(file)) is None:
        return None
    frequencies, part = sweep

    def at(place: int) -> ElectrodeData:
        with reading(file) if place else nullcontext():  # All but the first are read later.
            return cast(ElectrodeData, _held(part(place), instrument))

    return swept(frequencies.tolist(), at)


READERS: Table[Reader] = Table(
    "reader",
    {
        "text": named.read_text,
        "named": named.read_named,
        "bare-matrices": matrices.read_bare_matrices,
        "rpi-text": tanks.read_rpi_text,
        "rpi": tanks.read_rpi_mat,
        "kuopio": tanks.read_kuopio,
        "matrices": matrices.read_matrices,
        "calderon": named.read_own,
        "frequencies": _read_sweep,
        "get": monitors.read_get,
        "sheffield": monitors.read_sheffield,
        "sentec": sentec.read_sentec,
        "draeger": monitors.read_draeger,
        "eit-hdf5": eit_hdf5.read_eit_hdf5,
        "sciospec": sciospec.read_sciospec,
    },
)
"""Tried from the last to the first, so one that you add comes before all of calderon's."""


def _with_instrument(data: Measurement, given: Instrument) -> ElectrodeData:
    """The user knows the geometry best, and a file that states its patterns knows those."""
    if not isinstance(data, ElectrodeData):
        raise InputError("NtD matrices have no electrodes. Leave out the instrument.")
    own = data.instrument
    if own.electrodes is given.electrodes:  # The reader has used it already.
        return data
    if given.electrodes.count != own.electrodes.count:
        raise InputError(
            f"The file was measured on {own.electrodes.count} electrodes, but {given.name} has "
            f"{given.electrodes.count}. Name the right instrument, or none."
        )
    if "drive" not in given.guessed and conversion(given.protocol, own.protocol) is None:
        note = f"The file states its own patterns, so those of {given.name} were not used."
        data = data.noting(note)
    merged = replace(given, protocol=own.protocol, calibrated=own.calibrated, guessed=own.guessed)
    return replace(data, instrument=replace(merged, selected=None))


def _held(file: OpenFile, instrument: Instrument | None) -> Measurement:
    """What the first reader that knows the file makes of it, with any true images beside it."""
    attempts = (READERS[name](file, instrument) for name in reversed(list(READERS)))
    data = next(found for found in attempts if found is not None)
    file.check_pick()
    with suppress(InputError):  # Odd images do not spoil the measurements.
        if data.conductivity is None and set(IMAGE_NAMES) & set(file.variables):
            data = replace(data, conductivity=read_images(file.variables, data.dimension))
    return data


def _read_one(file: OpenFile, instrument: Instrument | None) -> Measurement:
    with reading(file):
        return at_each(_held(file, instrument), partial(some_frames, frames=file.frames))


def _read_all(files: list[OpenFile], instrument: Instrument | None) -> Measurement:
    """Files as one recording. Plain numbers in the later ones follow the first's instrument."""
    first = _read_one(files[0], instrument)
    own = first.instrument if isinstance(first, ElectrodeData) else None
    # A copy of each is read, so that what it parsed is freed.
    later = [_read_one(replace(file), own) for file in files[1:]]
    data = at_each(first, lambda one: one_recording([one, *(like(p, one) for p in later)], files))
    return in_turn(data, files[0].frequencies)


def _against_files(data: ElectrodeData, other: Measurement, files: list[OpenFile]) -> ElectrodeData:
    """The reference is the one that the files' measurement stores, or else its mean frame."""
    with reading(file := files[0]):
        other = like(other, data)
    if not isinstance(other, ElectrodeData):
        raise InputError(f"The reference {file} holds NtD matrices. Give voltages.")
    stored = None if file.pick or file.frames else other.reference_phasor
    frames = phasors_as(other, data.instrument.protocol, None if stored is None else stored[None])
    if frames is None:
        raise InputError(
            f"The reference {file} has other patterns than the data "
            f"({other.instrument.protocol.size} values against {data.instrument.protocol.size}). "
            "Give a reference measured with the same protocol."
        )
    # Any reference of the data's own file is no longer used.
    data = replace(data, notes=tuple(n for n in data.notes if " as the reference for " not in n))
    if stored is not None:
        data = data.noting(f"The reference is the one stored in {file.path.name}, not its frames.")
    elif len(other) > 1:
        source = file.path.name if len(files) == 1 else f"{len(files)} files"
        data = data.noting(f"The reference is the mean of {len(other)} frames of {source}.")
    with reading(file):
        return data.against(mean_frame(frames))


def _reference_files(reference: Reference) -> list[OpenFile]:
    """The files that a reference names. Digits that name none are frames of the data."""
    typed = reference.strip().removeprefix("-") if isinstance(reference, str) else ""
    if (typed.isdecimal() or RANGE.fullmatch(typed)) and not Path(str(reference)).exists():
        return []
    return files_named(reference) if is_files(reference) else []


def _reference_matrix(data: NtdData, reference: Reference) -> np.ndarray:
    """The mean of the matrices that a reference names."""
    if files := _reference_files(reference):
        if not isinstance(other := _read_all(files, None), NtdData):
            raise InputError(f"The reference {files[0]} holds no NtD matrix of the disk. Give one.")
        if other.arcs not in (None, data.arcs):
            raise InputError(f"The reference {files[0]} was measured on other arcs. Give the same.")
        with reading(files[0]):
            return mean_frame(other.ntd)
    if isinstance(reference, FrameRange | np.integer):
        return mean_frame(mapped(data.ntd, np.asarray, frame_range(reference, len(data))))
    matrices = np.asarray(reference)
    return mean_frame(matrices if matrices.ndim == 3 else matrices[None])


def _against_values(data: ElectrodeData, reference: Any) -> ElectrodeData:
    """The reference is an array, or some of the data's own frames."""
    if not isinstance(reference, FrameRange | np.integer):
        values = np.asarray(reference).squeeze()
        if data.spectrum and values.shape[-2:] == (len(data.frequencies), data.voltages.shape[1]):
            values = values.take(data.frequencies.tolist().index(data.frequency), -2)
        is_stack = values.shape[1:] == data.voltages.shape[1:]
        frames = in_phase(values if is_stack else values[None])
        return data.against(data.instrument.volts * mean_frame(frames))
    numbers = frame_range(cast(FrameRange, reference), len(data))
    if len(data) == 1 and data.reference is not None:
        return data.noting("The one frame is not its own reference, so the stored one was kept.")
    return data.against(mean_frame(mapped(data.phasors, np.asarray, numbers)))


def with_reference(data: Measurement, reference: Reference, frequencies: Hertz = ()) -> Measurement:
    """The data against a reference, whose files go through any `frequencies` as the data does.

    An array is in the unit of the instrument's files.
    """
    if reference is None:
        return data
    if isinstance(data, BallData):
        raise InputError("NtD matrices of the ball take no reference. Leave it out.")
    if isinstance(data, NtdData):
        return replace(data, reference=_reference_matrix(data, reference))
    if files := [replace(file, frequencies=frequencies) for file in _reference_files(reference)]:
        other = _read_all(files, data.instrument)
        return at_each(data, partial(_against_files, other=other, files=files))
    return at_each(data, partial(_against_values, reference=reference))


def _with_frame_rate(data: Measurement, rate: float | None) -> Measurement:
    if rate is None:
        return data
    if not 0 < rate < np.inf:
        raise InputError(f"A frame rate of {rate} is none. Give frames a second.")
    if not isinstance(data, ElectrodeData):
        raise InputError("NtD matrices have no frame rate. Leave it out.")
    if data.frame_rate and not np.isclose(data.frame_rate, rate, rtol=0.01):
        data = data.noting(f"The frame rate is {rate:g}, not the file's {data.frame_rate:g}.")
    return replace(data, frame_rate=float(rate))


def with_choices(
    data: Measurement,
    reference: Reference,
    *,
    frames: FrameRange | None = None,
    frame_rate: float | None = None,
    frequency: Frequency | None = None,
    reference_frequency: Frequency | None = None,
    frequencies: Hertz = (),
    mask: Any = None,
) -> Measurement:
    """The data with the user's choices; see `read`."""
    data = with_reference(data, reference, frequencies)
    if frames is not None or frame_rate is not None:
        data = at_each(data, lambda one: some_frames(_with_frame_rate(one, frame_rate), frames))
    return tuned(masked(data, mask), frequency, reference_frequency)


def _known_instrument(data: Measurement) -> Instrument | None:
    """The data's instrument, unless all of it was guessed from the length of a frame."""
    if isinstance(data, ElectrodeData) and (data.instrument.body or not data.instrument.guessed):
        return data.instrument
    return None


@spares_inputs
def read(
    path: Files,
    *,
    reference: Reference = None,
    instrument: PathLike | Instrument | None = None,
    frames: FrameRange | None = None,
    frame_rate: float | None = None,
    frequency: Frequency | None = None,
    reference_frequency: Frequency | None = None,
    frequencies: Sequence[Frequency] | None = None,
    mask: Any = None,
) -> Measurement:
    """Read NtD matrices or electrode voltages. Long files are read a slice at a time.

    The true images of a dataset, if the file has them, are the result's `conductivity`.

    Args:
        path: A file in any format of docs/formats.md. `FILE::NAME` picks an array, a sheet or a
            column. A list, a pattern such as `run_*.csv` or a folder is one recording.
        reference: What changes are measured from: a frame's number from 0, a range such as
            "20:30", an array, other files, or `::NAME` in the same file. Frames are averaged.
        instrument: A built-in name, a TOML file or a mesh. By default, what the file states or
            suggests.
        frames: The range to keep, such as "100:200". A reference counts from the file's start.
        frame_rate: Frames a second, which overrules the file.
        frequency: Which of several the frames are at, in Hz or such as "10kHz"; by default the
            first. The result holds the others too: see its `at` and `spectra`.
        reference_frequency: The frames are then weighted differences from this frequency.
        frequencies: Those that the frames go through in turn, if the file does not name them.
        mask: For NtD data, the part of the boundary that was measured: degrees such as "0:180", or
            an array or a file with 1 or 0 at equally spaced angles. The result's matrices are a
            homogeneous body's in all that this part does not show.

    Raises:
        InputError: If the file cannot be read, or does not suit the instrument or the reference.
    """
    given, files = None if instrument is None else load_instrument(instrument), files_named(path)
    hertz = listed(frequencies)
    files = [replace(file, frequencies=hertz) for file in files]
    if isinstance(reference, str) and reference.startswith("::"):
        reference = f"{files[0].path}{reference}"
    data = _read_all(files, given)
    if given is not None:
        data = at_each(data, partial(_with_instrument, given=given))
    elif isinstance(data, ElectrodeData) and not _known_instrument(data):
        # Plain numbers take the instrument that their reference's file states.
        for other in _reference_files(reference)[:1]:
            stated = _known_instrument(_read_one(other, None))
            if stated and stated.protocol.size == frames_of(data).shape[1]:
                data = _read_all(files, stated)
    data = with_choices(
        data,
        reference,
        frames=frames,
        frame_rate=frame_rate,
        frequency=frequency,
        reference_frequency=reference_frequency,
        frequencies=hertz,
        mask=mask,
    )
    return replace(data, files=inputs_so_far())


def read_conductivity(path: PathLike, dimension: int | None = None) -> Frames:
    """Images (frames, rows, columns) over [-1, 1]², in rows of increasing y.

    Volumes gain an axis of slices. Three axes are one volume if the file or `dimension` says 3.

    Raises:
        InputError: If the file holds no image, or coordinates that do not suit it.
    """
    with reading(path) as file:
        return read_images(image_variables(file), dimension)


def read_placed(
    path: PathLike, instrument: Instrument, frequencies: int = 0
) -> tuple[Frames, np.ndarray | None]:
    """Images of an instrument's body, and the ends of their coordinates if the file has them."""
    dimension, square = instrument.dimension, not instrument.body
    with reading(path) as file:
        variables = image_variables(file)
        images = read_images(variables, dimension, square=square, frequencies=frequencies)
        return images, image_box(variables, dimension)

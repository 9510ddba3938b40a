"""Voltages under names of the user's choice, and calderon's own files."""

import math
import re
from dataclasses import replace

from calderon.data.instruments import instrument_from_json
from calderon.data.lazy import mapped
from calderon.data.measurement import Frames
from calderon.data.readers.containers import Variables, is_numeric, listing, numbers, text, whole
from calderon.data.readers.eidors import holds_model, selected, with_measurements
from calderon.data.readers.meshes import PYEIT_NAMES
from calderon.data.readers.models import own_instrument
from calderon.data.readers.plain import guess_instrument, read_plain
from calderon.data.readers.recording import Recording
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError

_REFERENCE = re.compile(r"(?<!in)(?<!in_)(?<!non)homo|ref(?!l)|empty|baseline|^v_?[h0]$", re.I)
_VOLTAGES = re.compile(r"volt|meas|frames|data|^u(el)?$|^v_?[vi1]?$", re.I)
_IMAGES = re.compile(r"cond|truth|^c$|labels|change")
_OTHERS = "x", "y", "z", "t", "time", "nodes", "elems", *PYEIT_NAMES
_FEWEST_VALUES = 20


def _own_frames(variables: Variables, name: str, instrument: Instrument) -> Frames:
    array, size = numbers(variables, name), instrument.protocol.size
    if math.prod(array.shape) == size:
        return whole(array).reshape(1, size)
    if array.shape[1:] != (size,):
        raise InputError(
            f"`{name}` has shape {array.shape}, but its instrument measures {size} values. "
            f"Save (frames, {size})."
        )
    return mapped(array, lambda block: block)


def read_own(variables: Variables) -> Recording | None:
    """A file that calderon wrote, which names its instrument and is in volts."""
    if not {"voltages", "instrument"} <= set(variables):
        return None
    instrument = instrument_from_json(text(variables, "instrument"))
    has_reference = "reference" in variables
    return Recording(
        values=_own_frames(variables, "voltages", instrument),
        instrument=instrument,
        reference=_own_frames(variables, "reference", instrument) if has_reference else None,
    )


def read_named(variables: Variables, instrument: Instrument | None) -> Recording:
    """The one array of frames in a file, and the one whose name marks it as the reference."""
    arrays = with_measurements(variables)
    stated, has_patterns = own_instrument(variables, instrument)
    found, faults = {}, []
    for name, value in arrays.items():
        large = is_numeric(value) and math.prod(value.shape) >= _FEWEST_VALUES
        if large and not _IMAGES.match(name) and name not in _OTHERS:
            try:
                found[name] = read_plain(value, stated or instrument)
            except InputError as error:
                faults.append(f"`{name}`: {error}")
    references = [name for name in found if _REFERENCE.search(name)]
    frames = [name for name in found if name not in references]
    if len(frames) > 1:
        frames = [name for name in frames if _VOLTAGES.search(name)] or frames
    if not frames and not any(_VOLTAGES.search(fault.split("`")[1]) for fault in faults):
        frames, references = references, []
    if not frames:
        if faults:
            raise InputError(faults[0])
        what = "an EIDORS model" if holds_model(variables) else listing(variables)
        raise InputError(
            f"It holds {what} but no measurements. Give a file with `voltages`, `ntd` or `kernel`."
        )
    if len(frames) > 1 or len(references) > 1:
        raise InputError(
            f"Any of {listing(found)} could be the frames. "
            "Save them as `voltages`, and their reference as `reference`."
        )
    recording = found[frames[0]]
    if references:
        reference = found[references[0]].values
        if reference.shape[1] != recording.values.shape[1]:
            raise InputError(
                f"`{frames[0]}` and `{references[0]}` differ in length. Save one protocol."
            )
        note = f"`{references[0]}` was taken as the reference for `{frames[0]}`."
        recording = replace(recording, reference=reference, notes=(*recording.notes, note))
    if stated is None:
        return recording
    values, size = recording.values, stated.protocol.size
    if not has_patterns and values.shape[1] != size:
        return replace(recording, instrument=guess_instrument(values.shape[1], stated)[0])
    return replace(
        recording,
        instrument=stated,
        values=selected(values, variables, size),
        reference=selected(reference, variables, size) if references else None,
    )

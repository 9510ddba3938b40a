"""Voltages in a table or under names of the user's choice, and calderon's own files."""

import math
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from calderon.data.instruments import instrument_from_json
from calderon.data.lazy import joined
from calderon.data.measurement import ElectrodeData
from calderon.data.readers.columns import FEWEST_VALUES, REFERENCE, is_in_radians, polar, role_of
from calderon.data.readers.eidors import eidors_mesh, measurements_in
from calderon.data.readers.foreign import named_format
from calderon.data.readers.layouts import find_frames
from calderon.data.readers.meshes import MESH_NAMES, array_mesh
from calderon.data.readers.models import own_instrument
from calderon.data.readers.open_file import OpenFile
from calderon.data.readers.plain import PlainFrames
from calderon.data.readers.quadruples import electrodes_in_variables
from calderon.data.readers.recording import electrode_data
from calderon.data.readers.similarity import ALIKE, roughness
from calderon.data.readers.table import NumberTable, numbers_in_turn
from calderon.data.readers.tabulated import frames_in
from calderon.data.readers.variables import (
    BARE,
    Variables,
    frames_of_length,
    is_numeric,
    listing,
    loaded,
    text,
    whole,
)
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError
from calderon.runtime.files import natural_order

_VOLTAGES = re.compile(r"volt|meas|frame|data|respons|inhom|(^|\.)(u(el)?|v_?[vi1]?)$", re.I)
_NOT_VOLTAGES = re.compile(
    r"cond.*|truth.*|c|labels.*|change.*|[xyzt]|times?|timestamps?|perm|keep_ba|ex_mat|meas_mat"
    r"|meas_?sel(ect)?|msel|elem_data"
)
_WIDEST_WRAPPED = 100
_RATE = re.compile(r"fr|fps|frame_?rate", re.I)


def _frame_rate(file: OpenFile) -> float | None:
    """From a single number with a name such as `frame_rate`."""
    for name, value in file.fields.items():
        is_number = isinstance(value, int | float | np.number)
        single = is_number or (is_numeric(value) and math.prod(value.shape) == 1)
        if single and _RATE.fullmatch(name.rpartition(".")[2]):
            rate = float(loaded(file.fields, name).real.item())
            return rate if 0 < rate < math.inf else None
    return None


def read_own(file: OpenFile, instrument: Instrument | None) -> ElectrodeData | None:
    """A file that calderon wrote, which names its instrument and is in volts."""
    if not {"voltages", "instrument"} <= set(variables := file.variables):
        return None
    own = instrument_from_json(text(variables, "instrument"))
    frames, *reference = (
        frames_of_length(file.fields, name, own.protocol.size)
        for name in dict.fromkeys([*(file.picked[:1] or ["voltages"]), "reference"])
        if name in file.fields
    )
    return electrode_data(frames, own, *reference, frame_rate=_frame_rate(file))


def _with_parts_joined(arrays: Variables) -> Variables:
    """The arrays, with two of one shape that are named as parts of complex values made one."""
    roles = {role_of(name): name for name, value in arrays.items() if is_numeric(value)}
    for first, second in ("real", "imaginary"), ("magnitude", "phase"):
        if not {first, second} <= set(roles):
            continue
        kept, name = roles[first], roles[second]
        if arrays[kept].shape == arrays[name].shape:
            arrays = dict(arrays)
            one, other = whole(arrays[kept]), whole(arrays.pop(name))
            if second == "phase":
                return arrays | {kept: polar(one, other, radians=is_in_radians(other, name))}
            return arrays | {kept: one + 1j * other}
    return arrays


def candidates(file: OpenFile) -> Variables:
    """All that a file of variables holds which could be voltages, or which the user picked."""
    fields, found = measurements_in(file.fields), {}
    has_mesh = any(name.rpartition(".")[2].lower() in MESH_NAMES[1] for name in fields)
    listed, _ = electrodes_in_variables(fields)
    for name, value in fields.items():
        last = name.rpartition(".")[2]
        of_mesh = has_mesh and any(last.lower() in names for names in MESH_NAMES)
        aside = name in listed or of_mesh or _NOT_VOLTAGES.fullmatch(last)
        if isinstance(value, NumberTable):
            found[name] = value
        elif is_numeric(value) and value.shape and math.prod(value.shape):
            likely = math.prod(value.shape) >= FEWEST_VALUES and not aside
            found |= {name: value} if likely or name in (BARE, *file.picked) else {}
    return found


def _tables(file: OpenFile) -> dict[str, NumberTable]:
    found = _with_parts_joined(candidates(file)).items()
    return {name: v if isinstance(v, NumberTable) else NumberTable(v) for name, v in found}


def _choice(file: OpenFile, found: dict[str, PlainFrames], faults: dict[str, str]) -> list[str]:
    """The names of the frames: those picked, or else the one array that is clearly they."""
    inside = tuple(f"{name}." for name in file.picked)
    offered = [
        n for n in (*found, *faults) if not inside or n in file.picked or n.startswith(inside)
    ]
    if exact := [name for name in offered if name in file.picked]:
        offered = exact
    else:
        frames = [name for name in offered if name in found and not REFERENCE.search(name)]
        for preferred in lambda name: "." not in name, _VOLTAGES.search:
            frames = list(filter(preferred, frames)) or frames
        meant = [name for name in offered if name in faults and _VOLTAGES.search(name)]
        offered = frames or meant[:1] or [n for n in offered if n in found] or offered[:1]
    if unread := [name for name in offered if name in faults]:
        raise InputError(f"`{unread[0]}`: " * bool(unread[0]) + faults[unread[0]])
    if not offered:
        has_mesh = eidors_mesh(file.variables) or array_mesh(file.variables)
        what = "a model" if has_mesh else listing(file.variables)
        raise InputError(
            f"It holds {what} but no measurements. Give a file with `voltages`, `ntd` or `kernel`"
            + ("." if has_mesh else ", or pick an array as FILE::NAME.")
        )
    stem, *other_stems = {re.sub(r"\d+", "*", name) for name in offered}
    is_recording = not other_stems and re.search(r"frame_?\*", stem, re.I)
    if len(offered) > 1 and not (exact or is_recording):
        shapes = {name: frames.values for name, frames in found.items()}
        raise InputError(
            f"Any of {listing(shapes)} could be the frames. Pick one, as in "
            f"{file.path.name}::{offered[0]}{'' if other_stems else f', or all as ::{stem}'}."
        )
    return sorted(offered, key=natural_order)


def _reference_for(chosen: list[str], found: dict[str, PlainFrames]) -> str | None:
    """The one array that is named as a reference, or of several that with the frames' own name."""
    if REFERENCE.search(chosen[0]):
        return None
    named = [name for name in found if name not in chosen and REFERENCE.search(name)]

    def letters(name: str) -> str:
        """What is left of a name without the words that mark a reference."""
        rest = REFERENCE.sub("", name.lower().replace("reference", ""))
        return re.sub(r"reference|[\W_]", "", rest)

    group = chosen[0].rpartition(".")[0]
    for own in (
        named,
        [name for name in named if letters(name) == letters(chosen[0])],
        [name for name in named if name.rpartition(".")[0] == group],
    ):
        if len(own) == 1:
            return own[0]
    return None


def _frames(file: OpenFile, instrument: Instrument | None) -> PlainFrames:
    """The chosen arrays of a file of variables as one recording, with its reference."""
    found, faults = {}, {}
    _, electrodes = electrodes_in_variables(file.fields)
    for name, table in _tables(file).items():
        try:
            if electrodes is None:
                found[name] = frames_in(table, instrument, file.path.name * (name == BARE))
            else:
                values = frames_of_length({name: table.values}, name, len(electrodes))
                found[name] = PlainFrames(values, electrodes=electrodes)
        except InputError as error:
            faults[name] = str(error)
    chosen = _choice(file, found, faults)
    frames = found[chosen[0]]
    if others := [name for name in chosen if not found[name].is_like(frames)]:
        raise InputError(
            f"`{chosen[0]}` and `{others[0]}` differ in length or order. Save one protocol."
        )
    frames = replace(frames, values=joined([found[name].values for name in chosen]))
    if frames.reference is None and (reference := _reference_for(chosen, found)):
        if found[reference].is_like(frames):
            frames, verb = replace(frames, reference=found[reference].values), "was taken"
        else:
            verb = "differs in length or order, and was not taken"
        note = f"`{reference}` {verb} as the reference for `{chosen[0]}`."
        frames = replace(frames, notes=(*frames.notes, note))
    return replace(frames, frame_rate=frames.frame_rate or _frame_rate(file))


def _wrapped(file: OpenFile, instrument: Instrument | None) -> PlainFrames | None:
    """Frames that are alike once all line breaks are ignored, as when NumPy has printed them."""
    with suppress(InputError):
        found = find_frames(NumberTable(numbers_in_turn(file.path)), instrument)
        if found.values.shape[0] > 1 and roughness(found.values) < ALIKE:
            return replace(found, notes=("Its lines differ in length, and were read as one run.",))
    return None


def read_text(file: OpenFile, instrument: Instrument | None) -> ElectrodeData:
    """The frames in a text table. Any file that no other reader knows is refused here."""
    may_wrap = not (file.is_binary or file.pick)
    try:
        table = file.table
        may_wrap &= table.values.shape[1] < _WIDEST_WRAPPED or table.values.shape[0] == 1
        found = frames_in(table, instrument, file.path.name)
        if may_wrap and (table.torn > 1 or (table.ragged and roughness(found.values) > ALIKE)):
            found = _wrapped(file, instrument) or found
    except InputError as error:
        if not may_wrap or (wrapped := _wrapped(file, instrument)) is None:
            raise named_format(file.head) or error from None
        found = wrapped
    return found.fitted(instrument)


def read_named(file: OpenFile, instrument: Instrument | None) -> ElectrodeData | None:
    """The frames among a file's variables or sheets, on the model that lies beside them if any."""
    if not file.variables:
        return None
    stated = own_instrument(file, instrument)
    frames = _frames(file, stated or instrument)
    size = frames.values.shape[1]
    if stated and not stated.guessed and size not in stated.frame_lengths:
        raise InputError(
            f"Its frames have {size} values but its model measures {stated.protocol.size}. "
            "Save the data with the model that it was measured with."
        )
    return frames.fitted(stated or instrument)

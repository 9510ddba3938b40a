"""The keys of an instrument's TOML file. Every size carries its unit."""

import difflib
import math
import re
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from calderon.data.readers import shapes
from calderon.data.readers.models import read_mesh
from calderon.data.readers.open_file import OpenFile
from calderon.data.readers.quadruples import electrode_columns, listed_protocol
from calderon.data.readers.table import NumberTable
from calderon.data.readers.text import open_text
from calderon.data.readers.values import (
    ANGLES,
    CURRENTS,
    LENGTHS,
    VOLTAGES,
    Fields,
    quantity,
    word,
    wrong,
)
from calderon.data.readers.variables import check_version, whole
from calderon.geometry.builtin import NOMINAL_CURRENT
from calderon.geometry.instrument import (
    PROTOCOL_PARTS,
    Electrodes,
    Instrument,
    Protocol,
    diagram,
    dipoles,
)
from calderon.geometry.protocols import all_pairs
from calderon.runtime.errors import InputError
from calderon.runtime.table import canonical

MAX_TOML_BYTES = 2**22

_PATTERN_KEYS = "protocol", "drive", "measure", "order", "measure_driven"
_KEYS = (
    *("format_version", "name", "electrodes", "direction", "first", "angles", "width"),
    *("radius", "diameter", "height", "current", "voltage_unit"),
    *_PATTERN_KEYS,
    *shapes.KEYS,
)


def _electrodes(fields: Fields, radius: float | None) -> Electrodes:
    centres, count = fields.angles(), fields.count()
    if "width" not in fields:
        ordered = np.sort(centres % math.tau)
        pitch = np.diff(ordered, append=ordered[0] + math.tau).min()
        return Electrodes(centres=centres, widths=np.full(count, pitch / 3))
    widths = fields.each("width", count)
    are_lengths = (str(width).strip().lower().endswith(tuple(LENGTHS)) for width in widths)
    if radius is None and any(are_lengths):
        raise InputError('A `width` that is a length needs the radius. Add it, or give "10 deg".')
    units = ({unit: size / radius for unit, size in LENGTHS.items()} if radius else {}) | ANGLES
    radians = [quantity("width", width, units) for width in widths]
    return Electrodes(centres=centres, widths=np.array(radians))


def _skip(key: str, value: Any, count: int) -> int | None:
    """The number of electrodes between the two of each pair, if the pattern is named so."""
    name = word(value)
    if name == "opposite" and count % 2:
        raise InputError(f"No two of {count} electrodes are opposite. Give {key} a skip.")
    if found := re.fullmatch(r"skip(\d{1,3})", name):
        if int(found[1]) > count - 2:
            raise wrong(key, value, f"Skip at most {count - 2} of {count} electrodes")
        return int(found[1])
    return {"adjacent": 0, "opposite": count // 2 - 1}.get(name)


def _row_lengths(value: Any) -> set[int]:
    """The lengths of the rows in a list of lists; 0 for an entry that is no list."""
    rows = value if isinstance(value, list) else []
    return {len(row) if isinstance(row, list) else 0 for row in rows}


def _listed(key: str, value: Any, count: int, special: str) -> np.ndarray:
    """Rows of weights, from pairs of electrode numbers or from the weights themselves."""
    rows, widths = value, _row_lengths(value)
    if widths not in ({2}, {count}) or any(type(n) not in (int, float) for r in rows for n in r):
        raise wrong(
            key,
            value,
            f'Give "adjacent", "opposite", "skip 2", "{special}", pairs such as [[1, 2], [2, 3]], '
            f"or rows of {count} weights",
        )
    if widths == {count}:
        return np.array(rows, float)
    for pair in rows:
        if pair[0] == pair[1] or any(number not in range(1, count + 1) for number in pair):
            raise wrong(key, pair, f"Give two different electrodes from 1 to {count}")
    return dipoles(count, *np.array(rows, int).T - 1)


def _listed_values(fields: Fields, count: int, current: float) -> Protocol:
    """From `protocol`: each value's electrodes, listed or in a file, or else all pairs."""
    fields.exclusive("protocol", *_PATTERN_KEYS[1:])
    rows, forms = fields["protocol"], '"two-electrode", rows [A, B, M, N] or [A, B], or '
    if word(rows) in ("twoelectrode", "allpairs"):
        return all_pairs(count, current)
    if isinstance(rows, str):
        table = OpenFile.named(fields.file("protocol", forms)).lone_table
        array = whole(table.values).real
        array = array.T if array.ndim == 2 and len(array) == 4 < array.shape[1] else array
        columns = electrode_columns(NumberTable(array, table.names))
        rows = (array[:, columns] if columns else array).tolist()
    widths = _row_lengths(rows)
    if widths not in ({2}, {4}) or any(n not in range(count + 1) for row in rows for n in row):
        raise wrong(
            "protocol",
            fields["protocol"],
            f"Give {forms}a file of them, with electrodes from 1 to {count}",
        )
    return listed_protocol(np.array(rows, int), count, current)


def _protocol(fields: Fields, count: int, current: float) -> Protocol:
    if "protocol" in fields:
        return _listed_values(fields, count, current)
    each = np.arange(count)
    drive = fields.get("drive", "adjacent")
    if (skip := _skip("drive", drive, count)) is not None:
        currents = dipoles(count, each, each + skip + 1)
    elif word(drive) == "trigonometric":
        currents = Protocol.trigonometric(math.tau * (each + 1) / count).currents[::count]
    else:
        currents = _listed("drive", drive, count, "trigonometric")
    paired = bool((np.count_nonzero(currents, axis=1) == 2).all())

    measure = fields.get("measure", "adjacent" if paired else "potentials")
    if (skip := _skip("measure", measure, count)) is not None:
        meters = dipoles(count, each + skip + 1, each)
    elif word(measure) == "potentials":
        meters = np.eye(count) - 1 / count
    else:
        meters = _listed("measure", measure, count, "potentials")

    # Lists that are to be multiplied out would have no reason to repeat both drives and meters.
    repeated = all(len(np.unique(rows, axis=0)) < len(rows) for rows in (currents, meters))
    if _are_listed(fields) and len(currents) == len(meters) and repeated:
        return Protocol(currents=current * currents, meters=meters)

    usual = paired and skip is not None
    rotating = fields.choice("order", {"rotating": True, "fixed": False}, usual)
    if rotating and not (paired and len(meters) == count):
        raise InputError(
            f'A rotating order needs pairs to drive and {count} measurements. Set order = "fixed".'
        )
    driven = fields.choice("measure_driven", {"true": True, "false": False}, not usual)

    every = Protocol.crossing(current * currents, meters)
    drives, places = np.divmod(np.arange(every.size), len(meters))
    order = drives * len(meters) + (places + rotating * currents.argmax(1)[drives]) % len(meters)
    if not driven:
        order = order[~(every.probes & (every.currents != 0)).any(1)[order]]
    if not len(order):
        raise InputError("Every measurement is on a driven electrode. Set measure_driven = true.")
    protocol = Protocol(currents=every.currents[order], meters=every.meters[order])
    if word(measure) == "potentials" and not driven:
        return protocol.against_mean(np.full(protocol.size, True))
    return protocol


def _are_listed(fields: Fields) -> bool:
    return all(isinstance(fields.get(key), list) for key in ("drive", "measure"))


def _guessed(fields: Fields) -> frozenset[str]:
    """The parts of the protocol that the file leaves open. Listed patterns state their order."""
    is_listed = "protocol" in fields or _are_listed(fields)
    return frozenset() if is_listed else PROTOCOL_PARTS - set(fields)


def _fields(path: Path) -> Fields:
    """The keys of a TOML file, all of them known."""
    with open_text(path) as file:
        content = file.read(MAX_TOML_BYTES + 1)
    if len(content) > MAX_TOML_BYTES:
        raise InputError("It is over 4 MiB. Give an instrument's TOML file.")
    try:
        fields = {
            canonical(key).replace("-", "_"): value for key, value in tomllib.loads(content).items()
        }
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'It is not valid TOML: {error}. Write lines such as radius = "14 cm".'
        ) from None
    check_version(fields.get("format_version", 1))
    for key in fields:
        if key not in _KEYS:
            near = difflib.get_close_matches(key, _KEYS, 1, 0.5)
            near = [known for known in _KEYS if known in key.split("_")][-1:] or near
            fix = f"Did you mean `{near[0]}`?" if near else f"Use {', '.join(_KEYS)}."
            if isinstance(fields[key], dict):
                fix = "Put every key at the top, under no [heading]."
            raise InputError(f"There is no key {key!r:.40}. {fix}")
    return Fields(fields, path.parent)


def read_description(path: Path) -> Instrument:
    """The instrument that a TOML file describes."""
    fields = _fields(path)
    fields.exclusive("radius", "diameter")
    radius, diameter, height = map(fields.size, ("radius", "diameter", "height"))
    radius = diameter / 2 if diameter else radius
    mesh = read_mesh(OpenFile.named(fields.file("mesh"))) if "mesh" in fields else None
    body, notes = None, tuple[str, ...]()
    if fields.any_of(*shapes.KEYS):
        body, notes = shapes.described_body(fields, radius, mesh)
        if mesh and height and body.dimension == 3:
            raise InputError("A mesh of tetrahedra has its own height. Leave out `height`.")
        radius, height = None, height if body.dimension == 2 else None
    electrodes = diagram(body) if body else _electrodes(fields, radius)
    current = fields.size("current", CURRENTS)
    unit = fields.get("voltage_unit", "V")
    arbitrary = word(unit) in ("arbitrary", "counts")
    unit = f"1 {unit}" if str(unit).strip().isalpha() else unit
    protocol = _protocol(fields, electrodes.count, current or NOMINAL_CURRENT)
    calibrated, guessed, selected = current is not None, _guessed(fields), None
    if mesh and mesh.protocol and not fields.any_of(*_PATTERN_KEYS):
        protocol, calibrated = mesh.protocol, calibrated or mesh.calibrated
        guessed, selected = frozenset(), mesh.selected
        gain = current / protocol.currents.max() if current else 1
        protocol = Protocol(currents=gain * protocol.currents, meters=protocol.meters)
    return Instrument(
        name=" ".join(str(fields.get("name") or path.stem).split()),
        electrodes=electrodes,
        protocol=protocol,
        body=body,
        radius=radius,
        height=height,
        volts=1.0 if arbitrary else quantity("voltage_unit", unit, VOLTAGES),
        calibrated=calibrated and not arbitrary,
        selected=selected,
        guessed=guessed,
        notes=notes,
    )

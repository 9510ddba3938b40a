"""Instruments by name, from TOML files and meshes, and as the JSON that other files carry."""

import difflib
import json
import os
from dataclasses import replace
from typing import Any

import numpy as np

from calderon.data.readers.description import read_description
from calderon.data.readers.meshes import GivenMesh
from calderon.data.readers.models import given_mesh, is_mesh_file, read_mesh
from calderon.data.readers.open_file import OpenFile, reading
from calderon.data.readers.variables import FORMAT_VERSION, check_version
from calderon.geometry.body import Body, Meshed, Outline, Prism, checked_outline
from calderon.geometry.builtin import BUILTIN
from calderon.geometry.instrument import Electrodes, Instrument, Protocol, check_protocol_size
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, inputs_so_far, spares_inputs
from calderon.runtime.table import canonical

_BODY_VERSION = 2
"""Of an instrument with a body, which readers of version 1 would take for a disk."""
_SCALARS = ("name", "radius", "height", "volts", "calibrated")


@spares_inputs
def load_instrument(name_or_path: PathLike | Instrument | Any) -> Instrument:
    """A built-in instrument, or the one that a TOML file or a mesh with electrodes describes.

    A mesh may be a file (an EIDORS model, pyEIT's arrays, or one that meshio reads), a mesh object
    of meshio or pyEIT, pyEIT's `(mesh, protocol)`, or `(nodes, cells, nodes of each electrode)`.

    Example:
        >>> load_instrument("kit4").electrodes.count
        16
    """
    if isinstance(name_or_path, Instrument):
        return name_or_path
    if not isinstance(name_or_path, str | os.PathLike):
        return given_mesh(name_or_path).instrument("mesh")
    name, file = canonical(str(name_or_path)).replace("ä", "ae"), OpenFile.named(name_or_path)
    path = file.path
    if name in BUILTIN:
        return BUILTIN[name]()
    if not path.suffix and not path.is_file():
        near = difflib.get_close_matches(name, BUILTIN, 4, 0.5) or list(BUILTIN)[:6]
        raise InputError(
            f"There is no instrument {str(path)!r}. Give a TOML file or a name: {', '.join(near)}."
        )
    with reading(file):
        is_mesh = is_mesh_file(path)
        found = read_mesh(file).instrument(path.stem) if is_mesh else read_description(path)
    return replace(found, files=inputs_so_far())


def _body_fields(body: Body) -> dict[str, Any]:
    if isinstance(body, Meshed):
        mesh = body.mesh
        own = {"nodes": mesh.nodes, "cells": mesh.cells, "electrodes": mesh.electrodes}
        return own | {"unit": body.unit}
    if isinstance(body, Prism):
        sizes = {"height": body.height, "levels": body.levels, "heights": body.heights}
        return _body_fields(body.section) | sizes
    points = np.c_[body.points.real, body.points.imag]
    return {"points": points, "centres": body.centres, "widths": body.widths, "unit": body.unit}


def _stored_body(fields: dict[str, Any], count: int) -> Body:
    scale = {"m": 1.0, "": None}[fields["unit"]]
    if "cells" in fields:
        nodes, cells = np.array(fields["nodes"]), np.array(fields["cells"])
        electrodes = [np.array(facets) for facets in fields["electrodes"]]
        return GivenMesh(nodes=nodes, cells=cells, electrodes=electrodes).body(scale)[0]

    def each(name: str) -> np.ndarray:
        return np.asarray_chkfinite(fields[name], float).reshape(count)

    points = checked_outline(np.array(fields["points"], float) @ np.array([1, 1j]))
    flat = Outline(
        points=points, centres=each("centres"), widths=each("widths"), unit=fields["unit"]
    )
    if "height" not in fields:
        return flat
    height = float(np.asarray_chkfinite(fields["height"]))
    return Prism(section=flat, height=height, levels=each("levels"), heights=each("heights"))


def instrument_to_json(instrument: Instrument) -> str:
    """One line of JSON that holds each distinct pattern once."""
    currents, drive = instrument.protocol.distinct_currents
    meters, meter = instrument.protocol.distinct_meters
    fields = {name: getattr(instrument, name) for name in _SCALARS} | {
        "format_version": FORMAT_VERSION,
        "centres": instrument.electrodes.centres,
        "widths": instrument.electrodes.widths,
        "currents": currents,
        "meters": meters,
        "current_of_value": drive,
        "meter_of_value": meter,
    }
    if instrument.body:
        fields |= {"format_version": _BODY_VERSION, "body": _body_fields(instrument.body)}
    return json.dumps(fields, separators=(",", ":"), default=lambda array: array.tolist())


def instrument_from_json(text: str) -> Instrument:
    """Invert `instrument_to_json`. A built-in name is taken too.

    Example:
        >>> instrument_from_json(instrument_to_json(load_instrument("rpi"))).protocol.size
        992
    """
    if text in BUILTIN:
        return BUILTIN[text]()
    try:
        fields = json.loads(text)
        check_version(fields.get("format_version", 1), _BODY_VERSION)
        rows = {}
        for name in "current", "meter":
            patterns, index = np.array(fields[f"{name}s"], float), fields[f"{name}_of_value"]
            check_protocol_size(len(index), patterns[0].size)
            rows[f"{name}s"] = patterns[np.array(index, int).reshape(len(index))]
        common = {name: fields[name] for name in _SCALARS}
        common["protocol"] = Protocol(**rows)
        electrodes = Electrodes(centres=fields["centres"], widths=fields["widths"])
        if "body" in fields:
            return Instrument.on(_stored_body(fields["body"], electrodes.count), **common)
        return Instrument(electrodes=electrodes, **common)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError("The stored instrument is damaged. Write the file again.") from None

"""The mesh in a file or an object of any kind, and the instrument of a data file's model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from calderon.data.readers.eidors import eidors_mesh, stated_instrument
from calderon.data.readers.meshes import (
    GivenMesh,
    array_mesh,
    meshio_mesh,
    pyeit_protocol,
    read_meshio,
)
from calderon.data.readers.open_file import OpenFile
from calderon.data.readers.variables import flattened, listing, loaded
from calderon.geometry.builtin import ring_instrument
from calderon.geometry.instrument import MAX_ELECTRODES, Instrument, Protocol
from calderon.runtime.errors import InputError

_CONTAINERS = ".mat", ".npz", ".h5", ".hdf5", ".pt"
_MESHIO = (
    *(".msh", ".vtk", ".vtu", ".xdmf", ".xmf", ".mesh", ".meshb", ".med", ".inp", ".vol", ".stl"),
    *(".ply", ".obj", ".off", ".bdf", ".nas", ".e", ".exo", ".ele", ".node", ".su2", ".xml", ".gz"),
)
_PYEIT = "node", "element", "el_pos", "ex_mat", "meas_mat"


def is_mesh_file(path: Path) -> bool:
    """Whether the name is that of a mesh, rather than of a TOML file."""
    return path.suffix.lower() in _CONTAINERS + _MESHIO


def read_mesh(file: OpenFile) -> GivenMesh:
    """An EIDORS model, plain arrays, or a file that meshio reads; or the struct that is picked."""
    if file.path.suffix.lower() not in _CONTAINERS:
        return read_meshio(file.path, file.head)
    variables = {name: file.fields[name] for name in file.picked} or file.variables
    structs = [value for value in flattened(variables).values() if isinstance(value, dict)]
    of_arrays = filter(None, map(array_mesh, [variables, *structs]))
    if mesh := eidors_mesh(variables, file.variables) or next(of_arrays, None):
        return mesh
    raise InputError(
        f"It holds {listing(variables)}, but no mesh. Save an EIDORS `fwd_model`, or the arrays "
        "`nodes`, `elements` and `electrodes`."
    )


def given_mesh(source: Any) -> GivenMesh:
    """A mesh of meshio; one of pyEIT, alone or with its protocol; or (nodes, cells, electrodes)."""
    parts = source if isinstance(source, tuple | list) else [source]
    if hasattr(source, "cells_dict"):
        return meshio_mesh(source)
    held = [part if isinstance(part, Mapping) else getattr(part, "__dict__", {}) for part in parts]
    arrays = {name: np.asarray(own[name]) for own in held for name in _PYEIT if name in own}
    if mesh := array_mesh(arrays):
        return mesh
    if len(parts) in (3, 4) and all(isinstance(part, Protocol) for part in parts[3:]):
        protocol = parts[3] if parts[3:] else None
        return GivenMesh(parts[0], parts[1], list(parts[2]), 0, protocol, calibrated=bool(protocol))
    raise InputError(
        f"A {type(source).__name__} is no instrument. Give a name, a file, a mesh of pyEIT or "
        "meshio, or (nodes, cells, the nodes of each electrode)."
    )


def own_instrument(file: OpenFile, given: Instrument | None) -> Instrument | None:
    """What a data file says of its instrument. A round flat EIDORS model gives a ring on the disk.

    If the user has `given` one, their body stands, and the file's mesh need not even be sound.
    """
    # pyEIT's mesh and protocol may each lie in a struct or a group.
    inner = {name.rpartition(".")[2]: value for name, value in file.fields.items()}
    variables = {name: inner[name] for name in _PYEIT if name in inner} | file.variables
    kind, mesh = "eidors", None if given else eidors_mesh(variables)
    if not given and not mesh and (mesh := array_mesh(variables)):
        kind = "pyeit" if "el_pos" in variables else "mesh"
    if mesh and len(mesh.electrodes):
        found = mesh.instrument(f"{kind}{len(mesh.electrodes)}")
        is_disk = found.body and found.body.outline and found.body.outline.is_round
        ring = stated_instrument(variables) if is_disk else None
        return replace(ring, notes=found.notes) if ring else found
    if not {"ex_mat", "meas_mat"} <= set(variables):
        return stated_instrument(variables, placed=not given)
    drives, meters = (loaded(variables, name).real for name in ("ex_mat", "meas_mat"))
    highest = np.nan_to_num(max(drives.max(), meters[..., :2].max())).clip(1, MAX_ELECTRODES)
    count = given.electrodes.count if given else int(highest) + 1
    ring = ring_instrument(f"pyeit{count}", pyeit_protocol(variables, count), calibrated=False)
    # pyEIT's own disk has its first electrode on the left.
    turned = replace(ring.electrodes, centres=ring.electrodes.centres + np.pi / 2)
    return replace(ring, electrodes=turned)

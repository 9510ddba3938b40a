"""Meshes with their electrodes, from meshio's formats, EIDORS models and pyEIT's arrays."""

import contextlib
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from calderon.data.readers.variables import MAX_LOADED_BYTES, Variables, loaded
from calderon.geometry.body import Meshed
from calderon.geometry.builtin import body_instrument
from calderon.geometry.instrument import MAX_ELECTRODES, Instrument, Protocol
from calderon.runtime.errors import InputError

MESH_NAMES = (
    ("node", "nodes", "vtx", "vertices", "points", "pts", "p", "g"),
    ("element", "elements", "elems", "tri", "triangles", "tets", "tetra", "simp", "cells"),
    ("el_pos", "enodes", "elec", "electrodes", "electrode_nodes", "elec_nodes"),
)
"""What people call the arrays of a mesh: its coordinates, its cells, and its electrodes' nodes."""
_ELECTRODE = re.compile(r"(?:e|el|elec|electrode)[\s_-]*(\d{1,3})", re.I)
_SIMPLICES = {  # The corners of the simplices that make up each of meshio's kinds of cell.
    "vertex": [[0]],
    "line": [[0, 1]],
    "triangle": [[0, 1, 2]],
    "quad": [[0, 1, 2], [0, 2, 3]],
    "tetra": [[0, 1, 2, 3]],
}


@dataclass(frozen=True, eq=False)
class GivenMesh:
    """A mesh as its source has it, before any check.

    Attributes:
        electrodes: The nodes or the facets of each; empty if the source names none.
        base: The number of the first node.
        protocol: If the source states one.
        calibrated: Whether it also states the current.
        selected: As an instrument's.
    """

    nodes: np.ndarray
    cells: np.ndarray
    electrodes: Sequence[np.ndarray] = ()
    base: int = 0
    protocol: Protocol | None = None
    calibrated: bool = False
    selected: np.ndarray | None = None

    def body(
        self, scale: float | None = None, **placed: np.ndarray
    ) -> tuple[Meshed, tuple[str, ...]]:
        """The mended body and its notes. `scale` is the metres in a unit of the coordinates."""
        from calderon.geometry.repair import sound_mesh

        if len(self.electrodes) > MAX_ELECTRODES:
            raise InputError(f"The mesh has over {MAX_ELECTRODES} electrodes, which is the limit.")
        own = () if placed else self.electrodes
        mesh, notes = sound_mesh(self.nodes, self.cells, own, base=self.base, **placed)
        if scale:
            mesh = replace(mesh, nodes=scale * mesh.nodes)
        return Meshed(mesh=mesh, unit="m" if scale else ""), notes

    def instrument(self, name: str) -> Instrument:
        """The instrument on this mesh, with the stated protocol or else the adjacent one."""
        if len(self.electrodes) < 4:
            raise InputError(
                f"The mesh names {len(self.electrodes)} electrodes. Write a TOML file with "
                "`mesh` and their `positions`."
            )
        body, notes = self.body()
        found = body_instrument(name, body)
        if self.protocol:
            found = replace(found, protocol=self.protocol, guessed=frozenset())
        return replace(found, notes=notes, calibrated=self.calibrated, selected=self.selected)


def pyeit_protocol(variables: Variables, count: int) -> Protocol:
    """From pyEIT's `ex_mat` and `meas_mat`, which drive 1 A."""
    drives, meters = (loaded(variables, name).real for name in ("ex_mat", "meas_mat"))
    drives = np.atleast_2d(drives)
    if meters.shape[::2] == (len(drives), 2) and meters.ndim == 3:
        meters = np.c_[meters.reshape(-1, 2), np.repeat(np.arange(len(drives)), meters.shape[1])]
    if not (
        drives.shape[1:] == (2,)
        and meters.shape[1:] == (3,)
        and np.isin(np.r_[drives, meters[:, :2]], np.arange(count)).all()
        and np.isin(meters[:, 2], np.arange(len(drives))).all()
    ):
        raise InputError(
            f"`ex_mat` and `meas_mat` are not pairs of the mesh's {count} electrodes. "
            "Give those of pyEIT's protocol for this mesh."
        )
    plus, minus, drive = meters.astype(int).T
    return Protocol.of_electrodes(count, np.c_[drives.astype(int)[drive], plus, minus])


def _electrode_nodes(variables: Variables, name: str, base: int) -> list[np.ndarray]:
    """From one node for each electrode, a cell of nodes for each, or a row padded with zeros."""
    value = variables[name]
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.hasobject):
        return [loaded({name: own}, name).ravel() for own in value]
    rows = loaded(variables, name).squeeze().real
    return [row[row >= base] for row in np.atleast_2d(rows.T).T]


def array_mesh(variables: Variables) -> GivenMesh | None:
    """Plain arrays with the `MESH_NAMES`, and perhaps pyEIT's `ex_mat` and `meas_mat`.

    Nodes count from 1 if no cell names a node 0.
    """
    lowered = {name.lower(): name for name in variables}
    names = [next((lowered[n] for n in usual if n in lowered), None) for usual in MESH_NAMES]
    if names[0] is None or names[1] is None:
        return None
    nodes, cells = loaded(variables, names[0]), loaded(variables, names[1])
    nodes = nodes.T if nodes.ndim == 2 and len(nodes) < 4 < nodes.shape[1] else nodes
    cells = cells.T if cells.ndim == 2 and len(cells) < 5 < cells.shape[1] else cells
    base = int(cells.real.min() > 0 and cells.real.max() == len(np.atleast_1d(nodes)))
    electrodes = _electrode_nodes(variables, names[2], base) if names[2] else []
    has_patterns = electrodes and {"ex_mat", "meas_mat"} & set(variables)
    protocol = pyeit_protocol(variables, len(electrodes)) if has_patterns else None
    return GivenMesh(nodes, cells, electrodes, base, protocol)


def _simplices(block: Any, chosen: Any = slice(None)) -> np.ndarray:
    kind = block.type.rstrip("0123456789")
    if kind not in _SIMPLICES:
        raise InputError(
            f"The mesh has cells of the kind {block.type}. Give triangles, quadrilaterals or "
            "tetrahedra."
        )
    return block.data[chosen][:, _SIMPLICES[kind]].reshape(-1, len(_SIMPLICES[kind][0]))


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """Facets, or their nodes if they are of different kinds."""
    parts = [part for part in parts if part.size] or [np.zeros(0, int)]
    alike = len({part.shape[1:] for part in parts}) == 1
    return np.concatenate(parts if alike else [part.ravel() for part in parts])


def _named_electrodes(mesh: Any) -> list[np.ndarray]:
    groups: dict[str, np.ndarray] = dict(mesh.point_sets)
    for name, entry in mesh.field_data.items():
        tag, dimension, *_ = np.r_[np.ravel(entry), -1, -1]
        tags = zip(mesh.cells, mesh.cell_data.get("gmsh:physical", []), strict=False)
        groups[name] = _joined([_simplices(b, own == tag) for b, own in tags if b.dim == dimension])
    for name, chosen in mesh.cell_sets.items():
        if _ELECTRODE.fullmatch(name):
            sets = zip(mesh.cells, chosen, strict=False)
            groups[name] = _joined(
                [_simplices(b, own) for b, own in sets if np.size(own) and own is not None]
            )
    found = {
        int(hit[1]): own for name, own in groups.items() if (hit := _ELECTRODE.fullmatch(name))
    }
    return [found[number] for number in sorted(found)]


def _tagged_electrodes(mesh: Any, dimension: int) -> list[np.ndarray]:
    """Facets by their whole-number tag, without the insulated parts that lie between them."""
    from calderon.geometry.mesh import simplex_sizes

    for name, arrays in mesh.cell_data.items():
        blocks = [
            (b, own) for b, own in zip(mesh.cells, arrays, strict=True) if b.dim == dimension - 1
        ]
        whole_numbers = all(own.ndim == 1 and own.dtype.kind in "iu" for _, own in blocks)
        if not blocks or not whole_numbers or name == "gmsh:geometrical":
            continue
        tags = np.unique(np.concatenate([own for _, own in blocks]))
        tags = tags[tags != 0] if name == "gmsh:physical" else tags  # In no group.
        if not 4 <= len(tags) <= MAX_ELECTRODES + 3:
            continue
        groups = [_joined([_simplices(b, own == tag) for b, own in blocks]) for tag in tags]
        sizes = np.array([simplex_sizes(mesh.points, facets).sum() for facets in groups])
        groups = [groups[index] for index in np.flatnonzero(sizes < 3 * np.median(sizes))]
        owners = np.bincount(np.concatenate([np.unique(facets) for facets in groups]))
        shared = np.array([(owners[np.unique(facets)] > 1).sum() for facets in groups])
        return [groups[index] for index in np.flatnonzero(shared <= 3 * np.median(shared))]
    return []


def meshio_mesh(mesh: Any) -> GivenMesh:
    """Electrodes are the sets named like `electrode 1`, or else the tagged facets in order."""
    dimension = max((block.dim for block in mesh.cells), default=0)
    if dimension < 2:
        raise InputError("The mesh has no triangles or tetrahedra. Mesh the body's inside too.")
    return GivenMesh(
        nodes=mesh.points,
        cells=_joined([_simplices(block) for block in mesh.cells if block.dim == dimension]),
        electrodes=_named_electrodes(mesh) or _tagged_electrodes(mesh, dimension),
    )


@contextlib.contextmanager
def _with_ungrouped_cells() -> Iterator[None]:
    """Let meshio read Gmsh 4.1 files made with SaveAll, by giving cells in no group the tag 0."""
    from unittest.mock import patch

    from meshio.gmsh import _gmsh41

    read_entities = _gmsh41._read_entities

    def tagged(*arguments: Any) -> Any:
        groups, bounds = read_entities(*arguments)
        return [{entity: tags or [0] for entity, tags in own.items()} for own in groups], bounds

    with patch.object(_gmsh41, "_read_entities", tagged):
        yield


def read_meshio(path: Path, head: bytes) -> GivenMesh:
    """The mesh in a file of any format that meshio knows by its suffix. It starts with `head`."""
    if head.lstrip().startswith(b"$NOD"):
        raise InputError(
            "It is in Gmsh format 1, which is not read. Let Gmsh save it in format 2 or 4."
        )
    try:
        import meshio
    except ImportError:
        raise InputError("Mesh files need meshio. Run: pip install meshio.") from None
    if path.stat().st_size > MAX_LOADED_BYTES:
        raise InputError("It is over 1 GiB, which is the limit. Give a coarser mesh.")
    # meshio prints its complaints, and then exits.
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            with _with_ungrouped_cells():
                return meshio_mesh(meshio.read(path))
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(
                f"meshio cannot read it as a {path.suffix} mesh: it is incomplete, or of a kind or "
                "version that meshio does not know. Save it as .vtu, or as .msh in Gmsh format 2.2."
            ) from error

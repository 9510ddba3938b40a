"""EIDORS structs in MATLAB files: `meas`, and a model with its electrodes and `stimulation`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from calderon.data.readers.meshes import GivenMesh
from calderon.data.readers.variables import (
    Variables,
    check_size,
    flattened,
    frames_of_length,
    loaded,
    numbers,
)
from calderon.geometry.builtin import ring_instrument
from calderon.geometry.instrument import Electrodes, Instrument, Protocol, check_protocol_size
from calderon.runtime.errors import InputError

_MODEL_FIELDS = {"elems", "elem_data", "stim_pattern", "fwd_model"}
_PIXELS = {2: 256, 3: 64}
"""Along a side of the image that is made from the values of a mesh's cells."""


def _structs(value: Any, field: str) -> list[Variables]:
    """`value` as an array of structs that have `field`; empty if it is anything else."""
    items = value if isinstance(value, list) else [value]
    return items if all(isinstance(item, dict) and field in item for item in items) else []


def _search(variables: Variables, field: str, depth: int = 3) -> Iterator[list[Variables]]:
    for value in variables.values():
        if found := _structs(value, field):
            yield found
        elif isinstance(value, dict) and depth:
            yield from _search(value, field, depth - 1)


def measurements_in(fields: Variables) -> Variables:
    """Flattened variables, with each data struct as its `meas`, and without the parts of models."""
    found, inside = {}, tuple[str, ...]()
    for name, value in fields.items():
        if name.startswith(inside):
            continue
        if isinstance(value, dict) and ("meas" in value or _MODEL_FIELDS & set(value)):
            inside += (f"{name}.",)
        if isinstance(value, dict) and "meas" in value:
            meas = value["meas"] if isinstance(value["meas"], list) else [value["meas"]]
            parts = [np.atleast_2d(loaded({"meas": part}, "meas").T) for part in meas]
            if len({part.shape[1:] for part in parts}) != 1:
                raise InputError(f"The frames in `{name}` differ in length. Save one protocol.")
            value = np.concatenate(parts)
        found[name] = value
    return found


def _stated_protocol(variables: Variables) -> Protocol | None:
    if (stimulation := next(_search(variables, "stim_pattern"), None)) is None:
        return None
    currents = [loaded(item, "stim_pattern").real.ravel() for item in stimulation]
    meters = [np.atleast_2d(loaded(item, "meas_pattern").real) for item in stimulation]
    count = len(currents[0])
    if {row.shape for row in currents} | {rows.shape[1:] for rows in meters} != {(count,)}:
        raise InputError(f"Not every stimulation has {count} electrodes. Save one protocol.")
    repeats = [len(rows) for rows in meters]
    check_protocol_size(sum(repeats), count)
    return Protocol(currents=np.repeat(currents, repeats, axis=0), meters=np.concatenate(meters))


def _electrodes(model: Variables, count: int) -> Electrodes | None:
    """The model's electrodes, each at its direction from the middle of them all."""
    listed = _structs(model["electrode"], "nodes")
    if len(listed) != count or "nodes" not in model:
        return None
    nodes = loaded(model, "nodes").real
    owned = [_electrode_nodes(item).real.ravel() - 1 for item in listed]
    valid = np.isin(np.concatenate(owned), np.arange(len(nodes))).all()
    if nodes.ndim != 2 or nodes.shape[1] < 2 or not valid or not all(map(len, owned)):
        raise InputError("The model's electrodes name nodes that it lacks. Save it again.")
    points = nodes[:, 0] + 1j * nodes[:, 1]
    middle = complex(*(nodes[:, :2].min(0) + nodes[:, :2].max(0)) / 2)
    patches = [points[indices.astype(int)] - middle for indices in owned]
    centres = np.angle([patch.mean() for patch in patches])
    widths = np.array([np.ptp(np.angle(patch * patch.mean().conj())) for patch in patches])
    # A point electrode has infinite impedance, so it gets a tenth of the spacing.
    return Electrodes(centres=centres, widths=np.maximum(widths, 0.2 * np.pi / count))


def _selected(variables: Variables, size: int) -> np.ndarray | None:
    """The `meas_select` that picks `size` values, in a model or beside one."""
    for name, value in flattened(variables).items():
        is_selection = name.rpartition(".")[2] in ("meas_select", "meas_sel", "msel")
        if is_selection and np.prod(np.shape(value)) > size:
            kept = loaded({name: value}, name).ravel(order="F") != 0
            if kept.sum() == size:
                return kept
    return None


def _electrode_nodes(electrode: Variables) -> np.ndarray:
    for name in "faces", "nodes":
        if name in electrode and 0 not in np.shape(electrode[name]):
            own = loaded(electrode, name)
            return own if name == "faces" else own.ravel()
    return np.zeros(0)


def eidors_mesh(variables: Variables, around: Variables | None = None) -> GivenMesh | None:
    """The finest model that has electrodes, or else the finest.

    Its stimulation is its own, or else one among the variables, or among those `around` them.
    """

    def electrodes(model: Variables) -> list[Variables]:
        listed = model.get("electrode")
        return _structs(listed, "nodes") or _structs(listed, "faces")

    found = _search({"": variables}, "elems", 4)
    models = [model for structs in found for model in structs if "nodes" in model]
    models = [model for model in models if model is not variables or "electrode" in model]
    if not models:
        return None
    model = max(models, key=lambda m: (bool(electrodes(m)), numbers(m, "elems").shape))
    around = around or variables
    protocol = _stated_protocol(model) or _stated_protocol(variables) or _stated_protocol(around)
    return GivenMesh(
        nodes=loaded(model, "nodes"),
        cells=loaded(model, "elems"),
        electrodes=[_electrode_nodes(electrode) for electrode in electrodes(model)],
        base=1,
        protocol=protocol,
        calibrated=protocol is not None,
        selected=_selected({"": model} | around, protocol.size) if protocol else None,
    )


def stated_instrument(variables: Variables, *, placed: bool = True) -> Instrument | None:
    """The file's stimulation on a ring, which if `placed` has its electrodes' directions."""
    if (protocol := _stated_protocol(variables)) is None:
        return None
    count, models = protocol.currents.shape[1], next(_search(variables, "electrode"), None)
    ring = ring_instrument(f"eidors{count}", protocol, selected=_selected(variables, protocol.size))
    electrodes = _electrodes(models[0], count) if placed and models else None
    return replace(ring, electrodes=electrodes) if electrodes else ring


def eidors_image(variables: Variables) -> Variables | None:
    """An image struct's `elem_data` on a grid over its model, with the coordinates.

    Each pixel takes the value of the cell that it lies in, or outside the body of one nearby.
    """
    from scipy.spatial import KDTree

    from calderon.geometry.repair import checked_arrays

    image = next(_search({"": variables}, "elem_data"), [{}])[0]
    model = image.get("fwd_model")
    if not isinstance(model, dict):
        return None
    nodes, cells = checked_arrays(loaded(model, "nodes"), loaded(model, "elems"), 1)
    values = frames_of_length(image, "elem_data", len(cells), columns=True)[:]
    dimension, low, high = nodes.shape[1], nodes.min(0), nodes.max(0)
    axes = [np.linspace(*ends, _PIXELS[dimension]) for ends in zip(low, high, strict=True)]
    points = np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1], -1).reshape(-1, dimension)
    corners = nodes[cells]
    near = KDTree(corners.mean(1)).query(points, range(1, min(8, len(cells)) + 1))[1]
    inverses = np.linalg.pinv(corners[:, 1:] - corners[:, :1])

    def depth(own: np.ndarray) -> np.ndarray:
        """Each point's least barycentric coordinate in a cell, which is negative outside it."""
        weights = np.einsum("pi,pij->pj", points - corners[own, 0], inverses[own])
        return np.minimum(weights.min(1), 1 - weights.sum(1))

    depths = np.array([depth(own) for own in near.T])
    best = np.where(depths.max(0) > -1e-9, depths.argmax(0), 0)
    check_size(8 * len(values) * len(points))
    owners = near[np.arange(len(points)), best]
    images = values[:, owners].reshape(-1, *map(len, axes))
    return {"conductivity": images, "dimension": dimension, **dict(zip("xyz", axes, strict=False))}

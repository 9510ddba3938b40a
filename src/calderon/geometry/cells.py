"""A mesh for any instrument, in the body's own coordinates."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

import numpy as np

from calderon.geometry import meshing, polygon
from calderon.geometry.body import Body, Meshed, Outline, Prism
from calderon.geometry.instrument import Electrodes, Instrument
from calderon.geometry.mesh import MAX_CELLS, ElectrodeMesh
from calderon.runtime.errors import InputError

USUAL_CELLS = {2: 4000, 3: 40_000}

Seeds = TypeVar("Seeds")


def disk_outline(electrodes: Electrodes) -> Outline:
    """The unit circle as a fine polygon, with these electrodes on it."""
    points = np.exp(2j * np.pi * np.arange(2048) / 2048)
    scale = polygon.stations(points)[-1] / (2 * np.pi)
    return Outline(
        points=points, centres=scale * electrodes.centres, widths=scale * electrodes.widths
    )


def _seeds_for_count(
    seed: Callable[[float], tuple[Seeds, int]], size: float, cells: int, d: int
) -> Seeds:
    """Adjust the size of a cell until `seed(size)` promises about this many cells in dimension d.

    `seed` gives the places of a mesh's nodes and its number of cells. The best of five tries is
    taken, or the first within 8%.
    """
    tries = []
    for damping in 1, 1, 0.5, 0.5, 0.25:
        seeds, count = seed(size)
        tries.append((abs(np.log(count / cells)), seeds))
        if tries[-1][0] < 0.08:
            break
        size *= (count / cells) ** (damping / d)
    return min(tries, key=lambda found: found[0])[1]


def _edges(centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return np.r_[centres - widths / 2, centres + widths / 2]


def _merged(edges: np.ndarray, tolerance: float) -> np.ndarray:
    """The edges, less those that nearly line up with another and would leave slivers."""
    edges = np.sort(edges)
    return edges[np.diff(edges, prepend=-np.inf) > tolerance]


def _section(
    body: Outline, seeds: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """The nodes and triangles inside an outline, and the sides under each electrode."""
    nodes, cells, middles = meshing.triangles(body.points, *seeds)
    sides = np.c_[np.arange(len(middles)), np.roll(np.arange(len(middles)), -1)]
    covered = np.abs(body.offsets(middles)) < body.widths[:, None] / 2
    return nodes, cells, [sides[own] for own in covered]


def flat_mesh(body: Outline, cells: int) -> tuple[ElectrodeMesh, int]:
    """A mesh, and how many of its first nodes make up the rim, which they run round in order."""

    def seed(size: float) -> tuple[tuple[np.ndarray, np.ndarray], int]:
        grading = meshing.sizes(min(size, body.radius / 3), body.radius, body.widths.min())
        marks, inner = meshing.seeds(body.points, _edges(body.centres, body.widths), grading)
        return (marks, inner), len(marks) + 2 * len(inner)

    seeds = _seeds_for_count(seed, 4.4 * body.radius / cells**0.5, cells, 2)
    nodes, triangles, electrodes = _section(body, seeds)
    # Euler's formula counts the nodes of the rim.
    return ElectrodeMesh(nodes, triangles, tuple(electrodes)), 2 * len(nodes) - len(triangles) - 2


def _prism_mesh(body: Prism, cells: int, *, even: bool) -> ElectrodeMesh:
    """Tetrahedra, by sweeping a mesh of the cross-section through layers."""
    section, ends = body.section, np.array([0, body.height])
    around = _edges(section.centres, section.widths) % section.perimeter
    around, slack = _merged(around, 0.01 * section.widths.min()), 0.01 * body.heights.min()
    up = _merged(_edges(body.levels, body.heights), slack)
    up = up[(up > slack) & (up < body.height - slack)]

    def seed(size: float) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], int]:
        grading = meshing.sizes(min(size, body.radius / 2), body.radius, section.widths.min())
        upwards = meshing.sizes(1.5 * size, body.radius, body.heights.min())
        if even:
            grading = upwards = grading | {"finest": 0.8 * grading["size"]}
        marks, inner = meshing.seeds(section.points, around, grading)
        levels = meshing.graded(np.sort(np.r_[ends, up]), up, **upwards)
        return (marks, inner, levels), 3 * (len(marks) + 2 * len(inner)) * (len(levels) - 1)

    size = (100 * body.radius**2 * body.height / cells) ** (1 / 3)
    marks, inner, levels = _seeds_for_count(seed, size, cells, 3)
    nodes, triangles, arcs = _section(section, (marks, inner))
    shape = len(nodes), len(levels) - 1
    covered = np.abs(levels[1:] + levels[:-1] - 2 * body.levels[:, None]) < body.heights[:, None]
    return ElectrodeMesh(
        np.c_[np.tile(nodes, (len(levels), 1)), np.repeat(levels, len(nodes))],
        meshing.extruded(triangles, *shape).reshape(-1, 4),
        tuple(
            meshing.extruded(sides, *shape)[layers].reshape(-1, 3)
            for sides, layers in zip(arcs, covered, strict=True)
        ),
    )


def _refined(mesh: ElectrodeMesh, cells: int) -> ElectrodeMesh:
    """The mesh with its edges halved as often as brings its number of cells nearest `cells`."""
    while len(mesh.cells) * 2 ** (mesh.dimension / 2) < cells:
        patches = [facets for facets in mesh.electrodes if facets.shape[1] > 1]
        nodes, (finer, *patches) = meshing.halved(mesh.nodes, [mesh.cells, *patches])
        electrodes = [patches.pop(0) if old.shape[1] > 1 else old for old in mesh.electrodes]
        mesh = replace(mesh, nodes=nodes, cells=finer, electrodes=tuple(electrodes))
    return mesh


@lru_cache(4)
def _mesh(body: Body | Electrodes, cells: int, even: bool) -> ElectrodeMesh:
    if isinstance(body, Electrodes):
        return flat_mesh(disk_outline(body), cells)[0]
    if isinstance(body, Prism):
        return _prism_mesh(body, cells, even=even)
    if isinstance(body, Meshed) and body.outline is None:
        return _refined(body.mesh, cells)
    assert body.outline
    return flat_mesh(body.outline, cells)[0]


def mesh_of(
    instrument: Instrument, cells: int | None = None, *, even: bool = False
) -> ElectrodeMesh:
    """A mesh of about so many cells, finer towards the electrodes and with nodes at their edges.

    A round body is the unit disk. A body that was given as a mesh is meshed anew if it has an
    outline; otherwise its cells are halved as often as brings their number nearest.

    Args:
        instrument: Any.
        cells: By default the body's own mesh, or else 4,000 triangles or 40,000 tetrahedra.
        even: Whether a prism's cells have one size throughout. So few of them follow an object
            better, and the electrodes worse.

    Example:
        >>> from calderon.geometry.builtin import BUILTIN
        >>> mesh = mesh_of(BUILTIN["kit4"]())
        >>> len(mesh.electrodes), float(mesh.volumes.sum().round(2))
        (16, 3.14)
    """
    if cells is None and isinstance(instrument.body, Meshed):
        return instrument.body.mesh
    cells = USUAL_CELLS[instrument.dimension] if cells is None else cells
    if not 1 <= cells <= MAX_CELLS:
        raise InputError(f"Cannot make a mesh of {cells:,} cells. Ask for 1 to {MAX_CELLS:,}.")
    return _mesh(instrument.body or instrument.electrodes, cells, even)

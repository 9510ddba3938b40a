"""The keys of an instrument's TOML file that give it a body other than the disk."""

import math
import re
from typing import Any

import numpy as np

from calderon.data.readers.meshes import GivenMesh
from calderon.data.readers.open_file import OpenFile
from calderon.data.readers.values import ANGLES, LENGTHS, Fields, quantity, word, wrong
from calderon.geometry import polygon
from calderon.geometry.body import MAX_VERTICES, Body, Outline, Prism, checked_outline, place
from calderon.geometry.instrument import MAX_ELECTRODES
from calderon.geometry.named_outlines import OUTLINES, evenly, named_outline
from calderon.runtime.errors import InputError

_SOLID_KEYS = "rings", "levels", "electrode_height"
KEYS = "outline", "size", "mesh", "unit", "positions", "grid", *_SOLID_KEYS
_NEAR_RIM = 0.04  # Of the body's width.
_LEAST_SPAN = 0.25  # Of the same. Electrodes that huddle closer were given in another unit.


def _points(fields: Fields, key: str, columns: tuple[int, ...]) -> np.ndarray:
    """Rows of coordinates, listed or in a text file."""
    rows = fields[key]
    if isinstance(rows, str):
        named = f"one of {', '.join(OUTLINES)}, " if key == "outline" else ""
        file = OpenFile.named(fields.file(key, f"{named}points such as [[0, 1], [1, 0], …], or "))
        table = file.lone_table
        if odd := [name for name in table.names or () if re.match(r"\W*\d", name)]:
            raise wrong(key, odd[0], "Write the file's first point as plain numbers too")
        if len(table.values.shape) != 2:
            raise wrong(key, rows, "Give a table with a row for each point")
        rows = table.values[: MAX_VERTICES + 1, : MAX_VERTICES + 1].real
        heads = [re.split(r"[\W_]", name.strip().lower())[0] for name in table.names or ()]
        if {"x", "y"} <= set(heads) and len(heads) == rows.shape[1]:
            rows = rows[:, [heads.index(axis) for axis in "xyz"[: max(columns)] if axis in heads]]
        rows = rows[:, ~np.isnan(rows).all(0)]
        rows = rows.T if len(rows) in columns and rows.shape[1] > 3 else rows
        if rows.shape[1] > 2 and rows[0, 0] in (0, 1) and (np.diff(rows[:, 0]) == 1).all():
            rows = rows[:, 1:]
        rows = rows.tolist()
    if not (
        isinstance(rows, list)
        and len(rows) >= 3
        and all(isinstance(row, list) and len(row) == len(rows[0]) in columns for row in rows)
        and all(type(value) in (int, float) and abs(value) < 1e30 for row in rows for value in row)
    ):
        form = "[x, y]" + " or [x, y, z]" * (3 in columns)
        raise wrong(key, fields[key], f"Give points {form} as plain numbers, with `unit` if known")
    return np.array(rows, float)


def _outline(fields: Fields, radius: float | None) -> tuple[np.ndarray, str]:
    """The polygon, and its unit."""
    name = word(fields.get("outline", "circle"))
    if name not in OUTLINES:
        if "size" in fields or radius:
            raise InputError('The points give the outline\'s size. Keep only their unit = "cm".')
        points = checked_outline(_points(fields, "outline", (2,)) @ np.array([1, 1j]))
        return points * (fields.choice("unit", LENGTHS) or 1), "m" * ("unit" in fields)
    fields.exclusive("size", "radius", "diameter")
    if radius and name != "circle":
        raise InputError(
            f'A {name} has no radius. Give its width and depth: size = ["34 cm", "24 cm"].'
        )
    given = fields.get("size", [])
    given = given if isinstance(given, list) else [given]
    if len(given) > 2:
        raise wrong("size", given, 'Give the width and the depth, as in ["34 cm", "24 cm"]')
    sizes = [2 * radius] if radius else [quantity("size", size, LENGTHS) for size in given]
    if not sizes and "unit" in fields:
        raise InputError('Add the size of the body, as in size = ["34 cm", "24 cm"].')
    return checked_outline(named_outline(name, *(sizes or [2.0]))), "m" * bool(sizes)


def _length(key: str, value: Any, unit: str, also: dict[str, float]) -> float:
    """A length with its unit, or a plain number where the coordinates have no unit."""
    if not unit and type(value) in (int, float) and 0 < value < 1e30:
        return float(value)
    if not unit and str(value).strip().lower().endswith(tuple(LENGTHS)):
        raise InputError(f"A `{key}` that is a length needs the body's `unit` or `size`. Add it.")
    return quantity(key, value, (LENGTHS if unit else {}) | also or LENGTHS)


def _width(points: np.ndarray) -> float:
    return max(np.ptp(points.real), np.ptp(points.imag))


def _rim_places(points: np.ndarray, positions: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """How far along the outline each of the positions lies."""
    if not len(positions):
        return np.zeros(0)
    centres = polygon.nearest(points, positions)
    misses = np.abs(polygon.along(points, centres) - positions)
    if misses[worst := misses.argmax()] > _NEAR_RIM * _width(points):
        raise InputError(
            f"Electrode {numbers[worst]}, at {place(complex(positions[worst]))}, is "
            f"{misses[worst]:.3g} from the outline. Put it on the outline, in the same unit."
        )
    return centres


def _positions(fields: Fields) -> np.ndarray:
    fields.exclusive("positions", "angles", "first", "direction")
    positions = _points(fields, "positions", (2, 3))
    if len(positions) != fields.count(len(positions)):
        raise InputError(f"There are {len(positions)} positions. Give one for each electrode.")
    return positions


def _flat(fields: Fields, points: np.ndarray, unit: str, positions: np.ndarray | None) -> Outline:
    perimeter = polygon.stations(points)[-1]
    if positions is not None:
        centres = _rim_places(points, positions[:, :2] @ [1, 1j], 1 + np.arange(len(positions)))
    else:
        angles = fields.angles()
        centres = polygon.towards(points, angles)
        if "angles" not in fields:
            centres = evenly(points, len(angles), angles[0], clockwise=angles[1] < angles[0])
    if "width" in fields:
        shares = {name: size * perimeter / math.tau for name, size in ANGLES.items()}
        given = fields.each("width", len(centres))
        widths = np.array([_length("width", width, unit, shares) for width in given])
    else:
        marks = np.unique((centres / perimeter % 1).round(3) % 1)
        widths = np.full(len(centres), perimeter * np.diff(marks, append=marks[0] + 1).min() / 3)
    return Outline(points=points, centres=centres, widths=widths, unit=unit)


def _grid(fields: Fields, points: np.ndarray) -> np.ndarray:
    from calderon.geometry.sheet import rows_and_columns

    fields.exclusive("grid", "positions", "angles", "first", "direction")
    fields.exclusive("grid", *_SOLID_KEYS)
    grid = fields["grid"]
    sound = (
        isinstance(grid, list) and len(grid) == 2 and all(type(n) is int and n > 0 for n in grid)
    )
    if not (
        sound and 4 <= math.prod(grid) == fields.count(min(max(math.prod(grid), 4), MAX_ELECTRODES))
    ):
        raise wrong(
            "grid", grid, f"Give the rows and columns of 4 to {MAX_ELECTRODES} electrodes: [4, 4]"
        )
    centres = rows_and_columns(points, *grid)
    return np.c_[centres.real, centres.imag]


def _flat_or_sheet(
    fields: Fields, points: np.ndarray, unit: str, positions: np.ndarray | None
) -> tuple[Body, tuple[str, ...]]:
    """A lone electrode far from the rim is taken for a slip of the pen."""
    if positions is None:
        return _flat(fields, points, unit, None), ()
    centres = positions[:, :2] @ np.array([1, 1j])
    misses = np.abs(polygon.along(points, polygon.nearest(points, centres)) - centres)
    inside = polygon.within(points, centres)
    inside &= "grid" in fields or misses > _NEAR_RIM * _width(points)
    if inside.sum() < 2 or _width(centres) < _LEAST_SPAN * _width(points):
        return _flat(fields, points, unit, positions), ()
    from calderon.geometry.sheet import sheet

    widths = np.full(len(centres), np.sort(np.abs(centres[:, None] - centres))[:, 1].min() / 6)
    if "width" in fields:
        given = fields.each("width", len(centres))
        widths = np.array([_length("width", width, unit, {}) for width in given])
    if not widths.all():
        raise InputError("Two electrodes have the same position. Give each its own.")
    places = _rim_places(points, centres[~inside], 1 + np.flatnonzero(~inside))
    rim = Outline(points=points, centres=places, widths=widths[~inside], unit=unit)
    note = f"{inside.sum()} of the electrodes lie inside the outline, as on a sheet."
    return sheet(rim, centres[inside], widths[inside], inside), (note,) * ("grid" not in fields)


def _prism(fields: Fields, ring: Outline, heights_given: np.ndarray | None) -> Prism:
    if "height" not in fields or not ring.unit:
        raise InputError('Rings need sizes. Add height = "20 cm", and `radius`, `size` or `unit`.')
    height, levels, rings = quantity("height", fields["height"], LENGTHS), heights_given, 1
    if levels is None:
        listed, most = fields.get("levels"), MAX_ELECTRODES // ring.count
        rings = fields.whole("rings", 1, most, len(listed) if isinstance(listed, list) else 1)
        levels = height * (np.arange(rings) + 0.5) / rings
        if listed is not None:
            if not isinstance(listed, list) or len(listed) != rings:
                raise wrong("levels", listed, f"Give a list of {rings} heights, one for each ring")
            levels = np.array([quantity("levels", level, LENGTHS) for level in listed])
        levels = np.repeat(levels, ring.count)
    centres, widths = np.tile(ring.centres, rings), np.tile(ring.widths, rings)
    heights = np.minimum(widths, height / len(np.unique(levels)) / 2)
    if "electrode_height" in fields:
        given = fields.each("electrode_height", ring.count)
        heights = np.tile([quantity("electrode_height", size, LENGTHS) for size in given], rings)
    section = Outline(points=ring.points, centres=centres, widths=widths, unit=ring.unit)
    return Prism(section=section, height=height, levels=levels, heights=heights)


def _meshed(
    fields: Fields, mesh: GivenMesh, positions: np.ndarray | None
) -> tuple[Body, tuple[str, ...]]:
    fields.exclusive("mesh", "outline", "size", "radius", "diameter", "grid", *_SOLID_KEYS)
    scale = fields.choice("unit", LENGTHS)
    if len(mesh.electrodes) and positions is None and not fields.any_of("angles", "direction"):
        count = fields.count(len(mesh.electrodes))
        if count != len(mesh.electrodes) or fields.any_of("first", "width"):
            raise InputError(
                f"The mesh has {len(mesh.electrodes)} electrodes of its own. Leave out "
                "`electrodes`, `first` and `width`, or place others with `positions`."
            )
        return mesh.body(scale)
    bare, notes = mesh.body(scale, centres=np.zeros((0, 3)), widths=np.zeros(0))
    if bare.rim is not None:
        points = checked_outline(bare.mesh.nodes[bare.rim] @ np.array([1, 1j]))
        placed = None if positions is None else positions * (scale or 1)
        body, more = _flat_or_sheet(fields, points, bare.unit, placed)
        return body, notes + more
    if positions is None:
        raise InputError("The mesh names no electrodes. Add their `positions`, and their `width`.")
    given = fields.each("width", len(positions)) if "width" in fields else []
    widths = np.array([_length("width", width, bare.unit, {}) for width in given])
    widths = widths / (scale or 1) if given else np.zeros(len(positions))
    return mesh.body(scale, centres=positions, widths=widths)


def described_body(
    fields: Fields, radius: float | None, mesh: GivenMesh | None
) -> tuple[Body, tuple[str, ...]]:
    """The body, and what was mended. `mesh` is what the key of that name leads to."""
    positions = _positions(fields) if "positions" in fields else None
    if mesh:
        return _meshed(fields, mesh, positions)
    if "outline" not in fields and ("size" in fields or not radius):
        raise InputError(
            "Add the body's shape, as in outline = \"thorax\", or a round one's `radius`."
        )
    points, unit = _outline(fields, radius)
    if positions is not None:
        if unit and "unit" not in fields:
            raise InputError('Add the unit of the positions, as in unit = "cm".')
        positions = positions * (fields.choice("unit", LENGTHS) or 1)
    if "grid" in fields:
        positions = _grid(fields, points)
    if positions is not None and positions.shape[1] == 3:
        fields.exclusive("positions", "rings", "levels")
        return _prism(fields, _flat(fields, points, unit, positions), positions[:, 2]), ()
    if fields.any_of(*_SOLID_KEYS):
        return _prism(fields, _flat(fields, points, unit, positions), None), ()
    return _flat_or_sheet(fields, points, unit, positions)

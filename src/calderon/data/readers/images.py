"""Conductivity images, turned so that x rises along the rows and y from row to row."""

import numpy as np

from calderon.data.lazy import Array, mapped, settled
from calderon.data.measurement import Frames
from calderon.data.readers.ball import ball_volumes
from calderon.data.readers.containers import BARE, Variables, is_numeric, listing, numbers, whole
from calderon.data.readers.matrices import stack_of
from calderon.runtime.errors import InputError

_KEYS = ("conductivity", "conductivity_3heart", "cond_array", "c", BARE, "arr_0")


def _is_even(axis: np.ndarray) -> bool:
    """Whether coordinates move in equal steps, up to the rounding of a text file."""
    if len(axis) < 2 or not np.isfinite(axis).all():
        return False
    step = (axis[-1] - axis[0]) / (len(axis) - 1)
    return bool(np.abs(axis - axis[0] - step * np.arange(len(axis))).max() < abs(step) / 2)


def _coordinates(variables: Variables) -> tuple[np.ndarray | None, np.ndarray | None, bool]:
    """x, y, and whether x runs down the rows, as MATLAB's ndgrid has it."""
    x, y = (
        whole(numbers(variables, name)).squeeze().real.astype(float) if name in variables else None
        for name in "xy"
    )
    if x is None and is_numeric(variables.get("z")) and variables["z"].dtype.kind == "c":
        x, y = whole(variables["z"]).real, whole(variables["z"]).imag
    if x is None or y is None or x.ndim != 2 or y.ndim != 2:
        return x, y, False
    return (x[0], y[:, 0], False) if _is_even(x[0]) else (x[:, 0], y[0], True)


def image_in_table(table: Array) -> Variables:
    """The image in a text table, and the coordinates or numbers along its top and left side."""
    values = stack_of(table, "The table")[:][0]
    for edge, rest in (-1, np.s_[:, :-1]), (0, np.s_[:, 1:]):
        if values.shape[1] > len(values) and np.isnan(values[:, edge]).all():
            values = values[rest]
    top, left = values[0].real, values[:, 0].real
    if np.isnan(top[0]) and _is_even(top[1:]) and _is_even(left[1:]):
        return {BARE: values[1:, 1:], "x": top[1:], "y": left[1:]}
    has_top, has_left = (
        int(edge[0] in (0, 1) and (np.diff(edge) == 1).all()) for edge in (top, left)
    )
    return {BARE: values[has_top:, has_left:]}


def image_box(variables: Variables, dimension: int) -> np.ndarray | None:
    """The least and the greatest of each coordinate, shape (dimension, 2), if all are given."""
    axes = [*_coordinates(variables)[:2]]
    if dimension == 3:
        axes.append(whole(numbers(variables, "z")).real if "z" in variables else None)
    ends = [(axis.min(), axis.max()) for axis in axes if axis is not None]
    return np.array(ends, float) if len(ends) == dimension else None


def read_images(
    variables: Variables, dimension: int | None = None, *, square: bool = True
) -> Frames:
    """Shape (frames, rows, columns). If `square`, the coordinates must span one."""
    name = next((key for key in _KEYS if key in variables), None)
    if name is None:
        raise InputError(f"It holds {listing(variables)}. Save the image as `conductivity`.")
    array = numbers(variables, name)
    if array.dtype.kind == "c":
        raise InputError("The conductivity is complex. Give its real part.")
    if (volumes := ball_volumes(array, variables, dimension)) is not None:
        return volumes
    frames = stack_of(array, "The conductivity")
    x, y, swapped = _coordinates(variables)
    rows, columns = frames.shape[:0:-1] if swapped else frames.shape[1:]
    for label, axis, size in ("x", x, columns), ("y", y, rows):
        if axis is not None and not (axis.shape == (size,) and _is_even(axis)):
            raise InputError(
                f"`{label}` does not suit an image of {rows} rows and {columns} columns. "
                f"Give {size} equally spaced coordinates."
            )
    if square and x is not None and y is not None and not 0.95 < np.ptp(x) / np.ptp(y) < 1 / 0.95:
        raise InputError(
            f"`x` spans {np.ptp(x):.3g} but `y` spans {np.ptp(y):.3g}. "
            "Give an image of the square round the disk."
        )
    across, up = (1 if axis is None or axis[-1] > axis[0] else -1 for axis in (x, y))

    def upright(block: np.ndarray) -> np.ndarray:
        block = (block.mT if swapped else block)[:, ::up, ::across]
        return np.ascontiguousarray(block, np.result_type(block.dtype, np.float32))

    return settled(mapped(frames, upright))

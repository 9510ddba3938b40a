"""Conductivity images and volumes, turned so that every coordinate rises along its axis."""

import numpy as np

from calderon.data.lazy import Array, Frames, mapped, settled
from calderon.data.readers.eidors import eidors_image
from calderon.data.readers.open_file import OpenFile
from calderon.data.readers.table import NumberTable
from calderon.data.readers.variables import (
    BARE,
    Variables,
    listing,
    loaded,
    numbers,
    stack_of,
    whole,
)
from calderon.geometry.voxels import MAX_VOXELS
from calderon.runtime.errors import InputError

IMAGE_NAMES = ("conductivity", "conductivity_3heart", "cond_array", "c")


def stated_dimension(variables: Variables) -> int | None:
    """The file's `dimension`: 2 for the disk, 3 for the ball."""
    if "dimension" not in variables:
        return None
    stated = loaded(variables, "dimension").ravel()[0]
    if stated not in (2, 3):
        raise InputError(f"Its `dimension` is {stated}. Give 2 for the disk, or 3 for the ball.")
    return int(stated.real)


def _is_even(axis: np.ndarray) -> bool:
    """Whether coordinates move in equal steps, up to the rounding of a text file."""
    if len(axis) < 2 or not np.isfinite(axis).all():
        return False
    step = (axis[-1] - axis[0]) / (len(axis) - 1)
    return bool(np.abs(axis - axis[0] - step * np.arange(len(axis))).max() < abs(step) / 2)


def _coordinates(variables: Variables) -> tuple[dict[str, np.ndarray], bool]:
    """Those of x, y and z that are given, and whether x runs down the rows, as in MATLAB's ndgrid.

    A complex `z` holds the grid points x + iy.
    """
    given = {name: loaded(variables, name).squeeze() for name in "xyz" if name in variables}
    if np.iscomplexobj(given.get("z", 0)):
        points = given.pop("z")
        given = given if "x" in given else {"x": points.real, "y": points.imag}
    axes = {name: axis.real.astype(float) for name, axis in given.items()}
    x, y = axes.get("x"), axes.get("y")
    if x is None or y is None or x.ndim != 2 or y.ndim != 2:
        return axes, False
    swapped = not _is_even(x[0])
    return axes | ({"x": x[:, 0], "y": y[0]} if swapped else {"x": x[0], "y": y[:, 0]}), swapped


def _image_among_variables(file: OpenFile) -> Variables | None:
    """The variables with the user's pick, or an EIDORS image as `conductivity`; None for sheets."""
    variables = file.variables
    if any(isinstance(value, NumberTable) for value in variables.values()):
        return None
    if not file.picked:
        has_image = {*IMAGE_NAMES, BARE} & set(variables)
        return variables if has_image else eidors_image(variables) or variables
    chosen = file.fields[file.picked[0].removesuffix(".elem_data")]
    if isinstance(chosen, dict):
        return eidors_image(chosen) or chosen
    return variables | {"conductivity": chosen}


def image_variables(file: OpenFile) -> Variables:
    """A file's variables, or the image in its table with the coordinates along the edges."""
    if file.variables and (found := _image_among_variables(file)) is not None:
        return found
    values = stack_of(file.lone_table.values, "The table")[:][0]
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
    axes = _coordinates(variables)[0]
    ends = [(axes[name].min(), axes[name].max()) for name in "xyz"[:dimension] if name in axes]
    return np.array(ends) if len(ends) == dimension else None


def unstacked(images: Array, dimension: int, frequencies: int) -> Array:
    """Images that go through the frequencies in turn, if they had an axis of those after frames."""
    if len(images.shape) == dimension + 2 and images.shape[1] == frequencies > 1:
        return whole(images).reshape(-1, *images.shape[2:])
    return images


def read_images(
    variables: Variables, dimension: int | None = None, *, square: bool = True, frequencies: int = 0
) -> Frames:
    """Shape (frames, rows, columns), or (frames, slices, rows, columns) for volumes.

    If `square`, the x and y of flat images must span a square. If a number of `frequencies` is
    given, the images may be complex, and are as `unstacked` leaves them.
    """
    name = next((name for name in (*IMAGE_NAMES, BARE) if name in variables), None)
    if name is None:
        raise InputError(
            f"It holds {listing(variables)}, but no `conductivity`. "
            "Save the image under that name, or pick it as FILE::NAME."
        )
    array = numbers(variables, name)
    if frequencies and dimension:
        array = unstacked(array, dimension, frequencies)
    elif array.dtype.kind == "c":
        raise InputError("The conductivity is complex. Give its real part.")
    axes, swapped = _coordinates(variables)
    dimension = stated_dimension(variables) or dimension or (3 if "z" in axes else 2)
    if solid := len(array.shape) == 4 or (len(array.shape), dimension) == (3, 3):
        frames = stack_of(array, "The conductivity", ("slices", "rows", "columns"), MAX_VOXELS)
    else:
        frames = stack_of(array, "The conductivity")
    sizes = (*frames.shape[1:-2], *frames.shape[-2:][:: -1 if swapped else 1])
    backwards = []
    for number, (label, size) in enumerate(zip("zyx" if solid else "yx", sizes, strict=True), 1):
        axis = axes.get(label, np.arange(size))
        if axis.shape != (size,) or not _is_even(axis):
            raise InputError(
                f"`{label}` does not suit an image of shape {sizes}, whose last axes are y and x. "
                f"Give {size} equally spaced coordinates."
            )
        if axis[-1] < axis[0]:
            backwards.append(number)
    spans = [np.ptp(axes[label]) for label in "xy" if label in axes]
    if square and not solid and len(spans) == 2 and min(spans) <= 0.95 * max(spans):
        raise InputError(
            f"`x` spans {spans[0]:.3g} but `y` spans {spans[1]:.3g}. "
            "Give an image of the square round the disk."
        )

    def upright(block: np.ndarray) -> np.ndarray:
        block = np.flip(block.mT if swapped else block, tuple(backwards))
        return np.ascontiguousarray(block, np.result_type(block.dtype, np.float32))

    return settled(mapped(frames, upright))

"""The named variables of a file, and taking numbers from them."""

import math
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from calderon.data.lazy import Array, Frames
from calderon.runtime.errors import InputError

Variables = dict[str, Any]
"""Arrays, strings, and MATLAB structs as dictionaries or lists of them."""

FORMAT_VERSION = 1
MAX_LOADED_BYTES = 2**30
"""The most that is taken from a file that cannot be read in slices."""

BARE = ""
"""The name of an array that has none."""

MAX_SIDE = 4096
"""The most rows or columns of one matrix or image."""

_MAX_DEPTH = 6
_LISTED = 12


@contextmanager
def parsing(kind: str, *, checked: bool = False) -> Iterator[None]:
    """Turn a library's complaint about a file, whatever its exception, into one line.

    A file whose structure has been `checked` may well be sound, and is not called damaged.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:80] or type(error).__name__
        raise InputError(
            f"This {kind} file holds something that cannot be read ({reason}). "
            "Save the numbers on their own, as plain arrays."
            if checked
            else f"This {kind} file is damaged or cut short ({reason}). Copy or save it again."
        ) from error


def check_size(size: int) -> None:
    """Refuse to load `size` bytes at once, if they are too many."""
    if size > MAX_LOADED_BYTES:
        raise InputError(
            "It holds over 1 GiB that can only be read whole, which is the limit. "
            "Save it as .h5, .npy, uncompressed .npz or MATLAB -v7.3, which are read in slices."
        )


def check_version(version: object, newest: int = FORMAT_VERSION) -> None:
    """Refuse a file that a later calderon wrote."""
    if not isinstance(version, int | float) or not 1 <= version <= newest:
        raise InputError(
            f"Its format_version is {version!r:.20}, but this calderon reads version "
            f"{newest}. Upgrade calderon."
        )


def whole(array: Array) -> np.ndarray:
    """All of an array that ought to be small."""
    check_size(math.prod(array.shape) * array.dtype.itemsize)
    return array if isinstance(array, np.ndarray) else array[:]


def is_numeric(value: object) -> bool:
    """Whether a variable is an array of numbers."""
    return isinstance(value, Array) and value.dtype.kind in "iufc"


def numbers(variables: Variables, name: str) -> Array:
    """The variable `name` as a dense array with at least one number."""
    value = variables.get(name)
    if isinstance(value, int | float | np.number):
        value = np.asarray(value)
    elif value is not None and hasattr(value, "toarray"):
        check_size(8 * math.prod(value.shape))
        with parsing("MATLAB"):
            value = value.tocsc()
            value.check_format()
            value = value.toarray()
    if not isinstance(value, Array) or not is_numeric(value) or not math.prod(value.shape):
        called = f"`{name}`" if name else "Its array"
        raise InputError(f"{called} is missing, empty or not numbers. Save it as a numeric array.")
    return value


def loaded(variables: Variables, name: str) -> np.ndarray:
    """All the numbers of the variable `name`, which ought to be small."""
    return whole(numbers(variables, name))


def stack_of(
    array: Array, name: str, axes: tuple[str, ...] = ("rows", "columns"), most: int = MAX_SIDE
) -> Frames:
    """Matrices, images or volumes, with a frame axis whether or not they had one."""
    sides = array.shape[-len(axes) :]
    if len(array.shape) - len(axes) not in (0, 1) or not 2 <= min(sides) <= max(sides) <= most:
        raise InputError(
            f"{name} has shape {array.shape}. Give ({', '.join(axes)}), with or without frames "
            f"before them, and at most {most} along a side."
        )
    return array if len(array.shape) > len(axes) else whole(array)[None]


def frames_of_length(variables: Variables, name: str, size: int, *, columns: bool = False) -> Array:
    """Shape (frames, size), from a table with one frame a row or a column, or from one frame.

    One frame may be a matrix, whose values are taken in MATLAB's order, column by column. A square
    table has one frame a row, unless `columns` is set.
    """
    array = numbers(variables, name)
    if math.prod(array.shape) == size:
        return whole(array).reshape(1, size, order="F")
    if len(array.shape) == 2 and size in array.shape:
        return array.T if array.shape[1] != size or (columns and array.shape[0] == size) else array
    raise InputError(
        f"`{name}` has shape {array.shape}, but the patterns beside it give {size} values. "
        f"Save (frames, {size})."
    )


def text(variables: Variables, name: str) -> str:
    """The variable `name` as a string."""
    value = variables[name]
    if isinstance(value, Array) and math.prod(value.shape) == 1:
        value = whole(value).item()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def listing(variables: Variables) -> str:
    """The first few names, with the shapes of arrays, for a message."""
    entries = []
    for name, value in list(variables.items())[:_LISTED]:
        shape = getattr(getattr(value, "values", None), "shape", getattr(value, "shape", ()))
        entries.append(f"{name!r:.40}" + f" ({' × '.join(map(str, shape))})" * bool(shape))
    more = f" and {len(variables) - _LISTED} more" * (len(variables) > _LISTED)
    return ", ".join(entries) + more or "nothing"


def _stacked(items: list[Any]) -> Any:
    """A list of like arrays as one array, and a list of like structs as one struct of those.

    Any other list becomes a struct whose fields are numbered from 1.
    """
    if items and all(isinstance(item, dict) for item in items):
        shared = [name for name in items[0] if all(name in item for item in items)]
        return {name: [item[name] for item in items] for name in shared}
    arrays = [np.asarray(item) if isinstance(item, int | float) else item for item in items]
    if all(map(is_numeric, arrays)) and len({array.shape for array in arrays}) == 1:
        check_size(16 * len(arrays) * math.prod(arrays[0].shape))
        return np.stack([whole(array).squeeze() for array in arrays])
    return {str(number): item for number, item in enumerate(items, 1)}


def flattened(variables: Variables, depth: int = _MAX_DEPTH) -> Variables:
    """Every variable, and every field of a struct or member of a group as `outer.inner`."""
    found = {}
    for name, value in variables.items():
        if isinstance(value, Array) and value.dtype.names:
            records = whole(value)
            value = {field: records[field] for field in value.dtype.names}
        if isinstance(value, np.ndarray) and value.dtype.hasobject:  # MATLAB's cell array.
            value = list(value.flat)
        found[name] = _stacked(value) if isinstance(value, list) else value
        if isinstance(found[name], dict) and depth:
            inner = flattened(found[name], depth - 1)
            found |= {f"{name}.{field}".lstrip("."): item for field, item in inner.items()}
    return found


def matching(names: Collection[str], pick: str) -> list[str]:
    """The names that a user means by `pick`.

    That is the very name, or else those that match in any letter case, by their last parts, or
    by wildcards. A slash does for a dot, as in HDF5.
    """
    if pick in names:
        return [pick]
    wanted = pick.strip().strip("/").replace("/", ".").lower()
    whole_names = [name for name in names if fnmatchcase(name.lower(), wanted)]
    return whole_names or [name for name in names if fnmatchcase(name.lower(), f"*.{wanted}")]

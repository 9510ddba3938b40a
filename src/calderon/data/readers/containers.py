"""The variables of NumPy, HDF5, MATLAB, Octave, PyTorch, Excel and JSON files. None runs code."""

import json
import math
import re
import struct
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from calderon.data.lazy import BLOCK_VALUES, Array, LazyArray, in_file
from calderon.data.readers.hdf5_heaps import attributes, check_heaps, is_ragged
from calderon.data.readers.matlab_tags import checked_size
from calderon.data.readers.table import sheet_table
from calderon.data.readers.variables import (
    BARE,
    MAX_LOADED_BYTES,
    Variables,
    check_size,
    check_version,
    loaded,
    parsing,
    whole,
)
from calderon.runtime.errors import InputError

_MAX_NODES = 100_000
_MAX_JSON_BYTES = 2**27


def _npy(stream: IO[bytes], size: int, path: Path, start: int | None) -> Array:
    """One .npy stream of `size` bytes, which lies uncompressed at `start` in `path` if given."""
    header = np.lib.format
    old = header.read_magic(stream) == (1, 0)
    read_header = header.read_array_header_1_0 if old else header.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError("It holds pickled Python objects, which are unsafe. Save plain arrays.")
    needed = math.prod(shape) * dtype.itemsize
    if not 0 <= needed <= size - stream.tell():
        raise ValueError(f"an array of shape {shape} has only {size - stream.tell()} bytes")
    stored = shape[::-1] if fortran else shape
    array: Array
    if start is not None and math.prod(shape) > BLOCK_VALUES:
        array = in_file(path, dtype, stored, start + stream.tell())
    else:
        check_size(needed)
        array = np.frombuffer(stream.read(needed), dtype).reshape(stored)
    return array.T if fortran else array


def _npz(path: Path, archive: zipfile.ZipFile) -> Variables:
    """Unlike `np.load`, this leaves long arrays that are not compressed in the file."""
    variables = {}
    with path.open("rb") as file:
        for member in (item for item in archive.infolist() if item.filename.endswith(".npy")):
            file.seek(member.header_offset + 26)  # The lengths of the local name and extra field.
            start = sum(struct.unpack("<HH", file.read(4))) + file.tell()
            with archive.open(member) as stream:
                variables[member.filename.removesuffix(".npy")] = _npy(
                    stream, member.file_size, path, None if member.compress_type else start
                )
    return variables


def _torch(path: Path, zipped: bool) -> Variables:
    import pickle

    import torch

    check_size(0 if zipped else path.stat().st_size)
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True, mmap=zipped)
    except pickle.UnpicklingError as error:
        raise InputError(
            "It is damaged or holds pickled Python objects, which are unsafe. "
            "Save a dictionary of tensors."
        ) from error

    def plain(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)

    named = stored if isinstance(stored, dict) else {BARE: stored}
    return {str(name): plain(value) for name, value in named.items()}


def _matlab(path: Path, *, tagged: bool) -> Variables:
    """A file of version 5 to 7, which has tags, or of version 4."""
    from scipy.io import loadmat

    check_size(path.stat().st_size)
    if tagged:
        check_size(checked_size(path.read_bytes(), MAX_LOADED_BYTES))
    with parsing("MATLAB", checked=tagged), path.open("rb") as file:
        variables = loadmat(file, simplify_cells=True)
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _workbook(path: Path) -> Variables:
    """The table on each sheet that has one; a lone table needs no name."""
    from python_calamine import CalamineWorkbook

    tables, faults = {}, []
    with path.open("rb") as file, parsing("spreadsheet", checked=True):
        book = CalamineWorkbook.from_filelike(file)
        for name in book.sheet_names:
            try:
                tables[name] = sheet_table(book.get_sheet_by_name(name).to_python(False))
            except InputError as error:
                faults.append(f"Sheet {name!r}: {error}")
    if not tables:
        raise InputError(faults[0] if faults else "It has no sheet. Save the numbers in one.")
    return tables


def _octave(path: Path) -> Variables:
    """The real numbers and arrays in the text format that Octave saves by default."""
    check_size(4 * path.stat().st_size)
    variables = {}
    for entry in path.read_text(errors="replace").split("\n# name: ")[1:]:
        name, *lines = entry.splitlines()
        if lines[0] in ("# type: scalar", "# type: matrix"):
            sides = lines.pop(2).split() if lines[1].startswith("# ndims") else None
            array = np.loadtxt([line.replace("NA", "nan") for line in lines])
            variables[name] = array.reshape([*map(int, sides)], order="F") if sides else array
    return variables


def _is_row(record: Any) -> bool:
    """Whether a JSON object holds only single values and pairs."""
    return isinstance(record, dict) and all(
        len(cell) < 3 if isinstance(cell, list) else not isinstance(cell, dict)
        for cell in record.values()
    )


def _from_json(value: Any) -> Any:
    """Lists of numbers become arrays, and lists of flat records become tables."""
    if isinstance(value, dict) and value and all(map(str.isdecimal, value)):
        value = list(value.values())  # As pandas writes rows and columns.
    if isinstance(value, dict):
        return {name: _from_json(item) for name, item in value.items()}
    if not isinstance(value, list):
        return value
    with suppress(ValueError, TypeError):
        return np.array(value, float)
    if all(map(_is_row, value)):
        with suppress(InputError):
            names = list(value[0])
            return sheet_table([names, *([row.get(name, "") for name in names] for row in value)])
    return [_from_json(item) for item in value]


def _json(path: Path) -> Variables | None:
    """None for text that only starts as JSON does, such as one list a line."""
    if path.stat().st_size <= _MAX_JSON_BYTES:
        try:
            stored = _from_json(json.loads(path.read_bytes()))
        except ValueError as error:
            if path.suffix.lower() == ".json" and "Extra data" not in str(error):
                raise InputError(f"It is not valid JSON: {error}. Mend it there.") from None
            return None
        name = BARE if isinstance(stored, np.ndarray) else "frames"
        return stored if isinstance(stored, dict) else {name: stored}
    return None


def _dataset(node: Any) -> Array:
    """An HDF5 dataset, read a slice at a time. MATLAB stores complex numbers as two fields."""
    if is_ragged(node.id):
        return np.empty(0)
    split = node.dtype.names in (("real", "imag"), ("re", "im"))
    if node.chunks:
        check_size(math.prod(node.chunks) * node.dtype.itemsize)

    def fetch(key: tuple[slice, ...]) -> np.ndarray:
        with parsing("HDF5", checked=True):
            values = np.asarray(node[key])
        return values[node.dtype.names[0]] + 1j * values[node.dtype.names[1]] if split else values

    if not node.shape:
        return fetch(())
    return LazyArray(node.shape, np.dtype(complex) if split else node.dtype, fetch)


def _hdf5(path: Path, matlab: bool) -> Variables:
    import h5py
    from scipy.sparse import csc_array

    check_heaps(path)
    file = h5py.File(path, "r")  # Its lazy arrays keep it open.
    budget = iter(range(_MAX_NODES))

    def members(group: Any) -> Variables:
        """Of text, only that at the top is read, as only its heaps have been checked."""
        nodes = {str(name): group.get(name) for name in group if not name.startswith("#")}
        return {
            name: convert(node)
            for name, node in nodes.items()
            if isinstance(node, h5py.Group | h5py.Dataset)
            if group is file
            or isinstance(node, h5py.Group)
            or not h5py.check_string_dtype(node.dtype)
        }

    def convert(node: Any) -> Any:
        if next(budget, None) is None:
            raise InputError(f"It has over {_MAX_NODES} variables. Save the data on its own.")
        stated = attributes(node) if matlab else {}
        if stated.get("MATLAB_empty") or ("MATLAB_sparse" in stated and "ir" not in node):
            return np.empty(0)  # Such an array holds its own shape.
        if "MATLAB_sparse" in stated:
            starts, rows = whole(_dataset(node["jc"])), int(stated["MATLAB_sparse"])
            entries = whole(_dataset(node["data"])), whole(_dataset(node["ir"])), starts
            return csc_array(entries, shape=(rows, len(starts) - 1))
        if isinstance(node, h5py.Group):
            fields = members(node)
            listed = fields and all(isinstance(field, list) for field in fields.values())
            if listed and stated.get("MATLAB_class") == b"struct":
                rows_of_fields = zip(*fields.values(), strict=False)
                return [dict(zip(fields, row, strict=True)) for row in rows_of_fields]
            return fields
        array = _dataset(node)
        if matlab and h5py.check_dtype(ref=node.dtype):
            return [convert(node.file[link]) for link in whole(array).ravel()]
        if stated.get("MATLAB_class") == b"char":
            return "".join(map(chr, whole(array).ravel()))
        return array.T if matlab else array

    return {str(name): value for name, value in attributes(file).items()} | members(file)


def _zipped(path: Path) -> Variables:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(item.file_size for item in archive.infolist() if item.compress_type))
        names = archive.namelist()
        if any(name.endswith("/data.pkl") for name in names):
            return _torch(path, zipped=True)
        is_workbook = "content.xml" in names or any(name.startswith("xl/") for name in names)
        return _workbook(path) if is_workbook else _npz(path, archive)


def _lone_npy(path: Path) -> Variables:
    with path.open("rb") as file:
        return {BARE: _npy(file, path.stat().st_size, path, 0)}


_matlab4 = partial(_matlab, tagged=False)  # Its two patterns are little-endian and big-endian.

# What messages call each format, the pattern of its first bytes, and what opens it.
_CONTAINERS: tuple[tuple[str, bytes, Callable[[Path], Variables | None]], ...] = (
    ("NumPy", rb"\x93NUMPY", _lone_npy),
    ("zip", rb"PK\x03\x04", _zipped),
    ("PyTorch", rb"\x80\x02\x8a\x0a", partial(_torch, zipped=False)),
    ("HDF5", rb"MATLAB.{506}\x89HDF\r\n\x1a\n", partial(_hdf5, matlab=True)),
    ("HDF5", rb"(.{512})?\x89HDF\r\n\x1a\n", partial(_hdf5, matlab=False)),
    ("MATLAB", rb"MATLAB(.{,18}MAT-file|.*\0)", partial(_matlab, tagged=True)),
    ("MATLAB 4", rb"[\0-4]\0\0\0.{8}[\0\x01]\0{3}[\x02-@]\0{3}[A-Za-z]", _matlab4),
    ("MATLAB 4", rb"\0\0[\x03\x04].{9}\0{3}[\0\x01]\0{3}[\x02-@][A-Za-z]", _matlab4),
    ("Octave", rb"# Created by Octave", _octave),
    ("spreadsheet", rb"\xd0\xcf\x11\xe0", _workbook),
    ("JSON", rb"(\xef\xbb\xbf)?\s*[\[{]", _json),
)


def open_container(path: Path, head: bytes) -> Variables:
    """The variables of the file that starts with `head`; none if it is no such file."""
    for kind, signature, load in _CONTAINERS:
        if re.match(signature, head, re.DOTALL):
            with parsing(kind):
                if (variables := load(path)) is None:
                    break
            if not variables:
                raise InputError(
                    "It holds no arrays. Unpack it if it is a zip file, or save it again."
                )
            if "format_version" in variables:
                check_version(loaded(variables, "format_version").squeeze().tolist())
            return {BARE: variables["arr_0"]} if set(variables) == {"arr_0"} else variables
    return {}

"""Images and volumes in VTK's formats for regular grids, a batch of frames at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from calderon.data.image import Image
from calderon.data.write import peek
from calderon.runtime.errors import InputError
from calderon.runtime.files import check_space

MAX_NUMBERED_FRAMES = 1000

Arrays = dict[str, np.ndarray]


def _frames(parts: Iterable[Image]) -> Iterator[Arrays]:
    """Each frame's arrays, flat with x running fastest."""
    for part in parts:
        names = "conductivity", "change", "lower", "upper", "susceptivity"
        arrays = {name: array for name in names if (array := getattr(part, name)) is not None}
        if part.probabilities is not None:
            for label, kind in enumerate(("background", "resistive", "conductive")):
                arrays[f"probability_{kind}"] = part.probabilities[:, label]
        if part.samples is not None:
            arrays |= {f"sample_{n}": draw for n, draw in enumerate(part.samples.swapaxes(0, 1))}
        arrays = {name: np.asarray(array, "<f4") for name, array in arrays.items()}
        arrays["labels"] = part.labels.astype(np.uint8)
        inside = part.inside.astype(np.uint8).ravel()
        for frame in range(len(part)):
            own = {name: array[frame].ravel() for name, array in arrays.items()}
            yield own | {"inside": inside}


def _grid(images: Image) -> tuple[list[float], list[float], list[float]]:
    """The points along x, y and z, the origin and the spacing."""
    axes = [*images.axes, np.zeros(1)][:3]
    steps = [float(np.ptp(axis) / (len(axis) - 1)) if len(axis) > 1 else 1.0 for axis in axes]
    return [len(axis) for axis in axes], [float(axis[0]) for axis in axes], steps


def _words(numbers: Iterable[object]) -> str:
    return " ".join(map(str, numbers))


def _numbered(frames: Iterable[Arrays], count: int) -> Iterator[tuple[str, np.ndarray]]:
    """For the formats without time, in which each frame's number ends its arrays' names."""
    for frame, arrays in enumerate(frames):
        ending = f"_{frame:0{len(str(count - 1))}}" if count > 1 else ""
        yield from ((name + ending, a) for name, a in arrays.items() if name != "inside")
    yield "inside", arrays["inside"]


def _write_xml(path: Path, first: Image, count: int, frames: Iterator[Arrays]) -> None:
    (points, origin, spacing), entries, offset = _grid(first), {}, 0
    for name, array in _numbered([next(_frames([first]))] * count, count):
        kind = "UInt8" if array.itemsize == 1 else "Float32"
        entries[name] = f'type="{kind}" Name="{name}" format="appended" offset="{offset}"'
        offset += 8 + array.nbytes
    extent = " ".join(f"0 {n - 1}" for n in points)
    lines = (
        '<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" header_type="UInt64">',
        f'<ImageData WholeExtent="{extent}" Origin="{_words(origin)}" Spacing="{_words(spacing)}">',
        f'<Piece Extent="{extent}"><PointData Scalars="{next(iter(entries))}">',
        *(f"<DataArray {entry}/>" for entry in entries.values()),
        '</PointData></Piece></ImageData><AppendedData encoding="raw">',
        "_",
    )
    with path.open("wb") as file:
        file.write("\n".join(lines).encode())
        for _, array in _numbered(frames, count):
            file.writelines([array.nbytes.to_bytes(8, "little"), array.data])
        file.write(b"\n</AppendedData></VTKFile>\n")


def _write_legacy(path: Path, first: Image, count: int, frames: Iterator[Arrays]) -> None:
    points, origin, spacing = (_words(numbers) for numbers in _grid(first))
    with path.open("wb") as file:
        file.write(
            f"# vtk DataFile Version 3.0\ncalderon: conductivity in {first.unit}\nBINARY\n"
            f"DATASET STRUCTURED_POINTS\nDIMENSIONS {points}\nORIGIN {origin}\n"
            f"SPACING {spacing}\nPOINT_DATA {first.inside.size}\n"
            f"FIELD arrays {1 + count * (len(next(_frames([first]))) - 1)}\n".encode()
        )
        for name, array in _numbered(frames, count):
            kind = "unsigned_char" if array.itemsize == 1 else "float"
            file.write(f"{name} 1 {array.size} {kind}\n".encode() + array.byteswap().data + b"\n")


def _write_hdf(path: Path, first: Image, count: int, frames: Iterator[Arrays]) -> None:
    import h5py

    (points, origin, spacing), shape = _grid(first), first.inside.shape
    with h5py.File(path, "w") as file:
        root = file.create_group("VTKHDF")
        root.attrs.update(Version=[2, 0], Type=np.bytes_("ImageData"), Direction=np.eye(3).ravel())
        root.attrs.update(Origin=origin, Spacing=spacing)
        root.attrs["WholeExtent"] = [end for n in points for end in (0, n - 1)]
        if count > 1:  # VTK takes a single step for no time at all.
            root["Steps/Values"] = np.arange(count) / (first.frame_rate or 1)
            root["Steps"].attrs["NSteps"] = count
        steps = (count,) if count > 1 else ()
        stores = {
            name: root.create_dataset(f"PointData/{name}", (*steps, *shape), array.dtype)
            for name, array in next(_frames([first])).items()
        }
        for frame, arrays in enumerate(frames):
            for name, array in arrays.items():
                stores[name][frame if steps else ...] = array.reshape(shape)


def write_vtk(parts: Iterable[Image], count: int, path: Path) -> None:
    """Write consecutive parts of `count` frames; the suffix picks the format."""
    write = {".vti": _write_xml, ".vtk": _write_legacy, ".vtkhdf": _write_hdf}[path.suffix]
    if write is not _write_hdf and count > MAX_NUMBERED_FRAMES:
        raise InputError(
            f"A {path.suffix} file takes up to {MAX_NUMBERED_FRAMES} frames, not {count}. "
            "Write .vtkhdf, which ParaView plays as a recording."
        )
    first, parts = peek(parts)
    size = sum(array.nbytes for array in next(_frames([first])).values())
    check_space(path.parent, count * size)
    write(path, first, count, _frames(parts))

"""What to say of a sound file whose format holds no voltages that calderon reads."""

import re
from pathlib import Path

from calderon.runtime.errors import InputError

_EXPORT = "Export the voltages as CSV, .npy, .npz, .h5 or .mat"
_UNPACK = "Unpack it first"
_RAW = "Give the device's raw .eit recording"

# The pattern of the first bytes, what the file then is, and the fix.
_FORMATS = (
    (rb"\xff\xfe.*<\0E\0I\0T\0_\0F\0i\0l\0e\0", "a CareFusion Goe-MF II .eit file", _EXPORT),
    (
        rb"\0\0\0\x02\0|\x01\0\0\0[\0-\x09]\0\0\0.{4}\0{4}",
        "perhaps an early Swisstom file",
        _EXPORT,
    ),
    (rb"\x80[\x02-\x05]", "a Python pickle", "Pickles can run code; save it with numpy.savez"),
    (rb"Octave-1-", "Octave's binary format", "Save it with save -v7"),
    (rb"\$(MeshFormat|NOD)|# vtk|<VTKFile", "a mesh", "Give it as the instrument"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8|II\*\0|MM\0\*|.{128}DICM", "a picture", _EXPORT),
    (rb"%PDF", "a PDF document", _EXPORT),
    (rb"\x1f\x8b|BZh|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|.{257}ustar", "an archive", _UNPACK),
    (rb"PAR1|ARROW1", "a Parquet or Arrow table", _EXPORT),
    (rb"TDSm", "a LabVIEW TDMS file", _EXPORT),
    (rb"SQLite format", "an SQLite database", _EXPORT),
    (rb"version https://git-lfs", "a pointer of Git LFS, not the data", "Run git lfs pull"),
    (rb"\s*<(!doctype html|!DOCTYPE html|html)", "a web page", "Download the raw file"),
)
DRAEGER_IMAGE_BYTES = 4358, 4382
"""The bytes of one frame in the two versions of Dräger's export of images."""


def named_format(head: bytes) -> InputError | None:
    """The refusal of a file that its first bytes show to be of another format."""
    for signature, what, fix in _FORMATS:
        if re.match(signature, head, re.DOTALL):
            return InputError(f"It is {what}, from which calderon reads no voltages. {fix}.")
    return None


def refusal(path: Path, head: bytes) -> InputError:
    """For a binary file that no reader knows."""
    size, suffix = path.stat().st_size, path.suffix.lower()
    is_draeger = any(size % record == 0 for record in DRAEGER_IMAGE_BYTES)
    if suffix == ".zri" or (suffix == ".bin" and is_draeger):
        maker = "Sentec" if suffix == ".zri" else "Dräger"
        return InputError(
            f"It is in no format of voltages, but looks like a {maker} export of images. {_RAW}."
        )
    unknown = "Its format is unknown: it is no text, nor a format of voltages that calderon reads"
    return named_format(head) or InputError(f"{unknown}. {_EXPORT}.")

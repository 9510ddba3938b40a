"""To and from eitprocessing, whose images have the front in row 0 and the right in column 0."""

import os
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from eitprocessing.datahandling.eitdata import EITData, Vendor
from eitprocessing.datahandling.loading import load_eit_data
from eitprocessing.datahandling.sequence import Sequence
from scipy.ndimage import binary_fill_holes, zoom

from calderon.data.image import Image
from calderon.data.lazy import mapped, mean_frame, spaced
from calderon.data.readers.foreign import DRAEGER_IMAGE_BYTES
from calderon.geometry.canvas import Canvas
from calderon.runtime.errors import InputError
from calderon.runtime.files import note_input
from calderon.ventilation.recording import Imager, Recording

_SIDE = 32  # Of the monitors' images, and so of eitprocessing's masks.
_TIMPEL_COLUMNS = 1030
_EXPORT_OPTIONS = {"frame_rate", "mirror", "turn"}


def _vendor(path: Path) -> Vendor | None:
    """Whose export of images a file is, if it is one."""
    suffix = path.suffix.lower()
    if suffix == ".zri":
        return Vendor.SENTEC
    if suffix == ".bin" and any(path.stat().st_size % size == 0 for size in DRAEGER_IMAGE_BYTES):
        return Vendor.DRAEGER
    with path.open("rb") as file:
        commas = file.readline(2**16).count(b",")
    return Vendor.TIMPEL if commas == _TIMPEL_COLUMNS - 1 else None


def loaded(source: Any) -> Sequence | None:
    """A monitor's export of images, or a `Sequence` as it is; None for all other sources."""
    if isinstance(source, Sequence):
        return source
    if not isinstance(source, str | os.PathLike) or not Path(source).is_file():
        return None
    if (vendor := _vendor(path := note_input(source))) is None:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return load_eit_data(path, vendor)
    except (OSError, ValueError, IndexError, struct.error) as error:
        raise InputError(
            f"{path} is no sound export of a {vendor.value.title()} monitor ({error}). "
            "Export it again."
        ) from error


def of_images(sequence: Sequence, name: str, options: dict[str, Any]) -> Recording:
    """A monitor's images as they are, in its own unit."""
    turn = options.get("turn") or 0
    given = {key for key, value in options.items() if value is not None and value is not False}
    if unused := sorted(given - _EXPORT_OPTIONS):
        raise InputError(f"{name} holds images, not voltages. Leave out {', '.join(unused)}.")
    if turn % 90:
        raise InputError(f"{name} holds images, which turn by quarters. Give 90, 180 or 270.")
    if "raw" not in sequence.eit_data:
        raise InputError(f"{name} has no images labelled 'raw'. Give a sequence that has.")
    data = sequence.eit_data["raw"]
    images = data.pixel_impedance[:, :, :: -1 if options.get("mirror") else 1]
    images = np.rot90(images, -int(turn // 90), axes=(1, 2))[:, ::-1]
    # Outside the body, one monitor writes zeros and the others write nothing.
    inside = binary_fill_holes(np.nan_to_num(spaced(images, 64)).any(0))
    if not inside.any():
        raise InputError(f"The images of {name} are blank. Export it again.")
    frames = mapped(images, lambda block: block.reshape(len(block), -1))
    axes = tuple(np.arange(count) - (count - 1) / 2 for count in inside.shape[::-1])
    imager = Imager(
        reference=np.where(inside.ravel(), mean_frame(frames), np.nan),
        weights=inside.ravel().astype(np.float32),
        air=lambda changes: np.nan_to_num(changes).reshape(-1, *inside.shape),
        body=Image(
            np.ones(inside.shape),
            canvas=Canvas(axes=axes, inside=inside, unit="pixels"),
            model=np.array(["the monitor"]),
            is_chest=True,
        ),
        unit="a.u.",
    )
    rate = options.get("frame_rate") or data.sample_frequency
    return Recording(name=name, frames=frames, frame_rate=float(rate), imager=imager)


def as_sequence(image: Image) -> Sequence:
    """See `Image.to_sequence`."""
    if image.dimension != 2 or not image.frame_rate:
        raise InputError("A sequence holds flat images in time. Reconstruct with a frame_rate.")
    rows, columns = (np.flatnonzero(image.inside.any(axis)) for axis in (1, 0))
    box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)

    def resampled(pixels: np.ndarray) -> np.ndarray:
        factors = _SIDE / np.array(pixels[box].shape)
        return zoom(pixels[box], factors, order=1, mode="nearest", grid_mode=True)[::-1]

    inside = resampled(image.inside.astype(float)) >= 0.5
    pixels = np.array([np.where(inside, resampled(-100 * one), np.nan) for one in image.change])
    data = EITData(
        path=sorted(map(str, image.files)),
        nframes=len(image),
        time=np.arange(len(image)) / image.frame_rate,
        sample_frequency=float(image.frame_rate),
        vendor=Vendor.SIMULATED,  # It is the only one that names no monitor.
        label="raw",
        pixel_impedance=pixels,
        suppress_simulated_warning=True,
    )
    sequence = Sequence(label=image.origin.name if image.origin else "calderon")
    sequence.eit_data.add(data)
    sequence.continuous_data.add(data.get_summed_impedance(return_label="global_impedance_(raw)"))
    return sequence

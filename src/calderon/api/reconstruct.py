"""Boundary data in, conductivity images out."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from calderon.api.image import Image, save_images
from calderon.api.sources import Reference, Source, check_pixels, measurement
from calderon.data.image import Frameset
from calderon.data.lazy import spaced
from calderon.data.measurement import ElectrodeData, Frames, NtdData
from calderon.data.write import frames_in
from calderon.geometry.grids import PIXELS
from calderon.geometry.instrument import Instrument
from calderon.inverse.calibration import calibrate
from calderon.inverse.conventions import verify
from calderon.inverse.learned import Imaging, NtdReconstructor, RingReconstructor
from calderon.inverse.model import Model
from calderon.inverse.reference import with_own_reference
from calderon.inverse.ring_encoder import TooFewValuesError
from calderon.inverse.shipped import candidates
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike
from calderon.runtime.progress import Progress, silent
from calderon.runtime.threads import batches, serial_blas, spread

LONG_RECORDING = 1000
"""Electrode recordings with more frames than this are imaged at 64 pixels by default."""

_GOOD_MISFIT = 1.5
_CLEARLY_BETTER = 1.5


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """Our threads take a batch each, which beats splitting the networks' small products."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True, kw_only=True, eq=False)
class Stream:
    """Images that are made as they are asked for, so that memory does not grow with their number.

    Iterating gives an `Image` for each batch of frames; `len` counts the frames.
    """

    frames: Frames
    reconstructor: Callable[[np.ndarray], Frameset]
    batch: int
    notes: tuple[str, ...] = ()
    frame_rate: float | None = None
    progress: Progress = silent

    def __len__(self) -> int:
        return self.frames.shape[0]

    def _image(self, part: slice) -> Image:
        images = self.reconstructor(np.asarray(self.frames[part]))
        described: dict[str, Any] = {"notes": self.notes, "frame_rate": self.frame_rate}
        return Image(**vars(images) | described)

    def __iter__(self) -> Generator[Image, None, None]:
        parts = batches(len(self), self.batch)
        with _one_thread_each():
            images = spread(self._image, parts)
            for image, part in zip(images, parts, strict=True):
                self.progress("imaging", part.stop / len(self))
                yield image

    def save(self, path: PathLike) -> None:
        """As `Image.save`."""
        save_images(self, len(self), path)


def _ring_reconstructor(
    data: ElectrodeData, model: Model | PathLike | None, imaging: Imaging
) -> RingReconstructor:
    """The model made for this very instrument, unless a general one fits the data far better."""
    probes = spaced(data.voltages, 4)
    fullest = probes[np.isfinite(probes).sum(1).argmax()]
    absolute = data.reference is None
    calibration = calibrate(
        data.instrument, fullest if data.reference is None else data.reference, absolute=absolute
    )
    models = candidates(model, data.instrument, living=calibration.living)
    first, *others = (RingReconstructor(m, data.instrument, calibration, imaging) for m in models)
    if not first.can_image(fullest):
        raise TooFewValuesError
    if others and (misfit := np.nanmean(first(probes).misfit)) > _GOOD_MISFIT:
        return (
            others[0] if np.nanmean(others[0](probes).misfit) < misfit / _CLEARLY_BETTER else first
        )
    return first


def stream(
    source: Source,
    *,
    reference: Reference = None,
    instrument: Instrument | PathLike | None = None,
    model: Model | PathLike | None = None,
    method: str = "learned",
    pixels: int | None = None,
    absolute: bool = False,
    check: bool = True,
    progress: Progress = silent,
) -> Stream:
    """As `reconstruct`, but a batch of frames at a time, for data of any length."""
    if method != "learned":
        raise InputError(f"There is no method {method!r}. Use 'learned'.")
    if not check and model is None:
        raise InputError("The check against physics chooses the model. Keep it, or name a model.")
    if absolute and reference is not None:
        raise InputError("Absolute images take no reference. Leave out one of the two.")
    data = measurement(source, reference, instrument)
    if pixels is None:
        pixels = 64 if isinstance(data, ElectrodeData) and len(data) > LONG_RECORDING else PIXELS
    batch = frames_in(2**21, (check_pixels(pixels), pixels), 32)
    if isinstance(data, NtdData):
        imaging = Imaging(pixels=pixels, cells=96 * check)
        reconstructor = NtdReconstructor(candidates(model, None), data.n_modes, imaging)
        return Stream(frames=data.ntd, reconstructor=reconstructor, batch=batch, progress=progress)

    with serial_blas(), _one_thread_each():
        data = verify(replace(data, reference=None) if absolute else data)
        if data.reference is None and len(data) > 1 and not absolute:
            data = with_own_reference(data)
        cells = 32 if data.instrument.electrodes.count <= 16 else 96
        imaging = Imaging(pixels=pixels, cells=cells * check)
        return Stream(
            frames=data.voltages,
            reconstructor=_ring_reconstructor(data, model, imaging),
            batch=batch,
            notes=data.notes,
            frame_rate=data.frame_rate,
            progress=progress,
        )


def reconstruct(
    source: Source,
    *,
    reference: Reference = None,
    instrument: Instrument | PathLike | None = None,
    model: Model | PathLike | None = None,
    method: str = "learned",
    pixels: int | None = None,
    absolute: bool = False,
    check: bool = True,
    progress: Progress = silent,
) -> Image:
    """Image the conductivity of a body from its boundary data.

    Args:
        source: A file, what `read` or `simulate` gave, or an array: NtD matrices, or frames of
            voltages if `instrument` is given.
        reference: What changes are measured from: a file, a frame's number or an array. Without
            one, a single frame gives an absolute image and a recording picks its own.
        instrument: A built-in name or a TOML file; by default what the file states or suggests.
        model: A shipped model's name, a file or a `Model`; by default the shipped model that
            explains the data best.
        method: How to reconstruct; 'learned' is the only way.
        pixels: Along a side: 256 by default, and 64 for recordings of over 1,000 frames.
        absolute: Use no reference, even if the file holds one.
        check: Whether to simulate each image's data and report its misfit.
        progress: Told of each batch.

    Raises:
        InputError: If the data is unusable, or the model was made for another instrument.

    Example:
        >>> image = reconstruct(np.diag(1 / np.tile(np.arange(1, 17), 2)) / 2)
        >>> print(image.conductivity.shape, image.conductivity.mean().round(2))
        (1, 256, 256) 2.0
    """
    images = stream(
        source,
        reference=reference,
        instrument=instrument,
        model=model,
        method=method,
        pixels=pixels,
        absolute=absolute,
        check=check,
        progress=progress,
    )
    with closing(iter(images)) as parts:
        return Image.of(parts, len(images))

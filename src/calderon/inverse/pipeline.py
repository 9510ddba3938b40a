"""The one way from data to images: read, check, calibrate, prepare a method, and run it."""

from collections.abc import Callable, Generator
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from calderon.data.image import Image
from calderon.data.lazy import fullest, spaced
from calderon.data.measurement import ElectrodeData, Measurement, frames_of
from calderon.data.origin import Origin
from calderon.data.readers.recording import in_phase
from calderon.data.source import Source, measurement
from calderon.data.spectra import as_tuned
from calderon.data.write import frames_in
from calderon.data.writers import save_images
from calderon.forward.domains import DOMAINS
from calderon.geometry.belt import direction, worn
from calderon.inverse.calibration import Calibrated, calibrate
from calderon.inverse.grid import Grid
from calderon.inverse.methods import METHODS, Default
from calderon.inverse.options import Imaging, Reading
from calderon.inverse.phase import with_phase
from calderon.inverse.policy import is_flat_tank
from calderon.inverse.reconstructor import Reconstructor, prepared
from calderon.quality.ambiguity import unsure
from calderon.quality.chest import check_absolute
from calderon.quality.likeness import typical_size
from calderon.quality.reference import with_own_reference
from calderon.quality.repairs import Monitor
from calderon.quality.thresholds import SAMPLED_FRAMES
from calderon.quality.verification import Verdict, examine
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, spares_inputs
from calderon.runtime.options import configured, taken
from calderon.runtime.progress import Progress, silent
from calderon.runtime.threads import batches, one_thread_each, serial_blas, spread
from calderon.simulation.placement import check_pixels

_LONG_RECORDING, RECORDING_PIXELS = 1000, 64
_LONG_BREATHING = 100  # A chest has no detail that more pixels would show.
_MOST_DRAWN_PIXELS = 2**29
_BATCH_PIXELS = 2**21
_LARGE_FRAME = 3000  # Values. Checking and calibrating so many takes seconds.


@dataclass(frozen=True, kw_only=True, eq=False)
class Prepared:
    """A method that is set up for an instrument and its reference. Call it on frames.

    Attributes:
        verdict: What the checks found of electrode data, and do to its frames.
        batch: The most frames that are imaged at a time.
    """

    reconstructor: Reconstructor
    calibrated: Calibrated
    verdict: Verdict | None
    origin: Origin
    batch: int
    pixels: int

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed or mended on the way, one sentence each."""
        notes = self.calibrated.notes
        if self.calibrated.is_chest and self.calibrated.instrument:
            belt = direction(self.calibrated.instrument)
            notes += (f"The sides assume {belt}. Mirror or turn a belt that lay otherwise.",)
        return (*notes, *self.reconstructor.notes)

    def image(self, frames: np.ndarray) -> Image:
        """Of one batch of frames that are already checked."""
        image = self.reconstructor(frames if self.reconstructor.takes_phase else frames.real)
        image = unsure(image) if self.verdict and self.verdict.ambiguous else image
        rate = getattr(self.calibrated.data, "frame_rate", None)
        notes, is_chest = self.notes + image.notes, self.calibrated.is_chest
        if getattr(self.calibrated.data, "reference_frequency", None):
            # The weight of the difference is no measure of the background: objects sway it too.
            usual = np.median(image.conductivity[:, image.inside], axis=1)
            image = image.having(baseline=np.where(usual > 0, usual, image.baseline))
        return image.having(notes=notes, frame_rate=rate, is_chest=is_chest)

    def _as_read(self, frames: Any) -> np.ndarray:
        """Frames that are laid out as the source's were, in the unit that it was read in."""
        given, shape = self.origin.given, frames_of(self.origin.given).shape[1:]
        measured = isinstance(held := getattr(frames, "data", frames), Measurement)
        values = np.asarray(calibrate(as_tuned(held, given)).phasors[0][:] if measured else frames)
        values = values[None] if values.shape == shape else values
        if values.shape[1:] != shape or values.dtype.kind not in "fiuc" or not len(values):
            raise InputError(
                f"Frames of shape {values.shape} and type {values.dtype} are not like those that "
                f"the method was prepared for. Give numbers of shape (frames, *{shape})."
            )
        if not (self.verdict and isinstance(given, ElectrodeData)):
            return values
        values, unit = in_phase(values)[:], given.instrument.volts
        if unit != 1 and not measured:  # They are in V, or in the unit of the device's files.
            ratio = typical_size(given.voltages[:1].ravel()) / typical_size(values.real.ravel())
            values = values * min((1, unit), key=lambda factor: abs(np.log(ratio[0] / factor)))
        return values

    def __call__(self, frames: Any, monitor: Monitor | None = None) -> Image:
        """The images of one frame, of several, or of another measurement's frames.

        Args:
            monitor: One `verdict.monitor()` for all calls, if their frames follow each other.
        """
        with serial_blas(), one_thread_each() if self.reconstructor.threadsafe else nullcontext():
            frames, notes, outdated = self._as_read(frames), list[str](), tuple[str, ...]()
            if self.verdict:
                frames, notes = (monitor or self.verdict.monitor())(frames)
                outdated = self.verdict.frame_notes
            parts = (self.image(frames[part]) for part in batches(frames.shape[0], self.batch))
            image = Image.of(parts, frames.shape[0])
        return image.having(notes=(*(note for note in image.notes if note not in outdated), *notes))


def _grid(calibrated: Calibrated, pixels: int | None, samples: int) -> Grid:
    data, instrument, asked = calibrated.data, calibrated.instrument, pixels is not None
    if pixels is None:
        long = instrument and len(data) > (
            _LONG_BREATHING if calibrated.is_chest else _LONG_RECORDING
        )
        pixels = RECORDING_PIXELS if long else DOMAINS[data.dimension].pixels
    most = _MOST_DRAWN_PIXELS // check_pixels(pixels, data.dimension) ** data.dimension
    if not 0 <= samples <= most:
        raise InputError(
            f"Cannot make {samples} draws of {pixels} pixels a side. "
            f"Ask for 0 to {most:,}, or for fewer pixels."
        )
    return Grid(pixels, instrument, data.dimension, asked)


@spares_inputs
def prepare(
    source: Source,
    options: dict[str, Any],
    progress: Progress = silent,
    *,
    breathing: bool = False,
    **settings: Any,
) -> Prepared:
    """Set up for the public `options`. The `settings` are fields of `Calibrated`.

    Args:
        breathing: Whether the source is known to be a recording of breaths.
    """
    options = dict(options)
    reading, imaging = taken(Reading, options), taken(Imaging, options)
    if imaging.absolute and reading.reference is not None:
        raise InputError("Absolute images take no reference. Leave out one of the two.")
    method = configured(Default if imaging.method is None else imaging.method, METHODS, options)
    if not hasattr(method, "prepare"):
        raise InputError("A method needs `prepare`. Give a plain function as the model instead.")
    data = given = measurement(source, **vars(reading))
    if isinstance(data, ElectrodeData):
        if imaging.absolute and data.reference_frequency:
            raise InputError(
                "Absolute images take no reference frequency. Leave out one of the two."
            )
        belt = worn(data.instrument, mirror=imaging.mirror, turn=imaging.turn)
        data = given = replace(data, instrument=belt)
    elif imaging.mirror or imaging.turn:
        raise InputError("NtD matrices have no electrodes to mirror or turn. Leave that out.")
    verdict, samples = None, getattr(method, "samples", 0)
    told = progress if frames_of(data).shape[1] > _LARGE_FRAME else silent
    with serial_blas():
        if isinstance(data, ElectrodeData):
            told("preparing", 0)
            verdict = examine(
                data.against(None) if imaging.absolute else data,
                as_stated=imaging.as_stated,
                absolute=imaging.absolute,
                progress=progress,
            )
            data = verdict.data
            if data.reference is None and len(data) > 1 and not imaging.absolute:
                data = with_own_reference(data, progress, breathing=breathing)
            if data.reference is None and not (imaging.as_stated or breathing):
                frame = fullest(spaced(data.voltages, SAMPLED_FRAMES))
                flat = partial(is_flat_tank, data.instrument, frame)
                data = data.noting(*check_absolute(data.instrument, frame, flat))
            told("preparing", 0.5)
        calibrated = calibrate(data, progress=progress, breathing=breathing, **settings)
        grid = _grid(calibrated, imaging.pixels, samples)
        reconstructor = prepared(method, calibrated, grid)
        if isinstance(method, Default) and method.model is None:
            reconstructor = with_phase(reconstructor, calibrated, grid)
    told("preparing", 1)
    size = (1 + samples // 4) * grid.pixels**grid.dimension
    return Prepared(
        reconstructor=reconstructor,
        calibrated=calibrated,
        verdict=verdict,
        origin=Origin.of(source, given, data),
        batch=frames_in(_BATCH_PIXELS, (size,), reconstructor.batch),
        pixels=grid.pixels,
    )


@dataclass(frozen=True, eq=False)
class Stream:
    """Images that are made as they are asked for, so that memory does not grow with their number.

    Iterating gives an `Image` for each batch of frames; `len` counts the frames.

    Attributes:
        eager: Whether the threads also make the intervals, which otherwise wait for their use.
    """

    prepared: Prepared
    eager: bool = False

    def __len__(self) -> int:
        return len(self.prepared.calibrated.data)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.prepared.notes

    @property
    def files(self) -> frozenset[Path]:
        return self.prepared.origin.files

    def _image(self, part: slice) -> Image:
        calibrated, phased = self.prepared.calibrated, self.prepared.reconstructor.takes_phase
        frames = calibrated.phasors[0] if phased else frames_of(calibrated.data)
        image = self.prepared.image(np.asarray(frames[part]))
        computed = image.per_frame() if self.eager else {}
        return image.having(**computed, origin=self.prepared.origin.take(part))

    def __iter__(self) -> Generator[Image, None, None]:
        parts = batches(len(self), self.prepared.batch)
        threaded = self.prepared.reconstructor.threadsafe
        with one_thread_each() if threaded else nullcontext():
            images = spread(self._image, parts, None if threaded else 1)
            for image, part in zip(images, parts, strict=True):
                self.prepared.calibrated.progress("imaging", part.stop / len(self))
                yield image

    def whole(self) -> Image:
        """All frames, in memory."""
        # What intervals are made from is smaller than they are, unless the images are small.
        lazy = self.prepared.pixels > 2 * RECORDING_PIXELS
        eager = not lazy and len(self) > self.prepared.batch
        with closing(iter(replace(self, eager=eager))) as parts:
            return Image.of(parts, len(self), lazy=lazy)

    @spares_inputs
    def save(self, path: PathLike, watch: Callable[[Image], Image] = lambda image: image) -> None:
        """As `Image.save`. Each batch passes through `watch` on its way."""
        pictured = Path(path).suffix.lower() in (".png", ".gif")  # These show few frames.
        save_images(map(watch, replace(self, eager=not pictured)), len(self), path)


def stream(source: Source, *, progress: Progress = silent, **options: Any) -> Stream:
    """The images of all the frames of a source."""
    return Stream(prepare(source, options, progress=progress))

"""Reconstruction by trained models, each image checked against physics.

A reconstructor is built once for an instrument, and then called on batches of frames.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from calderon.data.image import Frameset
from calderon.forward.disk import disk_solver
from calderon.geometry.fourier import unit_ntd
from calderon.geometry.instrument import Instrument
from calderon.inverse.calibration import Calibration
from calderon.inverse.model import Model
from calderon.inverse.ntd_encoder import NtdEncoder
from calderon.inverse.ring_encoder import RingEncoder, TooFewValuesError
from calderon.inverse.spectrum import MODES, basis_matrices
from calderon.inverse.wiener import Encoder, Encoding

_ntd_encoder = lru_cache(16)(lambda model, n_modes: NtdEncoder(model.basis, n_modes))
_matrices = lru_cache(4)(lambda model: basis_matrices(model.basis))


class _Guess:
    """One model's answer to a batch of frames."""

    def __init__(self, model: Model, encoder: Encoder, encoding: Encoding) -> None:
        self._model, self._encoder, self._encoding = model, encoder, encoding
        self._fields = model.predict(encoding)

    def decoded(self, background: np.ndarray, pixels: int) -> tuple[np.ndarray, np.ndarray]:
        """Conductivities and labels."""
        return self._model.decoder(self._fields, self._encoding.amplitude, background, pixels)

    def misfit(self, changes: np.ndarray) -> np.ndarray:
        """Of bodies with R(γ) - R(1) = `changes`."""
        return self._encoding.misfit(self._encoder, changes)

    def frames(self, pixels: int, misfit: np.ndarray) -> Frameset:
        background = self._encoding.background
        image, labels = self.decoded(background, pixels)
        return Frameset(
            conductivity=image,
            labels=labels,
            baseline=background.astype(float),
            misfit=misfit,
            noise=self._encoding.noise.astype(float),
            model=np.full(len(image), self._model.name),
        )


@dataclass(frozen=True, kw_only=True)
class Imaging:
    """What to compute of each frame.

    Attributes:
        pixels: Along a side of the image.
        cells: Along a side of the solver that checks the image; 0 leaves the check out.
    """

    pixels: int
    cells: int

    def run(self, candidates: Sequence[tuple[Model, Encoder]], data: np.ndarray) -> list[Frameset]:
        """Image frames with each model; conductivity is in the units of the encoders' data."""
        guesses = [_Guess(model, encoder, encoder(data)) for model, encoder in candidates]
        if not self.cells:
            return [guess.frames(self.pixels, np.full(len(data), np.nan)) for guess in guesses]
        # One solve for all models, since a lone frame leaves most of the solver's lanes idle.
        unit = np.ones(len(data))
        bodies = np.concatenate([guess.decoded(unit, 2 * self.cells)[0] for guess in guesses])
        ntd = disk_solver(self.cells, MODES)(bodies, threads=1)
        changes = np.split(ntd - unit_ntd(MODES).astype(np.float32), len(guesses))
        return [
            guess.frames(self.pixels, guess.misfit(change))
            for guess, change in zip(guesses, changes, strict=True)
        ]


def _overwrite(target: Frameset, frames: np.ndarray | list[int], source: Frameset) -> None:
    for name, array in source.per_frame().items():
        getattr(target, name)[frames] = array


class NtdReconstructor:
    """Images NtD matrices, each by the one of `models` that explains it best."""

    def __init__(self, models: Sequence[Model], n_modes: int, imaging: Imaging) -> None:
        self._candidates = [(model, _ntd_encoder(model, n_modes)) for model in models]
        self._names = np.array([model.name for model in models])
        self._imaging = imaging

    def __call__(self, ntd: np.ndarray) -> Frameset:
        """Matrices (frames, 2J, 2J) → images."""
        best, *others = self._imaging.run(self._candidates, ntd)
        if not others:
            return best
        best = replace(best, model=best.model.astype(self._names.dtype))
        for other in others:
            better = other.misfit < best.misfit
            _overwrite(best, better, other.take(better))
        return best


class RingReconstructor:
    """Images an instrument's frames with one model, from whichever values each frame has."""

    def __init__(
        self, model: Model, instrument: Instrument, calibration: Calibration, imaging: Imaging
    ) -> None:
        self._model, self._instrument = model, instrument
        self._calibration, self._imaging = calibration, imaging
        self._encoder = lru_cache(16)(self._make_encoder)

    def _make_encoder(self, live: bytes) -> RingEncoder:
        return RingEncoder(
            self._calibration.ring,
            _matrices(self._model),
            self._model.network.shape.n_modes,
            live=np.frombuffer(live, bool),
            leak=self._calibration.leak,
            absolute=self._calibration.absolute,
            distortion=self._calibration.distortion,
            living=self._calibration.living,
        )

    def can_image(self, frame: np.ndarray) -> bool:
        """Whether enough of a frame's values are left."""
        try:
            self._encoder(np.isfinite(self._calibration.changes(frame)).tobytes())
        except TooFewValuesError:
            return False
        return True

    def _blank(self, count: int) -> Frameset:
        shape = count, self._imaging.pixels, self._imaging.pixels
        return Frameset(
            conductivity=np.full(shape, np.nan, np.float32),
            labels=np.zeros(shape, np.uint8),
            baseline=np.ones(count),
            misfit=np.full(count, np.nan),
            noise=np.full(count, np.nan),
            model=np.full(count, self._model.name),
        )

    def __call__(self, voltages: np.ndarray) -> Frameset:
        """Frames (frames, values) in V → images; NaN for a frame with too few values left."""
        changes = self._calibration.changes(voltages)
        alike: dict[bytes, list[int]] = {}
        for frame, live in enumerate(np.isfinite(changes)):
            alike.setdefault(live.tobytes(), []).append(frame)
        images = self._blank(len(changes))
        for live, frames in alike.items():
            try:
                (part,) = self._imaging.run([(self._model, self._encoder(live))], changes[frames])
            except TooFewValuesError:
                continue
            _overwrite(images, frames, part)
        level = self._calibration.conductance / (self._instrument.height or 1)
        np.multiply(images.conductivity, level, out=images.conductivity)
        absolute = self._calibration.absolute
        return replace(
            images,
            baseline=level * (images.baseline if absolute else np.ones(len(images))),
            instrument=self._instrument,
            difference=not absolute,
        )

"""From NtD or electrode data to one frame's NtD matrix, and from a method's image to the user's.

D-bar and the extension both start from R(γ) - R(1) of a body whose background is 1. This step alone
knows the instrument. It assumes of the body only that it may have fine detail anywhere, and less
of it towards the rim.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from calderon.data.image import Image
from calderon.data.labels import FAINTEST_OBJECT, label_blurred
from calderon.data.measurement import Measurement
from calderon.forward.domains import DISK
from calderon.forward.noise import add_noise
from calderon.geometry.fourier import truncate, unit_ntd
from calderon.geometry.grids import PIXELS, PolarGrid, to_pixels
from calderon.inverse.calibration import Calibrated, calibrate
from calderon.inverse.linear.ntd_encoder import LEAST_NOISE, NtdEncoder
from calderon.inverse.linear.priors import plain_prior
from calderon.inverse.linear.ring_encoder import RingEncoder
from calderon.inverse.linear.spectrum import MODES
from calderon.inverse.linear.wiener import Encoding
from calderon.inverse.reconstructor import Reconstructor
from calderon.quality.values import TooFewValuesError
from calderon.runtime.errors import InputError
from calderon.runtime.threads import serial_blas

_LEAST_NOISE = 1e-7  # Of single precision.
_CHECK_PIXELS, _CHECK_CELLS = 128, 64
_RINGING = 0.22  # D-bar's images ring at about a fifth of their height.


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of NtD data. Its matrices are those of the body divided by its background."""

    encoder: NtdEncoder | RingEncoder
    values: np.ndarray
    encoding: Encoding

    @property
    def noise_is_measured(self) -> bool:
        """In a symmetric matrix noise is only guessed, and a mesh's errors pass for faint noise."""
        lopsided = np.abs(self.values - self.values.T).max() > 1e-6 * self.values.max()
        return bool(lopsided and self.encoding.noise[0] > LEAST_NOISE)

    @property
    def matrix_noise(self) -> float:
        """The level of the paper's noise in `ntd`."""
        return max(float(self.encoding.noise[0]), _LEAST_NOISE)

    @property
    def ntd(self) -> np.ndarray:
        return truncate(self.values, MODES).astype(float) * self.encoding.background[0]

    def rivals(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """`ntd` with as much noise again as the frame has, shape (count, 2J, 2J)."""
        return add_noise(np.stack([self.ntd] * count), self.matrix_noise, rng)

    def residuals(self, changes: np.ndarray) -> np.ndarray:
        """What bodies with R(γ) - R(1) = `changes` leave unexplained; its noise is white."""
        signal = self.encoding.signal
        return self.encoder.residual(signal.repeat(len(changes), 0), changes)

    def misfit(self, picture: "PolarImage") -> float:
        changes = DISK.changes(picture.image(_CHECK_PIXELS)[None], _CHECK_CELLS)
        return float(self.encoding.misfit(changes)[0])


@dataclass(frozen=True, eq=False)
class RingFrame(Frame):
    """One frame of electrode data, whose NtD matrix is an estimate."""

    encoder: RingEncoder

    @property
    def noise_is_measured(self) -> bool:
        return True

    @property
    def matrix_noise(self) -> float:
        return 0  # The estimate has filtered it.

    def _matrices(self, encoding: Encoding) -> np.ndarray:
        """The values are linear in X = (I + ΔR S)⁻¹ ΔR, where S is the electrodes' shunting."""
        components = encoding.spectrum.reshape(len(encoding.spectrum), -1)
        linear = np.tensordot(
            components * encoding.amplitude[:, None], plain_prior(electrodes=True).matrices, 1
        )
        system = np.eye(2 * MODES) - linear @ self.encoder.ring.response.shunting
        return unit_ntd(MODES) + np.linalg.solve(system, linear)

    @property
    def ntd(self) -> np.ndarray:
        return self._matrices(self.encoding)[0]

    def rivals(self, rng: np.random.Generator, count: int) -> np.ndarray:
        noise = rng.standard_normal((count, len(self.values)))
        spread = np.sqrt(np.square(self.encoder.whiten(noise)).sum() / count / self.encoder.size)
        noise *= self.encoding.deviation[0] / self.encoding.background[0] / spread
        return self._matrices(self.encoder(self.values + noise))


@dataclass(frozen=True, eq=False)
class PolarImage:
    """A body whose background is 1, as log γ on a polar grid; shape (angles, rings)."""

    grid: PolarGrid
    logs: np.ndarray

    def image(self, pixels: int = PIXELS) -> np.ndarray:
        """γ over [-1, 1]², with rows of increasing y."""
        return np.exp(to_pixels(self.grid, pixels)(self.logs[None])[0])


class FrameReconstructor(Reconstructor):
    """Images frames one by one. A method derives from it, and gives `name` and `picture`.

    Args:
        data: What will be imaged. Electrode data is calibrated on its reference, if it has one.
        pixels: Along a side of the images.
        check: Whether to simulate each image's data and report its misfit.
    """

    name: str
    batch = 4

    def __init__(self, data: Measurement | Calibrated, *, pixels: int, check: bool) -> None:
        self.calibrated = calibrated = calibrate(data)
        if calibrated.instrument is None and calibrated.data.dimension == 3:
            raise InputError(f"{self.name} is for flat bodies, not the ball. Leave it out.")
        if calibrated.arcs:
            raise InputError(f"{self.name} needs the whole boundary. Leave the method out.")
        prior = plain_prior(electrodes=calibrated.instrument is not None)
        self._encoder = lru_cache(16)(partial(calibrated.encoder, prior))
        self._pixels, self._check = pixels, check
        self.probes = [frame for frame in map(self.frame, calibrated.probes) if frame]
        if not self.probes:
            raise TooFewValuesError

    @abstractmethod
    def picture(self, frame: Frame) -> PolarImage:
        """The body, on a background of 1."""

    def _changes(self, frames: np.ndarray) -> np.ndarray:
        return self.calibrated.changes(frames)

    def frame(self, values: np.ndarray) -> Frame | None:
        """Of a matrix, or of voltages; None if too few of those are left."""
        changes = self._changes(values[None])
        encoder: Any = self._encoder(next(self.calibrated.groups(changes))[0])
        kind = RingFrame if self.calibrated.instrument else Frame
        return encoder and kind(encoder, changes[0], encoder(changes))

    def error_bars(self, conductivity: np.ndarray) -> dict[str, np.ndarray]:
        """The fields `lower` and `upper`, if the method has them."""
        return {}

    def __call__(self, frames: np.ndarray) -> Image:
        images = np.full((len(frames), self._pixels, self._pixels), np.nan, np.float32)
        background, misfit, noise = np.full((3, len(frames)), np.nan)
        with serial_blas():  # The matrices are small.
            for index, frame in enumerate(map(self.frame, frames)):
                if frame:
                    picture = self.picture(frame)
                    images[index] = picture.image(self._pixels)
                    background[index] = frame.encoding.background[0]
                    noise[index] = frame.encoding.noise[0]
                    if self._check:
                        misfit[index] = frame.misfit(picture)
        faintest = 1e-3 if self.calibrated.is_chest else FAINTEST_OBJECT
        labels = label_blurred(np.log(images), faintest, _RINGING)
        background = self.calibrated.level * np.nan_to_num(background, nan=1)
        images *= background[:, None, None]
        return self.calibrated.image(
            images,
            labels=labels,
            baseline=background,
            misfit=misfit,
            noise=noise,
            model=self.name,
            **self.error_bars(images),
        )

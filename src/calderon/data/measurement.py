"""Boundary data, simulated or real, as reconstructors take it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from calderon.data.hertz import Frequency, place_of
from calderon.data.lazy import Frames as Frames
from calderon.data.lazy import LazyFrames, stacked
from calderon.geometry.arcs import Arcs, shared_arcs
from calderon.geometry.fourier import frequencies
from calderon.geometry.harmonics import degree_of, degrees
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError

MIN_MODES, MIN_DEGREE = 4, 3


@dataclass(frozen=True, kw_only=True, eq=False)
class _Recorded:
    """What measurements of every kind have.

    Attributes:
        conductivity: The true body of each frame, where a dataset holds it.
        files: Those that it was read from, which no output may overwrite.
    """

    conductivity: Frames | None = None
    files: frozenset[Path] = frozenset()

    def __len__(self) -> int:
        return frames_of(cast("Measurement", self)).shape[0]


@dataclass(frozen=True, kw_only=True, eq=False)
class NtdData(_Recorded):
    """Neumann-to-Dirichlet matrices of the unit disk.

    Attributes:
        ntd: Shape (frames, 2J, 2J), in the basis cos θ … cos Jθ, sin θ … sin Jθ, each over √π.
        reference: The matrix that changes are measured from, shape (2J, 2J).
        mask: Where currents and voltages were measured, if not all round: at θ = 2πa/n, shape (n,).
    """

    ntd: Frames
    reference: np.ndarray | None = None
    mask: np.ndarray | None = None
    dimension = 2

    def __post_init__(self) -> None:
        shape = self.ntd.shape
        if len(shape) != 3 or shape[1] != shape[2] or shape[1] % 2 or shape[1] < 2 * MIN_MODES:
            raise InputError(
                f"An array of shape {shape} is not a set of NtD matrices. "
                f"Give (frames, 2J, 2J) with at least J = {MIN_MODES} modes."
            )
        if not shape[0]:
            raise InputError("The data holds no frames. Give at least one NtD matrix.")
        if self.reference is not None and (
            self.reference.shape != shape[1:] or self.reference.dtype.kind != "f"
        ):
            raise InputError(
                f"The reference has shape {self.reference.shape} and type {self.reference.dtype}, "
                f"but the matrices have {shape[1:]}. Give a real NtD matrix with the same modes."
            )

    @property
    def n_modes(self) -> int:
        return self.ntd.shape[1] // 2

    @property
    def arcs(self) -> Arcs | None:
        """The measured part of the boundary; None for all of it."""
        if self.mask is None or self.mask.all():
            return None
        return shared_arcs(tuple(self.mask.tolist()), self.n_modes)


def _holds_whole_degrees(shape: tuple[int, ...]) -> bool:
    degree = degree_of(shape[-1])
    return degree >= MIN_DEGREE and shape[-2:] == (degree * (degree + 2),) * 2


@dataclass(frozen=True, kw_only=True, eq=False)
class BallData(_Recorded):
    """Neumann-to-Dirichlet matrices of the unit ball.

    Attributes:
        ntd: Shape (frames, L(L + 2), L(L + 2)), in the harmonics of `geometry.harmonics`.
    """

    ntd: Frames
    dimension = 3

    def __post_init__(self) -> None:
        shape = self.ntd.shape
        if len(shape) != 3 or not shape[0] or not _holds_whole_degrees(shape):
            raise InputError(
                f"An array of shape {shape} is not a set of NtD matrices of the ball. Give "
                f"(frames, L(L + 2), L(L + 2)), for degrees 1 to L, with L at least {MIN_DEGREE}."
            )

    @property
    def degree(self) -> int:
        return degree_of(self.ntd.shape[1])

    n_modes = degree


def is_of_a_ball(matrix: np.ndarray) -> bool:
    """Whether a matrix's diagonal falls as the ball's 1/l does, rather than as the disk's 1/j."""
    if matrix.ndim != 2 or matrix.dtype.kind != "f" or not _holds_whole_degrees(matrix.shape):
        return False
    size, diagonal = len(matrix), matrix.diagonal()
    if not (np.isfinite(diagonal).all() and (diagonal > 0).all()):
        return False
    ball = np.log(diagonal * degrees(degree_of(size)))
    disk = np.log(diagonal[: size // 2 * 2] * frequencies(size // 2))
    return bool(ball.std() < 0.7 * disk.std())


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The frequencies of a measurement in Hz, and what gives it at the one in each place."""

    frequencies: np.ndarray
    at: Callable[[int], "ElectrodeData"]


@dataclass(frozen=True, kw_only=True, eq=False)
class ElectrodeData(_Recorded):
    """Frames of voltages from an instrument's electrodes.

    Attributes:
        instrument: The body and its electrodes, and the meaning of each value.
        voltages: In V, shape (frames, values). NaN marks a value that is missing.
        reference: The frame that changes are measured from, shape (values,).
        quadrature, reference_quadrature: The imaginary parts of those two, if the device measures
            phase. Each frame's common phase has been taken out.
        frame_rate: Frames a second, where the file says.
        notes: What was assumed or mended on the way, one sentence each, for the user.
        frequency: That of the frames in Hz, where it is known.
        reference_frequency: That of the reference, if the frames are weighted differences.
        spectrum: All its frequencies, if there are several; see `at` and `spectra`.
    """

    instrument: Instrument
    voltages: Frames
    reference: np.ndarray | None = None
    quadrature: Frames | None = None
    reference_quadrature: np.ndarray | None = None
    frame_rate: float | None = None
    notes: tuple[str, ...] = ()
    frequency: float | None = None
    reference_frequency: float | None = None
    spectrum: Spectrum | None = None

    def __post_init__(self) -> None:
        shape, size = self.voltages.shape, self.instrument.protocol.size
        if len(shape) != 2 or shape[1] != size or not shape[0]:
            raise InputError(
                f"Voltages of shape {shape} do not fit {self.instrument.name}, which measures "
                f"{size} values. Give (frames, {size}), or name the right instrument."
            )
        if self.reference is not None and self.reference.shape != (size,):
            raise InputError(
                f"The reference has shape {self.reference.shape} but a frame has {size} values. "
                "Give a reference measured with the same protocol."
            )

    @property
    def dimension(self) -> int:
        return self.instrument.dimension

    @property
    def phasors(self) -> Frames:
        """The frames: complex if they have a quadrature part."""
        if (quadrature := self.quadrature) is None:
            return self.voltages

        def fetch(numbers: range) -> np.ndarray:
            frames = slice(numbers.start, numbers.stop, numbers.step)
            return self.voltages[frames] + 1j * quadrature[frames]

        return LazyFrames(self.voltages.shape, fetch)

    @property
    def reference_phasor(self) -> np.ndarray | None:
        """The reference: complex if it has a quadrature part."""
        if self.reference is None or self.reference_quadrature is None:
            return self.reference
        return self.reference + 1j * self.reference_quadrature

    @property
    def frequencies(self) -> np.ndarray:
        """All that were measured, in Hz; none if they are not known."""
        if self.spectrum:
            return self.spectrum.frequencies
        return np.array([self.frequency] if self.frequency else [])

    def at(self, frequency: Frequency) -> "ElectrodeData":
        """The same measurement at another of its frequencies."""
        place, spectrum = place_of(frequency, self.frequencies), self.spectrum
        if spectrum is None:
            return self
        found = float(spectrum.frequencies[place])
        return replace(spectrum.at(place), frequency=found, spectrum=spectrum, files=self.files)

    @property
    def spectra(self) -> Frames:
        """The `phasors` at all frequencies, shape (frames, frequencies, values)."""
        return stacked([data.phasors for data in [*map(self.at, self.frequencies)] or [self]])

    def noting(self, *notes: str) -> "ElectrodeData":
        """The same data with more notes for the user."""
        return replace(self, notes=self.notes + notes)

    def against(self, reference: np.ndarray | None) -> "ElectrodeData":
        """The same frames with another reference, real or complex, or with none."""
        if reference is None or not np.iscomplexobj(reference):
            return replace(self, reference=reference, reference_quadrature=None)
        real = reference.real.copy()
        return replace(self, reference=real, reference_quadrature=imaginary(reference))


def imaginary(values: np.ndarray) -> np.ndarray:
    """The imaginary part, which is missing wherever the real part is."""
    return np.where(np.isnan(values.real), np.nan, values.imag)


MatrixData = NtdData | BallData
Measurement = MatrixData | ElectrodeData


def frames_of(data: Measurement) -> Frames:
    """The matrices or the voltages."""
    return data.voltages if isinstance(data, ElectrodeData) else data.ntd

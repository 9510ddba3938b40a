"""What turns a few images into their data, for each kind of body and measurement.

A simulator is plain settings, so that it can be sent to another machine.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from calderon.data.instruments import instrument_from_json, instrument_to_json
from calderon.data.measurement import (
    MIN_DEGREE,
    MIN_MODES,
    BallData,
    ElectrodeData,
    Frames,
    Measurement,
    NtdData,
)
from calderon.data.readers.recording import electrode_data
from calderon.data.write import Arrays, Header
from calderon.forward.ball import GRID
from calderon.forward.disk import conducting, disk_ntd
from calderon.forward.domains import DISK, DOMAINS
from calderon.forward.electrodes import ElectrodeModel
from calderon.forward.images import ImageModel
from calderon.forward.ring import UNSEEN_CONTACT
from calderon.geometry.fourier import kernel_from_ntd
from calderon.geometry.grids import nearest_pixels, pixel_axis
from calderon.geometry.harmonics import smoothed_kernel, sphere_grid
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError
from calderon.simulation.noise import Noise
from calderon.simulation.placement import Placed

_MOST_ANGLES, _MOST_LATITUDES = 4096, 45


@dataclass(frozen=True, kw_only=True, eq=False)
class Simulator(ABC):
    """The settings that all have."""

    noise: Noise
    grid: int

    @abstractmethod
    def __call__(self, images: np.ndarray, first: int) -> Arrays:
        """The data of consecutive frames, the first of which has this number."""

    @abstractmethod
    def measurement(self, arrays: Arrays) -> Measurement:
        """Of the frames' arrays, and the header's."""

    def _noisy(self, clean: np.ndarray, first: int, dimension: int = 2) -> np.ndarray:
        return self.noise.add(clean, range(first, first + len(clean)), dimension)

    def settings(self) -> list[object]:
        """What tells its runs apart, beside their header."""
        values = (getattr(self, field.name) for field in fields(self))
        return [value for value in values if not isinstance(value, Instrument)]

    def shared(self) -> tuple[dict[str, np.ndarray], dict[str, str | float]]:
        """The header's own arrays and attributes."""
        return {}, {}

    def header(self, shape: tuple[int, ...]) -> Header:
        arrays, attributes = self.shared()
        arrays = dict(zip("xyz", map(pixel_axis, shape[:0:-1]), strict=False)) | arrays
        attributes |= {"noise_level": self.noise.level, "grid": self.grid}
        attributes["seed"] = str(self.noise.seed)  # Seeds may be longer than a file's integers.
        if len(shape) == 4:
            attributes["dimension"] = 3
        return Header(count=shape[0], arrays=arrays, attributes=attributes)


def _check_modes(n_modes: int, least: int) -> None:
    if n_modes < least:
        raise InputError(f"{n_modes} modes are too few. Ask for at least {least}.")


@dataclass(frozen=True, kw_only=True, eq=False)
class NtdSimulator(Simulator):
    """NtD matrices of the disk or the ball.

    Attributes:
        kernel: The angles of the disk's kernel, or the latitudes of the ball's; 0 for none.
    """

    n_modes: int
    kernel: int
    dimension: int

    def __post_init__(self) -> None:
        if self.dimension == 2:
            least, most, noun = 2 * self.n_modes + 1, _MOST_ANGLES, "angles"
        else:
            least, most, noun = self.n_modes + 1, _MOST_LATITUDES, "latitudes"
        _check_modes(self.n_modes, MIN_MODES if self.dimension == 2 else MIN_DEGREE)
        if self.kernel and not least <= self.kernel <= most:
            raise InputError(f"A kernel needs {least} to {most} {noun}.")

    def __call__(self, images: np.ndarray, first: int) -> Arrays:
        clean = DOMAINS[self.dimension].solve(images, self.grid, self.n_modes, threads=1)
        ntd = self._noisy(clean.astype(np.float32), first, self.dimension)
        if not self.kernel:
            return {"ntd": ntd}
        if self.dimension == 2:
            return {"ntd": ntd, "kernel": kernel_from_ntd(ntd, self.kernel)}
        return {"ntd": ntd, "kernel": smoothed_kernel(ntd, sphere_grid(self.kernel)[0])}

    def measurement(self, arrays: Arrays) -> Measurement:
        kind = NtdData if self.dimension == 2 else BallData
        return kind(ntd=arrays["ntd"], conductivity=arrays["conductivity"])

    def shared(self) -> tuple[dict[str, np.ndarray], dict[str, str | float]]:
        grid = sphere_grid(self.kernel) if self.kernel and self.dimension == 3 else ()
        return dict(zip(("kernel_points", "kernel_weights"), grid, strict=False)), {}


@dataclass(frozen=True, kw_only=True, eq=False)
class ElectrodeSimulator(Simulator):
    """An instrument's voltages.

    Attributes:
        contact: Impedance, times `background`, over the radius.
        background: The first image's, which sets the reference and the contact impedance of all.
            It is complex if they are.
    """

    instrument: Instrument
    contact: float
    background: Any

    @abstractmethod
    def reference(self) -> np.ndarray:
        """The frame of the homogeneous body."""

    def measurement(self, arrays: Arrays) -> Measurement:
        voltages, reference = arrays["voltages"], arrays["reference"]
        if np.iscomplexobj(voltages):
            data = electrode_data(voltages, self.instrument, reference[None])
        else:
            data = ElectrodeData(instrument=self.instrument, voltages=voltages, reference=reference)
        return replace(data, conductivity=arrays["conductivity"])

    def shared(self) -> tuple[dict[str, np.ndarray], dict[str, str | float]]:
        return {"reference": self.reference()}, {"instrument": instrument_to_json(self.instrument)}


@dataclass(frozen=True, kw_only=True, eq=False)
class RingSimulator(ElectrodeSimulator):
    """Electrodes round the disk, as an update of its NtD matrix."""

    n_modes: int

    def __post_init__(self) -> None:
        _check_modes(self.n_modes, MIN_MODES)

    @cached_property
    def _electrodes(self) -> ElectrodeModel:
        return ElectrodeModel(self.instrument.electrodes, self.n_modes)

    def _volts(self, impedance: np.ndarray) -> np.ndarray:
        return self.instrument.protocol.voltages(impedance) / (self.instrument.height or 1)

    def __call__(self, images: np.ndarray, first: int) -> Arrays:
        ntd = disk_ntd(images, self.grid, self.n_modes, threads=1)
        rims = nearest_pixels(np.exp(1j * self._electrodes.middles), images.shape[1:])(images)
        impedances = [
            self._electrodes.impedance(*body, self.contact / self.background)
            for body in zip(ntd, rims, strict=True)
        ]
        return {"voltages": self._noisy(self._volts(np.stack(impedances)), first)}

    def reference(self) -> np.ndarray:
        return self._volts(self._electrodes.response(self.contact).impedance) / self.background


@lru_cache(2)
def body_model(instrument: str, pixels: int, grid: int) -> ImageModel:
    """Of an instrument's JSON, by which a worker knows it again in each task."""
    device = instrument_from_json(instrument)
    return ImageModel(device, pixels, 2 * grid**device.dimension)


@dataclass(frozen=True, kw_only=True, eq=False)
class BodySimulator(ElectrodeSimulator):
    """Electrodes on any other body, on a mesh, for images on its canvas of `pixels`."""

    pixels: int

    @cached_property
    def _described(self) -> str:
        return instrument_to_json(self.instrument)

    @property
    def _model(self) -> ImageModel:
        return body_model(self._described, self.pixels, self.grid)

    def __call__(self, images: np.ndarray, first: int) -> Arrays:
        clean = self._model.voltages(images, self.contact / self.background)
        return {"voltages": self._noisy(clean, first)}

    def reference(self) -> np.ndarray:
        ones = np.ones((1, *self._model.raster.inside.shape))
        return self._model.voltages(ones, self.contact)[0] / self.background

    def shared(self) -> tuple[dict[str, np.ndarray], dict[str, str | float]]:
        (arrays, attributes), raster = super().shared(), self._model.raster
        arrays |= dict(zip("xyz", raster.axes, strict=False))
        return arrays | {"inside": raster.inside.astype(np.uint8)}, attributes


def simulator_for(
    images: Frames,
    instrument: Instrument | None,
    noise: Noise,
    *,
    n_modes: int | None = None,
    grid: int | None = None,
    kernel: int = 0,
    contact: float = UNSEEN_CONTACT,
) -> Simulator:
    """The simulator that suits some images, with the resolution that suits it by default."""
    if instrument and kernel:
        raise InputError("A kernel needs NtD data. Leave out the instrument or the kernel.")
    if not instrument and np.iscomplexobj(images[:1]):
        raise InputError("NtD matrices are real. Give an instrument to simulate a complex body.")
    if not 0 <= contact < np.inf:
        raise InputError(f"A contact impedance of {contact} is impossible. Give 0 or more.")
    common: dict[str, Any] = {"noise": noise, "instrument": instrument, "contact": contact}
    dimension = 3 if len(images.shape) == 4 else 2
    least_grid = 128 if dimension == 2 else GRID
    if isinstance(images, Placed):
        if n_modes is not None:
            name = images.instrument.name
            raise InputError(f"{name} is solved on a mesh, which has no modes. Leave them out.")
        grid = least_grid if grid is None else grid
        model = body_model(instrument_to_json(images.instrument), images.pixels, grid)
        background = model.background(images[:1]).item()
        return BodySimulator(grid=grid, pixels=images.pixels, background=background, **common)
    domain = DISK if instrument else DOMAINS[dimension]
    domain.check(conducting(images[:1]) if instrument else images[:1])
    if n_modes is None:
        n_modes = max(domain.modes, 2 * instrument.electrodes.count if instrument else 0)
    if grid is None:
        grid = max(least_grid, (2 if dimension == 2 else 4) * n_modes)
    if instrument is None:
        return NtdSimulator(
            noise=noise, grid=grid, n_modes=n_modes, kernel=kernel, dimension=dimension
        )
    background = domain.background(images[:1]).item()
    return RingSimulator(grid=grid, n_modes=n_modes, background=background, **common)

"""The forms in which the public functions take measurements and conductivities."""

from dataclasses import dataclass, replace
from os import PathLike as OsPath
from pathlib import Path

import numpy as np

from calderon.data.instruments import load_instrument
from calderon.data.measurement import ElectrodeData, Frames, Measurement, NtdData
from calderon.data.read import read, read_conductivity
from calderon.geometry.instrument import Instrument
from calderon.priors.catalogue import PRIORS, Draws, Sampler, canonical, named_sampler
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike

MAX_SAMPLES = 10_000_000
PIXEL_RANGE = 8, 2048


@dataclass(frozen=True, kw_only=True, eq=False)
class Simulation:
    """Simulated data with its truth. `reconstruct`, `evaluate` and `train` take it as it is."""

    data: Measurement
    conductivity: Frames


Source = Measurement | Simulation | np.ndarray | PathLike
Reference = np.ndarray | PathLike | int | None
Prior = Sampler | np.ndarray | PathLike


def check_pixels(pixels: int) -> int:
    if not PIXEL_RANGE[0] <= pixels <= PIXEL_RANGE[1]:
        raise InputError(f"Cannot make images of {pixels} pixels a side. Ask for 8 to 2048.")
    return pixels


def _from_array(array: np.ndarray, instrument: Instrument | PathLike | None) -> Measurement:
    if array.dtype.kind not in "fiu":
        raise InputError(f"The array holds {array.dtype}. Give real numbers.")
    if instrument is None:
        return NtdData(ntd=array[None] if array.ndim == 2 else array)
    device = load_instrument(instrument)
    return ElectrodeData(instrument=device, voltages=np.atleast_2d(array) * device.volts)


def measurement(
    source: Source, reference: Reference, instrument: Instrument | PathLike | None
) -> Measurement:
    """A file, an array or a measurement, with the reference and the instrument given."""
    if isinstance(source, str | OsPath):
        if not isinstance(reference, np.ndarray):
            return read(source, reference=reference, instrument=instrument)
        data = read(source, instrument=instrument)
    elif isinstance(source, Simulation | NtdData | ElectrodeData):
        if instrument is not None:
            raise InputError("A measurement knows its instrument. Name it when reading the file.")
        data = source.data if isinstance(source, Simulation) else source
    else:
        data = _from_array(np.asarray(source), instrument)
    if reference is None:
        return data
    if isinstance(data, NtdData):
        raise InputError("NtD matrices need no reference. Leave it out.")
    if isinstance(reference, np.ndarray):
        return replace(data, reference=reference.squeeze() * data.instrument.volts)
    if isinstance(reference, int | np.integer) and 0 <= reference < len(data):
        return replace(data, reference=data.voltages[reference : reference + 1][0])
    raise InputError(
        f"The reference {reference} is neither an array nor one of the {len(data)} frames. "
        "Give a reference file when reading the data."
    )


def conductivities(images: np.ndarray | PathLike) -> Frames:
    """Images (frames, rows, columns) from a file or an array, or a phantom by its name."""
    if isinstance(images, str) and canonical(images) == "heart-and-lungs":
        return Draws(named_sampler(images), 1, 0)
    if isinstance(images, str | OsPath):
        return read_conductivity(images)
    images = np.asarray(images)
    return images[None] if images.ndim == 2 else images


def is_sampled(prior: Prior) -> bool:
    """Whether a prior draws any number of images, rather than holding some."""
    if isinstance(prior, str):
        return canonical(prior) in PRIORS or not Path(prior).exists()
    return callable(prior)


def draws(prior: Prior, count: int, seed: int, pixels: int, purpose: str) -> Draws:
    """Draws of a named prior or a sampler, or picks at random among a user's images."""
    if not 1 <= count <= MAX_SAMPLES:
        raise InputError(f"Cannot draw {count} samples. Ask for 1 to {MAX_SAMPLES:,}.")
    if callable(prior):
        return Draws(prior, count, seed, purpose)
    if isinstance(prior, str) and is_sampled(prior):
        return Draws(named_sampler(prior, check_pixels(pixels)), count, seed, purpose)
    images = conductivities(prior)

    def pick(rng: np.random.Generator) -> np.ndarray:
        index = int(rng.integers(images.shape[0]))
        return images[index : index + 1][0]

    return Draws(pick, count, seed, purpose)

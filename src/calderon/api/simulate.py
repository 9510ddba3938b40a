"""Conductivities in, boundary data out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calderon.api.sources import Prior, Simulation, conductivities, draws
from calderon.data.dataset import write_dataset
from calderon.data.instruments import instrument_to_json, load_instrument
from calderon.data.lazy import blocks
from calderon.data.measurement import MIN_MODES, ElectrodeData, Frames, NtdData
from calderon.data.read import read, read_conductivity
from calderon.data.write import (
    ARRAY_SUFFIXES,
    MAX_MEMORY_BYTES,
    Arrays,
    Header,
    frames_in,
    gather,
    write_arrays,
)
from calderon.forward.disk import check_conductivity, disk_solver, rim_conductivity
from calderon.forward.electrodes import ElectrodeModel
from calderon.forward.noise import Distribution, add_noise_by_frame, check_level
from calderon.geometry.fourier import kernel_from_ntd
from calderon.geometry.grids import PIXELS, nearest_pixels, pixel_axis
from calderon.geometry.instrument import Instrument
from calderon.priors.catalogue import Draws
from calderon.runtime.chance import generator
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, check_output
from calderon.runtime.fingerprint import fingerprint
from calderon.runtime.progress import Progress, silent
from calderon.runtime.threads import batches, spread


@dataclass(frozen=True, kw_only=True, eq=False)
class _Simulator:
    """The frames of one simulation. Each depends on its own number, never on its batch."""

    images: Frames
    instrument: Instrument | None
    noise: float
    distribution: Distribution
    seed: int
    n_modes: int
    grid: int
    kernel: int
    contact: float

    @cached_property
    def _electrodes(self) -> ElectrodeModel:
        assert self.instrument
        return ElectrodeModel(self.instrument.electrodes, self.n_modes)

    @cached_property
    def _background(self) -> float:
        """The first image's, which sets the reference and the contact impedance of all."""
        return float(rim_conductivity(self.images[:1])[0])

    def _volts(self, impedance: np.ndarray) -> np.ndarray:
        assert self.instrument
        return self.instrument.protocol.voltages(impedance) / (self.instrument.height or 1)

    def _noisy(self, clean: np.ndarray, frames: slice) -> np.ndarray:
        rngs = (generator(self.seed, "noise", frame) for frame in range(frames.start, frames.stop))
        return add_noise_by_frame(clean, self.noise, rngs, self.distribution)

    def _batch(self, frames: slice) -> Arrays:
        images = self.images[frames]
        ntd = disk_solver(self.grid, self.n_modes, images)(images, threads=1)
        arrays = {"conductivity": images.astype(np.float32, copy=False)}
        if self.instrument:
            rims = nearest_pixels(np.exp(1j * self._electrodes.middles), images.shape[1:])(images)
            contact = self.contact / self._background
            impedances = [
                self._electrodes.impedance(*body, contact) for body in zip(ntd, rims, strict=True)
            ]
            voltages = self._volts(np.stack(impedances))
            return arrays | {"voltages": self._noisy(voltages, frames)}
        arrays["ntd"] = self._noisy(ntd.astype(np.float32), frames)
        if self.kernel:
            arrays["kernel"] = kernel_from_ntd(arrays["ntd"], self.kernel)
        return arrays

    def __call__(self, frames: slice) -> Arrays:
        # Batches that fit the cache, and always start at the same frames.
        starts = range(frames.start, frames.stop, 16)
        parts = [self._batch(slice(start, min(start + 16, frames.stop))) for start in starts]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def header(self) -> Header:
        count, rows, columns = self.images.shape
        arrays = {"x": pixel_axis(columns), "y": pixel_axis(rows)}
        attributes: dict[str, str | float] = {"noise_level": self.noise, "grid": self.grid}
        attributes["seed"] = str(self.seed)  # Seeds may be longer than a file's integers.
        if self.instrument:
            attributes["instrument"] = instrument_to_json(self.instrument)
            homogeneous = self._electrodes.response(self.contact).impedance
            arrays["reference"] = self._volts(homogeneous) / self._background
        return Header(count=count, arrays=arrays, attributes=attributes)

    def fingerprint(self) -> str:
        settings = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        settings |= {"images": self.images.shape, "instrument": self.header().attributes}
        drawn = isinstance(self.images, Draws)
        return fingerprint(settings, [self.images[:16]] if drawn else blocks(self.images))


def simulate(
    prior: Prior | None = None,
    count: int = 1,
    *,
    conductivity: np.ndarray | PathLike | None = None,
    instrument: Instrument | PathLike | None = None,
    noise: float = 0.0,
    distribution: Distribution = "gaussian",
    seed: int = 0,
    n_modes: int | None = None,
    grid: int | None = None,
    pixels: int = PIXELS,
    kernel: int = 0,
    contact: float = 0.01,
    output: PathLike | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> Simulation:
    """Simulate the boundary data of random or given conductivities.

    Args:
        prior: A prior's name; a function from a NumPy generator to an image; or images, as a
            file or an array, to pick among.
        count: How many to draw from the prior.
        conductivity: Images to simulate, all in turn, in place of a prior.
        instrument: A built-in name or a TOML file; without one, the data are NtD matrices.
        noise: The paper's δ for NtD matrices; for electrodes, white noise as a fraction of each
            frame's root mean square.
        distribution: Of the noise, 'gaussian' or 'uniform'.
        seed: The same seed gives the same samples, on any number of threads.
        n_modes: J: 32 by default, and at least twice the electrodes.
        grid: Cells along a side of the solver: 128 by default, and at least 2J.
        pixels: Along a side of a named prior's images.
        kernel: If not 0, the file also holds the NtD kernel on this many angles.
        contact: Contact impedance, times the background's conductivity, over the radius.
        output: A .h5, .npz or .mat file to stream to. Writing .h5 resumes after a kill.
        threads: By default, all cores.
        progress: Told of each batch.

    Example:
        >>> simulate("shape", 2, noise=0.01).data.ntd.shape
        (2, 64, 64)
    """
    if output is not None:
        output = check_output(output, ARRAY_SUFFIXES)
    if prior is not None and conductivity is None:
        images: Frames = draws(prior, count, seed, pixels, "bodies")
    elif conductivity is not None and prior is None and count == 1:
        images = conductivities(conductivity)
    else:
        raise InputError("Give either a prior and a count, or conductivity images, to simulate.")
    check_conductivity(images[:1])
    device = None if instrument is None else load_instrument(instrument)
    if n_modes is None:
        n_modes = max(32, 2 * device.electrodes.count if device else 0)
    if n_modes < MIN_MODES:
        raise InputError(f"{n_modes} modes are too few. Ask for at least {MIN_MODES}.")
    if kernel and (device or not 2 * n_modes < kernel <= 4096):
        raise InputError(f"A kernel needs NtD data and {2 * n_modes + 1} to 4096 angles.")
    if not 0 <= contact < np.inf:
        raise InputError(f"A contact impedance of {contact} is impossible. Give 0 or more.")
    simulator = _Simulator(
        images=images,
        instrument=device,
        noise=check_level(noise),
        distribution=distribution,
        seed=seed,
        n_modes=n_modes,
        grid=max(128, 2 * n_modes) if grid is None else grid,
        kernel=kernel,
        contact=contact,
    )
    header, size = simulator.header(), frames_in(2**22, images.shape[1:], 64)

    def parts() -> Iterator[Arrays]:
        groups = batches(header.count, min(size, 16))
        for part, group in zip(spread(simulator, groups, threads), groups, strict=True):
            progress("simulating", group.stop / header.count)
            yield part

    if output is None:
        arrays = gather(parts(), header.count, MAX_MEMORY_BYTES, "Give an output file.")
        data = (
            ElectrodeData(
                instrument=device, voltages=arrays["voltages"], reference=header.arrays["reference"]
            )
            if device
            else NtdData(ntd=arrays["ntd"])
        )
        return Simulation(data=data, conductivity=arrays["conductivity"])
    if output.suffix.lower() == ".h5":
        write_dataset(
            output,
            header,
            simulator,
            shard_size=size,
            fingerprint=simulator.fingerprint(),
            threads=threads,
            progress=progress,
        )
    else:
        write_arrays(output, header, parts())
    return Simulation(data=read(output), conductivity=read_conductivity(output))

"""Bodies with their clean NtD matrices, as training and the extension hold them."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike as OsPath
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from calderon.data.measurement import ElectrodeData, Frames, Measurement
from calderon.data.source import measurement
from calderon.data.truth import holds
from calderon.forward.domains import DOMAINS
from calderon.geometry.instrument import Instrument
from calderon.quality.pairing import is_clean, paired
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, check_space
from calderon.runtime.progress import Progress, silent
from calderon.runtime.threads import spread
from calderon.simulation.conductivities import given_images
from calderon.simulation.run import Simulation

HELD_BYTES = 2**30
_BATCH = 16

Labelled = Simulation | Measurement | PathLike
"""A measurement that comes with its true bodies."""


def true_images(data: Measurement) -> Frames:
    if data.conductivity is None:
        raise InputError("The data holds no conductivity. Give a dataset, or the truth with it.")
    return data.conductivity


def with_truth(source: Labelled) -> Measurement:
    """A dataset's measurement, whose `conductivity` is sure to be the truth of its frames."""
    data = measurement(source)
    return replace(data, conductivity=paired(true_images(data), data))


def labelled_images(
    source: Labelled, instrument: Instrument | None = None, dimension: int | None = None
) -> tuple[Frames, Frames | None]:
    """A dataset's images, and their NtD matrices if those are clean and have a model's modes."""
    if isinstance(source, str | OsPath) and not holds(source, "ntd", "kernel", "ntd_array"):
        return given_images(source, instrument, dimension), None
    data = with_truth(source)
    images = given_images(true_images(data), instrument)
    if isinstance(data, ElectrodeData) or data.n_modes < DOMAINS[data.dimension].modes:
        return images, None
    return images, data.ntd if not getattr(data, "arcs", None) and is_clean(data) else None


@dataclass(frozen=True, eq=False)
class SolvedBodies:
    """Bodies scaled to a background of 1.

    Attributes:
        changes: R(γ) - R(1) of each, up to the modes that models use.
        logs: log γ of each, at some points.
    """

    changes: np.ndarray
    logs: np.ndarray

    def __len__(self) -> int:
        return len(self.logs)

    def __getitem__(self, chosen: slice | np.ndarray) -> Self:
        return replace(self, changes=self.changes[chosen], logs=self.logs[chosen])


def large_array(shape: tuple[int, ...], dtype: DTypeLike, folder: Path | None) -> np.ndarray:
    """An empty array: in memory if small, and otherwise mapped from a nameless file in `folder`."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= HELD_BYTES:
        return np.empty(shape, dtype)
    folder = folder or Path(tempfile.gettempdir())
    folder.mkdir(parents=True, exist_ok=True)
    check_space(folder, 2 * size)  # Room for its fellow too: a full disk would kill the process.
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def solve_bodies(
    images: Frames,
    ntd: Frames | None,
    sample: Callable[[np.ndarray], np.ndarray],
    cells: int,
    *,
    share: slice = np.s_[:],
    dtype: DTypeLike = np.float16,
    folder: Path | None = None,
    progress: Progress = silent,
) -> SolvedBodies:
    """Solve for the matrices of images or volumes, unless `ntd` already holds them.

    Args:
        sample: Reads images at the points whose values are kept.
        cells: Along a side of the solver.
        share: The bodies that this process fills in.
        dtype: Of the logarithms.
        folder: Where they wait if they are too many for memory.
    """
    count, domain = images.shape[0], DOMAINS[len(images.shape) - 1]
    domain.check(first := images[:1])
    unit = domain.unit(domain.modes)
    changes = large_array((count, *unit.shape), np.float32, folder)
    logs = large_array((count, *sample(first).shape[1:]), dtype, folder)

    def fill(part: slice) -> int:
        pixels = images[part]
        if ntd is None:
            matrices = domain.solve(pixels, cells, domain.modes, threads=1)
        else:
            domain.check(pixels)
            matrices = domain.truncate(ntd[part], domain.modes)
        background = domain.background(pixels)
        changes[part] = matrices * background[:, None, None] - unit
        logs[part] = np.log(sample(pixels).T / background).T
        return part.stop

    own = range(count)[share]
    parts = [slice(start, min(start + _BATCH, own.stop)) for start in own[::_BATCH]]
    for done in spread(fill, parts):
        progress("simulating" if ntd is None else "reading", (done - own.start) / len(own))
    return SolvedBodies(changes, logs)

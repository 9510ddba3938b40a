"""Running a simulator over many images: in threads or on a cluster, into memory or a file."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from calderon.data.dataset import packed, write_dataset
from calderon.data.lazy import blocks
from calderon.data.measurement import Frames, Measurement
from calderon.data.read import read
from calderon.data.readers.open_file import OpenFile
from calderon.data.write import MAX_MEMORY_BYTES, Arrays, frames_in, gather, write_arrays
from calderon.priors.catalogue import Draws
from calderon.runtime.cluster import Cluster
from calderon.runtime.files import atomic
from calderon.runtime.fingerprint import fingerprint
from calderon.runtime.progress import Progress, silent
from calderon.runtime.threads import batches, spread
from calderon.simulation.placement import Placed
from calderon.simulation.simulators import Simulator

_BATCH = 16  # Frames solved together. They fit the cache, and always start at the same numbers.


@dataclass(frozen=True, eq=False)
class Simulation:
    """Simulated data with its truth. `reconstruct`, `evaluate` and `train` take it as it is.

    Attributes:
        voltages: Of an instrument, with the phase that all values share, which `data` has lost.
            Any frequencies have an axis after that of the frames.
    """

    data: Measurement
    voltages: Frames | None = None

    @property
    def conductivity(self) -> Frames:
        assert self.data.conductivity is not None
        return self.data.conductivity

    @property
    def files(self) -> frozenset[Path]:
        return self.data.files


def _shard(simulator: Simulator, images: Frames, frames: slice, skipped: int, pack: bool) -> Any:
    """The arrays of some frames, or their bytes. `images` lacks the first `skipped` frames."""
    parts = []
    for start in range(frames.start, frames.stop, _BATCH):
        batch = images[start - skipped : min(start + _BATCH, frames.stop) - skipped]
        truth = {"conductivity": batch.real.astype(np.float32, copy=False)}
        if np.iscomplexobj(batch):
            truth["susceptivity"] = batch.imag.astype(np.float32)
        parts.append({**truth, **simulator(batch, start)})
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return packed(arrays) if pack else arrays


def run(
    simulator: Simulator,
    images: Frames,
    output: Path | None = None,
    *,
    cluster: Cluster | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> Simulation:
    """Simulate all the images. With an `output`, the result reads from that file."""
    source = images.images if isinstance(images, Placed) else images
    budget = 2**20 if len(images.shape) > 3 else 2**22  # A voxel takes far longer than a pixel.
    header, size = simulator.header(images.shape), frames_in(budget, images.shape[1:], 64)
    size -= size % _BATCH * (size > _BATCH)

    def make(groups: list[slice], pack: bool) -> Iterator[Any]:
        if cluster is None:
            return spread(lambda some: _shard(simulator, images, some, 0, pack), groups, threads)
        # Workers draw a named prior themselves. Other images may come from our disk, so are sent.
        if isinstance(source, Draws) and source.is_named:
            return cluster.run(partial(_shard, simulator, images, g, 0, pack) for g in groups)
        return cluster.run(partial(_shard, simulator, images[g], g, g.start, pack) for g in groups)

    def parts() -> Iterator[Arrays]:
        groups = batches(header.count, min(size, _BATCH))
        for part, group in zip(make(groups, False), groups, strict=True):
            progress("simulating", group.stop / header.count)
            yield part

    if output is None:
        arrays = gather(parts(), header.count, MAX_MEMORY_BYTES, "Give an output file.")
        return Simulation(
            simulator.measurement({**header.arrays, **arrays}), arrays.get("voltages")
        )
    if output.suffix.lower() == ".h5":
        settings = simulator.settings(), header.attributes
        sample = [images[: min(size, _BATCH)]] if isinstance(source, Draws) else blocks(images)
        write_dataset(
            output,
            header,
            lambda groups: make(groups, True),
            shard_size=size,
            fingerprint=fingerprint((settings, images.shape), sample),
            progress=progress,
        )
    else:
        with atomic(output) as scratch:
            write_arrays(scratch, header, parts())
    return Simulation(read(output), OpenFile(output).variables.get("voltages"))

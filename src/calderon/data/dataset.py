"""Long simulations into one HDF5 file, in shards that survive a kill.

An HDF5 file that is killed in mid-write may be lost whole. So finished shards wait, each written
atomically, in a folder beside the output, and become the file only when all are there.
"""

import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from calderon.data.write import Arrays, Header
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, atomic, check_output, check_space
from calderon.runtime.progress import Progress
from calderon.runtime.threads import batches, spread


def _write_shard(path: Path, arrays: Arrays) -> None:
    """Images are deflated here, on all cores, as the HDF5 chunks that they will be."""
    rest = dict(arrays)
    images = np.ascontiguousarray(rest.pop("conductivity"))
    chunks = [zlib.compress(image.data, 1) for image in images]
    with atomic(path) as scratch:
        np.savez(
            scratch,
            allow_pickle=False,
            conductivity=images[:0],
            chunks=np.frombuffer(b"".join(chunks), np.uint8),
            ends=np.cumsum([len(chunk) for chunk in chunks]),
            **rest,
        )


def _assemble(path: Path, header: Header, shards: dict[Path, slice], progress: Progress) -> None:
    import h5py

    with atomic(path) as scratch, h5py.File(scratch, "w") as file:
        header.write_h5(file)
        for shard, frames in shards.items():
            with np.load(shard) as stored:
                arrays = dict(stored)
            chunks = np.split(arrays.pop("chunks"), arrays.pop("ends")[:-1])
            for name, array in arrays.items():
                shape, deflated = array.shape[1:], name == "conductivity"
                if name not in file:
                    layout = {"chunks": (1, *shape), "compression": "gzip"} if deflated else {}
                    file.create_dataset(name, (header.count, *shape), array.dtype, **layout)
                if not deflated:
                    file[name][frames] = array
            images = file["conductivity"].id
            for frame, chunk in enumerate(chunks, frames.start):
                images.write_direct_chunk((frame, 0, 0), chunk)
            progress("writing", frames.stop / header.count)


def write_dataset(
    path: PathLike,
    header: Header,
    make: Callable[[slice], Arrays],
    *,
    shard_size: int,
    fingerprint: str,
    threads: int | None,
    progress: Progress,
) -> None:
    """Write the frames that `make` gives, taking up a run with the same `fingerprint`."""
    path = check_output(path)
    folder = path.with_name(f"{path.name}.{fingerprint}.shards")
    shards = {
        folder / f"{frames.start}-{frames.stop}.npz": frames
        for frames in batches(header.count, shard_size)
    }

    def finish(shard: Path) -> int:
        if not shard.exists():
            _write_shard(shard, make(shards[shard]))
        return shards[shard].stop

    try:
        for done in spread(finish, shards, threads):
            progress("simulating", done / header.count)
    except InputError:  # No run with this fingerprint can ever finish.
        shutil.rmtree(folder, ignore_errors=True)
        raise
    check_space(folder, sum(shard.stat().st_size for shard in shards))
    _assemble(path, header, shards, progress)
    shutil.rmtree(folder)

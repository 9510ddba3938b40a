"""Sharing one training run among the processes that `torchrun` starts. Alone, these do nothing."""

import atexit
import os
from collections.abc import Iterable

import numpy as np
import torch
import torch.distributed as dist

from calderon.runtime.threads import batches


def position() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    joined = dist.is_available() and dist.is_initialized()
    return (dist.get_rank(), dist.get_world_size()) if joined else (0, 1)


def is_first() -> bool:
    """Whether this is the process that writes files."""
    return position()[0] == 0


def share(count: int, rank: int | None = None) -> slice:
    """The part of `count` items that falls to a rank, by default this one."""
    own, size = position()
    rank = own if rank is None else rank
    return slice(count * rank // size, count * (rank + 1) // size)


def share_weight(count: int) -> float:
    """What turns the mean over this rank's share into its term of the mean over ranks."""
    return len(range(count)[share(count)]) * position()[1] / count


def follow_first(tensors: Iterable[torch.Tensor]) -> None:
    """Give tensors the first rank's values, in place."""
    if position()[1] > 1:
        for tensor in tensors:
            dist.broadcast(tensor, 0)


def agreed(number: float) -> float:
    """The first rank's value of a number that all must act on alike, such as the time."""
    follow_first([held := torch.tensor(number, dtype=torch.float64)])
    return held.item()


def exchange(array: np.ndarray) -> None:
    """Complete an array of which each rank has filled its own `share`."""
    size = position()[1]
    for rank in range(size if size > 1 else 0):
        rows = array[share(len(array), rank)]
        for part in batches(len(rows), 1024):
            dist.broadcast(torch.from_numpy(rows[part].view(np.uint8)), rank)


def join(device: torch.device) -> torch.device:
    """Join the other processes under `torchrun`, and return this one's device."""
    if not (dist.is_available() and dist.is_torchelastic_launched()):
        return device
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    # The group lasts as long as the process: a second one could meet the first one's addresses.
    if not dist.is_initialized():
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return device

"""NtD matrices of which only a part of the boundary was measured."""

import re
from dataclasses import replace
from os import PathLike as OsPath
from typing import Any

import numpy as np

from calderon.data.lazy import Array, mapped, settled
from calderon.data.measurement import Measurement, NtdData
from calderon.data.readers.matrices import as_mask
from calderon.data.readers.open_file import reading
from calderon.data.readers.variables import whole
from calderon.runtime.errors import InputError

_ANGLE = r"\s*[+-]?\d+\.?\d*\s*"
_ARCS = re.compile(rf"{_ANGLE}:{_ANGLE}(,{_ANGLE}:{_ANGLE})*")
_POINTS = 1440


def _mask_of(given: Any) -> np.ndarray:
    """From arcs in degrees, a file or an array."""
    if isinstance(given, str) and _ARCS.fullmatch(given):
        starts, ends = np.array([arc.split(":") for arc in given.split(",")], float).T
        lengths = np.where(ends < starts, (ends - starts) % 360, ends - starts)
        angles = np.arange(_POINTS)[:, None] * 360 / _POINTS
        return as_mask(((angles - starts) % 360 < lengths).any(1))
    if not isinstance(given, str | OsPath):
        return as_mask(np.asarray(given))
    with reading(given) as file:
        held = [file.fields[name] for name in (*file.picked, "mask", "") if name in file.fields]
        is_array = held and isinstance(held[0], Array)
        return as_mask(whole(held[0] if is_array else file.lone_table.values))


def _on_points(mask: np.ndarray, count: int) -> np.ndarray:
    return mask.take(np.rint(np.arange(count) * len(mask) / count).astype(int), mode="wrap")


def masked(data: Measurement, mask: Any) -> Measurement:
    """The data with nothing left of what lies outside its mask, or a user's."""
    if not isinstance(data, NtdData):
        if mask is not None:
            raise InputError(
                "Only NtD matrices of the disk take a mask. Leave it out; an instrument file "
                "says where electrodes are."
            )
        return data
    if mask is not None:
        mask = _mask_of(mask)
        if data.mask is not None:  # No more can be used than was measured.
            size = max(len(mask), len(data.mask))
            mask = as_mask(_on_points(mask, size) & _on_points(data.mask, size))
        data = replace(data, mask=mask)
    if (arcs := data.arcs) is None:
        return data
    reference = None if data.reference is None else arcs.completed(data.reference[None])[0]
    return replace(data, ntd=settled(mapped(data.ntd, arcs.completed)), reference=reference)

"""NtD matrices of the disk and the ball: in calderon's basis, as kernels, or in exponentials."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from calderon.data.lazy import Array, Frames, mapped, settled
from calderon.data.measurement import (
    MIN_DEGREE,
    MIN_MODES,
    BallData,
    MatrixData,
    NtdData,
    is_of_a_ball,
)
from calderon.data.readers.images import stated_dimension
from calderon.data.readers.open_file import OpenFile
from calderon.data.readers.variables import (
    MAX_SIDE,
    Variables,
    check_size,
    loaded,
    numbers,
    stack_of,
    whole,
)
from calderon.geometry.fourier import frequencies, ntd_from_kernel, truncate
from calderon.geometry.harmonics import ntd_from_smoothed_kernel
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError

_KERNEL_MODES = 127
MATRIX_NAMES = ("ntd", "kernel", "kernel_3heart", "ntd_array")

Conversion = Callable[[np.ndarray], np.ndarray]


def as_mask(values: np.ndarray) -> np.ndarray:
    """Which of the points θ = 2πa/n were measured."""
    values = values.squeeze()
    if values.ndim != 1 or not np.isin(values, (0, 1)).all() or not values.any():
        raise InputError(
            f"An array of shape {values.shape} is no mask of the boundary. Give 1 where it was "
            "measured and 0 elsewhere, at equally spaced angles; or degrees, as in 0:180."
        )
    return values.astype(bool)


def _stated_mask(variables: Variables) -> np.ndarray | None:
    """A file's vector `mask`. One with more axes is that of some image."""
    mask = variables.get("mask")
    if isinstance(mask, Array) and sum(side > 1 for side in mask.shape) == 1:
        return as_mask(whole(mask))
    return None


def _whole_kernels(frames: Frames, mask: np.ndarray | None) -> tuple[Frames, np.ndarray | None]:
    """Kernels all round the circle, with zeros where they were not measured; and their mask.

    They may come with the measured points alone, or with zeros or NaN in whole rows and columns.
    """
    size, first = frames.shape[1], np.nan_to_num(frames[:1][0], posinf=1, neginf=1)
    if mask is None:
        if (mask := first.any(0) & first.any(1)).all() or not mask.any():
            return frames, None
    elif size not in (len(mask), mask.sum()):
        raise InputError(
            f"The kernel has {size} rows, but `mask` has {len(mask)} points, {mask.sum()} of them "
            "measured. Give a row for each point, or for each measured one."
        )
    block: Any = np.s_[:, *np.ix_(mask, mask)]

    def embedded(kernels: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(kernels), len(mask), len(mask)), kernels.dtype)
        whole[block] = kernels[block] if size == len(mask) else kernels
        return whole

    check_size(8 * len(mask) ** 2)
    return mapped(frames, embedded), mask


def _from_kernel(kernel: np.ndarray) -> np.ndarray:
    n_modes = min((kernel.shape[-1] - 1) // 2, _KERNEL_MODES)
    return ntd_from_kernel(kernel, n_modes).astype(kernel.dtype)


def _from_exponentials(variables: Variables, size: int) -> Conversion:
    """Entry (m, n) is the coefficient of exp(i k_n θ) in the voltage of current exp(i k_m θ)."""
    usual = np.r_[1 : size // 2 + 2, -(size // 2) : 0]
    waves = loaded(variables, "kvec_array").ravel() if "kvec_array" in variables else usual
    n_modes = min(size // 2, _KERNEL_MODES)
    rising, falling = (waves[:, None] == sign * np.arange(1, n_modes + 1) for sign in (1, -1))
    if len(waves) != size or (rising.sum(0) != 1).any() or (falling.sum(0) != 1).any():
        raise InputError(
            f"The frequencies of the {size} rows of `ntd_array` are not known. "
            "Save them beside it as `kvec_array`, with both signs of 1, 2, 3, …"
        )
    waves_of = np.c_[rising + 1.0 * falling, -1j * rising + 1j * falling] / np.sqrt(2)
    return lambda block: (waves_of.conj().T @ block.mT @ waves_of).real


def _from_smoothed_kernel(size: int) -> Conversion:
    latitudes = math.isqrt(size // 2)
    if size != 2 * latitudes**2 or latitudes <= MIN_DEGREE:
        raise InputError(
            f"The kernel has {size} rows. In 3D, give `ntd`, or the smoothed kernel at "
            f"n latitudes times 2n longitudes, with n above {MIN_DEGREE}."
        )
    return lambda block: ntd_from_smoothed_kernel(block, latitudes - 1)


def _matrices(frames: Frames, name: str, variables: Variables) -> MatrixData:
    """The ball's, if the file says so or if it is silent and they look so; or else the disk's."""
    size = frames.shape[1]
    if size != frames.shape[2] or size < 2 * MIN_MODES + (name != "ntd"):
        raise InputError(
            f"`{name}` has shape {frames.shape}. "
            f"Give square matrices, frames first, with at least {MIN_MODES} modes."
        )
    dimension = stated_dimension(variables)
    solid = dimension == 3 if dimension else name == "ntd" and is_of_a_ball(frames[:1][0])
    convert: Conversion = np.asarray
    mask = None if solid else _stated_mask(variables)
    if name == "ntd_array" and not solid:
        convert = _from_exponentials(variables, size)
    elif np.iscomplexobj(frames[:1]):
        raise InputError(f"`{name}` is complex. Give the real matrix, or save it as `ntd_array`.")
    elif name != "ntd":
        convert = _from_smoothed_kernel(size) if solid else _from_kernel
        frames, mask = (frames, None) if solid else _whole_kernels(frames, mask)

    def checked(block: np.ndarray) -> np.ndarray:
        if not np.isfinite(block).all():
            raise InputError(f"`{name}` has NaN or infinite entries. Give finite matrices.")
        return convert(block.astype(np.result_type(block.dtype, np.float32), copy=False))

    ntd = settled(mapped(frames, checked))
    return BallData(ntd=ntd) if solid else NtdData(ntd=ntd, mask=mask)


def read_matrices(file: OpenFile, instrument: Instrument | None) -> MatrixData | None:
    """The matrices that a file holds under one of their usual names."""
    for name in MATRIX_NAMES:
        if name in (file.picked or file.variables):
            frames = stack_of(numbers(file.variables, name), f"`{name}`")
            return _matrices(frames, name, file.variables)
    return None


def _falls_as_an_ntd(matrix: np.ndarray) -> bool:
    """Whether the low modes are roughly symmetric, with a diagonal that falls like 1/j."""
    low = truncate(matrix, 8)
    if not (low.diagonal() > 0).all() or np.linalg.norm(low - low.T) > np.linalg.norm(low) / 2:
        return False
    slope = np.polyfit(np.log(frequencies(len(low) // 2)), np.log(low.diagonal()), 1)[0]
    return bool(-2.2 < slope < -0.3)


def read_bare_matrices(file: OpenFile, instrument: Instrument | None) -> MatrixData | None:
    """A nameless array as NtD matrices or kernels, if it is clearly one and not the other."""
    table = file.bare_table
    if table is None or len((array := table.values).shape) not in (2, 3) or array.dtype.kind == "c":
        return None
    rows, size = array.shape[-2:]
    if rows != size or not 2 * MIN_MODES <= size <= MAX_SIDE:
        return None
    frames = stack_of(array, "Its array")
    # What is not finite is refused once the kind is known.
    first = np.nan_to_num(frames[:1][0].astype(float), posinf=0, neginf=0)
    first /= np.abs(first).max() or 1
    if is_of_a_ball(first):
        return _matrices(frames, "ntd", {})
    is_ntd = size % 2 == 0 and _falls_as_an_ntd(first)
    is_kernel = size > 2 * MIN_MODES and _falls_as_an_ntd(_from_kernel(first))
    is_kernel = is_kernel and np.abs(first.sum(1)).mean() < np.abs(first).sum(1).mean() / 2
    return None if is_ntd == is_kernel else _matrices(frames, "ntd" if is_ntd else "kernel", {})

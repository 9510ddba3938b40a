"""NtD matrices: in calderon's basis, as kernels on the torus, or in complex exponentials."""

from collections.abc import Callable

import numpy as np

from calderon.data.lazy import Array, mapped, settled
from calderon.data.measurement import MIN_MODES, Frames, MatrixData, NtdData
from calderon.data.readers.ball import ball_matrices
from calderon.data.readers.containers import Variables, numbers, whole
from calderon.geometry.fourier import frequencies, ntd_from_kernel, truncate
from calderon.runtime.errors import InputError

MAX_SIDE = 4096
"""The most rows or columns of one matrix or image."""

_KERNEL_MODES = 127
_KEYS = ("ntd", "kernel", "kernel_3heart", "ntd_array")


def stack_of(array: Array, name: str) -> Frames:
    """Matrices or images, with a frame axis whether or not they had one."""
    if len(array.shape) not in (2, 3) or min(array.shape[-2:]) < 2:
        raise InputError(
            f"{name} has shape {array.shape}. Give (rows, columns) or (frames, rows, columns)."
        )
    if max(array.shape[-2:]) > MAX_SIDE:
        raise InputError(f"{name} has shape {array.shape}. Give at most {MAX_SIDE} along a side.")
    return array if len(array.shape) == 3 else whole(array)[None]


def _from_kernel(kernel: np.ndarray) -> np.ndarray:
    n_modes = min((kernel.shape[-1] - 1) // 2, _KERNEL_MODES)
    return ntd_from_kernel(kernel, n_modes).astype(kernel.dtype)


def _from_exponentials(variables: Variables, size: int) -> Callable[[np.ndarray], np.ndarray]:
    """Entry (m, n) is the coefficient of exp(i k_n θ) in the voltage of current exp(i k_m θ)."""
    if "kvec_array" in variables:
        waves = whole(numbers(variables, "kvec_array")).ravel()
    else:
        waves = np.r_[1 : size // 2 + 2, -(size // 2) : 0]
    n_modes = min(size // 2, _KERNEL_MODES)
    rising, falling = (waves[:, None] == sign * np.arange(1, n_modes + 1) for sign in (1, -1))
    if len(waves) != size or (rising.sum(0) != 1).any() or (falling.sum(0) != 1).any():
        raise InputError(
            f"The frequencies of the {size} rows of `ntd_array` are not known. "
            "Save them beside it as `kvec_array`, with both signs of 1, 2, 3, …"
        )
    waves_of = np.c_[rising + 1.0 * falling, -1j * rising + 1j * falling] / np.sqrt(2)
    return lambda block: (waves_of.conj().T @ block.mT @ waves_of).real


def _matrices(array: Array, kind: str, variables: Variables) -> NtdData:
    frames = stack_of(array, f"`{kind}`")
    size = frames.shape[1]
    if size != frames.shape[2] or size < 2 * MIN_MODES + (kind != "ntd"):
        raise InputError(
            f"`{kind}` has shape {array.shape}. "
            f"Give square matrices, frames first, with at least {MIN_MODES} modes."
        )
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray
    if kind == "ntd_array":
        convert = _from_exponentials(variables, size)
    elif array.dtype.kind == "c":
        raise InputError(f"`{kind}` is complex. Give the real matrix, or save it as `ntd_array`.")
    elif kind != "ntd":
        convert = _from_kernel

    def checked(block: np.ndarray) -> np.ndarray:
        if not np.isfinite(block).all():
            raise InputError(f"`{kind}` has NaN or infinite entries. Give finite matrices.")
        return convert(block.astype(np.result_type(block.dtype, np.float32), copy=False))

    return NtdData(ntd=settled(mapped(frames, checked)))


def read_matrices(variables: Variables) -> MatrixData | None:
    """The matrices that a file holds under one of their names."""
    kind = next((key for key in _KEYS if key in variables), None)
    if kind is None:
        return None
    array = numbers(variables, kind)
    ball = ball_matrices(stack_of(array, f"`{kind}`"), kind, variables)
    return ball or _matrices(array, kind, variables)


def _falls_as_an_ntd(matrix: np.ndarray) -> bool:
    """Whether the low modes are roughly symmetric, with a diagonal that falls like 1/j."""
    low = truncate(matrix, 8)
    if not (low.diagonal() > 0).all() or np.linalg.norm(low - low.T) > np.linalg.norm(low) / 2:
        return False
    slope = np.polyfit(np.log(frequencies(len(low) // 2)), np.log(low.diagonal()), 1)[0]
    return bool(-2.2 < slope < -0.3)


def recognise_matrices(array: Array) -> MatrixData | None:
    """A nameless array as NtD matrices or kernels, if it is clearly one and not the other."""
    shape = array.shape
    if len(shape) not in (2, 3) or shape[-1] != shape[-2] or array.dtype.kind == "c":
        return None
    if not 2 * MIN_MODES <= shape[-1] <= MAX_SIDE:
        return None
    if ball := ball_matrices(stack_of(array, "Its array"), "ntd", {}):
        return ball
    # What is not finite is refused once the kind is known.
    first = np.nan_to_num(stack_of(array, "Its array")[:1][0].astype(float), posinf=0, neginf=0)
    if not first.any():
        return None
    first /= np.abs(first).max()
    is_ntd = shape[-1] % 2 == 0 and _falls_as_an_ntd(first)
    is_kernel = shape[-1] > 2 * MIN_MODES and _falls_as_an_ntd(_from_kernel(first))
    is_kernel = is_kernel and np.abs(first.sum(1)).mean() < np.abs(first).sum(1).mean() / 2
    if is_ntd == is_kernel:
        return None
    return _matrices(array, "ntd" if is_ntd else "kernel", {})

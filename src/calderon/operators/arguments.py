"""Refusing sizes, bounds and tensors that no operator could take."""

import math

import numpy as np
from torch import Tensor

from calderon.runtime.errors import InputError


def grid_of(x: Tensor) -> tuple[int, ...]:
    """The grid of a batch of functions."""
    if x.ndim < 3 or not x.is_floating_point() or 0 in x.shape[1:]:
        raise InputError(
            f"Got {x.dtype} values of shape {tuple(x.shape)}. "
            "Pass real floating-point functions of shape (batch, channels, *grid)."
        )
    return tuple(x.shape[2:])


def require_count(**counts: int) -> None:
    """Refuse sizes that are not positive integers."""
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"{name}={count!r} is not a count. Give an integer of at least 1.")


def require_channels(x: Tensor, channels: int) -> None:
    """Refuse what is not a batch of functions with the given number of channels."""
    if grid_of(x) and x.shape[1] != channels:
        raise InputError(
            f"Got shape {tuple(x.shape)} for an operator with channels={channels}. "
            f"Pass (batch, {channels}, *grid)."
        )


def require_vectors(x: Tensor, size: int) -> None:
    """Refuse what is not a batch of vectors of the given size."""
    if x.ndim != 2 or x.shape[1] != size:
        raise InputError(f"Got shape {tuple(x.shape)} for a map of vectors. Pass (batch, {size}).")


def require_bounds(lower: float, upper: float) -> None:
    """Refuse bi-Lipschitz constants that leave no room for training."""
    if not 0 < lower < upper < math.inf:
        raise InputError(f"lower={lower} and upper={upper} bound nothing. Use 0 < lower < upper.")


def require_contraction(contraction: float) -> None:
    """Refuse a Lipschitz constant of B with which Id + B could fail to be invertible."""
    if not 0 < contraction < 1:
        raise InputError(f"contraction={contraction} does not contract. Use a value in (0, 1).")

"""Boundary data of the unit ball."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from calderon.geometry.fourier import frequencies
from calderon.geometry.harmonics import degree_of, degrees
from calderon.runtime.errors import InputError

if TYPE_CHECKING:
    from calderon.data.measurement import Frames

MIN_DEGREE = 3


def _holds_whole_degrees(shape: tuple[int, ...]) -> bool:
    degree = degree_of(shape[-1])
    return degree >= MIN_DEGREE and shape[-2:] == (degree * (degree + 2),) * 2


@dataclass(frozen=True, kw_only=True, eq=False)
class BallData:
    """Neumann-to-Dirichlet matrices of the unit ball.

    Attributes:
        ntd: Shape (frames, L(L + 2), L(L + 2)), in the harmonics of `geometry.harmonics`.
    """

    ntd: "Frames"

    def __post_init__(self) -> None:
        shape = self.ntd.shape
        if len(shape) != 3 or not shape[0] or not _holds_whole_degrees(shape):
            raise InputError(
                f"An array of shape {shape} is not a set of NtD matrices of the ball. Give "
                f"(frames, L(L + 2), L(L + 2)), for degrees 1 to L, with L at least {MIN_DEGREE}."
            )

    def __len__(self) -> int:
        return self.ntd.shape[0]

    @property
    def degree(self) -> int:
        return degree_of(self.ntd.shape[1])


def is_of_a_ball(matrix: np.ndarray) -> bool:
    """Whether a matrix's diagonal falls as the ball's 1/l does, rather than as the disk's 1/j."""
    if matrix.ndim != 2 or matrix.dtype.kind != "f" or not _holds_whole_degrees(matrix.shape):
        return False
    size, diagonal = len(matrix), matrix.diagonal()
    if not (np.isfinite(diagonal).all() and (diagonal > 0).all()):
        return False
    ball = np.log(diagonal * degrees(degree_of(size)))
    disk = np.log(diagonal[: size // 2 * 2] * frequencies(size // 2))
    return bool(ball.std() < 0.7 * disk.std())

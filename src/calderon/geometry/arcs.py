"""A part Γ of the unit circle, and what can be measured there of an NtD matrix.

A current that enters and leaves through Γ is tested against the voltage on Γ. Those with few modes
that vanish elsewhere are the Slepian functions of Γ. As their mean is zero, it does not matter
where the voltages were grounded, nor what a matrix or a kernel holds for the rest of the circle.

References:
    Slepian (1978), Prolate spheroidal wave functions, Fourier analysis, and uncertainty, V.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from calderon.geometry.fourier import arc_means, frequencies, truncate, unit_ntd
from calderon.runtime.errors import InputError

_MODES = 32
_LEAK = 1e-7  # Of a current's square, outside Γ. More would err by more than a good solver does.
_FEWEST_CURRENTS = 6


@dataclass(frozen=True)
class Arcs:
    """Γ, for matrices of `n_modes` modes.

    Attributes:
        mask: Whether it holds each of the equal arcs round θ = 2πa/n.

    Example:
        >>> half = Arcs((True,) * 32 + (False,) * 32, 32)
        >>> print(half, half.currents.shape)
        -3° to 177° (64, 23)
    """

    mask: tuple[bool, ...]
    n_modes: int

    def __str__(self) -> str:
        mask, step = np.array(self.mask), 360 / len(self.mask)
        starts, ends = (np.flatnonzero(mask & ~np.roll(mask, shift)) for shift in (1, -1))
        ends = np.roll(ends, -int(ends[0] < starts[0]))
        spans = [
            f"{round((start - 0.5) * step)}° to {round((end + 0.5) * step)}°"
            for start, end in zip(starts, ends, strict=True)
        ]
        return ", ".join(spans) if len(spans) <= 4 else f"{len(spans)} arcs"

    @cached_property
    def currents(self) -> np.ndarray:
        """Orthonormal columns of up to 32 modes, on which the homogeneous disk is diagonal."""
        n_modes, parts = min(self.n_modes, _MODES), -(-1024 // len(self.mask))
        outside = np.flatnonzero(~np.repeat(self.mask, parts))
        step = 2 * np.pi / (parts * len(self.mask))
        waves = arc_means(step * (outside - (parts - 1) / 2), np.full(len(outside), step), n_modes)
        leaks, slepians = np.linalg.eigh(step * waves.T @ waves)
        slepians = slepians[:, leaks < _LEAK]
        if slepians.shape[1] < _FEWEST_CURRENTS:
            raise InputError(
                f"Too few currents of {n_modes} modes fit into the measured part of the boundary, "
                f"{self}. Give more modes or longer arcs, or describe short ones as electrodes."
            )
        return slepians @ np.linalg.eigh(slepians.T @ unit_ntd(n_modes) @ slepians)[1][:, ::-1]

    @cached_property
    def frequencies(self) -> np.ndarray:
        """That of the wave which meets the same resistance as each current."""
        return 1 / (1 / frequencies(len(self.currents) // 2) @ self.currents**2)

    def seen(self, ntd: np.ndarray) -> np.ndarray:
        """The matrices between the currents."""
        return self.currents.T @ truncate(ntd, len(self.currents) // 2) @ self.currents

    def resistivity(self, ntd: np.ndarray) -> np.ndarray:
        """Of each body along Γ, roughly."""
        return np.median(self.seen(ntd).diagonal(0, 1, 2) * self.frequencies, axis=1)

    def completed(self, ntd: np.ndarray) -> np.ndarray:
        """Matrices that agree with these on Γ, and otherwise with a homogeneous body's."""
        n_modes = ntd.shape[-1] // 2
        homogeneous = self.resistivity(ntd)[:, None, None] * unit_ntd(n_modes)
        currents = np.eye(2 * n_modes)[:, frequencies(n_modes) <= _MODES] @ self.currents
        return (homogeneous + currents @ self.seen(ntd - homogeneous) @ currents.T).astype(
            ntd.dtype
        )


shared_arcs = lru_cache(8)(Arcs)

"""Fourier layers on a torus of any dimension, by a truncated discrete Fourier transform.

With a dozen modes, two thin matrix products for each axis beat an FFT that computes all the others
only to drop them. Values have their channels last: (batch, *grid, channels). The last axis keeps
the frequencies 0 … n_modes - 1, and the others -n_modes … n_modes - 1.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor, nn


@dataclass(frozen=True, eq=False)
class Waves:
    """The kept waves of one grid. Coefficients are means, so they do not depend on the grid.

    Each transform comes in two halves, so that the large one, along the last axis, can be
    done a few samples at a time. Its lines are a first axis over the batch and the other axes.

    Attributes:
        last: cos kx and -sin kx in turn along the last axis, shape (points, 2·n_modes).
        others: exp(ikx) along each other axis, shape (points, 2·n_modes), in the FFT's order.
    """

    last: Tensor
    others: tuple[Tensor, ...]

    def on(self, lattice: tuple[slice, ...], dtype: torch.dtype) -> "Waves":
        """The same waves at every so many points of each axis, for lines of this precision."""
        *others, last = (
            waves[kept].contiguous()
            for waves, kept in zip((*self.others, self.last), lattice, strict=True)
        )
        return Waves(last.to(dtype), tuple(others))

    def to_lines(self, values: Tensor) -> Tensor:
        """Sums against `last`: (lines, points, channels) → (lines, channels, 2·n_modes)."""
        return torch.bmm(self.last.T.expand(len(values), -1, -1), values).mT.contiguous()

    def coefficients(self, sums: Tensor) -> Tensor:
        """What `to_lines` gave → complex coefficients (batch, *modes, channels)."""
        grid = [len(waves) for waves in self.others]
        lines = torch.view_as_complex(sums.view(-1, *grid, sums.shape[1], sums.shape[2] // 2, 2))
        total = _along(lines, [waves.T.conj() for waves in self.others])
        return total.mT / (math.prod(grid) * len(self.last))

    def lines(self, coefficients: Tensor) -> Tensor:
        """Coefficients → the weights of `last` on each line, (lines, channels, 2·n_modes)."""
        counts = torch.full_like(self.last[0, : coefficients.shape[-2]], 2)
        counts[0] = 1  # The other frequencies stand for their conjugates too.
        weights = _along((coefficients.mT * counts).contiguous(), list(self.others))
        return torch.view_as_real(weights).flatten(0, -4).flatten(2)

    def add_lines(self, values: Tensor, lines: Tensor) -> Tensor:
        """Add the function that `lines` describes to `values`, in place."""
        return values.baddbmm_(self.last.expand(len(lines), -1, -1), lines.mT)


def _along(values: Tensor, matrices: list[Tensor]) -> Tensor:
    """Apply a matrix along each of the axes 1, 2, …"""
    for axis, matrix in enumerate(matrices, 1):
        flat = values.flatten(axis + 1).flatten(0, axis - 1)
        product = torch.bmm(matrix.expand(len(flat), -1, -1), flat)
        values = product.view(*values.shape[:axis], len(matrix), *values.shape[axis + 1 :])
    return values


@lru_cache(16)
@torch.inference_mode(False)  # The cached waves may serve training later.
def waves_on(
    grid: tuple[int, ...], n_modes: int, dtype: torch.dtype, device: torch.device
) -> Waves:
    """The waves on a grid of at least 2·n_modes points along each axis."""
    if min(grid) < 2 * n_modes:
        raise ValueError(
            f"A grid of {grid} cannot hold {n_modes} modes. Use {2 * n_modes} points or more."
        )

    def phases(points: int, frequencies: Tensor) -> Tensor:
        return torch.outer(torch.arange(points).double() * math.tau / points, frequencies.double())

    last = phases(grid[-1], torch.arange(n_modes))
    signed = torch.arange(-n_modes, n_modes).roll(n_modes)
    return Waves(
        torch.stack([last.cos(), -last.sin()], -1).flatten(1).to(device, dtype),
        tuple((1j * phases(n, signed)).exp().to(device, dtype.to_complex()) for n in grid[:-1]),
    )


class FourierLayer(nn.Module):
    """h ↦ W h + b + Σ_k P_k ĥ_k exp(ikx), with a complex matrix P_k for each kept frequency.

    Example:
        The same weights serve every grid:

        >>> layer = FourierLayer(channels=3, n_modes=2, dimension=2)
        >>> coarse, fine = (layer(torch.ones(1, n, n, 3)) for n in (4, 9))
        >>> torch.allclose(coarse[0, 0, 0], fine[0, 0, 0], atol=1e-6)
        True
    """

    def __init__(self, channels: int, n_modes: int, dimension: int) -> None:
        super().__init__()
        modes = (2 * n_modes,) * (dimension - 1) + (n_modes,)
        self.n_modes = n_modes
        self.spectral = nn.Parameter(torch.rand(*modes, channels, channels, 2) / channels**2)
        self.local = nn.Linear(channels, channels)

    def lines(self, waves: Waves, coefficients: Tensor, lift: Tensor | None = None) -> Tensor:
        """All but W h, for `Waves.add_lines`, from coefficients (batch, *modes, channels).

        With a real matrix `lift`, they are those of an f with fewer channels, and h = lift f.
        """
        by_mode = coefficients.flatten(1, -2).transpose(0, 1).contiguous()
        matrices = self.spectral.flatten(0, -4)
        if lift is not None:
            lifts = lift.T.expand(len(matrices), -1, -1)
            matrices = torch.bmm(lifts, matrices.flatten(2)).unflatten(2, (-1, 2))
        mixed = torch.bmm(by_mode, torch.view_as_complex(matrices))
        mixed[0] += self.local.bias
        return waves.lines(mixed.transpose(0, 1).reshape(*coefficients.shape[:-1], -1))

    def forward(self, values: Tensor) -> Tensor:
        waves = waves_on(values.shape[1:-1], self.n_modes, values.dtype, values.device)
        flat = values.flatten(0, -3)
        lines = self.lines(waves, waves.coefficients(waves.to_lines(flat)))
        return waves.add_lines(flat @ self.local.weight.T, lines).view(values.shape)

"""A rotation-equivariant neural operator from functions on a circle to functions on a disk."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True, kw_only=True)
class PolarShape:
    """The sizes of a `PolarOperator`.

    Attributes:
        in_channels: Functions on the circle that it takes, as Fourier coefficients.
        context_channels: Further functions that it takes as values, or as constants.
        out_channels: Functions on the disk that it gives.
        hidden_channels: Width of the layers.
        depth: Number of layers.
        n_modes: Frequencies 0 … n_modes - 1 are kept, on a grid of 2·n_modes angles.
        upsampling: Output angles for each hidden angle.
        rings: Output radii.
    """

    in_channels: int
    context_channels: int
    out_channels: int
    hidden_channels: int = 96
    depth: int = 6
    n_modes: int = 24
    upsampling: int = 2
    rings: int = 40


def fourier_synthesis(n_modes: int) -> Tensor:
    """Values at 2·n_modes angles from coefficients of cos 0θ, cos θ, …, sin 0θ, sin θ, …"""
    angles = torch.arange(2 * n_modes, dtype=torch.float64) * math.pi / n_modes
    phase = torch.outer(angles, torch.arange(n_modes, dtype=torch.float64))
    return (torch.cat([phase.cos(), phase.sin()], 1) / math.sqrt(n_modes)).float()


class _Layer(nn.Module):
    """A filter along the angle for each channel, then a gated perceptron at each angle."""

    def __init__(self, width: int, n_modes: int) -> None:
        super().__init__()
        decay = 0.5 / (1 + torch.arange(n_modes)[:, None, None] / 6)
        self.even = nn.Parameter(torch.randn(n_modes, 1, width) * decay)
        self.odd = nn.Parameter(torch.randn(n_modes, 1, width) * decay)
        self.mix, self.norm = nn.Linear(width, width, bias=False), nn.LayerNorm(width)
        self.gate = nn.Linear(width, 2 * width, bias=False)
        self.up = nn.Linear(width, 2 * width, bias=False)
        self.down = nn.Linear(2 * width, width, bias=False)

    def forward(self, x: Tensor, synthesis: Tensor) -> Tensor:
        # With so few angles a matrix product beats an FFT, and needs no transposes.
        spectrum = (synthesis.T @ x.flatten(1)).view(2, -1, *x.shape[1:])
        odd = torch.stack([self.odd, -self.odd])
        spectrum = torch.addcmul(spectrum * self.even, spectrum.flip(0), odd)
        filtered = (synthesis @ spectrum.view(len(x), -1)).view(-1, x.shape[2])
        rows = torch.addmm(x.flatten(0, 1), filtered, self.mix.weight.T)
        normed = self.norm(rows)
        hidden = F.silu(self.gate(normed)) * self.up(normed)
        return torch.addmm(rows, hidden, self.down.weight.T).view_as(x)


class PolarOperator(nn.Module):
    """A Fourier neural operator over the angle, whose channels decode to radial profiles.

    Turning the input by a whole number of hidden angles turns the output exactly.
    """

    synthesis: Tensor

    def __init__(self, shape: PolarShape) -> None:
        super().__init__()
        self.shape = shape
        width, channels = shape.hidden_channels, shape.in_channels
        self.register_buffer("synthesis", fourier_synthesis(shape.n_modes), persistent=False)
        self.lift = nn.Parameter(torch.randn(channels, width) / math.sqrt(channels))
        self.lift_by_mode = nn.Parameter(torch.zeros(shape.n_modes, channels, width))
        self.context = nn.Linear(shape.context_channels, width)
        self.layers = nn.ModuleList(_Layer(width, shape.n_modes) for _ in range(shape.depth))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, shape.upsampling * shape.rings * shape.out_channels)

    def forward(self, spectrum: Tensor, context: Tensor) -> Tensor:
        """Apply the operator.

        Args:
            spectrum: Cosine and sine coefficients, shape (batch, 2, n_modes, in_channels).
            context: Shape (batch, hidden angles or 1, context_channels).

        Returns:
            Values of shape (batch, output angles, rings, out_channels).
        """
        batch, angles = len(spectrum), len(self.synthesis)
        by_mode = spectrum.permute(2, 1, 0, 3).flatten(1, 2) @ (self.lift + self.lift_by_mode)
        lifted = by_mode.unflatten(1, (2, batch)).transpose(0, 1).reshape(angles, -1)
        x = (self.synthesis @ lifted).view(angles, batch, -1) + self.context(
            context.transpose(0, 1)
        )
        for layer in self.layers:
            x = layer(x, self.synthesis)
        values = self.head(self.norm(x).transpose(0, 1))
        return values.reshape(batch, -1, self.shape.rings, self.shape.out_channels)

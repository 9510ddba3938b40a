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
        directed: Whether each angle has an offset of its own, so that it can favour a direction.
    """

    in_channels: int
    context_channels: int
    out_channels: int
    hidden_channels: int = 96
    depth: int = 6
    n_modes: int = 24
    upsampling: int = 2
    rings: int = 40
    directed: bool = False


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

    def forward(self, rows: Tensor, synthesis: Tensor, analysis: Tensor) -> Tensor:
        """Rows are (angle, frame) pairs. With so few angles, a matrix product beats an FFT."""
        angles, width, norm = len(synthesis), rows.shape[1], self.norm
        both = torch.mm(analysis, rows.view(angles, -1)).view(2, 2, angles // 2, -1, width)
        spectrum, shifted = both.unbind()
        spectrum = (spectrum * self.even).addcmul_(shifted, self.odd)
        filtered = torch.mm(synthesis, spectrum.view(angles, -1)).view(-1, width)
        rows = F.linear(filtered, self.mix.weight).add_(rows)
        normed = torch.layer_norm(rows, (width,), norm.weight, norm.bias)
        gate, up = F.linear(normed, self.gate.weight), F.linear(normed, self.up.weight)
        hidden = F.silu(gate) * up if gate.requires_grad else F.silu(gate, inplace=True).mul_(up)
        return F.linear(hidden, self.down.weight).add_(rows)


class PolarOperator(nn.Module):
    """A Fourier neural operator over the angle, whose channels decode to radial profiles.

    Unless it is `directed`, turning the input by a whole number of hidden angles turns the output
    exactly.
    """

    def __init__(self, shape: PolarShape) -> None:
        super().__init__()
        self.shape = shape
        width, channels = shape.hidden_channels, shape.in_channels
        self.synthesis = nn.Buffer(fourier_synthesis(shape.n_modes), persistent=False)
        # The coefficients, and then those of the same waves shifted by a quarter period.
        cosines, sines = self.synthesis.T.chunk(2)
        self.analysis = nn.Buffer(torch.cat([cosines, sines, sines, -cosines]), persistent=False)
        self.lift = nn.Parameter(torch.randn(channels, width) / math.sqrt(channels))
        self.lift_by_mode = nn.Parameter(torch.zeros(shape.n_modes, channels, width))
        self.context = nn.Linear(shape.context_channels, width)
        self.layers = nn.ModuleList(_Layer(width, shape.n_modes) for _ in range(shape.depth))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, shape.upsampling * shape.rings * shape.out_channels)
        if shape.directed:
            smooth = 1 / (1 + torch.arange(shape.n_modes).repeat(2)[:, None])
            self.bearing = nn.Parameter(torch.randn(2 * shape.n_modes, width) * smooth)

    def forward(self, spectrum: Tensor, context: Tensor) -> Tensor:
        """Apply the operator.

        Args:
            spectrum: Cosine and sine coefficients, shape (batch, 2, n_modes, in_channels).
            context: Shape (batch, hidden angles or 1, context_channels).

        Returns:
            Values of shape (batch, output angles, rings, out_channels).
        """
        batch, angles = len(spectrum), len(self.synthesis)
        grouped = spectrum.permute(2, 1, 0, 3).reshape(angles // 2, 2 * batch, -1).contiguous()
        by_mode = torch.bmm(grouped, self.lift_by_mode).add_(grouped @ self.lift)
        lifted = by_mode.unflatten(1, (2, batch)).transpose(0, 1).reshape(angles, -1)
        x = (self.synthesis @ lifted).view(angles, batch, -1)
        if self.shape.directed:
            x = x + (self.synthesis @ self.bearing)[:, None]
        rows = (x + self.context(context.transpose(0, 1))).reshape(angles * batch, -1)
        for layer in self.layers:
            rows = layer.forward(rows, self.synthesis, self.analysis)
        values = self.head(self.norm(rows).view_as(x).transpose(0, 1))
        return values.reshape(batch, -1, self.shape.rings, self.shape.out_channels)

"""A neural operator from values at stations round a ring to functions on the disk."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MANY_ROWS = 512


@dataclass(frozen=True, kw_only=True)
class RingShape:
    """The sizes of a `RingOperator`.

    Attributes:
        stations: Evenly spaced places round the ring.
        context_channels: Values that it takes at each station.
        out_channels: Functions on the disk that it gives.
        overall_channels: Numbers that it gives for the whole input.
        hidden_channels: Width of the layers.
        depth: Number of layers.
        upsampling: Output angles for each station.
        rings: Output radii.
    """

    stations: int
    context_channels: int
    out_channels: int
    overall_channels: int
    hidden_channels: int
    depth: int
    upsampling: int
    rings: int


class _Linear(nn.Linear):
    """Infers many rows by oneDNN, which on AMD processors is twice as fast as the default."""

    def forward(self, rows: Tensor) -> Tensor:
        infers = rows.is_cpu and torch.is_inference_mode_enabled()
        if infers and len(rows) >= _MANY_ROWS and torch.backends.mkldnn.is_available():
            return super().forward(rows.to_mkldnn()).to_dense()
        return super().forward(rows)


class _Layer(nn.Module):
    """A circular convolution of each channel, then a gated perceptron at each station."""

    def __init__(self, width: int, stations: int) -> None:
        super().__init__()
        self.kernels = nn.Parameter(0.1 * torch.randn(width, 1, stations))
        self.mix, self.norm = _Linear(width, width, bias=False), nn.LayerNorm(width)
        self.gate = _Linear(width, 2 * width, bias=False)
        self.up = _Linear(width, 2 * width, bias=False)
        self.down = _Linear(2 * width, width, bias=False)

    def forward(self, rows: Tensor, offsets: Tensor) -> Tensor:
        """Rows are (station, frame) pairs. `offsets` (stations, stations²) spreads a kernel."""
        width, _, stations = self.kernels.shape
        circulants = (self.kernels[:, 0] @ offsets).view(width, stations, stations)
        filtered = torch.bmm(circulants, rows.T.contiguous().view(width, stations, -1))
        rows = self.mix(filtered.view(width, -1).T).add_(rows)
        normed = self.norm(rows)
        return self.down(F.silu(self.gate(normed), inplace=True).mul_(self.up(normed))).add_(rows)


class RingOperator(nn.Module):
    """Turning the input by one station turns the output by `upsampling` angles, exactly."""

    def __init__(self, shape: RingShape) -> None:
        super().__init__()
        self.shape, width, each = shape, shape.hidden_channels, torch.arange(shape.stations)
        offsets = ((each[:, None] - each) % shape.stations).flatten() == each[:, None]
        self.offsets = nn.Buffer(offsets.float(), persistent=False)
        self.lift = _Linear(shape.context_channels, width)
        self.layers = nn.ModuleList(_Layer(width, shape.stations) for _ in range(shape.depth))
        self.norm, self.overall = nn.LayerNorm(width), nn.Linear(width, shape.overall_channels)
        outputs = shape.out_channels, shape.upsampling, shape.rings
        self.head = nn.Parameter(0.02 * torch.randn(*outputs, width))
        self.bias = nn.Parameter(torch.zeros(shape.out_channels, 1, shape.rings))

    def forward(self, context: Tensor, rings: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """Apply the operator to values (batch, stations, context_channels).

        Returns:
            The functions on the chosen `rings`, shape (out_channels, batch, angles, rings); and
            the numbers of each whole input.
        """
        batch, stations, _ = context.shape
        rows = self.lift(context.transpose(0, 1).reshape(stations * batch, -1))
        for layer in self.layers:
            rows = layer.forward(rows, self.offsets)
        hidden = self.norm(rows).view(stations, batch, -1).transpose(0, 1).contiguous()
        head = self.head[:, :, rings]
        bias = self.bias[:, :, rings].expand(head.shape[:3]).flatten(1)[:, None]
        shared = hidden.flatten(0, 1).expand(len(head), -1, -1)
        values = torch.baddbmm(bias, shared, head.flatten(1, 2).mT)
        return values.view(len(head), batch, -1, head.shape[2]), self.overall(hidden.mean(1))

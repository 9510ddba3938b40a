"""The Fourier neural operator on a square, in the form that the EIT paper trains.

References:
    Li and others (2021), "Fourier neural operator for parametric partial differential equations";
    de Hoop, Kovachki, Lassas and Nelsen (arXiv:2511.20361), equations 2.14 to 2.17.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from calderon.operators.arguments import require_channels, require_count
from calderon.operators.head import Head
from calderon.operators.spectral import FourierLayer, waves_on

_CACHED_POINTS = 2**14
"""Grid points that a CPU works on together, so that their channels stay in its cache."""

Sublattice = tuple[slice, slice]
EVERY_POINT: Sublattice = slice(None), slice(None)


@dataclass(frozen=True, kw_only=True)
class FnoShape:
    """The sizes of an `FNO`; by default the EIT paper's."""

    hidden_channels: int = 48
    depth: int = 2
    n_modes: int = 12
    head_channels: int = 256


class FNO(nn.Module):
    """Lift (value, x, y), pad by an eighth, apply Fourier layers, crop, and project.

    ReLU follows every layer but the last. The weights serve any grid of 2·n_modes points or more.
    Under `torch.autocast`, all but the spectra are worked on in half precision.

    Args:
        shape: Its sizes.
        in_channels: Components of the input, whose shape is (batch, channels, rows, columns).
        out_channels: Components of the output.

    Example:
        >>> network = FNO()
        >>> sum(weight.numel() for weight in network.parameters())
        2671905
        >>> network(torch.zeros(2, 40, 40)).shape
        torch.Size([2, 40, 40])
        >>> FNO(in_channels=3, out_channels=2)(torch.zeros(5, 3, 40, 40)).shape
        torch.Size([5, 2, 40, 40])
    """

    def __init__(
        self, shape: FnoShape | None = None, *, in_channels: int = 1, out_channels: int = 1
    ) -> None:
        super().__init__()
        self.shape = shape = shape or FnoShape()
        width = shape.hidden_channels
        require_count(in_channels=in_channels, out_channels=out_channels)
        self.lift = nn.Linear(in_channels + 2, width)
        self.layers = nn.ModuleList(
            FourierLayer(width, shape.n_modes, 2) for _ in range(shape.depth)
        )
        self.head = Head(width, shape.head_channels, out_channels)

    def forward(
        self, values: Tensor, where: Tensor | None = None, lattice: Sublattice = EVERY_POINT
    ) -> Tensor:
        """Apply the operator. With one channel in and out, that axis may be left out of both.

        Args:
            values: The input function.
            where: The flat indices of the only points wanted; they replace rows and columns.
            lattice: The rows and columns to work on, such as `np.s_[1::4, 2::4]`, once the whole
                input is transformed. The result is `network(values)[lattice]` but for aliasing.
        """
        if values.ndim == 3:
            return self.forward(values[:, None], where, lattice).squeeze(1)
        require_channels(values, self.lift.in_features - 2)
        kind = values.device.type
        half = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
        with torch.autocast(kind, enabled=False):
            return self._layers(values, where, lattice, half or values.dtype).to(values.dtype)

    def _layers(
        self, values: Tensor, where: Tensor | None, lattice: Sublattice, pointwise: torch.dtype
    ) -> Tensor:
        """What is done at each point has the precision `pointwise`; spectra keep their own."""
        rows, columns = values.shape[2:]
        y, x = (torch.linspace(0, 1, n).to(values) for n in (rows, columns))
        places = torch.stack(torch.broadcast_tensors(y[:, None], x, x.new_ones(())))[None]
        padded = [F.pad(part, (0, columns // 8, 0, rows // 8)) for part in (values, places)]
        waves = waves_on(padded[0].shape[2:], self.shape.n_modes, values.dtype, values.device)

        def joined(parts: Iterable[Tensor]) -> Tensor:
            return torch.cat([part.expand(len(values), -1, -1, -1) for part in parts], -1)

        # The lift is linear, so the first layer transforms its few inputs, not its many outputs.
        lift = torch.cat([self.lift.weight, self.lift.bias[:, None]], 1)
        along_rows = ((part @ waves.last).transpose(1, 2).contiguous() for part in padded)
        spectrum = joined(waves.coefficients(part.flatten(0, 1)) for part in along_rows)
        inputs = joined(part[..., lattice[0], lattice[1]].movedim(1, -1) for part in padded)
        waves, inputs = waves.on(lattice, pointwise), inputs.to(pointwise)
        rows, columns = values[0, 0][lattice].shape
        # A CPU takes a few samples at a time, which stay in its cache from one step to the next.
        size = max(1, _CACHED_POINTS // (rows * columns)) if values.is_cpu else len(values)
        height, width = inputs.shape[1:3]
        kept = torch.arange(height * width, device=values.device).view(height, width)
        kept = kept[:rows, :columns].flatten()[slice(None) if where is None else where]
        parts = list(inputs.flatten(0, 1).split(size * height))
        for layer in self.layers:
            assert isinstance(layer, FourierLayer)
            first = layer is self.layers[0]
            local, sums = layer.local.weight @ lift if first else layer.local.weight, []
            mixed = layer.lines(waves, spectrum, lift if first else None).to(pointwise)
            for index, lines in enumerate(mixed.split(size * height)):
                hidden = waves.add_lines(parts[index] @ local.T.to(pointwise), lines)
                if layer is self.layers[-1]:
                    parts[index] = self.head(hidden.view(-1, height * width, len(local)), kept)
                else:
                    parts[index] = hidden.relu_()
                    sums.append(waves.to_lines(hidden))
            if sums:
                spectrum = waves.coefficients(torch.cat(sums).to(values.dtype))
        found = torch.cat(parts)
        return found if where is not None else found.unflatten(2, (rows, columns))

"""The law of each point's conductivity given the data, and a small network that finds it."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from calderon.inverse.learned.decoder import Decoder, RegionDecoder
from calderon.inverse.linear.wiener import Encoding
from calderon.operators.polar import PolarShape

LEVEL = 0.9
NORMAL_QUANTILE = 1.6448536  # Of |z|, at `LEVEL`.
SUMMARY = 16
_WIDTH = 48
_KNOTS = 12
_PACE = 8.0  # Offsets must travel several e-folds in a hundred steps.


@dataclass(frozen=True, kw_only=True, eq=False)
class Marginals:
    """Laws of log γ on the polar grid. Fields have shape (frames, channels, angles, rings).

    Outside its regions, a point's log γ is normal about `centre`. Within one, its log |log γ| is.

    Attributes:
        centre: For a prior of regions, zero.
        spread: The standard deviation about `centre`, without the background's.
        background: The standard deviation of the log background, shape (frames,).
        odds: The log odds of lying in a region, and of that being conductive; or no channels.
        sizes: The mean in a resistive and in a conductive region, as the decoder counts it.
        size_spreads: Their standard deviations.
        blend: For each of the odds, how far its point moves with the whole body; a tangent.
        summary: What the flow is told of each frame, shape (frames, SUMMARY).
    """

    centre: Tensor
    spread: Tensor
    background: Tensor
    odds: Tensor
    sizes: Tensor
    size_spreads: Tensor
    blend: Tensor
    summary: Tensor

    @property
    def total_spread(self) -> Tensor:
        return (self.spread.square() + self.background.square()[:, None, None, None]).sqrt()

    @cached_property
    def probits(self) -> Tensor:
        """The `odds`, as the normal quantiles of their chances."""
        return -self.odds.sign() * torch.special.ndtri(F.sigmoid(-self.odds.abs().clamp(max=25)))

    def take(self, frames: slice) -> "Marginals":
        return Marginals(**{each.name: getattr(self, each.name)[frames] for each in fields(self)})

    def chances(self) -> Tensor:
        """Of being resistive and conductive."""
        inside, conductive = self.odds.split(1, 1)
        return inside.sigmoid() * torch.cat([-conductive, conductive], 1).sigmoid()

    def displaced(self, latent: Tensor) -> Tensor:
        """The quantiles at standard normal fields (frames, draws, channels, angles, rings).

        For regions they are positive inside one, positive where it is conductive, and the sizes.
        """
        if not self.odds.shape[1]:
            return self.centre[:, None] + self.spread[:, None] * latent
        scales = torch.cat([torch.ones_like(self.odds), self.size_spreads], 1)
        middles = torch.cat([self.probits, self.sizes], 1)
        return torch.addcmul(middles[:, None], scales[:, None], latent)


def log_contrasts(decoder: RegionDecoder, sizes: Tensor) -> Tensor:
    """log γ in a resistive and in a conductive region, from sizes (…, 2, angles, rings)."""
    least, greatest = sizes.new_tensor(decoder.log_bounds.T)[..., None, None]
    signs = sizes.new_tensor([-1, 1])[:, None, None]
    return signs * (sizes + (least + greatest) / 2).clamp(least, greatest).exp()


def drawn_logs(decoder: Decoder, displaced: Tensor) -> Tensor:
    """log γ (frames, draws, angles, rings) of what `Marginals.displaced` gives."""
    if not isinstance(decoder, RegionDecoder):
        return displaced[:, :, 0]
    low, high = log_contrasts(decoder, displaced[:, :, 2:]).unbind(2)
    return torch.where(displaced[:, :, 1] > 0, high, low) * (displaced[:, :, 0] > 0)


def hats(points: np.ndarray, knots: np.ndarray, period: float | None = None) -> Tensor:
    """The matrix (knots, points) of linear interpolation."""
    rows = [np.interp(points, knots, values, period=period) for values in np.eye(len(knots))]
    return torch.tensor(np.array(rows), dtype=torch.float32)


def _nested_odds(output: Tensor) -> Tensor:
    """The network's two separate odds, as those of lying in a region and of its kind."""
    low, high = output[:, :2].clamp(-40, 40).exp().split(1, 1)
    both = low * high
    inside = (low + high + 2 * both) / (1 - both).clamp(min=0.03)
    return torch.cat([inside, (high + both) / (low + both)], 1).log()


class Calibrator(nn.Module):
    """Reads a frozen network's answer and context, and says how far to trust each point.

    Its corrections are smooth, so it works on the hidden angles and a few radii.
    """

    def __init__(self, shape: PolarShape, decoder: Decoder) -> None:
        super().__init__()
        self.decoder, self._stride, grid = decoder, shape.upsampling, decoder.grid
        self._outputs = outputs = 7 if isinstance(decoder, RegionDecoder) else 1
        inputs = -(-grid.rings // 2) * decoder.channels + shape.context_channels
        self.layers = nn.ModuleList([nn.Linear(inputs, _WIDTH), nn.Linear(3 * _WIDTH, _WIDTH)])
        self.summary = nn.Linear(_WIDTH + 2, SUMMARY - 2)
        self.fields = nn.Linear(_WIDTH + 2, outputs * _KNOTS)
        self.blend = nn.Linear(_WIDTH + 2, 2 * _KNOTS) if outputs > 1 else None
        self.background = nn.Linear(SUMMARY, 1)
        self.offsets = nn.Parameter(torch.zeros(outputs, 1, grid.rings))
        for weight in *self.fields.parameters(), *self.background.parameters():
            nn.init.zeros_(weight)
        hidden = np.arange(0, grid.angles, shape.upsampling)
        radial = hats(np.arange(grid.rings), np.linspace(0, grid.rings - 1, _KNOTS))
        near = np.exp(6 * np.cos(2 * np.pi * (hidden - hidden[:, None]) / grid.angles))
        self.radial = nn.Buffer(radial, persistent=False)
        angular = hats(np.arange(grid.angles), hidden, grid.angles).T
        self.angular = nn.Buffer(angular, persistent=False)
        self.near = nn.Buffer(torch.tensor(near / near[0].sum()).float(), persistent=False)

    def forward(self, output: Tensor, encoding: Encoding) -> Marginals:
        """`output` is the network's, shape (frames, angles, rings, channels)."""
        context, amplitude, deviation = (
            torch.as_tensor(array).to(output)
            for array in (encoding.context, encoding.amplitude, encoding.deviation)
        )
        answer = output[:, :: self._stride, ::2].flatten(2).asinh() / self.decoder.channels**0.5
        context = context.expand(-1, answer.shape[1], -1)
        levels = context[..., -2:].clamp(-4, 4)
        hidden = F.silu(self.layers[0](torch.cat([answer, context], 2)))
        around = self.near @ hidden, hidden.mean(1, keepdim=True).expand_as(hidden)
        hidden = F.silu(self.layers[1](torch.cat([hidden, *around], 2)))
        hidden = torch.cat([hidden, levels], 2)
        summary = torch.cat([self.summary(hidden.detach().mean(1)).tanh() / 2, levels[:, 0]], 1)
        knots = self.fields(hidden).unflatten(2, (self._outputs, -1)).transpose(1, 2)
        pace = torch.where(torch.arange(self._outputs) < 3, _PACE, 1)[:, None, None].to(output)
        found = self.angular @ (knots @ self.radial + pace * self.offsets).clamp(-12, 6)

        output, amplitude = output.permute(0, 3, 1, 2).contiguous(), amplitude[:, None, None, None]
        background = self.background(summary)[:, 0] + (_PACE - 1) * self.background.bias
        background = (0.05 * deviation * background.clamp(max=12).exp()).clamp(1e-7, 1)
        if not isinstance(self.decoder, RegionDecoder):
            scale, none = self.decoder.scale * amplitude, output[:, :0]
            return Marginals(
                centre=output * scale,
                spread=(0.3 * scale * found.exp()).clamp(max=3),
                background=background,
                odds=none,
                sizes=none,
                size_spreads=none,
                blend=none,
                summary=summary,
            )
        spread, size_spreads, sharpness, shift = found.split([1, 2, 2, 2], 1)
        reach = output.new_tensor(np.ptp(self.decoder.log_bounds, axis=1) / 2)[:, None, None]
        assert self.blend
        blend = self.blend(hidden.detach()).unflatten(2, (2, -1)).transpose(1, 2)
        return Marginals(
            centre=torch.zeros_like(spread),
            spread=(0.003 * spread.exp()).clamp(max=0.2),
            background=background,
            odds=_nested_odds(output) * sharpness.clamp(-2, 1).exp() + shift,
            sizes=output[:, 2:].clamp(-reach, reach),
            size_spreads=0.2 * size_spreads.exp(),
            blend=self.angular @ (0.3 + 0.5 * blend @ self.radial),
            summary=summary,
        )

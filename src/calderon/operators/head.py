"""A pointwise perceptron with one output, whose wide hidden layer never leaves the cache."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from calderon.runtime.first_order import first_derivative

_TILE_VALUES = 2**17
"""Hidden values that one thread holds at a time: 512 kB, to stay in its cache."""


class _Tiled(torch.autograd.Function):
    """v·relu(W z + b), a tile of points at a time. Only which units were active is kept."""

    @staticmethod
    def forward(context: Any, z: Tensor, weight: Tensor, bias: Tensor, outer: Tensor) -> Tensor:
        # Several threads wait for each other after each tile, so theirs are larger.
        values = _TILE_VALUES * min(torch.get_num_threads(), 4) ** 3
        size = max(1, min(values // len(weight), len(z)) if z.is_cpu else len(z))
        result, tile = z.new_empty(len(z)), z.new_empty(size, len(weight))
        training = any(context.needs_input_grad)
        active = z.new_empty(len(z) * training, len(weight), dtype=torch.int8)
        transposed = weight.T.contiguous()
        for start in range(0, len(z), size):
            part = slice(start, start + size)
            points = z[part]
            hidden = torch.mm(points, transposed, out=tile[: len(points)])
            # relu(a + b) = max(a, -b) + b, which saves a pass over the tile.
            if training:
                torch.gt(hidden, -bias, out=active[part])
            torch.mv(hidden.clamp_(min=-bias), outer, out=result[part])
        context.size = size
        context.save_for_backward(z, weight, bias, outer, active)
        return result.add_(bias @ outer)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, ...]:
        sources = slope, *context.saved_tensors
        slope, z, weight, bias, outer, active = (source.detach() for source in sources)
        size, scaled = context.size, weight * outer[:, None]
        by_input, tile = torch.empty_like(z), z.new_empty(size, len(weight))
        moments, counts = weight.new_zeros(weight.shape[::-1]), torch.zeros_like(bias)
        for start in range(0, len(z), size):
            part = slice(start, start + size)
            mask = tile[: len(slope[part])].copy_(active[part])
            torch.mm(mask, scaled, out=by_input[part]).mul_(slope[part, None])
            moments.addmm_((z[part] * slope[part, None]).T, mask)
            counts.addmv_(mask.T, slope[part])
        by_outer = (moments.T * weight).sum(1) + counts * bias
        gradients = by_input, moments.T * outer[:, None], counts * outer, by_outer
        return tuple(first_derivative("The FNO", gradient, *sources) for gradient in gradients)


class Head(nn.Module):
    """Linear, ReLU, linear, at each point. With one output, it never stores the hidden values."""

    def __init__(self, channels: int, hidden_channels: int, out_channels: int = 1) -> None:
        super().__init__()
        self.inner = nn.Linear(channels, hidden_channels)
        self.outer = nn.Linear(hidden_channels, out_channels)

    def forward(self, values: Tensor, where: Tensor) -> Tensor:
        """(batch, points, channels) → (batch, out_channels, len(where)), at the indices `where`."""
        starts = torch.arange(len(values), device=where.device)[:, None] * values.shape[1]
        points = values.flatten(0, 1).index_select(0, (starts + where).flatten())
        inner, bias, outer = (
            weight.to(points.dtype) for weight in (*self.inner.parameters(), self.outer.weight)
        )
        if len(outer) > 1:
            found = F.linear(points, inner, bias).relu_() @ outer.T + self.outer.bias
            return found.view(len(values), len(where), -1).mT
        flat = _Tiled.apply(points, inner, bias, outer[0])
        return (flat + self.outer.bias).view(len(values), 1, -1)

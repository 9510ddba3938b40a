"""The chest model's network: gated perceptrons from the encoder's numbers to images."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from calderon.forward.chest import PROBES
from calderon.geometry.section import RIM, SIDE, pixel_centres

DRAWN = np.flatnonzero(np.abs(pixel_centres()) < 1 + 1.5 / SIDE)
"""The pixels that the network draws: those that overlap the disk."""

_SKIN_ORDERS = np.r_[-7:10]


@dataclass(frozen=True, kw_only=True)
class Shape:
    """The sizes of a network: of the encoder's modes, and of its own layers."""

    reference_modes: int = 48
    change_modes: int = 144
    width: int = 192
    depth: int = 5


class Anatomy(NamedTuple):
    """Of one chest or of several.

    Attributes:
        skin: x + iy, as `section.skin_of` gives it.
        height: From the belt to the body's end, in radii.
        tissues: The log conductivity on the drawn pixels, less its mean.
    """

    skin: Any
    height: Any
    tissues: Any

    def first(self) -> "Anatomy":
        """The first chest's, in NumPy."""
        return Anatomy(*(part[0].numpy(force=True) * np.float64(1) for part in self))


def _cosines(highest: int) -> Tensor:
    """Smooth images (modes, drawn pixels), the finer the fainter. No sum of them has speckle."""
    waves = np.cos(np.outer(np.arange(highest), np.pi * (np.arange(SIDE) + 0.5) / SIDE))
    orders = np.hypot(*np.indices((highest, highest))).ravel()
    modes = np.kron(waves, waves)[:, DRAWN] / (3 + orders[:, None])
    return torch.tensor(modes[orders < highest], dtype=torch.float32)


class _Picture(nn.Module):
    """A linear map to a smooth image."""

    def __init__(self, width: int, highest: int) -> None:
        super().__init__()
        self.modes: Tensor
        self.register_buffer("modes", _cosines(highest), persistent=False)
        self.weight = nn.Parameter(torch.randn(width, len(self.modes)) * 0.1 / width**0.5)

    def forward(self, state: Tensor) -> Tensor:
        if len(state) < 2 * len(self.weight):  # The cheaper order.
            return (state @ self.weight @ self.modes).float()
        return (state @ (self.weight @ self.modes)).float()


class _Gated(nn.Module):
    """x + C (silu(A x) · B x). The product lets the chest's shape act on the change."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.value = nn.Linear(width, 3 * width // 2), nn.Linear(width, 3 * width // 2)
        self.out = nn.Linear(3 * width // 2, width, bias=False)

    def forward(self, state: Tensor) -> Tensor:
        unit = _normalised(state)
        return state + self.out(functional.silu(self.gate(unit)) * self.value(unit))


def _normalised(state: Tensor) -> Tensor:
    return functional.layer_norm(state, state.shape[-1:])


class ChestNetwork(nn.Module):
    """One stack reads the chest from its reference. Another is told of it, and draws a change."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, width, narrow = shape, shape.width, 2 * shape.width // 3
        self.layers = nn.ModuleDict(
            {
                "chest": nn.Sequential(
                    nn.Linear(2 * shape.reference_modes + 2, narrow), _Gated(narrow), _Gated(narrow)
                ),
                "context": nn.Linear(narrow + shape.change_modes + PROBES, width),
                "change": nn.Linear(shape.change_modes + 2, width),
                "trunk": nn.Sequential(*(_Gated(width) for _ in range(shape.depth))),
            }
        )
        self.geometry = nn.Linear(narrow, 2 * len(_SKIN_ORDERS) + 1)
        self.tissues = _Picture(narrow, 10)
        self.value, self.gate = _Picture(width, 20), _Picture(width, 22)
        self.gain = nn.Linear(width, 1)
        self.below, self.above = _Picture(width, 12), _Picture(width, 12)
        self.margins = nn.Parameter(torch.full((2, 2), -1.0))
        waves = 1j * np.exp(2j * np.pi * np.outer(_SKIN_ORDERS, np.arange(RIM) / RIM))
        self.waves: Tensor
        both = torch.tensor(np.r_[waves, 1j * waves], dtype=torch.complex64)
        self.register_buffer("waves", both, persistent=False)

    def chest(self, reference: Tensor) -> Tensor:
        """`Reference.features` → what is known of the chest."""
        return _normalised(self.layers["chest"](reference))

    def anatomy(self, chest: Tensor) -> Anatomy:
        geometry = self.geometry(chest).float()
        circle = self.waves[np.flatnonzero(_SKIN_ORDERS == 1)[0]]
        skin = circle + 0.02 * geometry[:, 1:].to(self.waves.dtype) @ self.waves
        return Anatomy(skin, geometry[:, 0].clamp(-3, 1).exp(), self.tissues(chest))

    def context(self, chest: Tensor, context: Tensor) -> Tensor:
        """The part of the state that frames with the same `ChangeEncoder.context` share."""
        return self.layers["context"](torch.cat([chest, context.to(chest.dtype)], 1))

    def forward(self, context: Tensor, features: Tensor) -> Tensor:
        """The state from which a change's image and its error bars are drawn."""
        return _normalised(self.layers["trunk"](context + self.layers["change"](features)))

    def image(self, state: Tensor) -> Tensor:
        """The rise of log resistivity for a change of size 1. The gate keeps still parts at 0."""
        return self.value(state) * self.gate(state).sigmoid() * (2 + self.gain(state).float()).exp()

    def bounds(self, state: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        """The 5% and 95% quantiles of each pixel."""
        size = image.square().mean(1, keepdim=True).sqrt()
        # A half-open gate marks the edge of a region, which may lie on either side of the pixel.
        edge, shares = (-self.gate(state).detach()).sigmoid(), self.margins.exp()
        below, above = (
            size * functional.softplus(side(state) - 1) + image.abs() * (share[0] + share[1] * edge)
            for side, share in zip((self.below, self.above), shares, strict=True)
        )
        return image - below, image + above

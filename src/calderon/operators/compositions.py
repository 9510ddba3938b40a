"""Compositions of layers that also act pointwise, certified as a whole and mode by mode."""

import torch
from torch import Tensor

from calderon.operators.activations import TANH, Activation, leaky_relu
from calderon.operators.arguments import require_count
from calderon.operators.bounded import Integral, NeuralOperator, Pointwise
from calderon.operators.invertible import Chain, Invertible
from calderon.operators.layers import Layer, Linear, Nemytskii
from calderon.operators.spaces import Fourier, Space
from calderon.operators.tightening import Skip, Tightened


class ResidualOperator(Tightened, Chain):
    """`depth` layers Id + G, each G a neural operator scaled to a contraction.

    References:
        Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
        discretized?", Definition 10.
    """

    def __init__(
        self,
        channels: int = 1,
        n_modes: int | tuple[int, ...] = 8,
        depth: int = 3,
        *,
        space: Space | None = None,
        hidden_channels: int = 16,
        activation: Activation = TANH,
        contraction: float = 0.5,
        context_features: int = 0,
    ) -> None:
        require_count(depth=depth)
        space, widths = space or Fourier(n_modes), (channels, hidden_channels, channels)
        parts = (
            NeuralOperator(space, widths, activation, context_features=context_features)
            for _ in range(depth)
        )
        super().__init__(*(Layer(part, contraction=contraction) for part in parts))

    def _skips(self) -> list[Skip]:
        skips = []
        for layer in self.layers:
            into, out = (linear.blocks() for linear in layer.g.linears)
            skips.append(_skip(into, layer.g.activation, layer.scale() * out, residual=True))
        return skips


class GeneralizedOperator(Tightened, Chain):
    """`depth` times A ∘ σ ∘ F: a layer F = Id + T₂ G T₁, an activation σ, a linear layer A.

    σ is a leaky ReLU with slope 1/2 by default; the operator is invertible if σ is.

    References:
        Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
        discretized?", equation 5.
    """

    def __init__(
        self,
        channels: int = 1,
        n_modes: int | tuple[int, ...] = 8,
        depth: int = 2,
        *,
        space: Space | None = None,
        hidden_channels: int = 16,
        activation: Activation | None = None,
        contraction: float = 0.5,
    ) -> None:
        require_count(depth=depth)
        space = space or Fourier(n_modes)
        layers: list[Invertible] = []
        for _ in range(depth):
            before = Integral(space, channels, hidden_channels)
            after = Integral(space, hidden_channels, channels)
            layers += [
                Layer(Pointwise(TANH), before, after, contraction=contraction),
                Nemytskii(activation or leaky_relu(), space.domain),
                Linear(space, channels),
            ]
        super().__init__(*layers)

    def _skips(self) -> list[Skip]:
        skips = []
        for start in range(0, len(self.layers), 3):
            layer, nemytskii, linear = self.layers[start : start + 3]
            out, matrices = layer.scale() * layer.after.blocks(), linear.matrices()
            identity = torch.eye(matrices.shape[-1]).to(matrices).expand_as(matrices)
            skips.append(_skip(layer.before.blocks(), TANH, out, residual=True))
            skips.append(_skip(identity, nemytskii.activation, matrices, residual=False))
        return skips


def _skip(into: Tensor, activation: Activation, out: Tensor, *, residual: bool) -> Skip:
    """x ↦ out σ(into x), plus x if residual, with the middle slope of σ as a linear part."""
    middle = (activation.greatest_slope + activation.least_slope) / 2
    linear = middle * out @ into + residual * torch.eye(out.shape[1]).to(out)
    return Skip(linear.mT, into.mT, (activation.greatest_slope - middle) * out.mT)

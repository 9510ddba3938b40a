"""The lattice operator, and what its output says of the conductivity."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from calderon.inverse.learned.lattice.encoder import CONDITIONS, CONTEXT_CHANNELS, Encoded, View
from calderon.operators.lattice import LatticeOperator, LatticeShape, Observed

SPREAD_LEVEL = 0.95
"""The chance that an error lies within its spread."""
_USUAL_AMPLITUDE = 0.2  # Of objects whose contrast saturates the data.


class Belief(NamedTuple):
    """The law of log γ at each node: the water's, and there a resistive or conductive part or none.

    Attributes:
        odds: The log odds of each kind of part against none, shape (frames, 2, nodes).
        sizes: The median log |log contrast| of each kind; the same shape.
        spread: The logarithm of the spread of `sizes`, shape (frames, nodes).
        water: The median log of its conductivity over the frame's `level`, shape (frames,).
        water_spread: The logarithm of the spread of that.
    """

    odds: Any
    sizes: Any
    spread: Any
    water: Any
    water_spread: Any

    def take(self, frames: slice) -> "Belief":
        return Belief._make(field[frames] for field in self)


class LatticeNetwork(LatticeOperator):
    """The operator, with a perceptron that tells the water's change from what objects mimic.

    With `touches` it is shown what a `Pursuit` finds, in place of the linear estimates.
    """

    def __init__(self, dimension: int, width: int, depth: int, touches: bool = False) -> None:
        shape = LatticeShape(
            dimension=dimension,
            context_channels=CONTEXT_CHANNELS,
            conditions=CONDITIONS + 1,
            out_channels=5,
            hidden_channels=width,
            depth=depth,
            hints=3 * touches,
        )
        super().__init__(shape)
        self.touches = touches
        self.water = nn.ModuleList([nn.Linear(width + CONDITIONS + 5, 32), nn.Linear(32, 3)])

    def believe(self, view: View, encoded: Encoded) -> tuple[Belief, list[Tensor]]:
        """Tensors on the network's device; and the odds of the earlier stages."""
        device = self.head.weight.device
        seen, given = (
            {name: torch.as_tensor(array, device=device) for name, array in vars(arrays).items()}
            for arrays in (view, encoded)
        )
        variances = given["noise"][:, None] / seen["gains"].square()
        amplitude, shift = given["amplitude"], given["shift"]
        scale = 0.03 * amplitude + 1e-5
        conditions = torch.cat([given["conditions"], (shift / scale).asinh()[:, None] / 2], 1)
        hints = None
        if self.touches:
            found, scores = given["touches"].unbind(1)
            hints = torch.stack([(found / 3).asinh(), (found.abs() + 0.2).log(), scores / 2], 1)
        own = given["coefficients"], variances, conditions, hints
        solved = self(Observed(seen["modes"], seen["leeway"], seen["context"], *own))
        with torch.autocast(device.type, enabled=False):
            mimicked = amplitude * ((found if self.touches else solved.estimate) @ seen["lean"])
            left, whole = (shift - mimicked) / scale, shift / scale
            told = torch.stack([left, left.abs(), whole, whole.abs(), mimicked / scale], 1).asinh()
            told = torch.cat([solved.summary.detach(), given["conditions"], told], 1)
            moved, correction, spread = self.water[1](F.silu(self.water[0](told))).T
            # The water is often exactly as in the reference, which the gate lets the network say.
            water = (3 * moved).sigmoid() * scale * (left + correction)
            faintness = (amplitude / _USUAL_AMPLITUDE).clamp(max=1).log()[:, None, None]
        odds, sizes, spreads = solved.fields.split(2, 1)
        sizes, water_spread = sizes + faintness + 0.5, scale.log() + 2 * spread
        return Belief(odds, sizes, spreads[:, 0], water, water_spread), solved.guesses

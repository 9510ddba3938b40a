"""A trained ring operator, and what its output means."""

from dataclasses import asdict, dataclass
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from calderon.geometry.grids import PolarGrid
from calderon.geometry.instrument import Instrument
from calderon.inverse.calibration import Calibrated
from calderon.inverse.grid import Grid
from calderon.inverse.learned.model import Model
from calderon.inverse.learned.rings import Rings, check_serves
from calderon.inverse.learned.tank.encoder import ABSOLUTE_CHANNEL, CHANNELS, COUNTS, STATIONS
from calderon.inverse.learned.weights import restored, weights_of
from calderon.inverse.linear.wiener import Encoding
from calderon.inverse.methods import Learned
from calderon.inverse.reconstructor import Reconstructor
from calderon.operators.ring import RingOperator, RingShape
from calderon.runtime.tensors import Tensors

GRID = PolarGrid(angles=96, rings=24, radius=1.0)
SPREAD_LEVEL = 0.9
"""The chance that an error lies within its spread."""
_FOLD = 2  # Stations that the operator takes as one, which halves its cost.
_USUAL_SPREADS: Tensor = torch.tensor([-0.5, -0.5, -3.0]).view(3, 1, 1, 1)


class Belief(NamedTuple):
    """The law of log γ at each point: the water's, plus that of an object if there is one.

    Fields have shape (frames, angles, rings), or (2, …) for resistive and conductive objects.

    Attributes:
        odds: The log odds of each kind of object against water.
        sizes: The median log |log contrast| of each kind.
        water: The median log γ of the water, where the reference's is 0.
        spreads: The logarithms of the spreads of both `sizes` and of `water`, shape (3, …).
        tall: The log odds that a frame without a reference is of a tall tank, shape (frames,).
    """

    odds: Any
    sizes: Any
    water: Any
    spreads: Any
    tall: Any

    def take(self, frames: slice | np.ndarray) -> "Belief":
        return Belief._make([*(field[..., frames, :, :] for field in self[:-1]), self.tall[frames]])

    def having(self, frames: np.ndarray, others: "Belief") -> "Belief":
        """A copy with `others` for some frames."""
        copy = Belief(*map(np.copy, self))
        for field, new in zip(copy[:-1], others, strict=False):
            field[..., frames, :, :] = new
        return copy


def ring_shape(width: int, depth: int) -> RingShape:
    return RingShape(
        stations=STATIONS // _FOLD,
        context_channels=CHANNELS * _FOLD,
        out_channels=8,
        overall_channels=2,
        hidden_channels=width,
        depth=depth,
        upsampling=GRID.angles * _FOLD // STATIONS,
        rings=GRID.rings,
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class TankModel(Model):
    """One network for every ring of electrodes round a tank, flat or tall, and every protocol."""

    network: RingOperator
    architecture = "tank"
    rings = Rings(name="rings of {} to {} electrodes".format(*COUNTS), counts=COUNTS)

    def check_serves(self, instrument: Instrument | None, dimension: int = 2) -> None:
        """Refuse NtD data (None), and an instrument that the model was not made for."""
        check_serves(self.name, self.rings, instrument, dimension)

    def apply(self, encoding: Encoding, rings: slice = slice(None)) -> Belief:
        """Tensors on the network's device, for the chosen `rings` of the grid."""
        context, amplitude, level = (
            torch.as_tensor(array, dtype=torch.float32, device=self.network.head.device)
            for array in (encoding.context, encoding.amplitude, np.log(encoding.background))
        )
        shape = self.network.shape
        fields, overall = self.network(context.reshape(len(context), shape.stations, -1), rings)
        odds, sizes, water, spreads = fields.float().split([2, 2, 1, 3])
        moved, tall = overall.float().T
        water = level[:, None, None] + amplitude.clamp(max=1)[:, None, None] * water[0]
        # The water is often exactly as in a reference, which the gate lets the network say.
        gate = torch.maximum((2 * moved).sigmoid(), context[:, 0, ABSOLUTE_CHANNEL])
        water = water * gate[:, None, None]
        return Belief(2 * odds - 2, sizes / 2, water, spreads + _USUAL_SPREADS.to(spreads), tall)

    def predict(self, encoding: Encoding) -> Belief:
        """Arrays, on the whole grid."""
        with torch.inference_mode():
            return Belief(*(field.cpu().numpy() for field in self.apply(encoding)))

    def prepare(self, method: Learned, calibrated: Calibrated, grid: Grid) -> Reconstructor:
        home = "calderon.inverse.learned.tank.reconstructor:TankReconstructor"
        return resolve_name(home)(self, method, calibrated, grid)

    def stored(self) -> tuple[dict[str, Any], Tensors]:
        shape = asdict(self.network.shape)
        halves = {name: w.astype(np.float16) for name, w in weights_of(self.network).items()}
        return {"width": shape["hidden_channels"], "depth": shape["depth"]}, halves

    @classmethod
    def restore(cls, description: dict[str, Any], tensors: Tensors) -> "TankModel":
        width, depth = description["width"], description["depth"]
        # Checked first, so that a damaged description cannot ask for much memory.
        if tensors[f"layers.{depth - 1}.mix.weight"].shape != (width, width):
            raise ValueError("the arrays do not match the description")
        return cls(network=restored(lambda: RingOperator(ring_shape(width, depth)), tensors))

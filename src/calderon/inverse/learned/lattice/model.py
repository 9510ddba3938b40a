"""A trained lattice operator, and its file."""

from dataclasses import asdict, dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np

from calderon.geometry.instrument import Instrument
from calderon.inverse.calibration import Calibrated
from calderon.inverse.grid import Grid
from calderon.inverse.learned.lattice.network import LatticeNetwork
from calderon.inverse.learned.lattice.served import Served
from calderon.inverse.learned.model import Model
from calderon.inverse.learned.weights import restored, weights_of
from calderon.inverse.methods import Learned
from calderon.inverse.reconstructor import Reconstructor
from calderon.runtime.errors import InputError
from calderon.runtime.tensors import Tensors


@dataclass(frozen=True, kw_only=True, eq=False)
class LatticeModel(Model):
    """One network for any mesh of its body, any protocol and any number of pixels."""

    network: LatticeNetwork
    served: Served
    architecture = "lattice"

    def check_serves(self, instrument: Instrument | None, dimension: int = 2) -> None:
        """Refuse NtD data (None), and an instrument that the model was not made for."""
        if not (instrument and self.served.include(instrument)):
            name = instrument and instrument.name
            given = f"of {name}, whose body or electrodes differ" if name else "NtD matrices"
            raise InputError(
                f"The model {self.name} was made for {self.served.name}, but the data are {given}. "
                "Leave out the model, or train one for this data."
            )

    def prepare(self, method: Learned, calibrated: Calibrated, grid: Grid) -> Reconstructor:
        self.check_serves(calibrated.instrument)
        home = "calderon.inverse.learned.lattice.reconstructor:LatticeReconstructor"
        return resolve_name(home)(self, method, calibrated, grid)

    def stored(self) -> tuple[dict[str, Any], Tensors]:
        shape = self.network.shape
        sizes = {"dimension": shape.dimension, "width": shape.hidden_channels, "depth": shape.depth}
        halves = {name: w.astype(np.float16) for name, w in weights_of(self.network).items()}
        return sizes | {"touches": self.network.touches, "served": asdict(self.served)}, halves

    @classmethod
    def restore(cls, description: dict[str, Any], tensors: Tensors) -> "LatticeModel":
        dimension, width, depth = (description[key] for key in ("dimension", "width", "depth"))
        # Checked first, so that a damaged description cannot ask for much memory.
        kernel = tensors[f"layers.{depth - 1}.kernel.weight"]
        if dimension not in (2, 3) or kernel.shape != (width // 2, 3**dimension * (width // 2)):
            raise ValueError("the arrays do not match the description")
        touches = description.get("touches") is True
        network = restored(lambda: LatticeNetwork(dimension, width, depth, touches), tensors)
        return cls(network=network, served=Served(**description["served"]))

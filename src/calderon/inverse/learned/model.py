"""What trained models of every architecture have in common, and the one file that holds them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from calderon.inverse.calibration import Calibrated
from calderon.inverse.grid import Grid
from calderon.inverse.methods import Learned
from calderon.inverse.reconstructor import FunctionReconstructor, Reconstructor
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike
from calderon.runtime.table import Table
from calderon.runtime.tensors import Tensors, read_tensors, write_tensors

FORMAT_VERSION = 2
"""The newest that is read. A file says 1 unless its model's description asks for more."""

STORED: Table[type["Model"]] = Table(
    "architecture",
    {
        "polar": "calderon.inverse.learned.polar:PolarModel",
        "tank": "calderon.inverse.learned.tank.model:TankModel",
        "fno": "calderon.inverse.learned.fno:FnoModel",
        **dict.fromkeys(("spherical", "ball-fno"), "calderon.inverse.learned.ball.model:BallModel"),
        "chest": "calderon.inverse.learned.chest.model:ChestModel",
        "lattice": "calderon.inverse.learned.lattice.model:LatticeModel",
        "network": "calderon.inverse.learned.network:NetworkModel",
    },
)
"""The class that restores each architecture. A subclass of `Model` enters its own."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """A trained map from data to images.

    A subclass names its `architecture`, and gives `stored`, `restore`, and either `__call__` or
    `prepare`.

    Attributes:
        name: What results call it.
        training: How it was made, for the record.
    """

    name: str = "trained"
    training: dict[str, Any] = field(default_factory=dict)
    architecture: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "architecture" in vars(cls):
            STORED[cls.architecture] = cls

    def method(self, **options: Any) -> Learned:
        """The method that images with this model."""
        return Learned(model=self, **options)

    def prepare(self, method: Learned, calibrated: Calibrated, grid: Grid) -> Reconstructor:
        """As `Method.prepare`. By default the model itself is the function of the frames."""
        self.refuse_samples(method)

        def complete(frames: Any) -> Any:
            return self(calibrated.filled(frames))  # type: ignore[operator]

        return FunctionReconstructor(complete, self.name, calibrated, grid, check=method.check)

    def refuse_samples(self, method: Learned) -> None:
        if method.samples:
            raise InputError(f"The model {self.name} makes no posterior samples. Leave them out.")

    def stored(self) -> tuple[dict[str, Any], Tensors]:
        """What its file holds: a description of JSON values, and arrays."""
        raise InputError(f"{self.name} is code, which no model file holds. Save it yourself.")

    @classmethod
    def restore(cls, description: dict[str, Any], tensors: Tensors) -> "Model":
        """The model that gave these as `stored`."""
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        """Write a safetensors file whose metadata describes the whole model."""
        description, tensors = self.stored()
        stamp = {"format_version": 1, "architecture": self.architecture}
        write_tensors(path, {**stamp, **description, "training": self.training}, tensors)


def read_model(path: PathLike, network: Any = None) -> Model:
    """Read a model file. It holds arrays and JSON only, so no code is run.

    Args:
        network: The user's module, for the weights of a file that holds no architecture.
    """
    damaged = (
        f"{path} is not a whole calderon model. Copy it again, or make one with `calderon train`."
    )
    with read_tensors(path, FORMAT_VERSION, damaged) as (description, tensors):
        if (architecture := description["architecture"]) not in STORED:
            raise InputError(
                f"{path} has the architecture {architecture!r}. Import the code that defines it."
            )
        if network is not None and architecture != "network":
            raise InputError(f"{path} holds its own network. Leave yours out.")
        model = STORED[architecture].restore(description | {"network": network}, tensors)
        return replace(model, name=Path(path).stem, training=description["training"])

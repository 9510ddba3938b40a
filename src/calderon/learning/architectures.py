"""The architectures and their options. A new one is a subclass and a line in `ARCHITECTURES`."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar

import calderon
from calderon.runtime.errors import InputError
from calderon.runtime.options import option
from calderon.runtime.table import Table

MAX_BODIES = 10_000_000
"""Each takes 24 kB: of memory for up to about 65,000, and of disk for more."""
_MOST_ELONGATION = 2.7  # That of a rectangle of 2.5 to 1.


def setting(name: str, given: int | None, default: float, least: int, most: int) -> int:
    """An option's value, or its default; values out of range are refused."""
    if given is not None and not least <= given <= most:
        raise InputError(f"Cannot train with {name} {given}. Ask for {least} to {most:,}.")
    return int(default) if given is None else given


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """A kind of model with its way of training: a frozen value whose fields are its options."""

    count: int | None = option(None, "Bodies to train on. By default, as many as suit the budget.")

    homes: ClassVar[dict[int, str]]
    """Of calderon's own architectures: what trains them in each dimension, as 'module:object'."""

    def fit(self, bodies: "calderon.Bodies", budget: "calderon.Budget") -> "calderon.Model":
        """Train a model on some of the bodies, within the budget."""
        return resolve_name(self.homes[bodies.dimension])(self, bodies, budget)


@dataclass(frozen=True, kw_only=True)
class Batched(Architecture):
    """One that is trained by gradient steps."""

    batch: int | None = option(None, "Bodies in a step.")
    noise: float | None = option(
        None,
        "One level to train at. By default all levels; 0.03 for the FNO; and for your own network "
        "0.01, or 0.001 with an instrument.",
    )
    modes: int | None = option(
        None, "The angular frequencies of an operator, up to 32; or of your own network's matrices."
    )


@dataclass(frozen=True, kw_only=True)
class Operator(Batched):
    """A neural operator whose size suits the budget by default."""

    width: int | None = option(None, "Channels of the operator.")
    depth: int | None = option(None, "Layers of the operator.")


@dataclass(frozen=True, kw_only=True)
class Polar(Operator):
    """The polar operator on a linear estimate; in the ball, the spherical one."""

    any_ring: bool = option(
        False,
        "Train for every usual protocol and electrode width, on rings with as many electrodes as "
        "the instrument or down to half as many.",
    )
    directed: bool = option(
        False,
        "Do not turn or mirror the bodies, so that the model learns which way they lie, as a "
        "sediment lies at the bottom of a pipe.",
    )
    homes: ClassVar = {
        2: "calderon.learning.polar_training:train",
        3: "calderon.learning.ball_training:train",
    }


@dataclass(frozen=True, kw_only=True)
class General(Architecture):
    """One whose trained models can be trained further."""

    start: Any = option(
        None,
        "A tank, chest, lattice or fno model to train further at half the rate: its name or file.",
    )
    bfloat16: bool = option(
        False, "Train in half precision: twice as fast where the processor has it."
    )


@dataclass(frozen=True, kw_only=True)
class Fno(Operator, General):
    """The EIT paper's FNO with its recipe; in the ball, its generalized FNO."""

    epochs: int | None = option(None, "A budget in passes over the bodies, for the FNO.")
    pixels: int | None = option(None, "The resolution that the FNO trains at; 128 by default.")
    quick: bool = option(
        False, "Train the FNO by a recipe that takes minutes on a CPU, in place of the paper's."
    )
    homes: ClassVar = {
        2: "calderon.learning.fno_training:train",
        3: "calderon.learning.ball_training:train",
    }


@dataclass(frozen=True, kw_only=True)
class Chest(General):
    """The model of chests under any usual belt, which draws solid bodies of its own."""

    own_prior: ClassVar = "solid chests"
    homes: ClassVar = {2: "calderon.learning.chest.training:train"}


@dataclass(frozen=True, kw_only=True)
class Tank(General):
    """The ring operator, for tanks with any ring of 8 to 32 electrodes."""

    batch: int | None = option(None, "Bodies in a step.")
    width: int | None = option(None, "Channels of the operator.")
    depth: int | None = option(None, "Layers of the operator.")
    homes: ClassVar = dict.fromkeys((2, 3), "calderon.learning.tanks.training:train")


@dataclass(frozen=True, kw_only=True)
class Lattice(Tank):
    """The operator for any body; without an instrument, for cylinders of two to four rings."""

    homes: ClassVar = dict.fromkeys((2, 3), "calderon.learning.lattice.training:train")


@dataclass(frozen=True, kw_only=True)
class Network(Batched):
    """A user's torch module, from frames to conductivities."""

    network: Any = option(None, "A torch module of your own, which is trained in place.")
    rate: float = option(2e-3, "The greatest learning rate of your own network.")
    homes: ClassVar = dict.fromkeys((2, 3), "calderon.learning.network_training:train")


def usual_architecture(instrument: "calderon.Instrument | None") -> str:
    """The polar one where a conformal map carries the body onto the disk without crowding it."""
    if instrument is None or instrument.body is None:
        return "polar"
    outline = instrument.body.outline
    return "polar" if outline and outline.elongation < _MOST_ELONGATION else "lattice"


ARCHITECTURES: Table[Any] = Table(
    "architecture",
    {
        "polar": Polar,
        "tank": Tank,
        "chest": Chest,
        "lattice": Lattice,
        "fno": Fno,
        "network": Network,
    },
)

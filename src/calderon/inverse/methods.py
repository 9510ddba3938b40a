"""The methods and their options. A new one is a subclass of `Method` and a line in `METHODS`."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar

import calderon
from calderon.runtime.options import option
from calderon.runtime.table import Table


@dataclass(frozen=True, kw_only=True)
class Method:
    """A way to turn measurements into images: a frozen value whose fields are its options."""

    check: bool = option(True, "Whether to simulate each image's data and report its misfit.")
    seed: int = option(0, "The random seed of the posterior draws.")
    device: str | None = option(
        None, "Where networks run: cpu or cuda. By default a GPU, if there is one, from 256 frames."
    )

    home: ClassVar[str]
    """Of calderon's own methods: what prepares them, as 'module:object'."""

    def prepare(self, calibrated: "calderon.Calibrated", grid: "calderon.Grid") -> Any:
        """Do once what all frames share, and return a function from frames to their images.

        That function is given batches of NtD matrices, or of voltages in V with NaN for those
        that are missing. It returns conductivities (frames, *grid.shape), or an `Image`.
        """
        return resolve_name(self.home)(self, calibrated, grid)


@dataclass(frozen=True, kw_only=True)
class _WithModel(Method):
    model: Any = option(
        None,
        "A shipped model's name or a file; in Python also a `Model`, a torch module or any "
        "function from frames to images. By default, the shipped model that suits the data. "
        "Iterated methods start from its image, and the extension takes a prior or a dataset.",
    )


@dataclass(frozen=True, kw_only=True)
class Learned(_WithModel):
    """A neural operator, with error bars."""

    samples: int = option(0, "How many posterior draws to make: other images that fit each frame.")
    home = "calderon.inverse.policy:learned"


@dataclass(frozen=True, kw_only=True)
class Default(Learned):
    """`Learned` where a model serves the data, and otherwise a classical method."""

    home = "calderon.inverse.policy:default"


@dataclass(frozen=True, kw_only=True)
class Classical(Method):
    """Regularised least squares on a mesh."""

    regularisation: float = option(
        1.0, "A factor on the weight that a classical method takes from the data; more is smoother."
    )
    iterations: int | None = option(
        None, "The most steps of gauss-newton or tv. By default they run until they settle."
    )
    cells: int | None = option(
        None, "About how many cells a classical method's mesh has. By default the body's own."
    )
    background: Any = option(
        None, "For classical methods, an image of the reference body, if it is not homogeneous."
    )
    home = "calderon.inverse.classical.reconstructor:ClassicalReconstructor"
    name: ClassVar[str]


@dataclass(frozen=True, kw_only=True)
class OneStep(Classical):
    """The first step of `GaussNewton`: one matrix for all frames."""

    name = "one-step"


@dataclass(frozen=True, kw_only=True)
class Greit(Classical):
    """The matrix that best turns small targets into even blurs (Adler et al., 2009)."""

    noise_figure: float = option(
        0.5, "For greit, the data's signal-to-noise ratio over the image's; more is sharper."
    )
    home = "calderon.inverse.classical.greit:GreitReconstructor"
    name = "greit"


@dataclass(frozen=True, kw_only=True)
class GaussNewton(Classical, _WithModel):
    """The likeliest image under a smooth Gaussian prior."""

    start: Any = option(
        None, "The first image of gauss-newton or tv: one for all frames, or one for each."
    )
    name = "gauss-newton"


@dataclass(frozen=True, kw_only=True)
class TotalVariation(GaussNewton):
    """The same with a penalty ∫|∇ log γ|, which keeps edges."""

    name = "tv"


@dataclass(frozen=True, kw_only=True)
class Dbar(Method):
    """The regularized D-bar method (Knudsen, Lassas, Mueller and Siltanen, 2009)."""

    radius: float | None = option(
        None, "Where D-bar cuts off the scattering transform. By default, where noise takes over."
    )
    home = "calderon.inverse.dbar.reconstructor:prepare"


@dataclass(frozen=True, kw_only=True)
class Extension(_WithModel):
    """The EIT paper's extension of sampled pairs of a body and its data."""

    home = "calderon.inverse.extension.reconstructor:prepare"


METHODS: Table[Any] = Table(
    "method",
    {
        "learned": Learned,
        "gauss-newton": GaussNewton,
        "one-step": OneStep,
        "tv": TotalVariation,
        "greit": Greit,
        "dbar": Dbar,
        "extension": Extension,
    },
)

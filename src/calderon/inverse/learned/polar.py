"""A trained polar operator, with all that is needed to use it."""

from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch

from calderon.geometry.grids import PolarGrid
from calderon.geometry.instrument import Instrument
from calderon.inverse.calibration import Calibrated
from calderon.inverse.grid import Grid
from calderon.inverse.learned.decoder import Decoder, RegionDecoder, SmoothDecoder
from calderon.inverse.learned.model import Model
from calderon.inverse.learned.novelty import NoveltyDetector
from calderon.inverse.learned.rings import Rings, check_serves
from calderon.inverse.learned.uncertainty import Uncertainty
from calderon.inverse.learned.unseen import WithUnseen
from calderon.inverse.learned.weights import restored, weights_of
from calderon.inverse.linear.priors import LinearPrior
from calderon.inverse.linear.spectrum import ENTRIES, MODES
from calderon.inverse.linear.wiener import Encoding
from calderon.inverse.methods import Learned
from calderon.inverse.reconstructor import Reconstructor
from calderon.operators.polar import PolarOperator, PolarShape
from calderon.runtime.errors import InputError
from calderon.runtime.tensors import Tensors

_UNCERTAINTY, _NOVELTY = "uncertainty.", "watch."  # Prefixes of arrays in its file.
_WITH_TOTALS = 2  # The format version of error bars that have a flow of totals.
_IN_FILES = {"is_chest": "living"}


def _mirrored(functions: np.ndarray) -> np.ndarray:
    """About the x axis, for shape (frames, angles, …)."""
    return functions[:, -np.arange(functions.shape[1])]


@dataclass(frozen=True, kw_only=True, eq=False)
class PolarModel(Model):
    """A network with all that is needed to use it.

    Attributes:
        basis: The directions of its prior, from `fit_basis`.
        rings: The instruments it serves; None if it takes NtD matrices.
        uncertainty: Its error bars; None in files from before they were made.
        novelty: What tells data from outside its prior; likewise.
        mirrors: Whether it also images the mirrored data, and takes the mean. The network alone
            errs differently on the two.
    """

    network: PolarOperator
    basis: np.ndarray
    decoder: Decoder
    rings: Rings | None = None
    uncertainty: Uncertainty | None = None
    novelty: NoveltyDetector | None = None
    mirrors: bool = False
    architecture = "polar"

    @cached_property
    def prior(self) -> LinearPrior:
        least_noise = 0.9 * float(self.training.get("noise", 0))  # If it knows one level alone.
        return LinearPrior(self.basis, self.network.shape.n_modes, least_noise)

    def check_serves(self, instrument: Instrument | None, dimension: int = 2) -> None:
        """Refuse an instrument, or (None) NtD data, that the model was not made for."""
        check_serves(self.name, self.rings, instrument, dimension)

    def prepare(self, method: Learned, calibrated: Calibrated, grid: Grid) -> Reconstructor:
        if not calibrated.arcs:
            self.check_serves(calibrated.instrument, grid.dimension)
        elif self.rings is None or self.rings.body:
            raise InputError(
                f"The model {self.name} does not take a part of the disk's boundary. Leave it out, "
                "or train one with `--instrument adjacent32`, which learns of missing electrodes."
            )
        home = "calderon.inverse.learned.reconstructor:PolarReconstructor"
        made = resolve_name(home)([self], method, calibrated, grid)
        return WithUnseen(made, calibrated.arcs) if calibrated.arcs and self.uncertainty else made

    def apply(self, spectrum: np.ndarray, context: np.ndarray) -> torch.Tensor:
        """The network's output, on its own device."""
        device, n_modes = self.network.synthesis.device, self.network.shape.n_modes
        inputs = spectrum[:, :, :n_modes], context
        return self.network(
            *(torch.as_tensor(x, dtype=torch.float32, device=device) for x in inputs)
        )

    def predict(self, encoding: Encoding) -> np.ndarray:
        """The fields on the polar grid that `decoder` turns into images."""
        spectrum, context, count = encoding.spectrum, encoding.context, len(encoding.context)
        if self.mirrors:
            conjugate = spectrum * np.array([1, -1], np.float32)[:, None, None]
            spectrum, context = np.r_[spectrum, conjugate], np.r_[context, _mirrored(context)]
        with torch.inference_mode():
            fields = self.apply(spectrum, context).cpu().numpy()
        return (fields[:count] + _mirrored(fields[count:])) / 2 if self.mirrors else fields

    def stored(self) -> tuple[dict[str, Any], Tensors]:
        rings = self.rings and asdict(self.rings)
        shape = asdict(self.network.shape)
        if not shape["directed"]:  # Every reader of this format version can then open the file.
            del shape["directed"]
        description: dict[str, Any] = {
            "shape": shape,
            "decoder": "smooth" if isinstance(self.decoder, SmoothDecoder) else "regions",
            "decoder_settings": asdict(self.decoder),
            "rings": rings and {_IN_FILES.get(key, key): rings[key] for key in rings},
            "mirrors": self.mirrors,
        }
        tensors = weights_of(self.network) | {"basis": self.basis}
        if self.uncertainty:
            tensors |= weights_of(self.uncertainty, _UNCERTAINTY)
            if self.uncertainty.totals:
                description["format_version"] = _WITH_TOTALS
        if self.novelty:
            tensors |= {_NOVELTY + name: array for name, array in vars(self.novelty).items()}
        return description, tensors

    @classmethod
    def restore(cls, description: dict[str, Any], tensors: Tensors) -> "PolarModel":
        shape, settings = PolarShape(**description["shape"]), description["decoder_settings"]
        kind: Any = {"smooth": SmoothDecoder, "regions": RegionDecoder}[description["decoder"]]
        basis, grid = tensors.pop("basis"), PolarGrid(**settings["grid"])
        head = shape.upsampling * shape.rings * shape.out_channels, shape.hidden_channels
        if (  # Checked first, so that a damaged description cannot ask for much memory.
            basis.shape != (MODES, ENTRIES, shape.in_channels)
            or tensors["head.weight"].shape != head
            or tensors["context.weight"].shape[1] != shape.context_channels
            or len(tensors[f"layers.{shape.depth - 1}.even"]) != shape.n_modes
            or (grid.angles, grid.rings) != (2 * shape.n_modes * shape.upsampling, shape.rings)
            or shape.out_channels != kind.channels
        ):
            raise ValueError("the arrays do not match the description")
        decoder = kind(**settings | {"grid": grid})
        added, traits = (
            {
                key.removeprefix(part): tensors.pop(key)
                for key in list(tensors)
                if key.startswith(part)
            }
            for part in (_UNCERTAINTY, _NOVELTY)
        )
        if rings := description["rings"]:
            rings = Rings(is_chest=rings.pop(_IN_FILES["is_chest"], False), **rings)
        totals = description["format_version"] >= _WITH_TOTALS
        error_bars = partial(Uncertainty, shape, decoder, totals=totals)
        return cls(
            network=restored(lambda: PolarOperator(shape), tensors),
            basis=basis,
            decoder=decoder,
            rings=rings,
            uncertainty=restored(error_bars, added) if added else None,
            novelty=NoveltyDetector(**traits) if traits else None,
            mirrors=bool(description.get("mirrors")),
        )

"""The EIT paper's trained FNO, which reads the NtD kernel as if it were a picture."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from scipy.ndimage import map_coordinates

from calderon.geometry.fourier import kernel_from_ntd, truncate, unit_ntd
from calderon.geometry.grids import in_disk
from calderon.inverse.calibration import Calibrated
from calderon.inverse.grid import Grid
from calderon.inverse.learned.model import Model
from calderon.inverse.learned.weights import placed, restored, weights_of
from calderon.inverse.linear.ntd_estimate import Frame, FrameReconstructor
from calderon.inverse.linear.spectrum import MODES
from calderon.inverse.methods import Learned
from calderon.inverse.reconstructor import Reconstructor
from calderon.operators.fno import FNO, FnoShape
from calderon.runtime.tensors import Tensors

_BACKGROUND_ERROR = 0.003


@dataclass(frozen=True, kw_only=True, eq=False)
class FnoModel(Model):
    """An FNO with the standardisation of its input. It runs at any resolution.

    Attributes:
        mean: Of R(γ) - R(1) over the training set.
        spread: The pointwise standard deviation of the training kernels, on the training grid.
        least: The lowest conductivity in the training set, below which images are clipped.
        ranges: Rows of conductivity: where each class of drawn values ends, and the 5% and 95%
            quantiles of the truth in it. None if no bodies were held out.
    """

    network: FNO
    mean: np.ndarray
    spread: np.ndarray
    least: float
    ranges: np.ndarray | None = None
    architecture = "fno"

    def kernels(self, changes: np.ndarray, pixels: int) -> np.ndarray:
        """The standardised kernels of matrices R(γ) - R(1), on a grid of `pixels` angles."""
        spread = self.spread
        if pixels != len(spread):
            places = np.indices((pixels, pixels)) * len(spread) / pixels
            spread = map_coordinates(spread, places, order=1, mode="grid-wrap")
        centred = changes - truncate(self.mean, changes.shape[-1] // 2)
        return kernel_from_ntd(centred.astype(np.float32), pixels) / spread

    def apply(self, changes: np.ndarray, pixels: int) -> torch.Tensor:
        """Conductivity at the pixels in the disk, shape (frames, pixels in the disk)."""
        device = self.network.lift.weight.device
        where = torch.as_tensor(np.flatnonzero(in_disk((pixels, pixels))), device=device)
        return self.network(torch.as_tensor(self.kernels(changes, pixels), device=device), where)

    def images(self, changes: np.ndarray, pixels: int) -> np.ndarray:
        """Conductivities (frames, pixels, pixels) on a background of 1."""
        step = -(-2 * self.network.shape.n_modes // (pixels - 1))  # Few pixels hold few modes.
        fine = (pixels - 1) * step + 1
        images = np.ones((len(changes), fine, fine), np.float32)
        with torch.inference_mode():
            values = self.apply(changes, fine).clamp_(min=self.least).cpu().numpy()
        images[:, in_disk((fine, fine))] = values
        return np.ascontiguousarray(images[:, ::step, ::step])

    def prepare(self, method: Learned, calibrated: Calibrated, grid: Grid) -> Reconstructor:
        self.refuse_samples(method)
        model = placed(self, method.device, len(calibrated.data))
        return FnoReconstructor(calibrated, model, pixels=grid.pixels, check=method.check)

    def stored(self) -> tuple[dict[str, Any], Tensors]:
        description = {"shape": asdict(self.network.shape), "least": self.least}
        arrays = {"mean": self.mean, "spread": self.spread}
        arrays |= {} if self.ranges is None else {"ranges": self.ranges}
        return description, weights_of(self.network) | arrays

    @classmethod
    def restore(cls, description: dict[str, Any], tensors: Tensors) -> "FnoModel":
        shape, least = FnoShape(**description["shape"]), float(description["least"])
        mean, spread = tensors.pop("mean"), tensors.pop("spread")
        ranges = tensors.pop("ranges").reshape(3, -1) if "ranges" in tensors else None
        width, modes = shape.hidden_channels, shape.n_modes
        spectra = {tensors[f"layers.{layer}.spectral"].shape for layer in range(shape.depth)}
        if (
            spectra != {(2 * modes, modes, width, width, 2)}
            or tensors["head.inner.weight"].shape != (shape.head_channels, width)
            or mean.shape != (2 * MODES, 2 * MODES)
            or spread.shape != (len(spread),) * 2
            or not min(least, spread.min(), shape.depth) > 0
        ):
            raise ValueError("the arrays do not match the description")
        return cls(
            network=restored(lambda: FNO(shape), tensors),
            mean=mean,
            spread=spread,
            least=least,
            ranges=ranges,
        )


@dataclass(frozen=True, eq=False)
class _Drawn:
    """An image that exists on one grid only."""

    conductivity: np.ndarray

    def image(self, pixels: int) -> np.ndarray:
        return self.conductivity


class FnoReconstructor(FrameReconstructor):
    """Images each frame's matrix, once its background has been divided out."""

    def __init__(self, data: Calibrated, model: FnoModel, *, pixels: int, check: bool) -> None:
        self.name, self._model = model.name, model
        super().__init__(data, pixels=pixels, check=check)

    def _changes(self, frames: np.ndarray) -> np.ndarray:
        """A mesh's error stays in, as it did in the paper's training."""
        if self.calibrated.instrument:
            return super()._changes(frames)
        return self.calibrated.level * self.calibrated.referenced(frames)

    def picture(self, frame: Frame) -> Any:
        changes = frame.ntd - unit_ntd(len(frame.ntd) // 2)
        return _Drawn(self._model.images(changes[None], self._pixels)[0])

    def error_bars(self, conductivity: np.ndarray) -> dict[str, np.ndarray]:
        if self._model.ranges is None:
            return {}
        (ends, low, high), background = self._model.ranges, conductivity[:, :1, :1]
        classes = np.searchsorted(ends[:-1], conductivity / background)
        bars = {
            "lower": np.minimum(conductivity, (1 - _BACKGROUND_ERROR) * low[classes] * background),
            "upper": np.maximum(conductivity, (1 + _BACKGROUND_ERROR) * high[classes] * background),
        }
        inside = in_disk(conductivity.shape[1:])
        return {name: np.where(inside, end, conductivity) for name, end in bars.items()}

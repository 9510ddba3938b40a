"""A model's error bars, as images: intervals, class probabilities and posterior draws."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from calderon.data.labels import label_threshold
from calderon.geometry.grids import to_pixels
from calderon.inverse.learned.decoder import Decoder, RegionDecoder
from calderon.inverse.learned.flow import FieldFlow
from calderon.inverse.learned.marginals import LEVEL, NORMAL_QUANTILE, Calibrator, Marginals
from calderon.inverse.learned.moments import TotalsFlow
from calderon.operators.polar import PolarShape

_TAIL = (1 - LEVEL) / 2
_CERTAIN = 20.0  # Log odds.
_LEAST_ROOM, _MOST_ROOM = 0.002, 0.03  # Other solvers' backgrounds differ by up to the first.
_PROBIT = 0.5586  # Normal quantiles over logistic ones: exact at the tail's, and far quicker.


def _logit(chance: Tensor) -> Tensor:
    return (chance / (1 - chance)).log_()


class Uncertainty(nn.Module):
    """What is fitted on top of a frozen network, to bodies that it has not seen.

    Args:
        totals: Whether it has a flow of totals. Training leaves that to `calibrate`.
    """

    def __init__(
        self,
        shape: PolarShape,
        decoder: Decoder,
        profiles: Tensor | None = None,
        *,
        totals: bool = False,
    ) -> None:
        super().__init__()
        self.calibrator = Calibrator(shape, decoder)
        self.segments = isinstance(decoder, RegionDecoder)
        self.flow = FieldFlow(decoder.grid, 6 if self.segments else 1, profiles)
        self.totals = TotalsFlow() if totals else None
        if isinstance(decoder, RegionDecoder):
            decoder = replace(decoder, softness=0.0)
        self._decoder = decoder

    def _pixels(self, field: Tensor, pixels: int, beyond: np.ndarray | float) -> np.ndarray:
        """A field (frames, 1, angles, rings) as images that are `beyond` outside the grid."""
        images = to_pixels(self._decoder.grid, pixels)(field[:, 0].numpy() - beyond)
        images += beyond
        return images

    def _paint(self, fields: Tensor, background: np.ndarray, pixels: int) -> np.ndarray:
        """Fields (frames, channels, angles, rings), as the network would give them."""
        unit = np.ones(len(fields), np.float32)
        return self._decoder(fields.permute(0, 2, 3, 1).numpy(), unit, background, pixels)[0]

    def _quantile(self, marginals: Marginals, upper: bool) -> Tensor:
        """The fields whose image is the lower or the upper end of the interval."""
        chances = marginals.chances().clamp_(1e-9, 1 - 1e-6)
        fields = chances.new_empty(len(chances), 2, 2, *chances.shape[2:])
        # The kind met first counts from a small chance, and the other only if all but sure.
        # The interval is the shortest: one may use what the other leaves of the 10%.
        for kind, sign in (int(upper), 1), (int(not upper), -1):
            chance, spare = chances[:, kind], 2 * _TAIL - chances[:, 1 - kind].clamp(max=_TAIL)
            fields[:, 0, kind] = _logit(chance).sub_(_logit(spare), alpha=sign)
            tail = (_TAIL if sign > 0 else chance - (1 - _TAIL)) / chance
            reach = _logit(tail.clamp_(0.01, 0.5)).mul_(marginals.size_spreads[:, kind])
            fields[:, 1, kind] = marginals.sizes[:, kind].sub(reach, alpha=sign * _PROBIT)
        return fields.flatten(1, 2)

    def bound(
        self, marginals: Marginals, background: np.ndarray, pixels: int, *, upper: bool
    ) -> np.ndarray:
        """One end of each pixel's interval."""
        sign = 1 if upper else -1

        def margin(spread: Tensor) -> Tensor:
            usual = NORMAL_QUANTILE * spread
            if not self.segments:
                return sign * usual
            # A wrong background misses every pixel, so it gets more room where that costs little.
            return sign * (usual + usual.clamp(_LEAST_ROOM, _MOST_ROOM))

        beyond = margin(marginals.background).numpy()[:, None, None]
        end = self._pixels(marginals.centre + margin(marginals.total_spread), pixels, beyond)
        np.exp(end, out=end)
        level = background.astype(np.float32)
        if self.segments:
            end *= self._paint(self._quantile(marginals, upper), level, pixels)
        else:
            end *= level[:, None, None]
        return end

    def probabilities(self, marginals: Marginals, pixels: int) -> np.ndarray:
        """Of each label, shape (frames, 3, pixels, pixels)."""
        if self.segments:
            odds = marginals.odds.clamp(-_CERTAIN, _CERTAIN).split(1, 1)
            inside, conductive = (
                torch.from_numpy(self._pixels(field, pixels, -_CERTAIN)).sigmoid_()
                for field in odds
            )
            high = inside * conductive
            return torch.stack([1 - inside, inside - high, high], 1).numpy()
        peaks = (marginals.centre.abs() + marginals.spread).amax((1, 2, 3), keepdim=True)
        threshold = torch.from_numpy(label_threshold(peaks.numpy()))
        below, above = (
            self._pixels(torch.special.ndtr((side - threshold) / marginals.spread), pixels, 0.0)
            for side in (-marginals.centre, marginals.centre)
        )
        return np.stack([(1 - below - above).clip(0), below, above], 1)

    def painted(self, fields: Tensor, backgrounds: np.ndarray, pixels: int) -> np.ndarray:
        """The images of draws' fields (draws, channels, angles, rings), at any resolution."""
        if isinstance(self._decoder, RegionDecoder):
            # The decoder takes the greatest of two odds and 0, so any lead settles the kind.
            inside, lead = fields[:, :1], 1e-3 * fields[:, 1:2]
            fields = torch.cat([inside - lead, inside + lead, fields[:, 2:]], 1)
        else:
            fields = fields / self._decoder.scale
        return self._paint(fields, backgrounds, pixels)

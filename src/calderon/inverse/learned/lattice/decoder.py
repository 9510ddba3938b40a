"""From a `Belief` at the nodes to images of any resolution."""

import numpy as np
from scipy.special import expit, logit

from calderon.inverse.classical.lattice import along
from calderon.inverse.learned.lattice.network import SPREAD_LEVEL, Belief
from calderon.inverse.learned.parts import (
    SIZES,
    SOFTNESS,
    at_rank,
    logistic_scales,
    odds_of_each,
    signs,
)

_POSSIBLE = 0.015
"""An interval holds each kind of part whose chance is above this. Objects fill so little of a body
that intervals of 90% at each pixel would miss far more than a tenth of them."""
_RANKS = logit(np.array([_POSSIBLE, 0.95], np.float32))  # And it is sure of one from 95% on.
_LEVEL_DOUBT = 0.04  # Of the reference's conductivity: with few electrodes it is up to 3% off.
_CONCENTRATED = 2.5
"""A part may be so many times stronger than the prior allows, and fill as much less of its region.
The data of a hollow or a grainy object is that of a fainter one."""
_LOG_SIZES = np.log(SIZES).tolist()


def _kinds(belief: Belief) -> tuple[np.ndarray, np.ndarray]:
    """The odds of each kind against all else, and its sizes; shapes (2, frames, nodes)."""
    return odds_of_each(belief.odds.swapaxes(0, 1)), belief.sizes.swapaxes(0, 1)


class LatticeDecoder:
    """Draws flat images of the log conductivity, less the water's.

    Args:
        matrices: From the nodes to the pixels, for `along`.
        inside: Which pixels lie in the body.
    """

    def __init__(self, matrices: list[np.ndarray], inside: np.ndarray) -> None:
        self._matrices, self._inside = matrices, inside.ravel()

    def _at_pixels(self, fields: np.ndarray) -> np.ndarray:
        pixels = along(fields.reshape(-1, fields.shape[2]), self._matrices)
        return pixels.reshape(*fields.shape[:2], -1)

    def _parts(self, shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        shares *= self._at_pixels(np.exp(sizes.clip(*_LOG_SIZES)))
        return (shares[1] - shares[0]) * self._inside

    def _cut(self, odds: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Odds are interpolated and then cut, so edges are sharp."""
        return self._parts(self._at_pixels(odds / SOFTNESS + 0.5).clip(0, 1), sizes)

    def median(self, belief: Belief) -> np.ndarray:
        """It errs least, and leaves out what is doubtful."""
        return self._cut(*_kinds(belief))

    def mean(self, belief: Belief) -> np.ndarray:
        """It draws a doubtful part faintly."""
        odds, sizes = _kinds(belief)
        return self._parts(expit(self._at_pixels(odds)), sizes)

    def quantile(self, belief: Belief, ranks: np.ndarray) -> np.ndarray:
        """What each node stays below, with the log odds `ranks` of shape (images, nodes)."""
        scales = logistic_scales(belief.spread, SPREAD_LEVEL)
        return self._cut(*at_rank(*_kinds(belief), scales, ranks))

    def bound(self, belief: Belief, sign: int) -> np.ndarray:
        """The lower end of the intervals for -1, and the upper for 1."""
        odds, sizes = _kinds(belief)
        outward = sign * signs(odds)
        sizes = sizes + outward * np.exp(belief.spread.clip(max=2))
        sizes += np.float32(np.log(_CONCENTRATED)) * (outward > 0)
        parts = self._cut(odds - np.where(outward > 0, *_RANKS), sizes)
        water = np.hypot(np.exp(belief.water_spread.clip(max=1)), _LEVEL_DOUBT)
        return parts + sign * water[:, None]

    def probabilities(self, belief: Belief) -> np.ndarray:
        """Of each label, shape (frames, 3, pixels)."""
        low, high = expit(self._at_pixels(_kinds(belief)[0])) * self._inside
        return np.stack([(1 - low - high).clip(0), low, high], 1)

"""From a `Belief` at the nodes to images of any resolution."""

import numpy as np
from scipy.special import expit, logit

from calderon.inverse.classical.lattice import along
from calderon.inverse.learned.lattice.network import Belief

SIZES = 1e-3, 5.0
"""Of a part's |log contrast|. The data of greater ones is the same."""
_SOFTNESS = 0.5  # Log odds over which an edge fades.
_POSSIBLE = 0.015
"""An interval holds each kind of part whose chance is above this. Objects fill so little of a body
that intervals of 90% at each pixel would miss far more than a tenth of them."""
_RANKS = logit(np.array([_POSSIBLE, 0.95], np.float32))  # And it is sure of one from 95% on.
_LEVEL_DOUBT = 0.025  # Of the reference's conductivity: the usual mesh's voltages are 2% off.
_CONCENTRATED = 2.5
"""A part may be so many times stronger than the prior allows, and fill as much less of its region.
The data of a hollow or a grainy object is that of a fainter one."""
_SIGNS = np.array([[-1], [1]], np.float32)


def odds_of_each(belief: Belief) -> np.ndarray:
    """The log odds of each kind of part against all else."""
    return belief.odds - np.log1p(np.exp(belief.odds[:, ::-1].clip(max=40)))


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
        return pixels.reshape(len(fields), 2, -1)

    def _parts(self, shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        shares *= self._at_pixels(_SIGNS * np.exp(sizes.clip(*np.log(SIZES).tolist())))
        return (shares[:, 0] + shares[:, 1]) * self._inside

    def _cut(self, odds: np.ndarray) -> np.ndarray:
        """Odds are interpolated and then cut, so edges are sharp."""
        return self._at_pixels(odds / _SOFTNESS + 0.5).clip(0, 1)

    def median(self, belief: Belief) -> np.ndarray:
        """It errs least, and leaves out what is doubtful."""
        return self._parts(self._cut(odds_of_each(belief)), belief.sizes)

    def mean(self, belief: Belief) -> np.ndarray:
        """It draws a doubtful part faintly."""
        return self._parts(expit(self._at_pixels(odds_of_each(belief))), belief.sizes)

    def bound(self, belief: Belief, sign: int) -> np.ndarray:
        """The lower end of the intervals for -1, and the upper for 1."""
        outward = sign * _SIGNS
        sizes = belief.sizes + outward * np.exp(belief.spread.clip(max=2))[:, None]
        sizes += np.float32(np.log(_CONCENTRATED)) * (outward > 0)
        odds = odds_of_each(belief) - np.where(outward > 0, *_RANKS)
        parts = self._parts(self._cut(odds), sizes)
        water = np.hypot(np.exp(belief.water_spread.clip(max=1)), _LEVEL_DOUBT)
        return parts + sign * water[:, None]

    def probabilities(self, belief: Belief) -> np.ndarray:
        """Of each label, shape (frames, 3, pixels)."""
        kinds = expit(self._at_pixels(odds_of_each(belief))) * self._inside
        return np.concatenate([(1 - kinds.sum(1, keepdims=True)).clip(0), kinds], 1)

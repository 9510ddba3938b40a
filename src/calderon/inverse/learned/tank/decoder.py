"""From a `Belief` to images: its median, its other quantiles, and the chance of each label."""

import numpy as np
from scipy.special import expit

from calderon.geometry.grids import to_pixels
from calderon.geometry.instrument import Electrodes
from calderon.geometry.ring_grid import RingGrid
from calderon.inverse.learned.decoder import RegionDecoder
from calderon.inverse.learned.parts import SIZES, SOFTNESS, at_rank, logistic_scales, odds_of_each
from calderon.inverse.learned.tank.model import GRID, SPREAD_LEVEL, Belief

_STRONG = 1.5  # A log contrast. Stronger objects change the data little more.
_WATER_DOUBT = 4.0  # Set on the benchmark of tanks, with other bodies than it reports on.


def _without_guesses(odds: np.ndarray) -> np.ndarray:
    """Lower odds that are barely above even, since a real tank's errors get such odds.

    An edge keeps its place, as it has high odds beside it. So does a frame's likeliest object.
    """
    nearby = odds
    for step in 1, -1, 2, -2:  # Round the tank.
        nearby = np.maximum(nearby, np.roll(nearby, step, -2))
    for _ in range(2):  # Along its radii.
        nearby[..., 1:] = np.maximum(nearby[..., 1:], nearby[..., :-1])
        nearby[..., :-1] = np.maximum(nearby[..., 1:], nearby[..., :-1])
    firm = odds.max((0, 2, 3), keepdims=True).clip(max=2 * SOFTNESS)
    return odds - (firm - nearby).clip(0, SOFTNESS)


class TankDecoder:
    """Draws on square images, for one ring. Conductivities are multiples of the reference's."""

    def __init__(self, electrodes: Electrodes) -> None:
        self.grid = RingGrid.of(GRID, electrodes)
        self._regions = RegionDecoder(grid=self.grid, softness=SOFTNESS, contrasts=(SIZES,) * 2)
        self._areas = (GRID.areas / GRID.areas.sum()).astype(np.float32)

    def level(self, water: np.ndarray) -> np.ndarray:
        """The mean log conductivity of each frame's water."""
        return water.mean(1) @ self._areas

    def doubt(self, belief: Belief) -> np.ndarray:
        """The mean error in log γ that the network expects: of kinds, contrasts and the water."""
        chances = 1 / (1 + np.exp(-odds_of_each(belief.odds).clip(-40)))
        spreads = np.exp(belief.spreads.clip(max=1))
        contrasts, leeway = np.exp(belief.sizes), np.exp(spreads[:2])
        of_kinds = np.minimum(chances, 1 - chances) * contrasts.clip(max=_STRONG)
        widths = (contrasts * leeway).clip(max=_STRONG) - (contrasts / leeway).clip(max=_STRONG)
        objects = (of_kinds + chances * widths / 2).sum(0)
        return (objects + _WATER_DOUBT * spreads[2]).mean(1) @ self._areas

    def _paint(
        self, odds: np.ndarray, sizes: np.ndarray, water: np.ndarray, pixels: int
    ) -> tuple[np.ndarray, np.ndarray]:
        fields = np.concatenate([odds, sizes - self._regions.log_bounds.mean()])
        level = self.level(water)
        images, labels = self._regions(np.moveaxis(fields, 0, 3), level, np.exp(level), pixels)
        uneven = to_pixels(self.grid, pixels)(water - level[:, None, None])
        images *= np.exp(uneven, out=uneven)
        return images, labels

    def median(self, belief: Belief, pixels: int) -> tuple[np.ndarray, np.ndarray]:
        """Conductivities and labels. Odds are interpolated and then cut, so edges are sharp."""
        odds = _without_guesses(odds_of_each(belief.odds))
        return self._paint(odds, belief.sizes, belief.water, pixels)

    def quantile(self, belief: Belief, rank: np.ndarray | float, pixels: int) -> np.ndarray:
        """The conductivity that each point stays below, with the log odds `rank`."""
        rank, scales = np.asarray(rank, np.float32), logistic_scales(belief.spreads, SPREAD_LEVEL)
        objects = at_rank(odds_of_each(belief.odds), belief.sizes, scales[:2], rank)
        return self._paint(*objects, belief.water + scales[2] * rank, pixels)[0]

    def probabilities(self, belief: Belief, pixels: int) -> np.ndarray:
        """Of each label, shape (frames, 3, pixels, pixels)."""
        outside, interpolate = 20, to_pixels(self.grid, pixels)  # Log odds against an object.
        low, high = (expit(interpolate(o + outside) - outside) for o in odds_of_each(belief.odds))
        return np.stack([(1 - low - high).clip(0), low, high], 1)

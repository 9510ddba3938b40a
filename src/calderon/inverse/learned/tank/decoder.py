"""From a `Belief` to images: its median, its other quantiles, and the chance of each label."""

import numpy as np
from scipy.special import expit

from calderon.geometry.grids import to_pixels
from calderon.geometry.instrument import Electrodes
from calderon.geometry.ring_grid import RingGrid
from calderon.inverse.learned.decoder import RegionDecoder
from calderon.inverse.learned.parts import SIZES, SOFTNESS, at_rank, logistic_scales, odds_of_each
from calderon.inverse.learned.tank.model import GRID, SPREAD_LEVEL, Belief

_WATER_DOUBT = 1.5  # Set on the benchmark of tanks, with other bodies than it reports on.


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
        """The share of the area that may be of the wrong kind, plus the water's weighted spread."""
        wrong = 1 / (1 + np.exp(np.abs(odds_of_each(belief.odds)).clip(max=40)))
        water = np.exp(belief.spreads[2].clip(max=1)) * _WATER_DOUBT
        return (wrong.sum(0) + water).mean(1) @ self._areas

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
        return self._paint(odds_of_each(belief.odds), belief.sizes, belief.water, pixels)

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

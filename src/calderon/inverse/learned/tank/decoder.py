"""From a `Belief` to images: its median, its other quantiles, and the chance of each label."""

import numpy as np
from scipy.special import expit, logit

from calderon.geometry.grids import to_pixels
from calderon.geometry.instrument import Electrodes
from calderon.geometry.ring_grid import RingGrid
from calderon.inverse.learned.decoder import RegionDecoder
from calderon.inverse.learned.tank.model import GRID, LARGEST, SPREAD_LEVEL, Belief

_SOFTNESS = 0.5  # Log odds over which an edge fades.
_SIZES = 1e-3, LARGEST
_REACH = float(logit((1 + SPREAD_LEVEL) / 2))  # A spread, in the scale of a logistic law.
_WATER_DOUBT = 1.5  # Set on the benchmark of tanks, with other bodies than it reports on.
SIGNS = np.array([-1, 1], np.float32).reshape(2, 1, 1, 1)


def odds_of_each(belief: Belief) -> np.ndarray:
    """The log odds of each kind of object against all else."""
    return belief.odds - np.log1p(np.exp(belief.odds[::-1].clip(max=40)))


def logistic_scales(belief: Belief) -> np.ndarray:
    """The scales of the logistic laws of both `sizes` and of the `water`."""
    return np.exp(belief.spreads.clip(max=1)) / _REACH


class TankDecoder:
    """Draws on square images, for one ring. Conductivities are multiples of the reference's."""

    def __init__(self, electrodes: Electrodes) -> None:
        self.grid = RingGrid.of(GRID, electrodes)
        self._regions = RegionDecoder(grid=self.grid, softness=_SOFTNESS, contrasts=(_SIZES,) * 2)
        self._areas = (GRID.areas / GRID.areas.sum()).astype(np.float32)

    def level(self, water: np.ndarray) -> np.ndarray:
        """The mean log conductivity of each frame's water."""
        return water.mean(1) @ self._areas

    def doubt(self, belief: Belief) -> np.ndarray:
        """The share of the area that may be of the wrong kind, plus the water's weighted spread."""
        wrong = 1 / (1 + np.exp(np.abs(odds_of_each(belief)).clip(max=40)))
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
        return self._paint(odds_of_each(belief), belief.sizes, belief.water, pixels)

    def quantile(self, belief: Belief, rank: np.ndarray | float, pixels: int) -> np.ndarray:
        """The conductivity that each point stays below, with the log odds `rank`.

        Resistive objects lie below the water, and conductive ones above it.
        """
        odds, rank = odds_of_each(belief), np.asarray(rank, np.float32)
        spreads = logistic_scales(belief)
        # The share of a kind's own law that lies farther from the water than the quantile.
        farther = (1 + np.exp(-odds.clip(-40))) / (1 + np.exp(SIGNS * rank))
        farther = farther.clip(0.01, 0.99)
        sizes = belief.sizes + spreads[:2] * np.log(1 / farther - 1)
        return self._paint(odds + SIGNS * rank, sizes, belief.water + spreads[2] * rank, pixels)[0]

    def probabilities(self, belief: Belief, pixels: int) -> np.ndarray:
        """Of each label, shape (frames, 3, pixels, pixels)."""
        outside, interpolate = 20, to_pixels(self.grid, pixels)  # Log odds against an object.
        low, high = (expit(interpolate(odds + outside) - outside) for odds in odds_of_each(belief))
        return np.stack([(1 - low - high).clip(0), low, high], 1)

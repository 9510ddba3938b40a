"""From a `Belief` to images: its median, its other quantiles, and the chance of each label."""

import numpy as np
from scipy.special import expit

from calderon.geometry.grids import to_pixels
from calderon.geometry.instrument import Electrodes
from calderon.geometry.ring_grid import RingGrid
from calderon.inverse.learned.decoder import RegionDecoder
from calderon.inverse.learned.parts import SIZES, SOFTNESS, at_rank, logistic_scales, odds_of_each
from calderon.inverse.learned.tank.model import GRID, SPREAD_LEVEL, Belief
from calderon.runtime.compiled import compiled

_STRONG = 1.5  # A log contrast. Stronger objects change the data little more.
_SPARSE = 3  # A mean over the tank needs only every third angle.
_WATER_DOUBT = 4.0  # Set on the benchmark of tanks, with other bodies than it reports on.


@compiled()
def _without_guesses(odds: np.ndarray, firm: np.ndarray) -> np.ndarray:
    """Lower the odds that stay below each frame's `firm` all round: a real tank's errors get those.

    An edge keeps its place, since it has high odds beside it.
    """
    lowered, (kinds, frames, angles, rings) = odds.copy(), odds.shape
    for kind, frame in np.ndindex(kinds, frames):
        field, enough = odds[kind, frame], firm[frame]
        for at in np.flatnonzero((field > -SOFTNESS) & (field < enough)):
            (angle, ring), nearby = divmod(at, rings), -SOFTNESS
            for other in range(angle - 3, angle + 4):
                row = field[other - angles * (other >= angles)]
                for near in range(max(ring - 2, 0), min(ring + 3, rings)):
                    nearby = max(nearby, row[near])
            lowered[kind, frame, angle, ring] -= min(max(enough - nearby, 0), SOFTNESS)
    return lowered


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
        fields = belief.odds, belief.sizes, belief.spreads
        odds, sizes, spreads = (field[:, :, ::_SPARSE].copy() for field in fields)
        chances, spreads = expit(odds_of_each(odds)), np.exp(spreads.clip(max=1))
        contrasts, leeway = np.exp(sizes), np.exp(spreads[:2])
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
        odds = odds_of_each(belief.odds)
        firm = odds.max((0, 2, 3)).clip(max=2 * SOFTNESS)  # So the likeliest object always stays.
        return self._paint(_without_guesses(odds, firm), belief.sizes, belief.water, pixels)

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

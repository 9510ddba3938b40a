"""The law that the tank and the lattice operators give at each point.

There is water, or a resistive part, or a conductive one. Each kind has log odds against the water,
and a logistic law of its size, log |log contrast|. The kinds lie along the first axis of arrays.
"""

import numpy as np
from scipy.special import logit

SIZES = 1e-3, 5.0
"""Of a part's |log contrast|. The data of greater ones is the same."""
SOFTNESS = 0.5
"""Log odds over which an edge fades."""
_WAVES, _WAVE_NUMBER = 48, 4.0  # Of the random field that ranks the points of a draw.


def signs(fields: np.ndarray) -> np.ndarray:
    """Of each kind's log contrast, in a shape that broadcasts with `fields`."""
    return np.array([-1, 1], np.float32).reshape(2, *[1] * (fields.ndim - 1))


def odds_of_each(odds: np.ndarray) -> np.ndarray:
    """The log odds of each kind against all else, from those against the water."""
    return odds - np.log1p(np.exp(odds[::-1].clip(max=40)))


def logistic_scales(spreads: np.ndarray, level: float) -> np.ndarray:
    """Of laws that lie within exp(`spreads`) of their median with the chance `level`."""
    return np.exp(spreads.clip(max=1)) / float(logit((1 + level) / 2))


def at_rank(
    odds: np.ndarray, sizes: np.ndarray, scales: np.ndarray, rank: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The odds and sizes that draw the quantile whose log odds are `rank`.

    Resistive parts lie below the water, and conductive ones above it.

    Args:
        odds: As `odds_of_each` gives them.
        scales: Of the laws of the `sizes`.
    """
    outward = signs(odds) * rank
    # The share of a kind's own law that lies farther from the water than the quantile.
    farther = ((1 + np.exp(-odds.clip(-40))) / (1 + np.exp(outward))).clip(0.01, 0.99)
    return odds + outward, sizes + scales * np.log(1 / farther - 1)


def random_ranks(rng: np.random.Generator, points: np.ndarray) -> np.ndarray:
    """A smooth field whose values are about logistic, at points (…, dimension) in radii."""
    waves = rng.normal(0, _WAVE_NUMBER, (_WAVES, points.shape[-1]))
    phases = points @ waves.T + rng.uniform(0, 2 * np.pi, _WAVES)
    return (1.8 * np.cos(phases).sum(-1) * (2 / _WAVES) ** 0.5).astype(np.float32)

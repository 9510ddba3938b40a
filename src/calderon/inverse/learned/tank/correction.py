"""Fitting a network's image to its data, by moving it where the network itself is in doubt.

Three smooth fields shift the odds of objects, their contrasts and the water, each in units of the
network's own spread. So edges move but stay sharp, and water that is sure stays clear. The fields
have a Gaussian prior, and Gauss-Newton steps seek the likeliest.
"""

import numpy as np

from calderon.inverse.cells import cell_points
from calderon.inverse.learned.parts import SIZES, logistic_scales, odds_of_each, signs
from calderon.inverse.learned.tank.calibration import TankCalibration
from calderon.inverse.learned.tank.check import Checked, FlatTank, TankCheck
from calderon.inverse.learned.tank.decoder import TankDecoder
from calderon.inverse.learned.tank.encoder import TankEncoder, TankEncoding
from calderon.inverse.learned.tank.model import SPREAD_LEVEL, Belief

# These were set on the benchmark of tanks, with other bodies than it reports on.
_LENGTHS = 0.16, 0.4, 0.3  # Over which each field is correlated, in radii.
_DEVIATIONS = 1.5, 1.8, 1.8  # Of each field; a logistic law's is 1.8.
_CELLS = 400, 25  # Of the mesh for derivatives, which may be rough.
_MOST_STEPS = 4
_SETTLED = 0.25  # The misfit that needs no further step.
_CLOSENESS = 0.5  # The share of the tank's tolerance that is fitted down to.
_WARINESS = 2.0  # How many times its model error is left unfitted.
_REACH = 0.5  # Of a Gauss-Newton step, since whole ones overshoot. It shrinks where one fails.


def _bells(points: np.ndarray, length: float) -> np.ndarray:
    """Modes (points, count) of a field of unit variance, correlated over about `length`."""
    axis = length * np.arange(-(reach := int(1 / length) + 1), reach + 1)
    centres = (axis + 1j * axis[:, None]).ravel()
    centres = centres[np.abs(centres) < 1 + 0.7 * length]
    bells = np.exp(-np.square(np.abs(points.reshape(-1, 1) - centres) / length))
    bells *= bells > 1e-6  # Products of smaller ones are slow.
    return (bells / np.linalg.norm(bells, axis=1, keepdims=True)).astype(np.float32)


def _modes(points: np.ndarray) -> list[np.ndarray]:
    sizes = zip(_DEVIATIONS, _LENGTHS, strict=True)
    return [deviation * _bells(points, length) for deviation, length in sizes]


def _slopes_by_fields(belief: Belief, level: np.ndarray) -> np.ndarray:
    """Of 1/(1 + γ) by each of the three fields, with edges blurred as the odds blur them."""
    scales, water = (
        logistic_scales(belief.spreads, SPREAD_LEVEL),
        belief.water - level[:, None, None],
    )
    contrasts = signs(belief.odds) * np.exp(belief.sizes).clip(max=SIZES[1])
    plain, objects = 1 / (1 + np.exp(water)), 1 / (1 + np.exp(water + contrasts))
    odds = odds_of_each(belief.odds).clip(-30, 30)
    chances, inside = 1 / (1 + np.exp(-odds)), (0.5 + odds).clip(0, 1)
    bends = inside * objects * (objects - 1)
    by_edges = (signs(belief.odds) * chances * (1 - chances) * (objects - plain)).sum(0)
    by_water = bends.sum(0) + (1 - inside.sum(0)) * plain * (plain - 1)
    return np.stack([by_edges, (bends * contrasts * scales[:2]).sum(0), by_water * scales[2]])


class Correction:
    """For the frames of one tank."""

    def __init__(self, tank: TankCalibration, decoder: TankDecoder, check: TankCheck) -> None:
        self._flat, self._decoder, self._check = FlatTank(tank, _CELLS), decoder, check
        points = cell_points(self._flat.mesh)
        self._to_cells = decoder.grid.to_points(points / np.maximum(np.abs(points) / 0.999, 1))
        self._on_cells, self._on_grid = _modes(points.mean(0)), _modes(decoder.grid.points)
        *self._cuts, self._count = np.cumsum([modes.shape[1] for modes in self._on_grid])

    def _moved(self, belief: Belief, weights: np.ndarray) -> Belief:
        """By weights (frames, modes)."""
        pairs = zip(np.hsplit(weights, self._cuts), self._on_grid, strict=True)
        edges, sizes, water = ((own @ modes.T).reshape(belief.water.shape) for own, modes in pairs)
        scales = logistic_scales(belief.spreads, SPREAD_LEVEL)
        return belief._replace(
            odds=belief.odds + signs(belief.odds) * edges,
            sizes=belief.sizes + scales[:2] * sizes,
            water=belief.water + scales[2] * water,
        )

    def _slopes(self, encoder: TankEncoder, belief: Belief, checked: Checked) -> np.ndarray:
        """Of the signal's leading directions by the weights, shape (frames, directions, modes)."""
        by_cell = self._flat.slopes(checked.shares, encoder.slopes_at(checked.ratios))
        fields = _slopes_by_fields(belief, self._decoder.level(belief.water))
        parts = [
            (by_cell * self._to_cells(field).mean(1, keepdims=True)) @ modes
            for field, modes in zip(fields, self._on_cells, strict=True)
        ]
        return np.concatenate(parts, 2, dtype=float)

    def __call__(
        self, encoding: TankEncoding, belief: Belief, checked: Checked
    ) -> tuple[Belief, np.ndarray]:
        """The beliefs, moved; and their misfits. `checked` is of those given, and is spent."""
        encoder, count = encoding.encoder, len(checked.misfit)
        assert isinstance(encoder, TankEncoder)
        # The mesh's error is spread over all values, but a real tank's own looks like a body.
        share = (_CLOSENESS * encoder.tolerance) ** 2 / encoder.size
        share += (_WARINESS * encoder.tank.model_error) ** 2 / encoder.leading
        variances = share * np.square(encoding.signal).sum(1) + np.square(encoding.deviation)
        weights, reach = np.zeros((count, self._count), np.float32), np.full(count, _REACH)
        moved = belief
        for _ in range(_MOST_STEPS):
            if not len(own := np.flatnonzero(checked.misfit > _SETTLED)):
                break
            old, before = weights[own], checked.take(own)
            slopes = self._slopes(encoder, moved.take(own), before)
            seen = np.c_[encoder.project(before.residual)[0], before.excess]
            normal = slopes @ slopes.mT + variances[own, None, None] * np.eye(slopes.shape[1])
            aim = slopes.mT @ np.linalg.solve(normal, seen[..., None] + slopes @ old[..., None])
            new = (old + reach[own, None] * (aim[..., 0] - old)).astype(np.float32)
            trial = self._moved(belief.take(own), new)
            after = self._check(encoding.take(own), trial)
            gains = (before.squares - after.squares) / variances[own]
            better = gains > (np.square(new) - np.square(old)).sum(1)
            for kept, found in zip((weights, *checked), (new, *after), strict=True):
                kept[own[better]] = found[better]
            moved = moved.having(own[better], trial.take(better))
            reach[own[~better]] *= _REACH
        return moved, checked.misfit

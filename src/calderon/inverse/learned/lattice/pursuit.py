"""The few round touches that explain a frame of a flat body, found one after another.

A touch is the bell h exp(-|x - c|² / w²). Each new one starts at the node that explains most of
what the others cannot, however they move, and then all are fitted by Levenberg-Marquardt steps.
Touches that are not yet found count as a white field of the likeliest power: without it, the few
strongest modes would decide alone, and any place with either sign fits those.

References:
    Mamandipoor, Ramasamy and Madhow (2016), "Newtonized orthogonal matching pursuit".
"""

from typing import Any, NamedTuple

import numpy as np

from calderon.inverse.classical.lattice import along
from calderon.runtime.compiled import compiled

_MOST, _STEPS = 5, 6  # Touches; and steps after each new one.
_LEAST_GAIN, _SETTLED = 6.0, 0.5  # Of -2 log posterior: for one more touch, and one more step.
_WIDTH = 2.0  # In spacings: the middle of the prior `touches`. It is the unit of length here.
_DEVIATIONS = np.array([0.8, 1, 1, 0.35], np.float32)
"""Of a touch's h, x, y and log w. Those of its place only damp the steps."""
_FARTHEST = 6.0  # Squared widths, beyond which a bell is nothing.
_CLUTTER = np.r_[0, np.logspace(-5, 0, 16)].astype(np.float32)  # Variances of the white field.

_compiled = compiled(error_model="numpy", fastmath=True)


class _Frame(NamedTuple):
    """Modes (rows, columns, modes) on the axes x and y, and their gains and data over the noise.

    `weights` are the modes' inverse variances under each `_CLUTTER`, and `costs` their -Σ log.
    """

    modes: np.ndarray
    x: np.ndarray
    y: np.ndarray
    gains: np.ndarray
    data: np.ndarray
    weights: np.ndarray
    costs: np.ndarray


@_compiled
def _slopes(touches: np.ndarray, frame: _Frame) -> np.ndarray:
    """Of the data by each touch's numbers, in their deviations; shape (touches × 4, modes)."""
    size = len(frame.gains)
    slopes = np.zeros((len(touches), 4, size), np.float32)
    for k in range(len(touches)):
        height, narrow, own = touches[k, 0], np.exp(-touches[k, 3]), slopes[k]
        for i in range(len(frame.y)):
            for j in range(len(frame.x)):
                u, v = (frame.x[j] - touches[k, 1]) * narrow, (frame.y[i] - touches[k, 2]) * narrow
                square = u * u + v * v
                if square < _FARTHEST:
                    bell = np.exp(-square)
                    for m in range(size):
                        seen = bell * frame.modes[i, j, m]
                        own[0, m] += seen
                        own[1, m] += seen * u
                        own[2, m] += seen * v
                        own[3, m] += seen * square
        for n in range(4):
            factor = 1.0 if n == 0 else 2 * height * (narrow if n < 3 else 1.0)
            for m in range(size):
                own[n, m] *= factor * _DEVIATIONS[n] * frame.gains[m]
    return slopes.reshape(-1, size)


@_compiled
def _linearised(touches: np.ndarray, frame: _Frame) -> Any:
    """-2 log posterior, half its downhill slope and curvature; and the weighted problem."""
    slopes, residual = _slopes(touches, frame), frame.data.copy()
    departures = np.zeros(len(slopes), np.float32)
    for k in range(0, len(slopes), 4):
        departures[k] = touches[k // 4, 0] / _DEVIATIONS[0]
        departures[k + 3] = touches[k // 4, 3] / _DEVIATIONS[3]
        for m in range(len(residual)):
            residual[m] -= departures[k] * slopes[k, m]
    costs = frame.weights @ (residual * residual) + frame.costs
    weights = frame.weights[costs.argmin()]
    weighted, cost = slopes * weights, costs.min() + departures @ departures
    return cost, weighted @ residual - departures, weighted @ slopes.T, weighted, residual, weights


@_compiled
def _inverse(curvature: np.ndarray, damping: float) -> np.ndarray:
    """Of the curvature plus so many times the prior's, by Gauss-Jordan elimination."""
    matrix = curvature.astype(np.float64)
    for k in range(len(matrix)):
        pivot = 1 / (matrix[k, k] + damping)
        matrix[k, k] = 1
        for j in range(len(matrix)):
            matrix[k, j] *= pivot
        for i in range(len(matrix)):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0
                for j in range(len(matrix)):
                    matrix[i, j] -= factor * matrix[k, j]
    return matrix.astype(np.float32)


@_compiled
def _fitted(touches: np.ndarray, frame: _Frame) -> Any:
    at, damping = _linearised(touches, frame), 1.0
    for _ in range(_STEPS):
        step = _inverse(at[2], damping) @ at[1]
        if step @ at[1] < _SETTLED:
            break
        moved = touches + step.reshape(-1, 4) * _DEVIATIONS
        trial = _linearised(moved, frame)
        if trial[0] < at[0]:
            touches, at, damping = moved, trial, max(damping / 4, 1.0)
        else:
            damping *= 10
    return touches, at


@_compiled
def _pursued(frame: _Frame, bells: np.ndarray, squares: np.ndarray) -> Any:
    """Rows of h, x, y and log w; and the evidence for one more at each node, in deviations.

    Args:
        bells: What the modes see of a usual touch at each node; and their `squares`.
    """
    touches = np.zeros((0, 4), np.float32)
    at, scores = _linearised(touches, frame), np.zeros(bells.shape[1], np.float32)
    for count in range(_MOST + 1):
        cost, downhill, curvature, weighted, residual, weights = at
        seen = (residual * weights * frame.gains) @ bells
        free = (weights * frame.gains * frame.gains) @ squares
        shared = (weighted * frame.gains) @ bells
        taken = _inverse(curvature, 1.0) @ shared
        for n in range(len(shared)):
            for node in range(len(free)):
                free[node] -= shared[n, node] * taken[n, node]
                seen[node] -= downhill[n] * taken[n, node]
        more, most = np.zeros((count + 1, 4), np.float32), 0.0
        sign = touches[:, 0].sum()  # All touches of a sheet have the same.
        for n in range(touches.size):
            more.flat[n] = touches.flat[n]
        for node in range(len(free)):
            variance = 1 / (max(free[node], 0) + _DEVIATIONS[0] ** -2)
            height, scores[node] = seen[node] * variance, seen[node] * np.sqrt(variance)
            if height * sign >= 0 and height * seen[node] > most:
                most, (i, j) = height * seen[node], divmod(node, len(frame.x))
                more[count, 0], more[count, 1], more[count, 2] = height, frame.x[j], frame.y[i]
        if most < _LEAST_GAIN or count == _MOST:
            break
        more, at = _fitted(more, frame)
        if not cost - at[0] > _LEAST_GAIN:
            break
        touches = more
    return touches, scores


class Pursuit:
    """For data g V x + noise, with modes V (modes, nodes) on the lattice of `axes`, and gains g."""

    def __init__(self, modes: np.ndarray, gains: np.ndarray, axes: tuple[np.ndarray, ...]) -> None:
        unit = _WIDTH * np.prod([axis[1] - axis[0] for axis in axes]) ** 0.5
        self._x, self._y = x, y = [((axis - axis[0]) / unit).astype(np.float32) for axis in axes]
        self._modes, self._gains = modes.T.reshape(len(y), len(x), -1).copy(), gains
        self._bells = along(modes, [np.exp(-np.square(own[:, None] - own)) for own in (y, x)])
        self._squares = np.square(self._bells)

    def __call__(self, signals: np.ndarray, deviation: np.float32) -> np.ndarray:
        """Of one frame: the field x of its touches, and the evidence for one more at each node."""
        gains = self._gains / deviation
        variances = 1 + _CLUTTER[:, None] * np.square(gains)
        weighing = 1 / variances, np.log(variances).sum(1)
        frame = _Frame(self._modes, self._x, self._y, gains, signals / deviation, *weighing)
        touches, scores = _pursued(frame, self._bells, self._squares)
        heights, x, y, logs = touches.T[..., None]
        narrow = -np.exp(-2 * logs)
        rows = heights * np.exp(narrow * np.square(self._y - y))
        return np.array([(rows.T @ np.exp(narrow * np.square(self._x - x))).ravel(), scores])

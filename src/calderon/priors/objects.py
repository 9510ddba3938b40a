"""Priors that fit themselves to any body, flat or solid: objects, soft changes and touches.

Each draws a conductivity on a body's canvas, with a background of 1. Sizes are shares of the
body's own scale, which is the radius of a disk. The ranges were set by judgement.
"""

from functools import lru_cache, reduce

import numpy as np
import scipy

from calderon.geometry.canvas import Canvas
from calderon.geometry.voxels import random_rotation
from calderon.runtime.chance import log_uniform


class _Room:
    """The places of a body, the deepest first."""

    def __init__(self, canvas: Canvas) -> None:
        self.axes, self.dimension = canvas.axes, len(canvas.axes)
        self.step = float(self.axes[0][1] - self.axes[0][0])
        depths = scipy.ndimage.distance_transform_edt(np.pad(canvas.inside, 1)) - 0.5
        depths = depths[(slice(1, -1),) * self.dimension][canvas.inside] * self.step
        order, indices = np.argsort(-depths), np.nonzero(canvas.inside)[::-1]
        self._depths = depths[order]
        self._places = np.stack([a[i[order]] for a, i in zip(self.axes, indices, strict=True)], 1)
        unit = np.pi * (4 / 3 if self.dimension == 3 else 1)
        radius = self.step * (len(order) / unit) ** (1 / self.dimension)
        self.scale = float(radius**2 * self._depths[0]) ** (1 / 3)

    def place(self, rng: np.random.Generator, depth: float) -> np.ndarray:
        """Any place so far from the boundary, or among the deepest if there are few."""
        count = max(int((self._depths > depth).sum()), len(self._depths) // 8, 1)
        return self._places[rng.integers(count)] + self.step * (rng.random(self.dimension) - 0.5)

    def along(self, centre: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """(x - centre) · direction at each pixel."""
        terms = zip(self.axes, centre, direction, strict=True)
        return reduce(np.add.outer, [((x - c) * u).astype(np.float32) for x, c, u in terms][::-1])

    def turned(self, rng: np.random.Generator, *, upright: bool) -> np.ndarray:
        """Orthonormal directions as rows; if `upright`, a solid's last is z."""
        if self.dimension == 3 and not upright:
            return random_rotation(rng)
        turn = np.exp(2j * np.pi * rng.random())
        rows = np.array([[turn.real, turn.imag, 0], [-turn.imag, turn.real, 0], [0, 0, 1]])
        return rows[: self.dimension, : self.dimension]

    def squares(
        self, centre: np.ndarray, directions: np.ndarray, halves: np.ndarray
    ) -> list[np.ndarray]:
        """Of the coordinates along `directions`, in units of the lengths `halves`."""
        return [np.square(self.along(centre, row)) for row in directions / halves[:, None]]


_room = lru_cache(4)(_Room)


def _shape(
    rng: np.random.Generator, room: _Room, centre: np.ndarray, size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Squared gauges that are below 1 in a ball, ellipsoid, box or rod; and in its section."""
    kind = rng.choice(["ball", "ellipsoid", "box", "rod"], p=[0.36, 0.1, 0.24, 0.3])
    halves = size * np.exp(rng.uniform(-0.35, 0.35, room.dimension) * (kind != "ball"))
    directions = room.turned(rng, upright=rng.random() < 0.8)
    if kind == "rod":
        halves[:] = 0.65 * size
        through = room.dimension == 3 and rng.random() < 0.6
        halves[-1] = room.scale * (100 if through else rng.uniform(0.3, 1))
    *across, length = room.squares(centre, directions, halves * (0.8 if kind == "box" else 1))
    section = reduce(np.maximum if kind == "box" else np.add, across)
    return (np.maximum if kind in ("box", "rod") else np.add)(section, length), section


def _apart(
    rng: np.random.Generator, room: _Room, sizes: np.ndarray, clearance: float
) -> list[np.ndarray]:
    """Centres, `clearance` sizes from the boundary. Those that find no room overlap others."""
    centres: list[np.ndarray] = []
    for size in sizes:
        for _ in range(6):
            centre = room.place(rng, clearance * size)
            gaps = [
                np.linalg.norm(centre - other) - own
                for other, own in zip(centres, sizes, strict=False)
            ]
            if min(gaps, default=np.inf) > size:
                break
        centres.append(centre)
    return centres


def _log_contrast(rng: np.random.Generator) -> float:
    size = rng.uniform(2, 5) if rng.random() < 0.55 else rng.uniform(0.5, 2.4)
    return float(size * rng.choice([-1, 1]))


def _log_hollow(rng: np.random.Generator, room: _Room) -> np.ndarray:
    """A shell, or in a solid a tube or a washer, that holds water or another material."""
    size = rng.uniform(0.3, 0.8) * room.scale
    centre, bore = room.place(rng, 0.8 * size), rng.uniform(0.35, 0.8) ** 2
    whole, cavity = _shape(rng, room, centre, size)
    if room.dimension == 2 or rng.random() < 0.35:
        cavity = whole
    elif rng.random() < 0.6:  # Cut short.
        axis = room.turned(rng, upright=rng.random() < 0.8)[-1:]
        whole = np.maximum(whole, *room.squares(centre, axis, size * rng.uniform(0.15, 0.7, 1)))
    filling = _log_contrast(rng) * (rng.random() < 0.3)
    return np.where(cavity < bore, filling, _log_contrast(rng)).astype(np.float32) * (whole < 1)


def _log_objects(rng: np.random.Generator, room: _Room, shape: tuple[int, ...]) -> np.ndarray:
    logs, count = np.zeros(shape, np.float32), rng.choice(5, p=[0.38, 0.33, 0.2, 0.06, 0.03]) + 1
    largest = 0.7 if rng.random() < 0.08 else 0.42
    sizes = np.sort(rng.uniform(0.13, [largest] + [0.38] * (count - 1)))[::-1] * room.scale
    centres = _apart(rng, room, sizes, 1.0 if rng.random() < 0.85 else 0.2)
    for centre, size in zip(centres, sizes, strict=True):
        logs[_shape(rng, room, centre, size)[0] < 1] = _log_contrast(rng)
    return logs


def _log_waves(rng: np.random.Generator, room: _Room) -> np.ndarray:
    """A Gaussian field of variance 1, as a sum of bells."""
    width = log_uniform(rng, 0.25, 0.9) * room.scale
    knots = [np.arange(axis[0] - width, axis[-1] + 2 * width, width) for axis in room.axes]
    field = rng.standard_normal([len(own) for own in knots[::-1]])
    for axis, own in zip(room.axes[::-1], knots[::-1], strict=True):
        bells = np.exp(-np.square((own[:, None] - axis) / width))
        field = np.tensordot(field, bells / np.linalg.norm(bells, axis=0), (0, 0))
    return field.astype(np.float32)


def _log_blobs(rng: np.random.Generator, room: _Room) -> np.ndarray:
    sizes = rng.uniform(0.2, 0.65, rng.integers(1, 5)) * room.scale
    heights = rng.uniform(0.3, 1, len(sizes)) * np.where(rng.random(len(sizes)) < 0.75, 1, -1)
    blobs, steepness = [], rng.uniform(1, 3)
    for centre, size, height in zip(_apart(rng, room, sizes, 0.7), sizes, heights, strict=True):
        halves = size * np.exp(rng.uniform(-0.35, 0.35, room.dimension))
        halves[2:] *= rng.uniform(1, 2)
        squares = reduce(
            np.add, room.squares(centre, room.turned(rng, upright=rng.random() < 0.6), halves)
        )
        blobs.append(float(height) * np.exp(-(np.minimum(squares, 4) ** float(steepness))))
    return reduce(np.add, blobs) * float(rng.choice([-1, 1]))


def blobs(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    """One to four soft changes of 5% to threefold, as tissues and plumes make. No anatomy."""
    return np.exp(_log_blobs(rng, _room(canvas)) * log_uniform(rng, 0.05, 1.2))


def breaths(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    """Air in a lung at low x and one at high x, in any shares, with `blobs`; or those alone."""
    room = _room(canvas)
    logs = _log_blobs(rng, room)
    if rng.random() < 0.75:
        logs *= rng.uniform(0, 0.5) / np.abs(logs).max()
        middle, halves = (np.array([f(axis) for axis in room.axes]) for f in (np.mean, np.ptp))
        halves[2:], d = 2 * room.scale, room.dimension
        both = rng.normal(0, [0.02, 0.05, 0.1][:d]), rng.lognormal(0, 0.15, d)
        for side in -1, 1:
            place = both[0] + rng.normal(0, 0.03, d) + 0.23 * side * np.eye(d)[0]
            sizes = both[1] * rng.lognormal(0, 0.15, d) * [0.15, 0.28, 0.4][:d]
            squares = sum(room.squares(middle + place * halves, np.eye(d), sizes * halves))
            share = rng.uniform(0.5, 1) if rng.random() < 0.8 else rng.uniform(-0.1, 0.5)
            logs -= share * np.exp(-(np.minimum(squares, 4) ** rng.uniform(1.2, 3)))
    return np.exp(logs * log_uniform(rng, 0.04, 0.8) * (1 if rng.random() < 0.85 else -1))


def objects(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    """One to five balls, rods and boxes of any contrast; at times hollow, in a layer, or soft."""
    room, kind = _room(canvas), rng.random()
    if kind < 0.07:
        return blobs(rng, canvas)
    if kind < 0.13:
        return np.exp(_log_waves(rng, room) * log_uniform(rng, 0.04, 0.7))
    logs = _log_objects(rng, room, canvas.inside.shape)
    if kind > 0.84:
        hollow = _log_hollow(rng, room)
        logs = np.where(hollow == 0, logs * (rng.random() < 0.25), hollow)
    if kind < 0.165:
        normal = room.turned(rng, upright=rng.random() < 0.7)[-1] * rng.choice([-1, 1])
        beyond = room.along(room.place(rng, 0), normal) > 0
        logs *= rng.random() < 0.3
        logs[beyond & (logs == 0)] = log_uniform(rng, 0.2, 3) * rng.choice([-1, 1])
    return np.exp(logs * (log_uniform(rng, 0.03, 1) if rng.random() < 0.1 else 1))


def touches(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    """One to three round presses, soft or sharp, of 10% to tenfold. Most sheets conduct more."""
    room = _room(canvas)
    sizes = rng.uniform(0.07, 0.26, rng.integers(1, 4)) * room.scale
    strength = log_uniform(rng, 0.2, 2.3) * (1 if rng.random() < 0.8 else -1)
    logs, soft = np.zeros(canvas.inside.shape, np.float32), rng.random() < 0.5
    for centre, size in zip(_apart(rng, room, sizes, 0.8), sizes, strict=True):
        squares = reduce(
            np.add, room.squares(centre, np.eye(room.dimension), np.full(room.dimension, size))
        )
        logs += (
            strength
            * rng.uniform(0.5, 1)
            * (np.exp(-squares.clip(max=30)) if soft else squares < 1)
        )
    return np.exp(logs)

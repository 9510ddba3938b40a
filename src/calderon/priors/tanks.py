"""The prior of tanks and pipes: anything, anywhere, up to the wall.

A body is objects with sharp edges, in water that may vary smoothly. The shares of its kinds were
chosen by judgement, with most going to what people most often put into a tank.
"""

from typing import NamedTuple

import numpy as np

from calderon.geometry.grids import PIXELS, pixel_points, pixel_radii
from calderon.priors.fields import gaussian_field, smooth_fields
from calderon.priors.outlines import apart, circle, paint, random_outline
from calderon.runtime.chance import log_uniform

_GAP = 0.03  # Between objects that lie apart, in radii.
_TRIALS = 30


class Scene(NamedTuple):
    """Two images over [-1, 1]², whose sum is the log conductivity.

    Attributes:
        objects: Piecewise constant, and zero in the water.
        water: Smooth, and zero where the water is even.
    """

    objects: np.ndarray
    water: np.ndarray


def _direction(rng: np.random.Generator) -> complex:
    return complex(np.exp(2j * np.pi * rng.random()))


def _material(rng: np.random.Generator) -> float:
    """The log contrast of plastic or gas, of metal, or of something in between."""
    kind = rng.random()
    if kind < 0.27:
        return rng.uniform(-7, -3)
    if kind < 0.4:
        return rng.uniform(3, 6)
    return _moderate(rng, 3)


def _moderate(rng: np.random.Generator, most: float) -> float:
    """A log contrast of either sign."""
    size = rng.uniform(0.4, most) if rng.random() < 0.6 else log_uniform(rng, 0.25, most)
    return size if rng.random() < 0.5 else -size


def _outline(rng: np.random.Generator, size: float) -> np.ndarray:
    """Most objects are round."""
    kind = rng.random()
    return size * circle() if kind < 0.45 else random_outline(rng, size, rounded=kind < 0.6)


def _placed(
    rng: np.random.Generator, outlines: list[np.ndarray], walled: float
) -> list[np.ndarray]:
    """Outlines moved apart. The share `walled` goes to the wall; any without room are left out."""
    placed: list[np.ndarray] = []
    for outline in outlines:
        directions = np.exp(2j * np.pi * rng.random(_TRIALS))
        reach = (outline * directions.conj()[:, None]).real.max(1)
        if rng.random() < walled:
            overlap = rng.uniform(-0.08, 0.02) if rng.random() < 0.6 else reach * rng.random()
            distances = 1 - reach + overlap
        else:
            distances = (0.95 - reach).clip(0) * np.sqrt(rng.random(_TRIALS))
        for centre in distances * directions:
            if all(apart(outline + centre, other, _GAP) for other in placed):
                placed.append(outline + centre)
                break
    return placed


def _few(rng: np.random.Generator, image: np.ndarray) -> None:
    count = rng.choice([1, 2, 3, 4, 5], p=[0.36, 0.3, 0.2, 0.09, 0.05])
    sizes = rng.uniform(0.07, 0.44 if count == 1 else 0.34, count)
    outlines = [_outline(rng, size) for size in np.sort(sizes)[::-1]]
    shared = _material(rng) if rng.random() < 0.2 else None
    for outline in _placed(rng, outlines, walled=0.35 if count == 1 else 0.13):
        paint(image, outline, shared or _material(rng))


def _many(rng: np.random.Generator, image: np.ndarray) -> None:
    """Bubbles or rods, which are often all alike."""
    count, spread = int(rng.integers(5, 13)), rng.choice([0, 0.15, 0.3])
    sizes = rng.uniform(0.07, 0.15) * rng.lognormal(0, spread, count)
    rounded = rng.random() < 0.8
    outlines = [size * circle() if rounded else _outline(rng, size) for size in sizes]
    shared, resistive = _material(rng) if rng.random() < 0.4 else None, rng.random() < 0.35
    for outline in _placed(rng, outlines, walled=0.04):
        value = shared or _material(rng)
        paint(image, outline, -abs(value) if resistive else value)


def _large(rng: np.random.Generator, image: np.ndarray) -> None:
    """One large object, which mostly holds others."""
    size, hollow = rng.uniform(0.35, 0.85), rng.random() < 0.7
    (outer,) = _placed(rng, [_outline(rng, size)], walled=0.08)
    paint(image, outer, _moderate(rng, 2) if hollow else _material(rng))
    count = rng.choice([1, 2, 3], p=[0.75, 0.17, 0.08]) * hollow
    for _ in range(count):
        radius = size * rng.uniform(0.25, 0.7) / count**0.5
        offset = (size - radius) * rng.random() * (rng.random() < 0.8) * _direction(rng)
        value = 0.0 if rng.random() < 0.2 else _material(rng)
        paint(image, _outline(rng, radius) + outer.mean() + offset, value)


def _organs(rng: np.random.Generator, image: np.ndarray) -> None:
    sizes = np.sort(rng.uniform(0.15, 0.52, rng.integers(2, 6)))[::-1]
    outlines = [random_outline(rng, size, rounded=True) for size in sizes]
    for outline in _placed(rng, outlines, walled=0.03):
        paint(image, outline, _moderate(rng, 2.6))


def _layers(rng: np.random.Generator, image: np.ndarray) -> None:
    """As in a pipe: one or two, with a level or a wavy surface."""
    along, up = np.linspace(-1.1, 1.1, 48), _direction(rng)
    for side in (1, -1)[: 1 + (rng.random() < 0.2)]:
        ripple = rng.uniform(0, 0.15) * (rng.random() < 0.3)
        level = rng.uniform(-0.5 if side > 0 else 0.3, 0.85)
        surface = level + ripple * np.cos(rng.uniform(1, 6) * along + rng.uniform(0, 2 * np.pi))
        outline = np.r_[surface + 1j * along, 2 + 1.1j, 2 - 1.1j] * side * up
        paint(image, outline, _material(rng) if rng.random() < 0.35 else _moderate(rng, 2.5))
    if rng.random() < 0.25:
        _few(rng, image)


def _lining(rng: np.random.Generator, image: np.ndarray) -> None:
    """A deposit or a film on the wall, or the fat round a limb."""
    radius, stretch = rng.uniform(0.65, 0.94), rng.lognormal(0, 0.03)
    bore = radius * (circle().real * stretch + 1j * circle().imag / stretch) * _direction(rng)
    image[:] = _moderate(rng, 2.3)
    paint(image, bore + (1 - radius) * 1.3 * rng.random() ** 2 * _direction(rng), 0.0)
    if rng.random() < 0.6:
        outlines = [_outline(rng, size) for size in rng.uniform(0.12, 0.35, rng.integers(1, 4))]
        for outline in _placed(rng, outlines, walled=0):
            paint(image, radius * outline, _material(rng))


def _regions(rng: np.random.Generator, image: np.ndarray) -> None:
    """Level sets of random fields, with two values."""
    tau, alpha = rng.uniform(6, 20), rng.uniform(4, 5)
    first, second = (gaussian_field(rng, len(image), tau, alpha) for _ in range(2))
    inside = first > rng.uniform(-0.5, 1) * first.std()
    if rng.random() < 0.4:
        inside &= pixel_radii(len(image)) < rng.uniform(0.6, 0.95)
    values = [_material(rng) if rng.random() < 0.3 else _moderate(rng, 2) for _ in range(2)]
    image[:] = inside * np.where(second > 0, *values)


def _hollow(rng: np.random.Generator, image: np.ndarray) -> None:
    """A tube or a cup. Its wall can hide the water inside, so that it passes for a solid object."""
    size = rng.uniform(0.25, 0.75)
    (outer,) = _placed(rng, [_outline(rng, size)], walled=0.05)
    paint(image, outer, _material(rng))
    paint(image, outer.mean() + (outer - outer.mean()) * (1 - rng.uniform(0.05, 0.2) / size), 0.0)


def _shells(rng: np.random.Generator, image: np.ndarray) -> None:
    """Three or more, one within the other. The outer ones hide the rest from the electrodes."""
    size, count = rng.uniform(0.45, 0.95), int(rng.integers(3, 6))
    (outline,) = _placed(rng, [_outline(rng, size)], walled=0.05)
    centre = outline.mean() + 0.4 * size * rng.random() ** 2 * _direction(rng)
    values = np.array([_moderate(rng, 2) * (rng.random() > 0.15) for _ in range(count)])
    if rng.random() < 0.5:  # Of two materials.
        values = np.resize(values[:2], count)
    for scale, value in zip(rng.dirichlet([4] * count).cumsum()[::-1], values, strict=True):
        paint(image, centre + scale * (outline - centre), value)


def _plates(rng: np.random.Generator, image: np.ndarray) -> None:
    """Thin walls, blades or cracks, which may cross each other and stand in from the wall."""
    value, corners = _material(rng), np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    half_width = log_uniform(rng, 0.025, 0.12)
    for _ in range(rng.choice([1, 2, 3, 4], p=[0.4, 0.3, 0.2, 0.1])):
        plate = rng.uniform(0.2, 0.7) * corners.real + 1j * half_width * corners.imag
        if rng.random() < 0.3:
            plate = plate * np.exp(0.3j * rng.normal()) + 0.9
        else:
            plate += 0.6 * rng.random() ** 0.5 * _direction(rng)
        paint(image, plate * _direction(rng), value)


def _mosaic(rng: np.random.Generator, image: np.ndarray) -> None:
    """Cells round random seeds, which may leave no water at all."""
    count, points = int(log_uniform(rng, 3, 24)), pixel_points(len(image)).astype(np.complex64)
    seeds = np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
    values = rng.normal(0, rng.uniform(0.3, 1.2), count)
    if rng.random() < 0.4:  # Of two materials.
        values = rng.choice([_moderate(rng, 1.5), _moderate(rng, 1.5)], count)
    values *= rng.random(count) > rng.choice([0, 0.3])
    image[:] = values[np.abs(points[..., None] - seeds.astype(np.complex64)).argmin(-1)]


def _none(rng: np.random.Generator, image: np.ndarray) -> None:
    """The water alone."""


def _uneven_water(rng: np.random.Generator, pixels: int) -> np.ndarray:
    """A field of about unit size: a wavy one, one with features of every size, or a few plumes."""
    kind = rng.random()
    if kind < 0.3:
        points = pixel_points(pixels).ravel()
        return smooth_fields(rng, points, 1, log_uniform(rng, 0.14, 0.5)).reshape(pixels, pixels)
    if kind < 0.72:
        field = gaussian_field(rng, pixels, log_uniform(rng, 2, 20), rng.uniform(3.5, 6))
        return field / field.std()
    points, field = pixel_points(pixels), np.zeros((pixels, pixels), np.float32)
    for _ in range(rng.integers(1, 5)):
        centre, width = rng.random() ** 0.5 * _direction(rng), log_uniform(rng, 0.15, 0.7)
        across = np.exp(-0.5 * ((points[0].real - centre.real) / width) ** 2)
        up = np.exp(-0.5 * ((points[:, 0].imag - centre.imag) / width) ** 2)
        field += np.outer(rng.normal(0, 1.5) * up, across)
    return field


_SHARES = {
    _few: 0.37,
    _many: 0.08,
    _large: 0.08,
    _organs: 0.06,
    _layers: 0.06,
    _lining: 0.05,
    _regions: 0.05,
    _hollow: 0.03,
    _shells: 0.04,
    _plates: 0.04,
    _mosaic: 0.06,
    _none: 0.08,
}


def tank_scene(rng: np.random.Generator, pixels: int = PIXELS) -> Scene:
    """A draw of `tank`, with its objects and its water kept apart."""
    objects, water = np.zeros((2, pixels, pixels), np.float32)
    fill = [*_SHARES][rng.choice(len(_SHARES), p=[*_SHARES.values()])]
    fill(rng, objects)
    if rng.random() < 0.1:
        objects *= log_uniform(rng, 0.02, 0.5)
    if fill is _none:
        water += _uneven_water(rng, pixels) * log_uniform(rng, 0.05, 0.9)
    elif rng.random() < 0.07:
        water += _uneven_water(rng, pixels) * log_uniform(rng, 0.02, 0.4)
    return Scene(objects, water)


def fixtures(rng: np.random.Generator, pixels: int = PIXELS) -> np.ndarray:
    """The log conductivity of a reference that is not homogeneous: objects, or uneven water."""
    image = np.zeros((pixels, pixels), np.float32)
    if rng.random() < 0.35:
        return image + _uneven_water(rng, pixels) * np.float32(log_uniform(rng, 0.05, 0.4))
    outlines = [_outline(rng, size) for size in rng.uniform(0.1, 0.35, rng.integers(1, 3))]
    for outline in _placed(rng, outlines, walled=0.1):
        paint(image, outline, _material(rng))
    return image


def tank(rng: np.random.Generator, pixels: int = PIXELS) -> np.ndarray:
    """Objects of any number and shape, shells, plates, layers, linings, mosaics and smooth fields.

    All of them may reach the wall. Contrasts run from 1% to a thousandfold.
    """
    return np.exp(sum(tank_scene(rng, pixels)))

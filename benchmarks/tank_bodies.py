"""Bodies for the benchmark of tanks. None is drawn by calderon's own priors.

A body is its log conductivity as a function of x + iy and of the height above the ring. Each kind
draws the body in a frame and the body in its reference.
"""

import numpy as np


def water(point, height):
    return np.zeros(np.shape(point))


def direction(rng):
    return np.exp(2j * np.pi * rng.random())


def contrast(rng, sign=None):
    """From twofold to a hundredfold, either way."""
    return (sign or rng.choice([-1, 1])) * np.log(rng.choice([2, 3, 5, 10, 100]))


def painted(*layers, on=water):
    """Layers are pairs of a test for lying inside and a log conductivity; later ones lie on top."""

    def body(point, height):
        logs = on(point, height)
        for inside, value in layers:
            logs = np.where(inside(point, height), value, logs)
        return logs

    return body


def disk(centre, radius):
    return lambda point, height: np.abs(point - centre) < radius


def ellipse(centre, radius, stretch, heading):
    def inside(point, height):
        local = (point - centre) / heading
        return np.hypot(local.real / stretch, local.imag * stretch) < radius

    return inside


def box(centre, half_length, half_width, heading):
    def inside(point, height):
        local = (point - centre) / heading
        return (np.abs(local.real) < half_length) & (np.abs(local.imag) < half_width)

    return inside


def places(rng, radii, reach=0.88):
    """Centres of disks that lie within `reach` and apart."""
    while True:
        centres = []
        for radius in radii:
            trials = (
                (reach - radius) * np.sqrt(rng.random(50)) * np.exp(2j * np.pi * rng.random(50))
            )
            for centre, other in zip(centres, radii, strict=False):
                trials = trials[np.abs(trials - centre) > radius + other + 0.06]
            centres += list(trials[:1])
        if len(centres) == len(radii):
            return centres


def objects(rng):
    radii = rng.uniform(0.14, 0.3, rng.integers(1, 4))
    layers = []
    for centre, radius in zip(places(rng, radii), radii, strict=True):
        shapes = (
            disk(centre, radius),
            ellipse(centre, 0.85 * radius, 1.25, direction(rng)),
            box(centre, 0.8 * radius, 0.7 * radius, direction(rng)),
        )
        layers.append((shapes[rng.choice(3, p=[0.6, 0.2, 0.2])], contrast(rng)))
    return painted(*layers), water


def at_the_wall(rng):
    radius = rng.uniform(0.15, 0.4)
    centre = (1 - radius - rng.choice([-0.08, 0, 0.02, 0.05])) * direction(rng)
    return painted((disk(centre, radius), contrast(rng))), water


def many(rng):
    radii, sign = rng.uniform(0.08, 0.13, rng.integers(6, 10)), rng.choice([-1, 0])
    disks = map(disk, places(rng, radii), radii)
    return painted(*[(inside, contrast(rng, sign)) for inside in disks]), water


def nested(rng):
    outer = rng.uniform(0.45, 0.7)
    centre, inner = places(rng, [outer])[0], outer * rng.uniform(0.3, 0.55)
    within = centre + 0.8 * (outer - inner) * rng.random() * direction(rng)
    shell = rng.choice([-1, 1]) * rng.uniform(0.4, 1.2)
    return painted((disk(centre, outer), shell), (disk(within, inner), contrast(rng))), water


def layer(rng):
    up, level = direction(rng), rng.uniform(-0.2, 0.6)
    value = rng.choice([-1, 1]) * rng.uniform(0.4, 2.3)
    return painted((lambda point, height: (point / up).real > level, value)), water


def smooth_field(rng):
    centres = 0.8 * np.sqrt(rng.random(3)) * np.exp(2j * np.pi * rng.random(3))
    widths, peaks = rng.uniform(0.25, 0.6, 3), rng.normal(0, 0.5, 3)
    slope = rng.uniform(0, 0.4) * direction(rng)

    def body(point, height):
        bells = np.exp(-0.5 * np.abs((point[..., None] - centres) / widths) ** 2)
        return bells @ peaks + (point * slope).real

    return body


def smooth(rng):
    return smooth_field(rng), water


def rods(rng):
    radii = rng.uniform(0.12, 0.27, rng.integers(1, 3))
    disks = map(disk, places(rng, radii), radii)
    return painted(*[(inside, contrast(rng)) for inside in disks]), water


def ball(rng):
    radius = rng.uniform(0.17, 0.33)
    centre = places(rng, [radius])[0]

    def inside(point, height):
        return np.hypot(np.abs(point - centre), height) < radius

    return painted((inside, rng.choice([-1, -1, 1]) * np.log(100))), water


def faint(rng):
    radii = rng.uniform(0.2, 0.35, rng.integers(1, 3))
    disks = map(disk, places(rng, radii), radii)
    values = rng.choice([-1, 1], 2) * rng.uniform(0.1, 0.3, 2)
    return painted(*zip(disks, values, strict=False)), water


def large(rng):
    radius = rng.uniform(0.55, 0.8)
    return painted((disk(places(rng, [radius], 0.95)[0], radius), contrast(rng))), water


def lining(rng):
    """A deposit on the wall, or fat round a limb with its bone."""
    bore, bone = disk(0.04 * direction(rng), rng.uniform(0.75, 0.88)), 0.35 * direction(rng)
    layers = [(lambda point, height: ~bore(point, height), -rng.uniform(0.5, 1.6))]
    return painted(*layers, *[(disk(bone, 0.2), -2.3)] * rng.integers(2)), water


def drifted(rng):
    """Objects in water that has warmed or cooled."""
    body, drift = objects(rng)[0], rng.choice([-1, 1]) * rng.uniform(0.02, 0.1)
    return lambda point, height: body(point, height) + drift, water


def beside_a_fixture(rng):
    """The reference already holds an object."""
    radii = rng.uniform(0.15, 0.28, 2)
    fixture, added = ((inside, contrast(rng)) for inside in map(disk, places(rng, radii), radii))
    return painted(fixture, added), painted(fixture)


def in_uneven_water(rng):
    field, body = smooth_field(rng), objects(rng)[0]

    def uneven(point, height):
        return field(point, height) / 2

    return lambda point, height: uneven(point, height) + body(point, height), uneven


def chequered(rng):
    turn, side, value = direction(rng), rng.uniform(0.55, 0.9), rng.uniform(0.3, 0.9)

    def body(point, height):
        local = np.pi * point / (turn * side)
        return value * np.sign(np.sin(local.real) * np.sin(local.imag))

    return body, water


def sectors(rng):
    turn, values = direction(rng), rng.permutation([0, -1, 0.7, -0.4, 1.2])[: rng.integers(3, 6)]

    def body(point, height):
        share = np.angle(point / turn) / (2 * np.pi) % 1
        return values[(share * len(values)).astype(int) % len(values)]

    return body, water


def spiral(rng):
    turn, pitch, value = direction(rng), rng.uniform(5, 8), contrast(rng) / 2

    def inside(point, height):
        return np.cos(np.angle(point / turn) + pitch * np.abs(point)) > 0.4

    return painted((inside, value)), water


def baffles(rng):
    """Thin plates that stand in from the wall."""
    turn, count, length = direction(rng), rng.integers(2, 5), rng.uniform(0.3, 0.55)
    headings = turn * np.exp(2j * np.pi * np.arange(count) / count)
    return painted(*[(box(out, length, 0.04, out), -np.log(100)) for out in headings]), water


def ripples(rng):
    centre, wave, peak = 0.4 * direction(rng), rng.uniform(6, 10), rng.uniform(0.3, 0.8)
    return lambda point, height: peak * np.cos(wave * np.abs(point - centre)), water


def leaning_rod(rng):
    radius = rng.uniform(0.15, 0.25)
    centre, lean = places(rng, [radius], 0.75)[0], rng.uniform(0.3, 0.6) * direction(rng)

    def inside(point, height):
        return np.abs(point - centre - lean * height) < radius

    return painted((inside, -np.log(100))), water


def strata(rng):
    up, wave, value = direction(rng), rng.uniform(5, 9), rng.uniform(0.4, 1.5) * rng.choice([-1, 1])
    return painted((lambda point, height: np.cos(wave * (point / up).real + 1) > 0, value)), water


def cross(rng):
    centre, heading, value = places(rng, [0.55])[0], direction(rng), contrast(rng)
    return painted(*[(box(centre, 0.52, 0.11, heading * arm), value) for arm in (1, 1j)]), water


def pipe(rng):
    """A closed wall, with water inside it."""
    radius = rng.uniform(0.35, 0.6)
    centre = places(rng, [radius])[0]
    return painted((disk(centre, radius), contrast(rng)), (disk(centre, radius - 0.12), 0)), water


def graded(rng):
    """An object whose contrast fades from one side to the other."""
    radius, heading, value = rng.uniform(0.35, 0.6), direction(rng), contrast(rng) / 2
    centre = places(rng, [radius])[0]

    def body(point, height):
        local = (point - centre) / (radius * heading)
        return value * (np.abs(local) < 1) * (0.55 + 0.45 * local.real)

    return body, water


def bullseye(rng):
    """Rings that are resistive and conductive by turns."""
    radius, value = rng.uniform(0.6, 0.85), rng.uniform(0.4, 1.2) * rng.choice([-1, 1])
    centre = places(rng, [radius], 0.95)[0]
    return painted(
        *[(disk(centre, radius * (1 - n / 4)), value * (-1) ** n) for n in range(4)]
    ), water


def froth(rng):
    """Dozens of bubbles, too small to be seen one by one, which gather on one side."""
    centres = 0.3 * direction(rng) + 0.35 * rng.normal(size=(40, 2)) @ [1, 1j]
    return painted(*[(disk(centre, rng.uniform(0.04, 0.07)), -4.6) for centre in centres]), water


def horseshoe(rng):
    """A thick wall that is open on one side."""
    radius, heading, value = rng.uniform(0.45, 0.7), direction(rng), contrast(rng)
    centre = places(rng, [radius])[0]
    mouth = box(centre + radius * heading, radius, 0.35 * radius, heading)
    return painted(
        (disk(centre, radius), value), (disk(centre, 0.6 * radius), 0), (mouth, 0)
    ), water


USUAL = objects, at_the_wall, many, nested, layer, smooth, rods, ball
FURTHER = faint, large, lining, drifted, beside_a_fixture, in_uneven_water
FURTHER += chequered, sectors, ripples, pipe, baffles, cross, bullseye
UNFORESEEN = spiral, leaning_rod, strata, graded, horseshoe, froth
"""No prior has these. Keep it so: they measure what happens to a body that nobody expected."""

KINDS = USUAL + FURTHER + UNFORESEEN
TALL = rods, ball, leaning_rod
NEED_A_REFERENCE = beside_a_fixture, in_uneven_water
"""To be scored, since their truth is a change."""

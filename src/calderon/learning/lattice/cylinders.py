"""The cylinders that users have: any usual height, rings, numbering and protocol."""

import numpy as np

from calderon.geometry.body import Outline, Prism
from calderon.geometry.instrument import Instrument, Protocol
from calderon.geometry.named_outlines import evenly, named_outline
from calderon.learning.lattice.vessels import Vessel
from calderon.learning.setups import any_protocol
from calderon.runtime.chance import log_uniform

_LAYOUTS = {
    **{(2, 16): 0.4, (2, 8): 0.14, (2, 12): 0.05, (2, 24): 0.01, (2, 32): 0.01},
    **{(3, 8): 0.07, (3, 12): 0.04, (3, 16): 0.12, (4, 8): 0.08, (4, 12): 0.02, (4, 16): 0.06},
}
"""The share of vessels with so many rings of so many electrodes."""
_LIVING_SHARE = 0.15


def _prism(rng: np.random.Generator, rings: int, each: int, *, living: bool) -> Prism:
    """About 1 in radius, numbered ring by ring."""
    oval = rng.random() < (0.7 if living else 0.06)
    outline = str(rng.choice(["ellipse", "thorax"])) if oval else "circle"
    points = named_outline(outline, 2, 2 * rng.uniform(0.62, 1) if oval else None)
    height = 2 * (rng.lognormal(0, 0.12) if rng.random() < 0.5 else log_uniform(rng, 0.4, 2.2))
    pitch, middle = height / rings, height / 2
    if rng.random() < 0.6:
        pitch = min(pitch * rng.uniform(0.35, 1.15), rng.uniform(0.9, 1.3))
        room = (height - (rings - 0.4) * pitch) / 2
        middle += room * rng.uniform(-0.8, 0.8) * (rng.random() < 0.4)
    if living:
        pitch, middle = min(rng.uniform(0.3, 0.8), height / 2), height / 2
    first = np.pi / 2 if rng.random() < 0.5 else rng.uniform(0, 2 * np.pi)
    ring = evenly(points, each, first, clockwise=rng.random() < 0.6)
    spacing = abs(ring[1] - ring[0])
    staggered = rng.random() < (0.35 + 0.5 * living if each == 8 else 0.12)
    centres = ring + (ring[1] - ring[0]) / 2 * staggered * (np.arange(rings) % 2)[:, None]
    width = min(spacing * rng.uniform(0.2, 0.42 if staggered else 0.6), 0.3)
    count, levels = rings * each, middle + pitch * (np.arange(rings) - (rings - 1) / 2)
    return Prism(
        section=Outline(points=points, centres=centres.ravel(), widths=np.full(count, width)),
        height=height,
        levels=levels.repeat(each),
        heights=np.full(count, min(width * log_uniform(rng, 0.8, 2), 0.5 * pitch)),
    )


def _protocol(rng: np.random.Generator, rings: int, each: int, *, living: bool) -> Protocol:
    """Through the rings in turn, up and down between them, or round each by itself."""
    count, kind = rings * each, rng.uniform(0.55 * living, 1)
    if kind < 0.15:
        ring = Protocol.pairs(each, driven=True)
        patterns = ring.distinct_currents[0], ring.distinct_meters[0]
        every = Protocol.crossing(*(np.kron(np.eye(rings), rows) for rows in patterns))
        drive, meter = np.divmod(np.arange(every.size), count)
        across = drive // each != meter // each
        return every.subset(~every.on_driven & ~(across & (rng.random() < 0.3)))
    adjacent = rng.random() < 0.4 + 0.3 * living or count > 48
    protocol = Protocol.pairs(count) if adjacent else any_protocol(rng, count)
    if kind < 0.65:
        return protocol
    columns = np.arange(count).reshape(rings, each).T.copy()
    if kind < 0.8:  # The square pattern, in place of the zigzag.
        columns[1::2] = columns[1::2, ::-1]
    numbers = np.argsort(columns.ravel())
    return Protocol(currents=protocol.currents[:, numbers], meters=protocol.meters[:, numbers])


def random_cylinder(rng: np.random.Generator, protocols: int) -> Vessel:
    """A tank, or at times a chest with two belts, under so many protocols."""
    living = rng.random() < _LIVING_SHARE
    rings, each = list(_LAYOUTS)[rng.choice(len(_LAYOUTS), p=list(_LAYOUTS.values()))]
    if living:
        rings, each = 2, int(rng.choice([8, 8, 16]))
    body = _prism(rng, rings, each, living=living)
    instruments = tuple(
        Instrument.on(body, name="a cylinder", protocol=_protocol(rng, rings, each, living=living))
        for _ in range(protocols)
    )
    warp = rng.uniform(0.04, 0.14) if living else log_uniform(rng, 0.001, 0.025)
    return Vessel(instruments=instruments, warp=warp, living=living)

"""The instruments that a lattice operator serves."""

from dataclasses import dataclass

import numpy as np

from calderon.geometry.body import Prism
from calderon.geometry.cells import mesh_of
from calderon.geometry.instrument import Instrument

_ALIKE = 0.06  # In radii. Training allows for errors of about this size.
# Of cylinders, in radii. These ranges are a little wider than those of training.
_HEIGHTS, _WIDEST_GAP, _MOST_ELONGATION = (0.7, 5.0), 2.3, 1.85


def _layout(instrument: Instrument) -> np.ndarray:
    """The far corner of the body's box and each electrode, in radii from the near corner."""
    mesh = mesh_of(instrument)
    points = np.array([mesh.nodes.max(0), *mesh.electrode_centres])
    return (points - mesh.nodes.min(0)) / instrument.size


def is_usual_cylinder(instrument: Instrument) -> bool:
    """Whether it is an upright body about as round as a chest, with two to four full rings."""
    if not isinstance(body := instrument.body, Prism):
        return False
    order, section = np.argsort(body.levels), body.section
    steps = np.diff(body.levels[order]) / body.radius
    rings = np.split(section.centres[order], 1 + np.flatnonzero(steps > _ALIKE))
    turns = [np.sort(ring / section.perimeter % 1) for ring in rings]
    return (
        2 <= len(rings) <= 4
        and all(8 <= len(own) <= 32 for own in turns)
        and all(np.diff(own, append=own[0] + 1).max() < 1.6 / len(own) for own in turns)
        and steps.max() < _WIDEST_GAP
        and _HEIGHTS[0] < body.height / body.radius < _HEIGHTS[1]
        and section.elongation < _MOST_ELONGATION
    )


@dataclass(frozen=True)
class Served:
    """One body with its electrodes, of any size and under any protocol; or the usual cylinders."""

    name: str = "cylinders of two to four rings"
    layout: list[list[float]] | None = None

    @classmethod
    def of(cls, instrument: Instrument | None) -> "Served":
        return cls(instrument.name, _layout(instrument).round(4).tolist()) if instrument else cls()

    def include(self, instrument: Instrument) -> bool:
        if self.layout is None:
            return is_usual_cylinder(instrument)
        own = _layout(instrument)
        return own.shape == np.shape(self.layout) and np.abs(own - self.layout).max() < _ALIKE

"""A polar grid that follows a ring's electrodes, wherever they start and however spaced."""

from dataclasses import dataclass

import numpy as np

from calderon.geometry.grids import PolarGrid, Resampler
from calderon.geometry.instrument import Electrodes


def ring_order(electrodes: Electrodes) -> tuple[np.ndarray, np.ndarray]:
    """The electrodes in anticlockwise order from the first, and their rising angles.

    The angles end with that of the first electrode, one turn later.
    """
    turns = (electrodes.centres - electrodes.centres[0]) % (2 * np.pi)
    order = np.argsort(turns)
    return order, electrodes.centres[0] + np.append(turns[order], 2 * np.pi)


@dataclass(frozen=True, kw_only=True)
class RingGrid(PolarGrid):
    """The angles start at the first electrode, and each gap between electrodes has as many.

    Attributes:
        stations: The angles from `ring_order`.
    """

    stations: tuple[float, ...]

    @classmethod
    def of(cls, grid: PolarGrid, electrodes: Electrodes) -> "RingGrid":
        stations = tuple(ring_order(electrodes)[1].tolist())
        return cls(angles=grid.angles, rings=grid.rings, radius=grid.radius, stations=stations)

    @property
    def _even(self) -> np.ndarray:
        """Where the stations would be on an evenly spaced ring that starts at +x."""
        return np.linspace(0, 2 * np.pi, len(self.stations))

    @property
    def points(self) -> np.ndarray:
        steps = 2 * np.pi * np.arange(self.angles) / self.angles
        angles = np.interp(steps, self._even, self.stations)
        return np.outer(np.exp(1j * angles), np.linspace(0, self.radius, self.rings))

    def to_points(self, points: np.ndarray) -> Resampler:
        first = self.stations[0]
        angles = first + (np.angle(points) - first) % (2 * np.pi)
        evened = np.exp(1j * np.interp(angles, self.stations, self._even))
        return super().to_points(np.abs(points) * evened)

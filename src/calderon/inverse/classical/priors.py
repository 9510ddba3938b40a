"""The normal prior of the log conductivity: a sum of modes with independent coefficients."""

from functools import reduce

import numpy as np

from calderon.inverse.classical.lattice import Lattice, along

_MARGIN = 0.25  # In radii. Nearer walls of the cosines' box would show as four directions.
_FINEST = 0.6  # Of the lattice's highest frequency.
_LENGTH = 0.17  # In radii, over which the correlation falls.


class Matern:
    """A field whose correlation falls exponentially, as that of objects with edges does.

    Its variance is about 1, away from the boundary.
    """

    def __init__(self, lattice: Lattice) -> None:
        self._waves, squares, shares, self._leeway = [], [], [], lattice.leeway
        highest, margin = _FINEST * np.pi / lattice.spacing, _MARGIN * lattice.radius
        for axis in lattice.axes[::-1]:
            numbers = np.arange(0, highest, np.pi / (np.ptp(axis) + 2 * margin))
            self._waves.append(np.cos(np.outer(numbers, axis - axis[0] + margin), dtype=np.float32))
            squares.append(numbers**2)
            shares.append(np.where(numbers, 2.0, 1.0))
        square = reduce(np.add.outer, squares).ravel()
        self._count, self._kept = len(square), np.flatnonzero(square < highest**2)
        spectrum = (1 + (_LENGTH * lattice.radius) ** 2 * square) ** (-(lattice.dimension + 1) / 2)
        spectrum *= reduce(np.multiply.outer, shares).ravel() / spectrum[self._kept].sum()
        self._scales = np.sqrt(spectrum[self._kept], dtype=np.float32)

    def modes(self, fields: np.ndarray) -> np.ndarray:
        """The products (count, modes) of fields (count, nodes) with each mode."""
        return along(fields * self._leeway, self._waves).take(self._kept, 1) * self._scales

    def fields(self, coefficients: np.ndarray, power: int = 1) -> np.ndarray:
        """Sums (count, nodes) of the modes, or of their squares, with `coefficients`."""
        full = np.zeros((len(coefficients), self._count), np.float32)
        full[:, self._kept] = coefficients * self._scales**power
        return along(full, [waves.T**power for waves in self._waves]) * self._leeway**power

    def variance(self) -> np.ndarray:
        """At each node."""
        return self.fields(np.ones((1, len(self._kept))), 2)[0]

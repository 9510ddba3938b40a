"""Normal priors of the log conductivity, and their estimates in data space."""

from functools import reduce

import numpy as np

from calderon.inverse.classical.lattice import Lattice, along

_MARGIN = 0.25  # In radii. Nearer walls of the cosines' box would show as four directions.
_FINEST = 0.6  # Of the lattice's highest frequency.
_MATERN = (0.3, 0.5), (0.2, 3.0)
_NEGLIGIBLE = 1e-7
_GREIT_BLUR = 0.07


class Prior:
    """Fields that are sums of modes with independent normal coefficients.

    Attributes:
        spectra: For each part of the prior, and last for the background, the variance of each mode.
    """

    spectra: np.ndarray

    def modes(self, fields: np.ndarray) -> np.ndarray:
        """The products (count, modes) of fields (count, nodes) with each mode."""
        raise NotImplementedError

    def fields(self, coefficients: np.ndarray) -> np.ndarray:
        """The images (count, nodes) of coefficients (count, modes)."""
        raise NotImplementedError

    def variance(self, spectrum: np.ndarray) -> np.ndarray:
        """At each node, for the variance of each mode."""
        return np.square(self.fields(np.diag(np.sqrt(spectrum)))).sum(0)

    def grams(self, slopes: np.ndarray) -> list[np.ndarray]:
        """The covariance of the data under each part, given its slopes (size, modes)."""
        kept = self.spectra > _NEGLIGIBLE * self.spectra.max(1, keepdims=True)
        scaled = (
            slopes.compress(modes, 1) * np.sqrt(spectrum[modes])
            for spectrum, modes in zip(self.spectra, kept, strict=True)
        )
        return [part @ part.T for part in scaled]


class Matern(Prior):
    """A rough field, whose spectrum is that of objects with edges, plus a smooth one."""

    def __init__(self, lattice: Lattice) -> None:
        self._waves, squares, shares = [], [], []
        highest = _FINEST * np.pi / lattice.spacing
        for axis in lattice.axes[::-1]:
            margin = _MARGIN * lattice.radius
            numbers = np.arange(0, highest, np.pi / (np.ptp(axis) + 2 * margin))
            self._waves.append(np.cos(np.outer(numbers, axis - axis[0] + margin), dtype=np.float32))
            squares.append(numbers**2)
            shares.append(np.where(numbers, 2.0, 1.0))
        square, share = (
            reduce(np.add.outer, squares).ravel(),
            reduce(np.multiply.outer, shares).ravel(),
        )
        self._count, self._kept = len(square), np.flatnonzero(square < highest**2)
        square, share = square[self._kept] * lattice.radius**2, share[self._kept]
        spectra = [
            (1 + length**2 * square) ** -(order + lattice.dimension / 2)
            for length, order in _MATERN
        ]
        self.spectra = np.array([*(s * share / s.sum() for s in spectra), square == 0])

    def modes(self, fields: np.ndarray) -> np.ndarray:
        return along(fields, self._waves).take(self._kept, 1)

    def fields(self, coefficients: np.ndarray, power: int = 1) -> np.ndarray:
        full = np.zeros((len(coefficients), self._count), np.float32)
        full[:, self._kept] = coefficients
        return along(full, [waves.T**power for waves in self._waves])

    def variance(self, spectrum: np.ndarray) -> np.ndarray:
        return self.fields(spectrum[None], 2)[0]


class PointTargets(Prior):
    """GREIT's training set: a small target anywhere in the body, to be shown as an even blur.

    The matrix that does so best in the mean square (Adler et al., 2009) is the estimate under a
    white prior, blurred.
    """

    def __init__(self, lattice: Lattice) -> None:
        self._kept, self._size = np.flatnonzero(lattice.cover > 0), lattice.size
        self._blur = lattice.blur(_GREIT_BLUR)
        # A node at the boundary stands for fewer targets, each of which fills more of it.
        cover = lattice.cover[self._kept]
        spread = (0.1 * lattice.radius / lattice.spacing) ** lattice.dimension * 10
        self.spectra = np.array([np.r_[spread / cover.clip(0.3), 0], np.r_[0 * cover, 1]])
        self._cover = cover.astype(np.float32)
        self._seen = along(lattice.cover[None].astype(np.float32), self._blur).clip(0.05)

    def modes(self, fields: np.ndarray) -> np.ndarray:
        return np.c_[fields.take(self._kept, 1), fields.sum(1)]

    def fields(self, coefficients: np.ndarray) -> np.ndarray:
        full = np.zeros((len(coefficients), self._size), np.float32)
        full[:, self._kept] = coefficients[:, :-1] * self._cover
        return along(full, self._blur) / self._seen + coefficients[:, -1:].astype(np.float32)

"""Least squares with a total-variation penalty, by the alternating direction method.

Cosines diagonalise the lattice's Laplacian, so each round's linear system is the identity plus a
matrix of the data's rank, and is solved exactly by thin products.
"""

import numpy as np

from calderon.inverse.classical.evidence import inverse
from calderon.inverse.classical.lattice import Lattice, along

_ROUNDS = 40
_RELAXATION = 1.7
_FREE_CONSTANT = 1e-4  # Stands in for the zero eigenvalue of the constant, which has no gradient.


class System:
    """The linear system of each round.

    Args:
        slopes: Of the data, by `Variation.modes`.
        errors: The data's covariance.
        weight: Of the total variation.
        threshold: About the size of the solution's gradients. It sets only the speed.
    """

    def __init__(
        self, slopes: np.ndarray, errors: np.ndarray, weight: float, threshold: float
    ) -> None:
        self.slopes, self.threshold, exact = slopes, threshold, slopes.astype(float)
        self.precision = inverse(exact @ exact.T + weight / threshold * errors)


class Variation:
    """Σ |∇x| over the body, for fields (frames, nodes)."""

    def __init__(self, lattice: Lattice) -> None:
        self._shape, self._cosines, squares = lattice.shape, [], np.zeros(())
        for size in lattice.shape:
            numbers = np.arange(size) * np.pi / size
            waves = np.cos(np.outer(numbers, np.arange(size) + 0.5))
            waves /= np.linalg.norm(waves, axis=1)[:, None]
            self._cosines.append(waves.astype(np.float32))
            squares = np.add.outer(squares, 2 - 2 * np.cos(numbers))
        self._scales = (np.maximum(squares.ravel(), _FREE_CONSTANT) ** -0.5).astype(np.float32)
        # A little weight outside the body keeps the field level there.
        self._weights = (lattice.cover.clip(0.25, 1) / lattice.leeway).astype(np.float32)

    def _gradient(self, fields: np.ndarray) -> np.ndarray:
        grid = fields.reshape(-1, *self._shape)
        out = np.zeros((len(self._shape), *grid.shape), np.float32)
        for axis, part in enumerate(out, 1):
            before = (slice(None),) * axis
            np.subtract(grid[*before, 1:], grid[*before, :-1], out=part[*before, :-1])
        return out.reshape(len(out), *fields.shape)

    def _transposed(self, gradients: np.ndarray) -> np.ndarray:
        """Needs the gradient's zeros at the far ends, which let it work on flat arrays."""
        out, stride = -gradients.sum(0), 1
        for part, size in zip(gradients[::-1], self._shape[::-1], strict=True):
            out[:, stride:] += part[:, :-stride]
            stride *= size
        return out

    def __call__(self, fields: np.ndarray) -> np.ndarray:
        return np.sqrt(np.square(self._gradient(fields)).sum(0)) @ self._weights

    def steepness(self, fields: np.ndarray) -> float:
        """The size of the gradient where the fields vary."""
        squares = np.square(self._gradient(fields)).sum((0, 1)) @ self._weights
        return float(squares / (self(fields).sum() + 1e-30)) + 1e-12

    def modes(self, fields: np.ndarray) -> np.ndarray:
        """The products of fields with the cosines, each scaled to a gradient of length 1."""
        return along(fields, self._cosines) * self._scales

    def minimise(
        self, system: System, data: np.ndarray, fields: np.ndarray, duals: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The x with the least ½|J x - data|² + weight·Σ|∇x|, from a first guess `fields`.

        Also returns the dual variables, which speed up a next call on a similar problem.
        """
        slopes, threshold = system.slopes, np.float32(system.threshold)
        limit, sines = threshold * self._weights, [waves.T for waves in self._cosines]
        split, scaled = self._gradient(fields), duals * threshold
        constant = along(fields, self._cosines)[:, 0] / self._scales[0]
        for _ in range(_ROUNDS):
            modes = self.modes(self._transposed(split - scaled))
            modes[:, 0] = constant
            modes += ((data - modes @ slopes.T) @ system.precision).astype(np.float32) @ slopes
            constant, fields = modes[:, 0], along(modes * self._scales, sines)
            moved = _RELAXATION * self._gradient(fields) + (1 - _RELAXATION) * split + scaled
            scaled = moved * (limit / np.maximum(np.sqrt(np.square(moved).sum(0)), limit))
            split = moved - scaled
        return fields, np.asarray(scaled / threshold)

"""Least squares with a total-variation penalty, by the alternating direction method.

Cosines diagonalise the lattice's Laplacian, so each round's linear system is the identity plus a
matrix of the data's rank, and is solved exactly by two thin products.
"""

import numpy as np

from calderon.inverse.classical.lattice import Lattice, along

_ROUNDS = 40
_RELAXATION = 1.7
_FREE_CONSTANT = 1e-4

Factors = tuple[np.ndarray, np.ndarray, np.ndarray]


class Variation:
    """Σ |∇x| over the body, for fields (frames, nodes)."""

    def __init__(self, lattice: Lattice) -> None:
        self._shape, self._cosines, squares = lattice.shape, [], np.zeros(())
        for size in lattice.shape:
            numbers = np.arange(size) * np.pi / size
            waves = np.cos(np.outer(numbers, np.arange(size) + 0.5))
            self._cosines.append(
                (waves / np.linalg.norm(waves, axis=1)[:, None]).astype(np.float32)
            )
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

    def steepness(self, fields: np.ndarray) -> np.ndarray:
        """The size of the gradient where each field varies."""
        return np.square(self._gradient(fields)).sum(0) @ self._weights / (self(fields) + 1e-30)

    def factored(self, slopes: np.ndarray) -> Factors:
        """Left singular vectors and squared values of slopes / √Laplacian, and that matrix."""
        scaled = (along(slopes, self._cosines) * self._scales).astype(float)
        squares, left = np.linalg.eigh(scaled @ scaled.T)
        squares, left = squares[::-1].clip(1e-30), left[:, ::-1]
        return left, squares, scaled

    def minimise(
        self,
        factors: Factors,
        data: np.ndarray,
        weight: float,
        fields: np.ndarray,
        duals: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The x with the least ½|slopes x - data|² + weight·Σ|∇x|, from a first guess `fields`.

        Also returns the dual variables, which speed up a next call on a similar problem.
        """
        left, squares, scaled = factors
        threshold = (self.steepness(fields) + 1e-12)[:, None].astype(np.float32)
        penalty = weight / threshold
        rank = max(int((squares > 0.003 * penalty.min()).sum()), 1)
        left, sizes = left[:, :rank], np.sqrt(squares[:rank])
        right = ((left / sizes).T @ scaled).astype(np.float32)
        wanted = (data @ left / sizes).astype(np.float32)
        shares = (sizes**2 / (sizes**2 + penalty)).astype(np.float32)
        limit, sines = threshold * self._weights, [waves.T for waves in self._cosines]

        split = self._gradient(fields)
        duals = np.zeros_like(split) if duals is None else duals * threshold
        constant = along(fields, self._cosines)[:, 0] / self._scales[0]
        for _ in range(_ROUNDS):
            modes = along(self._transposed(split - duals), self._cosines) * self._scales
            modes[:, 0] = constant
            modes += (shares * (wanted - modes @ right.T)) @ right
            constant, fields = modes[:, 0], along(modes * self._scales, sines)
            moved = _RELAXATION * self._gradient(fields) + (1 - _RELAXATION) * split + duals
            duals = moved * (limit / np.maximum(np.sqrt(np.square(moved).sum(0)), limit))
            split = moved - duals
        return fields, duals / threshold

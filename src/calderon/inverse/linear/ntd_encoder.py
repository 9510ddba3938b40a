"""From a noisy NtD matrix to its background, its noise level and the network's input."""

from functools import cached_property

import numpy as np

from calderon.forward.noise import kernel_norm, noise_profile
from calderon.geometry.fourier import frequencies, truncate, unit_ntd
from calderon.inverse.linear.bounded_noise import BoundedNoise
from calderon.inverse.linear.diagonal_noise import disk_diagonal_error
from calderon.inverse.linear.spectrum import ENTRIES, MODES, by_frequency
from calderon.inverse.linear.wiener import Encoding, Wiener
from calderon.inverse.misfit import NTD_TOLERANCE
from calderon.runtime.chance import MEDIAN_OF_NORMAL
from calderon.runtime.errors import InputError

LEAST_NOISE = 0.003
"""Cleaner data is taken to have this level, below which the solvers' own errors dominate."""

NOT_POSITIVE = (
    "The NtD matrix is not finite with a positive diagonal. "
    "Check for missing values, and that current into the body counts as positive."
)

_QUARTILE_OF_NORMAL = 0.3186  # The lower one of its absolute value.
_MESH_ERROR = 0.003  # Expected relative error at mode 32 of data from someone else's mesh.
_QUIET = 0.01  # Under more noise than this, that of the diagonal is not looked for.
_DIAGONAL_WORTH = 16  # The δ‖R‖ that disturbs the low modes as much as its relative error does.
_MESH_PRIOR = np.diag([0.0, 1.0])


def rough_resistivity(ntd: np.ndarray) -> np.ndarray:
    """j R_jj of the high modes, which see only the rim; so it is alike for all of them."""
    n_modes = ntd.shape[-1] // 2
    levels = ntd.diagonal(0, 1, 2) * frequencies(n_modes)
    rough = np.sort(levels)[:, n_modes]
    if not (np.isfinite(ntd).all() and (rough > 0).all()):
        raise InputError(NOT_POSITIVE)
    high = levels.reshape(len(ntd), 2, n_modes)[..., n_modes // 2 - 1 :]
    cosines, sines = high.sum(2).T
    if (cosines > 1.8 * sines).any():
        raise InputError(
            "The cosines and sines of the NtD matrix do not match. "
            "Order its rows and columns cos θ … cos Jθ, then sin θ … sin Jθ."
        )
    if (high[..., -1].sum(1) > 3 * high[..., 0].sum(1)).any():
        raise InputError(
            "The matrix's diagonal grows with the frequency, as a Dirichlet-to-Neumann matrix's "
            "does. Give its inverse."
        )
    return rough


class NtdEncoder:
    """Encodes matrices of `n_modes` modes, of which it uses up to 32.

    Args:
        basis: A prior's directions in noise units, from `fit_basis`.
        n_modes: J of the data.
        least_noise: Cleaner data is taken to have this level, if the network knows no lower one.
    """

    tolerance = NTD_TOLERANCE

    def __init__(self, basis: np.ndarray, n_modes: int, least_noise: float = 0.0) -> None:
        self._least_noise = max(least_noise, LEAST_NOISE)
        self.n_modes = n_modes = min(n_modes, MODES)
        self.coordinates = by_frequency(n_modes)
        self._present = present = self.coordinates.weights[0].reshape(2, MODES, ENTRIES)[0] != 0
        seen = (basis * present[..., None]).astype(float)
        left, strengths, right = np.linalg.svd(seen, full_matrices=False)
        self._left, self._right = left.astype(np.float32), right.astype(np.float32)
        self._wiener = Wiener(np.stack([strengths] * 2))
        self._bounded = BoundedNoise(
            n_modes, lambda ntd: _per_frequency(self.coordinates(ntd), self._left), self._wiener
        )
        self._visibility = np.square(self._right).reshape(-1, basis.shape[2]) * 2 / MODES

        # The diagonal holds the background, a mesh error that grows as j², and the body.
        unit, j = unit_ntd(n_modes), frequencies(n_modes)
        self._diagonals = np.stack([unit, unit * _MESH_ERROR * (j / MODES) ** 2]).astype(np.float32)
        variances, self._axes = np.linalg.eigh(seen[0] @ seen[0].T)
        self._variances = variances.clip(0)
        self._trends = self.coordinates(self._diagonals)[:, 0, 0] @ self._axes
        self._high = np.flatnonzero((j[:, None] + j > 1.25 * n_modes) & (j[:, None] < j))
        self._power = float(np.square(noise_profile(n_modes)).sum())
        self.size = 2 * int(present.sum()) - n_modes  # Frequency 0 has no sines.

    def deviation(self, ntd: np.ndarray) -> np.ndarray:
        """δ‖R‖ on a background of about 1, from the antisymmetric part, which is pure noise."""
        whitened = ntd / noise_profile(self.n_modes)
        size = whitened.shape[1]
        odd = np.sqrt(np.square(whitened - whitened.mT).sum((1, 2)) / (2 * size * (size - 1)))
        if (odd > 1e-4).all():
            return odd
        # Symmetrised data still shows its noise in high modes, where bodies leave little trace.
        high = np.abs(whitened.reshape(len(ntd), -1)[:, self._high[:: 1 + len(self._high) // 200]])
        even = np.quantile(high, 0.25, axis=1, method="lower") / _QUARTILE_OF_NORMAL * 2**0.5
        if self.n_modes < MODES // 2:  # Few modes all hold the body, but not in every direction.
            weak = self.project(self.coordinates(ntd))[0][:, self._weakest]
            even = np.minimum(even, np.median(np.abs(weak), 1) / MEDIAN_OF_NORMAL)
        return np.where(odd > 1e-4, odd, even)

    @cached_property
    def _weakest(self) -> np.ndarray:
        """The third of the prior's directions that bodies move least; frequency 0 is left out."""
        counts, strengths = self._present.sum(1, keepdims=True), self._wiener.strengths
        real = (np.arange(strengths.shape[2]) < counts) & (np.arange(MODES) > 0)[:, None]
        return np.argsort(np.where(real, strengths, np.inf), None)[: 2 * real.sum() // 3]

    def _trend_sizes(self, ntd: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """Generalised least squares for the background and the mesh error, shape (frames, 2)."""
        observed = self.coordinates(ntd)[:, 0, 0] @ self._axes
        weighted = self._trends / (self._variances + deviation[:, None] ** 2)[:, None]
        normal = weighted @ self._trends.T + _MESH_PRIOR
        return np.linalg.solve(normal, weighted @ observed[..., None])[..., 0].astype(np.float32)

    def __call__(self, ntd: np.ndarray) -> Encoding:
        ntd = truncate(ntd, self.n_modes)
        rough = rough_resistivity(ntd)
        ntd = (ntd / rough[:, None, None]).astype(np.float32)
        norm, deviation = kernel_norm(ntd), self.deviation(ntd)
        if (quiet := deviation < _QUIET).any():
            deviation = np.hypot(deviation, quiet * _DIAGONAL_WORTH * disk_diagonal_error(ntd))
            deviation = deviation.astype(np.float32)
        noise = deviation / np.sqrt(np.maximum(norm**2 - self._power * deviation**2, norm**2 / 4))
        deviation = np.maximum(deviation, self._least_noise * norm)
        sizes = self._trend_sizes(ntd, deviation)
        scale = np.maximum(sizes[:, 0], 0.05)
        trends = (sizes @ self._diagonals.reshape(2, -1)).reshape(ntd.shape)
        matrices = (ntd - trends) / scale[:, None, None]
        deviation, signal = deviation / scale, self.coordinates(matrices)

        projected = _per_frequency(signal, self._left)
        quieter = self._bounded.sharpen(matrices, projected, deviation)
        estimate, shares, amplitude, levels = self._wiener(projected, quieter)
        context = np.hstack([shares[:, 0].reshape(len(ntd), -1) @ self._visibility - 1, levels])
        return Encoding(
            spectrum=_per_frequency(estimate, self._right),
            context=context[:, None],
            amplitude=amplitude,
            background=1 / (rough * scale),
            noise=noise,
            signal=signal.reshape(len(ntd), -1),
            deviation=deviation,
            encoder=self,
        )

    def project(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Signals or residuals along the prior's directions, and the strength of each."""
        along = _per_frequency(vectors.reshape(len(vectors), 2, MODES, -1), self._left)
        return along.reshape(len(vectors), -1), self._wiener.strengths.ravel()

    def residual(self, signal: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """What bodies with R(γ) - R(1) = `changes` leave unexplained."""
        return signal - self.coordinates(truncate(changes, self.n_modes)).reshape(signal.shape)


def _per_frequency(values: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """(frames, 2, frequencies, a) times one matrix (a, b) for each frequency."""
    grouped = values.reshape(-1, *values.shape[2:]).transpose(1, 0, 2) @ matrices
    return grouped.transpose(1, 0, 2).reshape(*values.shape[:3], -1)

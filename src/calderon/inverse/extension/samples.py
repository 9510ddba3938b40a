"""Sample pairs of a body and its NtD matrix, and the search among their turned copies."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import fft

from calderon.data.lazy import leading
from calderon.data.measurement import Frames
from calderon.forward.disk import rim_conductivity
from calderon.geometry.fourier import turn
from calderon.geometry.grids import PolarGrid, nearest_pixels
from calderon.inverse.extension.modulus import MAX_SAMPLES
from calderon.inverse.linear.priors import noise_deviations
from calderon.inverse.linear.spectrum import MODES, by_frequency
from calderon.runtime.errors import InputError
from calderon.runtime.progress import Progress, silent
from calderon.simulation.solved import solve_bodies

FINE = PolarGrid(angles=512, rings=128, radius=1)

_COARSE = PolarGrid(angles=128, rings=24, radius=0.96)
_CELLS = 64  # Along a side of the solver.
_MODEL_ERROR = 0.003  # The share of the signal below which data counts as noise.
_FEATURES = 10  # Directions of the data that are compared, for each angular frequency.

_to_polar = lru_cache(8)(lambda grid, shape: nearest_pixels(grid.points, shape))


def _spectra(changes: np.ndarray) -> np.ndarray:
    """Matrices → coordinates (MODES, count, ENTRIES) that a turn by φ multiplies by exp(imφ)."""
    parts = by_frequency(changes.shape[-1] // 2, in_noise_units=False)(changes)
    return np.ascontiguousarray((parts[:, 0] + 1j * parts[:, 1]).swapaxes(0, 1))


class Samples:
    """Bodies scaled to a background of 1, with their matrices. The first `MAX_SAMPLES` are used.

    Args:
        images: Shape (bodies, rows, columns).
        ntd: Their clean matrices. They are solved for if absent, or of fewer than 32 modes.
    """

    def __init__(
        self, images: Frames, ntd: Frames | None = None, progress: Progress = silent
    ) -> None:
        count = images.shape[0]
        if len(images.shape) != 3 or not count or (ntd is not None and ntd.shape[0] != count):
            raise InputError(
                f"Images of shape {images.shape} are no sample pairs. "
                "Give (bodies, rows, columns), with one NtD matrix for each or none at all."
            )
        solved = solve_bodies(
            leading(images, MAX_SAMPLES),
            ntd if ntd is not None and ntd.shape[1] >= 2 * MODES else None,
            _to_polar(_COARSE, images.shape[1:]),
            _CELLS,
            dtype=np.float32,
            progress=progress,
        )
        self.images, self.changes, self.logs = images, solved.changes, solved.logs
        self._features = lru_cache(4)(self._make_features)
        if not np.isfinite(self.changes).all():
            raise InputError("The pairs' NtD matrices are not finite. Give the images alone.")

    def __len__(self) -> int:
        return len(self.logs)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The data by frequency; its mean product with itself, and with the images."""
        data = _spectra(self.changes)
        images = fft.rfft(self.logs, axis=1)[:, :MODES].swapaxes(0, 1).copy()
        own, cross = ((data.mT @ other).real / len(self) for other in (data.conj(), images))
        return data, own.astype(float), cross * np.sqrt(_COARSE.areas)

    def _make_features(self, n_modes: int, noise: float, floor: float) -> tuple[np.ndarray, ...]:
        """The norm of data is that of the image which a linear regression would make of it."""
        (data, own, cross), deviations = self._moments, noise_deviations(n_modes)
        known, variances = deviations[..., None] > 0, (noise * deviations) ** 2 + floor**2
        system = own * known * known.mT + variances[..., None] * np.eye(own.shape[1])
        left, sizes, _ = np.linalg.svd(np.linalg.solve(system, cross * known), full_matrices=False)
        sizes[1:] *= 2**0.5
        metric = (left * sizes[:, None])[..., :_FEATURES].astype(np.complex64)
        features = data @ metric
        return metric, features, np.vecdot(features, features).real.sum(0)

    def nearest(self, change: np.ndarray, noise: float, count: int) -> "Copies":
        """Up to `count` turned and mirrored bodies, the nearest first.

        Args:
            change: R(γ) - R(1) of the body sought, with at most `MODES` modes.
            noise: δ‖R‖ of the paper's noise in it.
        """
        levels = np.maximum([noise, _MODEL_ERROR * np.linalg.norm(change)], 1e-5)
        metric, features, norms = self._features(len(change) // 2, *2 ** np.log2(levels).round())
        query = (_spectra(change[None]) @ metric).conj().mT
        products = np.stack([features @ query, (features @ query.conj()).conj()])[..., 0].mT
        products[..., 0] *= 2
        distances = norms[:, None] - fft.irfft(products, _COARSE.angles, norm="forward")
        each = -(-count // (2 * len(self)))  # Few bodies stand in at several angles.
        steps = distances.argmin(2, keepdims=True) if each == 1 else distances.argsort()[..., :each]
        order = np.argsort(np.take_along_axis(distances, steps, 2), axis=None)[:count]
        mirrored, bodies, _ = np.unravel_index(order, steps.shape)
        return Copies(self, bodies, steps.ravel()[order], mirrored)


@dataclass(frozen=True, eq=False)
class Copies:
    """Some of the pairs, mirrored in the x axis where asked, and then turned by whole steps."""

    pairs: Samples
    bodies: np.ndarray
    steps: np.ndarray
    mirrored: np.ndarray

    def take(self, chosen: np.ndarray) -> "Copies":
        return Copies(self.pairs, self.bodies[chosen], self.steps[chosen], self.mirrored[chosen])

    @property
    def changes(self) -> np.ndarray:
        """R(γ) - R(1) of each."""
        angles = 2 * np.pi * self.steps / _COARSE.angles
        return turn(self.pairs.changes[self.bodies], angles, self.mirrored)

    def _turned(self, logs: np.ndarray) -> np.ndarray:
        angles = logs.shape[1]
        sources = np.arange(angles) - self.steps[:, None] * (angles // _COARSE.angles)
        sources *= 1 - 2 * self.mirrored[:, None]
        return logs[np.arange(len(logs))[:, None], sources % angles]

    @property
    def vectors(self) -> np.ndarray:
        """log γ as rows whose Euclidean norm is that of L² of the disk."""
        logs = self._turned(self.pairs.logs[self.bodies]) * np.sqrt(_COARSE.areas, dtype=np.float32)
        return logs.reshape(len(logs), -1)

    @property
    def logs(self) -> np.ndarray:
        """log γ on the grid `FINE`."""
        images = np.concatenate([self.pairs.images[i : i + 1] for i in self.bodies.tolist()])
        values = _to_polar(FINE, images.shape[1:])(images)
        return self._turned(np.log(values / rim_conductivity(images)[:, None, None]))

"""From a noisy NtD matrix of the ball to its background, its noise and a linear estimate."""

from dataclasses import dataclass

import numpy as np

from calderon.forward.ball import DEGREE
from calderon.forward.noise import ball_kernel_norm, ball_noise_profile
from calderon.geometry.harmonics import degree_of, degrees, truncate_degree, unit_ball_ntd
from calderon.inverse.linear.ball_spectrum import PAIRS, TURNS, amplitude, coordinates, odd_part
from calderon.inverse.linear.diagonal_noise import ball_diagonal_error
from calderon.inverse.linear.ntd_encoder import NOT_POSITIVE
from calderon.inverse.misfit import misfit
from calderon.runtime.errors import InputError

LEAST_NOISE = 0.002
"""Cleaner data is taken to have this level, below which the solvers' own errors dominate."""

MODEL_ERROR = 0.01
"""The share of each coordinate's usual size that no solver is trusted with."""

_TOLERANCE = 0.1  # The share of the signal that a misfit counts as noise.
_MESH_ERROR = 0.01  # Expected relative error at degree 8 of data from someone else's mesh.
_EACH, _ALL = np.arange(1, DEGREE + 1), degrees(DEGREE)
_COUNTS, _MEMBERS = 2 * _EACH + 1, np.equal.outer(_EACH, _ALL).astype(np.float32)
_PAPER = np.square(ball_noise_profile(DEGREE))[np.ix_(_EACH**2, _EACH**2)].astype(float)
_SHAPES = np.stack([_PAPER, (_PAPER + _PAPER.mean()) / 2, np.full_like(_PAPER, _PAPER.mean())])
_SHAPE_PENALTIES = np.array([0, 8, 8])  # Log odds by which the paper's shape of noise is preferred.


@dataclass(frozen=True, kw_only=True, eq=False)
class BallEncoding:
    """Matrices split into a background, a body and noise.

    Attributes:
        changes: R(γ) - R(1) of the body divided by its background; zero above the data's degree.
        precision: One over the noise's variance in each block of degrees, (frames, 8, 8).
        background: Conductivity at the surface.
        doubt: The standard deviation of its logarithm.
        noise: The paper's δ, as estimated.
    """

    changes: np.ndarray
    precision: np.ndarray
    background: np.ndarray
    doubt: np.ndarray
    noise: np.ndarray

    def misfit(self, changes: np.ndarray) -> np.ndarray:
        """The residual of bodies with these R(γ) - R(1), in units of the noise."""
        residual, signal = (
            (_block_sums(np.square(matrices)) * self.precision).sum((1, 2))
            for matrices in (self.changes - changes, self.changes)
        )
        size = (self.precision[:, 0] > 0) @ _COUNTS
        return misfit(residual, signal, size * (size + 1) / 2, _TOLERANCE)


def _block_sums(matrices: np.ndarray) -> np.ndarray:
    return (_MEMBERS @ matrices @ _MEMBERS.T).astype(float)


def rough_resistivity(ntd: np.ndarray) -> np.ndarray:
    """l R_ll of the highest degree, which sees little but the surface."""
    degree, diagonal = degree_of(ntd.shape[-1]), ntd.diagonal(0, 1, 2)
    lowest, highest = diagonal[:, :3].mean(1), diagonal[:, degree**2 - 1 :].mean(1)
    if not (np.isfinite(ntd).all() and (lowest > 0).all() and (highest > 0).all()):
        raise InputError(NOT_POSITIVE)
    if (highest > 2 * lowest).any():
        raise InputError(
            "The matrix's diagonal grows with the degree, as a Dirichlet-to-Neumann matrix's "
            "does. Give its inverse."
        )
    return degree * highest


def _noise_variances(ntd: np.ndarray, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """δ²‖κ‖², and the shape of the noise over the blocks: the paper's, white, or between.

    The antisymmetric part is pure noise. Symmetrised data still shows its noise in the odd part
    of the highest degrees, where bodies leave little trace.
    """
    given = degree >= _EACH
    counts = (np.outer(_COUNTS, _COUNTS) - np.diag(_COUNTS)) * np.outer(given, given)
    expected = (_SHAPES + _SHAPES.mT) / 2
    energy = _block_sums(np.square(ntd - ntd.mT))[:, None] / 2
    sizes = (energy / expected).sum((2, 3)) / counts.sum()
    costs = counts.sum() * np.log(sizes + 1e-30) + (counts * np.log(expected)).sum((1, 2))
    best = (costs / 2 + _SHAPE_PENALTIES).argmin(1)
    size, shape = np.take_along_axis(sizes, best[:, None], 1)[:, 0], _SHAPES[best]
    if (symmetric := size < 1e-9).any():
        block, count = (..., degree - 2, degree - 1), (degree - 1) * (2 * degree + 1)
        odd = _block_sums(np.square(odd_part(ntd[symmetric])))[block]
        size[symmetric] = 2 * odd / count / expected[0][block]
        shape[symmetric] = expected[0]
    return size, shape


def _trend_sizes(
    ntd: np.ndarray, precision: np.ndarray, radial: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The background's resistivity and the mesh's error, and the first one's deviation.

    It is generalised least squares on the diagonal, against bodies with the factors `radial`.
    """
    observed = ntd.diagonal(0, 1, 2) @ _MEMBERS.T / np.sqrt(_COUNTS)
    trends = np.sqrt(_COUNTS) / _EACH * np.stack([_EACH**0, _MESH_ERROR * (_EACH / 8) ** 2])
    bodies = radial @ radial.T + MODEL_ERROR**2 * np.diag(np.square(radial).sum(1))
    noise = 1 / np.maximum(precision.diagonal(0, 1, 2), 1e-12)[:, None] * np.eye(DEGREE)
    strength = amplitude(ntd - unit_ball_ntd(DEGREE))[:, None, None]
    weighted = trends @ np.linalg.inv(strength**2 * bodies + noise)
    covariance = np.linalg.inv(weighted @ trends.T + np.diag([0, 1]))
    return (covariance @ weighted @ observed[..., None])[..., 0], np.sqrt(covariance[:, 0, 0])


def separate(ntd: np.ndarray, basis: np.ndarray | None = None) -> BallEncoding:
    """Split matrices of any degree, of which up to 8 are used, knowing a prior's `basis` or not."""
    ntd = truncate_degree(ntd, DEGREE)
    size, rough = ntd.shape[-1], rough_resistivity(ntd)
    degree, given = degree_of(size), np.arange(len(_ALL)) < size
    padded = np.zeros((len(ntd), len(_ALL), len(_ALL)), np.float32)
    padded[:, :size, :size] = ntd / rough[:, None, None]

    norm, (power, shape) = ball_kernel_norm(padded), _noise_variances(padded, degree)
    power += 0.5 * ball_diagonal_error(padded, degree) ** 2 / shape[:, 0, 0]
    weights = 1 / (np.maximum(power, (LEAST_NOISE * norm) ** 2)[:, None, None] * shape)
    precision = (weights + weights.mT) / 2 * np.outer(degree >= _EACH, degree >= _EACH)
    shares = _MEMBERS.T @ (weights / (weights + weights.mT)).astype(np.float32) @ _MEMBERS
    padded = padded * shares + (padded * shares).mT

    cores = np.array([0.5, 0.7, 0.85]) ** (2 * _EACH[:, None] - 2) / np.sqrt(3 * _EACH[:, None])
    sizes, doubt = _trend_sizes(padded, precision, cores if basis is None else basis[0, :DEGREE])
    scale = np.maximum(sizes[:, 0], 0.05)
    trend = (sizes[:, :1] + sizes[:, 1:] * _MESH_ERROR * (_ALL / 8) ** 2) / _ALL * given
    padded[:, np.arange(len(_ALL)), np.arange(len(_ALL))] -= trend
    return BallEncoding(
        changes=padded / scale.astype(np.float32)[:, None, None],
        precision=precision * scale[:, None, None] ** 2,
        background=1 / (rough * scale),
        doubt=doubt / scale,
        noise=np.sqrt(power) / norm,
    )


def wiener(signal: BallEncoding, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best linear estimate of z, where the coordinates are amplitude × basis × z plus noise.

    Returns:
        The estimate, shape (frames, harmonics, channels); and for context the share of each
        channel that the data shows, the amplitude and the noise, shape (frames, channels + 2).
    """
    n_modes, _, channels = basis.shape
    strength, (a, b) = amplitude(signal.changes), np.moveaxis(PAIRS[:n_modes] - 1, -1, 0)
    weights = signal.precision[:, a, b] * strength[:, None, None] ** 2
    weights /= 1 + weights * MODEL_ERROR**2 * np.square(basis).sum(-1)
    weighted = basis.mT * weights[:, :, None]
    covariance = np.linalg.inv(weighted @ basis + np.eye(channels))
    gains = (covariance @ weighted / strength[:, None, None, None]).astype(np.float32)
    observed = coordinates(signal.changes)[:, : n_modes**2, :, None]
    estimate = (gains[:, TURNS[: n_modes**2]] @ observed)[..., 0]
    ratio = signal.precision[:, 0, 0] ** -0.5 / strength
    levels = np.log([5 * strength, 100 * ratio]).T / 2
    return estimate, np.c_[1 - 2 * covariance.diagonal(0, 2, 3).mean(1), levels]

"""The error that someone else's mesh leaves in an NtD matrix, told from the body by its growth.

Elements of size h and degree p are too stiff: they make the voltage of mode j too small, by a share
of about (jh)^(2p). A body's trace does not grow with j. It fades as r^(2j), where r is how far out
the body reaches. Both are fitted at once to each angular frequency, by generalised least squares.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from calderon.forward.noise import kernel_norm, noise_profile
from calderon.geometry.fourier import truncate
from calderon.inverse.linear.diagonal_noise import disk_diagonal_error
from calderon.inverse.linear.ntd_encoder import LEAST_NOISE, rough_resistivity
from calderon.inverse.linear.priors import plain_prior
from calderon.inverse.linear.spectrum import MODES

_FEWEST_MODES = 8
# An error can hide in a body's trace, until that fades. For numbers of modes, this is how far it
# then moves the log of the background, as read off scikit-fem's meshes.
_HIDDEN = (8, 12, 16, 20, 32), (0.015, 0.023, 0.01, 0.004, 0)
_HARMLESS = 0.001  # A fall of j R_jj over the last quarter of the modes that moves no image.
_CLEARLY = 4  # Standard deviations of the noise.
_USUAL_SHARE = 0.1  # The mean of an exponential prior on the error at the last mode.

_REACHES = np.array([0.5, 0.6, 0.7, 0.8, 0.87, 0.92, 0.96, 1.0])
_CONTRASTS = np.geomspace(1e-3, 1e3, 19)
_JUDGES = 4  # So many of the lowest angular frequencies tell a body's reach and contrast.

# How the error grows, as the usual sizes of five powers of the frequency from the second on, and
# how much it varies round the rim. Read off scikit-fem's linear and quadratic triangles.
_GROWTHS = np.array([[1, 0.1, 0.2, 0.1, 0.05], [0.003, 0.03, 1, 0.3, 0.3]])
_UNEVENNESS = 0.03
_MESHES = np.array([[1, *size * growth] for growth in _GROWTHS for size in np.logspace(-3, 0, 7)])


def _cost(values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """-2 log likelihood of independent normal values, but for a constant."""
    return (values**2 / variances + np.log(variances)).sum(-1)


def _posterior(
    normal: np.ndarray, right: np.ndarray, spreads: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and covariance of unknowns with these spreads, and what they add to `_cost`."""
    outer = spreads[..., None] * spreads[..., None, :]
    system = np.eye(outer.shape[-1]) + outer * normal
    covariance = outer * np.linalg.inv(system)
    mean = (covariance @ right[..., None])[..., 0]
    return mean, covariance, np.linalg.slogdet(system)[1] - (mean.conj() * right).sum(-1).real


@lru_cache(4)
class _Fit:
    """Fits matrices of `n_modes` modes, whose background is about 1.

    Its arrays are indexed (m, k), for the entry of modes k + m and k. That one turns with the
    body as exp(imθ). All are in units of the paper's noise.
    """

    def __init__(self, n_modes: int) -> None:
        m, k = np.indices((n_modes, n_modes))
        self._present = present = m + k < n_modes
        self._places = (m + k) * present, k * present
        noise = noise_profile(n_modes)[self._places] / np.where(m, 8, 2) ** 0.5
        self._weights = weights = present / noise
        j, k = m + k + 1, k + 1

        # To first order, an entry is the integral of 1/γ - 1 against r^(j + k - 2).
        powers = (j + k)[:, :, None] + (j + k)[:, None] - 2.0
        moments = _REACHES[:, None, None, None] ** powers / powers / (powers + 2)
        bodies = moments * weights[:, :, None] * weights[:, None]
        variances, self._axes = np.linalg.eigh(bodies)
        self._variances = variances.clip(0)

        # The unknowns: the background, and then the mesh's error times powers of the frequency.
        height = (j + k)[..., None] / (2 * n_modes)
        growth = np.sqrt((j - 1) * (k - 1))[..., None] / n_modes**2 * height ** np.arange(5)
        self._effects = np.dstack([(m == 0) / j, growth])
        weighted = self._effects * weights[..., None]
        self._seen = self._axes.mT @ weighted

        untouched = np.linalg.svd(weighted[:_JUDGES])[0]
        untouched[0, :, :6], untouched[1:, :, :5] = 0, 0
        variances, axes = np.linalg.eigh(untouched.mT @ bodies[:, :_JUDGES] @ untouched)
        self._judge_variances, self._judge_axes = variances.clip(0), untouched @ axes

    def _body(self, entries: np.ndarray, deviation: float) -> tuple[int, float]:
        """The likeliest reach and contrast, from what no mesh could have caused."""
        powers = np.abs((entries[:_JUDGES, None] @ self._judge_axes)[:, :, 0]) ** 2
        parts = np.array([1, *[2] * (_JUDGES - 1)])[:, None]  # Frequency 0 is real.
        spread = _CONTRASTS[:, None, None, None] ** 2 * self._judge_variances + deviation**2
        cost = (powers / spread + parts * np.log(spread)).sum((2, 3))
        contrast, reach = np.unravel_index(cost.argmin(), cost.shape)
        return int(reach), float(_CONTRASTS[contrast])

    def _least_cost(self, diagonal: np.ndarray, deviation: float, mesh: np.ndarray) -> float:
        """Of the diagonal under any body. Layers round the rim show there alone, as a mesh does."""
        along, seen = diagonal @ self._axes[:, 0], self._seen[:, 0, :, : len(mesh)]
        spread = _CONTRASTS[:, None, None] ** 2 * self._variances[:, 0] + deviation**2
        weighted = seen / spread[..., None]
        right = (along[:, None] @ weighted)[..., 0, :]
        return (_cost(along, spread) + _posterior(seen.mT @ weighted, right, mesh)[2]).min()

    def __call__(self, ntd: np.ndarray, deviation: float) -> tuple[np.ndarray, float]:
        """The error of one matrix with noise δ‖R‖, and the deviation of its background."""
        n, even = len(ntd) // 2, (ntd + ntd.T) / 4
        turning = even[:n, :n] + even[n:, n:] + 1j * (even[n:, :n] - even[:n, n:])
        entries = (turning - np.diag(1 / np.arange(1, n + 1)))[self._places] * self._weights
        reach, contrast = self._body(entries, deviation)
        along, seen = (entries[:, None] @ self._axes[reach])[:, 0], self._seen[reach]
        spread = contrast**2 * self._variances[reach] + deviation**2
        weighted = seen / spread[..., None]
        normal, right = seen.mT @ weighted, (along[:, None] @ weighted)[:, 0]

        means, covariances, costs = _posterior(normal[0], right[0].real, _MESHES)
        mesh = costs.argmin()
        rivals = _MESHES[mesh], _MESHES[mesh, :1]  # The second has the background alone.
        meshed, exact = (self._least_cost(entries[0].real, deviation, one) for one in rivals)
        share = -means[mesh, 1:].sum()
        if not 0 < 2 * share / _USUAL_SHARE < exact - meshed:
            return np.zeros_like(ntd), 0.0
        uneven = np.r_[0, np.full(5, _UNEVENNESS * share)]
        sizes = np.vstack([means[mesh], _posterior(normal[1:], right[1:], uneven)[0]])
        errors = (self._effects[..., 1:] @ sizes[:, 1:, None])[self._present, 0]
        turning = np.zeros((n, n), complex)
        turning[tuple(index[self._present] for index in self._places)] = errors
        turning += np.tril(turning, -1).conj().T
        error = np.block([[turning.real, -turning.imag], [turning.imag, turning.real]])
        return error, covariances[mesh, 0, 0] ** 0.5


@dataclass(frozen=True, eq=False)
class MeshErrors:
    """What was found in some matrices, each on its own.

    Attributes:
        cleaned: The matrices without the error. Modes beyond those that models use keep it.
        shares: Its share of the last mode's entry; 0 where none was found.
        doubts: The standard deviation that it leaves in the log of the background.
    """

    cleaned: np.ndarray
    shares: np.ndarray
    doubts: np.ndarray


def mesh_errors(matrices: np.ndarray) -> MeshErrors:
    """Of NtD matrices of the disk, with any background and noise."""
    found = MeshErrors(matrices, *np.zeros((2, len(matrices))))
    given = matrices.shape[-1] // 2
    found.doubts[:] = hidden = float(np.interp(given, *_HIDDEN))
    if (n := min(given, MODES)) < _FEWEST_MODES:
        return found
    ntd = truncate(matrices, n)
    modes = np.array([n * 3 // 4, n])
    inner, last = (modes * (ntd[:, modes - 1, modes - 1] + ntd[:, modes + n - 1, modes + n - 1])).T
    if not len(suspects := np.flatnonzero(inner - last > _HARMLESS * np.abs(inner))):
        return found
    rough = rough_resistivity(ntd[suspects])
    ntd = ntd[suspects] / rough[:, None, None]
    relative = modes * noise_profile(n)[modes - 1, modes - 1]
    deviations = plain_prior().ntd_encoder(n).deviation(ntd)
    deviations = np.hypot(deviations, disk_diagonal_error(ntd) / relative[1])
    noises = np.linalg.norm(relative) * 2**0.5 * deviations
    clear = (inner - last)[suspects] / rough > _CLEARLY * noises
    deviations = np.maximum(deviations, LEAST_NOISE * kernel_norm(ntd))
    cleaned, kept = np.array(matrices), np.ix_(*[np.r_[:n, given : given + n]] * 2)
    for at, frame in zip(np.flatnonzero(clear), suspects[clear], strict=True):
        error, doubt = _Fit(n)(ntd[at].astype(float), deviations[at])
        found.doubts[frame] = max(doubt, hidden)
        cleaned[frame][kept] -= rough[at] * error
        found.shares[frame] = -error[-1, -1] / (ntd[at, -1, -1] - error[-1, -1])
    return MeshErrors(cleaned, found.shares, found.doubts)

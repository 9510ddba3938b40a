"""Priors as the linear estimate knows them: by their main directions among NtD matrices."""

from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

import numpy as np

from calderon.inverse.linear.ntd_encoder import NtdEncoder
from calderon.inverse.linear.spectrum import ENTRIES, MODES, basis_matrices, by_frequency

_REACH, _CHANNELS = 0.9, 16
_ANISOTROPY = 0.03  # The variance of multiple scattering, against the first order's. By judgement.


@dataclass(frozen=True, eq=False)
class LinearPrior:
    """The directions of a prior, and the encoders that follow from them.

    Attributes:
        basis: From `fit_basis`: in noise units for NtD data, and plain for electrodes.
        n_modes: The angular frequencies of the estimate, for electrodes.
        least_noise: Cleaner NtD data is taken to have this level.
    """

    basis: np.ndarray
    n_modes: int = MODES
    least_noise: float = 0.0
    _encoders: dict[int, NtdEncoder] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def matrices(self) -> np.ndarray:
        """The change of the NtD matrix along each direction."""
        return basis_matrices(self.basis)

    def ntd_encoder(self, n_modes: int) -> NtdEncoder:
        """For matrices of so many modes."""
        if (n_modes := min(n_modes, MODES)) not in self._encoders:
            self._encoders[n_modes] = NtdEncoder(self.basis, n_modes, self.least_noise)
        return self._encoders[n_modes]


def _plain_basis() -> np.ndarray:
    """Factors (MODES, ENTRIES, channels) of the covariance of R(γ) - R(1), for γ - 1 white noise.

    Its variance falls as 0.9² - |z|². To first order, entry (j, k) is the integral of γ - 1 against
    |z|^(j + k - 2) times a wave of frequency j - k. The parts of frequency j + k come from multiple
    scattering, and are weaker.
    """
    m, entry = np.indices((MODES, ENTRIES))
    summed = entry >= MODES
    powers = np.where(summed, m - 2, m + 2 * entry).clip(0)
    exponents = powers[:, :, None] + powers[:, None] + 2
    coupling = np.where(summed[:, :, None] & summed[:, None], _ANISOTROPY, 0)
    coupling *= 1 + np.eye(ENTRIES) / 9
    coupling += ~summed[:, :, None] & ~summed[:, None]
    weights = np.abs(by_frequency(in_noise_units=False).weights[0]).reshape(2, MODES, ENTRIES)[0]
    integrals = _REACH**exponents / exponents / (exponents + 2)
    moments = coupling * integrals * weights[:, :, None] * weights[:, None]
    variances, directions = np.linalg.eigh(moments)
    basis = directions * np.sqrt(variances.clip(0))[:, None]
    return basis[..., : -_CHANNELS - 1 : -1].astype(np.float32)


@lru_cache(8)
def noise_deviations(n_modes: int) -> np.ndarray:
    """The paper's noise with δ‖R‖ = 1 in each coordinate (MODES, ENTRIES); 0 where not given."""
    plain, whitened = (by_frequency(n_modes, in_noise_units=x).weights[0] for x in (False, True))
    return (plain / np.where(whitened, whitened, 1)).reshape(2, MODES, -1)[0]


@cache
def plain_prior(*, electrodes: bool = False) -> LinearPrior:
    """A body that may have fine detail anywhere, and less of it towards the rim."""
    deviations = noise_deviations(MODES)[..., None]
    units = 1 if electrodes else np.where(deviations, deviations, np.inf)
    return LinearPrior(_plain_basis() / units)

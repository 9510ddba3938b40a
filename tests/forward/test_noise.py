import numpy as np
import pytest

from calderon.forward.noise import add_noise, kernel_norm, noise_profile
from calderon.geometry.fourier import kernel_from_ntd, unit_ntd


@pytest.mark.parametrize("distribution", ["gaussian", "uniform"])
def test_the_noise_has_the_size_of_the_papers(distribution):
    clean = np.tile(unit_ntd(127), (60, 1, 1))
    noisy = add_noise(clean, 0.1, np.random.default_rng(0), distribution)
    kernels = kernel_from_ntd(noisy - clean, 256), kernel_from_ntd(clean, 256)

    # The sum of (C.4) over all modes but the constants, which an NtD kernel lacks.
    k = np.r_[-127:0, 1:128]
    expected = np.sqrt(np.sum(10 * (4 * np.pi**2 * (k[:, None] ** 2 + k**2) + 100) ** -1.5))
    assert kernels[0].std() / kernels[1].std() == pytest.approx(0.1 * expected, rel=0.03)


def test_uniform_noise_is_bounded_and_gaussian_is_not():
    clean, rng = unit_ntd(32)[None], np.random.default_rng(0)
    uniform, gaussian = (
        np.abs(
            (add_noise(clean, 0.1, rng, kind) - clean)
            / (0.1 * kernel_norm(clean) * noise_profile(32))
        ).max()
        for kind in ("uniform", "gaussian")
    )
    assert 1.7 < uniform < 1.7321 < 3 < gaussian


def test_a_level_means_the_same_for_any_number_of_modes():
    assert kernel_norm(unit_ntd(8)) == pytest.approx(np.linalg.norm(unit_ntd(127)))

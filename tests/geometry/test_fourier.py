import numpy as np
import pytest

from calderon.geometry import fourier


@pytest.mark.parametrize(("n_modes", "size"), [(1, 3), (5, 11), (32, 256)])
def test_kernel_and_matrix_are_isometric(n_modes, size):
    ntd = np.random.default_rng(0).normal(size=(2, 2 * n_modes, 2 * n_modes))
    kernel = fourier.kernel_from_ntd(ntd, size)
    np.testing.assert_allclose(fourier.ntd_from_kernel(kernel, n_modes), ntd, atol=1e-12)
    assert np.linalg.norm(kernel) * 2 * np.pi / size == pytest.approx(np.linalg.norm(ntd))


def test_the_unit_kernel_is_the_logarithm():
    row = fourier.kernel_from_ntd(fourier.unit_ntd(500), 8)[0, 1:]
    np.testing.assert_allclose(
        row, -np.log(2 * np.sin(np.pi * np.arange(1, 8) / 8)) / np.pi, atol=2e-3
    )

import numpy as np
import pytest

from calderon.geometry import fourier
from calderon.runtime.errors import InputError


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


def test_the_distance_of_kernels_is_that_of_their_matrices():
    first, second = np.random.default_rng(0).normal(size=(2, 6, 6))
    kernels = [fourier.kernel_from_ntd(ntd, 9) for ntd in (first, second)]
    assert fourier.kernel_distance(*kernels) == pytest.approx(np.linalg.norm(first - second))


def test_the_unit_kernel_has_the_squared_norm_of_a_third_of_pi_squared():
    kernel = fourier.kernel_from_ntd(fourier.unit_ntd(200), 401)
    tail = 2 / 200.5  # Of 2 Σ 1/j².
    assert fourier.kernel_distance(kernel) ** 2 + tail == pytest.approx(np.pi**2 / 3)


def test_turning_the_body_shifts_the_kernel():
    ntd = np.random.default_rng(0).normal(size=(1, 6, 6))
    turned = fourier.turn(ntd, np.array([2 * np.pi / 8]), np.array([False]))
    expected = np.roll(fourier.kernel_from_ntd(ntd, 8), 1, (1, 2))
    np.testing.assert_allclose(fourier.kernel_from_ntd(turned, 8), expected, atol=1e-12)


def test_a_difference_of_dtn_maps_is_bounded_by_that_of_the_ntd_maps():
    ntd = fourier.unit_ntd(4) + 0.02 * np.random.default_rng(0).normal(size=(2, 8, 8))
    dtn = fourier.dtn_from_ntd(ntd)
    np.testing.assert_allclose(fourier.ntd_from_dtn(dtn), ntd)
    np.testing.assert_allclose(dtn[0] - dtn[1], dtn[0] @ (ntd[1] - ntd[0]) @ dtn[1], atol=1e-12)
    factor = fourier.operator_norm(dtn, 0.5, -0.5).prod()
    bound = factor * fourier.operator_norm(ntd[0] - ntd[1], -0.5, 0.5)
    assert bound / 4 < fourier.operator_norm(dtn[0] - dtn[1], 0.5, -0.5) <= bound


@pytest.mark.parametrize("matrix", [np.zeros((4, 4)), np.eye(3), np.full((2, 2), np.nan)])
def test_what_has_no_inverse_map_is_refused(matrix):
    with pytest.raises(InputError):
        fourier.dtn_from_ntd(matrix)


def test_a_kernel_too_coarse_for_its_modes_is_refused():
    with pytest.raises(InputError, match="does not hold 4 modes"):
        fourier.ntd_from_kernel(np.zeros((8, 8)), 4)

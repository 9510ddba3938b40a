import numpy as np
import pytest
from scipy.special import lpmv

from calderon.geometry.harmonics import (
    harmonics,
    ntd_from_smoothed_kernel,
    smoothed_kernel,
    smoothing,
    sphere_grid,
    unit_ball_ntd,
)


def test_harmonics_are_orthonormal():
    points, weights = sphere_grid(21)
    functions = harmonics(points, 20, 0)
    np.testing.assert_allclose(functions.T * weights @ functions, np.eye(441), atol=1e-12)


@pytest.mark.parametrize(("n", "m"), [(1, -1), (1, 1), (2, 0), (3, -2), (5, 3), (8, -7)])
def test_order_and_signs_are_as_stated(n, m):
    points = sphere_grid(9)[0]
    angles = abs(m) * np.arctan2(points[:, 1], points[:, 0])
    expected = (-1) ** m * lpmv(abs(m), n, points[:, 2]) * (np.sin if m < 0 else np.cos)(angles)
    found = harmonics(points, 8)[:, n * n + n + m - 1]
    np.testing.assert_allclose(
        found / np.linalg.norm(found), expected / np.linalg.norm(expected), atol=1e-12
    )


def test_the_smoothed_kernel_is_an_isometry_with_the_known_norm():
    (points, weights), ntd = sphere_grid(13), np.random.default_rng(0).normal(size=(24, 24))
    kernel = smoothed_kernel(ntd, points)
    assert weights @ kernel**2 @ weights == pytest.approx(np.square(ntd * smoothing(4)).sum())
    np.testing.assert_allclose(ntd_from_smoothed_kernel(kernel, 4), ntd, atol=1e-10)
    unit = smoothed_kernel(unit_ball_ntd(12), points)
    assert weights @ unit**2 @ weights == pytest.approx(0.3656, abs=3e-5)

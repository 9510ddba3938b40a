import numpy as np
import pytest

from calderon.geometry.grids import PolarGrid, nearest_pixels, pixel_points


def field(z):
    return np.sin(3 * z.real) + z.imag**2 * z.real


def test_polar_interpolation_is_of_second_order_and_zero_outside():
    points, errors = pixel_points(50), []
    for size in 16, 32, 64:
        grid = PolarGrid(angles=3 * size, rings=size, radius=0.9)
        found = grid.to_points(points)(field(grid.points)[None])[0]
        errors.append(np.abs(found - field(points) * (np.abs(points) < 0.9)).max())
        assert grid.areas.sum() * grid.angles == pytest.approx(np.pi * 0.81)
    np.testing.assert_allclose(-np.diff(np.log2(errors)), 2, atol=0.2)


def test_nearest_pixels_keep_the_axes_apart_and_stay_in_the_disk():
    points = np.linspace(-1, 1, 31) + 1j * np.linspace(-1, 1, 57)[:, None]
    rim = np.exp(1j * np.linspace(0, 7, 200))
    x, y = nearest_pixels(rim, points.shape)(np.stack([points.real, points.imag]))
    assert np.abs(x + 1j * y - rim).max() < 0.08
    assert np.hypot(x, y).max() <= 1

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from calderon import InputError
from calderon.forward.ball import BallSolver, ball_solver
from calderon.forward.noise import add_ball_noise, ball_kernel_norm
from calderon.geometry.harmonics import (
    concentric_ball_ntd,
    degrees,
    harmonics,
    smoothed_kernel,
    sphere_grid,
    turning_matrix,
    unit_ball_ntd,
)
from calderon.geometry.voxels import voxel_points, voxel_radii
from calderon.priors import volumes
from calderon.priors.catalogue import BALL_PRIORS, Draws, named_sampler


def off_centre_ntd(inner, radius, centre, degree=10):
    """By multipoles: the core answers each solid harmonic about its centre with a decaying one."""
    points, weights = sphere_grid(degree + 8)
    n, project = degrees(degree), harmonics(points, degree).T * weights

    def solid(places, powers):
        return project @ (
            harmonics(places, degree) * np.linalg.norm(places, axis=1)[:, None] ** powers
        )

    answers = (n * (1 - inner) / (n * inner + n + 1))[:, None] * solid(centre + radius * points, n)
    below, at, above = (
        solid((scale * points - centre) / radius, -n - 1.0) @ answers
        for scale in (0.9999, 1, 1.0001)
    )
    return (np.eye(len(n)) + at) @ np.linalg.inv(np.diag(n) + (above - below) / 2e-4)


@pytest.mark.parametrize(("inner", "radius"), [(2, 0.5), (10, 0.5), (0.1, 0.5), (3, 0.7)])
def test_concentric_balls_match_the_closed_form(inner, radius):
    volume = 0.3 * np.where(voxel_radii(64) < radius, inner, 1)
    ntd = ball_solver(26, 8)(volume[None])[0, :48, :48] * 0.3
    exact = concentric_ball_ntd(inner, radius, 6)
    assert np.abs((ntd - exact) / np.sqrt(np.outer(*[exact.diagonal()] * 2))).max() < 0.01


@pytest.mark.parametrize("inner", [100, 0.2])
def test_an_off_centre_ball_matches_its_multipoles(inner):
    centre = np.array([0.3, 0.15, -0.35])
    volume = np.where(np.linalg.norm(voxel_points(64) - centre, axis=-1) < 0.35, inner, 1)
    exact = off_centre_ntd(inner, 0.35, centre)[:80, :80]
    error = ball_solver(26, 8)(volume[None])[0] - exact
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(exact - unit_ball_ntd(8))


def test_a_smooth_body_converges_at_second_order():
    # For γ = (1 + r²)², a Riccati equation in r gives the eigenvalue of degree 2.
    def slope(r, w, n=2):  # w = r u'/u
        return (n * (n + 1) - w * (w + 1) - w * 4 * r * r / (1 + r * r)) / r

    exact = 1 / (4 * solve_ivp(slope, (1e-4, 1), [2.0], rtol=1e-10).y[0, -1])
    volume, grids = (1 + voxel_radii(160) ** 2) ** 2, np.array([10, 15, 20])
    errors = [abs(BallSolver(n, 2)(volume[None])[0].diagonal()[3:].mean() - exact) for n in grids]
    assert -np.polyfit(np.log(grids), np.log(errors), 1)[0] > 1.7


def test_turning_the_body_turns_the_matrix():
    volume = volumes.three_phase(np.random.default_rng(0), 32)
    moved = volume.transpose(1, 2, 0)[:, :, ::-1]  # The point (x, y, z) goes to (-z, x, y).
    ntd, expected = ball_solver(26, 8)(np.stack([volume, moved]))
    turning = turning_matrix(np.array([[0, 0, -1], [1, 0, 0], [0, 1, 0]]), 8)
    np.testing.assert_allclose(turning @ ntd @ turning.T, expected, atol=3e-4)


def test_voxels_outside_the_ball_are_not_read():
    volume = np.where(voxel_radii(9) <= 1, 2.0, np.nan)
    np.testing.assert_allclose(ball_solver(26, 8)(volume[None])[0], unit_ball_ntd(8) / 2, atol=1e-6)
    volume[4, 3, 2] = 0
    with pytest.raises(InputError, match="slice 4, row 3, column 2"):
        ball_solver(26, 8)(volume[None])


def test_the_noise_has_the_papers_size_on_the_smoothed_kernel():
    ntd, (points, weights) = np.stack([unit_ball_ntd(12)] * 20), sphere_grid(13)
    noise = smoothed_kernel(add_ball_noise(ntd, 0.1, np.random.default_rng(0)) - ntd, points)
    size = np.sqrt((weights @ np.square(noise) @ weights).mean()) / ball_kernel_norm(ntd[0])
    assert 0.85 < size / (0.1 * 0.385) < 1  # The rest lies above degree 12.


@pytest.mark.parametrize("name", BALL_PRIORS)
def test_priors_leave_the_surface_alone(name):
    drawn = Draws(named_sampler(name, 24, 3), 8, 0)[:]
    assert drawn.dtype == np.float32 and drawn.min() > 0.009 and np.ptp(drawn, (1, 2, 3)).all()
    np.testing.assert_allclose(drawn[:, voxel_radii(24) > volumes.REACH], 1, atol=1e-6)

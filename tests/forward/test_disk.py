import numpy as np
import pytest
import skfem
import torch
from skfem.helpers import dot, grad

from calderon import InputError
from calderon.forward.disk import DiskSolver, disk_ntd, disk_solver
from calderon.geometry import fourier
from calderon.geometry.grids import pixel_points, pixel_radii
from calderon.priors.fields import shape, three_phase
from calderon.priors.phantoms import heart_and_lungs

MODES = 6


def concentric(inner, radius, n_modes):
    """Isaacson's eigenvalues for a centred disc in a background of 1."""
    j = fourier.frequencies(n_modes)
    q = radius ** (2 * j) * (inner - 1) / (inner + 1)
    return np.diag((1 - q) / (j * (1 + q)))


def shifted(change, shift):
    """R - R(1) of the body γ((z - a)/(1 - āz)), since energy is conformally invariant."""
    angles = 2 * np.pi * np.arange(1024) / 1024
    rim = np.exp(1j * angles)
    moved = np.angle((rim - shift) / (1 - np.conj(shift) * rim))
    overlap = (
        fourier.basis(moved, len(change) // 2).T @ fourier.basis(angles, MODES) * 2 * np.pi / 1024
    )
    return overlap.T @ change @ overlap


def error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact - fourier.unit_ntd(len(exact) // 2))


def order(errors):
    return -np.polyfit(np.arange(len(errors)), np.log2(errors), 1)[0]


def smooth(points):
    return (
        1 + 3 * np.exp(-(np.abs(points - 0.3 - 0.2j) ** 2) / 0.06) * (1 - np.abs(points) ** 2) ** 2
    )


@pytest.mark.parametrize("shift", [0, 0.3 + 0.2j], ids=["concentric", "Möbius-shifted"])
@pytest.mark.parametrize("inner", [0.1, 5.0])
def test_a_disc_converges_to_its_closed_form(shift, inner):
    radii = np.array([0.37, 0.41, 0.46, 0.5, 0.53, 0.57])  # One alone errs by luck of the grid.
    changes = [concentric(inner, radius, 40) - fourier.unit_ntd(40) for radius in radii]
    exact = [fourier.unit_ntd(MODES) + shifted(change, shift) for change in changes]
    errors = []
    for grid in 32, 64, 128, 256:
        z = pixel_points(3 * grid)
        inside = np.abs((z - shift) / (1 - np.conj(shift) * z)) < radii[:, None, None]
        found = DiskSolver(grid, MODES)(np.where(inside, inner, 1.0))
        errors.append(np.mean(list(map(error, found, exact))))

    # The jump cuts through cells, which limits the order to 1.
    assert order(errors[1:]) > 0.9
    assert errors[-1] < 0.005


def test_a_smooth_body_converges_at_second_order_to_scikit_fem():
    mesh = skfem.MeshTri2.init_circle(5)
    basis, rim = (
        skfem.Basis(mesh, skfem.ElementTriP2()),
        skfem.FacetBasis(mesh, skfem.ElementTriP2()),
    )
    form = skfem.BilinearForm(lambda u, v, w: smooth(w.x[0] + 1j * w.x[1]) * dot(grad(u), grad(v)))
    currents = np.column_stack(
        [
            skfem.LinearForm(
                lambda v, w, k=k: fourier.basis(np.arctan2(w.x[1], w.x[0]), MODES)[..., k] * v
            ).assemble(rim)
            for k in range(2 * MODES)
        ]
    )
    exact = currents[1:].T @ skfem.solve(form.assemble(basis)[1:, 1:], currents[1:])

    solvers = [DiskSolver(grid, MODES) for grid in (16, 32, 64)]
    errors = [error(solver.on_cells(smooth(solver.points()))[0], exact) for solver in solvers]

    assert order(errors) == pytest.approx(2, abs=0.15)
    assert errors[-1] < 2e-3


def test_the_authors_heart_and_lungs_kernel(shared):
    kernel = torch.load(shared / "paper/kernel_heart.pt", weights_only=True)["kernel_3heart"][0]
    theirs = fourier.ntd_from_kernel(kernel.numpy().astype(float), 32)
    image = heart_and_lungs()[None, ::-1]  # Their kernel is of the image upside down.
    assert error(disk_solver(128, 32, image)(image)[0], theirs) < 0.01


@pytest.mark.parametrize("turns", [0, 1, 2, 3])
@pytest.mark.parametrize("mirrored", [False, True])
def test_moving_the_body_moves_the_matrix(turns, mirrored):
    solver, image = DiskSolver(32, MODES), three_phase(np.random.default_rng(turns), 100)
    moved = np.rot90(image[::-1] if mirrored else image, turns, axes=(1, 0))
    expected = fourier.turn(
        solver(image[None]), np.array([turns * np.pi / 2]), np.array([mirrored])
    )
    np.testing.assert_allclose(solver(moved[None]), expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 0.37, 1e5])
def test_the_matrix_scales_with_resistivity_and_ignores_pixels_outside(scale):
    image = three_phase(np.random.default_rng(0), 64)[None]
    scaled = np.where(pixel_radii(64) <= 1, scale * image, np.nan)
    np.testing.assert_allclose(
        scale * DiskSolver(32, MODES)(scaled), DiskSolver(32, MODES)(image), atol=1e-5
    )


@pytest.mark.parametrize("contrast", [1, 1e4])
def test_the_shared_solver_rounds_less_than_its_grid_errs(contrast):
    image = 1 + contrast * (shape(np.random.default_rng(0))[None] - 1)
    assert error(disk_solver(128, 32, image)(image)[0], DiskSolver(128, 32)(image)[0]) < 4e-3


def test_many_modes_of_a_concentric_disc():
    image = np.where(pixel_radii(512) < 0.9, 3.0, 1.0)[None]
    found, exact = DiskSolver(256, 127)(image)[0], concentric(3, 0.9, 127)
    np.testing.assert_allclose(found.diagonal(), exact.diagonal(), rtol=0.01)


@pytest.mark.parametrize("value", [0, -2, np.nan, np.inf])
def test_one_impossible_pixel_is_named(value):
    image = np.ones((1, 256, 256))
    image[0, 100, 31] = value
    with pytest.raises(InputError, match="row 100, column 31"):
        DiskSolver(16, 2)(image)


@pytest.mark.parametrize(("inner", "precision"), [(3, np.float32), (1e4, np.float64)])
def test_one_call_picks_the_precision_and_checks_the_images(inner, precision):
    images = np.pad(np.full((1, 4, 4), float(inner)), [(0, 0), (6, 6), (6, 6)], constant_values=1)
    found = disk_ntd(images, 16, 2)
    assert found.dtype == precision
    np.testing.assert_allclose(found, DiskSolver(16, 2)(images), atol=1e-5)
    with pytest.raises(InputError, match="row 6, column 6"):
        disk_ntd(2 - images, 16, 2)

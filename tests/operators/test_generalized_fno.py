import pytest
import torch

from calderon.geometry.harmonics import harmonics, spiral, turning_matrix
from calderon.operators.charts import Atlas
from calderon.operators.generalized_fno import (
    Functional,
    GeneralizedFNO,
    GeneralizedShape,
    restrict,
)
from calderon.operators.spherical import SphericalOperator, SphericalShape


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def on_sphere(points, degree):
    return torch.from_numpy(harmonics(points.double().numpy(), degree, 0)).float()


def test_charts_of_two_spheres_are_an_isometry_undone_by_its_adjoint():
    atlas = Atlas.sphere(16) * Atlas.sphere(16)
    first, second = on_sphere(atlas.points[..., :3], 1), on_sphere(atlas.points[..., 3:], 1)
    functions = (first[..., None] * second[..., None, :]).flatten(-2).movedim(-1, 0)
    coefficients = torch.randn(3, 16)
    local = atlas.localize(torch.tensordot(coefficients, functions, 1))
    assert local.shape == (3, 16, 16, 16, 16, 4)
    norms = local.square().sum(-1).flatten(1).mean(1)
    torch.testing.assert_close(norms, coefficients.square().sum(1), rtol=0.01, atol=0)
    torch.testing.assert_close(atlas.adjoint(local, functions), coefficients, rtol=0, atol=0.02)


def test_the_chart_of_two_circles_keeps_the_disks_kernel_norm():
    atlas = Atlas.circle(128) * Atlas.circle(128)
    a, b = (torch.atan2(atlas.points[..., i + 1], atlas.points[..., i]) for i in (0, 2))
    j = torch.arange(1, 61)
    kernel = (((a - b)[..., None] * j).cos() / j / torch.pi).sum(-1)
    torch.testing.assert_close(atlas.localize(kernel).square().mean(), (2 / j**2).sum())


@pytest.mark.parametrize("axes", [0, 1, 2])
def test_a_constant_kernel_averages(axes):
    layer, values = Functional(3, 2, axes), torch.randn(2, 4, 5, 6, 3)
    layer.kernel.data.zero_()[0] = torch.eye(3)
    expected = values.flatten(4 - axes, 3).mean(-2) if axes else values
    torch.testing.assert_close(layer(values), expected)


def test_restriction_keeps_the_order_of_the_axes():
    values = torch.stack(
        torch.meshgrid(*(torch.arange(n) / n for n in (16, 20, 24)), indexing="ij"), -1
    )
    points = torch.rand(9, 3) * 2 - 1
    torch.testing.assert_close(restrict(values[None], points)[0], 0.5 + points * 7 / 16)


@pytest.mark.parametrize(
    ("make", "dimension", "sizes"),
    [
        (lambda n: Atlas.circle(n) * Atlas.circle(n), 2, (8, 24, 64)),
        (lambda n: Atlas.sphere(n) * Atlas.sphere(n), 3, (4, 12, 20)),
        (Atlas.sphere, 1, (8, 24, 64)),
        (Atlas.circle, 2, (8, 24, 64)),
    ],
)
def test_one_set_of_weights_converges_as_the_grid_is_refined(make, dimension, sizes):
    shape = GeneralizedShape(out_dimension=dimension, hidden_channels=4, n_modes=2)
    network, points = GeneralizedFNO(shape, make(4)), torch.rand(50, dimension) * 2 - 1
    with torch.no_grad():
        coarse, middle, fine = (
            network((atlas.points[None, ..., :1] * atlas.points[..., -1:]).exp(), atlas, points)
            for atlas in map(make, sizes)
        )
    assert (middle - fine).norm() < (coarse - fine).norm() / 4
    assert (middle - fine).norm() < 0.2 * (fine - fine.mean()).norm()


def test_the_spherical_operator_turns_with_its_input():
    shape = SphericalShape(
        in_channels=2, context_channels=1, out_channels=1, hidden_channels=16, depth=2, n_modes=4
    )
    network = SphericalOperator(shape, on_sphere(torch.from_numpy(spiral(2000)), 3))
    rotation = torch.linalg.qr(torch.randn(3, 3).double())[0]
    turning = torch.block_diag(
        torch.ones(1, 1), torch.tensor(turning_matrix(rotation.numpy(), 3)).float()
    )
    spectrum, context, directions = (
        torch.randn(1, 16, 2),
        torch.ones(1, 1),
        torch.randn(20, 3).double(),
    )
    upright = network(spectrum, context, on_sphere(directions, 3))
    turned = network(turning @ spectrum, context, on_sphere(directions @ rotation.T, 3))
    assert (turned - upright).norm() < 0.01 * upright.norm()
    torch.testing.assert_close(upright[0, 0, 0], upright[0, 1, 0])  # All rays meet at the centre.

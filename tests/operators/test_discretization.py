import math
from functools import partial

import numpy as np
import pytest
import torch

from calderon import operators as ops
from calderon.operators.counterexamples import rotation_matrix, sign_changing_matrix
from calderon.operators.diagnosis import singular_parameters
from calderon.runtime.errors import InputError

SCAN = np.linspace(0, 1, 62).tolist()


@pytest.fixture
def layer():
    return ops.Layer(
        ops.Pointwise(ops.SINE), ops.Smoothing(2, 3), ops.Smoothing(2), contraction=0.8
    )


@pytest.mark.parametrize("space", [ops.Fourier(6), ops.Hats(5, ops.Torus())])
def test_a_monotone_layer_stays_monotone_and_close(layer, space):
    discrete = ops.Discretization(layer, space, (32,))
    c = torch.randn(4, space.size, dtype=torch.float64)
    assert discrete.certificate.monotone == layer.certificate.monotone > 0
    assert ops.worst_case(discrete, c, steps=15).respects(discrete.certificate)

    x = space.decode(c[:, None], (32,))
    gap = layer.norm(space.decode(discrete(c)[:, None], (32,)) - layer(x))
    assert (gap <= layer.after.tail(space, x) * layer.norm(layer.g(layer.before(x)))).all()


@torch.no_grad()
def test_the_discrete_inverse_is_nearly_the_best_approximation(layer):
    space, bounds = ops.Fourier(7), layer.certificate
    x = ops.Smoothing(4)(torch.randn(4, 1, 32, dtype=torch.float64))
    c = ops.Discretization(layer, space, (32,)).inverse(space.encode(layer(x))[:, 0])
    error = layer.norm(space.decode(c[:, None], (32,)) - x)
    assert (error <= bounds.upper / bounds.monotone * layer.norm(x - space.project(x))).all()


def test_aliasing_vanishes_on_finer_grids(layer):
    c = 2 * torch.randn(4, 5, dtype=torch.float64)
    coarse, fine, finest = (
        ops.Discretization(layer, ops.Fourier(5), (n,))(c) for n in (8, 32, 128)
    )
    assert (fine - finest).norm() < 1e-4 * (coarse - finest).norm()


def test_an_invertible_operator_that_is_not_monotone_loses_its_certificate():
    swap = ops.FiniteRank(ops.Fourier(2), ops.MatrixMap(torch.tensor([[0.0, 1], [1, 0]])))
    assert swap.certificate.lower > 0.99
    with pytest.raises(InputError, match="may not be invertible"):
        ops.Discretization(swap, ops.Fourier(1), (8,)).inverse(torch.ones(1, 1))
    found = ops.check_discretizations(swap, map(ops.Fourier, (1, 2)), torch.randn(2, 1, 8))
    assert [(f.verdict, f.orientation) for f in found] == [
        ("singular", 0),
        ("no failure found", -1),
    ]


def test_the_check_finds_a_fold_far_from_its_inputs():
    # On constants this is c ↦ c + 2 sin c, which folds where cos c = −1/2.
    inputs = torch.full((1, 1, 4), 0.7, dtype=torch.float64)
    (found,) = ops.check_discretizations(lambda x: x + 2 * x.sin(), [ops.Fourier(1)], inputs)
    assert found.verdict == "singular"
    assert found.witness[0, 0].cos().item() == pytest.approx(-0.5)


def test_the_check_certifies_a_monotone_layer(layer):
    (found,) = ops.check_discretizations(layer, [ops.Fourier(4)], torch.randn(2, 1, 16), steps=5)
    assert (found.verdict, found.orientation) == ("certified", 1)
    assert found.least_singular_value >= layer.certificate.monotone


@pytest.mark.parametrize(("n", "roots"), [(1, [math.sqrt(2.5) - 1]), (2, [0.187749, 0.859481])])
def test_sign_changing_problem_in_polynomials(n, roots):
    found = singular_parameters(partial(sign_changing_matrix, n=n), SCAN)
    assert found == pytest.approx(roots, abs=1e-6)


def test_sign_changing_problem_in_linear_elements():
    edges = np.linspace(1, 2, 5)
    found = singular_parameters(partial(sign_changing_matrix, n=4, elements=True), SCAN)
    assert found == pytest.approx(np.sqrt((edges[:-1] ** 2 + edges[1:] ** 2) / 2) - 1)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 7])
def test_isometries_have_singular_discretizations(n):
    def isometry(t):
        size = 10 + (t > 0.5)  # A block that splits no pair.
        matrix = rotation_matrix(t, size)
        torch.testing.assert_close(matrix @ matrix.T, torch.eye(size, dtype=torch.float64))
        return ops.FiniteRank(ops.Fourier(size), ops.MatrixMap(matrix))

    found = ops.check_path(isometry, ops.Fourier(n), torch.zeros(1, 1, 16).double(), SCAN[::4])
    assert found == pytest.approx([n / (2 * n + 4) if n % 2 else (n + 3) / (2 * n + 2)])


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_the_relu_interpolant_meets_its_bound_and_reproduces_linear_maps(dimension):
    x = 2 * torch.rand(200, dimension, dtype=torch.float64) - 1
    curved = ops.ReluInterpolant(lambda x: torch.sin(2 * x), dimension, radius=1, cells=8)
    assert (curved(x) - torch.sin(2 * x)).norm(dim=1).max() <= 2 * 0.25 * math.sqrt(dimension)
    flat = ops.ReluInterpolant(lambda x: x.cumsum(1) + 1, dimension, radius=1, cells=3)
    torch.testing.assert_close(flat(x), x.cumsum(1) + 1)

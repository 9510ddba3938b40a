import numpy as np
import pytest
import torch

from calderon.operators import Box, Disk, Fourier, Hats, Polynomials, Torus
from calderon.runtime.errors import InputError

SPACES = [
    (Fourier(7), (16,)),
    (Fourier(9), (8, 6)),
    (Fourier((3, 5)), (8, 6)),
    (Fourier(6, Box()), (16,)),
    (Fourier(6, Box(), "neumann"), (8, 8)),
    (Fourier(12, Disk()), (24, 16)),
    (Fourier(12, Disk(), "neumann"), (24, 16)),
    (Polynomials(6), (6,)),
    (Polynomials(6), (5, 5)),
    (Polynomials(15, Disk()), (6, 12)),
    (Hats(5), (10,)),
    (Hats((2, 3)), (4, 6)),
]
INEXACT = [
    (Hats(4, Torus()), (18,)),
    (Hats((3, 4), Disk()), (16, 24)),
    (Polynomials(5, Box()), (16,)),
]


@pytest.mark.parametrize(("space", "grid"), SPACES)
def test_closed_forms_are_orthonormal_without_correction(space, grid):
    nodes, weights = space.domain.rule(grid)
    values = space.evaluate(nodes)
    np.testing.assert_allclose(values.T * weights @ values, np.eye(space.size), atol=1e-10)


@pytest.mark.parametrize(("space", "grid"), SPACES + INEXACT)
def test_decoding_is_an_isometry_whose_adjoint_is_encoding(space, grid):
    coefficients = torch.randn(3, 2, space.size, dtype=torch.float64)
    functions = space.decode(coefficients, grid)
    torch.testing.assert_close(space.encode(functions), coefficients)
    torch.testing.assert_close(space.domain.norm(functions), coefficients.norm(dim=(1, 2)))


def test_the_disk_has_the_right_moments():
    x, _ = Disk().points((4, 8))
    assert Disk().norm(x[None, None]).item() == pytest.approx(0.5)  # The mean of x² is 1/4.


def test_zernike_polynomials_contain_the_cubics():
    x, y = Disk().points((8, 16))
    cubic = (x**3 - 2 * x * y + y)[None, None]
    torch.testing.assert_close(Polynomials(10, Disk()).project(cubic), cubic)


@pytest.mark.parametrize(
    ("space", "grid"),
    [
        (lambda n: Hats(n), (256,)),
        (lambda n: Hats(n, Torus()), (256,)),
        (lambda n: Hats((n // 2, 2 * n), Disk()), (32, 128)),
    ],
)
def test_linear_elements_converge_at_second_order(space, grid):
    domain = space(8).domain
    t = domain.points(grid)[0][None, None]
    f = t.exp() if domain == Disk() else torch.sin(2 * torch.pi * t)
    coarse, fine = (domain.norm(f - space(n).project(f)) for n in (8, 16))
    # On the disk, the cells around the centre cost a logarithm.
    assert (coarse / fine).log2().item() == pytest.approx(2, abs=0.2)


def test_a_basis_first_built_for_inference_still_trains():
    space = Fourier(3)
    with torch.inference_mode():
        space.encode(torch.zeros(1, 1, 37))
    x = torch.ones(1, 1, 37, requires_grad=True)
    space.encode(x)[0, 0, 0].backward()
    torch.testing.assert_close(x.grad, torch.full_like(x, 1 / 37))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Fourier(9).encode(torch.zeros(1, 1, 8)), "too coarse"),
        (lambda: Hats(8).encode(torch.zeros(1, 1, 8)), "too coarse"),
        (lambda: Hats(2).encode(torch.zeros(1, 1, 9)), "multiples of 2"),
        (lambda: Fourier((3, 3)).encode(torch.zeros(1, 1, 8)), "each grid axis"),
        (lambda: Fourier(3, Disk()).encode(torch.zeros(1, 1, 8)), "two axes"),
        (lambda: Fourier(3).encode(torch.zeros(4, 8)), "batch, channels"),
        (lambda: Fourier(0), "not a count"),
        (lambda: Polynomials(3, Torus()), "not periodic"),
    ],
)
def test_bad_input_is_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()

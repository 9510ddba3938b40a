import pytest
import torch

from calderon.operators import (
    BoundsWarning,
    Box,
    CouplingOperator,
    FiniteRank,
    Fourier,
    InvertibleOperator,
    MatrixMap,
    Smoothing,
    SmoothingOperator,
)
from calderon.runtime.errors import InputError
from calderon.studies import darcy
from calderon.studies.darcy_solver import solve_darcy
from calderon.studies.regression import fit, for_steps, relative_error


def test_the_darcy_solver_converges_at_second_order():
    # The double sine series of −Δu = 1, at the centre.
    k = torch.arange(1, 2000, 2).double()
    signs = (-1) ** (k // 2) / k
    exact = 16 / torch.pi**4 * signs @ (1 / (k[:, None] ** 2 + k**2)) @ signs
    errors = [solve_darcy(torch.full((n, n), 2.0).numpy()).max() - exact / 2 for n in (11, 33)]
    assert errors[0] / errors[1] == pytest.approx(9, rel=0.1)


def test_the_gains_of_a_linear_problem_are_its_greens_operator():
    sines, coefficients = Fourier(6, Box()), torch.randn(40, 1, 6)
    green = -((torch.pi * torch.arange(1, 7)) ** -2)  # Of u'' = x.
    x, u = (sines.decode(c, (32,)) for c in (coefficients, green * coefficients))
    op = SmoothingOperator(InvertibleOperator(space=sines), x, u)
    torch.testing.assert_close(op.gains[0], green)


def test_a_linear_problem_that_mixes_modes_is_left_to_the_fixed_factor():
    sines, coefficients = Fourier(6, Box()), torch.randn(2000, 2, 6)
    coefficients = (coefficients - coefficients.mean(0)) / coefficients.std(0)
    shifted = coefficients.roll(1, 2) / torch.arange(1, 7) ** 2  # No mode keeps its place.
    x, u = (sines.decode(c, (32,)) for c in (coefficients, shifted))
    op = SmoothingOperator(FiniteRank(sines, MatrixMap(torch.eye(12)), channels=2), x, u)
    assert relative_error(op(x), u) < 2e-3
    assert relative_error(op.inverse(u), x) < 2e-3


def test_darcy_flow_is_learned_both_ways_and_on_another_grid():
    (a, u), (fine, pressure) = darcy.draw(400, 16, seed=0), darcy.draw(30, 32, seed=1)
    inner = InvertibleOperator(space=Fourier(26, Box(), "neumann"), depth=2, lower=0.05, upper=20)
    op = SmoothingOperator(inner, a, u, target=Fourier(26, Box()))
    before = relative_error(op(fine), pressure)
    fit(op, a, u, done=for_steps(200), batch=64, rate=0.03)
    assert relative_error(op(fine), pressure) < min(0.07, 0.7 * before)
    assert relative_error(op.inverse(pressure, ridge=0.1), fine) < 0.33  # The mean has 0.52.
    torch.testing.assert_close(op.inverse(op(fine)), inner.space.project(fine), rtol=0, atol=1e-2)


def test_examples_that_fix_no_gain_are_refused():
    x = torch.randn(8, 1, 32)
    with pytest.raises(InputError, match="every mode varies"):
        SmoothingOperator(InvertibleOperator(), x, torch.ones_like(x))
    with pytest.raises(InputError, match="a space of 8"):
        SmoothingOperator(InvertibleOperator(), x, x, target=Fourier(5))


@pytest.mark.parametrize("kind", [InvertibleOperator, CouplingOperator])
@pytest.mark.parametrize(
    ("wanted", "bound"), [(Smoothing(order=4), "lower=0.2"), (lambda x: 30 * x, "upper=5")]
)
@pytest.mark.parametrize(("depth", "steps"), [(1, 200), (3, 40)])
def test_training_against_a_bound_warns_once(kind, wanted, bound, depth, steps):
    x = Fourier(8).project(torch.randn(64, 1, 32))
    with pytest.warns(BoundsWarning, match=bound) as caught:
        fit(kind(depth=depth), x, wanted(x), done=for_steps(steps), batch=16, rate=0.2)
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_training_within_the_bounds_is_quiet():
    x, op = Fourier(8).project(torch.randn(64, 1, 32)), InvertibleOperator(depth=1)
    fit(op, x, 2 * x, done=for_steps(200), batch=16, rate=0.05)
    assert op.strain() == pytest.approx((0, 0.431), abs=0.05)  # log 2 / log 5.

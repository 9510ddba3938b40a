import pytest
import torch

from calderon.operators.lattice import (
    LatticeOperator,
    LatticeShape,
    Observed,
    _folded,
    _posterior,
    _unfolded,
)


def observed(lattice, modes=10):
    generator, nodes = torch.Generator().manual_seed(0), torch.Size(lattice).numel()
    return Observed(
        modes=torch.linalg.qr(torch.randn(nodes, modes, generator=generator)).Q.T,
        leeway=0.5 + torch.rand(nodes, generator=generator) / 2,
        context=torch.ones(1, *lattice),
        coefficients=torch.randn(3, modes, generator=generator),
        variances=torch.rand(3, modes, generator=generator) / 10,
        conditions=torch.zeros(3, 1),
    )


@pytest.mark.parametrize("lattice", [(4, 6), (2, 4, 6)])
def test_patches_hold_neighbours_and_unfold_again(lattice):
    places = torch.cartesian_prod(*map(torch.arange, lattice)).T[None].float()
    patches = _folded(places, torch.Size(lattice))
    corners = patches.unflatten(-1, (len(lattice), -1))

    assert (corners.amax(-1) - corners.amin(-1) == 1).all()
    assert torch.equal(_unfolded(patches), places)


def test_a_field_is_found_from_few_modes_once_its_support_is_known():
    given, field, chances = observed((12, 12), 24), torch.zeros(1, 144), torch.zeros(1, 144)
    field[0, [7, 50, 99]], chances[0, [7, 50, 99, 120]] = torch.tensor([1.0, -2.0, 1.5]), 1
    given = given._replace(coefficients=field @ given.modes.T, variances=torch.full((1, 24), 1e-8))
    sharp, blurred = (_posterior(given, torch.ones(1, 24), c)[0] for c in (chances, chances**0))

    assert (sharp - field).norm() < 0.05 * field.norm() < 0.1 * (blurred - field).norm()


@pytest.mark.parametrize("lattice", [(6, 8), (4, 6, 2)])
def test_the_answer_depends_on_the_problem_and_not_on_how_its_modes_are_listed(lattice):
    sizes = {"context_channels": 1, "conditions": 1, "out_channels": 2, "hidden_channels": 8}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        operator = LatticeOperator(LatticeShape(dimension=len(lattice), depth=4, **sizes))
    given = observed(lattice)
    order, signs = torch.arange(10).flip(0), (-1) ** torch.arange(10)
    relisted = given._replace(
        modes=(signs[:, None] * given.modes)[order],
        coefficients=(signs * given.coefficients)[:, order],
        variances=given.variances[:, order],
    )
    fields = operator(given).fields

    torch.testing.assert_close(operator(relisted).fields, fields, atol=2e-3, rtol=0)
    assert (fields[0] - fields[1]).abs().max() > 0.1

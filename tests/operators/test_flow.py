import pytest
import torch
from torch.distributions import Independent, Normal, TransformedDistribution

from calderon import operators as ops
from calderon.runtime.errors import InputError


@torch.no_grad()
def test_a_transformed_density_integrates_to_one(scramble):
    operator = scramble(ops.InvertibleOperator(n_modes=1, width=8, context_features=1), 0.4)
    base = Independent(Normal(torch.zeros(3, 1, 1), 1.0), 2)
    law = TransformedDistribution(base, ops.OperatorTransform(operator, context=torch.randn(3, 1)))
    t = torch.linspace(-20, 20, 2001)
    density = law.log_prob(t[:, None, None, None].expand(-1, 3, 1, 1)).exp()
    torch.testing.assert_close(torch.trapezoid(density, t, dim=0), torch.ones(3), atol=1e-3, rtol=0)
    assert law.sample((5,)).shape == (5, 3, 1, 1)


@torch.no_grad()
def test_the_relative_density_has_mean_one_and_matches_the_samples(scramble):
    operator = scramble(ops.InvertibleOperator(n_modes=2, width=8), 0.15)
    reference, variances = ops.Fourier(5), torch.tensor([1.0, 0.5, 0.5, 0.1, 0.1])
    flow = ops.Flow(operator, variances, reference)
    gaussian = reference.decode(torch.randn(40_000, 1, 5) * variances.sqrt(), (16,))
    density = flow.log_density(gaussian).exp()
    assert density.std() > 0.2
    assert density.mean().item() == pytest.approx(1, abs=0.02)
    weighted = (density[:, None, None] * gaussian).mean(0)
    torch.testing.assert_close(flow.sample(40_000, (16,)).mean(0), weighted, atol=0.05, rtol=0)
    torch.testing.assert_close(flow.log_density(gaussian[:4, :, ::2]), density[:4].log())


def test_a_reference_must_contain_the_operators_space():
    flow = ops.Flow(ops.InvertibleOperator(n_modes=5), torch.ones(3), ops.Fourier(3))
    with pytest.raises(InputError, match="does not contain"):
        flow.log_density(torch.zeros(1, 1, 16))


def test_a_scaling_keeps_its_bounds_and_has_an_exact_inverse_and_determinant():
    layer = ops.Scaling(
        torch.randn(3, 5), channels=2, lower=0.1, upper=4, context_features=2
    ).double()
    torch.nn.init.normal_(layer.weights.slope, std=10)
    x, context = torch.randn(6, 10).double(), torch.randn(6, 2).double()
    gains = torch.linalg.svdvals(layer.jacobian(x, context))
    assert layer.certificate.lower <= gains.min() < 0.11 and 3.9 < gains.max() <= 4
    torch.testing.assert_close(layer.log_det(x, context), gains.log().sum(1))
    torch.testing.assert_close(layer.inverse(layer(x, context), context), x)

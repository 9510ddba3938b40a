import itertools

import pytest
import torch

from calderon import operators as ops
from calderon.operators import tightening
from calderon.operators.tightening import Skip, tighten
from calderon.runtime.errors import InputError


def random_skips(depth, size, width):
    def noise(*shape):
        return 0.25 * torch.randn(*shape, dtype=torch.float64)

    return [
        Skip(torch.eye(size) + noise(size, size), noise(size, width), 2 * noise(width, size))
        for _ in range(depth)
    ]


@pytest.mark.parametrize("most_neurons", [1024, 4, 1])
@pytest.mark.parametrize("seed", range(3))
def test_tightening_bounds_every_pattern_of_slopes(seed, most_neurons, monkeypatch):
    monkeypatch.setattr(tightening, "_MAX_WORK", most_neurons**3)
    torch.manual_seed(seed)
    skips = random_skips(3, 2, 3)
    patterns = torch.tensor(list(itertools.product((-1.0, 1.0), repeat=9))).reshape(-1, 3, 1, 3)
    product = torch.eye(2, dtype=torch.float64)
    for skip, slopes in zip(skips, patterns.unbind(1), strict=True):
        product = product @ (skip.linear + skip.into * slopes @ skip.out)
    stretches, bounds = torch.linalg.svdvals(product), tighten(skips)
    assert bounds.lower <= stretches.min() <= stretches.max() <= bounds.upper
    assert bounds.monotone <= torch.linalg.eigvalsh(product + product.mT).min() / 2


def test_tightening_is_sharp_on_scalars():
    # Slopes 1 ± 0.5 and then 2 ± 0.5 multiply to the range [0.75, 3.75].
    skips = [Skip(*torch.tensor([a, 1.0, 0.5]).double().reshape(3, 1, 1)) for a in (1, 2)]
    bounds = tighten(skips)
    assert 0.73 < bounds.monotone <= bounds.lower <= 0.75
    assert 3.75 <= bounds.upper < 3.8


def test_the_whole_is_no_looser_than_its_parts():
    skips = [Skip(a, b / 2, c / 8) for a, b, c in random_skips(2, 3, 48)]
    whole, parts = tighten(skips), tighten(skips[:1]).then(tighten(skips[1:]))
    assert whole.lower >= 0.98 * parts.lower > 0
    assert whole.upper <= 1.02 * parts.upper


@pytest.mark.parametrize("kind", [ops.ResidualOperator, ops.GeneralizedOperator])
def test_modewise_certificates_are_sharp_and_true(kind, scramble):
    operator = scramble(kind(2, 3, 2, hidden_channels=2, activation=ops.leaky_relu(0.8)))
    bounds = operator.certificate
    found = ops.worst_case(operator, 0.3 * torch.randn(16, 2, 6), steps=40)
    assert found.respects(bounds)
    assert found.slack(bounds) < min(1.3, found.slack(operator.guarantee))


@pytest.mark.slow
def test_a_trained_certificate_is_true_and_within_a_factor_of_two():
    operator = ops.InvertibleOperator(n_modes=5, depth=2, width=16, lower=0.01, upper=100)
    optimiser = torch.optim.Adam(operator.parameters(), 3e-2)
    for _ in range(120):
        x = operator.space.decode(torch.randn(32, 1, 5) / 2, (16,))
        optimiser.zero_grad()
        (operator(x) - x - x.roll(2, -1).tanh()).square().mean().backward()
        optimiser.step()
    found = ops.worst_case(operator, x, steps=60)
    assert found.upper > 1.5  # It has learned something.
    assert found.respects(operator.certificate)
    assert found.slack(operator.certificate) < 2


def test_the_search_exposes_a_false_certificate():
    # The slope of 1 − cos is 0 at the start and 1 elsewhere, so only the descent can find it.
    layer = ops.Layer(ops.Declared(lambda x: 0.8 * (1 - x.cos()), lipschitz=0.4))
    found = ops.worst_case(layer, 0.2 * torch.randn(2, 1, 4), steps=80)
    assert not found.respects(layer.certificate)
    assert (found.lower, found.upper) == pytest.approx((0.2, 1.8), abs=0.02)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("local", [False, True])
def test_the_norm_of_an_integral_operator_is_exact(dense, local, scramble):
    linear = scramble(ops.Integral(ops.Fourier(3), 2, 3, local=local, dense=dense))
    matrix = linear(torch.eye(16, dtype=torch.float64).reshape(16, 2, 8)).flatten(1)
    torch.testing.assert_close(linear.lipschitz(), torch.linalg.matrix_norm(matrix, 2))


@pytest.mark.parametrize("activation", [ops.GELU, ops.RELU, ops.TANH, ops.SINE, ops.leaky_relu()])
def test_activations_have_the_slopes_they_claim(activation):
    slopes = activation.slope(torch.linspace(-9, 9, 9001, dtype=torch.float64))
    assert 0 <= slopes.min() - activation.least_slope < 1e-3
    assert 0 <= activation.greatest_slope - slopes.max() < 1e-3


@pytest.mark.parametrize("depth", [1, 2])
@torch.no_grad()
def test_recu_is_certified_on_its_ball_and_refuses_the_rest(depth, scramble):
    network = scramble(ops.ReCUNetwork(2, 3, depth, radius=2))
    x = torch.randn(500, 2, dtype=torch.float64)
    x *= (2 / x.norm(dim=1, keepdim=True)).clamp_max(1)
    distance = torch.linalg.matrix_norm(network.jacobian(x) - torch.eye(2), 2).max()
    assert 1e-3 < distance <= 1 - network.certificate.monotone <= 0.9 + 1e-12
    torch.testing.assert_close(network.inverse(network(x)), x)
    for attempt in network, network.inverse:
        with pytest.raises(InputError, match="outside the certified ball"):
            attempt(100 * x)


@torch.no_grad()
def test_recu_is_a_cube_inside_its_ball():
    network = ops.ReCUNetwork(1, 1)
    for parameter, value in zip(network.parameters(), (1.0, 0.1, 0.0, 0.0), strict=True):
        parameter.fill_(value)
    x = torch.linspace(-1, 1, 9)[:, None]
    torch.testing.assert_close(network(x), x + 0.1 * x.relu() ** 3)
    assert network.certificate.upper == pytest.approx(1.3, abs=1e-4)


def test_a_declared_float32_module_can_be_inverted():
    convolution = torch.nn.Conv1d(1, 1, 1)
    layer = ops.Layer(ops.Declared(convolution, convolution.weight.abs().item()))
    x = torch.randn(2, 1, 8)
    torch.testing.assert_close(layer.inverse(layer(x)), x)


@torch.no_grad()
def test_a_residual_neural_operator_contains_the_finite_rank_blocks():
    # Lemma 11: the hidden channels are constant functions that hold the neurons' values.
    space, into, out = ops.Fourier(3), torch.randn(4, 3), torch.randn(3, 4)
    g = ops.NeuralOperator(space, (1, 4, 1), dense=True)
    for parameter in g.parameters():
        parameter.zero_()
    g.linears[0].kernel[0, ::3], g.linears[1].kernel[0, :, ::3] = into, out
    x = torch.randn(2, 1, 16)
    torch.testing.assert_close(g(x), space.decode((space.encode(x) @ into.T).tanh() @ out.T, (16,)))


def test_a_certificate_of_many_modes_is_that_of_all_of_them_at_once(monkeypatch):
    def certificate():
        torch.manual_seed(0)
        return ops.ResidualOperator(3, (6, 6), 2, hidden_channels=6).certificate

    by_few = certificate()
    monkeypatch.setattr("calderon.operators.tightening._FEW_BLOCKS", 1000)
    by_all = certificate()

    assert by_few.monotone > 0.3
    assert vars(by_few) == pytest.approx(vars(by_all), rel=0.02)

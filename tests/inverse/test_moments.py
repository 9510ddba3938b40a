from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

import calderon
from calderon.inverse.learned.draws import Sampler
from calderon.inverse.learned.flow import SPACE
from calderon.inverse.learned.marginals import Marginals, drawn_logs
from calderon.inverse.learned.model_selection import Prediction
from calderon.inverse.learned.moments import Moments
from calderon.runtime.tensors import read_tensors

each_kind = pytest.mark.parametrize("prior", ["lognormal", "three-phase"])


def frame_of(prior):
    """A model, and what it says of the points of one body."""
    model, test = calderon.load_model(prior), calderon.simulate(prior, 1, seed=23, noise=0.03)
    given = Prediction.of(model, model.prior.ntd_encoder(32)(test.data.ntd[:])).marginals
    return model, Marginals(**{name: array.clone() for name, array in vars(given).items()})


@each_kind
def test_pulling_back_is_the_transposed_derivative_of_the_field_flow(prior):
    model, given = frame_of(prior)
    flow = deepcopy(model.uncertainty.flow)
    noise = torch.zeros(1, 2, flow.channels, SPACE.size, requires_grad=True)
    latent = flow(noise, given)
    slopes = torch.randn(latent.shape, generator=torch.Generator().manual_seed(0))
    (expected,) = torch.autograd.grad(latent, noise, slopes)
    torch.testing.assert_close(flow.pulled_back(slopes, given), expected, rtol=1e-3, atol=1e-2)


@each_kind
@torch.no_grad()
def test_the_first_order_law_of_the_totals_is_that_of_many_draws(prior):
    model, given = frame_of(prior)
    flow, moments = model.uncertainty.flow, Moments(model.decoder)
    noise = torch.randn(1, 400, flow.channels, SPACE.size, generator=torch.manual_seed(0))
    found = moments(drawn_logs(model.decoder, given.displaced(flow(noise, given))))[0]
    gaussian = moments.gaussian(flow, given)
    spreads = gaussian.gradients[0].flatten(1).norm(dim=1)
    assert ((found.mean(0) - gaussian.mean[0]).abs() < 0.5 * spreads).all()
    torch.testing.assert_close(found.std(0), spreads, rtol=0.3, atol=0)


@torch.no_grad()
def test_the_density_of_the_totals_is_that_of_their_draws():
    """Draws of a density p weigh any other, q, by q / p with a mean of 1."""
    model, given = frame_of("three-phase")
    flow = model.uncertainty.totals
    traits = Moments(model.decoder).gaussian(model.uncertainty.flow, given).traits(given)
    drawn = flow.sample(torch.randn(20_000, flow.size, generator=torch.manual_seed(0)), traits)
    narrower = torch.distributions.MultivariateNormal(drawn.mean(0), 0.6 * drawn.T.cov())
    logs = narrower.log_prob(drawn) - flow.log_density(drawn, traits.expand(len(drawn), -1))
    assert logs.exp().mean() == pytest.approx(1, abs=0.03)


@each_kind
@torch.no_grad()
def test_draws_take_the_totals_that_the_flow_asks_for(prior):
    model, given = frame_of(prior)
    uncertainty, moments = deepcopy(model.uncertainty), Moments(model.decoder)
    gaussian, means = moments.gaussian(uncertainty.flow, given), []
    for shift in -1, 1:  # In standard deviations of the mean conductivity.
        uncertainty.totals.sample = lambda own, traits, s=shift: own + s * torch.eye(5)[0]
        fields, _ = Sampler(uncertainty, given)(np.random.default_rng(0), 100)
        means.append(moments(drawn_logs(model.decoder, fields[None]))[0, :, 0].mean())
    # The blur takes a twelfth of the shift.
    assert (means[1] - means[0]) / gaussian.factor[0, 0, 0] == pytest.approx(2 * 0.92, abs=0.2)


@pytest.mark.parametrize("version", [1, 2])
def test_only_a_file_with_a_flow_of_totals_asks_for_a_newer_reader(tmp_path, version):
    model, path = calderon.load_model("lognormal"), tmp_path / "model.safetensors"
    uncertainty = deepcopy(model.uncertainty)
    if version == 1:
        uncertainty.totals = None
    replace(model, uncertainty=uncertainty).save(path)
    with read_tensors(path, 2, "damaged") as (description, _):
        assert description["format_version"] == version
    image = calderon.reconstruct(
        calderon.simulate("lognormal", 1), model=path, samples=2, pixels=16
    )
    assert (image.samples[0, 0] != image.samples[0, 1]).any()

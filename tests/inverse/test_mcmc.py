import numpy as np
import pytest
import torch

import calderon
from calderon.forward.disk import DiskSolver
from calderon.inverse.mcmc.convergence import effective_size, r_hat
from calderon.inverse.mcmc.hamiltonian import Chains
from calderon.inverse.mcmc.latent import LATENT_PRIORS, LatentPrior
from calderon.inverse.mcmc.posterior import Likelihood, NotConvergedError, images_of
from calderon.priors.catalogue import Draws, named_sampler


def sampled(forward, data, size, evaluations):
    rng = np.random.default_rng(1)
    chains = Chains(forward, data, rng.standard_normal((16, size)), rng)
    chains.warm_up(300, lambda done: None)
    return chains, np.array(list(chains.run(evaluations, lambda done: None)))


@pytest.mark.parametrize("size", [12, 400])
def test_a_linear_gaussian_problem_gives_the_closed_form_in_any_dimension(size):
    rng = np.random.default_rng(0)
    matrix = 100 * rng.standard_normal((size, 8)).T / np.arange(1, size + 1) ** 2
    data = matrix @ rng.standard_normal(size) + rng.standard_normal(8)
    chains, states = sampled(lambda z: (z @ matrix.T, lambda r: r @ matrix), data, size, 800)

    covariance = np.linalg.inv(np.eye(size) + matrix.T @ matrix)
    errors = (states.reshape(-1, size) - covariance @ matrix.T @ data)[:, :12]
    white = np.linalg.solve(np.linalg.cholesky(covariance[:12, :12]), errors.T)
    np.testing.assert_allclose(white.mean(1), 0, atol=0.06)
    np.testing.assert_allclose(np.cov(white), np.eye(12), atol=0.09)
    assert chains.step > 0.7


def test_a_skewed_posterior_is_not_taken_for_its_gaussian():
    _, states = sampled(
        lambda z: (3 * np.exp(z), lambda r: 3 * np.exp(z) * r), np.array([2.0]), 1, 1500
    )
    z = np.linspace(-6, 3, 4000)
    density = np.exp(-(z**2 + (3 * np.exp(z) - 2) ** 2) / 2)
    exact = np.quantile(z, [0.05, 0.5, 0.95], weights=density, method="inverted_cdf")
    np.testing.assert_allclose(np.quantile(states, [0.05, 0.5, 0.95]), exact, atol=0.05)


def test_the_diagnostics_know_an_autoregression():
    traces = np.random.default_rng(0).standard_normal((4000, 8, 1))
    for step in range(1, len(traces)):
        traces[step] = 0.8 * traces[step - 1] + 0.6 * traces[step]
    assert effective_size(traces)[0] == pytest.approx(traces.size * 0.2 / 1.8, rel=0.15)
    odd = np.arange(8)[:, None] == 0
    assert r_hat(traces)[0] < 1.01
    assert min(r_hat(traces + 2 * odd)[0], r_hat(traces * (1 + 5 * odd))[0]) > 1.05


@pytest.mark.parametrize("name", LATENT_PRIORS)
def test_a_latent_prior_has_the_law_of_its_namesake(name):
    prior, rng = LATENT_PRIORS[name], np.random.default_rng(0)
    both = (
        images_of(prior, rng.standard_normal((500, prior.size)), 32),
        Draws(named_sampler(name, 32), 500, 0)[:],
    )
    ours, theirs = (
        [np.abs(logs).mean(), np.abs(np.diff(logs)).mean(), (logs > 1e-3).mean()]
        for logs in map(np.log, both)
    )
    np.testing.assert_allclose(ours, theirs, rtol=0.07)


@pytest.mark.parametrize("name", LATENT_PRIORS)
def test_the_likelihood_is_that_of_the_images_and_has_their_gradient(name):
    prior, rng = LATENT_PRIORS[name], np.random.default_rng(0)
    likelihood, z = (
        Likelihood(prior, 1.0, cells=48, n_modes=6),
        rng.standard_normal((2, prior.size)),
    )
    found, pullback = likelihood(z)
    exact = likelihood.whiten(DiskSolver(96, 6)(images_of(prior, z, 192)))
    signal = exact - likelihood.whiten(DiskSolver(96, 6)(np.ones((1, 8, 8))))
    assert np.linalg.norm(found - exact) < 0.1 * np.linalg.norm(signal)

    slopes = pullback(signal)
    step = 0.003 * slopes / np.linalg.norm(slopes)
    change = ((likelihood(z + step)[0] - likelihood(z - step)[0]) * signal).sum() / 2
    assert change == pytest.approx((slopes * step).sum(), rel=0.02)


def test_chains_find_a_contrast_under_a_users_prior():
    prior = LatentPrior(1, lambda z, sites: torch.exp(z[..., None] * (1 - sites.radii**2) ** 3))
    truth = 5 * images_of(prior, np.array([[0.9]]), 128)
    data = calderon.simulate(conductivity=truth, n_modes=8, noise=0.02, grid=64)
    run = calderon.sample_posterior(data, prior, evaluations=150, cells=16, n_modes=4)
    centres = np.log(run.draws(200, 33)[:, 16, 16] / 5)
    assert abs(centres.mean() - 0.9) < 3 * centres.std() < 0.2


def test_chains_that_disagree_are_no_posterior():
    data = calderon.simulate("shape", 1, noise=0.01, pixels=64, grid=32)
    run = calderon.sample_posterior(data, "shape", chains=4, evaluations=60, cells=16, n_modes=6)
    assert "NOT converged" in repr(run) and run.solver_error > 1
    with pytest.raises(NotConvergedError, match="R-hat"):
        run.draws()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prior": "broad"}, "no prior"),
        ({"frame": 1}, "no frame"),
        ({"chains": 1}, "at least 4"),
        ({"evaluations": 10**9}, "at most"),
        ({"cells": 4}, "16 to 256"),
    ],
)
def test_an_impossible_run_is_refused(options, cause):
    with pytest.raises(calderon.InputError, match=cause):
        calderon.sample_posterior(
            np.diag(1 / np.tile(np.arange(1, 9), 2)), **{"prior": "shape"} | options
        )

"""The reference sampler, for one NtD matrix."""

from typing import cast

from calderon.data.measurement import NtdData
from calderon.data.source import Source, measurement
from calderon.inverse.learned.polar import PolarModel
from calderon.inverse.learned.shipped import load_model
from calderon.inverse.mcmc.latent import LATENT_PRIORS, LatentPrior
from calderon.inverse.mcmc.posterior import Likelihood, Run, run_chains
from calderon.runtime.chance import generator
from calderon.runtime.errors import InputError
from calderon.runtime.progress import Progress, silent
from calderon.runtime.table import canonical
from calderon.runtime.threads import one_thread_each

MAX_NUMBERS = 2**29


def sample_posterior(
    source: Source,
    prior: LatentPrior | str,
    *,
    frame: int = 0,
    chains: int = 8,
    evaluations: int = 1000,
    cells: int = 48,
    n_modes: int = 16,
    seed: int = 0,
    progress: Progress = silent,
) -> Run:
    """Run Markov chains on the true likelihood of an NtD matrix with Gaussian noise.

    The background and the level of the noise are estimated from the matrix.

    Args:
        source: NtD data, as for `reconstruct`.
        prior: 'lognormal', 'shape' or 'three-phase', or a `LatentPrior` of your own.
        frame: Which matrix.
        chains: They start from independent draws of the prior.
        evaluations: Solves with their gradient for each chain; about a third warm it up.
        cells: The cells along a side of the solver's grid.
        n_modes: The most frequencies of the data that are used.
        seed: The random seed of the chains.
        progress: Called now and then with the name of a stage and the fraction that is done.

    Returns:
        The run. Its `draws()` are refused unless it has `converged`.
    """
    if not isinstance(data := measurement(source), NtdData):
        raise InputError("The sampler takes NtD matrices of the disk. For other data use samples=.")
    if data.arcs:
        raise InputError("The sampler needs the whole boundary. For a part of it use samples=.")
    name = canonical(prior) if isinstance(prior, str) else "broad"
    if not isinstance(latent := LATENT_PRIORS.get(name, prior), LatentPrior):
        raise InputError(
            f"The sampler has no prior {prior!r}. Use {', '.join(LATENT_PRIORS)} or a LatentPrior."
        )
    if not 0 <= frame < len(data):
        raise InputError(f"There is no frame {frame}. Ask for 0 to {len(data) - 1}.")
    if chains < 4 or evaluations < 50 or chains * evaluations * latent.size > MAX_NUMBERS:
        raise InputError(
            f"Cannot run {chains} chains of {evaluations} evaluations. Ask for at least 4 of 50, "
            f"and for at most {MAX_NUMBERS // latent.size:,} evaluations in all."
        )
    if not 16 <= cells <= 256:
        raise InputError(f"Cannot sample on {cells} cells a side. Ask for 16 to 256.")
    ntd = data.ntd[frame : frame + 1]
    found = cast(PolarModel, load_model(name)).prior.ntd_encoder(data.n_modes)(ntd)
    background, deviation = float(found.background[0]), float(found.deviation[0])
    likelihood = Likelihood(latent, deviation, cells=cells, n_modes=min(n_modes, data.n_modes))
    with one_thread_each():
        return run_chains(
            likelihood,
            likelihood.whiten(ntd * background),
            generator(seed, "chains", frame),
            chains=chains,
            evaluations=evaluations,
            background=background,
            progress=progress,
        )

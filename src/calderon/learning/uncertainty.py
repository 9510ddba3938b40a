"""Fitting a frozen network's error bars, by scores that only honest ones minimise."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from calderon.data.labels import label_threshold
from calderon.geometry.grids import PolarGrid
from calderon.geometry.instrument import Instrument
from calderon.inverse.learned.decoder import Decoder, RegionDecoder
from calderon.inverse.learned.flow import SPACE, FieldFlow, gain_profiles
from calderon.inverse.learned.marginals import LEVEL, NORMAL_QUANTILE, Marginals, log_contrasts
from calderon.inverse.learned.moments import Moments
from calderon.inverse.learned.polar import PolarModel
from calderon.inverse.learned.uncertainty import Uncertainty
from calderon.inverse.learned.weights import seeded
from calderon.learning.examples import Examples, answered, examples_for
from calderon.learning.loop import Schedule, fit
from calderon.learning.novelty import fit_novelty, observe
from calderon.learning.polar_bodies import PolarBodies
from calderon.learning.totals import fitted_totals
from calderon.runtime.chance import generator
from calderon.runtime.progress import Progress

BATCH, _CHECKED = 20, 32
RATE = 0.015
_DRAWS = 3
_EDGE = 0.12  # Of a latent field's unit, over which a draw's region sets in: it gives a gradient.
_ROUGHNESS = 0.7
_POLYNOMIALS = 28  # Up to degree 6, for smooth bodies. Regions' are too far from linear.
_FREEDOM = 20  # Degrees of the Student law that keeps a stray frame from pulling a whole batch.


def _quantile_score(error: Tensor, spread: Tensor) -> Tensor:
    """Least when `LEVEL` of the errors lie within the normal interval; alike at every scale."""
    excess = (error.abs().clamp(min=1e-7) / (NORMAL_QUANTILE * spread)).log()
    return LEVEL * excess + F.relu(-excess)


def _regions(logs: Tensor) -> Tensor:
    """Where bodies (frames, 1, angles, rings) are resistive, and where conductive."""
    threshold = label_threshold(logs.abs().amax((1, 2, 3), keepdim=True).cpu().numpy())
    return (torch.cat([-logs, logs], 1) > logs.new_tensor(threshold)).float()


def marginal_score(decoder: Decoder, found: Marginals, logs: Tensor, offset: Tensor) -> Tensor:
    """Of each point's law. `offset` is the error of each frame's log background."""
    scores = _quantile_score(logs - found.centre - offset[:, None, None, None], found.total_spread)
    if isinstance(decoder, RegionDecoder):
        regions, middle = _regions(logs), logs.new_tensor(decoder.log_bounds.mean(1))[:, None, None]
        inside = regions.sum(1, keepdim=True)
        answers = torch.cat([inside, regions[:, 1:]], 1)
        classes = F.binary_cross_entropy_with_logits(found.odds, answers, reduction="none")
        errors = logs.abs().clamp(min=1e-3).log() - middle - found.sizes
        sizes = regions * _quantile_score(errors.abs().clamp(min=1e-3), found.size_spreads)
        scores = 0.3 * (1 - inside) * scores + sizes.sum(1, keepdim=True)
        scores = scores + 3 * (classes[:, :1] + inside * classes[:, 1:])
    areas = logs.new_tensor(decoder.grid.areas)
    whole = _quantile_score(offset, found.background).mean()
    return scores.mean((0, 1, 2)) @ areas / areas.sum() + 0.1 * whole


@lru_cache(4)
def _cells(grid: PolarGrid) -> tuple[np.ndarray, np.ndarray]:
    """Sums over sectors (rows) and over bands (columns), at four scales each."""

    def parts(size: int, counts: tuple[int, ...]) -> np.ndarray:
        return np.concatenate(
            [(np.arange(size) * n // size == np.arange(n)[:, None]) / n**0.65 for n in counts]
        )

    return parts(grid.angles, (1, 4, 12, 32)), (parts(grid.rings, (1, 2, 5, 13)) * grid.areas).T


def _roughness(fields: Tensor) -> Tensor:
    """The variation over one ring's width, summed over channels; for regions, their outlines."""
    angles, rings = fields.shape[-2:]
    across, along = F.pad(fields.diff(dim=-1), (1, 0)), fields - fields.roll(1, -2)
    aspect = angles / (2 * np.pi * torch.arange(rings).to(fields).clamp(min=1))
    return (across.abs() + along.abs() * aspect).sum(-3, keepdim=True)


def _bodies(decoder: Decoder, found: Marginals, latent: Tensor) -> Tensor:
    """Of each draw: log γ less its centre, and then where it is resistive and conductive."""
    fields = found.displaced(latent)
    if not isinstance(decoder, RegionDecoder):
        return fields - found.centre[:, None]
    # Soft regions would bias the mean conductivity, so only their gradient is soft.
    soft = (fields[:, :, :2] / _EDGE).sigmoid()
    inside, conductive = (soft + (soft.round() - soft).detach()).split(1, 2)
    regions = inside * torch.cat([1 - conductive, conductive], 2)
    logs = (regions * log_contrasts(decoder, fields[:, :, 2:])).sum(2, keepdim=True)
    return torch.cat([logs, regions], 2)


def _known(decoder: Decoder, found: Marginals, logs: Tensor) -> Tensor:
    """The truth, as `_bodies` gives a single draw."""
    regions = [_regions(logs)] if isinstance(decoder, RegionDecoder) else []
    return torch.cat([logs - found.centre, *regions], 1)[:, None]


def draw_score(decoder: Decoder, found: Marginals, latent: Tensor, logs: Tensor) -> Tensor:
    """The continuous ranked probability score of draws' integrals over parts of every size."""
    draws, truth = _bodies(decoder, found, latent), _known(decoder, found, logs)
    sectors, bands = map(logs.new_tensor, _cells(decoder.grid))

    def integrals(fields: Tensor) -> Tensor:
        parts = fields @ bands, _roughness(fields[:, :, -2:]) @ bands
        return sectors @ torch.cat(parts, 2)

    errors = integrals(draws) - integrals(truth)
    apart = (errors - errors.roll(1, 1)).abs()  # With three draws, these are all the pairs.
    scores = (errors.abs() - apart / 2).mean(1).sum((2, 3))
    # Each frame counts alike. Weights that depended on the draws or the truth would bias them.
    extremes = _bodies(decoder, found, logs.new_tensor([-1, 1]).view(1, 2, 1, 1, 1))
    widths = extremes.diff(dim=1).abs().sum((1, 3)) @ logs.new_tensor(decoder.grid.areas)
    outlines = widths[:, -2:].sum(1, keepdim=True) / _ROUGHNESS
    widths = torch.cat(
        [widths[:, :1], widths[:, 1:].sum(1, keepdim=True).expand_as(widths[:, 1:]), outlines], 1
    )
    return (scores / (widths + 0.1 * widths.mean(0) + 1e-4)).sum(1).mean() / 4


def moment_score(
    decoder: Decoder, flow: FieldFlow, given: Marginals, logs: Tensor, rng: np.random.Generator
) -> Tensor:
    """Minus the log likelihood of the true moments under the field flow, in nats for each."""
    moments = Moments(decoder, 1 if isinstance(decoder, RegionDecoder) else _POLYNOMIALS)
    gaussian = moments.gaussian(flow, given)
    whitened = gaussian.whitened(moments(logs[:, 0]), rng)
    student = (_FREEDOM + 1) / 2 * (whitened.square() / _FREEDOM).log1p()
    return (gaussian.factor.diagonal(0, 1, 2).log() + student).mean()


def variance_penalty(flow: FieldFlow, given: Marginals, rng: np.random.Generator) -> Tensor:
    """How far the latent fields are from a variance of 1, at a random point of each frame.

    At any other variance, draws would not follow the laws of their points.
    """
    frames, _, angles, rings = given.centre.shape
    count = 4 if flow.channels > 1 else 1
    points = given.centre.new_zeros(frames, count, count, angles * rings)
    chosen = torch.as_tensor(rng.integers(angles * rings, size=frames))
    points[torch.arange(frames), :, :, chosen] = torch.eye(count).to(points)
    gradients = flow.pulled_back(points.unflatten(3, (angles, rings)), given)
    return gradients.square().sum((2, 3)).log().square().sum(1).mean()


def _fit(
    model: PolarModel,
    uncertainty: Uncertainty,
    examples: Examples,
    schedule: Schedule,
    seed: int,
    progress: Progress,
) -> int:
    """Fit the weights of `uncertainty` that are not frozen; the steps taken."""
    decoder = model.decoder
    uncertainty.to(model.network.synthesis.device)
    # Moments cost the most, so while the points' laws are fitted few frames get them.
    points = uncertainty.calibrator.offsets.requires_grad
    stride = 5 if points else 1

    def loss(step: int) -> Tensor:
        output, encoding, logs = answered(model, examples, step)
        offset = output.new_tensor(encoding.background).log()
        found = uncertainty.calibrator(output, encoding)
        # The laws of single points are left to their own score, which is far less noisy.
        fixed = Marginals(**{name: array.detach() for name, array in vars(found).items()})
        given = replace(fixed, summary=found.summary, blend=found.blend)
        half, some = slice(step % 2, None, 2), slice(step % stride, None, stride)
        rng, drawn, scored = generator(seed, "latents", step), given.take(half), given.take(some)
        shape = len(drawn.summary), _DRAWS, uncertainty.flow.channels, SPACE.size
        latent = uncertainty.flow(logs.new_tensor(rng.standard_normal(shape, np.float32)), drawn)
        return (
            marginal_score(decoder, found, logs, offset)
            + draw_score(decoder, drawn, latent, logs[half])
            + moment_score(decoder, uncertainty.flow, scored, logs[some], rng)
            + variance_penalty(uncertainty.flow, scored.take(slice(BATCH // 2)), rng)
        )

    def told(stage: str, done: float) -> None:
        progress("calibrating" if points else "fitting draws", done)

    # Under `torchrun` all ranks take the whole of this small batch.
    steps, _ = fit(uncertainty, loss, schedule, checkpoint=None, progress=told)
    uncertainty.cpu()
    return steps


def with_refitted_draws(
    model: PolarModel,
    bodies: PolarBodies,
    instrument: Instrument | None,
    schedule: Schedule,
    *,
    seed: int = 0,
    progress: Progress,
) -> PolarModel:
    """The model with its field flow fitted further, and a new flow of totals. The rest stays."""
    assert model.uncertainty
    uncertainty = deepcopy(model.uncertainty).requires_grad_()
    uncertainty.totals = None
    calibrator = uncertainty.calibrator
    for part in calibrator.layers, calibrator.fields, calibrator.offsets:
        part.requires_grad_(False)
    examples = examples_for(model, bodies, instrument, batch=BATCH, seed=seed + 2)
    steps = _fit(model, uncertainty, examples, replace(schedule, rate=RATE / 2), seed, progress)
    examples = examples_for(model, bodies, instrument, batch=BATCH, seed=seed + 3)
    uncertainty.totals = fitted_totals(model, uncertainty, examples, steps, seed, progress)
    record = {"draws": {"bodies": len(bodies.logs), "steps": steps}}
    return replace(model, uncertainty=uncertainty, training=model.training | record)


def with_error_bars(
    model: PolarModel,
    bodies: PolarBodies,
    instrument: Instrument | None,
    schedule: Schedule,
    *,
    seed: int = 0,
    noise: float | None = None,
    among: Sequence[PolarBodies] = (),
    progress: Progress,
) -> PolarModel:
    """The model with error bars and a detector, fitted to bodies that its network has not seen.

    Args:
        noise: The one level that it serves, if there is one.
        among: The bodies of each prior that it is to be told from, with `bodies` among them.
    """
    make = partial(examples_for, model, instrument=instrument, seed=seed + 1, noise=noise)
    shape, examples = model.network.shape, make(bodies, batch=BATCH)
    uncertainty = seeded(lambda: Uncertainty(shape, model.decoder, gain_profiles()), seed)
    steps = _fit(model, uncertainty, examples, replace(schedule, rate=RATE), seed, progress)
    priors, count = among or [bodies], int(np.clip(4 * steps, 64, 6000))
    traits = [
        observe(
            model,
            make(some, batch=_CHECKED, clean=True),
            count // (1 if some is bodies else 3),
            progress,
        )
        for some in priors
    ]
    record = {"calibration": {"bodies": len(bodies.logs), "steps": steps}}
    detector = fit_novelty(traits, priors.index(bodies))
    return replace(
        model, uncertainty=uncertainty, novelty=detector, training=model.training | record
    )

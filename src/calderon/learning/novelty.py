"""Learning what a prior's frames look like once they are imaged and checked."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from calderon.inverse.learned.model_selection import Prediction, check_cells, checked
from calderon.inverse.learned.novelty import (
    KNOTS,
    TRAITS,
    TYPICAL,
    NoveltyDetector,
    knot_weights,
    regressors,
)
from calderon.inverse.learned.polar import PolarModel
from calderon.inverse.learned.weights import seeded
from calderon.learning.examples import Examples
from calderon.learning.loop import Schedule, fit
from calderon.runtime.chance import generator
from calderon.runtime.progress import Progress, silent

FALSE_ALARMS = 0.01
_SOLVER_ERROR = 0.01  # The share of the signal by which two good solvers differ.
_POOLED = 100  # Frames' worth of the covariance over all noise levels, in that of each.
_WIDTH = 48


def observe(model: PolarModel, examples: Examples, count: int, progress: Progress) -> np.ndarray:
    """The traits of about `count` examples."""
    cells, found = check_cells(model.rings.counts[1] if model.rings else None), list[np.ndarray]()
    for step in range(count):
        for encoding, logs in examples(step):
            errors = generator(0, "solvers", len(found)).normal(0, _SOLVER_ERROR, (len(logs), 1, 1))
            gains = 1 + errors.astype(np.float32)
            found += list(checked([Prediction.of(model, encoding)], cells, gains)[1][0])
        progress("checking", min(1, len(found) / count))
        if len(found) >= count:
            break
    return np.array(found)


def _classifier(traits: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The two layers that tell the priors apart."""
    if len(traits) == 1:
        return np.zeros((TRAITS + 1, 0)), np.zeros((1, 1))
    mean, spread = np.concatenate(traits).mean(0), np.concatenate(traits).std(0) + 1e-3
    first = seeded(lambda: nn.Linear(TRAITS, _WIDTH), 0)
    last = seeded(lambda: nn.Linear(_WIDTH, len(traits)), 1)
    network = nn.Sequential(first, nn.SiLU(), last)
    classes = torch.arange(len(traits)).repeat_interleave(96)

    def loss(step: int) -> torch.Tensor:
        rng = generator(0, "rivals", step)
        batch = (np.concatenate([rng.choice(own, 96) for own in traits]) - mean) / spread
        decay = 1e-4 * (first.weight.square().sum() + last.weight.square().sum())
        return F.cross_entropy(network(torch.tensor(batch).float()), classes) + decay

    fit(network, loss, Schedule(steps=1500, seconds=1, rate=0.03), checkpoint=None, progress=silent)
    into, inner, out, outer = (weight.detach().numpy().T for weight in network.parameters())
    hidden = np.vstack([into / spread[:, None], inner - mean / spread @ into])
    return hidden, np.vstack([out, outer])


def _fitted(traits: Sequence[np.ndarray], own: int, knots: np.ndarray) -> NoveltyDetector:
    """With no limits yet."""
    weights = knot_weights(usual := traits[own], knots)
    inputs = regressors(usual, weights)
    trend = np.linalg.lstsq(inputs, usual[:, TYPICAL], rcond=1e-6)[0]
    apart = usual[:, TYPICAL] - inputs @ trend
    pooled, sums = apart.T @ apart / len(apart), np.einsum("nk,ni,nj->kij", weights, apart, apart)
    covariances = (sums + _POOLED * pooled) / (weights.sum(0) + _POOLED)[:, None, None]
    hidden, out = _classifier(traits)
    return NoveltyDetector(
        knots=knots,
        trend=trend,
        covariances=covariances + 1e-4 * np.eye(len(pooled)),
        hidden=hidden,
        out=out,
        own=np.array([own]),
        limits=np.zeros((KNOTS, 2)),
    )


def fit_novelty(traits: Sequence[np.ndarray], own: int = 0) -> NoveltyDetector:
    """From the traits of frames of each prior, of which the model's is number `own`."""
    usual = traits[own]
    least, most = np.quantile(usual[:, 0], [0.05, 0.95])
    knots = np.linspace(least, most + 1e-3, KNOTS)
    # Limits come from frames that took no part in the fit.
    surprise, folds = np.empty((len(usual), 2)), [np.arange(len(some)) % 3 for some in traits]
    for fold in range(3):
        others = [some[place != fold] for some, place in zip(traits, folds, strict=True)]
        held_out = folds[own] == fold
        surprise[held_out] = _fitted(others, own, knots).surprise(usual[held_out])
    # Few frames say little of a far tail, so then all noise levels share one limit.
    weights = knot_weights(usual, knots) + 100 / len(usual) * (len(usual) < 2000)
    shares = FALSE_ALARMS * np.array([1, 0] if len(traits) == 1 else [0.25, 1])
    limits = [
        [
            np.quantile(values, 1 - share, weights=near, method="inverted_cdf")
            for values, share in zip(surprise.T, shares, strict=True)
        ]
        for near in weights.T
    ]
    return replace(_fitted(traits, own, knots), limits=np.array(limits))

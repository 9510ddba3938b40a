"""From simulated bodies to a trained and calibrated model of the ball."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from calderon.data.labels import label_threshold
from calderon.forward.domains import BALL
from calderon.forward.noise import check_level
from calderon.geometry.voxels import nearest_voxels
from calderon.inverse.learned.ball.decoder import (
    GRADED_CELLS,
    GRADED_SCALE,
    ODDS_CELLS,
    RINGS,
    Intervals,
)
from calderon.inverse.learned.ball.model import BallModel
from calderon.inverse.learned.ball.networks import CHANNELS, MAX_MODES, NETWORKS
from calderon.inverse.learned.weights import seeded
from calderon.inverse.linear.ball_spectrum import amplitude, fit_basis
from calderon.learning.architectures import MAX_BODIES, Fno, Operator, setting
from calderon.learning.ball_examples import DIRECTIONS, Batch, make_batch
from calderon.learning.bodies import Bodies
from calderon.learning.budget import Budget
from calderon.learning.loop import Schedule
from calderon.learning.ranks import share, share_weight
from calderon.runtime.chance import generator
from calderon.runtime.errors import InputError
from calderon.simulation.solved import SolvedBodies

_RADII = np.linspace(0, 1, RINGS, dtype=np.float32)
_VOLUMES = (_RADII**2 + 0.05) / (_RADII**2 + 0.05).mean()  # The centre is seen, if small.
_MOST_HELD_OUT = 400
_MINUTES, _VOXELS, _GRID = 3, 48, 26
_STEPS_A_SECOND = 10  # On two cores; it only converts one kind of budget into the other.


@dataclass(frozen=True, kw_only=True)
class BallRecipe:
    """Everything that decides a run, beside its bodies.

    Attributes:
        architecture: A key of `NETWORKS`.
        noise: The one level to train at, or None for all.
    """

    architecture: str
    schedule: Schedule
    seed: int
    batch: int
    width: int
    depth: int
    n_modes: int
    noise: float | None = None


def _is_graded(logs: np.ndarray) -> np.ndarray:
    """Whether, away from the background, most steps along a body's rays change its value."""
    within = (logs[..., 1:] != 0) & (logs[..., :-1] != 0)
    return (within & (np.diff(logs) != 0)).sum((1, 2)) > 0.6 * within.sum((1, 2))


def _regions(logs: np.ndarray) -> np.ndarray:
    """Where bodies that are not graded are resistive and conductive, shape (2, *logs.shape)."""
    threshold = label_threshold(np.abs(logs).max((1, 2), keepdims=True))
    return (np.stack([-logs, logs]) > threshold) & ~_is_graded(logs)[:, None, None]


def _contrasts(logs: np.ndarray) -> np.ndarray:
    found = (np.abs(logs[inside]).clip(max=7) for inside in _regions(logs))
    return np.array([(f.min(), f.max()) if f.size else (1e-3, 1e-3) for f in found], np.float32)


def _loss(fields: Tensor, batch: Batch, contrasts: np.ndarray) -> Tensor:
    """Cross-entropy of the kind of body and of its regions, and L1 errors of its contrasts."""
    graded, inside, logs, volumes, (least, most), scale = (
        torch.as_tensor(array).to(fields)
        for array in (
            _is_graded(batch.logs),
            _regions(batch.logs),
            batch.logs,
            _VOLUMES,
            np.log(contrasts.T)[..., None, None, None],
            GRADED_SCALE * amplitude(batch.signal.changes)[:, None, None],
        )
    )

    def mean(values: Tensor) -> Tensor:
        return values.mean(-2) @ volumes / RINGS

    odds, sizes, (smooth, kind) = fields.movedim(-1, 0).contiguous().split(2)
    wanted = logs.abs().clamp(min=1e-3).log()
    # Sizes are clipped to those of the prior, so at its ends they may overshoot for free.
    errors = (sizes - wanted).relu() * (wanted < most - 1e-3) + (wanted - sizes).relu() * (
        wanted > least + 1e-3
    )
    regions = mean(F.binary_cross_entropy_with_logits(odds, inside, reduction="none"))
    regions = regions / (mean(inside.sum(0)) + 0.03).sqrt() * 0.5
    regions = regions + 0.15 * mean(errors * inside) / (mean(inside) + 0.003)
    gradual = mean((smooth * scale - logs).abs()) / (mean(logs.abs()) + 1e-3)
    kinds = F.binary_cross_entropy_with_logits(kind.mean((1, 2)), graded)
    return ((1 - graded) * regions.sum(0) + 0.6 * graded * gradual).mean() + 0.03 * kinds


def _quantiles(found: list[tuple[np.ndarray, np.ndarray]], count: int) -> np.ndarray:
    """The 5% and 95% quantiles of the values in each cell; a sparse one takes those of all."""
    if not found:
        return np.zeros((2, count), np.float32)
    cells, values = map(np.concatenate, zip(*found, strict=True))
    groups = np.split(
        values[np.argsort(cells)], np.cumsum(np.bincount(cells, minlength=count))[:-1]
    )
    overall = np.quantile(values, [0.05, 0.95])
    each = [np.quantile(group, [0.05, 0.95]) if len(group) >= 20 else overall for group in groups]
    return np.array(each, np.float32).T


def with_intervals(
    model: BallModel, bodies: SolvedBodies, seed: int, noise: float | None
) -> BallModel:
    """The model with the intervals that these bodies show, under a few draws of noise each."""
    units, errors, margins = [], [], []
    for step in range(max(8, len(bodies) // 4)):
        rng = generator(seed, "calibration", step)
        batch = make_batch(bodies[rng.integers(len(bodies), size=16)], model.basis, rng, noise)
        fields = model.predict(batch.signal, batch.directions)
        values = iter(fields.flatten(1, 2).mT.cpu().numpy())
        beliefs = model.beliefs(batch.signal, fields, values, np.tile(_RADII, fields.shape[1]))
        for belief, logs in zip(beliefs, batch.logs.reshape(len(fields), -1), strict=True):
            if belief.graded > 0.5:
                errors.append((belief.graded_cells, (logs - belief.smooth) / belief.amplitude))
            else:
                units.append((belief.odds_cells, logs / np.where(logs > 0, *belief.sizes[::-1])))
        margins.append(np.abs(np.log(batch.signal.background)) / batch.signal.doubt)
    intervals = Intervals(
        units=_quantiles(units, ODDS_CELLS),
        errors=_quantiles(errors, GRADED_CELLS),
        margin=np.array(np.quantile(margins, 0.9), np.float32),
    )
    return replace(model, intervals=intervals)


def _recipe(options: Operator, budget: Budget, steps: float) -> BallRecipe:
    """The generalized FNO for `Fno`, and otherwise a spherical operator that suits the budget."""
    size, fno = int(np.searchsorted([1500, 6000], steps)), isinstance(options, Fno)
    batch, width, depth, modes = (8, 16, 2, 3) if fno else (16, (48, 64, 80)[size], 4 + size, 12)
    return BallRecipe(
        architecture="ball-fno" if fno else "spherical",
        schedule=Schedule(steps=budget.steps, seconds=budget.seconds(_MINUTES)),
        seed=budget.seed,
        batch=setting("a batch of", options.batch, batch, 1, 1024),
        width=setting("a width of", options.width, width, 4, 64 if fno else 1024),
        depth=setting("a depth of", options.depth, depth, 1, 8 if fno else 64),
        n_modes=setting("modes", options.modes, modes, 2, 8 if fno else MAX_MODES),
        noise=options.noise and check_level(options.noise),
    )


def train(options: Operator, source: Bodies, budget: Budget) -> BallModel:
    """Simulate as many bodies as suit the budget, train on most, and calibrate on the rest."""
    if source.instrument or any(getattr(options, n, 0) for n in ("epochs", "pixels", "any_ring")):
        raise InputError("A model of the ball takes no instrument, epochs or pixels. Leave it out.")
    if isinstance(options, Fno) and (options.quick or options.bfloat16 or options.start):
        raise InputError("The ball's FNO takes no quick, bfloat16 or start. Leave it out.")
    if getattr(options, "directed", False):
        raise InputError("A model of the ball turns with its data. Leave out directed.")
    steps = budget.steps or int(budget.seconds(_MINUTES) * _STEPS_A_SECOND)
    recipe = _recipe(options, budget, steps)
    count = setting("a count of", options.count, np.clip(1.5 * steps, 32, 100_000), 2, MAX_BODIES)
    volumes, ntd = source.images(count, pixels=_VOXELS)
    BALL.check(volumes[:1])
    if volumes.shape[0] < 2:
        raise InputError("Some volumes are held out of training. Give at least two.")
    budget.name_run((recipe,), volumes)
    points = DIRECTIONS[:, None] * np.linspace(0, 1, RINGS)[:, None]
    rays = nearest_voxels(points, volumes.shape[1:])
    bodies = source.solved(volumes, ntd, lambda some: some.reshape(len(some), -1)[:, rays], _GRID)
    held = min(_MOST_HELD_OUT, -(-len(bodies) // 8))
    bodies, held_out = bodies[:-held], bodies[-held:]
    sample = bodies[:: max(1, len(bodies) // 2000)]
    kind = NETWORKS[recipe.architecture]
    network = seeded(lambda: kind(recipe.width, recipe.depth, recipe.n_modes), recipe.seed)
    model = BallModel(
        network=network.to(budget.device),
        basis=fit_basis(sample.changes, MAX_MODES, CHANNELS),
        contrasts=_contrasts(sample.logs[:, ::4].astype(np.float32)),
        intervals=Intervals(units=np.empty(0), errors=np.empty(0), margin=np.empty(0)),
    )

    def loss(step: int) -> Tensor:
        rng = generator(recipe.seed, "batches", step)
        chosen = bodies[rng.integers(len(bodies), size=recipe.batch)]
        batch = make_batch(chosen, model.basis, rng, recipe.noise, share(recipe.batch))
        fields = network.fields(batch.signal, model.basis, batch.directions)
        return _loss(fields, batch, model.contrasts) * share_weight(recipe.batch)

    record = budget.spend(network, loss, recipe, len(bodies))
    return replace(with_intervals(model, held_out, recipe.seed, recipe.noise), training=record)

"""From a prior of tanks to a trained ring operator."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from calderon.inverse.learned.parts import SIZES
from calderon.inverse.learned.tank.model import (
    GRID,
    SPREAD_LEVEL,
    Belief,
    TankModel,
    ring_shape,
)
from calderon.inverse.learned.weights import seeded
from calderon.learning.architectures import Tank
from calderon.learning.bodies import Bodies
from calderon.learning.budget import Budget
from calderon.learning.loop import Schedule
from calderon.learning.losses import pinball
from calderon.learning.ranks import share, share_weight
from calderon.learning.recipe import HELD, Recipe
from calderon.learning.start import starting_model
from calderon.learning.tanks.bodies import TankBodies, scenes_of
from calderon.learning.tanks.examples import TankBatch, TankExamples
from calderon.operators.ring import RingOperator
from calderon.runtime.errors import InputError

_MINUTES, _STEPS_A_SECOND = 5, 10
_RATE = 4e-3
_STRIDE = 3  # Each step scores every third ring of the grid.


def suited_recipe(options: Tank, budget: Budget, start: TankModel | None) -> Recipe:
    seconds = budget.seconds(_MINUTES)
    steps = budget.steps or int(seconds * _STEPS_A_SECOND)
    return Recipe(
        schedule=Schedule(steps=budget.steps, seconds=seconds, rate=_RATE, decay=0.04),
        seed=budget.seed,
        count=int(np.clip(5 * steps, 64, 400_000)),
        batch=96,
        width=128 if steps > 10_000 else 64,
        depth=5,
    ).asked(options, start)


def _pinball(log_spread: Tensor, error: Tensor) -> Tensor:
    return pinball(log_spread, error + 1e-3, SPREAD_LEVEL)


def tank_losses(belief: Belief, batch: TankBatch, own: slice, areas: Tensor) -> Tensor:
    """Of the kinds, the sizes, the water, the spreads and the height: each a mean over frames.

    Frames with small objects count for more, since an image's error is judged against its own body.
    """
    objects, water, absolute, mistaken = (
        torch.as_tensor(array[own]).to(areas)
        for array in (batch.objects, batch.water, batch.absolute, batch.mistaken)
    )

    def mean(field: Tensor) -> Tensor:
        return (field.mean(-2) * areas).sum(-1)

    held = (objects + water).abs().clamp(max=HELD)
    filled = (mean(held) + 0.001) / (held.amax((1, 2)) + 0.01)
    weights = (0.13 / (0.03 + filled)) ** 0.6 * (1 - mistaken)
    inside, size = torch.stack([objects < 0, objects > 0]).float(), objects.abs()
    low, high = belief.odds.clamp(max=30).exp()
    kinds = (1 + low + high).log() - (inside * belief.odds).sum(0)
    size_errors = (belief.sizes - size.clamp(*SIZES).log()).abs()
    sizes = (inside * size_errors).sum(0) * (HELD / size.clamp(min=HELD))
    water_error = (belief.water - water).abs()
    spreads = (inside * _pinball(belief.spreads[:2], size_errors)).sum(0)
    spreads = spreads + 0.3 * _pinball(belief.spreads[2], water_error)
    tall = F.binary_cross_entropy_with_logits(belief.tall, mistaken, reduction="none")
    terms = (
        weights * mean(kinds),
        weights * mean(sizes),
        0.3 * (1 - mistaken) * mean(water_error) / (mean(held) + 0.03),
        0.2 * weights * mean(spreads),
        0.2 * absolute * tall,
    )
    return torch.stack(terms).mean(1)


def fit_tank(
    bodies: TankBodies, recipe: Recipe, budget: Budget, start: TankModel | None
) -> TankModel:
    """Train on bodies that are already simulated."""
    shape = ring_shape(recipe.width, recipe.depth)
    network = start.network if start else seeded(lambda: RingOperator(shape), recipe.seed)
    model = TankModel(network=network.to(budget.device))
    examples = TankExamples(bodies, batch=recipe.batch, seed=recipe.seed)

    def loss(step: int) -> Tensor:
        rings = slice(step % _STRIDE, None, _STRIDE)
        batch, areas = examples(step, rings), model.network.head.new_tensor(GRID.areas[rings])
        own, weight = share(len(batch.water)), share_weight(len(batch.water))
        belief = model.apply(batch.encoding.take(own), rings)
        return weight * tank_losses(belief, batch, own, areas / areas.sum()).sum()

    with torch.autocast(budget.device.type, torch.bfloat16, recipe.bfloat16, cache_enabled=False):
        return replace(model, training=budget.spend(model.network, loss, recipe, recipe.count))


def train(options: Tank, bodies: Bodies, budget: Budget) -> TankModel:
    """Simulate as many bodies as suit the budget, and train on them."""
    if bodies.instrument or bodies.dimension != 2:
        raise InputError(
            f"A tank model serves all {TankModel.rings.name}, and draws flat images. "
            "Leave out the instrument and the dimension."
        )
    start = starting_model(options.start, TankModel)
    recipe = suited_recipe(options, budget, start)
    scenes = scenes_of(bodies, recipe.count)
    budget.name_run((recipe,), scenes)
    return fit_tank(TankBodies.of(bodies, scenes, GRID), recipe, budget, start)

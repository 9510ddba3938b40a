"""From a prior and an instrument, or the usual cylinders, to a trained lattice operator."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from calderon.geometry.instrument import Instrument
from calderon.inverse.learned.lattice.encoder import Nodes
from calderon.inverse.learned.lattice.model import LatticeModel
from calderon.inverse.learned.lattice.network import SPREAD_LEVEL, LatticeNetwork
from calderon.inverse.learned.lattice.served import Served
from calderon.inverse.learned.weights import seeded
from calderon.learning.architectures import Lattice
from calderon.learning.bodies import Bodies
from calderon.learning.budget import Budget
from calderon.learning.lattice.cylinders import random_cylinder
from calderon.learning.lattice.examples import Recording, recordings_of
from calderon.learning.lattice.vessels import Vessel, training_mesh
from calderon.learning.loop import Schedule
from calderon.learning.losses import pinball
from calderon.learning.ranks import share, share_weight
from calderon.learning.recipe import HELD, Recipe
from calderon.learning.start import starting_model
from calderon.quality.values import TooFewValuesError
from calderon.runtime.chance import generator, log_uniform
from calderon.runtime.errors import InputError
from calderon.runtime.table import canonical
from calderon.runtime.threads import serial_blas, spread
from calderon.simulation.conductivities import is_sampled


class _Usual(NamedTuple):
    minutes: float
    steps_a_second: int
    batch: int
    width: int
    depth: int


_USUAL = {2: _Usual(2.5, 20, 24, 32, 6), 3: _Usual(8, 6, 16, 64, 6)}
_TOUCHES = _Usual(1, 70, 24, 32, 1)  # The pursuit leaves little to learn.
_RATE = 5e-3
_IN_A_VESSEL = 320
_MOST_BODIES = 150_000  # By default. Each takes about 13 kB.
_SIMULATING = 0.25  # Of the budget.


def _seconds_a_body(instrument: Instrument | None) -> float:
    """On one core, with its share of the vessel's calibration; fitted to cylinders and sheets."""
    if instrument is None:
        return 6e-3
    nodes, count = len(training_mesh(instrument).nodes), instrument.electrodes.count
    solving = (nodes / 2500) ** (1.7 if instrument.dimension == 3 else 1.2)
    return 1e-3 * (solving * (1 if instrument.dimension == 3 else 0.3) + 0.7 + (count / 32) ** 3)


def _is_of_touches(bodies: Bodies, start: LatticeModel | None) -> bool:
    if start:
        return start.network.touches
    named = isinstance(bodies.source, str) and canonical(bodies.source) == "touches"
    return named and bodies.instrument is not None and bodies.instrument.dimension == 2


def suited_recipe(
    options: Lattice, bodies: Bodies, budget: Budget, start: LatticeModel | None
) -> Recipe:
    instrument = bodies.instrument
    dimension = instrument.dimension if instrument else 3
    usual = _TOUCHES if _is_of_touches(bodies, start) else _USUAL[dimension]
    seconds = budget.seconds(usual.minutes)
    spent = budget.steps / usual.steps_a_second if budget.steps else seconds
    count = np.clip(_SIMULATING * spent / _seconds_a_body(instrument), 32, _MOST_BODIES)
    if start and (own := start.network.shape.dimension) != dimension:
        raise InputError(
            f"{start.name} is for {own} dimensions, and this body has {dimension}. "
            "Start from another model, or from none."
        )
    return Recipe(
        schedule=Schedule(steps=budget.steps, seconds=seconds, rate=_RATE),
        seed=budget.seed,
        count=int(count),
        batch=usual.batch,
        width=usual.width,
        depth=usual.depth,
    ).asked(options, start)


def _pixels(instrument: Instrument) -> int:
    """Of the images that bodies are drawn on."""
    return min(max(Nodes.of(instrument).shape) * (2 if instrument.dimension == 3 else 3), 256)


def simulated(bodies: Bodies, count: int, *, touches: bool = False) -> list[Recording]:
    """Of about so many bodies, each vessel of which has electrodes and a device of its own."""
    own = bodies.images(count, pixels=_pixels(bodies.instrument))[0] if bodies.instrument else None
    count = count if own is None else own.shape[0]
    vessels = max(-(-count // _IN_A_VESSEL), min(count // 16, 4))
    ends = np.linspace(0, count, vessels + 1).astype(int)

    def record(number: int) -> list[Recording]:
        rng, part = generator(bodies.seed, "vessels", number), slice(*ends[number : number + 2])
        if bodies.instrument and own is not None:
            warp = log_uniform(rng, 0.001, 0.025)
            vessel = Vessel(instruments=(bodies.instrument,), warp=warp, touches=touches)
            return recordings_of(rng, vessel, np.asarray(own[part]))
        vessel = random_cylinder(rng, 2)
        instrument, source = vessel.instruments[0], "breaths" if vessel.living else bodies.source
        its = replace(bodies, source=source, instrument=instrument, purpose=f"vessel {number}")
        images = its.images(int(part.stop - part.start), pixels=_pixels(instrument))[0]
        return recordings_of(rng, vessel, np.asarray(images[:_IN_A_VESSEL]))

    recordings: list[Recording] = []
    with serial_blas():
        for done, some in enumerate(spread(record, range(vessels)), 1):
            recordings += some
            bodies.progress("simulating", done / vessels)
    if not recordings:
        raise TooFewValuesError
    return recordings


def _pinball(log_spread: Tensor, error: Tensor) -> Tensor:
    return pinball(log_spread, error + 1e-5, SPREAD_LEVEL)


def losses(network: LatticeNetwork, recording: Recording, frames: np.ndarray) -> Tensor:
    """Of the kinds, the earlier guesses, the sizes, the water and the spreads: means over frames.

    Frames with small objects count for more, since an image's error is judged against its own body.
    """
    belief, guesses = network.believe(recording.view, recording.encoded.take(frames))
    cover = recording.view.context[0].ravel()
    kinds, sizes, water, cover = (
        torch.as_tensor(array).to(belief.odds)
        for array in (*recording.truth[frames], recording.water[frames], cover + 0.1 * (cover > 0))
    )

    def mean(field: Tensor) -> Tensor:
        return (field * cover).sum(-1) / cover.sum()

    def surprise(odds: Tensor) -> Tensor:
        return mean(odds.clamp(max=30).exp().sum(1).log1p() - (kinds * odds).sum(1))

    filled, size = kinds.sum(1), sizes.exp()
    held = filled * size.clamp(max=HELD)
    weights = (0.13 / (0.012 + mean(held) / (held.amax(1) + 1e-3))) ** 0.7
    errors = (kinds * (belief.sizes - sizes[:, None]).abs()).sum(1)
    water_error = (belief.water - water).abs()
    terms = (
        weights * surprise(belief.odds),
        weights * 0.3 * sum(map(surprise, guesses), torch.zeros_like(weights)),
        weights * mean(errors * (HELD / size.clamp(min=HELD))),
        0.03 * water_error / (mean(held) + 0.003),
        weights * 0.5 * mean(filled * _pinball(belief.spread, errors / (filled + 1e-6))),
        0.02 * _pinball(belief.water_spread, water_error),
    )
    return torch.stack(terms).mean(1)


def fit_lattice(
    network: LatticeNetwork, recordings: list[Recording], recipe: Recipe, budget: Budget
) -> dict[str, Any]:
    """Each half of a batch is of one recording, whose lattice has a shape of its own."""
    half = recipe.batch // 2

    def loss(step: int) -> Tensor:
        rng, parts = generator(recipe.seed, "batches", step), []
        for number in rng.integers(len(recordings), size=2):
            frames = rng.integers(len(recordings[number].water), size=half)[share(half)]
            parts.append(losses(network, recordings[number], frames).sum())
        return share_weight(half) * torch.stack(parts).mean()

    with torch.autocast(budget.device.type, torch.bfloat16, recipe.bfloat16, cache_enabled=False):
        return budget.spend(network.to(budget.device), loss, recipe, recipe.count)


def train(options: Lattice, bodies: Bodies, budget: Budget) -> LatticeModel:
    """Simulate as many bodies as suit the budget, and train on them."""
    if bodies.instrument is None and not is_sampled(bodies.source):
        raise InputError("Images need the body that they are of. Give the instrument too.")
    start = starting_model(options.start, LatticeModel)
    recipe = suited_recipe(options, bodies, budget, start)
    touches = _is_of_touches(bodies, start)
    recordings = simulated(bodies, recipe.count, touches=touches)
    first, served = recordings[0], Served.of(bodies.instrument)
    budget.name_run((recipe, served), first.truth.packed)
    sizes = first.view.context.ndim - 1, recipe.width, recipe.depth, touches
    network = start.network if start else seeded(lambda: LatticeNetwork(*sizes), recipe.seed)
    training = fit_lattice(network, recordings, recipe, budget)
    return LatticeModel(network=network, served=served, training=training)

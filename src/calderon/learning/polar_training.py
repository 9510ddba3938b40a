"""From simulated bodies to a trained polar operator."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from calderon.data.instruments import instrument_to_json
from calderon.forward.noise import check_level
from calderon.geometry.grids import PolarGrid
from calderon.geometry.instrument import Instrument
from calderon.inverse.learned.decoder import SmoothDecoder, suitable_decoder
from calderon.inverse.learned.polar import PolarModel
from calderon.inverse.learned.rings import Rings
from calderon.inverse.learned.weights import seeded
from calderon.inverse.linear.spectrum import MODES, fit_basis
from calderon.learning.architectures import MAX_BODIES, Polar, setting
from calderon.learning.bodies import Bodies
from calderon.learning.budget import Budget
from calderon.learning.examples import examples_for, joined
from calderon.learning.loop import Schedule
from calderon.learning.losses import region_loss, smooth_loss
from calderon.learning.polar_bodies import PolarBodies, support_radius
from calderon.learning.ranks import share, share_weight
from calderon.learning.uncertainty import with_error_bars
from calderon.operators.polar import PolarOperator, PolarShape
from calderon.runtime.errors import InputError

_NTD_MINUTES, _RING_MINUTES = 0.7, 2.5
_STEPS_A_SECOND = 20  # On two cores; it only converts one kind of budget into the other.
_LEAST_ANGLES = 96
_MOST_HELD_OUT = 4000
_CALIBRATION_SHARE = 0.12


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides a run, beside its bodies and its instrument.

    Attributes:
        count: Bodies to draw from a prior.
        cells: Along a side of the solver.
        channels: Directions of the prior kept at each angular frequency.
    """

    schedule: Schedule
    seed: int
    count: int
    batch: int
    cells: int
    width: int
    depth: int
    n_modes: int
    channels: int = 24
    rings: int = 40

    @property
    def upsampling(self) -> int:
        return -(-_LEAST_ANGLES // (2 * self.n_modes))

    @property
    def angles(self) -> int:
        return 2 * self.n_modes * self.upsampling


def suited_recipe(options: Polar, instrument: Instrument | None, budget: Budget) -> Recipe:
    """Fill in the rest: longer runs get more bodies, a finer solver and a larger network."""
    seconds = budget.seconds(_RING_MINUTES if instrument else _NTD_MINUTES)
    steps = budget.steps or int(seconds * _STEPS_A_SECOND)
    size = int(np.searchsorted([1500, 6000], steps))
    count = setting("a count of", options.count, np.clip(8 * steps, 64, 200_000), 1, MAX_BODIES)
    fine = size == 2 and (instrument is None or instrument.electrodes.count > 16)
    return Recipe(
        schedule=Schedule(steps=budget.steps, seconds=seconds),
        seed=budget.seed,
        count=count,
        batch=setting("a batch of", options.batch, (32, 32, 48)[size], 10, 4096),
        cells=128 if count >= 50_000 and instrument is None else 96,
        width=setting("a width of", options.width, (48, 64, 96)[size], 4, 1024),
        depth=setting("a depth of", options.depth, (4, 5, 6)[size], 1, 64),
        n_modes=setting("angular modes", options.modes, 24 if fine else 16, 4, MODES),
    )


def _budgets(schedule: Schedule) -> tuple[Schedule, Schedule]:
    """For the network and for its error bars. Steps count the network's alone."""
    spare = _CALIBRATION_SHARE * schedule.seconds
    steps = schedule.steps and -(-schedule.steps // 8)
    # What follows the error bars' steps takes about a fifth as long again.
    own = replace(schedule, seconds=schedule.seconds - 1.2 * spare)
    return own, Schedule(steps=steps, seconds=spare)


def fit_polar(
    bodies: PolarBodies,
    recipe: Recipe,
    budget: Budget,
    *,
    instrument: Instrument | None = None,
    any_ring: bool = False,
    directed: bool = False,
    noise: float | None = None,
    uncertainty: bool = True,
) -> PolarModel:
    """Train a polar operator on bodies that are already simulated.

    With `uncertainty`, some bodies and some time are kept for its error bars.
    """
    count, schedule, held_out = len(bodies), budget.remaining(recipe.schedule), None
    device, progress = budget.device, budget.progress
    if uncertainty and count > 1:
        cut = count - int(np.clip(count // 10, 1, _MOST_HELD_OUT))
        bodies, held_out, (schedule, calibration) = bodies[:cut], bodies[cut:], _budgets(schedule)
    sample = slice(0, None, max(1, len(bodies.logs) // 4000))
    basis = fit_basis(bodies.changes[sample], recipe.channels, in_noise_units=instrument is None)
    decoder = suitable_decoder(bodies.logs[sample].astype(np.float32), bodies.grid)
    shape = PolarShape(
        in_channels=recipe.channels,
        context_channels=recipe.channels + 2,
        out_channels=decoder.channels,
        hidden_channels=recipe.width,
        depth=recipe.depth,
        n_modes=recipe.n_modes,
        upsampling=recipe.upsampling,
        rings=recipe.rings,
        directed=directed,
    )
    network, rings = seeded(lambda: PolarOperator(shape), recipe.seed).to(device), None
    if instrument:
        rings = Rings.up_to(instrument.electrodes.count) if any_ring else Rings.only(instrument)
        rings = replace(rings, is_chest=isinstance(decoder, SmoothDecoder))
    mirrors = rings is not None and not directed  # For NtD matrices speed counts for more.
    model = PolarModel(network=network, basis=basis, decoder=decoder, rings=rings, mirrors=mirrors)
    seed = recipe.seed
    examples = examples_for(model, bodies, instrument, batch=recipe.batch, seed=seed, noise=noise)

    def loss(step: int) -> torch.Tensor:
        batch, logs = joined(examples(step))
        own, weight = share(len(logs)), share_weight(len(logs))
        output = model.apply(batch.spectrum[own], batch.context[own])
        truth = torch.as_tensor(logs[own], device=device)
        if isinstance(decoder, SmoothDecoder):
            amplitude = truth.new_tensor(batch.amplitude[own])
            return weight * smooth_loss(decoder, output, amplitude, truth)
        return weight * region_loss(decoder, output, truth, objects=instrument is not None)

    record = budget.spend(network, loss, recipe, count, schedule=schedule)
    model = replace(model, training=record | ({} if noise is None else {"noise": noise}))
    if held_out is None:
        return model
    return with_error_bars(
        model, held_out, instrument, calibration, seed=seed, noise=noise, progress=progress
    )


def train(options: Polar, bodies: Bodies, budget: Budget) -> PolarModel:
    """Simulate as many bodies as suit the budget, and train on them."""
    ring, noise = bodies.instrument, options.noise and check_level(options.noise)
    if ring and noise is not None:
        raise InputError("A model for electrodes takes no noise: it learns all. Leave it out.")
    if options.any_ring and ring is None:
        raise InputError("Training for any ring needs an instrument, for its number of electrodes.")
    if options.any_ring and ring and ring.body:
        raise InputError(f"{ring.name} is no ring, and gets its own model. Leave out any_ring.")
    recipe = suited_recipe(options, ring, budget)
    images, ntd = bodies.on_disk(recipe.count)
    unusual = (noise,) * (noise is not None) + ("directed",) * options.directed
    budget.name_run((recipe, ring and instrument_to_json(ring), options.any_ring, *unusual), images)
    grid = PolarGrid(angles=recipe.angles, rings=recipe.rings, radius=support_radius(images))
    solved = PolarBodies.of(bodies, images, ntd, grid, recipe.cells)
    return fit_polar(
        solved,
        recipe,
        budget,
        instrument=ring,
        any_ring=options.any_ring,
        directed=options.directed,
        noise=noise,
    )

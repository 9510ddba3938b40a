"""Training a user's own torch module, from frames to conductivities."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor, nn

from calderon.data.image import as_images
from calderon.data.measurement import frames_of
from calderon.inverse.grid import Grid
from calderon.inverse.learned.network import NetworkModel
from calderon.inverse.learned.weights import seeded, state_of
from calderon.learning.architectures import MAX_BODIES, Network, setting
from calderon.learning.bodies import Bodies
from calderon.learning.budget import Budget
from calderon.learning.loop import PaperSchedule
from calderon.learning.ranks import share, share_weight
from calderon.runtime.chance import generator
from calderon.runtime.errors import InputError
from calderon.simulation.noise import Noise
from calderon.simulation.solved import true_images

_MINUTES, _BODIES_A_SECOND, _MOST_BODIES = 2, 40, 50_000
_NTD_NOISE, _VOLTAGE_NOISE = 0.01, 0.001
_SOLVED_PIXELS = {2: 128, 3: 32}  # Bodies are drawn this finely, however coarse the output.


@dataclass(frozen=True, kw_only=True)
class NetworkSchedule(PaperSchedule):
    """AdamW with a cosine, a warm-up and clipping, which suits networks of unknown kind."""

    steepest = 1.0

    def rate_at(self, step: int, done: float) -> float:
        return super().rate_at(step, done) * min(1, (step + 1) / 20)


@dataclass(frozen=True, kw_only=True)
class NetworkRecipe:
    """Everything that decides a run, beside its bodies and its module."""

    schedule: NetworkSchedule
    seed: int
    batch: int
    noise: float


def train(options: Network, bodies: Bodies, budget: Budget) -> NetworkModel:
    """Minimise the mean relative L1 error, with fresh noise at each step."""
    if not (isinstance(network := options.network, nn.Module) and list(network.parameters())):
        raise InputError("The network has no weights to train. Give a torch module that has some.")
    probe = bodies.measured(1, n_modes=options.modes)
    instrument, frame = getattr(probe, "instrument", None), frames_of(probe)[:1]
    model = NetworkModel(network=network.to(budget.device), frame_shape=frame.shape[1:])
    shape = as_images(model(frame)).shape[1:]
    grid = Grid(max(shape), instrument, probe.dimension)
    if shape != grid.shape:
        raise InputError(f"The network draws images of shape {shape}. Make it draw {grid.shape}.")
    usual = _VOLTAGE_NOISE if instrument else _NTD_NOISE
    noise = Noise(level=usual if options.noise is None else options.noise, seed=budget.seed)
    schedule = NetworkSchedule(
        steps=budget.steps, seconds=budget.seconds(_MINUTES), rate=options.rate
    )
    batch = setting("a batch of", options.batch, 32, 1, 4096)
    recipe = NetworkRecipe(schedule=schedule, seed=budget.seed, batch=batch, noise=noise.level)
    wanted = 4 * budget.steps if budget.steps else _BODIES_A_SECOND * schedule.seconds
    count = setting("a count of", options.count, np.clip(wanted, 64, _MOST_BODIES), 1, MAX_BODIES)

    # Every pixel of the output is also one of the bodies'.
    step = -(-_SOLVED_PIXELS[grid.dimension] // grid.pixels)
    data = bodies.measured(count, step * (grid.pixels - 1) + 1, options.modes)
    frames, truth = frames_of(data), true_images(data)
    sizes = [(name, tuple(value.shape)) for name, value in state_of(network).items()]
    budget.name_run((recipe, type(network).__name__, sizes, frames.shape), truth)
    count = min(len(data), bodies.most or len(data))

    def loss(step: int) -> Tensor:
        rng = generator(recipe.seed, "batches", step)
        chosen = rng.integers(count, size=batch)[share(batch)]
        clean, images = (np.concatenate([a[n : n + 1] for n in chosen]) for a in (frames, truth))
        noisy = noise.add(clean, rng.integers(2**62, size=batch)[share(batch)], grid.dimension)
        output = seeded(lambda: model.apply(noisy), int(rng.integers(2**62))).flatten(1)
        known = output.new_tensor(grid.resampled(images)).flatten(1)
        return ((output - known).abs().sum(1) / known.sum(1)).mean() * share_weight(batch)

    return replace(model, training=budget.spend(network.train(), loss, recipe, count))

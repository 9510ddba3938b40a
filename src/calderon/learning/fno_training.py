"""Training the EIT paper's FNO on NtD kernels."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from calderon.data.measurement import Frames
from calderon.forward.noise import add_noise, check_level
from calderon.geometry.fourier import kernel_from_ntd, turn, unit_ntd
from calderon.geometry.grids import in_disk, nearest_pixels, pixel_points
from calderon.inverse.learned.fno import FnoModel
from calderon.inverse.learned.weights import seeded
from calderon.inverse.linear.spectrum import MODES
from calderon.learning.architectures import MAX_BODIES, Fno, setting
from calderon.learning.bodies import Bodies
from calderon.learning.budget import Budget
from calderon.learning.fno_fitting import (
    PAPER_BODIES,
    PAPER_EPOCHS,
    PAPER_HELD_OUT,
    FnoRecipe,
    QuickRecipe,
    QuickSchedule,
    fit_epochs,
    start_at,
)
from calderon.learning.loop import PaperSchedule
from calderon.learning.start import RATE_SHARE, starting_model
from calderon.operators.fno import FNO, FnoShape, Sublattice
from calderon.runtime.errors import InputError
from calderon.runtime.threads import batches
from calderon.simulation.noise import Noise
from calderon.simulation.solved import SolvedBodies

_CPU_MINUTES, _QUICK_MINUTES, _BODIES_A_SECOND = 60, 10, 50


def pixel_bodies(bodies: Bodies, images: Frames, ntd: Frames | None, pixels: int) -> SolvedBodies:
    """With log γ at the pixels in the disk."""
    sampler = nearest_pixels(pixel_points(pixels)[in_disk((pixels, pixels))], images.shape[1:])
    return bodies.solved(images, ntd, sampler, 128)


def _ranges(drawn: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """What the truth was wherever the network drew about the same value."""
    ends = np.unique(np.quantile(drawn, np.linspace(0, 1, 65)[1:], method="lower"))
    classes = np.searchsorted(ends, drawn)
    quantiles = [np.quantile(truth[classes == index], (0.05, 0.95)) for index in range(len(ends))]
    return np.c_[ends, quantiles].T.astype(np.float32)


def _symmetries(pixels: int) -> np.ndarray:
    """Where in a body's `logs` each pixel of its 8 copies is found: 4 turned, 4 mirrored first."""
    places = np.cumsum(in_disk((pixels, pixels))).reshape(pixels, pixels) - 1
    return np.array([np.rot90(p, n, (1, 0)) for p in (places, places[::-1]) for n in range(4)])


def _copies(changes: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """The data of those `_symmetries`."""
    return turn(changes, copies * np.pi / 2, copies >= 4)


def _untrained(matrices: np.ndarray, logs: np.ndarray, recipe: FnoRecipe) -> FnoModel:
    """A new network, with the standardisation that suits some of its bodies."""
    if quick := isinstance(recipe, QuickRecipe):  # It trains on every copy of a body.
        each = np.arange(8 * -(-len(matrices) // 8))
        matrices = _copies(matrices[each % len(matrices)], each % 8)
    mean = matrices.mean(0)
    squares = sum(
        np.square(kernel_from_ntd(matrices[part] - mean, recipe.pixels)).sum(0)
        for part in batches(len(matrices), 32)
    )
    network = seeded(lambda: FNO(recipe.shape), recipe.seed)
    if quick:
        start_at(network, np.exp(logs[:100], dtype=np.float32))
    return FnoModel(
        network=network,
        mean=mean,
        spread=np.sqrt(squares / len(matrices)) + np.float32(1e-6),
        least=float(np.exp(float(logs.min()))),
    )


def fit_fno(
    bodies: SolvedBodies, recipe: FnoRecipe, budget: Budget, start: FnoModel | None = None
) -> FnoModel:
    """Minimise the mean relative L1 error, the paper's (5.2), on what `pixel_bodies` gave."""
    changes, logs, device = bodies.changes, bodies.logs, budget.device
    count, unit = len(logs) - recipe.held_out, unit_ntd(MODES).astype(np.float32)
    noise = Noise(level=recipe.noise, seed=recipe.seed, purpose="training noise")

    def noisy(chosen: np.ndarray) -> np.ndarray:
        return noise.add(changes[chosen] + unit, chosen) - unit

    sample = np.arange(0, count, -(-count // 2000))
    model = start or _untrained(noisy(sample), logs[sample], recipe)
    least = min(model.least, float(np.exp(float(logs[sample].min()))))
    model = replace(model, least=least)
    model.network.to(device)
    disk, symmetries = in_disk((recipe.pixels,) * 2), _symmetries(recipe.pixels)
    corners = 1 / disk.mean() - 1  # The paper's norm is over the square, where γ is 1 outside.

    def errors(
        chosen: np.ndarray, lattice: Sublattice, fresh: np.random.Generator | None
    ) -> torch.Tensor:
        where, copies = np.flatnonzero(disk[lattice]), np.zeros(len(chosen), int)
        if fresh:
            where = np.sort(fresh.choice(where, -(-len(where) // 2), replace=False))
            copies = fresh.integers(len(symmetries), size=len(chosen))
            data = add_noise(_copies(changes[chosen], copies) + unit, recipe.noise, fresh) - unit
        else:
            data = noisy(chosen)
        places = symmetries[:, lattice[0], lattice[1]].reshape(len(symmetries), -1)[:, where]
        truth = torch.as_tensor(logs[chosen[:, None], places[copies]], device=device).float().exp_()
        kernels = torch.as_tensor(model.kernels(data, recipe.pixels), device=device)
        drawn = model.network(kernels, torch.as_tensor(where, device=device), lattice)
        return (drawn - truth).abs().mean(1) / (truth.mean(1) + corners)

    record = fit_epochs(model.network, errors, len(logs), recipe, budget)
    held_out = np.arange(count, len(logs))
    if not recipe.held_out:
        return replace(model, training=record)
    with torch.inference_mode():
        drawn = model.apply(noisy(held_out), recipe.pixels).clamp_(min=model.least).cpu().numpy()
    ranges = _ranges(drawn.ravel(), np.exp(logs[held_out].ravel(), dtype=np.float32))
    return replace(model, ranges=ranges, training=record)


def train(options: Fno, bodies: Bodies, budget: Budget) -> FnoModel:
    """The paper's 250 epochs on a GPU and an hour on a CPU, unless the budget says otherwise."""
    if bodies.instrument:
        raise InputError(
            "The paper's FNO reads NtD kernels, and takes no instrument. Leave it out."
        )
    if options.bfloat16 and not options.quick:
        raise InputError("The paper's recipe is in single precision. Add quick, or drop bfloat16.")
    start = starting_model(options.start, FnoModel)
    if start and (options.width or options.depth or options.modes):
        raise InputError(f"{start.name} keeps its size. Leave out the width, depth and modes.")
    usual = start.network.shape if start else FnoShape()
    batch = setting("a batch of", options.batch, 32, 1, 4096)
    shape = replace(
        usual,
        hidden_channels=setting("a width of", options.width, usual.hidden_channels, 1, 256),
        depth=setting("a depth of", options.depth, usual.depth, 1, 16),
        n_modes=setting("modes", options.modes, usual.n_modes, 1, MODES),
    )
    pixels = setting("pixels", options.pixels, 128, max(8, 2 * shape.n_modes), 1024)
    seconds = budget.seconds(_QUICK_MINUTES if options.quick else _CPU_MINUTES)
    steps = budget.steps or 0
    whole = budget.device.type == "cuda" and budget.minutes is None and not steps
    epochs = setting("epochs", options.epochs, PAPER_EPOCHS * whole, 1, 10**6)
    seen = steps * batch or seconds * _BODIES_A_SECOND
    count = setting("a count of", options.count, np.clip(seen, 64, PAPER_BODIES), 1, MAX_BODIES)
    images, ntd = bodies.images(count, spare=min(PAPER_HELD_OUT, -(-count // 4)))
    if images.shape[0] < 2:
        raise InputError("The FNO holds some bodies out of training. Give at least two.")
    held_out = min(PAPER_HELD_OUT, -(-images.shape[0] // 5))
    steps = steps or epochs * -(-(images.shape[0] - held_out) // batch)
    kind = partial(QuickRecipe, bfloat16=options.bfloat16) if options.quick else FnoRecipe
    schedule = QuickSchedule if options.quick else PaperSchedule
    rate = schedule.rate * (RATE_SHARE if start else 1)
    recipe = kind(
        schedule=schedule(steps=steps or None, seconds=seconds, rate=rate),
        seed=budget.seed,
        noise=FnoRecipe.noise if options.noise is None else check_level(options.noise),
        pixels=pixels,
        batch=batch,
        held_out=held_out,
        shape=shape,
    )
    budget.name_run((recipe, start.training) if start else (recipe,), images)
    return fit_fno(pixel_bodies(bodies, images, ntd, pixels), recipe, budget, start)

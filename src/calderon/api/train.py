"""A prior or a dataset in, a trained model out."""

import time
from dataclasses import replace
from os import PathLike as OsPath
from pathlib import Path

import torch

from calderon.api.sources import Prior, Simulation, conductivities, draws, is_sampled
from calderon.data.instruments import instrument_to_json, load_instrument
from calderon.data.lazy import mapped, spaced
from calderon.data.measurement import Frames, NtdData
from calderon.data.read import read, read_conductivity
from calderon.data.truth import holds
from calderon.geometry.grids import PIXELS
from calderon.geometry.instrument import Instrument
from calderon.inverse.model import Model
from calderon.inverse.spectrum import MODES
from calderon.learning.bodies import gather_bodies
from calderon.learning.loop import Schedule
from calderon.learning.pairing import is_clean, paired
from calderon.learning.recipe import MAX_BODIES, suited_recipe
from calderon.learning.training import fit_model
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, check_output
from calderon.runtime.fingerprint import fingerprint
from calderon.runtime.progress import Progress, silent

NTD_MINUTES, RING_MINUTES = 0.7, 2.5


def _device(name: str | None) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cpu" or (
        name in ("cuda", *(f"cuda:{n}" for n in range(torch.cuda.device_count())))
        and torch.cuda.is_available()
    ):
        return torch.device(name)
    raise InputError(
        f"There is no device {name!r} here. Use 'cpu', or 'cuda' where there is a GPU."
    )


def _dataset(data: Simulation | PathLike) -> tuple[Frames, Frames | None]:
    """The images, and their matrices if those are clean and have enough modes to train on."""
    if isinstance(data, Simulation):
        images, measured = data.conductivity, data.data
    elif holds(data, "ntd", "kernel", "ntd_array"):
        images, measured = read_conductivity(data), read(data)
    else:
        return read_conductivity(data), None
    if not isinstance(measured, NtdData):
        return images, None
    if len(measured) != images.shape[0]:
        raise InputError(
            f"The data has {len(measured)} matrices but {images.shape[0]} images. Give as many."
        )
    usable = measured.n_modes >= MODES and is_clean(measured)
    return paired(images, measured), measured.ntd if usable else None


def train(
    prior: Prior | None = None,
    *,
    data: Simulation | PathLike | None = None,
    instrument: Instrument | PathLike | None = None,
    any_ring: bool = False,
    architecture: str = "polar",
    minutes: float | None = None,
    steps: int | None = None,
    count: int | None = None,
    hidden_channels: int | None = None,
    depth: int | None = None,
    n_modes: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    device: str | None = None,
    output: PathLike | None = None,
    progress: Progress = silent,
) -> Model:
    """Train a model for all noise levels and backgrounds, on simulation alone.

    Args:
        prior: A prior's name; a function from a NumPy generator to an image; or images, as a
            file or an array. With an instrument it is 'broad' by default.
        data: A dataset, in place of a prior.
        instrument: A built-in name or a TOML file; without one, the model takes NtD matrices.
        any_ring: Train for every usual protocol and electrode width, on rings with as many
            electrodes as the instrument or down to half as many.
        architecture: 'polar' is the only one.
        minutes: The budget, simulation included: 0.7 by default, and 2.5 with an instrument.
        steps: A budget in steps, which makes the result independent of the machine's speed.
        count: Bodies to train on. This and the next four suit the budget by default.
        hidden_channels: Width of the network.
        depth: Its layers.
        n_modes: Its angular frequencies, up to 32.
        batch: Bodies in a step.
        seed: Of the bodies, the first weights and the noise.
        device: 'cpu' or 'cuda'; by default a GPU if there is one.
        output: The safetensors file to write. Checkpoints lie beside it, and the same call
            resumes from them after a kill.
        progress: Told of each batch and step.
    """
    started = time.monotonic()
    if architecture != "polar":
        raise InputError(f"There is no architecture {architecture!r}. Use 'polar'.")
    if minutes is not None and steps is not None:
        raise InputError("Give the budget in minutes or in steps, not in both.")
    ring = None if instrument is None else load_instrument(instrument)
    if any_ring and ring is None:
        raise InputError("Training for any ring needs an instrument, for its number of electrodes.")
    if minutes is None:
        minutes = RING_MINUTES if ring else NTD_MINUTES
    recipe = suited_recipe(
        Schedule(steps=steps, seconds=60 * minutes),
        ring,
        seed=seed,
        count=count,
        width=hidden_channels,
        depth=depth,
        n_modes=n_modes,
        batch=batch,
    )
    path, processor = None if output is None else check_output(output), _device(device)

    ntd = None
    if ring and prior is None and data is None:
        prior = "broad"
    if data is not None and prior is None:
        images, ntd = _dataset(data)
    elif prior is None or data is not None:
        raise InputError("Give either a prior or a dataset to train on.")
    elif is_sampled(prior):
        images, count = draws(prior, recipe.count, seed, PIXELS, "training"), None
    else:
        assert not callable(prior)
        images = conductivities(prior)
    if count is not None:
        images = mapped(images, lambda block: block, range(min(count, images.shape[0])))
    if images.shape[0] > MAX_BODIES:
        raise InputError(f"Training holds at most {MAX_BODIES:,} bodies in memory. Give a count.")

    checkpoint = None
    if path:
        settings = recipe, ring and instrument_to_json(ring), any_ring, images.shape
        name = fingerprint(settings, [spaced(images, 16)])
        checkpoint = path.with_name(f"{path.name}.{name}.checkpoint")
    bodies = gather_bodies(
        images, ntd, angles=recipe.angles, rings=recipe.rings, cells=recipe.cells, progress=progress
    )
    seconds = recipe.schedule.seconds
    left = max(seconds - (time.monotonic() - started), seconds / 2)
    model = fit_model(
        bodies,
        replace(recipe, schedule=replace(recipe.schedule, seconds=left)),
        instrument=ring,
        any_ring=any_ring,
        device=processor,
        checkpoint=checkpoint,
        progress=progress,
    )
    model.network.cpu()
    source = prior if data is None else data
    model.training["prior"] = Path(source).name if isinstance(source, str | OsPath) else "custom"
    if path and checkpoint:
        model = replace(model, name=path.stem)
        model.save(path)
        checkpoint.unlink(missing_ok=True)
    return model

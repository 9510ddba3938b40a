"""From simulated bodies to a trained polar operator."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from calderon.geometry.instrument import Instrument
from calderon.inverse.decoder import SmoothDecoder, suitable_decoder
from calderon.inverse.model import Model, Rings
from calderon.inverse.spectrum import fit_basis
from calderon.inverse.wiener import Encoding
from calderon.learning.bodies import Bodies
from calderon.learning.loop import fit
from calderon.learning.losses import region_loss, smooth_loss
from calderon.learning.ntd_examples import NtdExamples
from calderon.learning.recipe import Recipe
from calderon.learning.ring_examples import RingExamples
from calderon.operators.polar import PolarOperator, PolarShape
from calderon.runtime.progress import Progress

Examples = Callable[[int], list[tuple[Encoding, np.ndarray]]]
"""The encoded data and the log conductivities of one step, in parts."""


def fit_model(
    bodies: Bodies,
    recipe: Recipe,
    *,
    instrument: Instrument | None = None,
    any_ring: bool = False,
    noise: float | None = None,
    uncertainty: bool = True,
    device: torch.device,
    checkpoint: Path | None,
    progress: Progress,
) -> Model:
    """Train a polar operator on bodies that are already simulated."""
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
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)
        network = PolarOperator(shape).to(device)

    examples: Examples
    if instrument is None:
        rings, examples = None, NtdExamples(bodies, basis, recipe.batch, recipe.seed, noise)
    else:
        rings = Rings.up_to(instrument.electrodes.count) if any_ring else Rings.only(instrument)
        rings = replace(rings, living=isinstance(decoder, SmoothDecoder))
        examples = RingExamples(
            bodies, basis, instrument, rings, recipe.n_modes, recipe.batch, recipe.seed
        )
    model = Model(name="trained", network=network, basis=basis, decoder=decoder, rings=rings)

    def loss(step: int) -> torch.Tensor:
        encodings, logs = zip(*examples(step), strict=True)
        spectrum, context, amplitude = (
            np.concatenate([getattr(encoding, name) for encoding in encodings])
            for name in ("spectrum", "context", "amplitude")
        )
        output, truth = (
            model.apply(spectrum, context),
            torch.as_tensor(np.concatenate(logs), device=device),
        )
        if isinstance(decoder, SmoothDecoder):
            return smooth_loss(decoder, output, truth.new_tensor(amplitude), truth)
        return region_loss(decoder, output, truth, objects=instrument is not None)

    steps, last = fit(network, loss, recipe.schedule, checkpoint=checkpoint, progress=progress)
    network.eval().zero_grad()
    record = {"bodies": len(bodies.logs), "steps": steps, "loss": last, "recipe": asdict(recipe)}
    return replace(model, training=record)

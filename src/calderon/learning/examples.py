"""The batches that a model of either kind is trained and calibrated on."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from calderon.geometry.instrument import Instrument
from calderon.inverse.learned.model_selection import Prediction
from calderon.inverse.learned.polar import PolarModel
from calderon.inverse.linear.wiener import Encoding
from calderon.learning.ntd_examples import NtdExamples
from calderon.learning.polar_bodies import PolarBodies
from calderon.learning.ring_examples import RingExamples

Parts = list[tuple[Encoding, np.ndarray]]
Examples = Callable[[int], Parts]
"""The encoded data and the log conductivities of one step, in parts. True backgrounds are 1."""


def examples_for(
    model: PolarModel,
    bodies: PolarBodies,
    instrument: Instrument | None,
    *,
    batch: int,
    seed: int,
    noise: float | None = None,
    clean: bool = False,
) -> Examples:
    """With `clean`, every tenth batch of NtD matrices has no noise at all."""
    bodies = replace(bodies, directed=model.network.shape.directed)
    if model.rings is None or instrument is None:
        noisy = NtdExamples(bodies, model.basis, batch, seed, noise)
        if not clean or noise is not None:
            return noisy
        exact = NtdExamples(bodies, model.basis, batch, seed, 0)
        return lambda step: (exact if step % 10 == 9 else noisy)(step)
    n_modes = model.network.shape.n_modes
    return RingExamples(bodies, model.basis, instrument, model.rings, n_modes, batch, seed)


def joined(parts: Parts) -> tuple[Encoding, np.ndarray]:
    """One batch, without the signals, whose lengths differ."""
    encodings, logs = zip(*parts, strict=True)
    names = encodings[0].arrays().keys() - {"signal"}
    arrays = {name: np.concatenate([getattr(part, name) for part in encodings]) for name in names}
    return Encoding(signal=np.empty(0), encoder=None, **arrays), np.concatenate(logs)


def answered(model: PolarModel, examples: Examples, step: int) -> tuple[Tensor, Encoding, Tensor]:
    """The frozen network's output for one batch, its encoding, and log γ with a channel axis."""
    parts = examples(step)
    if model.rings and model.rings.body:  # Its predictions correct their backgrounds.
        parts = [(Prediction.of(model, part).encoding, logs) for part, logs in parts]
    encoding, truth = joined(parts)
    with torch.no_grad():
        output = model.apply(encoding.spectrum, encoding.context)
    return output, encoding, output.new_tensor(truth[:, None])

"""Fitting the flow of totals by maximum likelihood, with all else frozen."""

import torch
from torch import Tensor

from calderon.inverse.learned.moments import Moments, TotalsFlow
from calderon.inverse.learned.polar import PolarModel
from calderon.inverse.learned.uncertainty import Uncertainty
from calderon.inverse.learned.weights import seeded
from calderon.learning.examples import Examples, answered
from calderon.learning.loop import Schedule, Validation, fit
from calderon.runtime.chance import generator
from calderon.runtime.progress import Progress, silent

_BATCH, _RATE, _HELD_OUT_SHARE = 512, 0.01, 0.1


@torch.no_grad()
def observed(
    model: PolarModel, uncertainty: Uncertainty, examples: Examples, step: int
) -> tuple[Tensor, Tensor]:
    """For one batch: what the flow of totals is to explain, and what it is told."""
    output, encoding, logs = answered(model, examples, step)
    given, moments = uncertainty.calibrator(output.cpu(), encoding), Moments(model.decoder)
    gaussian = moments.gaussian(uncertainty.flow, given)
    whitened = gaussian.whitened(moments(logs[:, 0].cpu()), generator(0, "blur", step))
    background = -whitened.new_tensor(encoding.background).log() / given.background
    return torch.cat([whitened, background[:, None]], 1), gaussian.traits(given)


def likeliest_flow(whitened: Tensor, traits: Tensor, steps: int, seed: int) -> TotalsFlow:
    """With the weights that explain some held-out frames best."""
    flow, held = seeded(TotalsFlow, seed), max(1, int(_HELD_OUT_SHARE * len(whitened)))

    def loss(step: int) -> Tensor:
        chosen = generator(seed, "totals", step).integers(held, len(whitened), size=_BATCH)
        return -flow.log_density(whitened[chosen], traits[chosen]).mean()

    def error() -> float:
        return -flow.log_density(whitened[:held], traits[:held]).mean().item()

    schedule = Schedule(steps=steps, seconds=0, rate=_RATE)
    fit(flow, loss, schedule, checkpoint=None, progress=silent, validation=Validation(error, 50))
    return flow


def fitted_totals(
    model: PolarModel,
    uncertainty: Uncertainty,
    examples: Examples,
    steps: int,
    seed: int,
    progress: Progress,
) -> TotalsFlow:
    """Frames cost far more than steps of this small flow, so they are made once and reused."""
    batches = []
    for step in range(steps):
        batches.append(observed(model, uncertainty, examples, step))
        progress("fitting totals", (step + 1) / steps)
    whitened, traits = (torch.cat(part) for part in zip(*batches, strict=True))
    return likeliest_flow(whitened, traits, steps, seed)

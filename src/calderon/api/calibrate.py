"""Giving a trained model its error bars."""

from collections.abc import Sequence
from contextvars import Context
from dataclasses import replace
from typing import Any

import calderon
from calderon.runtime.files import PathLike, check_output
from calderon.runtime.options import public
from calderon.runtime.progress import Progress, silent


@public()
def calibrate(
    model: "calderon.Model | PathLike",
    prior: "calderon.Prior",
    *,
    instrument: Any = None,
    among: Sequence[str] = (),
    draws_only: bool = False,
    count: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    progress: Progress = silent,
) -> "calderon.Model":
    """Fit a model's intervals, probabilities, draws and alarm anew; its images stay as they are.

    `train` does this by itself, briefly. Call it for an older file, or for better draws.

    Args:
        model: A shipped model's name or a file.
        prior: As for `train`. Images of your own must be others than it was trained on.
        instrument: The one that it was trained for, if any.
        among: Names of priors to tell apart, the model's among them. The alarm then also
            catches frames that are more like another's.
        draws_only: Fit the draws further, and leave the laws of single pixels and the alarm.
        count: Bodies of each prior; 3,000 by default.
        steps: For the pixels, and again for the draws. The default, 600, takes two minutes.
        seed: The random seed of the bodies, the first weights and the noise.
        output: The safetensors file to write; it may be the model's own.
        progress: Called now and then with the name of a stage and the fraction that is done.
    """
    from calderon.learning.recalibration import recalibrated

    path = None if output is None else check_output(output)
    trained = Context().run(calderon.load_model, model)  # Not as an input: it may be updated.
    ring = None if instrument is None else calderon.load_instrument(instrument)
    bodies = calderon.Bodies(
        source=prior, instrument=ring, seed=seed, purpose="calibration", progress=progress
    )
    trained = recalibrated(trained, bodies, among, count, steps, draws_only=draws_only)
    if path:
        trained = replace(trained, name=path.stem)
        trained.save(path)
    return trained

"""Scoring a model or a method on data whose truth is known."""

from typing import Any, Literal

import calderon
from calderon.api.reconstruct import OPTIONS
from calderon.inverse.options import Reading
from calderon.runtime.errors import InputError
from calderon.runtime.options import public, taken
from calderon.runtime.progress import Progress, silent


@public(*OPTIONS, without=["pixels", "samples"])
def evaluate(
    model: Any = None,
    data: "calderon.Source | None" = None,
    *,
    truth: Any = None,
    noise: float = 0.0,
    distribution: Literal["gaussian", "uniform"] = "uniform",
    seed: int = 0,
    progress: Progress = silent,
    **options: Any,
) -> dict[str, float]:
    """Score a model or a method on data whose truth is known.

    Args:
        model: As for `reconstruct`. By default, the data chooses.
        data: A file from `simulate`, or any data together with its truth.
        truth: Conductivity images, or a KTC2023 file of labels, if the data holds none.
        noise: A level of noise to add to the data: 0.03 for 3%.
        distribution: How that noise is distributed; the paper tests with uniform noise.
        seed: The random seed of that noise.
        **options: Listed here.
        progress: Called now and then with the name of a stage and the fraction that is done.

    Returns:
        `samples` and the median `misfit`. The others are means over the frames: `relative_l1` over
        the square and `relative_l1_disk` (or `_ball`, `_body`); `coverage` of the intervals; `dice`
        and `l0` if some truth exceeds 50 times its background; and for electrodes `ktc_score`.
    """
    from calderon.data.source import measurement
    from calderon.inverse import pipeline
    from calderon.learning.scores import mean_scores, truth_of
    from calderon.simulation.noise import Noise

    if data is None:
        raise InputError("There is nothing to score on. Give the data.")
    measured = measurement(data, **vars(taken(Reading, options)))
    known, labels = truth_of(measured, data, truth)
    if noise:
        level = Noise(level=noise, distribution=distribution, seed=seed, purpose="test noise")
        measured = level.on(measured)
    options |= {"model": model, "pixels": max(known.shape[1:])}
    return mean_scores(
        pipeline.stream(measured, progress=progress, **options), known, labels=labels
    )

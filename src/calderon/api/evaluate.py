"""Scoring a model on data whose truth is known."""

from dataclasses import replace
from os import PathLike as OsPath

import numpy as np

from calderon.api.image import Image
from calderon.api.reconstruct import stream
from calderon.api.sources import Reference, Simulation, Source, conductivities, measurement
from calderon.data.lazy import LazyFrames
from calderon.data.measurement import Frames, Measurement, NtdData
from calderon.data.truth import holds, read_labels
from calderon.forward.disk import check_conductivity, rim_conductivity
from calderon.forward.noise import Distribution, add_noise_by_frame, check_level
from calderon.geometry.grids import pixel_radii
from calderon.geometry.instrument import Instrument
from calderon.inverse.decoder import label
from calderon.inverse.model import Model
from calderon.learning import metrics
from calderon.learning.pairing import paired
from calderon.runtime.chance import generator
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike
from calderon.runtime.progress import Progress, silent


def _with_noise(
    data: Measurement, level: float, distribution: Distribution, seed: int
) -> Measurement:
    clean = data.ntd if isinstance(data, NtdData) else data.voltages

    def fetch(frames: range) -> np.ndarray:
        block = clean[frames.start : frames.stop : frames.step]
        rngs = (generator(seed, "test noise", frame) for frame in frames)
        return add_noise_by_frame(block, level, rngs, distribution)

    noisy = LazyFrames(clean.shape, fetch)
    return replace(data, ntd=noisy) if isinstance(data, NtdData) else replace(data, voltages=noisy)


def _scores(image: Image, truth: np.ndarray) -> dict[str, np.ndarray]:
    check_conductivity(truth)
    background, inside = rim_conductivity(truth)[:, None, None], pixel_radii(len(truth[0])) <= 1
    truth = np.where(inside, truth, background)
    found, there = image.conductivity / background, truth / background
    scores = {
        "relative_l1": metrics.relative_l1(image.conductivity, truth),
        "relative_l1_disk": metrics.relative_l1(image.conductivity, truth, disk=True),
        "l0": metrics.l0(found, there),
        "dice": metrics.dice(found, there),
        "peak": there.max((1, 2)),
    }
    if image.instrument:
        scores["ktc_score"] = metrics.ktc_score(image.labels, label(np.log(there)))
    return scores


def evaluate(
    model: Model | PathLike | None,
    data: Source,
    *,
    truth: np.ndarray | PathLike | None = None,
    reference: Reference = None,
    instrument: Instrument | PathLike | None = None,
    noise: float = 0.0,
    distribution: Distribution = "uniform",
    seed: int = 0,
    progress: Progress = silent,
) -> dict[str, float]:
    """The mean scores of a model over the frames of a dataset.

    Args:
        model: As for `reconstruct`; None lets the data choose.
        data: A file from `simulate`, a `Simulation`, or any data together with `truth`.
        truth: Conductivity images, or a KTC2023 file of labels, if `data` holds none.
        reference: As for `reconstruct`.
        instrument: As for `reconstruct`.
        noise: A level of noise to add to the data.
        distribution: Of that noise; the paper tests with 'uniform'.
        seed: Of that noise.
        progress: Told of each batch.

    Returns:
        `samples` and the median `misfit`; for conductivities `relative_l1` over the square and
        `relative_l1_disk`; `dice` and `l0` if some truth exceeds 50 times its background; and
        for electrodes `ktc_score`.
    """
    measured = measurement(data, reference, instrument)
    if truth is None and isinstance(data, str | OsPath):
        truth = data
    labelled = isinstance(truth, str | OsPath) and holds(truth, "truth")
    images: Frames
    if truth is not None:
        images = (
            read_labels(truth)
            if labelled and not isinstance(truth, np.ndarray)
            else conductivities(truth)
        )
    elif isinstance(data, Simulation):
        images = data.conductivity
    else:
        raise InputError("The data holds no conductivity to score against. Give the truth.")
    count, rows, columns = images.shape
    if count != len(measured) or rows != columns:
        raise InputError(
            f"The truth has shape {images.shape} but the data has {len(measured)} frames. "
            "Give one square image for each frame."
        )
    if isinstance(measured, NtdData) and not labelled:
        images = paired(images, measured)
    if check_level(noise):
        measured = _with_noise(measured, noise, distribution, seed)

    parts, start = [], 0
    for image in stream(measured, model=model, pixels=rows, progress=progress):
        known = images[start : start + len(image)]
        scores = (
            {"ktc_score": metrics.ktc_score(image.labels, known)}
            if labelled
            else _scores(image, known)
        )
        parts.append(scores | {"misfit": image.misfit})
        start += len(image)
    scores = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if "peak" in scores and scores.pop("peak").max() <= metrics.THRESHOLD:
        del scores["l0"], scores["dice"]
    means = {name: float(values.mean()) for name, values in scores.items()}
    return {"samples": count, **means, "misfit": float(np.median(scores["misfit"]))}

"""The table of scores of any images against their truth."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

import numpy as np

from calderon.data.image import Image, as_images, rim_level
from calderon.data.labels import label
from calderon.data.measurement import Frames, Measurement
from calderon.data.truth import holds, read_labels
from calderon.forward.domains import DOMAINS
from calderon.inverse.grid import Grid
from calderon.learning import metrics
from calderon.quality.pairing import paired
from calderon.runtime.errors import InputError
from calderon.simulation.conductivities import given_images
from calderon.simulation.run import Simulation
from calderon.simulation.solved import true_images, with_truth


def holds_labels(truth: object) -> bool:
    """Whether a truth is a KTC2023 file, which has labels in place of conductivities."""
    return isinstance(truth, str | PathLike) and holds(truth, "truth")


def truth_of(data: Measurement, source: object, truth: Any) -> tuple[Frames, bool]:
    """The truth that is given, or else that of the data's source; and whether it is labels."""
    if truth is None and data.conductivity is None and isinstance(source, str | PathLike):
        truth = source  # Reading it says what is wrong with its images.
    if holds_labels(truth):
        return read_labels(truth), True
    truth = getattr(truth, "conductivity", truth)
    images = true_images(data) if truth is None else given_images(truth, None, data.dimension)
    return paired(images, data), False


def _scores(image: Image, truth: np.ndarray) -> dict[str, np.ndarray]:
    inside, domain = image.inside, DOMAINS[image.dimension]
    if image.canvas is None:
        domain.check(truth)
    background = rim_level(truth, inside) if image.canvas else domain.background(truth)
    background = background.reshape(-1, *[1] * image.dimension)
    truth = np.where(inside, truth, background)
    found, there = image.conductivity / background, truth / background
    body = "body" if image.canvas else domain.name
    scores = {
        "relative_l1": metrics.relative_l1(found, there),
        f"relative_l1_{body}": metrics.relative_l1(found, there, inside),
        "l0": metrics.l0(found, there),
        "dice": metrics.dice(found, there),
        "peak": there.reshape(len(there), -1).max(1),
    }
    if image.lower is not None and image.upper is not None:
        scores["coverage"] = ((image.lower <= truth) & (truth <= image.upper))[:, inside].mean(1)
    if image.instrument and image.dimension == 2:
        scores["ktc_score"] = metrics.ktc_score(image.labels, label(np.log(there)))
    return scores


def mean_scores(images: Iterable[Image], truth: Frames, *, labels: bool) -> dict[str, float]:
    """Of consecutive images, against true conductivities or true `labels`."""
    parts, start = [], 0
    for image in images:
        known, start = truth[start : start + len(image)], start + len(image)
        if known.shape != image.conductivity.shape:
            raise InputError(
                f"The truth has shape {truth.shape}, but the images have "
                f"{image.conductivity.shape[1:]}. Give one on their pixels for each frame."
            )
        found = {"ktc_score": metrics.ktc_score(image.labels, known)} if labels else None
        parts.append((found or _scores(image, known)) | {"misfit": image.misfit})
    scores = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if "peak" in scores and scores.pop("peak").max() <= metrics.THRESHOLD:
        del scores["l0"], scores["dice"]
    means = {name: float(values.mean()) for name, values in scores.items()}
    return {"samples": start, **means, "misfit": float(np.median(scores["misfit"]))}


def score(images: Any, truth: Any) -> dict[str, float]:
    """The mean scores of images from anywhere: the dictionary that `evaluate` gives.

    Args:
        images: An `Image`, or an array or tensor of conductivities.
        truth: A simulation, a dataset's file, conductivities, or a KTC2023 file of labels.

    Example:
        >>> score(np.full((8, 8), 3.0), np.full((8, 8), 2.0))["relative_l1"]
        0.5
    """
    instrument, labels = None, holds_labels(truth)
    if labels:
        known: Frames = read_labels(truth)
    elif isinstance(truth, Simulation | Measurement) or (
        isinstance(truth, str | PathLike) and holds(truth, "ntd", "kernel", "voltages")
    ):
        data = with_truth(truth)
        known, instrument = true_images(data), getattr(data, "instrument", None)
    elif isinstance(truth, str | PathLike):
        known = given_images(truth)
    else:
        known = as_images(getattr(truth, "conductivity", truth))
    if not isinstance(images, Image):
        images = as_images(images)
        canvas = Grid(max(images.shape[1:]), instrument).canvas
        images = Image(images, instrument=instrument, canvas=canvas)
    if len(images) != known.shape[0]:
        raise InputError(
            f"There are {len(images)} images but {known.shape[0]} truths. Give as many."
        )
    return mean_scores([images], known, labels=labels)

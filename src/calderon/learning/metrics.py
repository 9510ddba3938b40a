"""Scores of images against the truth, one for each frame."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np
from scipy.ndimage import gaussian_filter1d

if TYPE_CHECKING:
    from torch import Tensor

THRESHOLD = 50.0
"""The paper's cut between background and inclusion, for conductivities 1 and 100."""

WINDOW = 80 / 256
"""The standard deviation of the challenge's window, as a share of the image's side."""

Values = TypeVar("Values", np.ndarray, "Tensor")


def _sum(values: np.ndarray, where: np.ndarray | bool = True) -> np.ndarray:
    return values.sum(tuple(range(1, values.ndim)), float, where=where)


def relative_l1(
    image: np.ndarray, truth: np.ndarray, region: np.ndarray | bool = True
) -> np.ndarray:
    """‖image - truth‖₁ / ‖truth‖₁ over the whole square, as the paper has it, or over a region.

    Example:
        >>> relative_l1(np.full((1, 4, 4), 3.0), np.full((1, 4, 4), 2.0))
        array([0.5])
    """
    return _sum(np.abs(image - truth), region) / _sum(np.abs(truth), region)


def l0(image: np.ndarray, truth: np.ndarray, threshold: float = THRESHOLD) -> np.ndarray:
    """The area, or volume, on the wrong side of the threshold; the paper's (C.1)."""
    cell = np.prod(2 / (np.array(truth.shape[1:]) - 1))
    return _sum((image > threshold) != (truth > threshold)) * cell


def dice(image: np.ndarray, truth: np.ndarray, threshold: float = THRESHOLD) -> np.ndarray:
    """The overlap of the regions above the threshold; the paper's (C.2), or 1 if both are empty."""
    found, there = image > threshold, truth > threshold
    total = _sum(found) + _sum(there)
    return np.where(total, 2 * _sum(found & there) / np.maximum(total, 1), 1.0)


def similarity(found: Values, there: Values, both: Values) -> Values:
    """The structural similarity of two masks, from their local means and that of their product."""
    brightness = (2 * found * there + 1e-4) / (found * found + there * there + 1e-4)
    variances = found * (1 - found) + there * (1 - there)
    return brightness * (2 * (both - found * there) + 9e-4) / (variances + 9e-4)


def ktc_score(labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The score of the Kuopio Tomography Challenge 2023, for labels (frames, pixels, pixels).

    It is the mean structural similarity of the resistive and of the conductive masks, in a
    Gaussian window of 80 pixels in 256, cut at twice that.
    """
    pixels = truth.shape[1]
    window = gaussian_filter1d(np.eye(pixels), WINDOW * pixels, mode="constant", truncate=2)
    window /= window.sum(1, keepdims=True)
    scores = []
    for kind in 1, 2:
        found, there = labels == kind, truth == kind
        means = (window @ mask @ window.T for mask in (found, there, found & there))
        scores.append(similarity(*means).mean((1, 2)))
    return np.mean(scores, axis=0)

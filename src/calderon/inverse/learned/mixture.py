"""Images and error bars of a batch whose frames are shared among models or encoders."""

from collections.abc import Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
import torch

from calderon.inverse.learned.model_selection import Prediction, changes_of
from calderon.inverse.learned.uncertainty import Uncertainty
from calderon.runtime.chance import generator
from calderon.runtime.threads import one_thread_each

_SLACK, _REDRAWS = 1.5, 3
"""A draw whose misfit is so many times its image's, and 1, is drawn again up to so many times."""


@dataclass(frozen=True, eq=False)
class Part:
    """What one model says of some frames.

    Attributes:
        frames: Their places in the batch.
        chances: That its prior is the right one; a frame's sum to 1 over the parts.
        misfits: Of its images; NaN if they are not checked.
        level: The conductivity of a background of 1.
    """

    prediction: Prediction
    frames: np.ndarray
    chances: np.ndarray
    misfits: np.ndarray
    level: float

    @property
    def background(self) -> np.ndarray:
        return self.level * self.prediction.encoding.background

    @property
    def uncertainty(self) -> Uncertainty:
        assert self.prediction.model.uncertainty
        return self.prediction.model.uncertainty


def frame_key(values: np.ndarray) -> int:
    """What gives each frame draws of its own, wherever it stands in a batch."""
    return crc32(np.ascontiguousarray(values, np.float32).tobytes())


@one_thread_each()
@torch.inference_mode()
def bound(parts: Sequence[Part], image: np.ndarray, *, upper: bool) -> np.ndarray:
    """One end of intervals that hold the image and those of every part."""
    ends, outermost = None, np.maximum if upper else np.minimum
    for part in parts:
        marginals, pixels = part.prediction.marginals, image.shape[-1]
        end = part.uncertainty.bound(marginals, part.background, pixels, upper=upper)
        if len(parts) == 1 and len(end) == len(image):
            return outermost(end, image, out=end)
        ends = image.copy() if ends is None else ends
        ends[part.frames] = outermost(end, ends[part.frames], out=end)
    return image.copy() if ends is None else ends


@one_thread_each()
@torch.inference_mode()
def probabilities(parts: Sequence[Part], image: np.ndarray) -> np.ndarray:
    """Of each label; NaN where the image is."""
    total = np.zeros((len(image), 3, *image.shape[1:]), np.float32)
    for part in parts:
        found = part.uncertainty.probabilities(part.prediction.marginals, image.shape[-1])
        if len(parts) == 1 and len(found) == len(image):
            return found
        total[part.frames] += found * part.chances.astype(np.float32)[:, None, None, None]
    total[np.isnan(image[:, 0, 0])] = np.nan
    return total


def _misfits(part: Part, at: int, normals: np.ndarray, cells: int) -> np.ndarray:
    """Of the draws that these numbers make of a frame, by simulating each."""
    marginals, misfits = part.prediction.marginals.take(slice(at, at + 1)), np.empty(len(normals))
    for some, bodies in part.uncertainty.draws(marginals, normals, 2 * cells):
        encoding = part.prediction.encoding.take(np.full(len(bodies), at))
        misfits[some] = encoding.misfit(changes_of(bodies / bodies[:, :1, :1], cells))
    return misfits


def _checked_noise(
    part: Part, at: int, count: int, stream: tuple[int, str, int], cells: int
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of a frame's draws, and their misfits: rejection sampling from the flow."""
    seed, purpose, key = stream
    normals = part.uncertainty.noise(generator(seed, purpose, key), count)
    if np.isnan(part.misfits[at]):
        return normals, np.full(count, np.nan)
    misfits, limit = _misfits(part, at, normals, cells), _SLACK * max(1, part.misfits[at])
    for attempt in range(_REDRAWS):
        if not len(failed := np.flatnonzero(misfits > limit)):
            break
        others = part.uncertainty.noise(generator(seed, f"{purpose} {attempt}", key), count)[failed]
        better = (found := _misfits(part, at, others, cells)) < misfits[failed]
        normals[failed[better]], misfits[failed[better]] = others[better], found[better]
    return normals, misfits


@torch.inference_mode()
def draws(
    parts: Sequence[Part], data: np.ndarray, count: int, pixels: int, seed: int, cells: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each from a part picked by its chance, and their misfits on a solver of so many `cells`.

    A frame's depend on the seed and its data alone.
    """
    out = np.empty((len(data), count, pixels, pixels), np.float32)
    misfits = np.full((len(data), count), np.nan)
    for frame, values in enumerate(data):
        key = frame_key(values)
        picks, passed = generator(seed, "priors of draws", key).random(count), 0.0
        for part in parts:
            for at in np.flatnonzero(part.frames == frame).tolist():
                own = np.flatnonzero((passed <= picks) & (picks < passed + part.chances[at] + 1e-9))
                passed += part.chances[at]
                stream = seed, f"draws {passed:.3f}", key
                normals, misfits[frame, own] = _checked_noise(part, at, len(own), stream, cells)
                marginals = part.prediction.marginals.take(slice(at, at + 1))
                for some, images in part.uncertainty.draws(marginals, normals, pixels):
                    out[frame, own[some]] = np.multiply(images, part.background[at], images)
        if not passed:
            out[frame] = np.nan
    return out, misfits

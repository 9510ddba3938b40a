"""Images and error bars of a batch whose frames are shared among models or encoders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
import torch

from calderon.inverse.learned.draws import Sampler
from calderon.inverse.learned.model_selection import Prediction, changes_of
from calderon.inverse.learned.uncertainty import Uncertainty
from calderon.runtime.chance import generator
from calderon.runtime.threads import batches, one_thread_each

_BATCH = 32  # Draws at a time.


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


def _frame_draws(
    part: Part, at: int, count: int, rng: np.random.Generator, pixels: int, cells: int
) -> Iterator[tuple[slice, np.ndarray, np.ndarray | float]]:
    """A frame's draws a few at a time, with their misfits if its image is checked."""
    paint = part.uncertainty.painted
    sampler = Sampler(part.uncertainty, part.prediction.marginals.take(slice(at, at + 1)))
    for some in batches(count, _BATCH):
        fields, backgrounds = sampler(rng, some.stop - some.start)
        misfits: np.ndarray | float = np.nan
        if not np.isnan(part.misfits[at]):
            changes = changes_of(paint(fields, np.ones(len(fields)), 2 * cells), cells)
            misfits = part.prediction.encoding.take(np.full(len(fields), at)).misfit(changes)
        yield some, paint(fields, backgrounds * part.background[at], pixels), misfits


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
                rng = generator(seed, f"draws {passed:.3f}", key)
                for some, images, found in _frame_draws(part, at, len(own), rng, pixels, cells):
                    out[frame, own[some]], misfits[frame, own[some]] = images, found
        if not passed:
            out[frame] = np.nan
    return out, misfits

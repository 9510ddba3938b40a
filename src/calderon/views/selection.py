"""Which frames of a run to show. The run arrives in parts, and need not fit in memory."""

import math
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from calderon.data.hertz import in_words
from calderon.data.image import LEAST_CONTRAST, Image
from calderon.data.write import peek
from calderon.views.verdicts import POOR_MISFIT, maker

MOST_FRAMES = 6
"""In one picture. A longer run of difference images counts as a recording."""
MOST_DRAWS = 6
_ANIMATION_FRAMES = 300
_ANIMATION_PIXELS = _ANIMATION_FRAMES * 256**2  # In all, which bounds the memory for volumes.
_CURVE_POINTS = 2000
_BATCH = 32  # Frames that are copied out of a part at a time.


def thinned(curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frame numbers and values to draw. A long curve keeps only its peaks and troughs."""
    if len(curve) <= _CURVE_POINTS:
        return np.arange(len(curve), dtype=float), curve
    starts = np.linspace(0, len(curve), _CURVE_POINTS // 2, endpoint=False).astype(int)
    extremes = np.c_[np.fmin.reduceat(curve, starts), np.fmax.reduceat(curve, starts)]
    return np.linspace(0, len(curve) - 1, extremes.size), extremes.ravel()


@dataclass(frozen=True, eq=False)
class Selection:
    """Some frames of a run.

    Attributes:
        shown: The frames to draw.
        numbers: Their numbers in the run.
        curve: The mean relative change of every frame of the run.
        misfits: Of every frame of the run.
    """

    shown: Image
    numbers: np.ndarray
    curve: np.ndarray
    misfits: np.ndarray

    @property
    def is_recording(self) -> bool:
        return self.shown.difference and len(self.curve) > MOST_FRAMES

    @property
    def _is_spectrum(self) -> bool:
        """Whether all frames are shown, and each is at a higher frequency than the last."""
        hertz = self.shown.frequency
        return hertz is not None and len(hertz) == len(self.curve) and all(np.diff(hertz) > 0)

    def _places(self, numbers: np.ndarray) -> np.ndarray:
        """Where frames stand on the axis that `time_label` names."""
        if self._is_spectrum and (hertz := self.shown.frequency) is not None:
            return np.log10(hertz[numbers.astype(int)])
        return numbers / (self.shown.frame_rate or 1)

    @property
    def time_label(self) -> str:
        if self._is_spectrum:
            return "Frequency (log10 of Hz)"
        return "Time (s)" if self.shown.frame_rate else "Frame"

    @property
    def times(self) -> np.ndarray:
        """Of the frames shown."""
        return self._places(self.numbers)

    @property
    def seconds_per_frame(self) -> float:
        """For playback: the recording's own pace, where that is known and can be watched."""
        rate, step = self.shown.frame_rate, len(self.curve) / len(self.shown)
        return float(np.clip(step / rate, 0.03, 0.3)) if rate else 0.2

    def curve_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Times, and the mean change in per cent."""
        numbers, curve = thinned(self.curve)
        return self._places(numbers), 100 * curve

    def caption(self, index: int) -> str:
        """Which frame one of those shown is, what drew it, and how far to trust it."""
        shown, count = self.shown, len(self.curve)
        words = [f"frame {self.numbers[index]} of {count}"] if count > 1 else []
        if count > 1 and shown.frame_rate:
            words[0] += f" at {self.times[index]:.2f} s"
        if shown.frequency is not None:
            words.append(in_words(shown.frequency[index]))
        pixels = shown.conductivity[index][shown.inside]
        if np.isnan(pixels).all():
            return ", ".join([*words, "blank: too few values"])
        words.append(f"drawn by {maker(shown.model[index])}")
        if np.isfinite(misfit := shown.misfit[index]):
            words.append(f"misfit {misfit:.2f}" + (" (poor)" if misfit > POOR_MISFIT else ""))
        if shown.outside is not None and shown.outside[index]:
            words.append("unlike what the model was trained on")
        for fault, faulty in ("not positive", pixels <= 0), ("missing", ~np.isfinite(pixels)):
            if faulty.any():
                words.append(f"{100 * faulty.mean():.3g}% of pixels {fault}")
        return ", ".join(words)


def departures(images: Image) -> Iterator[np.ndarray]:
    """|log(1 + change)|, a frame at a time; 0 outside the body and where a pixel is missing."""
    body = 1 if images.reference_body is None else images.reference_body
    for conductivity, baseline in zip(images.conductivity, images.baseline.tolist(), strict=True):
        contrast = conductivity / (baseline * body)
        contrast[~(images.inside & np.isfinite(contrast))] = 1
        yield np.abs(np.log(contrast.clip(LEAST_CONTRAST)))


def strengths(images: Image) -> np.ndarray:
    """How far each frame is from its baseline; 0 for a blank one."""
    return np.array([departure.mean() for departure in departures(images)])


def select(
    parts: Iterable[Image],
    wanted: Container[int] | None,
    *,
    draws: bool = True,
    probabilities: bool = False,
    reduce: Callable[[Image], Image] = lambda frames: frames,
) -> Selection:
    """Keep some frames of a run.

    Args:
        parts: The consecutive parts of the run.
        wanted: The frames' numbers, or None for the strongest frame.
        draws: Whether to keep the first few posterior draws.
        probabilities: Whether to keep those of the labels, which take time to compute.
        reduce: Makes a few wanted frames smaller before they are kept.
    """
    kept: list[Image] = []
    numbers: list[int] = []
    curves, misfits, start, greatest = [], [], 0, -1.0
    for part in parts:
        indices = np.flatnonzero([start + i in (wanted or ()) for i in range(len(part))])
        if wanted is None and (sizes := strengths(part)).max() > greatest:
            kept, numbers, indices, greatest = [], [], np.r_[sizes.argmax()], sizes.max()
        samples = part.samples[:, :MOST_DRAWS] if draws and part.samples is not None else None
        part = part.having(samples=samples, **({} if probabilities else {"probabilities": None}))
        for first in range(0, len(indices), _BATCH):
            kept.append(reduce(part.take(indices[first : first + _BATCH])).having(origin=None))
        numbers.extend(start + indices)
        curves.append(part.curve)
        misfits.append(part.misfit)
        start += len(part)
    shown = Image.of(kept, len(numbers))
    return Selection(shown, np.array(numbers), np.concatenate(curves), np.concatenate(misfits))


def for_picture(parts: Iterable[Image], count: int) -> Selection:
    """A recording's strongest frame, or else the first few of the `count` frames."""
    first, parts = peek(parts)
    return select(parts, None if first.difference and count > MOST_FRAMES else range(MOST_FRAMES))


def for_animation(parts: Iterable[Image], count: int) -> Selection:
    """Evenly spaced frames."""
    first, parts = peek(parts)
    most = np.clip(_ANIMATION_PIXELS // first.inside.size, MOST_FRAMES, _ANIMATION_FRAMES)
    return select(parts, range(0, count, math.ceil(count / most)), draws=False)

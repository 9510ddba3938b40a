"""The little that a picture needs of a long run of images."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calderon.data.image import Frameset

PANELS = 6
ANIMATION_FRAMES = 300


@dataclass(frozen=True, kw_only=True, eq=False)
class Digest:
    """Some frames of a run, and its global curve.

    Attributes:
        shown: The frames to draw.
        numbers: Their numbers in the run.
        curve: The mean relative change of every frame.
    """

    shown: Frameset
    numbers: np.ndarray
    curve: np.ndarray

    @property
    def is_recording(self) -> bool:
        return self.shown.difference and len(self.curve) > PANELS


def digest(parts: Iterable[Frameset], count: int, *, animated: bool) -> Digest:
    """Evenly spaced frames if `animated`; otherwise a recording's strongest, or the first few."""
    kept: list[tuple[Frameset, np.ndarray]] = []
    curves, start, strongest = [], 0, -1.0
    for part in parts:
        numbers = start + np.arange(len(part))
        wanted = numbers < PANELS
        if animated:
            wanted = numbers % -(-count // ANIMATION_FRAMES) == 0
        elif part.difference and count > PANELS:
            strengths = np.nan_to_num(np.abs(np.log1p(part.change)).mean((1, 2)))
            wanted = (numbers == start + strengths.argmax()) & (strengths > strongest)
            if wanted.any():
                kept, strongest = [], strengths.max()
        if wanted.any():
            kept.append((part.take(wanted), numbers[wanted]))
        curves.append(part.curve)
        start += len(part)
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part, _ in kept])
        for name in kept[0][0].per_frame()
    }
    return Digest(
        shown=replace(kept[0][0], **joined),
        numbers=np.concatenate([numbers for _, numbers in kept]),
        curve=np.concatenate(curves),
    )

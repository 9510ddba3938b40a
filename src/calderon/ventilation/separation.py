"""One recording, split into its breaths and its heartbeat."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calderon.runtime.errors import InputError
from calderon.runtime.progress import Progress
from calderon.runtime.threads import batches
from calderon.ventilation.breaths import Breaths, find_breaths
from calderon.ventilation.heart import Heartbeat, heartbeat, swing, usual_rate
from calderon.ventilation.recording import Recording

_STRETCH = 60  # Seconds in which the heart is taken to keep its rate.
_BREATHS_AT_A_TIME = 64
_LEAST_FRAMES = 8


def _bridged(course: np.ndarray) -> np.ndarray:
    """With straight lines across its gaps, and zeros if it is all gap."""
    frames, known = np.arange(len(course)), np.isfinite(course)
    return np.interp(frames, frames[known], course[known]) if known.any() else np.zeros(len(frames))


def _filled(values: np.ndarray) -> np.ndarray:
    """In its gaps a value follows the fuller ones as elsewhere, so the level has no step."""
    missing = np.isnan(values).sum(0)
    gappy = np.flatnonzero(missing)
    if len(gappy):
        guide = np.mean([_bridged(v) for v in values.T[missing <= np.median(missing)]], axis=0)
        shapes = np.c_[guide, np.ones(len(guide))]
    for column in gappy:
        known = np.isfinite(own := values[:, column])
        fitted = shapes @ np.linalg.lstsq(shapes[known], own[known])[0]
        own[:] = fitted + _bridged(own - fitted)
    return values


@dataclass(frozen=True, eq=False)
class Separation:
    """What is known of a recording before any of it is imaged.

    Attributes:
        breaths: With the curve: the weighted changes' mean, less the heart's part.
        pulse: The heart's part in that mean.
        beats: The heartbeat of each stretch of frames in which one stands out.
    """

    recording: Recording
    breaths: Breaths
    pulse: np.ndarray
    beats: list[tuple[slice, Heartbeat]]

    @classmethod
    def of(cls, recording: Recording, progress: Progress) -> "Separation":
        """Reads every frame once."""
        count, weights = len(recording), recording.imager.weights
        (curve, pulse), blank, beats = np.zeros((2, count)), np.zeros(count, bool), []
        for part in recording.stretches(_STRETCH):
            values = (recording.changes(part) * weights)[:, weights != 0]
            known = np.isfinite(values)
            blank[part] = known.mean(1) <= known.any(0).mean() / 2
            values = _filled(values)
            curve[part] = values.sum(1) / max(known.any(0).sum(), 1)
            if beat := heartbeat(values, recording.frame_rate):
                pulse[part] = (beat.courses @ beat.patterns.sum(1)).real / known.any(0).sum()
                beats.append((part, beat))
            progress("finding breaths", part.stop / count)
        curve = _bridged(np.where(blank, np.nan, curve - pulse))
        checked, breaths = recording.imager.protocol is not None, None
        if count >= _LEAST_FRAMES:
            breaths = find_breaths(curve, recording.frame_rate, checked=checked)
        breaths = breaths and breaths.clear_of(blank)
        if not breaths:
            raise InputError(
                f"No breath stands out in {recording.name} ({count / recording.frame_rate:.3g} s). "
                "Check the frame rate, and look at it with `calderon reconstruct`."
            )
        return cls(recording, breaths, pulse, beats)

    def _unweighted(self, values: np.ndarray) -> np.ndarray:
        weights = self.recording.imager.weights
        changes = np.zeros((*values.shape[:-1], len(weights)), np.float32)
        changes[..., weights != 0] = values / weights[weights != 0]
        return changes

    def _changes(self, frames: np.ndarray) -> np.ndarray:
        """Of the frames with these numbers, without the heartbeat: (*frames.shape, values)."""
        numbers = frames.ravel()
        changes = np.empty((len(numbers), self.recording.frames.shape[1]), np.float32)
        beats = {part.start: beat for part, beat in self.beats}
        for part in self.recording.stretches(_STRETCH):
            if len(own := np.flatnonzero((part.start <= numbers) & (numbers < part.stop))):
                first, last = int(numbers[own].min()), int(numbers[own].max())
                changes[own] = self.recording.changes(slice(first, last + 1))[numbers[own] - first]
                if beat := beats.get(part.start):
                    changes[own] -= self._unweighted(beat.at(numbers[own] - part.start))
        return changes.reshape(*frames.shape, -1)

    def inspirations(self, frames: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Some breaths at a time, the change from each one's start to its `frames` (breaths, n)."""
        frames = np.c_[self.breaths.start, frames]
        for part in batches(len(frames), _BREATHS_AT_A_TIME):
            changes = self._changes(frames[part])
            yield part, changes[:, 1:] - changes[:, :1]

    def mean_breath(self) -> np.ndarray:
        """Each value's change over an inspiration, in the mean of the breaths that have it."""
        total, count = 0, 0
        for _, changes in self.inspirations(self.breaths.peak):
            total += np.nansum(changes, (0, 1))
            count += np.isfinite(changes).sum((0, 1))
        return total / np.where(count, count, np.nan)

    def mean_beat(self) -> np.ndarray | None:
        """Each value's change over a heartbeat, of either sign."""
        return self._unweighted(swing([beat for _, beat in self.beats])) if self.beats else None

    @property
    def heart_rate(self) -> float:
        """In Hz; NaN if no beat stands out."""
        return usual_rate([beat for _, beat in self.beats])

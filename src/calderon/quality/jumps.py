"""Telling a jump of the device's gain from a change of the whole bath, in the course of time.

One frame cannot tell them apart, as both multiply all values alike. A jump is put down to the
device if it is undone later, if it is brief, if it is a power of ten, or if the body is a chest.
"""

import numpy as np

from calderon.quality import thresholds
from calderon.quality.frames import Findings, FrameCheck, frame_list


def power_of_ten(ratios: np.ndarray, doubt: float = 0) -> np.ndarray:
    """The power of ten that each ratio is near enough to be a change of unit; otherwise 1.

    Args:
        doubt: How much a body may have added to the logarithm of a ratio.
    """
    powers = 10.0 ** np.round(np.log10(ratios))
    beyond_any_bath = np.abs(np.log10(ratios)) > np.log10(thresholds.LARGEST_BATH_CHANGE)
    near = np.abs(np.log(ratios / powers)) < np.log(thresholds.SAME_UNIT) + doubt
    return np.where(near | beyond_any_bath, powers, 1.0)


class Jumps:
    """Follows the size of frames as they come, and splits them into runs between its jumps."""

    def __init__(self, check: FrameCheck) -> None:
        self._check, self.count = check, 0
        self._last: tuple[np.ndarray, Findings] | None = None
        # Of each run: its first frame, the logarithms of that frame's size and of all jumps so far,
        # and whether the jump into it left the frame's shape as it was.
        self._runs = [(0, 0.0, 0.0, False)]

    def add(self, frames: np.ndarray, findings: Findings) -> None:
        """Take in the next frames, and what the check found in them."""
        numbers = np.flatnonzero(~self._check.is_blank(findings))
        first, self.count = self.count, self.count + len(frames)
        if not len(numbers):
            return
        if self._last is None:
            self._last = frames[numbers[:1]], findings[numbers[:1]]
            self._runs = [(0, np.log(np.abs(findings.sizes[numbers[0]])), 0.0, False)]
        # With the last frame in front, so that a jump between two calls is seen.
        frames = np.concatenate([self._last[0], frames[numbers]])
        findings = Findings.joined([self._last[1], findings[numbers]])
        self._last = frames[[-1]], findings[[-1]]
        sizes = np.log(np.abs(findings.sizes))
        if not len(at := np.flatnonzero(np.abs(np.diff(sizes)) > np.log(thresholds.LEAST_JUMP))):
            return
        before, after = (self._shape(frames[side], findings[side]) for side in (at, at + 1))
        jumps, reshaping = np.diff(sizes)[at], np.ma.masked_invalid(after - before).std(1)
        most = thresholds.SAME_SHAPE * np.abs(jumps)
        uniform = (reshaping < most + np.minimum(2 * self._check.noise, 4 * most)).filled(False)
        levels = self._runs[-1][2] + np.cumsum(jumps)
        self._runs += zip(first + numbers[at], sizes[at + 1], levels, uniform, strict=True)

    def _shape(self, frames: np.ndarray, findings: Findings) -> np.ndarray:
        values = self._check.sound(frames, findings)[:, self._check.model.rows]
        return self._check.model.changes(values / np.abs(findings.sizes)[:, None])

    def judge(self, first: int = 0) -> tuple[np.ndarray, list[str]]:
        """The gain to divide each frame by, from number `first` on, and notes on those frames."""
        if len(self._runs) == 1:
            return np.ones(self.count - first), []
        starts, sizes, levels, uniform = map(np.array, zip(*self._runs, strict=True))
        lengths = np.diff(starts, append=self.count)
        levels = levels - levels[np.abs(sizes).argmin()]
        usual = np.abs(levels) < np.log(thresholds.LEAST_JUMP) / 2
        undone = np.logical_or.accumulate(usual) & np.logical_or.accumulate(usual[::-1])[::-1]
        undone &= 2 * lengths[usual].sum() >= self.count
        brief = lengths < thresholds.LASTING_FRAMES
        brief &= lengths[usual].sum() >= thresholds.LASTING_FRAMES
        ratios = np.where(~usual & (uniform | np.roll(uniform, -1)), np.exp(levels), 1)
        units = power_of_ten(ratios)
        faulty = undone | brief | self._check.is_chest
        gains = np.where(units != 1, units, np.where(faulty, ratios, 1))

        runs = np.searchsorted(starts, np.arange(first, self.count), side="right") - 1
        gains, ratios, notes = gains[runs], ratios[runs], []
        left = "which is imaged as a change of the bath but may be one of the gain"
        outcomes = {"and were scaled back": gains != 1, left: (gains == 1) & (ratios != 1)}
        for outcome, frames in outcomes.items():
            if frames.any():
                least, most = (f"{pick(ratios[frames]):.2g}" for pick in (np.min, np.max))
                factor = least if least == most else f"{least} to {most}"
                where = frame_list(first + np.flatnonzero(frames))
                notes.append(
                    f"All values jumped to {factor} times their size in {where}, {outcome}."
                )
        return gains, notes

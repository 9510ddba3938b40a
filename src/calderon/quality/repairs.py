"""What is done to every frame of a device: reading it in its convention, checking and mending."""

from dataclasses import dataclass

import numpy as np

from calderon.data.lazy import Frames, LazyFrames
from calderon.geometry.instrument import Instrument
from calderon.quality.frames import Findings, FrameCheck
from calderon.quality.hardware import LeakRemoval
from calderon.quality.jumps import Jumps
from calderon.quality.orders import Convention
from calderon.runtime.progress import Progress, silent

_BLOCK_VALUES = 2**18  # So many are judged at a time.


@dataclass(frozen=True, eq=False)
class Readout:
    """Turns a file's frames, real or complex, into a protocol's values.

    Attributes:
        clip: Values of this size or more are left out.
        kept: Which of the protocol's values are used at all.
        scale: A change of unit.
    """

    convention: Convention
    clip: float
    kept: np.ndarray | bool = True
    scale: float = 1.0

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        if self.convention.magnitudes or self.convention.template.leak:
            frames = frames.real
        values = self.convention(np.where(np.abs(frames.real) < self.clip, frames, np.nan))
        values *= np.where(self.kept, self.scale, np.nan)
        return self.convention.template.levelled(values)


@dataclass(frozen=True, kw_only=True, eq=False)
class Repairs:
    """All that has been settled about a device by its first few frames and its reference.

    Attributes:
        instrument: The one that mended frames follow.
        baseline: The frame that `check` judges others by.
    """

    reading: Readout
    check: FrameCheck
    instrument: Instrument
    baseline: np.ndarray
    leak_removal: LeakRemoval | None

    def finished(self, frames: np.ndarray) -> np.ndarray:
        """Sound frames as ideal meters would give them, and potentials against their mean."""
        if self.leak_removal:
            return self.leak_removal(frames)
        protocol = self.instrument.protocol
        if not protocol.single_ended:
            return frames
        # An electrode that a frame lacks counts in the mean as if it had not changed.
        baseline = protocol.centred(np.where(self.reading.kept, self.baseline, np.nan))
        return baseline + protocol.centred(frames - baseline)

    def mended(self, frames: np.ndarray, findings: Findings, gains: np.ndarray) -> np.ndarray:
        """Frames as the file has them → the protocol's values, with NaN for the faulty ones."""
        return self.finished(self.check.sound(self.reading(frames), findings) / gains[:, None])


class Monitor:
    """Checks and mends a device's frames in the order in which they come.

    Attributes:
        dead: The electrodes, counted from 0, that have been left out of any frame.
        sound: How many frames have not been left blank.
    """

    def __init__(self, repairs: Repairs | None) -> None:
        self._repairs, self.dead, self.sound = repairs, set[int](), 0
        self._jumps = Jumps(repairs.check) if repairs else None

    def __call__(self, frames: Frames, progress: Progress = silent) -> tuple[Frames, list[str]]:
        """Judge the next frames at once. Give them back, mended as they are read, with notes."""
        repairs, jumps = self._repairs, self._jumps
        if repairs is None or jumps is None:
            return frames, []
        first, parts, step = jumps.count, [], max(_BLOCK_VALUES // frames.shape[1], 16)
        for start in range(0, frames.shape[0], step):
            block = repairs.reading(frames[start : start + step].real)
            parts.append(repairs.check(block))
            jumps.add(block, parts[-1])
            if frames.shape[0] > step:
                progress("checking", (start + len(block)) / frames.shape[0])
        findings, (gains, notes) = Findings.joined(parts), jumps.judge(first)
        self.sound += int((~repairs.check.is_blank(findings)).sum())
        self.dead |= repairs.check.dead(findings)

        def fetch(numbers: range) -> np.ndarray:
            part = slice(numbers.start, numbers.stop, numbers.step)
            return repairs.mended(frames[part], findings[part], gains[part])

        mended = LazyFrames((frames.shape[0], repairs.instrument.protocol.size), fetch)
        return mended, repairs.check.notes(findings, first) + notes

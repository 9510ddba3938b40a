"""Checking every frame against a baseline frame, and saying what was found in which."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calderon.quality import thresholds
from calderon.quality.changes import ChangeModel
from calderon.quality.chest import is_chest
from calderon.quality.faults import Fault, FaultFinder
from calderon.quality.likeness import (
    Template,
    correlations,
    nearest_values,
    typical_size,
    upper_median,
)
from calderon.quality.orders import Convention

_SLIPS = -3, -2, -1, 1, 2, 3
_SPAN = 9
_LISTED = 4  # Ranges of frames that one note lists.
_MOST_NOTES = 8


@dataclass(frozen=True, eq=False)
class Findings:
    """What the checks found in each of some frames.

    Attributes:
        sizes: The factor from the baseline to each frame: negative if it is flipped.
        cases: Each frame's place in `FrameCheck.cases`; 0 if it is sound.
        dropouts: Whether it has values that are zero or wild.
    """

    sizes: np.ndarray
    cases: np.ndarray
    dropouts: np.ndarray

    @classmethod
    def joined(cls, parts: list["Findings"]) -> "Findings":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, frames: slice | np.ndarray | list[int]) -> "Findings":
        return Findings(*(array[frames] for array in vars(self).values()))


def frame_list(numbers: np.ndarray) -> str:
    """Rising frame numbers in words.

    Example:
        >>> frame_list(np.array([3, 12, 13, 14]))
        'frames 3, 12 to 14'
    """
    breaks = np.flatnonzero(np.diff(numbers) > 1) + 1
    runs = np.split(numbers, breaks[:_LISTED])
    listed = [f"{run[0]} to {run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs[:_LISTED]]
    more = f" and {len(runs[-1]):,} more" if len(runs) > _LISTED else ""
    return f"frame{'s' * (len(numbers) > 1)} {', '.join(listed)}{more}"


class FrameCheck:
    """Judges each frame against a baseline, so that the length of a recording does not matter.

    Args:
        convention: The one that the frames have been read in.
        baseline: A sound frame of the same instrument, or the homogeneous body's.
        leeway: A factor on the least faults that count.
        usual: A few frames of the recording, which tell how noisy it is.

    Attributes:
        cases: Each different set of faults that has been found so far.
    """

    def __init__(
        self,
        convention: Convention,
        baseline: np.ndarray,
        leeway: float = 1,
        usual: np.ndarray | None = None,
    ) -> None:
        self._usual = usual
        self._convention, self._baseline, self._leeway = convention, baseline, leeway
        self._template: Template = convention.template
        self.model = ChangeModel(self._template, baseline)
        self._finder = FaultFinder(self._template, self.model, leeway)
        self.cases: list[tuple[Fault, ...]] = [()]
        self._numbers: dict[frozenset[Fault], int] = {frozenset(): 0}
        whole = np.ones(len(baseline), bool)
        self._empty, self._slipped, self._offset, self._broken, self._unlike = (
            self._number((Fault(whole, problem, ""),))
            for problem in (
                "Without values",
                "Out of step, with values in the wrong places",
                "With an offset on all values",
                "With too many faults",
                "Unlike the other frames and any body",
            )
        )
        sizes, typical = np.abs(baseline), typical_size(self.model.baseline)
        self._never_zero = (sizes > typical / 2) & (not self._template.protocol.single_ended)
        self._unnoticed = thresholds.LEAST_ERROR / 2 * np.hypot(sizes, typical)
        # Poor contacts raise the values on driven electrodes without limit.
        self._ceiling = np.where(self._template.idle, thresholds.WILD * (typical + sizes), np.inf)
        self._ceiling[self.model.rows] *= 1000

    def _number(self, faults: tuple[Fault, ...]) -> int:
        number = self._numbers.setdefault(frozenset(faults), len(self.cases))
        self.cases += [faults] * (number == len(self.cases))
        return number

    def _dropouts(self, frames: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        wild = np.abs(frames) > self._ceiling * np.abs(sizes[:, None])
        return wild | ((frames == 0) & self._never_zero)

    def _compressed(self, frames: np.ndarray) -> np.ndarray:
        """In the file's order, and at about their logarithms."""
        frames = np.abs(frames) if self._convention.magnitudes else frames
        return np.arcsinh(frames[..., self._file_order] / typical_size(frames))

    @cached_property
    def _file_order(self) -> np.ndarray:
        return np.argsort(self._convention.take, kind="stable")

    @cached_property
    def _moved_baselines(self) -> np.ndarray:
        """The baseline as it is; slipped by a few values; and by an injection either way."""
        baseline = self._compressed(self._baseline)
        row = len(baseline) // self._template.injections.shape[1]
        return np.array([np.roll(baseline, shift) for shift in (0, *_SLIPS, -row, row)])

    def _slips(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether moving the file's values, from some place on, undoes most of their change.

        The first is for a move by a few values, and the second for one by a whole injection.
        """
        count = frames.shape[1]
        errors = np.fmax(np.square(self._compressed(frames) - self._moved_baselines[:, None]), 0)
        saved = np.cumsum((errors[0] - errors[1:])[..., ::-1], 2).max(2)
        least = count * (self._leeway * thresholds.LEAST_ERROR / 2) ** 2
        slipped = (saved > np.maximum(thresholds.SLIPPED * errors[0].sum(1), least)) & (count > 30)
        return slipped[: len(_SLIPS)].any(0), slipped[len(_SLIPS) :].any(0)

    def _is_unlike(self, frames: np.ndarray) -> np.ndarray:
        """Whether frames have a change that no body makes, and that is not the device's noise."""
        values, baseline = frames[:, self.model.rows], self.model.baseline
        # A leak can make all values so alike that their correlation says nothing.
        unlike = np.zeros(len(frames), bool)
        if not self._convention.is_cheap:
            whole = np.ones((len(baseline), 1))
            unlike = correlations(values, baseline, whole)[:, 0] < thresholds.UNLIKE
        if self._usual is None and not unlike.any():
            return unlike
        residuals, changes = self.model.unexplained(frames)
        bodiless = residuals > np.maximum(thresholds.UNEXPLAINED * changes, thresholds.LARGE_CHANGE)
        return bodiless & (unlike | (residuals > thresholds.OVER_NOISE * self.noise))

    @cached_property
    def is_chest(self) -> bool:
        instrument = replace(self._template.instrument, protocol=self._template.protocol)
        return is_chest(instrument, self._baseline)

    @cached_property
    def noise(self) -> float:
        """What is usually left unexplained: of the usual frames, or of the baseline."""
        if self._usual is None:
            return np.inf
        usual = float(np.median(self.model.unexplained(self._usual)[0]))
        return usual if len(self._usual) > 2 else max(usual, self.model.own_errors.std())

    def _is_offset(self, frames: np.ndarray) -> np.ndarray:
        """Whether frames differ from the baseline by little but one number added to all values.

        A large insulator at the centre nearly does that too, but spares those next to the drive.
        """
        baseline = self.model.baseline
        changes, nearest = frames[:, self.model.rows] - baseline, nearest_values(baseline)
        shifts = upper_median(changes)
        scatter = upper_median(np.abs(changes - shifts))
        large = np.abs(shifts) > thresholds.LARGE_CHANGE * typical_size(baseline)
        spared = np.abs(upper_median((changes - shifts)[:, nearest] / baseline[nearest]))
        even = scatter < thresholds.OFFSET_SCATTER * np.abs(shifts)
        return (large & even & ~(spared > thresholds.LARGE_CHANGE))[:, 0]

    def __call__(self, frames: np.ndarray) -> Findings:
        """Judge real frames in the protocol's order.

        Every few frames one is searched. So is each of the others, unless all its values are nearer
        to those of a sound one than the least fault would leave them.
        """
        keys = np.minimum(np.arange(0, len(frames), _SPAN) + _SPAN // 2, len(frames) - 1)
        nearest = np.arange(len(frames)) // _SPAN
        if len(keys) == len(frames):
            return self._searched(frames)
        found = self._searched(frames[keys])[nearest]
        distances = np.abs(frames - frames[keys][nearest])
        limits = self._leeway * self._unnoticed * np.abs(found.sizes[:, None])
        near = ((distances <= limits) | np.isnan(frames)).all(1)
        near &= (found.cases == 0) & ~found.dropouts
        found.sizes[near] = self.model.sizes(frames[near][:, self.model.rows])
        near[keys] = True
        if not near.all():
            others = self._searched(frames[~near])
            for name, array in vars(found).items():
                array[~near] = getattr(others, name)
        return found

    def _searched(self, frames: np.ndarray) -> Findings:
        rows = self.model.rows
        values = frames[:, rows]
        sizes = self.model.sizes(values)
        values /= sizes[:, None]
        dropouts, cases = self._dropouts(frames, sizes), np.zeros(len(frames), np.int32)
        for numbers, faults in self._finder(values, dropouts[:, rows]):
            cases[numbers] = self._broken if faults is None else self._number(faults)
        cases[np.isnan(sizes)] = self._empty
        for case in set(cases[dropouts.any(1)].tolist()):
            dropouts[cases == case] &= ~self.lost(case)
        found = Findings(sizes, cases, dropouts.sum(1) > 0)

        # Faulty values had a say in the first sizes.
        if len(faulty := np.flatnonzero(cases > self._unlike)):
            left = self.sound(frames[faulty], found[faulty])[:, rows]
            again = self.model.sizes(left) * np.sign(sizes[faulty])
            sizes[faulty] = np.where(np.isnan(again), sizes[faulty], again)
        changes = np.fmax(np.square(self.model.changes(values)), 0).mean(1)
        if len(large := np.flatnonzero(changes > thresholds.LARGE_CHANGE**2)):
            left = self.sound(frames[large], found[large])
            cases[large[self._is_unlike(left)]] = self._unlike
            cases[large[self._is_offset(frames[large])]] = self._offset
            slipped, turned = self._slips(frames[large] * np.sign(sizes[large, None]))
            cases[large[slipped]] = self._slipped
            # A slip by a whole injection turns the image, as an object in a tank may do too.
            if turned.any() and self.is_chest:
                cases[large[turned]] = self._slipped
        return found

    def is_blank(self, findings: Findings) -> np.ndarray:
        """Which frames have lost all their values."""
        return (findings.cases >= self._empty) & (findings.cases <= self._unlike)

    def dead(self, findings: Findings) -> set[int]:
        """The electrodes, counted from 0, that any of these frames has lost."""
        faults = (fault for case in set(findings.cases.tolist()) for fault in self.cases[case])
        return {fault.electrode for fault in faults if fault.electrode is not None}

    def lost(self, case: int) -> np.ndarray:
        """The values that a case's faults cost."""
        nothing = np.zeros(len(self._baseline), bool)
        return np.logical_or.reduce([nothing, *(fault.values for fault in self.cases[case])])

    def sound(self, frames: np.ndarray, findings: Findings) -> np.ndarray:
        """The frames, real or complex, with the baseline's sign and NaN for faulty values."""
        frames = frames * np.where(findings.sizes < 0, -1, 1)[:, None]
        if findings.dropouts.any():
            frames[self._dropouts(frames.real, findings.sizes)] = np.nan
        for case in set(findings.cases.tolist()) - {0}:
            frames[np.ix_(findings.cases == case, self.lost(case))] = np.nan
        return frames

    def notes(self, findings: Findings, first: int | str = 0) -> list[str]:
        """A sentence for each fault, which names its frames unless it is in all of several.

        Args:
            first: The number of the first of these frames, or else what to call them.
        """

        def where(frames: np.ndarray) -> str:
            if isinstance(first, str):
                return f" of the {first}"
            everywhere = frames.all() and not first
            return "" if everywhere else f" in {frame_list(first + np.flatnonzero(frames))}"

        cases_of = defaultdict(list)
        for case in sorted(set(findings.cases.tolist())):
            for fault in self.cases[case]:
                cases_of[fault.problem, fault.part].append(case)
        found = {key: np.isin(findings.cases, cases) for key, cases in cases_of.items()}
        if findings.dropouts.any():
            key = "Zero or wild", "single values"
            found[key] = found.get(key, False) | findings.dropouts
        notes = [
            f"{problem}, and left out: {part}{where(frames)}."
            if part
            else f"{problem}, and left blank: {where(frames)[4:] or 'every frame'}."
            for (problem, part), frames in sorted(found.items(), key=lambda item: -item[1].sum())
        ]
        if (flipped := (findings.sizes < 0) & ~self.is_blank(findings)).any():
            notes.insert(0, f"The sign was reversed{where(flipped)}, and was put right.")
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [f"{len(notes) - _MOST_NOTES} rarer faults were left out too."]
        return notes

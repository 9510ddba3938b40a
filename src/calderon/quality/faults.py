"""Finding the electrodes, injections, meters and single values that are faulty in each frame.

Each possible fault is a hypothesis against the model of `changes`: that some values are anything
at all, or that they share a wrong gain. The one that explains most of a frame's residual is taken,
its values are left out, and the search goes on with the rest. Frames that have lost the same
values are searched together.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import numpy as np

from calderon.quality import thresholds
from calderon.quality.changes import ChangeModel, Residual, same_masks
from calderon.quality.likeness import Template
from calderon.quality.reciprocity import is_reciprocal

_QUARTILE_OF_NORMAL = 0.3186  # The lower quartile of |z|.
_TINY = 1e-12
_SAGGING = "Too weak or too strong"


@dataclass(frozen=True, eq=False)
class Fault:
    """Values that fail together.

    Attributes:
        values: Which of a frame's.
        problem: What is wrong, and `part` where: the halves of a note.
        electrode: The one to blame, counted from 0, if there is one.
    """

    values: np.ndarray
    problem: str
    part: str
    electrode: int | None = None


Finding = tuple[np.ndarray, tuple[Fault, ...] | None]
"""The numbers of some frames, and the faults that they share: None if these are too many."""


def _numbers(row: np.ndarray) -> str:
    return "-".join(str(electrode + 1) for electrode in (row.argmax(), row.argmin()))


def _possible_faults(template: Template, rows: np.ndarray) -> tuple[list[Fault], list[Fault]]:
    """Those whose values are lost, and those that have a wrong gain."""
    protocol, dead, gain = template.protocol, "Dead or disconnected", "At a wrong gain"
    lost, scaled = [], []
    for electrode, values in enumerate(template.touches.T):
        name, driving = f"electrode {electrode + 1}", template.sources[:, electrode]
        # Under opposite drive, two electrodes carry all the same currents.
        twins = np.flatnonzero((driving == template.sources.T).all(1)) + 1
        current = f"the current through electrode {' or '.join(map(str, twins))}"
        lost.append(Fault(values, dead, name, electrode))
        if driving.any():
            lost.append(Fault(protocol.probes[:, electrode], dead, f"the voltages on {name}"))
        scaled += [
            Fault(driving, _SAGGING, current),
            Fault(protocol.probes[:, electrode], gain, f"the voltages on {name}"),
            Fault(values, gain, name, electrode),
        ]
    channels = []
    for number, values in enumerate(template.injections.T):
        pair = _numbers(protocol.currents[values.argmax()]) if protocol.paired else number + 1
        channels.append((values, f"injection {pair}"))
    if not protocol.single_ended:
        meters, which = protocol.distinct_meters
        channels += [(which == n, f"meter {_numbers(row)}") for n, row in enumerate(meters)]
    lost += [Fault(values, "Stuck or erratic", name) for values, name in channels]
    scaled += [Fault(values, gain, name) for values, name in channels]
    lost, scaled = ([f for f in kind if f.values[rows].sum() >= 4] for kind in (lost, scaled))
    return lost, scaled


def _without_covered(faults: list[Fault]) -> tuple[Fault, ...]:
    """Drop the faults that cost no value beyond the others, such as a dead electrode's meters."""
    kept = sorted(faults, key=lambda fault: fault.values.sum())
    for fault in list(kept):
        others = [other.values for other in kept if other is not fault]
        if others and np.any(others, axis=0)[fault.values].all():
            kept.remove(fault)
    return tuple(kept)


class FaultFinder:
    """Searches frames that have been brought to the size of a model's baseline.

    Args:
        leeway: A factor on the least faults that count.
    """

    def __init__(self, template: Template, model: ChangeModel, leeway: float = 1) -> None:
        self._template, self._model, self._leeway = template, model, leeway
        self.losses, self._scaled = _possible_faults(template, model.rows)
        self._faults = self.losses + self._scaled
        groups = [fault.values[model.rows] for fault in self._faults]
        self._groups = np.array(groups, np.float32).reshape(-1, len(model.rows)).T
        self._sagging = np.array([fault.problem == _SAGGING for fault in self._scaled], bool)
        self._sagging &= not template.two_electrode
        electrodes = np.array([fault.electrode is not None for fault in self.losses], bool)
        # The share of its usual size under which a group that follows nothing is dead.
        many = self._groups[:, : len(self.losses)].sum(0) >= 2 * thresholds.FEWEST_VALUES
        many &= not template.overdriven
        self._faint = np.where(many, thresholds.FADED, thresholds.SILENT)
        self._faint *= electrodes | (not is_reciprocal(template))
        self._potentials = electrodes & template.protocol.single_ended
        self._faint[self._potentials] = thresholds.WILD
        self._lost_groups, self._scaled_groups = np.hsplit(self._groups, [len(self.losses)])
        self._gain_changes = lru_cache(64)(self._make_gain_changes)
        self._means, self._least_sizes = lru_cache(4)(self._group_means), lru_cache(4)(self._sizes)
        self._single = lru_cache(None)(self._make_single)

    def _make_single(self, place: int) -> Fault:
        values = np.arange(self._template.protocol.size) == self._model.rows[place]
        return Fault(values, "Zero or wild", "single values")

    def _make_gain_changes(self, residual: Residual) -> tuple[np.ndarray, ...]:
        """For each gain fault, the change d of a gain of 2 (columns), and dᵀ P d and dᵀ d."""
        relative = residual.known * self._model.baseline / self._model.scale
        changes = self._scaled_groups * relative[:, None].astype(np.float32)
        lengths = np.square(changes).sum(0)
        return changes, lengths - np.square(changes.T @ residual.directions).sum(1), lengths

    def _group_means(self, known: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The known values of each loss, how many they are, and the weights of their mean."""
        groups = self._lost_groups * np.frombuffer(known, bool)[:, None].astype(float)
        counts = groups.sum(0)
        return groups, counts, groups / (counts + _TINY)

    def _sizes(self, mask: bytes) -> np.ndarray:
        """The square of the change that each fault makes at the least."""
        known, relative = np.frombuffer(mask, bool), self._model.baseline / self._model.scale
        return np.r_[
            thresholds.LEAST_ERROR**2 * (known @ self._lost_groups),
            thresholds.LEAST_GAIN_ERROR**2 * ((known * relative**2) @ self._scaled_groups),
        ]

    def lifeless(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The loss in each frame that is stuck at one size or holds nothing but weak noise, or -1.

        Both may keep reciprocity, so the residual may not show them. Metal across three electrodes
        also makes their values faint, but these still follow the baseline's. A body that buries
        electrodes in plastic changes most other values too. A stuck potential moves with the
        level of its injection, so it is known only by not following.
        """
        model, (groups, counts, means) = self._model, self._means(known.tobytes())
        frames = np.vstack([values, model.baseline])
        squares = np.square(frames) @ means
        spread = squares - np.square(np.abs(frames) @ means)
        spread = np.divide(spread, squares, out=np.zeros_like(spread), where=squares > 0)
        varied = spread[-1] > 0.01
        kept = spread[:-1] / np.where(varied, spread[-1], np.inf)
        # A large insulator at the centre flattens all groups alike.
        liveliest = kept.max(1, keepdims=True, initial=0).clip(_TINY, 1)
        stuck = varied & (kept < thresholds.STUCK**2 * liveliest)
        found = (stuck | (squares[:-1] < self._faint**2 * squares[-1])) & (counts >= 4)
        if not found.any():
            return np.full(len(values), -1)
        levels, products = frames @ means * ~self._potentials, (values * model.baseline) @ means
        variances = np.abs(squares - levels**2)
        follows = thresholds.FOLLOWS * np.sqrt(variances[:-1] * variances[-1])
        slopes = np.abs(products) / np.where(counts, squares[-1], np.inf)
        covariances = products - levels[:-1] * levels[-1]
        unrelated = (covariances <= follows) & (slopes < thresholds.UNRELATED)
        found &= stuck | unrelated
        others = known & (found @ groups.T == 0)
        moved = (others * np.abs(model.changes(values))).sum(1) / (others.sum(1) + _TINY)
        found &= (moved[:, None] < thresholds.UNMOVED) | (spread[:-1] < _TINY)
        # A dead electrode takes its meters with it, and half the values of its neighbours.
        scores = found * counts * np.where(stuck, 2, 1 - slopes / thresholds.UNRELATED)
        return np.where(found.any(1), scores.argmax(1), -1)

    def _may_be_faulty(self, changes: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Which frames have changed by as much as the least fault would change them."""
        squares = np.square(changes / self._leeway)
        grouped = (squares @ self._groups > self._least_sizes(known.tobytes())).any(1)
        return grouped | (squares.max(1) > thresholds.LEAST_SPIKE**2)

    def _strongest(self, changes: np.ndarray, residual: Residual) -> np.ndarray:
        """The fault that best explains each frame, or -1. Single values follow `_faults`."""
        residuals, variances = residual(changes), residual.diagonal
        squares, change_squares = np.square(residuals), np.square(changes)
        groups = self._lost_groups
        freedom, counts = variances @ groups + _TINY, residual.known @ groups + _TINY
        gain_changes, testable, lengths = self._gain_changes(residual)

        # Each hypothesis has an energy, the part of xᵀ P x that it explains. First, is the fault
        # large enough to matter, and too large a part of the change for the model's own error?
        share = thresholds.UNEXPLAINED**2
        allowed = thresholds.REFERENCE_ALLOWANCE * self._model.own_errors
        allowance = np.square(allowed, dtype=np.float32)
        lost = squares @ groups
        least = (self._leeway * thresholds.LEAST_ERROR) ** 2 + allowance @ groups / counts
        least = least + share / 3 * change_squares.mean(1, keepdims=True)
        changed = change_squares @ groups
        lost *= (lost / freedom > least + share * changed / counts) & (lost < 2 * changed)
        along = residuals @ gain_changes / (testable + _TINY)
        scaled = np.square(along) * testable * (testable > share * lengths)
        scaled *= np.abs(along) > self._leeway * thresholds.LEAST_GAIN_ERROR
        scaled *= scaled > share / 2 * (change_squares @ self._scaled_groups)
        single = squares / (variances + _TINY) * (variances > share)
        least = (self._leeway * thresholds.LEAST_SPIKE) ** 2 + allowance
        least = least + thresholds.OVER_NOISE**2 * change_squares.mean(1, keepdims=True)
        single *= single > np.maximum(least * variances, share * change_squares)
        best = np.full(len(changes), -1)
        along = changes @ gain_changes / (lengths + _TINY)
        alone = np.square(along) * lengths * self._sagging
        alone *= alone > thresholds.WHOLE_CHANGE * change_squares.sum(1, keepdims=True)
        alone *= np.abs(along) > self._leeway * thresholds.LEAST_GAIN_ERROR
        frames = np.flatnonzero(lost.any(1) | scaled.any(1) | single.any(1) | alone.any(1))
        if not len(frames):
            return best
        lost, scaled, single = lost[frames], scaled[frames], single[frames]

        # Second, does it stand out from the noise? That is judged on the rest of the frame, and
        # on its quietest quarter, in case there are several faults.
        total = (changes[frames] * residuals[frames]).sum(1, keepdims=True)
        telling = variances > 0.5 * variances.max()
        quiet = np.quantile(squares[frames][:, telling] / variances[telling], 0.25, axis=1)
        quiet = quiet[:, None] / _QUARTILE_OF_NORMAL**2
        rest = (total - lost) / np.maximum(variances.sum() - freedom, 1)
        lost *= lost / freedom > thresholds.OVER_NOISE**2 * np.minimum(quiet, rest)
        scaled *= scaled > thresholds.SIGNIFICANT**2 * (total - scaled) / variances.sum()
        scaled = np.maximum(scaled, alone[frames])
        single *= single > thresholds.SIGNIFICANT**2 * quiet

        # Of faults that explain about as much, take the one that costs the fewest values.
        costs = np.r_[residual.known @ self._groups + 1, np.ones(len(variances))] ** 0.1
        scores = np.hstack([lost, scaled, single]) / costs
        best[frames] = np.where(scores.any(1), scores.argmax(1), -1)
        return best

    def _search(
        self, values: np.ndarray, known: np.ndarray, found: list[Fault]
    ) -> Iterator[Finding]:
        """Groups of these frames, each with all its faults; None if they are too many."""
        faults = _without_covered(found)
        dead = sum(fault.electrode is not None for fault in faults)
        too_many = 4 * dead > len(self._template.impedance) or len(found) > thresholds.MOST_FAULTS
        if too_many or known.sum() < thresholds.FEWEST_VALUES:
            yield np.arange(len(values)), None if found else ()
            return
        changes = (self._model.changes(values) * known).clip(-1e6, 1e6).astype(np.float32)
        best = self.lifeless(values, known)
        if (suspects := (best < 0) & self._may_be_faulty(changes, known)).any():
            residual = self._model.residual(known.tobytes())
            best[suspects] = self._strongest(changes[suspects], residual)
        for index in sorted(set(best.tolist())):
            frames, beyond = np.flatnonzero(best == index), index - len(self._faults)
            if index < 0:
                yield frames, faults
                continue
            fault = self._faults[index] if beyond < 0 else self._single(beyond)
            left = known & ~fault.values[self._model.rows]
            for part, more in self._search(values[frames], left, [*found, fault]):
                yield frames[part], more

    def __call__(self, values: np.ndarray, dropouts: np.ndarray) -> Iterator[Finding]:
        """Search frames of modelled values, of which `dropouts` are known to be wrong."""
        known = np.isfinite(values)
        values = np.where(known, values, 0)
        # Groups that have dropped out whole are named, and are not taken for single values.
        whole = np.zeros((len(values), len(self.losses)), bool)
        if dropouts.any():
            whole = dropouts @ self._lost_groups > 0
            whole &= (known & (values != 0) & ~dropouts) @ self._lost_groups == 0
        for mask, frames in same_masks(np.hstack([whole, known & ~dropouts])):
            found = list(_without_covered(list(compress(self.losses, mask))))
            left = mask[len(self.losses) :] & ~self._lost_groups[:, mask[: len(self.losses)]].any(1)
            for part, faults in self._search(values[frames], left, found):
                yield frames[part], faults


def lifeless_electrodes(template: Template, frames: np.ndarray) -> tuple[int, ...]:
    """Those that are stuck or silent in the first of some frames, however many they are."""
    model = ChangeModel(template, np.where(np.isfinite(frames[0]), template.model, np.nan))
    values = frames[:1, model.rows] / model.sizes(frames[:1, model.rows])
    finder, known, found = FaultFinder(template, model), np.isfinite(values[0]), []
    while (index := finder.lifeless(np.nan_to_num(values), known)[0]) >= 0:
        found.append(finder.losses[index])
        known &= ~found[-1].values[model.rows]
    return tuple(sorted(f.electrode for f in _without_covered(found) if f.electrode is not None))

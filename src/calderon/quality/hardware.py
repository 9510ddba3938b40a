"""Cheap hardware: meters that lose the sign, leak the common mode, or add an offset.

Such a device reads g |v + λ c + b| + d, or the same with its sign, or with |v| for v. Here v is the
true value and c the mean potential of its two probes. The leak λ, the level b and the offset d are
the same for all values, and are fitted to one frame. The gains g then follow from what is left.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from operator import itemgetter

import numpy as np

from calderon.quality import thresholds
from calderon.quality.changes import ChangeModel, channel_gains, of_length_one, same_masks
from calderon.quality.likeness import Leak, Template, typical_size
from calderon.quality.orders import Convention
from calderon.quality.reciprocity import is_reciprocal

_LEAKS = np.r_[0, np.outer(np.arange(thresholds.LEAST_LEAK, 1, 0.02), [1, -1]).ravel()]
_GROUNDS = 0, -0.5, 0.5, -1, 1, -1.5, 1.5, -2, 2, -3, 3  # In units of the source's potential.


def _fits(values: np.ndarray, models: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Fit a × model for each row of `models`, and then a × model + d.

    Yields:
        The mean squared misfits, a and d. Each value is weighted by about 1 over its square, so
        that no wild one counts for much.
    """
    weights = 1 / (np.abs(values) + typical_size(values)) ** 2
    weights /= weights.sum()
    products, squares = models @ (weights * values), np.square(models) @ weights
    for mean, means in (0, 0), (values @ weights, models @ weights):
        covariances = products - means * mean
        scales = covariances / (squares - 0.999 * means**2)
        misfits = np.square(values) @ weights - mean**2 - scales * covariances
        yield misfits, scales, mean - scales * means


def _kinds(
    template: Template, values: np.ndarray, rows: np.ndarray
) -> Iterator[tuple[bool, bool, np.ndarray, np.ndarray, np.ndarray]]:
    """Whether meters give magnitudes and are rectified; some leaks and levels; and their frames."""
    currents, true = template.protocol.currents, template.model[rows]
    common = template.read_by(template.common_mode)[rows]
    # With signs, a level is an offset.
    yield False, False, _LEAKS, 0 * _LEAKS, true + np.outer(_LEAKS, common)
    if max((values > 0).mean(), (values < 0).mean()) > 0.9:
        source = np.abs(template.read_by(currents.clip(0) / currents.max())).mean()
        leaks, grounds = (grid.ravel() for grid in np.meshgrid(_LEAKS, _GROUNDS))
        levels = leaks * grounds * source
        for rectified, own in (False, true), (True, np.abs(true)):
            models = np.c_[leaks, levels, np.ones_like(leaks)] @ [common, np.ones_like(own), own]
            yield True, rectified, leaks, levels, np.abs(models, out=models)


def _candidates(
    convention: Convention, values: np.ndarray, rows: np.ndarray, *, offset: bool
) -> Iterator[tuple[float, Convention]]:
    """The best leak and level for each kind of meter, with what it costs."""
    template = convention.template
    for magnitudes, rectified, leaks, levels, models in _kinds(template, values, rows):
        for shifted, (misfits, scales, offsets) in zip(
            (False, True)[: 1 + offset], _fits(values, models), strict=False
        ):
            # Each further unknown must earn its place.
            costs = misfits + (thresholds.HARDWARE_FLOOR * typical_size(values)) ** 2
            costs *= thresholds.LEAK_LEAD ** (
                1.0 * (leaks != 0) + (levels != 0) + 0.01 * magnitudes
            )
            costs *= thresholds.OFFSET_LEAD**shifted
            if magnitudes:  # The scale then has the sign of the values.
                costs[scales * np.median(values) <= 0] = np.inf
            # A solid body's far values fall short as if by a negative offset, but keep their sign.
            if shifted and (short := offsets * scales * models.mean(1) < 0).any():
                signs = np.ones_like(values) if magnitudes else np.sign(models)
                alike, opposite = ((signs == side * np.sign(values)).mean(-1) for side in (1, -1))
                kept_signs = np.where(scales > 0, alike, opposite)
                costs[short & (kept_signs > 0.9)] = np.inf
            at = costs.argmin()
            leak = Leak(leaks[at], levels[at], rectified, floating=bool(levels[at] or offsets[at]))
            found = replace(
                convention,
                template=replace(template, leak=leak if leak.share else None),
                magnitudes=magnitudes,
                sign=float(np.sign(scales[at])),
                offset=float(offsets[at]),
                rarity=thresholds.COMMON * convention.rarity,
            )
            yield costs[at], found


def fit_hardware(convention: Convention, frame: np.ndarray, *, offset: bool) -> Convention | None:
    """The convention with the signs, the leak and any `offset` that explain a frame best.

    None if the protocol is not one of such devices.
    """
    template, protocol = convention.template, convention.template.protocol
    values = convention.arranged(frame)
    rows = template.judged[np.isfinite(values[template.judged])]
    used = (protocol.currents[rows] != 0) | (protocol.meters[rows] != 0)
    too_few = np.count_nonzero(values[rows]) < thresholds.FEWEST_VALUES
    # Where there are many currents, calibration removes a leak of any shape.
    if (used.sum(1) != 4).any() or template.overdriven or too_few:
        return None
    best = min(_candidates(convention, values[rows], rows, offset=offset), key=itemgetter(0))[1]
    if best.is_cheap and _is_the_bodys(best, frame):
        return replace(best, template=template, offset=0.0)
    return best


def _is_the_bodys(cheap: Convention, frame: np.ndarray) -> bool:
    """Whether some body explains a frame far better than the empty one does with such meters."""
    plain = replace(cheap, template=replace(cheap.template, leak=None), offset=0.0)
    (unexplained, _), (_, left) = (
        ChangeModel(way.template, way.template.model).unexplained(way(frame[None]))
        for way in (plain, cheap)
    )
    # A leak breaks reciprocity, so a frame that a body explains outright has none.
    outright = unexplained[0] < 2 * thresholds.HARDWARE_FLOOR
    if outright and cheap.template.leak and is_reciprocal(plain.template):
        return True
    return bool(left[0] > thresholds.BODY_LEAD * (unexplained[0] + thresholds.HARDWARE_FLOOR))


def with_range_gains(convention: Convention, frame: np.ndarray) -> Convention:
    """For devices that amplify each value by a gain that depends on its distance from the drive.

    Values that are equal on the homogeneous body are taken to share a gain.
    """
    model, values = convention.template.model, convention(frame)
    classes = np.unique(np.round(50 * np.log(np.abs(model) + 1e-300)), return_inverse=True)[1]
    known = np.isfinite(values) & convention.template.idle
    read, true = (np.bincount(classes, np.where(known, np.abs(v), 0)) for v in (values, model))
    gains = (read / np.where(read > 0, true, np.nan))[classes]
    return replace(convention, gains=gains / typical_size(gains))


class LeakRemoval:
    """Turns the frames of leaking meters into those of ideal ones.

    The leak changes with the body too. So the likeliest small objects are fitted to a frame's
    change, and what they leak is taken off it.

    Args:
        baseline: A frame with its signs, which is taken to be the homogeneous body's.
        absolute: Use only its size, as it may hold objects.
    """

    def __init__(self, template: Template, baseline: np.ndarray, *, absolute: bool) -> None:
        rows = np.flatnonzero(template.idle & np.isfinite(baseline))
        ideal, model = replace(template, leak=None), template.model[rows]
        size = np.abs(baseline[rows]).sum() / np.abs(model).sum()
        self._rows, self._ideal = rows, size * ideal.model[rows]
        self._origin = size * model if absolute else baseline[rows]
        self._gains = channel_gains(self._origin, size * model)
        objects, leaky = ideal.sensitivity(rows), template.sensitivity(rows)
        lengths = np.linalg.norm(objects, axis=0) / np.sqrt(len(rows) / objects.shape[1])
        shifts = of_length_one(template.shifts[rows])
        self._read = np.c_[leaky / lengths, shifts]
        self._leaked = np.c_[(leaky - objects) / lengths, shifts]
        self._estimator = lru_cache(16)(self._make_estimator)

    def _make_estimator(self, mask: bytes) -> np.ndarray:
        """The matrix from the known values' changes to their leaks: a Wiener filter."""
        read, leaked = (part[np.frombuffer(mask, bool)] for part in (self._read, self._leaked))
        covariance = read @ read.T + np.eye(len(read)) / thresholds.BODY_OVER_NOISE**2
        return np.linalg.solve(covariance, read @ leaked.T)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        changes = (frames[:, self._rows] - self._origin) / self._gains
        for known, numbers in same_masks(np.isfinite(changes)):
            part = np.ix_(numbers, known)
            changes[part] -= changes[part] @ self._estimator(known.tobytes())
        mended = np.full(frames.shape, np.nan)
        mended[:, self._rows] = self._ideal + changes
        return mended

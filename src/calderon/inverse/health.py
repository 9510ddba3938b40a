"""Clipped values, dead electrodes and stuck channels."""

from dataclasses import dataclass

import numpy as np

from calderon.inverse.likeness import FEWEST_VALUES, Template, correlations, middle, typical_size
from calderon.inverse.reciprocity import reciprocity

_WILD = 30
"""No body makes a value this many times larger than the disk's, beside the others."""


def clip_level(frames: np.ndarray) -> float:
    """The size at which the values of these frames pile up, or infinity.

    Symmetric bodies and coarse converters give equal values too, but at every size.
    """
    level = np.inf
    for frame in frames:
        for side in frame[frame > 0], -frame[frame < 0]:
            sizes, counts = np.unique(side.astype(np.float32), return_counts=True)
            if len(sizes) > 8 and counts[-1] > 2 * counts[-9:-1].max() + 1:
                level = min(level, float(sizes[-1]) * (1 - 1e-6))
    return level


@dataclass(frozen=True, kw_only=True, eq=False)
class Health:
    """What is wrong with some frames, in the order of a protocol.

    Attributes:
        dead: Electrodes, counted from 0, whose values do not follow the body.
        stuck: The other values that belong to a meter or a drive that never moves.
        driven: Whether the values on driven electrodes are unusable.
        masked: The values that these three cost.
    """

    dead: tuple[int, ...]
    stuck: np.ndarray
    driven: bool
    masked: np.ndarray


def _gain(values: np.ndarray, model: np.ndarray) -> float:
    known = np.where(np.isfinite(values), model, np.nan)
    return float((middle(np.abs(values)) / typical_size(known))[0])


def _is_faulty(values: np.ndarray, model: np.ndarray, part: np.ndarray, rest: np.ndarray) -> bool:
    """Whether a part of a frame has lost the model's shape, or its size, while the rest has not."""
    own, others = np.where(part, values, np.nan), np.where(rest, values, np.nan)
    count = np.isfinite(own).sum()
    fit, usual = correlations(np.array([own, others]), model, np.ones((len(model), 1)))[:, 0]
    if count < FEWEST_VALUES or not usual > 0.5:
        return False
    beyond_chance = np.arctanh(min(usual, 0.999)) - np.arctanh(max(fit, 0)) > 3.5 / np.sqrt(
        count - 3
    )
    shapeless = beyond_chance and 1 - fit > max(0.4, 2.5 * (1 - usual))
    return bool(shapeless or not 1 / 20 < _gain(own, model) / _gain(others, model) < 8)


def _dead_electrodes(template: Template, frame: np.ndarray) -> list[int]:
    values, model, dead = np.where(template.idle, frame, np.nan), template.model, []
    while 4 * len(dead) <= template.touches.shape[1]:
        suspects = set(template.trimmed(values[None], model)[1][0].tolist()) - set(dead)
        rest = ~template.touches[:, list(suspects)].any(1)
        found = []
        for electrode in suspects:
            alone = ~template.touches[:, list(suspects - {electrode})].any(1)
            roles = template.probes, template.sources, template.touches
            if any(_is_faulty(values, model, role[:, electrode] & alone, rest) for role in roles):
                found.append(electrode)
        if not found:
            break
        dead += found
        values = np.where(template.touches[:, dead].any(1), np.nan, values)
    return dead


def _stuck_channels(template: Template, frame: np.ndarray) -> np.ndarray:
    """Meters and drives whose values are all equal, though the disk's are not."""
    stuck = np.zeros(len(frame), bool)
    known = np.isfinite(frame) & template.idle
    for channels in template.protocol.distinct_meters[1], template.protocol.drives:
        count = np.bincount(channels, known)

        def variance(values: np.ndarray) -> np.ndarray:
            values = np.where(known, values, 0)
            mean = np.bincount(channels, values) / np.maximum(count, 1)
            return np.bincount(channels, known * (values - mean[channels]) ** 2)

        expected = variance(template.model * _gain(frame, template.model))
        stuck |= ((count >= 4) & (variance(frame) < 1e-8 * expected))[channels]
    return stuck


def check_health(template: Template, frames: np.ndarray) -> Health:
    """What is faulty in any of a few frames."""
    dead: set[int] = set()
    stuck, driven = np.zeros(frames.shape[1], bool), False
    for frame in template.levelled(frames):
        dead.update(_dead_electrodes(template, frame))
        frame = np.where(template.touches[:, list(dead)].any(1), np.nan, frame)
        stuck |= _stuck_channels(template, frame)
        if not template.idle.all():
            part = ~template.idle
            fit = correlations(np.where(part, frame, np.nan)[None], template.model, part[:, None])
            driven |= bool(fit[0, 0] < 0.5)
    lost = template.touches[:, list(dead)].any(1) | (driven & ~template.idle)
    return Health(dead=tuple(sorted(dead)), stuck=stuck & ~lost, driven=driven, masked=lost | stuck)


def without_dropouts(template: Template, frames: np.ndarray) -> np.ndarray:
    """NaN for single values that are wildly large, or exactly zero where the disk's are not."""
    if template.protocol.single_ended:
        return frames
    sizes = np.abs(template.model)
    sizes = sizes / typical_size(sizes[template.idle])
    # Poor contacts raise the values on driven electrodes without limit.
    ceiling = np.where(template.idle, _WILD * (1 + sizes), np.inf)
    wild = np.abs(frames) > ceiling * typical_size(frames[..., template.idle])
    return np.where(wild | ((frames == 0) & (sizes > 0.5)), np.nan, frames)


def electrode_errors(template: Template, frame: np.ndarray) -> np.ndarray | None:
    """The typical reciprocity error of the injections through each electrode, in volts.

    NaN for an electrode that carries no current of its own, or has no values.
    """
    found = reciprocity(template, frame)
    if found is None or not template.protocol.paired:
        return None
    residuals = np.abs(found.residuals)
    rows = [residuals[through].ravel() for through in (found.currents != 0).T]
    return np.array([middle(row)[0] if len(row) else np.nan for row in rows])


def weak_electrodes(errors: np.ndarray, frame: np.ndarray) -> tuple[int, ...]:
    """Those whose `electrode_errors` stand far above the others' and above rounding."""
    limit = max(2.5 * middle(errors)[0], 0.02 * typical_size(frame)[0])
    return tuple(np.flatnonzero(errors > limit).tolist())

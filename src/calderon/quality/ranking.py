"""Ranking the usual conventions by how like the homogeneous body's they make a frame."""

from dataclasses import dataclass, replace

import numpy as np

from calderon.quality import thresholds
from calderon.quality.hardware import fit_hardware
from calderon.quality.likeness import Template, typical_size, upper_median
from calderon.quality.orders import Convention, other_conventions, own_conventions


@dataclass(frozen=True, eq=False)
class Match:
    """How well a frame follows one convention.

    Attributes:
        likeness: Its correlation with the homogeneous body's frame; at most 1.
        suspects: The electrodes that agreed least, and were left out of that correlation.
        by_blanks: Whether the frame's blank values are just those on driven electrodes.
    """

    convention: Convention
    likeness: float
    suspects: np.ndarray
    by_blanks: bool = False

    @property
    def mismatch(self) -> float:
        return 1 - self.likeness + thresholds.MISMATCH_FLOOR

    @property
    def cost(self) -> float:
        """What conventions are ranked by: a rare one must match better than a common one."""
        return self.mismatch * self.convention.rarity

    @property
    def passes(self) -> bool:
        unusual = self.convention.pattern or self.convention.magnitudes or self.convention.is_cheap
        least = thresholds.LEAST_UNUSUAL_LIKENESS if unusual else thresholds.LEAST_LIKENESS
        return self.likeness >= least

    def __str__(self) -> str:
        return f"{self.convention.name} ({self.likeness:.2f})"


def matches_of(conventions: list[Convention], frame: np.ndarray) -> list[Match]:
    """Match a frame with conventions of one protocol, giving each the sign that suits it."""
    counts = (frame < conventions[0].offset).sum(), (frame > conventions[0].offset).sum()
    one_sign = max(counts) > thresholds.SAME_SIGN * sum(counts)
    conventions = [c for c in conventions if one_sign or not c.magnitudes] or conventions
    template = conventions[0].template
    values = template.levelled(np.array([c.arranged(frame) for c in conventions]))
    models = np.where([[c.magnitudes] for c in conventions], abs(template.model), template.model)
    scores, suspects = template.likeness(values, models)
    matches = []
    for convention, score, worst, agreeing in zip(
        conventions, scores, suspects, np.sign(values * models), strict=True
    ):
        sign = -1.0 if score < 0 else 1.0
        # Values that merely fall where the disk's rise are not its negative, so most signs must
        # agree too: nearly all, for magnitudes.
        agreeing = agreeing[~template.touching(worst)]
        needed = (0.8 if template.leak else 0.98) * np.nansum(np.abs(agreeing))
        needed *= convention.magnitudes
        likeness = abs(score) if sign * np.nansum(agreeing) > needed else 0.0
        matches.append(Match(replace(convention, sign=sign), float(likeness), worst))
    return matches


def _blanks_agree(convention: Convention, blanks: np.ndarray) -> bool:
    """Whether a frame's zeros and NaN are just the values on driven electrodes."""
    driven = ~convention.template.idle
    plain = convention.less is None and (convention.take >= 0).all()
    return bool(plain and driven.any() and (blanks[convention.take] == driven).all())


def _with_hardware(matches: list[Match], frame: np.ndarray, *, offset: bool) -> list[Match]:
    """Let each order of the instrument's own patterns have a leak or an offset that it shows."""
    for order in own_conventions(matches[0].convention.template):
        clear = max(match.likeness for match in matches) > thresholds.CLEAR_LIKENESS
        if order.magnitudes or (order.take < 0).any() or (order.order and clear):
            continue
        if not (found := fit_hardware(order, frame, offset=offset)):
            break
        match = matches_of([found], frame)[0]
        is_stated = "drive" not in found.template.instrument.guessed
        if found.magnitudes and not order.order and is_stated:
            # The magnitudes of opposite drive are so alike that their correlation says little.
            values, model = found.sign * found.arranged(frame), np.abs(found.template.model)
            values, model = values / typical_size(values), model / typical_size(model)
            errors = ((values - model) / np.hypot(1, model))[found.template.idle]
            closeness = 1 - 10 * float(upper_median(np.square(errors))[0])
            match = replace(match, convention=found, likeness=max(match.likeness, closeness))
        elif not found.is_cheap:
            continue
        matches = [match, *(other for other in matches if other.convention.order != order.order)]
    return matches


def rank_conventions(
    template: Template, frame: np.ndarray, *, hardware: bool = True, offset: bool = True
) -> list[Match]:
    """The usual conventions, the likeliest for this frame first.

    Args:
        hardware: Whether the meters may leak.
        offset: Whether they may add an offset too, which a single body can mimic.
    """
    blanks = (frame == 0) | np.isnan(frame)
    # Devices that skip the driven electrodes often leave blanks there, which give the order away.
    if blanks.sum() >= len(template.impedance):
        for conventions in own_conventions(template), *other_conventions(template):
            if telling := [c for c in conventions if _blanks_agree(c, blanks)]:
                matches = matches_of(telling, np.where(blanks, np.nan, frame))
                return sorted((replace(m, by_blanks=True) for m in matches), key=lambda m: m.cost)
    matches = matches_of(own_conventions(template), frame)
    assumed = matches[0].likeness
    if hardware:
        matches = _with_hardware(matches, frame, offset=offset)
    # Only magnitudes let another pattern pass for this one when it fits so well.
    doubtful = hardware and (template.model > 0).all()
    if assumed < (thresholds.CERTAIN_LIKENESS if doubtful else thresholds.CLEAR_LIKENESS):
        for conventions in other_conventions(template):
            matches += matches_of(conventions, frame)
    return sorted(matches, key=lambda match: match.cost)


def typical_frame(frames: np.ndarray) -> np.ndarray:
    """The median of three or more frames at a common scale and sign, or else the first."""
    if len(frames) < 3:
        return frames[0]
    agreeing = np.nansum(np.sign(frames) * np.sign(frames[0]), 1, keepdims=True) >= 0
    sizes = typical_size(frames) * np.where(agreeing == (agreeing.mean() >= 0.5), 1, -1)
    return upper_median((frames / sizes).T)[:, 0] * upper_median(np.abs(sizes[:, 0]))

"""Choosing the convention that a file follows, or refusing when that is not clear.

What the user has stated of the protocol is believed. Only the rest is chosen by the data.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from calderon.quality import thresholds
from calderon.quality.changes import ChangeModel
from calderon.quality.converter import clip_level
from calderon.quality.hardware import with_range_gains
from calderon.quality.likeness import Template
from calderon.quality.orders import Convention, own_conventions
from calderon.quality.ranking import Match, matches_of, rank_conventions, typical_frame
from calderon.quality.reciprocity import Reciprocity, reciprocity
from calderon.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A few frames of the data or of its reference, as the file has them.

    Attributes:
        role: "data" or "reference", for messages.
        template: That of the assumed instrument.
        clip: The size at which the converter clips, or infinity.
        matches: The usual conventions, the likeliest first.
    """

    role: str
    frames: np.ndarray
    template: Template
    clip: float
    matches: list[Match]

    @classmethod
    def of(cls, role: str, frames: np.ndarray, template: Template, **options: bool) -> "Excerpt":
        """Drop the blank frames, and rank the conventions on the others, with `options`."""
        frames = np.where(np.isfinite(frames), frames, np.nan).astype(float)
        frames = frames[(np.abs(frames) > 0).sum(1) >= thresholds.FEWEST_VALUES]
        if not len(frames):
            raise InputError(
                f"The {role} has almost no values but zero and NaN. Give measured voltages."
            )
        matches = rank_conventions(template, typical_frame(frames), **options)
        return cls(role, frames, template, clip_level(frames), matches)

    @property
    def extremes(self) -> np.ndarray:
        """The first frame, and the one that differs most from it."""
        farthest = np.nansum(np.abs(self.frames - self.frames[0]), 1).argmax()
        return self.frames[np.unique([0, farthest])]


def _are_equivalent(first: Convention, second: Convention) -> bool:
    """Whether every body gives the same file under both, as reciprocal protocols do."""
    impedance = np.random.default_rng(0).normal(size=first.template.impedance.shape)
    files = []
    for convention in first, second:
        if convention.less is not None or (convention.take < 0).any():
            return False
        values = convention.template.protocol.voltages(impedance + impedance.T)
        values = abs(values) if convention.magnitudes else convention.sign * values
        files.append(values[np.argsort(convention.take)])
    return np.allclose(files[0], files[1], atol=1e-9 * np.abs(files).max())


def _keeps_stated(match: Match) -> bool:
    """Whether a convention has the currents and the meters that the user stated, if any."""
    template = match.convention.template
    own, other = template.instrument.protocol, template.protocol
    same = {
        "drive": np.array_equal(own.distinct_currents[0], other.distinct_currents[0]),
        "measure": np.array_equal(own.distinct_meters[0], other.distinct_meters[0]),
    }
    return all(kept or part in template.instrument.guessed for part, kept in same.items())


def _fits_a_body(convention: Convention, excerpts: list[Excerpt]) -> bool:
    """Whether a body explains the last frame, or else the largest change from it."""
    template = convention.template
    frames = template.levelled(convention(np.concatenate([each.frames for each in excerpts])))
    known = np.isfinite(frames[-1]) & (frames[-1] != 0)
    if known[template.judged].sum() < thresholds.FEWEST_VALUES:
        return False
    for baseline, others in (template.model, frames[-1:]), (frames[-1], frames):
        model = ChangeModel(template, np.where(known, baseline, np.nan))
        residuals, changes = np.nan_to_num(model.unexplained(others))
        if residuals[changes.argmax()] < thresholds.MOST_LEFT_BY_A_BODY * changes.max():
            return True
    return False


def _believe(matches: list[Match], excerpts: list[Excerpt]) -> Match | None:
    """A stated protocol that no convention makes like the disk's, if it can still give an image."""
    excerpt, instrument = excerpts[-1], excerpts[-1].template.instrument
    own = [match for match in matches if match.by_blanks or not match.convention.order]
    if not own or ("drive" in instrument.guessed and not own[0].by_blanks):
        return None
    match, frame = own[0], typical_frame(excerpt.frames)
    if not match.likeness:  # Its sign means nothing then.
        sign = np.nansum(match.convention.arranged(frame) * match.convention.template.model)
        match = replace(match, convention=replace(match.convention, sign=-1.0 if sign < 0 else 1.0))
    if sum(len(each.frames) for each in excerpts) > 1 and not excerpt.template.two_electrode:
        plain = replace(own_conventions(match.convention.template)[0], take=match.convention.take)
        evened = replace(
            with_range_gains(plain, frame),
            order=match.convention.order,
            pattern=match.convention.pattern,
        )
        found = matches_of([evened], frame)[0]
        if found.passes and _fits_a_body(found.convention, excerpts):
            return found
    return match if _fits_a_body(match.convention, excerpts) else None


def _choose(matches: list[Match], excerpts: list[Excerpt], vouched: Match | None = None) -> Match:
    """The one convention that clearly fits the last excerpt.

    That of the reference, which is `vouched` for, settles a tie, and is taken if none fits.
    """
    role, instrument = excerpts[-1].role, excerpts[-1].template.instrument
    name = vouched.convention.name if vouched else None
    allowed = list(filter(_keeps_stated, matches))
    passing = [match for match in allowed if match.passes]
    if vouched:  # Data is seldom laid out otherwise than its reference.
        least = {True: thresholds.LEAST_LIKENESS, False: thresholds.LEAST_UNUSUAL_LIKENESS}
        passing = [m for m in allowed if m.likeness >= least[m.convention.name == name]]
    if not passing and vouched:
        return vouched
    if not passing:
        nearest = sorted(matches, key=lambda match: -match.likeness)[:3]
        certain = nearest[0].likeness > thresholds.CERTAIN_LIKENESS
        if not certain and (believed := _believe(allowed, excerpts)):
            return believed
        if certain or not allowed:
            raise InputError(
                f"The {role} does not follow the patterns of {instrument.name}, but it has "
                f"{nearest[0]}. State those instead, or pass --as-stated to go on all the same."
            )
        raise InputError(
            f"The {role} fits neither {instrument.name} nor another usual order or pattern; "
            f"nearest, where 1 is a match: {'; '.join(map(str, nearest))}. Check the order and the "
            "electrodes with `calderon inspect`, or pass --as-stated to go on all the same."
        )
    best = passing[0]
    if best.convention.is_assumed:
        return best
    doubted = best.convention.pattern is not None and best.likeness < thresholds.CERTAIN_LIKENESS
    rivals = [
        m
        for m in passing[1:]
        if m.cost < thresholds.TIE * best.cost
        or (doubted and m.convention.is_assumed and m.likeness > thresholds.LEAST_UNUSUAL_LIKENESS)
        if not _are_equivalent(m.convention, best.convention)
    ]
    for match in [best, *rivals]:
        if not rivals or match.convention.name == name:
            return match
    raise InputError(
        f"The {role} does not clearly follow {instrument.name}, and these fit it about as well: "
        f"{'; '.join(map(str, [best, *rivals[:3]]))}. State which in an instrument file."
    )


def _transfers(match: Match, frames: np.ndarray, suspects: np.ndarray) -> list[Reciprocity]:
    """The reciprocal pairs of each frame that has some, at the disk's scale."""
    template = match.convention.template
    values = np.where(template.touching(suspects), np.nan, match.convention(frames))
    found = (reciprocity(template, v / template.size(v)) for v in template.levelled(values))
    return list(filter(None, found))


def _asymmetry(transfers: list[Reciprocity]) -> float:
    """The reciprocity error of the frames, times that of their largest change.

    The first is clear on a thorax. The second is clear in a tank, whose gain errors it cancels.
    Each has a floor, so that neither decides alone.
    """
    error = 0.01 + np.mean([transfers[0].error, transfers[-1].error])
    changes = [later.transfer - transfers[0].transfer for later in transfers[1:]]
    change = max(changes, key=lambda change: np.nansum(change**2), default=np.zeros(1))
    # A change of a thousandth is rounding, or too faint to judge by.
    faint = np.nansum(change**2) <= 1e-6 * np.nansum(transfers[0].transfer ** 2)
    return float(error * (1 if faint else 0.1 + replace(transfers[0], transfer=change).error))


def _doubt(excerpt: Excerpt, chosen: Match) -> list[str]:
    """A note if the data disagrees with what was stated."""
    name, best = excerpt.template.instrument.name, excerpt.matches[0]
    if best.passes and not _keeps_stated(best) and chosen.mismatch > 2 * best.mismatch:
        found = f"fits {best} better than {name} ({chosen.likeness:.2f})"
    elif not (chosen.passes or excerpt.template.two_electrode):
        found = f"is unlike an empty body's on {name} ({chosen.likeness:.2f})"
    else:
        return []
    return [f"The {excerpt.role} {found}, where 1 is a match. It was imaged as stated."]


def agreed_matches(excerpts: list[Excerpt], notes: list[str]) -> list[Match]:
    """A convention for the data and one for any reference, both of the same protocol.

    The reference is the plainer body, so its pattern and hardware stand if the data allows it.
    """
    data, last = excerpts[0], _choose(excerpts[-1].matches, excerpts)
    chosen = [last] * len(excerpts)
    notes += _doubt(excerpts[-1], last)
    if last.convention.is_cheap or not last.passes:
        return chosen
    if len(excerpts) > 1:
        same = [m for m in data.matches if m.convention.pattern == last.convention.pattern]
        best, allowed = data.matches[0], max((m.likeness for m in same), default=0)
        displaced = best.likeness > thresholds.CERTAIN_LIKENESS or (best.passes and allowed < 0.75)
        displaced &= 1 - allowed + thresholds.MISMATCH_FLOOR > 1.5 * best.mismatch
        if displaced and not _fits_a_body(last.convention, excerpts):
            raise InputError(
                f"The data has {best} but the reference has {last}. "
                "Give a reference measured with the same patterns."
            )
        chosen[0] = _choose(same, [data], last)
    return _most_reciprocal(excerpts, chosen)


def _most_reciprocal(excerpts: list[Excerpt], chosen: list[Match]) -> list[Match]:
    """Tell apart conventions that agree on the disk, as meters that run backwards do."""
    alike = []
    for excerpt, best in zip(excerpts, chosen, strict=True):
        limit = thresholds.RECIPROCITY_TIE * best.mismatch + thresholds.MISMATCH_FLOOR
        rivals = [m for m in excerpt.matches if m is not best and m.mismatch < limit]
        rivals = [m for m in rivals if _keeps_stated(m) and not m.convention.is_cheap]
        alike.append([best, *rivals[:3]])
    options = [o for o in product(*alike) if o[0].convention.pattern == o[-1].convention.pattern]
    if len(options) == 1:
        return chosen
    suspects = np.concatenate([match.suspects for match in chosen])
    transfers = {
        match: _transfers(match, excerpt.extremes, suspects)
        for excerpt, matches in zip(excerpts, alike, strict=True)
        for match in matches
    }

    def cost(option: tuple[Match, ...]) -> float:
        if not all(transfers[match] for match in option):
            return 0 if option is options[0] else np.inf
        asymmetry = _asymmetry([found for match in option[::-1] for found in transfers[match]])
        if option is options[0]:
            return asymmetry
        # Among rivals, prefer common orders, and one order for the data and its reference.
        rarity = max(match.convention.rarity for match in option) ** 0.2
        mixed = option[0].convention.order != option[-1].convention.order
        return thresholds.RECIPROCITY_LEAD * rarity * (thresholds.TIE if mixed else 1) * asymmetry

    return list(min(options, key=cost))

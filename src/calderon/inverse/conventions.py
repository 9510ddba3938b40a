"""Making sure that voltages mean what their instrument says, before they become an image."""

from dataclasses import dataclass, replace

import numpy as np

from calderon.data.lazy import mapped, settled, spaced
from calderon.data.measurement import ElectrodeData
from calderon.geometry.instrument import Instrument
from calderon.inverse.health import Health, check_health, clip_level, without_dropouts
from calderon.inverse.likeness import (
    FEWEST_VALUES,
    Template,
    homogeneous_impedance,
    middle,
    typical_size,
)
from calderon.inverse.orders import Convention, other_conventions, own_conventions
from calderon.inverse.reciprocity import reciprocity
from calderon.runtime.errors import InputError

SAMPLED_FRAMES = 5

_LEAST_LIKENESS = 0.65
_FLOOR = 0.02  # Bodies differ from the disk by at least this much, so less is no better.
_PLAUSIBLE_VOLTS = 50


@dataclass(frozen=True, eq=False)
class Fit:
    """A convention, how like the disk's it makes a frame (at most 1), and the worst electrodes."""

    convention: Convention
    likeness: float
    suspects: np.ndarray

    @property
    def misfit(self) -> float:
        return 1 - self.likeness + _FLOOR

    @property
    def cost(self) -> float:
        return self.misfit * self.convention.rarity

    def __str__(self) -> str:
        return f"{self.convention.name} ({self.likeness:.2f})"


def _fits(conventions: list[Convention], frame: np.ndarray) -> list[Fit]:
    """Conventions that share a protocol, each with the sign that suits it."""
    one_sign = max((frame < 0).sum(), (frame > 0).sum()) > 0.7 * (np.abs(frame) > 0).sum()
    conventions = [c for c in conventions if one_sign or not c.magnitudes]
    template = conventions[0].template
    values = template.levelled(np.array([c.arranged(frame) for c in conventions]))
    models = np.array(
        [abs(template.model) if c.magnitudes else template.model for c in conventions]
    )
    scores, suspects = template.likeness(values, models)
    fits = []
    for convention, score, worst, own, model in zip(
        conventions, scores, suspects, values, models, strict=True
    ):
        sign = -1.0 if score < 0 else 1.0
        # Values that merely fall where the disk's rise are not its negative.
        agreeing = np.sign(own * model)[~template.touches[:, worst].any(1)]
        likeness = abs(score) if sign * np.nansum(agreeing) > 0 else 0.0
        fits.append(Fit(replace(convention, sign=sign), float(likeness), worst))
    return fits


def rank_conventions(template: Template, frame: np.ndarray) -> list[Fit]:
    """The usual conventions, the likeliest for this frame first."""
    fits = _fits(own_conventions(template), frame)
    # Only magnitudes let another pattern pass for this one when it fits so well.
    if fits[0].likeness < 0.95 or (template.model > 0).all():
        for conventions in other_conventions(template):
            fits += _fits(conventions, frame)
    return sorted(fits, key=lambda fit: fit.cost)


def typical_frame(frames: np.ndarray) -> np.ndarray:
    """The median of three or more frames at a common scale, or else the first."""
    if len(frames) < 3:
        return frames[0]
    sizes = typical_size(frames)
    return middle((frames / sizes).T)[:, 0] * middle(sizes[:, 0])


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
    return np.allclose(*files, atol=1e-9 * np.abs(files).max())


def _choose(fits: list[Fit], what: str, instrument: Instrument) -> Fit:
    passing = [fit for fit in fits if fit.likeness >= _LEAST_LIKENESS]
    if not passing:
        nearest = sorted(fits, key=lambda fit: -fit.likeness)[:3]
        raise InputError(
            f"The {what} fits neither {instrument.name} nor another usual order or pattern; "
            f"nearest, where 1 is a match: {'; '.join(map(str, nearest))}. Check for dead "
            "electrodes with `calderon inspect`, or state the patterns in an instrument file."
        )
    best = passing[0]
    if not best.convention.is_assumed:
        rivals = [
            fit
            for fit in passing[1:]
            if fit.cost < 1.2 * best.cost and not _are_equivalent(fit.convention, best.convention)
        ]
        if rivals:
            raise InputError(
                f"The {what} does not follow {instrument.name}, and these fit it equally well: "
                f"{'; '.join(map(str, [best, *rivals[:3]]))}. State which in an instrument file."
            )
    return best


def _without(fit: Fit, frames: np.ndarray) -> np.ndarray:
    """Frames in the protocol's order, without the electrodes that may be dead."""
    template = fit.convention.template
    values = np.where(template.touches[:, fit.suspects].any(1), np.nan, fit.convention(frames))
    return template.levelled(values)


def _size(template: Template, frame: np.ndarray) -> float:
    """The frame over the disk's, on the values that are most about the rim and least the body."""
    sizes = np.where(template.idle & np.isfinite(frame), np.abs(template.model), np.nan)
    least = np.nanquantile(sizes, 0.85 if template.protocol.paired else 0.3)
    return float(np.median(frame[sizes >= least] / template.model[sizes >= least]))


def _by_reciprocity(fits: list[Fit], best: Fit, frames: np.ndarray) -> Fit:
    """Tell apart conventions that agree on the disk, by what differs between frames.

    Meters that run backwards, for one, give the disk's frame exactly.
    """

    def error(fit: Fit) -> float:
        template, values = fit.convention.template, _without(fit, frames)
        if len(values) > 1:
            values = values / [[abs(_size(template, frame))] for frame in values]
            changes = (
                values[1:] * np.sign(np.nansum(values[1:] * values[0], 1))[:, None] - values[0]
            )
            change = changes[np.nansum(np.square(changes), 1).argmax()]
            # A change of a thousandth is rounding, or too faint to judge by.
            if np.nansum(change**2) < 1e-6 * np.nansum(values[0] ** 2):
                return np.nan
            values = change[None]
        found = reciprocity(template, values[0])
        return found.error + (0.1 if len(frames) > 1 else 0.01) if found else np.nan

    alike = [fit for fit in fits if fit is not best and fit.misfit < 1.3 * best.misfit + _FLOOR]
    if not alike or not (own := error(best)) > 0:
        return best
    errors = {fit: error(fit) for fit in alike[:8]}
    least = min((found for found in errors.values() if found > 0), default=own)
    return next((fit for fit in errors if errors[fit] <= 1.2 * least < 0.5 * own), best)


def _scales(
    template: Template, frame: np.ndarray, reference: np.ndarray
) -> tuple[float, float, list[str]]:
    """What to multiply the frames and the reference by, to have them in one unit."""
    ratio = _size(template, frame) / _size(template, reference)
    if 1 / 1.6 < ratio < 1.6:
        return 1, 1, []
    if 1 / 3 < ratio < 3:
        return 1, 1, [
            f"The voltages are {ratio:.2g} times the reference's throughout: unless the whole "
            "body changed, the gain or the current did."
        ]  # fmt: skip
    power = 10.0 ** np.round(np.log10(ratio)) if ratio > 0 else np.nan
    if not 1 / 1.6 < ratio / power < 1.6:
        raise InputError(
            f"The voltages are {ratio:.3g} times the reference's. "
            "Give both in one unit, measured with the same gain and current."
        )
    # The one whose values are nearer a tenth of a volt is taken to be in volts.
    sizes = typical_size(np.array([frame, reference]))[:, 0]
    if np.abs(np.log(sizes / 0.1)).argmin():
        return 1 / power, 1, [f"The data was divided by {power:g} to match the reference's unit."]
    return 1, power, [f"The reference was multiplied by {power:g} to match the data's unit."]


@dataclass(frozen=True, kw_only=True, eq=False)
class _Source:
    """The data or the reference: a few of its frames, and what they show."""

    what: str
    frames: np.ndarray
    clip: float
    fits: list[Fit]

    @classmethod
    def judge(cls, what: str, frames: np.ndarray, template: Template) -> "_Source":
        frames = np.where(np.isfinite(frames), frames, np.nan).astype(float)
        frames = frames[(np.abs(frames) > 0).sum(1) >= 2 * FEWEST_VALUES]
        if not len(frames):
            raise InputError(
                f"The {what} has almost no values but zero and NaN. Give measured voltages."
            )
        fits = rank_conventions(template, typical_frame(frames))
        return cls(what=what, frames=frames, clip=clip_level(frames), fits=fits)

    def unclipped(self, frames: np.ndarray) -> np.ndarray:
        return np.where(np.abs(frames) < self.clip, frames, np.nan)


def _agreed_fits(sources: list[_Source], instrument: Instrument) -> list[Fit]:
    chosen = [_choose(source.fits, source.what, instrument) for source in sources]
    first, last = chosen[0].convention, chosen[-1].convention
    if first.pattern != last.pattern:
        # The reference is the plainer body, so its verdict stands if the data allows it.
        same = [fit for fit in sources[0].fits if fit.convention.pattern == last.pattern]
        if not same or same[0].misfit > min(1.5 * chosen[0].misfit, 1 - _LEAST_LIKENESS):
            raise InputError(
                f"The data has {chosen[0]} but the reference has {chosen[-1]}. "
                "Give a reference measured with the same patterns."
            )
        chosen[0], first = same[0], same[0].convention
    if (first.order, first.magnitudes) != (last.order, last.magnitudes):
        return chosen
    frames = np.concatenate([source.frames for source in sources[::-1]])
    fit = replace(chosen[0], suspects=np.concatenate([fit.suspects for fit in chosen]))
    better = _by_reciprocity([f for f in sources[0].fits if f is not chosen[0]], fit, frames)
    if better is fit:
        return chosen
    signs = [better.convention.sign * fit.convention.sign * first.sign for fit in chosen]
    return [replace(better, convention=replace(better.convention, sign=sign)) for sign in signs]


def _check_frames(source: _Source, fit: Fit) -> None:
    """Refuse frames that share an offset, or that disagree with each other."""
    template = fit.convention.template
    values = _without(fit, source.frames)
    idle = np.where(template.idle, values, np.nan)
    spreads = [
        np.nanstd(np.arcsinh(side / typical_size(side)))
        for side in (idle[0], np.where(np.isfinite(idle[0]), template.model, np.nan))
    ]
    if spreads[0] < 0.15 * spreads[1]:
        raise InputError(
            f"The values of the {source.what} are nearly all alike, as if they shared an offset. "
            "Subtract the converter's zero level."
        )
    if len(values) > 1:
        scores = template.likeness(template.levelled(fit.convention(source.frames)), template.model)
        if 3 * (odd := (scores[0] < _LEAST_LIKENESS - 0.2).sum()) > len(values):
            raise InputError(
                f"{odd} of {len(values)} sampled frames do not have the order and sign of the "
                "others. Save each protocol in a file of its own."
            )


def _health_notes(health: Health) -> list[str]:
    notes = []
    if health.dead:
        numbers = ", ".join(str(electrode + 1) for electrode in health.dead)
        notes.append(f"Dead or disconnected, and left out: electrode {numbers}.")
    if health.stuck.any():
        notes.append(f"{health.stuck.sum()} values of stuck channels were left out.")
    if health.driven:
        notes.append("The values on driven electrodes are not usable, and were left out.")
    return notes


@dataclass(frozen=True, kw_only=True, eq=False)
class Verdict:
    """Data that matches its instrument, and the findings that made it so."""

    data: ElectrodeData
    fit: Fit
    health: Health
    clipped: int


def examine(data: ElectrodeData) -> Verdict:
    """`verify`, with its findings."""
    instrument = data.instrument
    assumed = Template(instrument.protocol, homogeneous_impedance(instrument.electrodes))
    sources = [_Source.judge("data", spaced(data.voltages, SAMPLED_FRAMES), assumed)]
    if data.reference is not None:
        sources.append(_Source.judge("reference", data.reference[None], assumed))
    fits = _agreed_fits(sources, instrument)
    template, notes, samples, clipped = fits[0].convention.template, [], [], 0
    for source, fit in zip(sources, fits, strict=True):
        _check_frames(source, fit)
        if not fit.convention.is_assumed:
            notes.append(
                f"The {source.what} does not follow {instrument.name}; it was read as having "
                f"{fit.convention.name}."
            )
        if count := int((np.abs(source.frames) >= source.clip).sum(1).max()):
            notes.append(
                f"The {source.what} clips at {source.clip:.4g}; such values were left out."
            )
        clipped = max(clipped, count)
        samples.append(fit.convention(source.frames))

    health = check_health(template, np.concatenate(samples))
    if 4 * len(health.dead) > instrument.electrodes.count:
        raise InputError(
            f"Electrodes {', '.join(str(dead + 1) for dead in health.dead)} look dead, which "
            "leaves too few. Check their contacts, and that the instrument is the right one."
        )
    notes += _health_notes(health)
    typical = [
        template.levelled(np.where(health.masked, np.nan, typical_frame(s))) for s in samples
    ]
    scales = [1.0]
    if len(sources) > 1:
        *scales, more = _scales(template, *typical)
        notes += more
    if (
        instrument.calibrated
        and (volts := scales[0] * typical_size(typical[0])[0]) > _PLAUSIBLE_VOLTS
    ):
        instrument = replace(instrument, calibrated=False)
        notes.append(f"Values of about {volts:.3g} are not volts, so conductivity has no unit.")

    protocol, kept = template.protocol, ~health.masked
    if protocol.single_ended:
        for source, fit in zip(sources, fits, strict=True):
            kept &= np.isfinite(fit.convention(source.unclipped(source.frames))).all(0)
        protocol = protocol if kept.all() else protocol.against_mean(kept)

    def mend(frames: np.ndarray, which: int) -> np.ndarray:
        values = scales[which] * fits[which].convention(sources[which].unclipped(frames))
        values = np.where(kept, values, np.nan)
        return (
            protocol.centred(values)
            if protocol.single_ended
            else without_dropouts(template, values)
        )

    for which, source in enumerate(sources):
        before = fits[which].convention(source.unclipped(source.frames))
        lost = np.isnan(mend(source.frames, which)) & np.isfinite(before) & kept
        if count := lost.sum(1).max():
            notes.append(f"{count} zero or wild value(s) of the {source.what} were left out.")
    if pattern := fits[0].convention.pattern:
        instrument = replace(instrument, name=f"{instrument.name} with {pattern}")
    if protocol is not instrument.protocol:
        instrument = replace(instrument, protocol=protocol)
    mended = replace(
        data,
        instrument=instrument,
        voltages=settled(mapped(data.voltages, lambda frames: mend(frames, 0))),
        reference=None if data.reference is None else mend(data.reference, 1),
        notes=(*data.notes, *notes),
    )
    return Verdict(data=mended, fit=fits[0], health=health, clipped=clipped)


def verify(data: ElectrodeData) -> ElectrodeData:
    """The data in the order, sign and scale of its instrument, with NaN for faulty values.

    It is judged on the reference and a few frames. Whatever is changed adds a sentence to
    `notes`, and another pattern than assumed changes the instrument's protocol.

    Raises:
        InputError: If no usual convention fits, or several do. The message names them.
    """
    return examine(data).data

"""Making sure that voltages mean what their instrument says, before they become an image."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from calderon.data.lazy import mapped, settled, spaced
from calderon.data.measurement import ElectrodeData
from calderon.geometry.instrument import Instrument
from calderon.inverse.health import Health, check_health, clip_level, without_dropouts
from calderon.inverse.likeness import (
    FEWEST_VALUES,
    Template,
    middle,
    typical_size,
)
from calderon.inverse.orders import Convention, other_conventions, own_conventions
from calderon.inverse.reciprocity import Reciprocity, reciprocity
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

    @property
    def passes(self) -> bool:
        """Among hundreds of unusual conventions, one fits loosely by chance."""
        unusual = self.convention.pattern or self.convention.magnitudes
        return self.likeness >= (0.8 if unusual else _LEAST_LIKENESS)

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
        # Values that merely fall where the disk's rise are not its negative, and magnitudes
        # have one sign.
        agreeing = np.sign(own * model)[~template.touches[:, worst].any(1)]
        needed = 0.98 * np.nansum(np.abs(agreeing)) * convention.magnitudes
        likeness = abs(score) if sign * np.nansum(agreeing) > needed else 0.0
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


def measured(frames: np.ndarray, what: str) -> np.ndarray:
    """The frames that are not blank, with NaN for all that is not finite."""
    frames = np.where(np.isfinite(frames), frames, np.nan).astype(float)
    frames = frames[(np.abs(frames) > 0).sum(1) >= FEWEST_VALUES]
    if not len(frames):
        raise InputError(
            f"The {what} has almost no values but zero and NaN. Give measured voltages."
        )
    return frames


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
    return np.allclose(files[0], files[1], atol=1e-9 * np.abs(files).max())


def _choose(fits: list[Fit], what: str, instrument: Instrument, like: Fit | None = None) -> Fit:
    """The one convention that clearly fits. That of the reference, `like`, settles a tie."""
    vouched = like.convention.name if like else None
    passing = [
        fit
        for fit in fits
        if fit.passes or (fit.convention.name == vouched and fit.likeness >= _LEAST_LIKENESS)
    ]
    if not passing:
        nearest = sorted(fits, key=lambda fit: -fit.likeness)[:3]
        raise InputError(
            f"The {what} fits neither {instrument.name} nor another usual order or pattern; "
            f"nearest, where 1 is a match: {'; '.join(map(str, nearest))}. Check for dead "
            "electrodes with `calderon inspect`, or state the patterns in an instrument file."
        )
    best = passing[0]
    if best.convention.is_assumed:
        return best
    # A large body can make one skip look like the next, so the instrument is not lightly overruled.
    doubted = best.convention.pattern is not None and best.likeness < 0.98
    rivals = [
        fit
        for fit in passing[1:]
        if fit.cost < 1.2 * best.cost
        or (doubted and fit.convention.is_assumed and fit.likeness > 0.8)
        if not _are_equivalent(fit.convention, best.convention)
    ]
    for fit in [best, *rivals]:
        if not rivals or fit.convention.name == vouched:
            return fit
    raise InputError(
        f"The {what} does not clearly follow {instrument.name}, and these fit it about as well: "
        f"{'; '.join(map(str, [best, *rivals[:3]]))}. State which in an instrument file."
    )


def _without(fit: Fit, frames: np.ndarray) -> np.ndarray:
    """Frames in the protocol's order, without the electrodes that may be dead."""
    template = fit.convention.template
    values = np.where(template.touches[:, fit.suspects].any(1), np.nan, fit.convention(frames))
    return template.levelled(values)


def _transfers(fit: Fit, frames: np.ndarray, suspects: np.ndarray) -> list[Reciprocity]:
    """Of frames at the disk's scale; fewer if the protocol or a frame has no reciprocal pairs."""
    template = fit.convention.template
    values = _without(replace(fit, suspects=suspects), frames)
    return list(filter(None, (reciprocity(template, v / template.size(v)) for v in values)))


def _asymmetry(transfers: list[Reciprocity]) -> float:
    """Grows with the reciprocity error of the frames, and of their largest change.

    The first is clear on a thorax. The second is clear in a tank, whose gain errors it cancels.
    """
    error = 0.01 + np.mean([transfers[0].error, transfers[-1].error])
    changes = [later.transfer - transfers[0].transfer for later in transfers[1:]]
    change = max(changes, key=lambda change: np.nansum(change**2), default=np.zeros(1))
    # A change of a thousandth is rounding, or too faint to judge by.
    faint = np.nansum(change**2) <= 1e-6 * np.nansum(transfers[0].transfer ** 2)
    return float(error * (1 if faint else 0.1 + replace(transfers[0], transfer=change).error))


def _scales(
    template: Template, frame: np.ndarray, reference: np.ndarray
) -> tuple[float, float, list[str]]:
    """What to multiply the frames and the reference by, to have them in one unit."""
    ratio = template.size(frame) / template.size(reference)
    # A gain changes all values alike. A body that changes them as much changes their shape too.
    floor = 0.2 * typical_size(reference)[0]
    changes = np.log((np.abs(frame) + floor * ratio) / (np.abs(reference) + floor))
    changes = changes[template.idle & np.isfinite(changes)]
    reshaping = np.ptp(np.quantile(changes, [0.25, 0.75])) if len(changes) else 0
    if abs(np.log(ratio)) < max(np.log(1.6), 2 * reshaping):
        return 1, 1, []
    if 1 / 3 < ratio < 3:
        doubt = "unless most of the body changed, the gain or the current did"
        return 1, 1, [f"The voltages are {ratio:.2g} times the reference's: {doubt}."]
    power = float(10 ** np.round(np.log10(ratio)))
    if not (1 / 1.6 < ratio / power < 1.6 and abs(np.log(ratio)) > 4 * reshaping):
        amount = f"{ratio:.3g} times" if ratio > 0 else "out of all proportion to"
        raise InputError(
            f"The voltages are {amount} the reference's. "
            "Give both in one unit, measured with the same gain and current."
        )
    # The one whose values are nearer a tenth of a volt is taken to be in volts.
    sizes = typical_size(np.array([frame, reference]))[:, 0]
    if np.abs(np.log(sizes / 0.1)).argmin():
        return 1 / power, 1, [f"The data was multiplied by {1 / power:g} to match the reference."]
    return 1, power, [f"The reference was multiplied by {power:g} to match the data."]


@dataclass(frozen=True, kw_only=True, eq=False)
class _Source:
    """The data or the reference: a few of its frames, and what they show."""

    what: str
    frames: np.ndarray
    clip: float
    fits: list[Fit]

    @classmethod
    def judge(cls, what: str, frames: np.ndarray, template: Template) -> "_Source":
        frames = measured(frames, what)
        fits = rank_conventions(template, typical_frame(frames))
        return cls(what=what, frames=frames, clip=clip_level(frames), fits=fits)

    @property
    def extremes(self) -> np.ndarray:
        """The first frame, and the one that differs most from it."""
        farthest = np.nansum(np.abs(self.frames - self.frames[0]), 1).argmax()
        return self.frames[np.unique([0, farthest])]

    def unclipped(self, frames: np.ndarray) -> np.ndarray:
        return np.where(np.abs(frames) < self.clip, frames, np.nan)


def _agreed_fits(sources: list[_Source], instrument: Instrument) -> list[Fit]:
    """The reference is the plainer body, so its pattern stands if the data allows it."""
    data, last = sources[0], _choose(sources[-1].fits, sources[-1].what, instrument)
    chosen = [last]
    if len(sources) > 1:
        same = [fit for fit in data.fits if fit.convention.pattern == last.convention.pattern]
        best, allowed = data.fits[0], max((fit.likeness for fit in same), default=0)
        displaced = best.passes and (best.likeness > 0.98 or allowed < 0.75)
        if displaced and 1 - allowed + _FLOOR > 1.5 * best.misfit:
            raise InputError(
                f"The data has {best} but the reference has {last}. "
                "Give a reference measured with the same patterns."
            )
        chosen.insert(0, _choose(same, data.what, instrument, last))
    return _most_reciprocal(sources, chosen)


def _most_reciprocal(sources: list[_Source], chosen: list[Fit]) -> list[Fit]:
    """Tell apart conventions that agree on the disk, as meters that run backwards do."""
    alike = [
        [
            best,
            *[f for f in source.fits if f is not best and f.misfit < 1.3 * best.misfit + _FLOOR][
                :3
            ],
        ]
        for source, best in zip(sources, chosen, strict=True)
    ]
    options = [
        fits
        for fits in product(*alike)
        if fits[0].convention.pattern == fits[-1].convention.pattern
    ]
    if len(options) == 1:
        return chosen
    suspects = np.concatenate([fit.suspects for fit in chosen])
    transfers = {
        fit: _transfers(fit, source.extremes, suspects)
        for source, fits in zip(sources, alike, strict=True)
        for fit in fits
    }

    def cost(fits: tuple[Fit, ...]) -> float:
        if not all(transfers[fit] for fit in fits):
            return 0 if fits is options[0] else np.inf
        rarity = max(fit.convention.rarity for fit in fits)
        mixed = fits[0].convention.order != fits[-1].convention.order
        doubt = 1 if fits is options[0] else 2.5 * rarity**0.2 * 1.2**mixed
        return doubt * _asymmetry([found for fit in fits[::-1] for found in transfers[fit]])

    return list(min(options, key=cost))


def _check_direction(template: Template, frame: np.ndarray, reference: np.ndarray) -> None:
    """A frame read from its end is its mirror image, which only its reference can give away."""
    if not np.allclose(template.model[::-1], template.model):
        return
    frame, reference = frame / template.size(frame), reference / template.size(reference)
    forwards, backwards = (middle(np.abs(frame - side))[0] for side in (reference, reference[::-1]))
    if forwards > 3 * backwards + 0.01 * typical_size(reference)[0]:
        raise InputError(
            "The data is the mirror image of its reference: one of them lists its values from "
            "last to first. Save both in the same order."
        )


def _check_offset(template: Template, frames: list[np.ndarray]) -> None:
    """An offset leaves the correlation as it was, but flattens every frame."""
    idle = np.where(template.idle, [template.model, *frames], np.nan)
    expected, *spreads = np.nanstd(np.arcsinh(idle / typical_size(idle)), axis=1)
    # A large central insulator flattens a frame too, but barely raises its largest values.
    flat = np.array(spreads) < 0.15 * expected
    sizes = np.array([template.size(frame) for frame in frames])
    if flat.all() or (flat & (sizes > 2.5 * sizes.min())).any():
        raise InputError(
            "The values are nearly all alike, as if they shared an offset. Subtract the "
            "converter's zero level; if an insulator fills the body, give a reference."
        )


def _check_frames(source: _Source, fit: Fit) -> None:
    """Refuse frames that disagree with each other."""
    template, values = fit.convention.template, fit.convention(source.frames)
    if len(values) > 1:
        scores = template.likeness(template.levelled(values), template.model)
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


def examine(data: ElectrodeData) -> Verdict:
    """`verify`, with its findings."""
    instrument = data.instrument
    assumed = Template.of(instrument)
    sources = [_Source.judge("data", spaced(data.voltages, SAMPLED_FRAMES), assumed)]
    if data.reference is not None:
        sources.append(_Source.judge("reference", data.reference[None], assumed))
    fits = _agreed_fits(sources, instrument)
    template, notes, samples = fits[0].convention.template, [], []
    for source, fit in zip(sources, fits, strict=True):
        _check_frames(source, fit)
        if not fit.convention.is_assumed:
            notes.append(
                f"The {source.what} does not follow {instrument.name}; it was read as having "
                f"{fit.convention.name}."
            )
            if "backwards" in fit.convention.name:
                notes.append("If the drives run backwards instead, the image is mirrored.")
        if np.isfinite(source.clip):
            notes.append(
                f"The {source.what} clips at {source.clip:.4g}; such values were left out."
            )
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
    _check_offset(template, typical)
    scales = [1.0]
    if len(sources) > 1:
        _check_direction(template, *typical)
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
    return Verdict(data=mended, fit=fits[0], health=health)


def verify(data: ElectrodeData) -> ElectrodeData:
    """The data in the order, sign and scale of its instrument, with NaN for faulty values.

    It is judged on the reference and a few frames. Whatever is changed adds a sentence to
    `notes`, and another pattern than assumed changes the instrument's protocol.

    Raises:
        InputError: If no usual convention fits, or several do. The message names them.
    """
    return examine(data).data

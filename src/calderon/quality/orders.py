"""The usual ways in which devices lay out the values of a protocol."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from calderon.geometry.instrument import Protocol
from calderon.geometry.protocols import usual_protocols
from calderon.quality.likeness import Template, upper_median
from calderon.quality.thresholds import (
    AGAINST_STATED,
    COMMON,
    RARE,
    TRANSPOSED,
    UNCOMMON,
    UNSURE_LEAKING_SIGN,
    UNSURE_SIGN,
)

_OWN = "the instrument's own order"


@dataclass(frozen=True, kw_only=True, eq=False)
class Convention:
    """One way to turn a file's frame into the values of a protocol.

    Attributes:
        template: The protocol that the values then follow.
        pattern: Its name, or None if it is the instrument's own.
        order: How the file departs from its order, or None.
        take: The place in the file of each value; -1 if it has none.
        less: The place of a potential to take away from it.
        magnitudes: Whether the file has lost the signs.
        sign: Of the file's values.
        offset: What the device adds to each value.
        gains: What it multiplies each of the protocol's values by, if these differ widely.
        rarity: How many times better than the instrument's own convention it has to fit.
    """

    template: Template
    pattern: str | None
    order: str | None
    take: np.ndarray
    less: np.ndarray | None = None
    magnitudes: bool = False
    sign: float = 1.0
    offset: float = 0.0
    gains: np.ndarray | None = None
    rarity: float = 1.0

    @property
    def name(self) -> str:
        leak = self.template.leak
        parts = (
            self.pattern,
            self.order,
            "magnitudes only" * self.magnitudes,
            "the opposite sign" * (self.sign < 0),
            f"a common-mode leak of {abs(leak.share):.2f}" if leak else None,
            f"an offset of {self.offset:.3g}" * bool(self.offset),
            "a gain for each distance from the drive" * (self.gains is not None),
        )
        return ", ".join(filter(None, parts)) or _OWN

    @property
    def is_cheap(self) -> bool:
        """Whether it allows for a leak, an offset or gains, which were fitted to one frame."""
        return bool(self.template.leak or self.offset or self.gains is not None)

    @property
    def is_assumed(self) -> bool:
        return self.name == _OWN

    def arranged(self, frames: np.ndarray) -> np.ndarray:
        """The file's values in the protocol's order, without the offset and the gains."""
        values = np.take(frames, self.take, -1) - np.where(self.take < 0, np.nan, self.offset)
        if self.less is not None:
            values -= frames[..., self.less]
        return values if self.gains is None else values / self.gains

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """The protocol's values. Lost signs are the disk's, where no body would flip them."""
        values = self.sign * self.arranged(frames)
        return values * _sure_signs(self.template) if self.magnitudes else values


@lru_cache(4)
def _sure_signs(template: Template) -> np.ndarray:
    """The disk's signs, but NaN on the small values of a drive that has both."""
    model, drives = template.model, template.protocol.drives
    signs, least = np.sign(model), UNSURE_LEAKING_SIGN if template.leak else UNSURE_SIGN
    for drive in range(drives.max() + 1):
        own = np.flatnonzero((drives == drive) & template.idle)
        if len(set(signs[own])) > 1:
            signs[own[np.abs(model[own]) < least * upper_median(np.abs(model[own]))]] = np.nan
    return signs


def _sequences(protocol: Protocol) -> Iterator[tuple[str, np.ndarray, float]]:
    """For each usual order: its name, the protocol's value at each place, and its rarity."""
    count, drives = protocol.currents.shape[1], protocol.drives
    first, last = protocol.probes.argmax(1), count - 1 - protocol.probes[:, ::-1].argmax(1)
    place = np.where(2 * (last - first) > count, last, first)
    # A pair across half the ring has no first electrode but the one that it is measured from.
    across = protocol.paired & (2 * (last - first) == count)
    place = np.where(across, protocol.meters.argmin(1), place)
    keys = {"fixed order": (place, COMMON)}
    if protocol.paired:
        source, sink = protocol.currents.argmax(1), protocol.currents.argmin(1)
        keys["rotating order"] = (place - source) % count, COMMON
        keys["rotating order from the sink"] = (place - sink) % count, UNCOMMON
        keys["rotating order from the first idle pair"] = (place - sink - 1) % count, UNCOMMON
        keys["rotating order, backwards"] = (source - place) % count, RARE
    for name, (key, rarity) in keys.items():
        sequence = np.lexsort((key, drives))
        yield name, sequence, rarity
        if len(set(np.bincount(drives))) == 1:
            by_meter = sequence.reshape(drives.max() + 1, -1).T.ravel()
            yield f"{name}, transposed", by_meter, TRANSPOSED * rarity
    yield "one meter after another", np.lexsort((drives, place)), UNCOMMON


def _reorderings(template: Template, pattern: str | None) -> list[Convention]:
    """One protocol in its own order and in each other usual one, with and without signs."""
    each, base = np.arange(template.protocol.size), UNCOMMON if pattern else 1.0
    own = Convention(template=template, pattern=pattern, order=None, take=each, rarity=base)
    found = {each.tobytes(): own}
    for order, sequence, rarity in _sequences(template.protocol):
        take = np.argsort(sequence)
        rarity = rarity * base / COMMON if pattern else rarity
        found.setdefault(take.tobytes(), replace(own, order=order, take=take, rarity=rarity))
    conventions = list(found.values())
    signs = np.sign(template.model)
    if (signs != signs[0]).any():
        conventions += [replace(c, magnitudes=True, rarity=COMMON * c.rarity) for c in conventions]
    if pattern is None:
        for way, shift in ("earlier", -1), ("later", 1):
            order = f"every value saved one place {way}"
            take = np.where(each + shift < len(each), each + shift, -1)
            conventions.append(replace(own, order=order, take=take, rarity=RARE))
    return conventions


def _potentials(own: Template, current: float) -> Iterator[list[Convention]]:
    """For each skip, files of potentials against ground, read as differences of idle pairs."""
    count = len(own.impedance)
    for skip in range(count // 2):
        span = skip * (np.gcd(skip + 1, count) == 1)
        protocol = Protocol.pairs(count, drive_skip=skip, measure_skip=span, current=current)
        drive, plus, minus = protocol.drives, protocol.meters.argmax(1), protocol.meters.argmin(1)
        places = {
            "fixed order": (drive * count + [plus, minus], UNCOMMON),
            "rotating order": (drive * count + ([plus, minus] - drive) % count, UNCOMMON),
            "fixed order, transposed": (drive + count * np.array([plus, minus]), RARE),
        }
        template = replace(own, protocol=protocol)
        pattern = f"{f'skip-{skip}' if skip else 'adjacent'} drive and single-ended potentials"
        yield [
            Convention(
                template=template, pattern=pattern, order=order, take=take, less=less, rarity=rarity
            )
            for order, ((take, less), rarity) in places.items()
        ]


@lru_cache(1)  # The data and its reference are judged in turn.
def own_conventions(template: Template) -> list[Convention]:
    """The instrument's protocol in each usual order; the first is as assumed."""
    conventions = _reorderings(template, None)
    if template.two_electrode:  # Its values are mostly the contacts', which fit any order.
        return conventions[:1]
    if "order" in template.instrument.guessed:
        return conventions
    return [replace(c, rarity=AGAINST_STATED * c.rarity) if c.order else c for c in conventions]


@lru_cache(1)
def other_conventions(template: Template) -> list[list[Convention]]:
    """For each other usual protocol with as many values, its conventions."""
    own = template.protocol
    count, current = own.currents.shape[1], float(own.currents.max())
    found = []
    if template.two_electrode:
        return []
    for pattern, protocol in usual_protocols(count, own.size, current):
        if not np.allclose([protocol.currents, protocol.meters], [own.currents, own.meters]):
            found.append(_reorderings(replace(template, protocol=protocol), pattern))
    if own.size == count * count:
        found += _potentials(template, current)
    return found

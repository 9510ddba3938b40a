"""Random ways in which an instrument is built, used and partly broken, to train on."""

from dataclasses import dataclass

import numpy as np

from calderon.forward.ring import UNSEEN_CONTACT, Ring
from calderon.geometry.instrument import Electrodes, Instrument, Protocol, dipoles
from calderon.inverse.channels import CONTACT_RANGE
from calderon.inverse.conformal import on_disk
from calderon.inverse.learned.rings import Rings
from calderon.quality.values import is_redundant
from calderon.runtime.chance import log_uniform, log_uniforms


@dataclass(frozen=True, kw_only=True, eq=False)
class Setup:
    """An instrument as it is believed to be, and as it is.

    Attributes:
        live: Which values are measured.
        leak: How a common-mode voltage shows in each value, where calibration would find it.
        absolute: Whether frames come without a reference.
        distortion: How far the reference body is from a homogeneous disk; see `Channels`.
        is_chest: Whether the body is also neither round nor still.
    """

    believed: Ring
    actual: Ring
    live: np.ndarray
    leak: np.ndarray | None
    absolute: bool
    distortion: float
    is_chest: bool


def any_protocol(rng: np.random.Generator, count: int) -> Protocol:
    kind, each = rng.choice(4, p=[0.35, 0.2, 0.2, 0.25]), np.arange(count)
    if kind == 0:
        return Protocol.pairs(count, driven=rng.random() < 0.2)
    if kind == 1:
        skip = int(rng.integers(1, min(5, count // 2)) if rng.random() < 0.8 else count // 2 - 1)
        alike = rng.random() < 0.5 and 2 * skip + 2 < count
        return Protocol.pairs(count, drive_skip=skip, measure_skip=skip * alike)
    if kind == 2:
        steps = range(1, min(int(rng.integers(3, 6)), count // 2) + 1)
        drives = np.concatenate([dipoles(count, each, each + step) for step in steps])
        return Protocol.crossing(drives, drives[:count])
    return Protocol.trigonometric(2 * np.pi * each / count)


def _any_ring(rng: np.random.Generator, rings: Rings) -> tuple[Electrodes, Protocol]:
    least, most = rings.counts
    count = most if rng.random() < 0.75 else int(rng.integers(least, most + 1))
    width, first = rng.uniform(0.08, 0.9) * 2 * np.pi / count, rng.uniform(0, 2 * np.pi)
    return Electrodes.ring(count, width, first=first), any_protocol(rng, count)


def live_values(rng: np.random.Generator, protocol: Protocol, whole_share: float) -> np.ndarray:
    count, live = protocol.currents.shape[1], np.ones(protocol.size, bool)
    if rng.random() < 0.1 and protocol.on_driven.mean() < 0.5:
        live &= ~protocol.on_driven
    kind = -1 if rng.random() < whole_share else rng.choice(3, p=[0.8, 0.13, 0.07])
    if kind == 0:
        arc = rng.integers(count) + np.arange(rng.integers(1, int(0.42 * count) + 1))
        dead = arc % count
    elif kind == 1:
        dead = rng.integers(count, size=rng.integers(1, 4))
    else:
        return live & (rng.random(protocol.size) > (kind == 2) * rng.uniform(0, 0.5))
    if protocol.on_driven.all():  # Every pattern drives them, so only their voltages are lost.
        return live & ~protocol.probes[:, dead].any(1)
    return live & ~protocol.touching(dead)


def misplaced(rng: np.random.Generator, electrodes: Electrodes, scale: float = 1) -> Electrodes:
    """The electrodes a little off their places and sizes, but still apart."""
    centres, widths, count = electrodes.centres, electrodes.widths, electrodes.count
    room = 0.3 * electrodes.gaps.min()
    shifts = rng.normal(0, scale * log_uniform(rng, 0.001, 0.01), count).clip(-room, room)
    errors = rng.normal(0, 1) + rng.normal(0, 0.4, count)
    growth = (widths * (errors * log_uniform(rng, 0.005, 0.1)).clip(-0.5, 0.5)).clip(-room, room)
    return Electrodes(centres=centres + shifts, widths=widths + growth)


def _mismapped(rng: np.random.Generator, electrodes: Electrodes) -> Electrodes:
    """A body's electrodes on the disk, if they have slipped and its outline is wrong.

    A wrong outline moves them too, but smoothly.
    """
    centres, widths = electrodes.centres, electrodes.widths
    orders = np.arange(2, 6)
    waves = rng.normal(0, log_uniform(rng, 0.004, 0.05), (4, 2)) @ [1, 1j] * 2 / orders
    terms = waves * np.exp(1j * np.outer(centres, orders))
    gaps = electrodes.gaps
    room = 0.25 * np.minimum(gaps, widths)
    slips = rng.normal(0, log_uniform(rng, 0.01, 0.13), len(centres)) * (gaps + widths)
    return Electrodes(
        centres=centres + (terms.real.sum(1) + slips).clip(-0.35 * gaps, 0.35 * gaps),
        widths=widths - (terms.imag @ orders * widths).clip(-room, room),
    )


def _body_setup(
    rng: np.random.Generator, electrodes: Electrodes, protocol: Protocol, smooth: bool
) -> Setup:
    """Of a body mapped onto the disk. A reference shows where its electrodes really are."""
    absolute, mapped = rng.random() < 0.5, _mismapped(rng, electrodes)
    live, (meters, meter) = live_values(rng, protocol, whole_share=0.8), protocol.distinct_meters
    contact, found = _contacts(rng, electrodes.count)
    is_chest = not absolute and rng.random() < (0.85 if smooth else 0.08)
    distorted = not absolute and rng.random() < 0.25
    return Setup(
        believed=Ring(
            electrodes if absolute else mapped,
            protocol,
            found if protocol.on_driven[live].any() else UNSEEN_CONTACT,
        ),
        actual=Ring(misplaced(rng, mapped), protocol, contact),
        live=live,
        leak=rng.standard_t(2, len(meters))[meter] if is_redundant(protocol) else None,
        absolute=absolute,
        distortion=rng.uniform(0.2, 0.9) if is_chest else log_uniform(rng, 0.03, 0.6) * distorted,
        is_chest=is_chest,
    )


def _contacts(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """As they are, and as calibration would find them."""
    contact = log_uniform(rng, CONTACT_RANGE[0], 0.1) * log_uniforms(rng, 0.7, 1.4, count)
    return contact, contact * log_uniforms(rng, 0.7, 1.4, count) * log_uniform(rng, 0.5, 2)


def random_setup(rng: np.random.Generator, instrument: Instrument, rings: Rings) -> Setup:
    """One of the instrument's, or of any ring's if `rings` names no single instrument."""
    if instrument.body:
        return _body_setup(rng, on_disk(instrument).electrodes, instrument.protocol, rings.is_chest)
    own = rings.ranks is not None
    electrodes, protocol = (
        (instrument.electrodes, instrument.protocol) if own else _any_ring(rng, rings)
    )
    live = live_values(rng, protocol, whole_share=0.15 if own else 0.65)
    contact, found = _contacts(rng, electrodes.count)
    absolute = rng.random() < (0.1 if own else 0.3)
    # Belts never measure on driven electrodes, so other instruments seldom meet such bodies.
    on_driven = protocol.on_driven.any()
    distorted = not absolute and rng.random() < (0.1 * (not own) if on_driven else 0.4)
    meters, meter = protocol.distinct_meters
    actual = Ring(misplaced(rng, electrodes), protocol, contact)
    leak = rng.standard_t(2, len(meters))[meter] if is_redundant(protocol) else None
    distortion = log_uniform(rng, 0.03, 0.6) * distorted
    is_chest = (rings.is_chest or distorted) and rng.random() < (0.85 if rings.is_chest else 0.2)
    if is_chest:
        absolute, distortion = False, rng.uniform(0.2, 0.9)
    return Setup(
        believed=Ring(
            electrodes, protocol, found if protocol.on_driven[live].any() else UNSEEN_CONTACT
        ),
        actual=actual,
        live=live,
        leak=leak,
        absolute=absolute,
        distortion=distortion,
        is_chest=is_chest,
    )

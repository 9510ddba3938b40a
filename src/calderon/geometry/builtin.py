"""The instruments that have names.

Belts are drawn as a CT slice is, seen from the feet: the front at the top and the patient's left
on the right. Rings whose geometry no file states have electrode 1 at the top, run clockwise, and
have electrodes a third as wide as their spacing.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from calderon.geometry import polygon
from calderon.geometry.body import Body, Outline, Prism
from calderon.geometry.instrument import PROTOCOL_PARTS, Electrodes, Instrument, Protocol, dipoles
from calderon.geometry.named_outlines import evenly, named_outline
from calderon.geometry.protocols import SENTEC_SKIP, usual_protocols

NOMINAL_CURRENT = 1e-3
"""Stands in for a current that nobody stated, in A."""


def usual_ring(count: int) -> Electrodes:
    """The ring assumed when only the number of electrodes is known."""
    return Electrodes.ring(count, 2 * np.pi / count / 3, clockwise=True)


def ring_instrument(name: str, protocol: Protocol, **fields: Any) -> Instrument:
    """A protocol on the usual ring; `fields` are the instrument's other attributes."""
    ring = usual_ring(protocol.currents.shape[1])
    return Instrument(name=name, electrodes=ring, protocol=protocol, **fields)


def _ktc2023() -> Instrument:
    """The tank of the Kuopio Tomography Challenge 2023, which drives every other electrode."""
    odd = np.arange(0, 32, 2)
    drives = [dipoles(32, odd, odd + 2)]
    drives += [dipoles(32, odd[odd != sink], np.array([sink])) for sink in (0, 8, 16, 24)]
    meters = dipoles(32, np.arange(31), np.arange(31) + 1)
    return Instrument(
        name="ktc2023",
        # Sources put the centre of electrode 1 at the top, or its edge there: take the middle.
        electrodes=Electrodes.ring(32, np.radians(5.625), first=np.radians(90 + 5.625 / 4)),
        protocol=Protocol.crossing(1.46e-3 * np.concatenate(drives), meters),
        radius=0.115,
    )


def _kit4() -> Instrument:
    """The KIT4 tank of the University of Eastern Finland, as in its open archive."""
    each = np.arange(16)
    drives = [dipoles(16, each, each + step) for step in (1, 2, 3, 4)]
    drives.append(dipoles(16, each[1:], each[:1]))
    return Instrument(
        name="kit4",
        electrodes=Electrodes.ring(16, 0.025 / 0.14, clockwise=True),
        protocol=Protocol.crossing(np.sqrt(2) * 1e-3 * np.concatenate(drives), drives[0]),
        radius=0.14,
    )


def _rpi() -> Instrument:
    electrodes = Electrodes.ring(32, 0.025 / 0.15, first=2 * np.pi / 32)
    return Instrument(
        name="rpi",
        electrodes=electrodes,
        protocol=Protocol.trigonometric(electrodes.centres, current=0.2e-3),
        radius=0.15,
        height=0.016,
        volts=1e-3,
    )


def _pairs(name: str, count: int, drive_skip: int, measure_skip: int, **fields: Any) -> Instrument:
    protocol = Protocol.pairs(
        count, drive_skip=drive_skip, measure_skip=measure_skip, current=NOMINAL_CURRENT
    )
    return ring_instrument(name, protocol, calibrated=False, **fields)


def _draeger() -> Instrument:
    # Electrodes 1 and 16 flank the sternum.
    belt = Electrodes.ring(16, 2 * np.pi / 48, first=np.pi / 2 - np.pi / 16, clockwise=True)
    return replace(_pairs("draeger", 16, 0, 0), electrodes=belt)


def _sheffield() -> Instrument:
    _, protocol = next(usual_protocols(16, 104, NOMINAL_CURRENT))
    return ring_instrument("sheffield", protocol, calibrated=False)


def _sentec() -> Instrument:
    protocol = Protocol.pairs(
        32,
        drive_skip=SENTEC_SKIP,
        measure_skip=SENTEC_SKIP,
        rotating=False,
        current=NOMINAL_CURRENT,
    )
    return ring_instrument("sentec", protocol, calibrated=False)


def _sciospec() -> Instrument:
    return ring_instrument("sciospec", Protocol.pairs(16, current=5e-3))


def _trigonometric(name: str, count: int) -> Instrument:
    _, protocol = next(usual_protocols(count, count * (count - 1), NOMINAL_CURRENT))
    return ring_instrument(name, protocol, calibrated=False)


def _belt(name: str, shape: str, count: int) -> Instrument:
    """Electrodes evenly round a named outline 34 cm wide, the first at the front."""
    points = named_outline(shape, 0.34)
    widths = np.full(count, polygon.stations(points)[-1] / count / 3)
    centres = evenly(points, count, np.pi / 2, clockwise=True)
    return body_instrument(name, Outline(points=points, centres=centres, widths=widths, unit="m"))


def body_instrument(name: str, body: Body) -> Instrument:
    """A body of whose protocol nothing is known, with the adjacent one as a first guess."""
    protocol = Protocol.pairs(body.count, current=NOMINAL_CURRENT)
    return Instrument.on(
        body, name=name, protocol=protocol, calibrated=False, guessed=PROTOCOL_PARTS
    )


def _cylinder(name: str, rings: int) -> Instrument:
    """A tank 20 cm wide and high, with rings of 16 square electrodes."""
    points, count = named_outline("circle", 0.2), 16 * rings
    centres = np.tile(evenly(points, 16, np.pi / 2, clockwise=True), rings)
    body = Prism(
        section=Outline(points=points, centres=centres, widths=np.full(count, 0.015), unit="m"),
        height=0.2,
        levels=np.repeat(0.2 * (np.arange(rings) + 0.5) / rings, 16),
        heights=np.full(count, 0.015),
    )
    return body_instrument(name, body)


def _sheet() -> Instrument:
    """A tactile sheet 20 cm square, with 4 × 4 electrodes 8 mm wide."""
    from calderon.geometry.sheet import rows_and_columns, sheet

    points, none = named_outline("rectangle", 0.2, 0.2), np.zeros(0)
    rim = Outline(points=points, centres=none, widths=none, unit="m")
    body = sheet(rim, rows_and_columns(points, 4, 4), np.full(16, 0.008), np.ones(16, bool))
    return body_instrument("sheet", body)


def _generic(count: int) -> dict[str, Callable[[], Instrument]]:
    """The usual protocols on the usual ring of `count` electrodes, by name."""
    skips = {f"adjacent{count}": (0, 0), f"opposite{count}": (count // 2 - 1, 0)}
    skips |= {f"skip{skip}-{count}": (skip, skip) for skip in range(1, min(5, count // 2 - 1))}
    named: dict[str, Callable[[], Instrument]] = {
        name: partial(_pairs, name, count, *skip, guessed=frozenset({"order"}))
        for name, skip in skips.items()
    }
    name = f"trigonometric{count}"
    return named | {name: partial(_trigonometric, name, count)}


BUILTIN: dict[str, Callable[[], Instrument]] = {
    "ktc2023": _ktc2023,
    "kit4": _kit4,
    "rpi": _rpi,
    "draeger": _draeger,
    "goe-mf": partial(_pairs, "goe-mf", 16, 0, 0),
    "sheffield": _sheffield,
    "sentec": _sentec,
    "sciospec": _sciospec,
    **{name: partial(_belt, name, name, 16) for name in ("thorax", "ellipse", "rectangle")},
    "thorax32": partial(_belt, "thorax32", "thorax", 32),
    "cylinder": partial(_cylinder, "cylinder", 3),
    **{f"cylinder{n}x16": partial(_cylinder, f"cylinder{n}x16", n) for n in (2, 3, 4)},
    "sheet": _sheet,
    **_generic(8),
    **_generic(16),
    **_generic(32),
}

"""The keys of an instrument's TOML file. Every size carries its unit."""

import difflib
import math
import re
from typing import Any

import numpy as np

from calderon.data.readers.containers import check_version
from calderon.geometry.builtin import NOMINAL_CURRENT
from calderon.geometry.instrument import MAX_ELECTRODES, Electrodes, Instrument, Protocol, dipoles
from calderon.runtime.errors import InputError

_KEYS = (
    *("format_version", "name", "electrodes", "direction", "first", "angles", "width"),
    *("radius", "diameter", "height", "current", "voltage_unit"),
    *("drive", "measure", "order", "measure_driven"),
)
_LENGTHS = {"cm": 1e-2, "mm": 1e-3, "m": 1.0, "um": 1e-6, "in": 0.0254}
_ANGLES = {"deg": math.pi / 180, "rad": 1.0}
_CURRENTS = {"mA": 1e-3, "uA": 1e-6, "A": 1.0}
_VOLTAGES = {"mV": 1e-3, "uV": 1e-6, "V": 1.0}
_SPELLINGS = {"µ": "u", "μ": "u", "°": "deg", "degrees": "deg", "−": "-"}
_PLACES = {"right": 0, "top": 90, "left": 180, "bottom": 270}
_CLOCKWISE = {"clockwise": True, "anticlockwise": False, "counterclockwise": False}


def _wrong(key: str, value: Any, fix: str) -> InputError:
    return InputError(f"{key} = {value!r:.40} is not understood. {fix}.")


def _quantity(key: str, value: Any, units: dict[str, float], *, signed: bool = False) -> float:
    text = str(value)
    for odd, plain in _SPELLINGS.items():
        text = text.replace(odd, plain)
    found = re.fullmatch(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d\d?)?)\s*(\w+)\s*", text[:60])
    if not found or found[2] not in units or not (signed or float(found[1]) > 0):
        number = "a number" if signed else "a positive number"
        example = f'"2.5 {next(iter(units))}"'
        raise _wrong(
            key, value, f"Give {number} and its unit ({', '.join(units)}), as in {example}"
        )
    return float(found[1]) * units[found[2]]


def _word(value: Any) -> str:
    return re.sub(r"[\s_-]", "", str(value).lower())


def _choice(fields: dict[str, Any], key: str, choices: dict[str, Any], default: str) -> Any:
    value = fields.get(key, default)
    if _word(value) not in choices:
        raise _wrong(key, value, f"Give one of {', '.join(choices)}")
    return choices[_word(value)]


def _exclusive(fields: dict[str, Any], key: str, *others: str) -> None:
    for other in others:
        if key in fields and other in fields:
            raise InputError(f"`{key}` and `{other}` say the same thing. Keep one of them.")


def _one_each(key: str, value: Any, count: int) -> list[Any]:
    if not isinstance(value, list) or len(value) != count:
        raise _wrong(key, value, f"Give a list of {count}, one for each electrode")
    return value


def _centres(fields: dict[str, Any], count: int) -> np.ndarray:
    _exclusive(fields, "angles", "first", "direction")
    if "angles" in fields:
        given = _one_each("angles", fields["angles"], count)
        texts = [angle if isinstance(angle, str) else f"{angle} deg" for angle in given]
        centres = np.array([_quantity("angles", text, _ANGLES, signed=True) for text in texts])
        if np.ptp(centres) < np.radians(7):
            raise InputError("`angles` span less than 7°, so they look like radians. Give degrees.")
        return centres
    if "direction" not in fields:
        raise InputError(
            'Add direction = "clockwise" or "anticlockwise": the way the electrodes are numbered '
            "cannot be told from the data, and the wrong one mirrors the image."
        )
    first = fields.get("first", "top")
    first = f"{_PLACES[_word(first)]} deg" if _word(first) in _PLACES else first
    return Electrodes.ring(
        count,
        1 / count,
        first=_quantity("first", first, _ANGLES, signed=True),
        clockwise=_choice(fields, "direction", _CLOCKWISE, ""),
    ).centres


def _electrodes(fields: dict[str, Any], radius: float | None) -> Electrodes:
    if "electrodes" not in fields:
        raise InputError("Add the number of electrodes, as in electrodes = 16.")
    count = fields["electrodes"]
    count = int(count) if re.fullmatch(r"\d{1,3}", str(count)) else count
    if type(count) not in (int, float) or count not in range(4, MAX_ELECTRODES + 1):
        raise _wrong("electrodes", count, f"Give a whole number from 4 to {MAX_ELECTRODES}")
    centres = _centres(fields, count := int(count))
    if "width" not in fields:
        ordered = np.sort(centres % math.tau)
        pitch = np.diff(ordered, append=ordered[0] + math.tau).min()
        return Electrodes(centres=centres, widths=np.full(count, pitch / 3))
    given = fields["width"]
    widths = _one_each("width", given, count) if isinstance(given, list) else [given] * count
    if radius is None and any(str(width).strip().endswith(tuple(_LENGTHS)) for width in widths):
        raise InputError('A `width` that is a length needs the radius. Add it, or give "10 deg".')
    units = ({unit: size / radius for unit, size in _LENGTHS.items()} if radius else {}) | _ANGLES
    return Electrodes(
        centres=centres, widths=np.array([_quantity("width", width, units) for width in widths])
    )


def _skip(key: str, value: Any, count: int) -> int | None:
    """The number of electrodes between the two of each pair, if the pattern is named so."""
    word = _word(value)
    if word == "opposite" and count % 2:
        raise InputError(f"No two of {count} electrodes are opposite. Give {key} a skip.")
    if found := re.fullmatch(r"skip(\d{1,3})", word):
        if int(found[1]) > count - 2:
            raise _wrong(key, value, f"Skip at most {count - 2} of {count} electrodes")
        return int(found[1])
    return {"adjacent": 0, "opposite": count // 2 - 1}.get(word)


def _listed(key: str, value: Any, count: int, special: str) -> np.ndarray:
    """Rows of weights, from pairs of electrode numbers or from the weights themselves."""
    rows = value if isinstance(value, list) else []
    widths = {len(row) if isinstance(row, list) else 0 for row in rows}
    if widths not in ({2}, {count}) or any(type(n) not in (int, float) for r in rows for n in r):
        raise _wrong(
            key,
            value,
            f'Give "adjacent", "opposite", "skip 2", "{special}", pairs such as [[1, 2], [2, 3]], '
            f"or rows of {count} weights",
        )
    if widths == {count}:
        return np.array(rows, float)
    for pair in rows:
        if pair[0] == pair[1] or any(number not in range(1, count + 1) for number in pair):
            raise _wrong(key, pair, f"Give two different electrodes from 1 to {count}")
    return dipoles(count, *np.array(rows, int).T - 1)


def _protocol(fields: dict[str, Any], count: int, current: float) -> Protocol:
    each = np.arange(count)
    drive = fields.get("drive", "adjacent")
    if (skip := _skip("drive", drive, count)) is not None:
        currents = dipoles(count, each, each + skip + 1)
    elif _word(drive) == "trigonometric":
        currents = Protocol.trigonometric(math.tau * (each + 1) / count).currents[::count]
    else:
        currents = _listed("drive", drive, count, "trigonometric")
    paired = bool((np.count_nonzero(currents, axis=1) == 2).all())

    measure = fields.get("measure", "adjacent" if paired else "potentials")
    if (skip := _skip("measure", measure, count)) is not None:
        meters = dipoles(count, each + skip + 1, each)
    elif _word(measure) == "potentials":
        meters = np.eye(count) - 1 / count
    else:
        meters = _listed("measure", measure, count, "potentials")

    usual = "rotating" if paired and skip is not None else "fixed"
    rotating = _choice(fields, "order", {"rotating": True, "fixed": False}, usual)
    if rotating and not (paired and len(meters) == count):
        raise InputError(
            f'A rotating order needs pairs to drive and {count} measurements. Set order = "fixed".'
        )
    driven = str(skip is None or not paired)
    driven = _choice(fields, "measure_driven", {"true": True, "false": False}, driven)

    every = Protocol.crossing(current * currents, meters)
    drives, places = np.divmod(np.arange(every.size), len(meters))
    order = drives * len(meters) + (places + rotating * currents.argmax(1)[drives]) % len(meters)
    if not driven:
        order = order[~(every.probes & (every.currents != 0)).any(1)[order]]
    if not len(order):
        raise InputError("Every measurement is on a driven electrode. Set measure_driven = true.")
    protocol = Protocol(currents=every.currents[order], meters=every.meters[order])
    if _word(measure) == "potentials" and not driven:
        return protocol.against_mean(np.full(protocol.size, True))
    return protocol


def described_instrument(fields: dict[str, Any], name: str) -> Instrument:
    """The instrument that the keys of a TOML file describe, called `name` unless they say."""
    check_version(fields.get("format_version", 1))
    for key in fields:
        if key not in _KEYS:
            near = difflib.get_close_matches(key.lower(), _KEYS, 1, 0.5)
            near = [known for known in _KEYS if known in key.lower().split("_")][-1:] or near
            fix = f"Did you mean `{near[0]}`?" if near else f"Use {', '.join(_KEYS)}."
            if isinstance(fields[key], dict):
                fix = "Put every key at the top, under no [heading]."
            raise InputError(f"There is no key {key!r:.40}. {fix}")
    _exclusive(fields, "radius", "diameter")
    radius, diameter, height = (
        _quantity(key, fields[key], _LENGTHS) if key in fields else None
        for key in ("radius", "diameter", "height")
    )
    radius = diameter / 2 if diameter else radius
    electrodes = _electrodes(fields, radius)
    current = _quantity("current", fields["current"], _CURRENTS) if "current" in fields else None
    unit = fields.get("voltage_unit", "V")
    arbitrary = _word(unit) in ("arbitrary", "counts")
    unit = f"1 {unit}" if str(unit).strip().isalpha() else unit
    return Instrument(
        name=" ".join(str(fields.get("name") or name).split()),
        electrodes=electrodes,
        protocol=_protocol(fields, electrodes.count, current or NOMINAL_CURRENT),
        radius=radius,
        height=height,
        volts=1.0 if arbitrary else _quantity("voltage_unit", unit, _VOLTAGES),
        calibrated=current is not None and not arbitrary,
    )

"""The values in an instrument's TOML file: words, lists, and sizes that carry their unit."""

import math
import re
from typing import Any

import numpy as np

from calderon.geometry.instrument import MAX_ELECTRODES, Electrodes
from calderon.runtime.errors import InputError

LENGTHS = {"cm": 1e-2, "mm": 1e-3, "m": 1.0, "um": 1e-6, "in": 0.0254}
ANGLES = {"deg": math.pi / 180, "rad": 1.0}
CURRENTS = {"mA": 1e-3, "uA": 1e-6, "A": 1.0}
VOLTAGES = {"mV": 1e-3, "uV": 1e-6, "V": 1.0}
_SPELLINGS = {"µ": "u", "μ": "u", "°": "deg", "degrees": "deg", "−": "-"}
_PLACES = {"right": 0, "top": 90, "left": 180, "bottom": 270}
_CLOCKWISE = {"clockwise": True, "anticlockwise": False, "counterclockwise": False}


def wrong(key: str, value: Any, fix: str) -> InputError:
    return InputError(f"{key} = {value!r:.40} is not understood. {fix}.")


def quantity(key: str, value: Any, units: dict[str, float], *, signed: bool = False) -> float:
    text = str(value)
    for odd, plain in _SPELLINGS.items():
        text = text.replace(odd, plain)
    found = re.fullmatch(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d\d?)?)\s*(\w+)\s*", text[:60])
    if not found or found[2] not in units or not (signed or float(found[1]) > 0):
        number = "a number" if signed else "a positive number"
        example = f'"2.5 {next(iter(units))}"'
        raise wrong(key, value, f"Give {number} and its unit ({', '.join(units)}), as in {example}")
    return float(found[1]) * units[found[2]]


def word(value: Any) -> str:
    return re.sub(r"[\s_-]", "", str(value).lower())


def choice(fields: dict[str, Any], key: str, choices: dict[str, Any], default: str) -> Any:
    value = fields.get(key, default)
    if word(value) not in choices:
        raise wrong(key, value, f"Give one of {', '.join(choices)}")
    return choices[word(value)]


def exclusive(fields: dict[str, Any], key: str, *others: str) -> None:
    for other in others:
        if key in fields and other in fields:
            raise InputError(f"`{key}` and `{other}` say the same thing. Keep one of them.")


def one_each(key: str, value: Any, count: int) -> list[Any]:
    if not isinstance(value, list) or len(value) != count:
        raise wrong(key, value, f"Give a list of {count}, one for each electrode")
    return value


def electrode_angles(fields: dict[str, Any], count: int) -> np.ndarray:
    exclusive(fields, "angles", "first", "direction")
    if "angles" in fields:
        given = one_each("angles", fields["angles"], count)
        texts = [angle if isinstance(angle, str) else f"{angle} deg" for angle in given]
        centres = np.array([quantity("angles", text, ANGLES, signed=True) for text in texts])
        if np.ptp(centres) < np.radians(7):
            raise InputError("`angles` span less than 7°, so they look like radians. Give degrees.")
        return centres
    if "direction" not in fields:
        raise InputError(
            'Add direction = "clockwise" or "anticlockwise": the way the electrodes are numbered '
            "cannot be told from the data, and the wrong one mirrors the image."
        )
    first = fields.get("first", "top")
    first = f"{_PLACES[word(first)]} deg" if word(first) in _PLACES else first
    return Electrodes.ring(
        count,
        1 / count,
        first=quantity("first", first, ANGLES, signed=True),
        clockwise=choice(fields, "direction", _CLOCKWISE, ""),
    ).centres


def for_each(key: str, value: Any, count: int) -> list[Any]:
    """One value for all electrodes, or a list."""
    return one_each(key, value, count) if isinstance(value, list) else [value] * count


def electrode_count(fields: dict[str, Any]) -> int:
    if "electrodes" not in fields:
        raise InputError("Add the number of electrodes, as in electrodes = 16.")
    count = fields["electrodes"]
    count = int(count) if re.fullmatch(r"\d{1,3}", str(count)) else count
    if type(count) not in (int, float) or count not in range(4, MAX_ELECTRODES + 1):
        raise wrong("electrodes", count, f"Give a whole number from 4 to {MAX_ELECTRODES}")
    return int(count)

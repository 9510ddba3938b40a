"""The values in an instrument's TOML file: words, lists, files, and sizes that carry their unit."""

import math
import re
from collections import UserDict
from pathlib import Path
from typing import Any

import numpy as np

from calderon.geometry.instrument import MAX_ELECTRODES, Electrodes
from calderon.runtime.errors import InputError

LENGTHS = {"cm": 1e-2, "mm": 1e-3, "m": 1.0, "um": 1e-6, "in": 0.0254}
ANGLES = {"deg": math.pi / 180, "rad": 1.0}
CURRENTS = {"mA": 1e-3, "uA": 1e-6, "A": 1.0}
VOLTAGES = {"mV": 1e-3, "uV": 1e-6, "V": 1.0}
_SPELLINGS = {
    "µ": "u",
    "μ": "u",
    "°": "deg",
    "degrees": "deg",
    "degree": "deg",
    "radians": "rad",
    "−": "-",
}
_PLACES = {"right": "0 deg", "top": "90 deg", "left": "180 deg", "bottom": "270 deg"}
_CLOCKWISE = {"clockwise": True, "anticlockwise": False, "counterclockwise": False}


def wrong(key: str, value: Any, fix: str) -> InputError:
    """The error for a value that its key cannot take."""
    return InputError(f"{key} = {value!r:.40} is not understood. {fix}.")


def quantity(key: str, value: Any, units: dict[str, float], *, signed: bool = False) -> float:
    """A number with one of `units`, such as "14 cm", times the size of that unit."""
    text = str(value).lower()
    for odd, plain in _SPELLINGS.items():
        text = text.replace(odd, plain)
    found = re.fullmatch(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d\d?)?)\s*(\w+)\s*", text[:60])
    sizes = {name.lower(): size for name, size in units.items()}
    if not found or found[2] not in sizes or not (signed or float(found[1]) > 0):
        number = "a number" if signed else "a positive number"
        example = f'"2.5 {next(iter(units))}"'
        raise wrong(key, value, f"Give {number} and its unit ({', '.join(units)}), as in {example}")
    return float(found[1]) * sizes[found[2]]


def word(value: Any) -> str:
    """A value in lower case, without spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]", "", str(value).lower())


class Fields(UserDict[str, Any]):
    """The keys of an instrument file, and the `folder` from which it names other files."""

    def __init__(self, keys: dict[str, Any], folder: Path) -> None:
        super().__init__(keys)
        self.folder = folder

    def any_of(self, *keys: str) -> bool:
        """Whether one of these keys is given."""
        return any(key in self for key in keys)

    def exclusive(self, key: str, *others: str) -> None:
        """Refuse `key` together with any of the `others`."""
        for other in others:
            if key in self and other in self:
                raise InputError(f"`{key}` and `{other}` say the same thing. Keep one of them.")

    def choice(self, key: str, choices: dict[str, Any], default: Any = None) -> Any:
        """What the key's word stands for among `choices`, or `default` without the key."""
        if key in self and word(self[key]) not in choices:
            raise wrong(key, self[key], f"Give one of {', '.join(choices)}")
        return choices[word(self[key])] if key in self else default

    def size(self, key: str, units: dict[str, float] = LENGTHS) -> float | None:
        """The key's positive quantity in SI units, if it is given."""
        return quantity(key, self[key], units) if key in self else None

    def each(self, key: str, count: int) -> list[Any]:
        """A value for each electrode, from a list or from one value for all."""
        values = self[key] if isinstance(self[key], list) else [self[key]] * count
        if len(values) != count:
            raise wrong(key, values, f"Give a list of {count}, one for each electrode")
        return values

    def file(self, key: str, alternatives: str = "") -> Path:
        """The file that a key names. The error offers the `alternatives` to a file first."""
        name = self[key]
        if (
            isinstance(name, str)
            and len(name) <= 250
            and (self.folder / name.partition("::")[0]).is_file()
        ):
            return self.folder / name
        raise wrong(key, name, f"Give {alternatives}a file in {self.folder.absolute()}")

    def whole(self, key: str, least: int, most: int, default: int | None = None) -> int:
        """The key's whole number, which may be in quotes."""
        if (number := self.get(key, default)) is None:
            raise InputError(f"Add the number of {key}, as in {key} = 16.")
        if str(number).removesuffix(".0") not in map(str, range(least, most + 1)):
            raise wrong(key, number, f"Give a whole number from {least} to {most}")
        return int(float(number))

    def count(self, default: int | None = None) -> int:
        """The number of electrodes."""
        return self.whole("electrodes", 4, MAX_ELECTRODES, default)

    def angles(self) -> np.ndarray:
        """The direction of each electrode, in radians anticlockwise from +x."""
        count = self.count()
        self.exclusive("angles", "first", "direction")
        if "angles" in self:
            texts = [a if isinstance(a, str) else f"{a} deg" for a in self.each("angles", count)]
            centres = np.array([quantity("angles", text, ANGLES, signed=True) for text in texts])
            if np.ptp(centres) < np.radians(7):
                raise InputError(
                    "`angles` span less than 7°, so they look like radians. Give degrees."
                )
            return centres
        if (clockwise := self.choice("direction", _CLOCKWISE)) is None:
            raise InputError(
                'Add direction = "clockwise" or "anticlockwise": the way the electrodes are '
                "numbered cannot be told from the data, and the wrong one mirrors the image."
            )
        first = self.get("first", "top")
        angle = quantity("first", _PLACES.get(word(first), first), ANGLES, signed=True)
        return Electrodes.ring(count, 1 / count, first=angle, clockwise=clockwise).centres

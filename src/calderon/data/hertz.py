"""Frequencies of the current, as people write them."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np

from calderon.runtime.errors import InputError

Frequency = float | str
"""In Hz, or with a unit, as in "10kHz"."""
Hertz = tuple[float, ...]

UNITS = {"hz": 1.0, "khz": 1e3, "mhz": 1e6}
_WRITTEN = re.compile(r"(.*?)\s*([km]?)(?:hz)?", re.I)
_SAME = 0.01  # Three digits name a frequency.


def hertz(frequency: Frequency) -> float:
    """The number of Hz.

    Example:
        >>> hertz("2.5 kHz"), hertz("1M"), hertz(50)
        (2500.0, 1000000.0, 50.0)
    """
    if written := _WRITTEN.fullmatch(str(frequency).strip()):
        with suppress(ValueError):
            if 0 < (number := float(written[1]) * UNITS[f"{written[2].lower()}hz"]) < math.inf:
                return number
    raise InputError(f"{str(frequency)!r:.30} is no frequency. Give one in Hz, or such as 10kHz.")


def listed(frequencies: Sequence[Frequency] | None) -> Hertz:
    """In Hz. Text may hold several, with commas between them."""
    given = np.ravel(() if frequencies is None else frequencies)
    found = tuple(hertz(one) for some in given for one in str(some).split(","))
    if len(set(found)) < len(found):
        raise InputError(f"Some of the frequencies {span_of(found)} repeat. Give each once.")
    return found


def in_words(frequency: float) -> str:
    """With the unit that suits it.

    Example:
        >>> in_words(31622.8)
        '31.62 kHz'
    """
    unit = "MHz" if frequency >= 1e6 else "kHz" if frequency >= 1e3 else "Hz"
    return f"{frequency / UNITS[unit.lower()]:.4g} {unit}"


def span_of(frequencies: Collection[float]) -> str:
    """All of a few frequencies, or the range of many."""
    if len(frequencies) <= 8:
        return ", ".join(map(in_words, frequencies))
    return f"{len(frequencies)} from {in_words(min(frequencies))} to {in_words(max(frequencies))}"


def place_of(frequency: Frequency, among: np.ndarray) -> int:
    """Which of a measurement's frequencies is meant."""
    wanted = hertz(frequency)
    if not len(among):
        raise InputError(
            "The data names no frequency. If its frames go through several, list them as "
            "`frequencies`."
        )
    place = int(np.abs(np.log(among / wanted)).argmin())
    if abs(among[place] / wanted - 1) > _SAME:
        raise InputError(
            f"The data has no frequency of {in_words(wanted)}; the nearest is "
            f"{in_words(among[place])}. It holds {span_of(among)}."
        )
    return place

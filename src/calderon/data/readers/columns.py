"""What the names of a table's columns say: parts of a complex value, a current, a time."""

import re
from dataclasses import replace

import numpy as np

from calderon.data.lazy import blocks, spooled
from calderon.data.readers.table import NumberTable
from calderon.data.readers.values import CURRENTS, VOLTAGES
from calderon.runtime.errors import InputError

FEWEST_VALUES = 20
"""No frame is shorter, so a table with fewer columns has its values down the rows."""
REFERENCE = re.compile(
    r"(?<!in)(?<!in[_-])(?<!non)(?<!non[_ -])hom(?!e)|(?<!p)ref(?!l)|empty|baseline|background"
    r"|(without|(\b|_)no)[_ ]?(obj|target|anomal|touch|load)|(^|[._])([uv]_?[h0]$|h_|bg$)",
    re.I,
)
"""In the name of an array or a column."""

_ROLES = {
    "real": r"[vzu]?(re|real)[vzu]?|inphase|resistance",
    "imaginary": r"[vzu]?(im|imag|imaginary)[vzu]?|q|quad|quadrature|reactance",
    "phase": r"[vzu]?(ph|phase|phi|theta|ang|angle|arg)s?|deg|rad",
    "magnitude": r"[vzu]?(mag|magnitude|amp|ampl|amplitude|abs|size|modulus|rms)s?",
}
IMPEDANCE = r"r|z|resistance|impedance|ohms?"
_CURRENT = r"currents?|curr?|i(rms|inj|in|drive|stim|exc|src|re|im|real|imag)?"
_TIME = r"t|time|timestamp|elapsed|millis|micros"
_ASIDE = r"temp|temperature|humidity|err|error|std|stdev|dev|sd|snr|gain|freq|frequency|hz|khz"
_DERIVED = r"diff|difference|delta|dv|ratio|change|avg|average|mean"
_SECONDS = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "millis": 1e-3, "us": 1e-6, "micros": 1e-6}


def words_of(name: str) -> list[str]:
    """The runs of letters in a name, in lower case.

    Example:
        >>> words_of("ch3_magValue (µV)")
        ['ch', 'mag', 'value', 'uv']
    """
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name.replace("µ", "u").replace("μ", "u"))
    return re.findall("[a-z]+", spaced.lower())


def has_word(name: str, pattern: str) -> bool:
    """Whether one of the words of a name matches a regular expression."""
    return any(re.fullmatch(pattern, word) for word in words_of(name))


def role_of(name: str) -> str | None:
    """Which part of a complex value the name stands for."""
    return next((role for role, pattern in _ROLES.items() if has_word(name, pattern)), None)


def _unit(name: str, units: dict[str, float]) -> float | None:
    """The size of the unit in which a name ends, as in "current (mA)" or "Current (M A)"."""
    *_, before, last = "", "", *words_of(name)
    sizes = {unit.lower(): size for unit, size in units.items()}
    return sizes.get(before + last, sizes.get(last))


def is_in_radians(phases: np.ndarray, name: str = "") -> bool:
    """Phases are in degrees unless their name says otherwise, or signs show as steps of π.

    Radians that pass for degrees leave the magnitudes, whereas the reverse would spoil them.
    """
    if has_word(name, "rad|radians?|deg|degrees?"):
        return has_word(name, "rad|radians?")
    turns = np.exp(1j * phases[np.abs(phases) < np.inf].real)
    aligned = turns.size and abs(np.mean(turns**2)) > 0.8 > 0.9 * abs(np.mean(turns))
    return bool(aligned and np.nanmax(np.abs(phases)) < 2.01 * np.pi)


def polar(sizes: np.ndarray, phases: np.ndarray, *, radians: bool) -> np.ndarray:
    """Complex values from their magnitudes and phases."""
    return sizes * np.exp(1j * (phases if radians else np.radians(phases.real)))


def frame_rate_in(table: NumberTable) -> float | None:
    """Rows a second, from a column of times whose name gives their unit."""
    for column, name in enumerate(table.names or ()):
        if has_word(name, _TIME) and (unit := _unit(name, _SECONDS)):
            steps = np.diff(table.values[:1000, column : column + 1].real.ravel())
            if len(steps := steps[steps >= 0]) and (usual := np.median(steps)) > 0:
                return float(1 / (unit * steps[steps < 3 * usual].mean()))
    return None


def volts_in(table: NumberTable) -> float | None:
    """Volts in one unit of a table's values, if its cells or its headers say. "V" may be a name."""
    stated = {_unit(name, VOLTAGES) for name in table.names or ()} - {None}
    return table.volts or (stated.pop() if len(stated) == 1 and stated != {1} else None)


def _pairs(names: list[str], columns: list[int]) -> tuple[list[int], list[int], bool]:
    """Among `columns`, the first and the second parts of complex values, and if they are polar."""
    roles = {column: role_of(names[column]) for column in columns}
    real, imaginary, phase, magnitude = (
        [column for column in columns if roles[column] == role] for role in _ROLES
    )
    if imaginary and not real:  # I and Q.
        real = [column for column in columns if has_word(names[column], "i")]
    if phase and not magnitude:
        magnitude = [c for c in columns if has_word(names[c], r"[vzu]|volt\w*|value")]
        magnitude = [column for column in magnitude if column not in phase]
    for first, second in (real, imaginary), (magnitude, phase):
        if first and len(first) == len(second):
            return first, second, second is phase
    return [], [], False


def combined(table: NumberTable, kept: list[int]) -> tuple[NumberTable, float | None]:
    """One column for each value, and the current that the values are then for, if one is given.

    Parts become complex values, and values are scaled to one current: the median, in A, or in
    the column's own unit if its name gives none. Other columns are dropped, but for those `kept`.
    """
    if not (names := table.names):
        return table, None
    head, is_narrow = table.values[:256], len(names) < FEWEST_VALUES
    free = [column for column in range(len(names)) if column not in kept]
    has_q = any(has_word(name, "q") for name in names)
    currents = [c for c in free if has_word(names[c], "currents?" if has_q else _CURRENT)]
    # A column `i` that counts is an index.
    currents = [c for c in currents if not (np.diff(head[:, c]) == 1).all()]
    rest = [column for column in free if column not in currents]
    for skipped, least in (_ASIDE, 1), (_DERIVED, 2):  # Unless too few columns of values are left.
        left = [column for column in rest if not has_word(names[column], skipped)]
        if is_narrow and sum(not is_counter(head[:, column]) for column in left) >= least:
            rest = left
    first, second, is_polar = _pairs(names, rest)
    values = first or rest
    if not is_narrow and len(currents) not in (len(first), len(rest)):
        currents, values = [], first or free  # One current for a whole frame is only a setting.
    if not values or (len(values) + len(kept) == len(names)):
        return table, None
    radians = is_polar and is_in_radians(head[:, second], names[second[0]])
    in_parts = _pairs(names, currents)

    def amplitudes(block: np.ndarray) -> np.ndarray:
        if in_parts[0] and not in_parts[2]:
            return np.hypot(block[:, in_parts[0]].real, block[:, in_parts[1]].real)
        sizes = np.abs(block[:, in_parts[0] or currents])
        return np.where(sizes > 0, sizes, np.nan)

    amperes = amplitudes(head)
    if currents and (amperes.shape[1] not in (1, len(values)) or not np.isfinite(amperes).any()):
        raise InputError(
            f"The column {names[currents[0]]!r:.30} gives no current for the values. "
            "Give one current for each, or none."
        )
    current = float(np.nanmedian(amperes)) if currents else None
    # Columns of indices, times and impedances stay as they are.
    scaled = np.array([bool(first) or not is_whole(head[:, c]) or c == values[-1] for c in values])
    scaled &= [not has_word(names[c], IMPEDANCE) for c in values]

    def change(block: np.ndarray) -> np.ndarray:
        found = block[:, values]
        if is_polar:
            found = polar(found, block[:, second], radians=radians)
        elif second:
            found = found + 1j * block[:, second]
        if current:
            found = np.where(scaled, found * current / amplitudes(block), found)
        return np.c_[block[:, kept], found]

    notes = table.notes
    if second:
        angles = f"magnitudes and phases in {'radians' if radians else 'degrees'}"
        parts = angles if is_polar else "real and imaginary parts"
        notes += (f"Its columns were read as {parts}.",)
    if current and scaled.any():
        notes += (f"Each value was divided by its current, `{names[currents[0]]}`.",)
    found = spooled(map(change, blocks(table.values)))
    table = replace(table, values=found, names=[names[c] for c in kept + values], notes=notes)
    return table, current and current * (_unit(names[currents[0]], CURRENTS) or 1)


def is_counter(numbers: np.ndarray) -> bool:
    """Whether they could be an index, a time, a setting or blank: they never fall."""
    return bool((np.diff(numbers[np.isfinite(numbers)].real) >= 0).all())


def is_whole(numbers: np.ndarray) -> bool:
    """Whether all that are not missing are whole numbers."""
    return bool((numbers[np.isfinite(numbers)] == numbers[np.isfinite(numbers)].real.round()).all())

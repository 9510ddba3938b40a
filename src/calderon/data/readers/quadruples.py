"""Tables that give each value's electrodes: A and B carry the current, M and N measure."""

import re
from dataclasses import replace
from itertools import product

import numpy as np

from calderon.data.readers.columns import has_word, is_whole
from calderon.data.readers.guess import ASSUMED_NUMBERING
from calderon.data.readers.table import NumberTable
from calderon.data.readers.variables import Variables, check_size, is_numeric, whole
from calderon.geometry.builtin import NOMINAL_CURRENT, ring_instrument
from calderon.geometry.instrument import MAX_ELECTRODES, Instrument, Protocol
from calderon.runtime.errors import InputError

_DRIVE = r"(c|i|cs|cur+|cur+ent|inj\w*|drive|stim|exc?)"
_METER = r"(p|v|u|volt|voltage|meas\w*|sense?)"
_PLUS, _MINUS = r"(1|\+|a|p|pos|plus|hi|high|in)", r"(2|-|b|m|n|neg|minus|lo|low|out|gnd)"
_NAMES = (
    rf"a|src|source|{_DRIVE}{_PLUS}",
    rf"b|snk|sink|{_DRIVE}{_MINUS}",
    rf"m|{_METER}{_PLUS}",
    rf"n|{_METER}{_MINUS}",
)
_FRAME = r"frame|scan|sweep|cycle|repeat|rep"
_TABLE = r"abmn|prt(full)?|prot(ocol)?|patterns?|sequence|configs?|quadr\w+"
_LEADING = 16  # Columns among which the electrodes are looked for.
_FEWEST_ROWS = 6  # All pairs of four electrodes.


def _is_named(name: str, pattern: str) -> bool:
    """Whether the name of a column or a field matches, but for its case and its filler."""
    plain = re.sub(r"electrodes?|elecs?|pairs?|[\s_()]", "", name.lower().rpartition(".")[2])
    return bool(re.fullmatch(pattern, plain))


def _could_be_electrodes(rows: np.ndarray) -> bool:
    """Whether rows of two or four are small whole numbers, and mostly pair different ones."""
    rows = rows[np.isfinite(rows).all(1)].real
    if len(rows) < _FEWEST_ROWS or not is_whole(rows):
        return False
    paired = (rows[:, ::2] != rows[:, 1::2]).all(1).mean() > 0.7
    return bool(paired and 0 <= rows.min() <= rows.max() <= MAX_ELECTRODES)


def _are_all_pairs(rows: np.ndarray) -> bool:
    """Whether every electrode is paired with every other, which tells them from indices."""
    rows = rows[np.isfinite(rows).all(1)].real
    count, pairs = len(np.unique(rows)), len(np.unique(np.sort(rows), axis=0))
    return bool((rows[:, 0] != rows[:, 1]).all()) and 2 * pairs == count * (count - 1)


def _form_a_ring(rows: np.ndarray) -> bool:
    """Whether nameless columns all run over the same few numbers, as no index or value does."""
    if not _could_be_electrodes(rows):
        return False
    rows = rows[np.isfinite(rows).all(1)].real
    count = len(np.unique(rows))
    spread = all(len(np.unique(column)) >= count / 2 for column in rows.T)
    if not (spread and 4 <= count <= len(rows) / 1.5 and rows.max() <= count):
        return False
    return rows.shape[1] == 4 or _are_all_pairs(rows)


def electrode_columns(table: NumberTable) -> list[int]:
    """The columns A, B, M and N, or A and B alone, by their names or else by their numbers."""
    if len(table.values.shape) != 2 or table.values.shape[0] < _FEWEST_ROWS:
        return []
    head, names = table.values[:5000, :_LEADING], (table.names or [])[:_LEADING]
    numbered = [c for c in range(len(names)) if is_whole(head[:, c])]
    named = [
        max((c for c in numbered if _is_named(names[c].replace(".", ""), pattern)), default=-1)
        for pattern in _NAMES
    ]
    columns = [column for column in named if column >= 0]
    # Pairs that leave some out are drives, each with all its values beside it.
    is_pair = columns == named[:2] and (len(names) < 7 or _are_all_pairs(head[:, columns]))
    if (columns == named or is_pair) and _could_be_electrodes(head[:, columns]):
        return columns
    # A column of frame numbers may come first, so the last columns that fit are the likeliest.
    for width, start in product((4, 2), (2, 1, 0)):
        if start + width <= head.shape[1] and _form_a_ring(head[:, start : start + width]):
            return list(range(start, start + width))
    return []


def electrodes_in_names(names: list[str]) -> np.ndarray | None:
    """The electrodes of columns with names such as "A1B2M3N4" or "1-2_3-4"."""
    rows = [re.findall(r"\d+", name) for name in names]
    if {len(row) for row in rows} not in ({2}, {4}):
        return None
    numbers = np.array(rows, float)
    fits = _could_be_electrodes(numbers) and (len(rows[0]) == 4 or _are_all_pairs(numbers))
    return numbers.astype(int) if fits else None


def electrodes_in_variables(variables: Variables) -> tuple[list[str], np.ndarray | None]:
    """The names of the arrays that list each value's electrodes, and those as rows.

    They are four vectors such as `A`, `B`, `M` and `N`, two tables of pairs such as `drive` and
    `measure`, or one table with a name such as `abmn`.
    """
    arrays = {name: value for name, value in variables.items() if is_numeric(value)}
    for patterns in _NAMES, (_DRIVE, _METER), (_TABLE,):
        for names in product(*([n for n in arrays if _is_named(n, own)][:4] for own in patterns)):
            shapes = {tuple(side for side in arrays[name].shape if side > 1) for name in names}
            if len(shapes) > 1 or len(shape := shapes.pop()) != 1 + (len(names) < 4):
                continue
            if len(names) < 4 and 4 // len(names) not in shape:
                continue
            parts = [whole(arrays[name]).squeeze() for name in names]
            rows = np.column_stack([part if len(part) > 4 else part.T for part in parts])
            if rows.shape[1:] == (4,) and np.isfinite(rows).all() and _could_be_electrodes(rows):
                return list(names), rows.real.astype(int)
    return [], None


def frame_column(table: NumberTable) -> list[int]:
    """The column that numbers the frames, if one is named so."""
    named = [c for c, name in enumerate(table.names or ()) if has_word(name, _FRAME)]
    heads = {column: table.values[:5000, column : column + 1] for column in named[:8]}
    few = [
        c for c, head in heads.items() if len(np.unique(head)) <= max(1, len(head) / _FEWEST_ROWS)
    ]
    return [column for column in few if is_whole(heads[column])][:1]


def _frame_numbers(kinds: np.ndarray) -> np.ndarray:
    """The frame of each row, where `kinds` says which rows have the same electrodes.

    A list that repeats as a whole is a frame each time. So is one in which nearly all kinds come
    back; if only some do, those are repeated measurements within one frame.
    """
    counts = np.bincount(kinds)
    common = int(np.gcd.reduce(counts))
    for frames in (n for n in range(common, 1, -1) if common % n == 0):
        if (kinds.reshape(frames, -1) == kinds[: len(kinds) // frames]).all():
            return np.arange(len(kinds)) // (len(kinds) // frames)
    numbers, frame, seen = np.zeros(len(kinds), int), 0, set[int]()
    if np.quantile(counts, 0.1) > 1:
        for row, kind in enumerate(kinds.tolist()):
            if kind in seen and 2 * len(seen) > len(counts):
                frame, seen = frame + 1, set()
            seen.add(kind)
            numbers[row] = frame
    return numbers


def _occurrences(keys: np.ndarray) -> np.ndarray:
    """For each key, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), int)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts


def gathered(
    electrodes: np.ndarray, frames: np.ndarray | None, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From a row for each value, the electrodes of one frame, and (columns, frames, values).

    The rows of each frame may come in any order. Those that a frame lacks are NaN.
    """
    # A spreadsheet's merged cells give a drive only in the first of its rows.
    merged = np.isnan(electrodes[:, 0]) & np.isfinite(electrodes[:, -1])
    stated = np.maximum.accumulate(~merged * np.arange(len(electrodes)))
    electrodes = np.c_[electrodes[stated, :2], electrodes[:, 2:]]
    sound = np.isfinite(electrodes).all(1) & (electrodes[:, ::2] != electrodes[:, 1::2]).all(1)
    electrodes, values = electrodes[sound].real.astype(int), values[sound]
    kinds = np.unique(electrodes, axis=0, return_inverse=True)[1].ravel()
    if frames is None:
        numbers = _frame_numbers(kinds)
    else:
        numbers = np.unique(frames[sound], return_inverse=True)[1]
    repeats = _occurrences(numbers * len(kinds) + kinds)
    keys = repeats * len(kinds) + kinds
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    check_size(16 * values.shape[1] * (numbers.max() + 1) * len(firsts))
    found = np.full((values.shape[1], numbers.max() + 1, len(firsts)), np.nan, values.dtype)
    found[:, numbers, np.argsort(np.argsort(firsts))[places]] = values.T
    return electrodes[np.sort(firsts)], found


def listed_protocol(rows: np.ndarray, count: int | None, current: float) -> Protocol:
    """From rows (A, B, M, N) or (A, B), counted from 1, or from 0 if there is an electrode 0."""
    base = int(rows.min() > 0)
    needed = int(rows.max()) + 1 - base
    if rows.min() < 0 or needed > (count or MAX_ELECTRODES):
        raise InputError(
            f"The listed electrodes run from {rows.min()} to {rows.max()}, but there are "
            f"{count or f'at most {MAX_ELECTRODES}'}. Count from 1, and name the right instrument."
        )
    if (same := (rows[:, ::2] == rows[:, 1::2]).any(1)).any():
        raise InputError(
            f"The listed value {same.argmax() + 1} pairs an electrode with itself. "
            "Give A and B, then M and N."
        )
    return Protocol.of_electrodes(count or max(needed, 4), rows - base, current=current)


def listed_instrument(rows: np.ndarray, given: Instrument | None) -> tuple[Instrument, str]:
    """The user's instrument, or else the usual ring, with listed electrodes; and a note."""
    if given is not None:
        protocol = listed_protocol(rows, given.electrodes.count, given.protocol.currents.max())
        note = f"The file lists the electrodes of its {len(rows)} values."
        return replace(given, protocol=protocol, guessed=frozenset()), note
    protocol = listed_protocol(rows, None, NOMINAL_CURRENT)
    count = protocol.currents.shape[1]
    note = f"The file lists {count} electrodes. They were taken as a ring, {ASSUMED_NUMBERING}"
    return ring_instrument(f"ring{count}", protocol, calibrated=False), note

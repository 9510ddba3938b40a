"""The instrument that the length of a frame suggests, keeping whatever the user has stated."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from calderon.geometry.builtin import BUILTIN, NOMINAL_CURRENT, ring_instrument
from calderon.geometry.instrument import PROTOCOL_PARTS, Instrument, Protocol
from calderon.geometry.protocols import usual_protocols
from calderon.runtime.errors import InputError

USUAL_COUNTS = (16, 32, 8)
ASSUMED_NUMBERING = (
    "numbered clockwise from the top; name an instrument if they are not, or the image is turned "
    "or mirrored."
)
_DEVICE_SIZES = {2356: "ktc2023", 1264: "kit4", 736: "sentec"}


def _ring_sizes(count: int, *, rare: bool) -> list[int]:
    """The lengths of frame that the usual protocols give on `count` electrodes, likeliest first."""
    sizes = [count * (count - idle) for idle in (3, 0, 4)]
    halves = [count * (count - idle) // 2 for idle in (3, 1)]
    return [*sizes, count * (count - 1), *halves] if rare else sizes


@cache
def _counts_by_size() -> dict[int, int]:
    counts: dict[int, int] = {}
    for count in *USUAL_COUNTS, *range(10, 65, 2):
        for size in _ring_sizes(count, rare=count in USUAL_COUNTS):
            counts.setdefault(size, count)
    return counts


def _row_by_row(protocol: Protocol) -> Protocol | None:
    """Of n drives crossed with n meters, the first meter under the first drive, and so on."""
    count = math.isqrt(protocol.size)
    meters = protocol.meters
    crossed = count**2 == protocol.size and (meters[:-count] == meters[count:]).all()
    many = count > meters.shape[1]
    return protocol.subset(slice(None, None, count + 1)) if crossed and many else None


def frame_sizes(instrument: Instrument | None, *, usual: bool = False) -> list[int]:
    """The lengths of frame to look for, likeliest first; if `usual`, not those of rare rings."""
    if instrument is None:
        rings = product((False, True), USUAL_COUNTS)
        sizes = [size for rare, count in rings for size in _ring_sizes(count, rare=rare)]
        return list(dict.fromkeys([*sizes, *_DEVICE_SIZES, *([] if usual else _counts_by_size())]))
    count, listed = instrument.electrodes.count, _row_by_row(instrument.protocol)
    sizes = [*instrument.frame_lengths, *_ring_sizes(count, rare=True), count * (count - 2)]
    sizes += [listed.size] if listed else []
    return sizes + [736] * (count == 32)


def electrode_count(size: int, given: Instrument | None) -> int:
    """That of the user's instrument, or of the likeliest ring with `size` values; else 0."""
    return given.electrodes.count if given else _counts_by_size().get(size, 0)


def _pair_sets(rows: np.ndarray) -> set[bytes]:
    return {row.tobytes() for row in rows != 0}


def _as_stated(given: Instrument, size: int) -> Iterator[tuple[str, Protocol]]:
    """Protocols of `size` values that agree with all that is stated of the user's."""
    own, stated = given.protocol, PROTOCOL_PARTS - given.guessed
    if (listed := _row_by_row(own)) and listed.size == size:
        yield "its drives and meters, paired row by row", listed
    meters_rise = (np.diff(own.meters.argmin(1))[np.diff(own.drives) == 0] > 0).all()
    rotating = not ("order" in stated and meters_rise)
    count, current = given.electrodes.count, own.currents.max()
    for pattern, other in usual_protocols(count, size, current, rotating=rotating):
        drives = "drive" not in stated or _pair_sets(other.currents) <= _pair_sets(own.currents)
        meters = "measure" not in stated or _pair_sets(other.meters) <= _pair_sets(own.meters)
        if drives and meters:
            yield pattern, other


def guess_instrument(size: int, given: Instrument | None) -> tuple[Instrument, str]:
    """The likeliest instrument with `size` values in a frame, and a sentence that says so."""
    if given is None and size in _DEVICE_SIZES:
        device = replace(BUILTIN[_DEVICE_SIZES[size]](), calibrated=False, guessed=PROTOCOL_PARTS)
        if device.protocol.size != size:
            device = replace(device, protocol=next(usual_protocols(32, size, NOMINAL_CURRENT))[1])
        return device, f"Frames of {size} values were taken to come from {device.name}."
    if given and (agreeing := next(_as_stated(given, size), None)):
        pattern, protocol = agreeing
        return replace(given, protocol=protocol), (
            f"Frames have {size} values, not the {given.protocol.size} of {given.name}, and were "
            f"read as {pattern}."
        )
    count = electrode_count(size, given)
    current = given.protocol.currents.max() if given else NOMINAL_CURRENT
    found = next(usual_protocols(count, size, current), None) if count else None
    if found is None:
        raise InputError(f"Frames of {size} values {unfit(given, (size,))}")
    pattern, protocol = found
    if given:
        return replace(given, protocol=protocol, guessed=PROTOCOL_PARTS), (
            f"Frames have {size} values, not the {given.protocol.size} of {given.name}, so its "
            f"patterns were not used, but {pattern}."
        )
    name = f"{pattern.split()[0]}{count}"
    return ring_instrument(name, protocol, calibrated=False, guessed=PROTOCOL_PARTS), (
        f"Frames of {size} values were taken to come from {count} electrodes, {ASSUMED_NUMBERING}"
    )


def padded_instrument(blank: np.ndarray, given: Instrument | None) -> Instrument | None:
    """The instrument whose values on driven electrodes are just those that are `blank`.

    EIDORS and many devices keep a place for each of those and write zero, which states the
    protocol as surely as a header would.
    """
    count = math.isqrt(len(blank))
    if count**2 != len(blank) or not 2 * count <= blank.sum() <= 4 * count:
        return None
    if given and (given.electrodes.count != count or "drive" not in given.guessed):
        return None
    current = given.protocol.currents.max() if given else NOMINAL_CURRENT
    for rotating in False, True:
        for pattern, protocol in usual_protocols(count, len(blank), current, rotating=rotating):
            if (protocol.on_driven == blank).all():
                name = f"{pattern.split()[0]}{count}"
                ring = given or ring_instrument(name, protocol, calibrated=False)
                return replace(ring, protocol=protocol, guessed=frozenset(), selected=None)
    return None


def unfit(instrument: Instrument | None, shape: tuple[int, ...]) -> str:
    """The end of a sentence that refuses numbers of some shape."""
    if instrument is None:
        return "fit no usual ring (16 electrodes give 208 or 256). Name the instrument."
    counts = [count for side in shape if (count := electrode_count(side, None)) in USUAL_COUNTS]
    other = f", but suit {counts[-1]} electrodes" if counts else ""
    return (
        f"do not fit {instrument.name}, which measures {instrument.protocol.size}{other}. "
        "Name the right instrument, or list each value's four electrodes in it as `protocol`."
    )

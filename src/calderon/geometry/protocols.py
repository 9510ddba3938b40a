"""The protocols that devices usually have, and their names."""

from collections.abc import Iterator

import numpy as np

from calderon.geometry.instrument import Protocol

SENTEC_SKIP = 4


def all_pairs(count: int, current: float) -> Protocol:
    """Two-electrode values of the pairs (1, 2), (1, 3) … (2, 3) …, each driven and measured."""
    return Protocol.of_electrodes(count, np.c_[np.triu_indices(count, 1)], current=current)


def _clear_of_drives(count: int, skip: int, current: float) -> Protocol:
    """Pairs in fixed order, but for the meters on a driven electrode or beside one."""
    pairs = Protocol.pairs(
        count, drive_skip=skip, measure_skip=skip, rotating=False, current=current
    )
    beside = np.roll(pairs.currents != 0, 1, axis=1) | np.roll(pairs.currents != 0, -1, axis=1)
    return pairs.subset(~(beside & pairs.probes).any(1))


def usual_protocols(
    count: int, size: int, current: float, *, rotating: bool = True
) -> Iterator[tuple[str, Protocol]]:
    """The usual protocols that give `size` values on `count` electrodes, likeliest first."""
    spans = [(0, 0), (count // 2 - 1, 0)]
    for skip in range(1, count // 2):
        spans += [(skip, skip), (skip, 0), (0, skip)]
    for drive, measure in dict.fromkeys(spans):
        on_driven = len({j % count for j in (0, drive + 1, -measure - 1, drive - measure)})
        if size in (count * count, count * (count - on_driven)):
            yield (
                f"{span_name(drive, count)} drive and {span_name(measure, count)} measurement",
                Protocol.pairs(
                    count,
                    drive_skip=drive,
                    measure_skip=measure,
                    rotating=rotating,
                    driven=size == count * count,
                    current=current,
                ),
            )
    if 2 * size == count * (count - 3):
        full = Protocol.pairs(count, rotating=False, current=current)
        name = "adjacent drive and measurement without reciprocal values"
        yield name, full.subset(full.first_of_reciprocals)
    if 2 * size == count * (count - 1):
        yield "two-electrode values of all pairs", all_pairs(count, current)
    if (count, size) == (32, 736):
        for skip in SENTEC_SKIP, 2, 3, *range(5, 14):
            name = f"{span_name(skip, count)} without the values on or beside driven electrodes"
            yield name, _clear_of_drives(count, skip, current)
    if size == count * (count - 1):
        angles = 2 * np.pi * np.arange(1, count + 1) / count
        yield "trigonometric drive", Protocol.trigonometric(angles, current=current)


def span_name(skip: int, count: int) -> str:
    """What users call pairs with `skip` electrodes between their two."""
    return "adjacent" if not skip else "opposite" if 2 * skip + 2 == count else f"skip-{skip}"

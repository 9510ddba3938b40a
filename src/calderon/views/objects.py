"""The objects in an image, and its places, in the units that its owner thinks in."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from calderon.data.image import Image
from calderon.data.labels import CONDUCTIVE, RESISTIVE
from calderon.views.sections import length_unit

_LEAST_SHARE = 0.002  # Of the body. Smaller specks are finer than any rig resolves.
_MOST_LISTED = 12


class Region(NamedTuple):
    """A connected region with one label.

    Attributes:
        middle: Its centre of mass; x, y and, in 3D, z.
        width: The diameter of a disk, or a ball, of its size.
        change: The median of its pixels' relative change.
        is_sure: Whether the intervals of most of its pixels exclude no change; None without any.
    """

    kind: str
    middle: np.ndarray
    width: float
    change: float
    is_sure: bool | None


def objects_in(image: Image) -> list[Region]:
    """Those of one frame, the largest first."""
    inside, change, found = image.inside, image.change[0], []
    pixel = np.prod([axis[1] - axis[0] for axis in image.axes])
    ball = np.pi / 4 if image.dimension == 2 else np.pi / 6  # Its size, for a diameter of 1.
    for label, kind, end, sign in (
        (RESISTIVE, "less conductive", image.upper, -1),
        (CONDUCTIVE, "more conductive", image.lower, 1),
    ):
        regions, _ = ndimage.label((image.labels[0] == label) & inside)
        for own in ndimage.value_indices(regions, ignore_value=0).values():
            if len(own[0]) < _LEAST_SHARE * inside.sum():
                continue
            sure = None if end is None else sign * (end[0][own] - image.baseline[0]) > 0
            middle = [axis[i].mean() for axis, i in zip(image.axes, own[::-1], strict=True)]
            found.append(
                Region(
                    kind=kind,
                    middle=np.array(middle),
                    width=float(len(own[0]) * pixel / ball) ** (1 / image.dimension),
                    change=float(np.median(change[own])),
                    is_sure=None if sure is None else bool(sure.mean() > 0.5),
                )
            )
    return sorted(found, key=lambda one: -one.width)[:_MOST_LISTED]


def _change(change: float) -> str:
    """In per cent; or, past a doubling, as a factor of two digits."""
    return f"{change:+.0%}" if change <= 1 else f"{float(f'{1 + change:.2g}'):g}-fold"


def object_rows(image: Image) -> list[list[str]]:
    """`objects_in` in words, for a table: kind, place, width and change."""
    unit, factor = length_unit(image)
    digits = max(0, 2 - int(np.floor(np.log10(factor * np.ptp(image.x)))))
    return [
        [
            {True: "Surely ", False: "Perhaps ", None: "Something "}[one.is_sure] + one.kind,
            f"({', '.join(f'{x:z.{digits}f}' for x in factor * one.middle)}) {unit}",
            f"{factor * one.width:.{digits}f} {unit}",
            _change(one.change),
        ]
        for one in objects_in(image)
    ]

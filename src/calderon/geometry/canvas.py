"""Where an image's pixels lie, for a body other than the unit disk or ball."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True, eq=False)
class Canvas:
    """A box of pixels round a body, in the body's own coordinates.

    Attributes:
        axes: x of each column, y of each row and, in 3D, z of each slice.
        inside: Which pixels lie in the body, shape ([slices,] rows, columns).
        outline: In 2D, the ends of the boundary's segments, shape (segments, 2, 2).
        electrodes: For each electrode, the corners of its facets, shape (facets, corners, d).
        unit: Of the coordinates; empty where it is not known.
    """

    axes: tuple[np.ndarray, ...]
    inside: np.ndarray
    outline: np.ndarray | None = None
    electrodes: tuple[np.ndarray, ...] = ()
    unit: str = ""

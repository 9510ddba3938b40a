"""Reconstructed images, with what is known of their worth."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from calderon.data.write import Header
from calderon.geometry.grids import in_disk, pixel_axis
from calderon.geometry.instrument import Instrument

PER_FRAME = "conductivity", "labels", "baseline", "misfit", "noise", "model"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Frameset:
    """Images of one or more frames, with rows of increasing y.

    Attributes:
        conductivity: In `unit`, shape (frames, rows, columns). Outside the body it has the
            background's value.
        labels: 0 background, 1 resistive, 2 conductive; the same shape.
        baseline: The conductivity that `change` is measured from, shape (frames,): the
            reference's, or else the frame's own background.
        misfit: The residual of each image's simulated data, in units of the noise: about 1 when
            it explains the data. NaN where the check was left out.
        noise: The noise level estimated from each frame, as a fraction.
        model: The name of the model that drew each frame.
        instrument: None for NtD data.
        difference: Whether the frames were imaged against a reference.
        frame_rate: Frames a second, where known.
        notes: What was assumed or mended on the way, one sentence each.
    """

    conductivity: np.ndarray
    labels: np.ndarray
    baseline: np.ndarray
    misfit: np.ndarray
    noise: np.ndarray
    model: np.ndarray
    instrument: Instrument | None = None
    difference: bool = False
    frame_rate: float | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.conductivity)

    def __repr__(self) -> str:
        frames, rows, columns = self.conductivity.shape
        models = ", ".join(np.unique(self.model))
        return f"<{type(self).__name__}: {frames} × {rows} × {columns}, by {models}>"

    @property
    def x(self) -> np.ndarray:
        """The coordinate of each column, in radii of the body."""
        return pixel_axis(self.conductivity.shape[2])

    @property
    def y(self) -> np.ndarray:
        """The coordinate of each row, in radii of the body."""
        return pixel_axis(self.conductivity.shape[1])

    @property
    def unit(self) -> str:
        return self.instrument.conductivity_unit if self.instrument else "S"

    @property
    def change(self) -> np.ndarray:
        """Relative change from `baseline`, positive where more conductive."""
        return self.conductivity / self.baseline[:, None, None].astype(np.float32) - 1

    @property
    def curve(self) -> np.ndarray:
        """The mean of `change` over the body, for each frame."""
        inside = in_disk(self.conductivity.shape[1:]).ravel().astype(np.float32)
        return self.conductivity.reshape(len(self), -1) @ inside / inside.sum() / self.baseline - 1

    def per_frame(self) -> dict[str, np.ndarray]:
        """The fields that have an entry for each frame."""
        return {name: getattr(self, name) for name in PER_FRAME}

    def take(self, frames: slice | np.ndarray) -> Self:
        """Some of the frames."""
        changes: dict[str, Any] = {name: array[frames] for name, array in self.per_frame().items()}
        return replace(self, **changes)

    def arrays(self) -> dict[str, np.ndarray]:
        """What a file holds of each frame."""
        return {**self.per_frame(), "change": self.change, "curve": self.curve}

    def header(self, count: int) -> Header:
        """What a file of `count` such frames holds once."""
        attributes: dict[str, str | float] = {"unit": self.unit, "notes": "\n".join(self.notes)}
        arrays = {"x": self.x, "y": self.y}
        if self.frame_rate:
            attributes["frame_rate"] = self.frame_rate
        if self.instrument:
            arrays["electrode_angles"] = self.instrument.electrodes.centres
        return Header(count=count, arrays=arrays, attributes=attributes)

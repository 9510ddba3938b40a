"""Reconstructed images, with what is known of their worth."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from calderon.data.write import Header
from calderon.geometry.canvas import Canvas
from calderon.geometry.grids import in_disk, pixel_axis
from calderon.geometry.instrument import Instrument

PER_FRAME = (
    *("conductivity", "labels", "baseline", "misfit", "noise", "model"),
    *("lower", "upper", "probabilities", "samples", "outside", "susceptivity"),
)


class OnDemand:
    """An optional array that may be given as a function, which is called on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, frames: object, value: np.ndarray | Callable[[], np.ndarray] | None) -> None:
        vars(frames)[self._name] = value

    def __get__(self, frames: object, owner: type | None = None) -> np.ndarray | None:
        if frames is None:
            return None  # The field's default.
        if callable(value := vars(frames)[self._name]):
            value = vars(frames)[self._name] = value()
        return value


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Frameset:
    """Images of one or more frames, with rows of increasing y.

    Attributes:
        conductivity: In `unit`, shape (frames, rows, columns), or in 3D (frames, slices, rows,
            columns). Outside the body it has the background's value.
        labels: 0 background, 1 resistive, 2 conductive; the same shape.
        baseline: The conductivity that `change` is measured from, shape (frames,): the
            reference's, or else the frame's own background.
        misfit: The residual of each image's simulated data, in units of the noise: about 1 when
            it explains the data. NaN where the check was left out.
        noise: The noise level estimated from each frame, as a fraction.
        model: The name of the model or method that drew each frame.
        lower, upper: The 90% interval of each pixel's conductivity, for learned images.
        probabilities: Of each label, shape (frames, 3, rows, columns), for models that segment.
        samples: Posterior draws, shape (frames, draws, rows, columns), if asked for.
        outside: Whether each frame is unlike the data that its model was calibrated on.
        susceptivity: The imaginary part of the admittivity, if the data's phase was used.
        canvas: Where the pixels lie; None for the unit disk and the unit ball.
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
    lower: OnDemand = OnDemand()
    upper: OnDemand = OnDemand()
    probabilities: OnDemand = OnDemand()
    samples: np.ndarray | None = None
    outside: np.ndarray | None = None
    susceptivity: np.ndarray | None = None
    canvas: Canvas | None = None
    instrument: Instrument | None = None
    difference: bool = False
    frame_rate: float | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.conductivity)

    def __repr__(self) -> str:
        shape = " × ".join(map(str, self.conductivity.shape))
        return f"<{type(self).__name__}: {shape}, by {', '.join(np.unique(self.model))}>"

    @property
    def dimension(self) -> int:
        return self.conductivity.ndim - 1

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """x, y and, in 3D, z: in radii of a round body, and otherwise in the body's own unit."""
        if self.canvas:
            return self.canvas.axes
        return tuple(map(pixel_axis, self.conductivity.shape[:0:-1]))

    @property
    def inside(self) -> np.ndarray:
        """Which pixels lie in the body."""
        return self.canvas.inside if self.canvas else in_disk(self.conductivity.shape[1:])

    @property
    def x(self) -> np.ndarray:
        """The coordinate of each column."""
        return self.axes[0]

    @property
    def y(self) -> np.ndarray:
        """The coordinate of each row."""
        return self.axes[1]

    @property
    def z(self) -> np.ndarray | None:
        """The coordinate of each slice of a volume."""
        return self.axes[2] if self.dimension == 3 else None

    @property
    def unit(self) -> str:
        return self.instrument.conductivity_unit if self.instrument else "S"

    @property
    def change(self) -> np.ndarray:
        """Relative change from `baseline`, positive where more conductive."""
        baseline = self.baseline.astype(np.float32).reshape(-1, *[1] * self.dimension)
        return self.conductivity / baseline - 1

    @property
    def curve(self) -> np.ndarray:
        """The mean of `change` over the body, for each frame."""
        inside = self.inside.ravel().astype(np.float32)
        return self.conductivity.reshape(len(self), -1) @ inside / inside.sum() / self.baseline - 1

    def per_frame(self) -> dict[str, np.ndarray]:
        """The fields that have an entry for each frame."""
        return {name: array for name in PER_FRAME if (array := getattr(self, name)) is not None}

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
        arrays = dict(zip("xyz", self.axes, strict=False))
        if self.frame_rate:
            attributes["frame_rate"] = self.frame_rate
        if self.dimension == 3:
            attributes["dimension"] = 3
        if self.canvas:
            arrays["inside"] = self.inside.astype(np.uint8)
        elif self.instrument:
            arrays["electrode_angles"] = self.instrument.electrodes.centres
        return Header(count=count, arrays=arrays, attributes=attributes)

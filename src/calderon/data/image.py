"""Reconstructed images, with what is known of their worth."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from calderon.data.labels import label
from calderon.data.origin import Origin
from calderon.data.write import MAX_MEMORY_BYTES, Header, gather, peek
from calderon.data.writers import save_images
from calderon.geometry.canvas import Canvas
from calderon.geometry.grids import in_disk, pixel_axis
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, spares_inputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

PER_FRAME = (
    *("conductivity", "labels", "baseline", "misfit", "noise", "model", "sample_misfit"),
    *("lower", "upper", "probabilities", "samples", "outside", "susceptivity", "frequency"),
)
_ON_DEMAND = "lower", "upper", "probabilities", "susceptivity"
LEAST_CONTRAST = 1e-3
"""Stands in for a conductivity that is not positive, where a logarithm or a solve needs one."""
_DERIVED: Any = None  # The default of a field that follows from the conductivity.


def as_images(array: Any) -> np.ndarray:
    """Real images (frames, rows, columns) or volumes, from an array or a tensor."""
    images = np.asarray(array.numpy(force=True) if hasattr(array, "detach") else array)
    images = images[None] if images.ndim == 2 else images
    images = images[:, 0] if images.ndim == 4 and images.shape[1] == 1 else images  # A channel.
    if images.ndim not in (3, 4) or min(images.shape[1:]) < 3 or images.dtype.kind not in "fiub":
        raise InputError(
            f"An array of shape {images.shape} and type {images.dtype} is not a set of images. "
            "Give real (frames, rows, columns), with slices before the rows in 3D."
        )
    return images if images.dtype.kind == "f" else images.astype(np.float32)


def rim_level(images: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The median of each image over the body's outermost pixels, or 1 if that is not positive."""
    from scipy.ndimage import binary_erosion

    rim = np.ma.masked_invalid(images[:, inside & ~binary_erosion(inside)])
    level = np.ma.median(rim, axis=1).filled(0)
    return np.where(level > 0, level, 1.0)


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


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    """Images of one or more frames, with rows of increasing y.

    Only `conductivity` is needed to make one; a lone 2D image may lack the axis of frames.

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
        sample_misfit: The misfit of each draw, shape (frames, draws), where draws are checked.
        outside: Whether each frame is unlike the data that its model was calibrated on.
        susceptivity: The imaginary part of the admittivity, if the data's phase was used.
        frequency: Of each frame in Hz, if each of a measurement's frequencies was imaged.
        canvas: Where the pixels lie; None for the unit disk and the unit ball.
        instrument: None for NtD data.
        difference: Whether the frames were imaged against a reference.
        is_chest: Whether the body is a chest. Its front is then at high y, and its right at low x.
        frame_rate: Frames a second, where known.
        notes: What was assumed or mended on the way, one sentence each.
        reference_body: The reference's conductivity over `baseline`, if it is not homogeneous.
        origin: The measurement, for the report.

    Example:
        >>> image = Image(np.pad(np.full((4, 4), 6.0), 6, constant_values=2))
        >>> print(image.baseline, image.change.max(), image.labels.max())
        [2.] 2.0 2
    """

    conductivity: np.ndarray
    _: KW_ONLY
    labels: np.ndarray = _DERIVED
    baseline: np.ndarray = _DERIVED
    misfit: np.ndarray = _DERIVED
    noise: np.ndarray = _DERIVED
    model: np.ndarray = _DERIVED
    lower: OnDemand = OnDemand()
    upper: OnDemand = OnDemand()
    probabilities: OnDemand = OnDemand()
    samples: np.ndarray | None = None
    sample_misfit: np.ndarray | None = None
    outside: np.ndarray | None = None
    susceptivity: OnDemand = OnDemand()
    frequency: np.ndarray | None = None
    canvas: Canvas | None = None
    instrument: Instrument | None = None
    difference: bool = False
    is_chest: bool = False
    frame_rate: float | None = None
    notes: tuple[str, ...] = ()
    reference_body: np.ndarray | None = None
    origin: Origin | None = None

    def __post_init__(self) -> None:
        fields, images = vars(self), as_images(self.conductivity)
        fields["conductivity"] = images
        for name, value in ("misfit", np.nan), ("noise", np.nan), ("model", "custom"):
            if np.ndim(fields[name]) == 0:
                fields[name] = np.full(len(images), value if fields[name] is None else fields[name])
        if self.baseline is None:
            fields["baseline"] = rim_level(images, self.inside)
        if self.labels is None:
            contrasts = np.nan_to_num(self.change + 1, nan=1).clip(LEAST_CONTRAST)
            fields["labels"] = label(np.log(np.where(self.inside, contrasts, 1)))

    @classmethod
    def of(cls, parts: Iterable["Image"], count: int, *, lazy: bool = False) -> "Image":
        """The `count` frames of consecutive parts, in memory.

        If `lazy`, what the parts make on first use waits until the whole is first asked for it.
        """
        first, parts = peek(parts)
        if len(first) == count:
            return first
        remedy = "Ask for fewer pixels, or use `calderon.stream` or the command."
        join = partial(gather, count=count, most_bytes=MAX_MEMORY_BYTES, remedy=remedy)
        waiting: dict[str, list[Any]] = {
            name: [] for name in _ON_DEMAND if lazy and vars(first)[name] is not None
        }

        def at_once(part: Image) -> dict[str, np.ndarray]:
            for name, fields in waiting.items():
                fields.append(vars(part)[name])
            return part.having(**dict.fromkeys(waiting)).per_frame()

        def later(name: str, fields: list[Any]) -> np.ndarray:
            return join({name: field() if callable(field) else field} for field in fields)[name]

        arrays: dict[str, Any] = join(map(at_once, parts))
        arrays |= {name: partial(later, name, fields) for name, fields in waiting.items()}
        return first.having(**arrays, origin=first.origin and first.origin.spanning(count))

    def having(self, **fields: Any) -> Self:
        """A copy with other fields. Unlike `replace`, it leaves the intervals uncomputed."""
        return type(self)(**vars(self) | fields)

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
        if self.instrument:
            return self.instrument.conductivity_unit
        return "S/m" if self.dimension == 3 else "S"

    @property
    def change(self) -> np.ndarray:
        """Relative change from `baseline`, positive where more conductive."""
        baseline = self.baseline.astype(np.float32).reshape(-1, *[1] * self.dimension)
        body = 1 if self.reference_body is None else self.reference_body
        return self.conductivity / (baseline * body) - 1

    @property
    def curve(self) -> np.ndarray:
        """The mean of `change` over the body's finite pixels, for each frame; NaN without any."""
        body = 1 if self.reference_body is None else self.reference_body
        weights = (self.inside / (body * self.inside.sum())).ravel().astype(np.float32)
        with np.errstate(invalid="ignore"):
            curve = np.vecdot(self.conductivity.reshape(len(self), -1), weights) / self.baseline - 1
        for frame in np.flatnonzero(~np.isfinite(curve)):
            known = np.ma.masked_invalid((self.conductivity[frame] / body)[self.inside])
            curve[frame] = np.ma.filled(known.mean(), np.nan) / self.baseline[frame] - 1
        return curve

    def per_frame(self) -> dict[str, np.ndarray]:
        """The fields that have an entry for each frame."""
        return {name: array for name in PER_FRAME if (array := getattr(self, name)) is not None}

    def take(self, frames: slice | np.ndarray) -> Self:
        """Some of the frames."""
        arrays = {name: array[frames] for name, array in self.per_frame().items()}
        return self.having(**arrays, origin=self.origin and self.origin.take(frames))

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
        if self.instrument and not self.instrument.body:
            arrays["electrode_angles"] = self.instrument.electrodes.centres
        return Header(count=count, arrays=arrays, attributes=attributes)

    @property
    def files(self) -> frozenset[Path]:
        """Those that it was made from, which `save` will not overwrite."""
        return self.origin.files if self.origin else frozenset()

    def __getstate__(self) -> dict[str, Any]:
        # The measurement may be an open file, and the intervals a function not yet called.
        return vars(self) | self.per_frame() | {"origin": None}

    @spares_inputs
    def save(self, path: PathLike) -> None:
        """Write a file, whose suffix picks what it holds.

        That is a picture (.png), an animation (.gif), a report (.html), a grid for ParaView (.vti,
        .vtk, .vtkhdf) or the arrays (.npz, .mat, .h5).
        """
        save_images([self], len(self), path)

    @overload
    def plot(self, figure: "Figure | None" = None, *, frame: int | None = None) -> "Figure": ...
    @overload
    def plot(self, *, ax: "Axes", frame: int | None = None) -> "AxesImage": ...
    def plot(self, figure: Any = None, *, ax: Any = None, frame: int | None = None) -> Any:
        """Draw with matplotlib, in the body's coordinates.

        Args:
            figure: An empty figure to draw on, such as `pyplot.figure()` to get a window.
            ax: Axes to draw only the conductivity on, with a colour bar beside them. Of a volume,
                that is the level slice through its strongest object.
            frame: Which frame to draw. By default a recording's strongest, and else the first few,
                or on `ax` the first.

        Returns:
            The figure; or with `ax` the image, which has `set_cmap`, `set_clim` and `colorbar`.
        """
        return resolve_name("calderon.views.pictures:plot")(self, figure, ax, frame)

    def to_sequence(self) -> Any:
        """A recording as eitprocessing's `Sequence`, which needs the extra `lungs`.

        Its images are 32 × 32 over the body's box, in per cent, and positive for more air.
        """
        return resolve_name("calderon.ventilation.exchange:as_sequence")(self)

    def _repr_png_(self) -> bytes:
        return resolve_name("calderon.views.pictures:as_png")(self)

    def _repr_html_(self) -> str:
        return resolve_name("calderon.views.pictures:as_html")(self)

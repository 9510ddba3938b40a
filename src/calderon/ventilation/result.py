"""What `calderon.lungs` gives, and the files that it is written to."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np

from calderon.data.csv_writer import write_columns
from calderon.data.image import Image
from calderon.data.write import ARRAY_SUFFIXES, Header, write_arrays
from calderon.runtime.files import PathLike, atomic, check_output, spares_inputs
from calderon.runtime.table import Table
from calderon.ventilation.titration import Titration

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PER_FILE = (
    *("tidal", "pulsatility", "rate", "heart_rate", "variation", "level", "right", "left"),
    *("layers", "quadrants", "centre", "inhomogeneity", "delay"),
)
PARTS = {
    "layers": ("layer_1", "layer_2", "layer_3", "layer_4"),
    "quadrants": ("front_right", "front_left", "back_right", "back_left"),
}
"""The columns that a table gives to the measures of four numbers."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Ventilation:
    """The breaths of one or more recordings of a chest. Arrays have an entry for each recording.

    Images have rows of increasing y: the front is at high y, and the subject's right at low x.

    Attributes:
        names: Of the recordings.
        tidal: The mean breath in `unit`, positive where air enters.
        pulsatility: The mean heartbeat, positive where it is in step with its strongest pixel,
            which is usually in the heart; NaN if none stands out.
        lung: The pixels that the shares are taken over, in all recordings.
        rate, heart_rate: A minute.
        variation: The mean of `tidal` over the body.
        level: The mean end-expiratory level against the first recording's, in `unit`.
        right, left, layers, quadrants, centre, inhomogeneity: Of `tidal`; see `regions.measures`.
        delay: The median over the breaths of `regions.delay`.
        breaths: Columns with a row for each breath: its recording's number `file` from 0, its
            `start`, `peak` and `end` in seconds, and its own measures.
        curves: For each recording, the rows of its time in seconds, its air and its heartbeat.
        titration: Collapse and overdistension, if the levels of PEEP were given.
        unit: "%" for a fall of conductivity, or "a.u." for a monitor's own images.
        body: An image of nothing, which knows the outline, the electrodes and the method.
        notes: What was assumed or mended on the way, one sentence each.
        files: Those that were read, which `save` will not overwrite.
    """

    names: tuple[str, ...]
    tidal: np.ndarray
    pulsatility: np.ndarray
    lung: np.ndarray
    rate: np.ndarray
    heart_rate: np.ndarray
    variation: np.ndarray
    level: np.ndarray
    right: np.ndarray
    left: np.ndarray
    layers: np.ndarray
    quadrants: np.ndarray
    centre: np.ndarray
    inhomogeneity: np.ndarray
    delay: np.ndarray
    breaths: dict[str, np.ndarray]
    curves: tuple[np.ndarray, ...]
    titration: Titration | None
    unit: str
    body: Image
    notes: tuple[str, ...]
    files: frozenset[Path]

    @property
    def x(self) -> np.ndarray:
        return self.body.x

    @property
    def y(self) -> np.ndarray:
        return self.body.y

    @property
    def inside(self) -> np.ndarray:
        return self.body.inside

    def __repr__(self) -> str:
        return f"<Ventilation: {len(self.breaths['file']):,} breaths in {', '.join(self.names)}>"

    def summary(self) -> list[list[str]]:
        """A table of text: a row of headings, and one for each recording."""

        def texts(values: np.ndarray, form: str) -> list[str]:
            rows = np.reshape(values, (len(self.names), -1))
            return [" ".join(f"{v:z{form}}" for v in row).replace("nan", "–") for row in rows]

        # Levels are differences, so they are rounded as finely as the breaths' size is.
        digits = 2 - int(np.floor(np.log10(np.abs(self.variation).max())))
        columns = {
            "File": list(self.names),
            "Breaths": texts(np.bincount(self.breaths["file"]).astype(float), ".0f"),
            "Rate/min": texts(self.rate, ".1f"),
            "Heart/min": texts(self.heart_rate, ".0f"),
            f"Tidal {self.unit}": texts(self.variation, ".3g"),
            f"Level {self.unit}": texts(self.level.round(digits), ".3g"),
            "Right %": texts(self.right, ".1f"),
            "Layers %": texts(self.layers, "2.0f"),
            "Centre %": texts(self.centre, ".1f"),
            "GI": texts(self.inhomogeneity, ".2f"),
            "Delay %": texts(self.delay, ".1f"),
        }
        if self.titration:
            columns["PEEP"] = texts(self.titration.peep, "g")
            columns["Collapse %"] = texts(self.titration.collapse, ".1f")
            columns["Overdistension %"] = texts(self.titration.overdistension, ".1f")
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]

    def columns(self) -> dict[str, np.ndarray]:
        """`breaths` with one number in each cell, as `pandas.DataFrame` takes it."""
        columns: dict[str, np.ndarray] = {}
        for name, values in self.breaths.items():
            parts = zip(PARTS[name], values.T, strict=True) if name in PARTS else [(name, values)]
            columns |= dict(parts)
        return columns

    @spares_inputs
    def save(self, path: PathLike) -> None:
        """Write the breaths (.csv), arrays (.npz, .mat, .h5), a picture (.png) or an .html."""
        with atomic(check_output(path, OUTPUTS)) as scratch:
            OUTPUTS[scratch.suffix](self, scratch)

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Draw with matplotlib; on an empty figure such as `pyplot.figure()`, if one is given."""
        return resolve_name("calderon.views.lungs:figure_of")(self, figure)

    def _repr_png_(self) -> bytes:
        return resolve_name("calderon.views.lungs:png")(self)


def _write_table(found: Ventilation, path: Path) -> None:
    names = np.array(found.names)[found.breaths["file"]]
    write_columns(path, [found.columns() | {"file": names}])


def _write_arrays(found: Ventilation, path: Path) -> None:
    time, curve, heartbeat = np.concatenate(found.curves, axis=1)
    shared = {name: getattr(found, name) for name in ("x", "y", "inside", "lung")}
    shared |= {f"breath_{name}": values for name, values in found.breaths.items()}
    shared |= {"time": time, "curve": curve, "heartbeat": heartbeat}
    each = {name: getattr(found, name) for name in _PER_FILE}
    each["names"] = np.array(found.names)
    each["frames"] = np.array([rows.shape[1] for rows in found.curves])
    each |= vars(found.titration) if found.titration else {}
    texts = {"unit": found.unit, "notes": "\n".join(found.notes)}
    write_arrays(path, Header(count=len(found.names), arrays=shared, attributes=texts), [each])


OUTPUTS: Table[Callable[[Ventilation, Path], None]] = Table(
    "output",
    {
        ".csv": _write_table,
        **dict.fromkeys(ARRAY_SUFFIXES, _write_arrays),
        ".png": "calderon.views.lungs:write_png",
        ".html": "calderon.views.lungs:write_page",
    },
)

"""What a report says of the measurement: its health, and its values beside an image's own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calderon.data.image import Image
from calderon.data.lazy import fullest
from calderon.data.measurement import BallData, ElectrodeData, NtdData
from calderon.data.origin import Origin
from calderon.forward.domains import DOMAINS
from calderon.inverse.calibration import calibrate
from calderon.quality.diagnosis import RingDiagnosis
from calderon.quality.inspection import inspection_of
from calderon.quality.likeness import typical_size
from calderon.quality.values import trusted_values
from calderon.views.states import electrode_states

_MODES = {2: 8, 3: 4}  # The rest of a matrix holds little but the background.
_CELLS = {2: 96, 3: 40}
_MOST_VALUES = 4096
_CONTRAST = 1e6


@dataclass(frozen=True, kw_only=True, eq=False)
class Comparison:
    """How to set images' simulated data beside the measured.

    Attributes:
        values: Images → the measured and the simulated values, shape (frames, 2, values).
        numbers: The place of each of those values in a frame.
        label, order: Of the values, and of their places.
        explanation: What is compared, in sentences.
    """

    values: Callable[[Image], np.ndarray]
    numbers: np.ndarray
    label: str
    order: str
    explanation: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    """What is known of the measurement behind some images.

    Attributes:
        name: Of its file.
        facts: Labelled findings.
        electrodes: Each one's state (as `electrode_states` gives it) and its reciprocity error.
    """

    name: str = "Reconstruction"
    facts: tuple[tuple[str, str], ...] = ()
    electrodes: tuple[tuple[str, float], ...] = ()
    comparison: Comparison | None = None


def _compared(departures: Callable[..., np.ndarray], size: int) -> Callable[[Image], np.ndarray]:
    """Make `Comparison.values`, in which blank images give NaN.

    `departures` gives the `size` measured and simulated values of the other frames, from their
    data, their images divided by the baselines, and those baselines.
    """

    def values(images: Image) -> np.ndarray:
        origin = images.origin
        assert origin
        bodies = (images.change + 1).clip(1 / _CONTRAST, _CONTRAST)
        drawn = np.isfinite(bodies[:, images.inside]).all(1)
        pairs = np.full((len(images), 2, size), np.nan)
        if drawn.any():
            bodies = np.where(images.inside, bodies[drawn], 1)
            pairs[drawn] = departures(origin.measured()[drawn], bodies, images.baseline[drawn])
        return pairs

    return values


def _of_matrices(data: NtdData | BallData) -> Comparison:
    domain, ball = DOMAINS[data.dimension], data.dimension == 3
    cells = _CELLS[data.dimension]
    unit = domain.unit(top := min(data.n_modes, _MODES[data.dimension]))

    def departures(ntd: np.ndarray, bodies: np.ndarray, baselines: np.ndarray) -> np.ndarray:
        arcs, levels = getattr(data, "arcs", None), baselines[:, None, None]
        simulated = domain.solve(bodies, cells, len(arcs.currents) // 2 if arcs else top)
        simulated = domain.truncate(arcs.completed(simulated), top) if arcs else simulated
        pairs = domain.truncate(ntd, top) - unit / levels, (simulated - unit) / levels
        return np.stack(pairs, 1).reshape(len(ntd), 2, -1)

    return Comparison(
        values=_compared(departures, unit.size),
        numbers=np.arange(unit.size) + 1,
        label="Less the background (Ω)",
        order="Entry, row by row",
        explanation=f"The NtD matrix up to {'degree' if ball else 'frequency'} {top}, and the "
        "image's own, each less that of the homogeneous background.",
    )


def _of_voltages(data: ElectrodeData) -> Comparison:
    calibrated = calibrate(data)
    instrument, protocol, reference = data.instrument, data.instrument.protocol, data.reference
    problem = calibrated.on_mesh
    live = np.isfinite(fullest(calibrated.probes) if reference is None else reference)
    trusted = problem.kept[trusted_values(protocol, live)[problem.kept]]
    shown = trusted[:: -(-len(trusted) // _MOST_VALUES)]

    def departures(frames: np.ndarray, bodies: np.ndarray, baselines: np.ndarray) -> np.ndarray:
        scale = problem.level / baselines[:, None] if reference is None else 1
        pairs = calibrated.mesh_check(max(bodies.shape[1:])).simulate(bodies)
        measured = (frames - scale * problem.unchanged.real)[:, shown]
        simulated = scale * problem.volts(pairs)[:, np.searchsorted(problem.kept, shown)]
        return np.stack([measured, simulated], 1) * (1000 if instrument.calibrated else 1)

    left_out = (
        " Values on electrodes that carry current are left out: they mostly show the contact."
        if protocol.on_driven.any() and not protocol.on_driven[trusted].any()
        else ""
    )
    against = "homogeneous body" if reference is None else "reference"
    thinned = f" This is {len(shown):,} of {len(trusted):,} values." * (len(shown) < len(trusted))
    return Comparison(
        values=_compared(departures, len(shown)),
        numbers=shown + 1,
        label=f"Change ({'mV' if instrument.calibrated else 'unit of the file'})",
        order="Value of the frame",
        explanation=f"How each voltage differs from that of the {against}, as measured and as the "
        f"image would have it. The gap includes noise and the errors of the instrument and of "
        f"the body's shape, which the misfit allows for.{left_out}{thinned}",
    )


def _electrodes(found: RingDiagnosis) -> tuple[tuple[str, float], ...]:
    states = electrode_states(found)
    errors = np.full(len(states), np.nan) if found.errors is None else found.errors
    typical = typical_size(found.frame[found.template.idle])[0]
    return tuple(zip(states, (errors / typical).tolist(), strict=True))


def evidence_of(origin: Origin | None, *, compare: bool = True) -> Evidence:
    """Setting up the comparison plans a solver, so `compare=False` leaves it out."""
    if origin is None:
        return Evidence()
    inspection, data = inspection_of(origin.given), origin.data
    found, comparison = inspection.diagnosis, None
    if compare:
        comparison = _of_voltages(data) if isinstance(data, ElectrodeData) else _of_matrices(data)
    return Evidence(
        name=origin.name,
        facts=tuple(inspection.lines()),
        electrodes=_electrodes(found) if isinstance(found, RingDiagnosis) else (),
        comparison=comparison,
    )

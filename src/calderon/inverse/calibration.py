"""A measurement with its instrument fitted to it: what every method starts from."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from calderon.data.image import LEAST_CONTRAST, Image
from calderon.data.lazy import by_mask, fullest, spaced
from calderon.data.measurement import (
    BallData,
    ElectrodeData,
    Frames,
    Measurement,
    NtdData,
    frames_of,
)
from calderon.forward.domains import DOMAINS
from calderon.geometry.arcs import Arcs
from calderon.geometry.fourier import unit_ntd
from calderon.geometry.grids import in_disk
from calderon.geometry.instrument import Instrument
from calderon.inverse.conformal import on_body, on_disk
from calderon.inverse.grid import Grid
from calderon.inverse.linear.arc_encoder import ArcEncoder
from calderon.inverse.linear.ball_encoder import separate
from calderon.inverse.linear.mesh_error import mesh_errors
from calderon.inverse.linear.ntd_encoder import rough_resistivity
from calderon.inverse.linear.priors import LinearPrior, plain_prior
from calderon.inverse.linear.ring_calibration import RingCalibration, calibrate_ring
from calderon.inverse.linear.wiener import Encoder
from calderon.quality.values import TooFewValuesError
from calderon.runtime.progress import Progress, silent

if TYPE_CHECKING:
    from calderon.inverse.classical.check import MeshCheck
    from calderon.inverse.classical.problem import Problem, ReferenceBody

CHECK_CELLS = {2: 96, 3: 26}
"""Along a side of the solver that checks images of NtD data, by dimension."""
_NOTABLE_MESH_ERROR = 0.01


@dataclass(frozen=True, eq=False)
class Calibrated:
    """The instrument is fitted to the reference, or else to a frame, when a method first asks.

    Methods on the disk ask for `changes` and `encoder`, and those on a mesh for `problem`.

    Attributes:
        data: The measurement, in the order and sign of its instrument.
        open_ended: Whether frames other than the data's may follow.
        breathing: Whether the user has said that the body is a chest. A round one can pass for a
            tank.
        first_image: Without a reference, an image on the conformal disk that helps to find where
            a body's electrodes really are.
        progress: To be told of long preparations.
    """

    data: Measurement
    open_ended: bool = False
    breathing: bool = False
    first_image: np.ndarray | None = None
    progress: Progress = silent
    _checks: dict[int, "MeshCheck"] = field(default_factory=dict, init=False, repr=False)

    @property
    def instrument(self) -> Instrument | None:
        """None for NtD data."""
        return self.data.instrument if isinstance(self.data, ElectrodeData) else None

    @property
    def reference(self) -> np.ndarray | None:
        return None if isinstance(self.data, BallData) else self.data.reference

    @property
    def arcs(self) -> Arcs | None:
        """Of NtD data that was measured on a part of the boundary."""
        return self.data.arcs if isinstance(self.data, NtdData) else None

    @property
    def absolute(self) -> bool:
        return self.reference is None

    @cached_property
    def probes(self) -> np.ndarray:
        """A few frames, from the first to the last, to make choices by."""
        return spaced(frames_of(self.data), 4)

    @cached_property
    def ring(self) -> RingCalibration:
        """The instrument as a ring on the disk; a flat body is mapped there conformally."""
        assert self.instrument
        frame = fullest(self.probes) if self.reference is None else self.reference
        locating = None if self.absolute and self.first_image is None else frame
        ring = on_disk(self.instrument, locating, self.first_image)
        return calibrate_ring(ring, frame, absolute=self.absolute)

    @property
    def is_chest(self) -> bool:
        """Whether the reference of a flat body is a chest rather than a tank."""
        flat = self.instrument and (not self.instrument.body or self.instrument.body.outline)
        return bool(flat) and not self.absolute and (self.breathing or self.ring.is_chest)

    @cached_property
    def level(self) -> float:
        """The conductivity of a background of 1, in the unit of the images."""
        if self.instrument:
            return self.ring.conductance / (self.instrument.height or 1)
        if self.reference is None:
            return 1.0
        return float(self._plain_encoder(self._cleaned(self.reference[None])).background[0])

    @cached_property
    def _plain_encoder(self) -> Any:
        return self.encoder(plain_prior(electrodes=bool(self.arcs)))

    def _cleaned(self, matrices: np.ndarray) -> np.ndarray:
        """Without a mesh's error. On a part of the boundary, that is fitted with the image."""
        return matrices if self.arcs else mesh_errors(matrices).cleaned

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What was assumed or mended before any method ran, one sentence each."""
        if not isinstance(self.data, NtdData):
            return getattr(self.data, "notes", ())
        if self.arcs:
            return (f"The boundary was measured only at {self.arcs}. Little is known far from it.",)
        share = np.median(mesh_errors(self.referenced(self.probes)).shares)
        note = f"The matrices hold a mesh's error, {share:.0%} at high modes, which was taken out."
        return (note,) * bool(share >= _NOTABLE_MESH_ERROR)

    def referenced(self, matrices: np.ndarray) -> np.ndarray:
        """NtD matrices, less whatever sets their reference apart from a homogeneous body."""
        if self.reference is None:
            return matrices
        departure = self.reference - unit_ntd(len(self.reference) // 2) / self.level
        # A solver's error goes with the resistivity at the rim.
        scales = rough_resistivity(matrices) / rough_resistivity(self.reference[None])
        return matrices - scales[:, None, None] * departure

    def changes(self, frames: np.ndarray) -> np.ndarray:
        """Voltages less those of no change, without gains and at a background of 1.

        They are in the units of `forward.ring.Ring`. NtD matrices stay whole, but lose the errors
        of the solver that made them.
        """
        if self.instrument:
            return self.ring.changes(frames)
        if isinstance(self.data, BallData):
            return frames
        return self._cleaned(self.level * self.referenced(frames))

    def level_doubts(self, frames: np.ndarray) -> np.ndarray:
        """The standard deviation that a solver's errors leave in the log of each background."""
        if not isinstance(self.data, NtdData) or self.arcs:
            return np.zeros(len(frames))
        return mesh_errors(frames).doubts

    def filled(self, frames: np.ndarray) -> np.ndarray:
        """Frames for functions that take no NaN and no reference matrix.

        Missing values show no change.
        """
        if self.instrument is None:
            return self.referenced(frames)
        if np.isfinite(frames).all():
            return frames
        return np.where(np.isfinite(frames), frames, self.on_mesh.unchanged.real)

    @cached_property
    def on_mesh(self) -> Any:
        """`problem` on the usual mesh."""
        return self.problem()

    def groups(self, changes: np.ndarray) -> Iterator[tuple[bytes, list[int]]]:
        """The frames that have the same values, with a key to those for `encoder`."""
        if self.instrument is None:
            return iter([(b"", list(range(len(changes))))])
        return by_mask(np.isfinite(changes))

    def encoder(self, prior: LinearPrior, live: bytes = b"") -> Encoder | None:
        """The linear estimate of 2D bodies from the `live` values; None if those are too few."""
        if self.arcs:
            return ArcEncoder(self.arcs, prior.matrices, prior.n_modes)
        if not isinstance(self.data, ElectrodeData):
            return prior.ntd_encoder(self.data.n_modes)
        with suppress(TooFewValuesError):
            return self.ring.encoder(prior, np.frombuffer(live, bool))
        return None

    @cached_property
    def phasors(self) -> tuple[Frames, np.ndarray | None]:
        """The frames and the reference: complex, if both have phase."""
        data = self.data
        if not isinstance(data, ElectrodeData):
            return data.ntd, None
        if data.quadrature is None or (data.reference_quadrature is None and not self.absolute):
            return data.voltages, data.reference
        return data.phasors, data.reference_phasor

    def problem(self, cells: int | None = None, body: "ReferenceBody" = None) -> "Problem":
        """The measurement on a mesh of about so many cells, with its nuisances and its noise."""
        from calderon.inverse.classical.disk import disk_problem
        from calderon.inverse.classical.electrodes import ElectrodeProblem

        if not isinstance(self.data, ElectrodeData):
            problem = disk_problem(self.data.n_modes, cells, body, self.arcs)
            return problem.taking(self.changes, self.level)
        frames, reference = self.phasors
        frame = fullest(spaced(frames, 4)) if reference is None else reference
        return ElectrodeProblem(self.data.instrument, frame, cells, body, absolute=self.absolute)

    def mesh_check(self, pixels: int) -> "MeshCheck":
        """What simulates the voltages of images with so many pixels."""
        from calderon.inverse.classical.check import MeshCheck

        if pixels not in self._checks:
            grid = Grid(pixels, self.instrument, self.data.dimension)
            self._checks[pixels] = MeshCheck(self.on_mesh, grid, self.probes)
        return self._checks[pixels]

    def misfit(self, frames: np.ndarray, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The misfit of any images to their frames, and each frame's level of noise."""
        if self.instrument:
            return self.mesh_check(max(images.shape[1:]))(frames, images)
        encode: Any = separate if isinstance(self.data, BallData) else self._plain_encoder
        found, dimension = encode(self.changes(frames)), self.data.dimension
        bodies = (images.T / (self.level * found.background)).T
        bodies = bodies.clip(LEAST_CONTRAST, 1 / LEAST_CONTRAST)
        drawn = np.isfinite(bodies[:, in_disk(bodies.shape[1:])]).all(1)
        changes = DOMAINS[dimension].changes(np.nan_to_num(bodies, nan=1), CHECK_CELLS[dimension])
        return np.where(drawn, found.misfit(changes), np.nan), found.noise

    def image(self, conductivity: np.ndarray, *, baseline: np.ndarray, **fields: Any) -> Image:
        """The `Image` of conductivities on the disk or the ball, carried back onto the body.

        `baseline` holds each frame's own background, which a reference's takes the place of.
        """
        if not self.absolute:
            baseline = np.full(len(baseline), self.level)
        image = Image(conductivity, baseline=baseline, difference=not self.absolute, **fields)
        return on_body(image, self.instrument) if self.instrument else image


def calibrate(data: Measurement | Calibrated, **settings: Any) -> Calibrated:
    """Make a checked measurement ready for any method. `settings` are fields of `Calibrated`."""
    return data if isinstance(data, Calibrated) else Calibrated(data, **settings)

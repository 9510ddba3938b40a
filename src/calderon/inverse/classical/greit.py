"""GREIT as a reconstructor: which body it is trained on, and what it takes as data.

A belt round a chest or a tall tank gets the consensus: a solid body as high as it is wide, and each
value's change over its reference. Other bodies are taken as they are, with the weights and the
calibration of the other classical methods.
"""

from contextlib import suppress
from functools import lru_cache

import numpy as np

from calderon.data.image import Image
from calderon.data.lazy import by_mask
from calderon.forward.extruded import belt_fields
from calderon.geometry.cells import mesh_of
from calderon.inverse.calibration import Calibrated
from calderon.inverse.classical.greit_matrix import GreitMatrix
from calderon.inverse.classical.pairs import independent_pairs
from calderon.inverse.classical.reconstructor import MeshReconstructor
from calderon.inverse.classical.spans import dense
from calderon.inverse.grid import Grid
from calderon.inverse.methods import Greit
from calderon.quality.values import LEAST_VALUES, TooFewValuesError
from calderon.runtime.errors import InputError

_BELT = 0.1  # The electrodes' height, in radii.
_SURELY_FLAT = 0.05  # A reference's median departure from a flat body's. A tall pail has 0.13.
_SMALLEST = 0.1  # Of the median value. Dividing by less, as near a dead lead, would give streaks.


def _floored(values: np.ndarray) -> np.ndarray:
    return np.abs(values).clip(_SMALLEST * np.nanmedian(np.abs(values)))


class GreitReconstructor(MeshReconstructor):
    """One matrix for all the frames that have the same values."""

    def __init__(self, method: Greit, calibrated: Calibrated, grid: Grid) -> None:
        if not 0.05 <= method.noise_figure <= 20:
            raise InputError(
                f"A noise figure of {method.noise_figure:g} is out of range. Give 0.05 to 20; "
                "lung studies use 0.5."
            )
        super().__init__(method, calibrated, grid)
        problem, errors = self._problem, self._problem.errors
        self._noise_figure, self._matrix = method.noise_figure, lru_cache(16)(self._trained)
        if solid := self._solid_fields():
            self._train_on_a_solid(*solid)
            self.notes = ("GREIT was trained on a solid body, as high as it is wide.",)
        else:
            self._slopes = problem.at(np.zeros(len(problem.body)))[1]()
            self._expansion = errors.weights[:, None] * dense(errors.expansion)
            self._even = self._slopes.sum(1)
        self._on_a_solid, self.takes_phase = bool(solid), np.iscomplexobj(calibrated.phasors[0][:1])
        live = np.isfinite(self._changes(calibrated.probes)[0]).any(0)
        if live.sum() < LEAST_VALUES:
            raise TooFewValuesError
        if (figure := self._matrix(live.tobytes()).noise_figure) != method.noise_figure:
            self.notes += (f"The noise figure is {figure:.2g}, the nearest that this data allows.",)

    def _solid_fields(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The `belt_fields`, if the reference is of a tall body though the instrument is flat."""
        instrument, reference = self._calibrated.instrument, self._calibrated.reference
        if not instrument or reference is None or instrument.dimension == 3 or instrument.height:
            return None
        problem, pairs = self._problem, independent_pairs(instrument.protocol)
        used = (~instrument.protocol.on_driven & np.isfinite(reference))[pairs.kept]
        if used.sum() < LEAST_VALUES:
            return None

        def departure(model: np.ndarray) -> float:
            sizes = _floored(reference[pairs.kept][used]), _floored((pairs.expansion @ model)[used])
            ratios = np.log(sizes[0] / sizes[1])
            return float(np.median(np.abs(ratios - np.median(ratios))))

        if (flat := departure(problem.errors.homogeneous)) < _SURELY_FLAT:
            return None
        mesh, radius = mesh_of(instrument, self._method.cells), problem.lattice.radius
        solid = belt_fields(mesh, problem.body, radius, _BELT * radius)
        is_tall = problem.is_chest or departure(pairs.protocol.voltages(solid[0])) < flat
        return solid if is_tall else None

    def _train_on_a_solid(self, impedance: np.ndarray, fields: np.ndarray) -> None:
        assert self._calibrated.instrument
        protocol, lattice = self._calibrated.instrument.protocol, self._problem.lattice
        pairs, sizes = independent_pairs(protocol), self._problem.body * lattice.volumes
        currents, meters = pairs.protocol.currents, pairs.protocol.meters
        slopes = sum((own @ currents.T) * (own @ meters.T) for own in fields.swapaxes(0, 1))
        self._slopes = -(lattice.to_cells.T @ (slopes * sizes[:, None])).T
        self._even = -pairs.protocol.voltages(impedance)
        used = ~protocol.on_driven[pairs.kept]
        self._used, expansion = pairs.kept[used], dense(pairs.expansion)[used]
        values = -expansion @ self._even
        self._signs = np.where(values < 0, -1, 1)
        self._expansion = expansion / (self._signs * _floored(values))[:, None]

    def _trained(self, live: bytes) -> GreitMatrix:
        return GreitMatrix(
            self._problem.lattice,
            self._slopes,
            self._expansion[np.frombuffer(live, bool)],
            self._even,
            noise_figure=self._noise_figure,
            regularisation=self._method.regularisation,
        )

    def _changes(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The matrix's data, and each frame's background."""
        problem, errors = self._problem, self._problem.errors
        if not self._on_a_solid:
            levelled = problem.levelled(frames)
            changes = levelled.values - errors.expansion @ errors.homogeneous
            return changes * errors.weights, np.abs(levelled.levels)
        phased = np.iscomplexobj(frames)
        reference = self._calibrated.phasors[1] if phased else self._calibrated.reference
        assert reference is not None
        reference = reference[self._used]
        sizes = self._signs * _floored(reference)
        if phased:
            sizes = sizes * np.exp(1j * np.angle(reference * np.sign(reference.real)))
        return (frames[:, self._used] - reference) / sizes, np.full(len(frames), problem.level)

    def _screened(self, frames: np.ndarray) -> np.ndarray:
        """Without single values that break reciprocity far more than the rest."""
        assert self._calibrated.instrument
        kept, frames = independent_pairs(self._calibrated.instrument.protocol).kept, frames.copy()
        for frame, values in zip(frames, self._problem.levelled(frames).values, strict=True):
            with suppress(TooFewValuesError):
                frame[kept[self._problem.whitening(np.isfinite(values)).outliers(values)]] = np.nan
        return frames

    def __call__(self, frames: np.ndarray) -> Image:
        frames = self._screened(frames) if self._screens and not self._on_a_solid else frames
        changes, levels = self._changes(frames)
        parts = np.array([changes.real, changes.imag][: 1 + np.iscomplexobj(changes)])
        fields = np.full((*parts.shape[:2], self._problem.lattice.size), np.nan, np.float32)
        for mask, own in by_mask(np.isfinite(changes)):
            if (live := np.frombuffer(mask, bool)).sum() >= LEAST_VALUES:
                fields[:, own] = self._matrix(mask)(parts[:, own][..., live])
        if self._on_a_solid:
            image = self._linear_image(fields, levels)
        else:
            logs, background = self._painter.contrasts(
                fields, None, drifts=not self._problem.is_chest
            )
            image = self._image(logs, levels * np.exp(background))
        if not self._method.check:
            return image
        misfit, noise = self._calibrated.misfit(frames.real, image.conductivity)
        return image.having(misfit=misfit, noise=noise)

    def _linear_image(self, fields: np.ndarray, levels: np.ndarray) -> Image:
        """Its `change` is exactly the matrix's product with the data, as others' images are."""
        changes = np.array([self._painter(part) for part in fields]) * self._painter.inside
        image = self._image(changes[:1].copy(), levels)
        body = 1 if image.reference_body is None else image.reference_body
        real, *phase = self._problem.level * body * changes.reshape(-1, *image.conductivity.shape)
        conductivity = real + self._problem.level * body
        return image.having(conductivity=conductivity, susceptivity=phase[0] if phase else None)

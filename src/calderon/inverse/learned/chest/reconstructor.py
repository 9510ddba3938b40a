"""Imaging a chest: its shape from the reference once, and then the change in each frame."""

from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from calderon.data.image import Image
from calderon.data.labels import label
from calderon.data.lazy import by_mask
from calderon.geometry import polygon
from calderon.geometry.body import Outline
from calderon.geometry.cells import disk_outline
from calderon.geometry.section import RIM, pixel_centres
from calderon.inverse.calibration import Calibrated
from calderon.inverse.grid import Grid
from calderon.inverse.learned.chest.belt import Belt, Modes, belt_turns
from calderon.inverse.learned.chest.check import SolidCheck
from calderon.inverse.learned.chest.encoder import ChangeEncoder, Reference
from calderon.inverse.learned.chest.network import DRAWN, ChestNetwork
from calderon.inverse.learned.chest.painter import Painter
from calderon.inverse.learned.marginals import NORMAL_QUANTILE
from calderon.inverse.methods import Learned
from calderon.inverse.reconstructor import Reconstructor
from calderon.priors.fields import smooth_fields
from calderon.quality.values import LEAST_VALUES, TooFewValuesError
from calderon.runtime.chance import generator

_UNEXPLAINED = 2.0  # A misfit that leaves over half of a change unexplained.
_ERROR_LENGTH = 0.15  # Over which an image's errors are alike, in radii; by judgement.


class ChestReconstructor(Reconstructor):
    """Draws in the instrument's outline if it has one, and otherwise in the estimated one."""

    batch = 128

    def __init__(
        self,
        name: str,
        network: ChestNetwork,
        modes: Modes,
        method: Learned,
        calibrated: Calibrated,
        grid: Grid,
    ) -> None:
        instrument = calibrated.instrument
        assert instrument and calibrated.reference is not None
        self._name, self._network, self._method = name, network, method
        self._instrument, self._level = instrument, calibrated.level
        self._belt = belt = Belt(modes, belt_turns(instrument), instrument.protocol)
        frame = belt.values(calibrated.reference)
        if np.count_nonzero(np.nan_to_num(frame)) < LEAST_VALUES:
            raise TooFewValuesError
        self._reference = Reference(belt, frame)
        with torch.inference_mode():
            self._chest = network.chest(self._tensor(self._reference.features[None]))
            anatomy = network.anatomy(self._chest).first()
        self._check = SolidCheck(belt, anatomy) if method.check else None
        self._encoder = lru_cache(16)(self._make_encoder)
        outline = instrument.body and instrument.body.outline
        if not outline and grid.binding:
            outline = disk_outline(instrument.electrodes)
        if not outline:
            marks = polygon.stations(anatomy.skin)
            centres = np.interp(belt.turns * RIM, np.arange(RIM + 1), marks)
            widths = instrument.electrodes.widths * marks[-1] / (2 * np.pi)
            outline = Outline(points=anatomy.skin, centres=centres, widths=widths)
            self.notes = ("The chest's outline is estimated from the reference.",)
        self._painter = Painter(outline, grid.pixels)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return self._network.margins.new_tensor(array)

    def _make_encoder(self, mask: bytes) -> ChangeEncoder | None:
        live = np.frombuffer(mask, bool) & (self._reference.trust > 0)
        return ChangeEncoder(self._reference, live) if live.sum() >= LEAST_VALUES else None

    @torch.inference_mode()
    def __call__(self, frames: np.ndarray) -> Image:
        network, values, count = self._network, self._belt.values(frames), len(frames)
        states = self._tensor(np.zeros((count, network.shape.width), np.float32))
        rises = np.full((count, len(DRAWN)), np.nan, np.float32)
        sizes, misfit, noise = np.full((3, count), np.nan, np.float32)
        for mask, own in by_mask(np.isfinite(values)):
            if not (encoder := self._encoder(mask)):
                continue
            changes = encoder.changes(values[own])
            features, sizes[own], shares = encoder(changes)
            context = network.context(self._chest, self._tensor(encoder.context[None]))
            states[own] = state = network(context, self._tensor(features))
            rises[own] = network.image(state).numpy(force=True) * sizes[own, None]
            noise[own] = shares * np.abs(sizes[own])
            if self._check:
                misfit[own] = self._check(rises[own], changes, encoder.weights, noise[own])
        logs = self._painter(-rises)
        bounds = lru_cache(1)(partial(self._bounds, states, sizes))
        return Image(
            self._conductivity(logs),
            labels=label(logs),
            baseline=np.full(count, self._level),
            misfit=misfit,
            noise=noise,
            model=np.full(count, self._name),
            lower=lambda: self._conductivity(self._painter(bounds()[0])),
            upper=lambda: self._conductivity(self._painter(bounds()[1])),
            samples=self._draws(-rises, *bounds()) if self._method.samples else None,
            outside=misfit > _UNEXPLAINED if self._check else None,
            canvas=self._painter.canvas,
            instrument=self._instrument,
            difference=True,
            is_chest=True,
        )

    def _conductivity(self, logs: np.ndarray) -> np.ndarray:
        return np.exp(logs) * np.float32(self._level)

    @torch.inference_mode()
    def _bounds(self, states: Tensor, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the change of log conductivity, the lower first."""
        bounds = self._network.bounds(states, self._network.image(states))
        one, other = (bound.numpy(force=True) * -sizes[:, None] for bound in bounds)
        return np.minimum(one, other), np.maximum(one, other)

    def _draws(self, logs: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Smooth random errors that give each pixel its interval."""
        rng, points = generator(self._method.seed, "chest draws", 0), pixel_centres().ravel()[DRAWN]
        errors = smooth_fields(rng, points, self._method.samples, _ERROR_LENGTH) / NORMAL_QUANTILE
        widths = np.where(errors > 0, (upper - logs)[:, None], (logs - lower)[:, None])
        return self._conductivity(self._painter(logs[:, None] + errors * widths))

"""Imaging any body with a `LatticeModel`: each image is checked against the physics."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import torch

from calderon.data.image import Image
from calderon.data.labels import label
from calderon.inverse.calibration import Calibrated
from calderon.inverse.grid import Grid
from calderon.inverse.learned.lattice.check import LatticeCheck
from calderon.inverse.learned.lattice.decoder import LatticeDecoder
from calderon.inverse.learned.lattice.encoder import LatticeEncoder, Nodes, Sensitivity, problem_of
from calderon.inverse.learned.lattice.model import LatticeModel
from calderon.inverse.learned.lattice.network import SPREAD_LEVEL, Belief
from calderon.inverse.learned.mixture import frame_key
from calderon.inverse.learned.parts import logistic_scales, random_ranks
from calderon.inverse.learned.weights import placed
from calderon.inverse.methods import Learned
from calderon.inverse.reconstructor import Reconstructor
from calderon.runtime.chance import generator

_FAR_OFF, _FAR_OFF_A_CHEST = 2.0, 3.0
"""From this misfit on, a frame lies outside the model's prior. Objects in a tank stay below about
1.6, and a real chest, which no homogeneous mesh fits, below 2."""


class LatticeReconstructor(Reconstructor):
    """Images each frame from whichever values it has."""

    def __init__(
        self, model: LatticeModel, method: Learned, calibrated: Calibrated, grid: Grid
    ) -> None:
        assert calibrated.instrument
        self._model = placed(model, method.device, len(calibrated.data))
        self.batch = 32 if grid.dimension == 2 else 8
        self._method, self._is_sheet = method, calibrated.instrument.is_sheet
        self._grid, self._absolute = grid, calibrated.absolute
        self._problem, nodes = problem_of(calibrated), Nodes.of(calibrated.instrument)
        self._points = nodes.points / calibrated.instrument.size
        seen = Sensitivity(
            self._problem, nodes, absolute=self._absolute, touches=model.network.touches
        )
        self._check = LatticeCheck(seen) if method.check else None
        self._decoder = LatticeDecoder(nodes.to_pixels(grid.axes), grid.inside)
        self._encoder = lru_cache(4)(partial(LatticeEncoder, seen))
        self._encoder(self._problem.strongest_group(calibrated.probes)[0])  # For threads to share.

    def _draws(self, frame: np.ndarray, belief: Belief) -> np.ndarray:
        """Of one frame's log γ over its water's. They depend on the seed and its data alone."""
        rng = generator(self._method.seed, "lattice draws", frame_key(frame))
        ranks = [random_ranks(rng, self._points) for _ in range(self._method.samples)]
        water = rng.logistic(0, logistic_scales(belief.water_spread, SPREAD_LEVEL), len(ranks))
        return self._decoder.quantile(belief, np.array(ranks)) + water[:, None]

    def __call__(self, frames: np.ndarray) -> Image:
        problem, decoder, shape = self._problem, self._decoder, self._grid.shape
        levelled, groups = problem.levelled(frames), list[tuple[list[int], Belief]]()
        water, misfit, noise = np.full((3, len(frames)), np.nan)
        for own, whitening, (departures,), (reciprocal,) in problem.groups(levelled.values):
            encode = self._encoder(whitening)
            encoded = encode(departures, reciprocal, levelled.levels[own])
            with torch.inference_mode():
                found = self._model.network.believe(encode.view, encoded)[0]
            groups.append((own, belief := Belief(*(field.cpu().numpy() for field in found))))
            water[own] = encoded.level * np.exp(belief.water)
            noise[own] = np.sqrt(encoded.variance) / levelled.sizes[own]
            if self._check:
                misfit[own] = self._check(encode, belief, departures, encoded.variance)

        def gathered(draw: Callable[[Belief], np.ndarray], *channels: int) -> np.ndarray:
            out = np.full((len(frames), *channels, self._grid.inside.size), np.nan, np.float32)
            for own, belief in groups:
                out[own] = draw(belief)
            return out

        def conductivity(logs: np.ndarray) -> np.ndarray:
            return (np.exp(logs).T * water.astype(np.float32)).T.reshape(*logs.shape[:-1], *shape)

        def samples() -> np.ndarray:
            out = np.full((len(frames), self._method.samples, logs.shape[1]), np.nan, np.float32)
            for own, belief in groups:
                for at, number in enumerate(own):
                    out[number] = self._draws(frames[number], belief.take(slice(at, at + 1)))
            return conductivity(out)

        def end(sign: int, outermost: np.ufunc) -> np.ndarray:
            return conductivity(outermost(gathered(partial(decoder.bound, sign=sign)), logs))

        # On a sheet, a touch that is left out is a worse fault than a blur.
        logs = gathered(decoder.mean if self._is_sheet else decoder.median)
        baseline = water if self._absolute else np.full(len(frames), problem.level)
        far_off = _FAR_OFF_A_CHEST if problem.is_chest else _FAR_OFF
        return Image(
            conductivity(logs),
            labels=label(logs).reshape(-1, *shape),
            baseline=np.where(np.isnan(baseline), 1, baseline),
            misfit=misfit,
            noise=noise,
            outside=misfit > far_off if self._check else None,
            model=np.full(len(frames), self._model.name),
            lower=lambda: end(-1, np.minimum),
            upper=lambda: end(1, np.maximum),
            probabilities=lambda: gathered(decoder.probabilities, 3).reshape(-1, 3, *shape),
            samples=samples() if self._method.samples else None,
            canvas=self._grid.canvas,
            instrument=self._grid.instrument,
            difference=not self._absolute,
        )

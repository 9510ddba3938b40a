"""Imaging tanks with a `TankModel`: each image is checked against the physics."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from scipy.special import logit

from calderon.data.image import Image
from calderon.data.lazy import by_mask, fullest
from calderon.inverse.calibration import Calibrated
from calderon.inverse.grid import Grid
from calderon.inverse.learned.marginals import LEVEL
from calderon.inverse.learned.mixture import frame_key
from calderon.inverse.learned.parts import random_ranks
from calderon.inverse.learned.tank.calibration import TALL, TankCalibration, calibrate_tank
from calderon.inverse.learned.tank.check import CHECK_PIXELS, TankCheck
from calderon.inverse.learned.tank.correction import Correction
from calderon.inverse.learned.tank.decoder import TankDecoder
from calderon.inverse.learned.tank.encoder import TankEncoder, TankEncoding
from calderon.inverse.learned.tank.model import Belief, TankModel
from calderon.inverse.learned.weights import placed
from calderon.inverse.methods import Learned
from calderon.inverse.reconstructor import Reconstructor
from calderon.quality.values import TooFewValuesError
from calderon.runtime.chance import generator

_RANK = float(logit((1 + LEVEL) / 2))  # Of an interval's upper end.
_SOME_DOUBT, _MOST_DOUBT = 0.3, 0.75
"""From the first on a correction is worth its time, and from the second total variation errs less.
They were set on the benchmark of tanks, with other bodies than it reports on."""
_CLEAR = 3.0  # Doubt counts only if the signal is so many times its noise.
_SURELY_FLAT = -4.0  # The network's log odds of a tall tank.
_LIKELY_TALL = (8, 16), (-1.0, 4.0)  # Numbers of electrodes, and the odds that count with each.
_POWERS = np.geomspace(0.7, 1.6, 11)  # Factors on the tallness that fits a frame best.
_EXPLAINED = 1.2  # Without a reference, the misfits of chests and of oval bodies lie above this.
_FAR_OFF = 3.0  # From this misfit on, any frame is outside the prior.

Group = tuple[np.ndarray, TankEncoding, Belief]
"""The numbers of frames that have the same values, and what the network is told and says."""


class TankReconstructor(Reconstructor):
    """Images each frame from whichever values it has.

    The error bars are the network's, and hold the image even where that was corrected.

    Args:
        corrects_above: The misfit from which an image is moved to fit its data. One that the
            network doubts is then moved too. With None, every image stays the network's.
    """

    batch = 128  # So that the few frames that need a correction share its steps.

    def __init__(
        self,
        model: Any,
        method: Learned,
        calibrated: Calibrated,
        grid: Grid,
        *,
        corrects_above: float | None = None,
    ) -> None:
        model.check_serves(calibrated.instrument)
        self._model: TankModel = placed(model, method.device, len(calibrated.data))
        self._method, self._pixels, self._corrects_above = method, grid.pixels, corrects_above
        frame = fullest(calibrated.probes)
        self._use(calibrated, frame)
        if not (groups := self._groups(frame[None])):
            raise TooFewValuesError
        if not calibrated.absolute:
            return
        belief = groups[0][2]
        if calibrated.instrument and calibrated.instrument.body:
            first = self._decoder.median(belief, CHECK_PIXELS)[0][0]
            self._use(replace(calibrated, first_image=first), frame)
        elif belief.tall[0] > np.interp(calibrated.ring.ring.electrodes.count, *_LIKELY_TALL):
            # Objects sway the fit of the height, so others are tried, and the clearest is taken.
            tried = (calibrate_tank(calibrated.ring, frame, tall=True, power=p) for p in _POWERS)
            if tall := [tank for tank in tried if tank.tallness > TALL]:
                self._use(calibrated, frame, min(tall, key=partial(self._doubt_in, frame=frame)))
                self.notes = ("It was imaged as a tank that is taller than its electrodes.",)

    def _doubt_in(self, tank: TankCalibration, frame: np.ndarray) -> float:
        changes = tank.changes(frame[None])
        encoding = TankEncoder(tank, np.isfinite(changes[0]))(changes)
        return float(self._decoder.doubt(self._model.predict(encoding))[0])

    def _use(
        self, calibrated: Calibrated, frame: np.ndarray, tank: TankCalibration | None = None
    ) -> None:
        reference = frame if calibrated.reference is None else calibrated.reference
        self.tank = tank or calibrate_tank(calibrated.ring, reference, tall=not calibrated.absolute)
        self._calibrated, self._decoder = calibrated, TankDecoder(self.tank.ring.electrodes)
        self._encoder = lru_cache(16)(self._new_encoder)

    def _new_encoder(self, live: bytes) -> TankEncoder | None:
        with suppress(TooFewValuesError):
            return TankEncoder(self.tank, np.frombuffer(live, bool))
        return None

    @cached_property
    def _check(self) -> TankCheck:
        return TankCheck(self.tank, self._decoder)

    @cached_property
    def _correction(self) -> Correction:
        return Correction(self.tank, self._decoder, self._check)

    def _groups(self, frames: np.ndarray) -> list[Group]:
        changes, groups = self.tank.changes(frames), []
        for live, numbers in by_mask(np.isfinite(changes)):
            if encoder := self._encoder(live):
                encoding = encoder(changes[numbers])
                groups.append((np.array(numbers), encoding, self._model.predict(encoding)))
        return groups

    def _judged(
        self, encoding: TankEncoding, belief: Belief
    ) -> tuple[Belief, np.ndarray, np.ndarray]:
        """The beliefs to draw; their misfits; and which frames lie outside the model's prior."""
        checked = self._check(encoding, belief)
        misfit = checked.misfit
        clear = np.square(encoding.signal).mean(1) > np.square(_CLEAR * encoding.deviation)
        doubt, limit = clear * self._decoder.doubt(belief), self._corrects_above
        if limit is not None and (due := (misfit > limit) | (doubt > _SOME_DOUBT)).any():
            poor = np.flatnonzero(due)
            own = encoding.take(poor), belief.take(poor), checked.take(poor)
            moved, misfit[poor] = self._correction(*own)
            belief = belief.having(poor, moved)
        return belief, misfit, (doubt > _MOST_DOUBT) | (misfit > _FAR_OFF)

    def explains_as_flat(self, frame: np.ndarray) -> bool:
        """Whether the network is sure that the tank is flat, and its own image fits the frame.

        A corrected image would not tell, since it can imitate a wrong shape.
        """
        ((_, encoding, belief),) = self._groups(frame[None])
        flat = not self.tank.tallness and belief.tall[0] < _SURELY_FLAT
        return bool(flat and self._check(encoding, belief).misfit[0] < _EXPLAINED)

    def _draws(self, frames: np.ndarray, groups: list[Group]) -> np.ndarray:
        """A frame's depend on the seed and its data alone."""
        shape = len(frames), self._method.samples, self._pixels, self._pixels
        draws, places = np.full(shape, np.nan, np.float32), self._decoder.grid.points
        points = np.stack([places.real, -places.imag], -1)
        for numbers, _, belief in groups:
            for at, number in enumerate(numbers):
                rng = generator(self._method.seed, "tank draws", frame_key(frames[number]))
                own = belief.take(slice(at, at + 1))
                for draw in draws[number]:
                    ranks = random_ranks(rng, points)
                    draw[:] = self._decoder.quantile(own, ranks, self._pixels)[0]
        return draws * np.float32(self._calibrated.level)

    def __call__(self, frames: np.ndarray) -> Image:
        groups, decoder, pixels = self._groups(frames), self._decoder, self._pixels
        count, level, square = len(frames), np.float32(self._calibrated.level), (pixels, pixels)
        images = np.full((count, *square), np.nan, np.float32)
        labels = np.zeros(images.shape, np.uint8)
        baseline, (misfit, noise) = np.full(count, float(level)), np.full((2, count), np.nan)
        outside = np.zeros(count, bool)
        for numbers, encoding, belief in groups:
            if self._method.check:
                belief, misfit[numbers], outside[numbers] = self._judged(encoding, belief)
            images[numbers], labels[numbers] = decoder.median(belief, pixels)
            baseline[numbers] *= np.exp(decoder.level(belief.water))
            noise[numbers] = encoding.noise
        images *= level

        def gathered(draw: Callable[[Belief], np.ndarray], *channels: int) -> np.ndarray:
            out = np.full((count, *channels, *square), np.nan, np.float32)
            for numbers, _, belief in groups:
                out[numbers] = draw(belief)
            return out

        def end(rank: float, outermost: Any) -> np.ndarray:
            ends = gathered(partial(decoder.quantile, rank=rank, pixels=pixels))
            return outermost(ends * level, images, out=ends)

        return self._calibrated.image(
            images,
            labels=labels,
            baseline=baseline,
            misfit=misfit,
            noise=noise,
            outside=outside if self._method.check else None,
            model=np.full(count, self._model.name),
            lower=partial(end, -_RANK, np.minimum),
            upper=partial(end, _RANK, np.maximum),
            probabilities=partial(gathered, partial(decoder.probabilities, pixels=pixels), 3),
            samples=self._draws(frames, groups) if self._method.samples else None,
        )

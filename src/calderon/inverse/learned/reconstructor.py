"""Imaging with polar operators: each image is checked against the physics and given error bars."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from calderon.data.image import Image
from calderon.data.lazy import fullest
from calderon.inverse.calibration import Calibrated
from calderon.inverse.grid import Grid
from calderon.inverse.learned import mixture
from calderon.inverse.learned.marginals import NORMAL_QUANTILE
from calderon.inverse.learned.model_selection import (
    Prediction,
    alarm,
    chances,
    check_cells,
    checked,
    safest,
)
from calderon.inverse.learned.polar import PolarModel
from calderon.inverse.learned.weights import placed
from calderon.inverse.linear.wiener import Encoder
from calderon.inverse.methods import Learned
from calderon.inverse.reconstructor import Reconstructor
from calderon.quality.values import TooFewValuesError
from calderon.runtime.errors import InputError

_PLAUSIBLE = 0.15  # A prior with less chance is left out of the error bars.


class PolarReconstructor(Reconstructor):
    """Images each frame by the safest of some models, from whichever values the frame has."""

    def __init__(
        self, models: Sequence[Any], method: Learned, calibrated: Calibrated, grid: Grid
    ) -> None:
        for model in models:
            if method.samples and not model.uncertainty:
                raise InputError(
                    f"The model {model.name} has no error bars, so it gives no draws. "
                    "Add them with `calderon calibrate`."
                )
        frames, instrument = len(calibrated.data), calibrated.instrument
        self._models: list[PolarModel] = [placed(m, method.device, frames) for m in models]
        self._method, self._pixels = method, grid.pixels
        self._cells = check_cells(instrument.electrodes.count if instrument else None)
        self._use(calibrated)
        if instrument:
            whole = fullest(calibrated.probes)[None]
            if not self._encoders(next(calibrated.groups(calibrated.changes(whole)))[0]):
                raise TooFewValuesError
            if calibrated.absolute and instrument.body:
                first = self._on_disk(whole)["conductivity"][0]
                self._use(replace(calibrated, first_image=first))

    def _use(self, calibrated: Calibrated) -> None:
        @lru_cache(16)
        def encoders(live: bytes) -> list[Encoder]:
            found = (calibrated.encoder(model.prior, live) for model in self._models)
            return [encoder for encoder in found if encoder]

        self._calibrated, self._encoders = calibrated, encoders

    def _judge(self, predictions: list[Prediction]) -> tuple[np.ndarray, ...]:
        """Misfits, chances and alarms, each (models, frames); and the model to show."""
        if not self._method.check:
            ones = np.ones((1, len(predictions[0].fields)))
            return np.nan * ones, ones, ones < 0, np.zeros(ones.size, int)
        misfits, traits, images = checked(predictions, self._cells)
        shares = chances(self._models, misfits, traits)
        shares *= shares >= np.minimum(_PLAUSIBLE, shares.max(0))
        alarms = np.array(list(map(alarm, self._models, misfits, traits)))
        return misfits, shares / shares.sum(0), alarms, safest(shares, images)

    def __call__(self, frames: np.ndarray) -> Image:
        return self._calibrated.image(**self._on_disk(frames))

    def _on_disk(self, frames: np.ndarray) -> dict[str, Any]:
        """The fields of the frames' `Image`, before it is carried onto the body."""
        models, count, level = self._models, len(frames), self._calibrated.level
        changes = self._calibrated.changes(frames)
        baseline, (misfit, noise) = np.full(count, level), np.full((2, count), np.nan)
        chosen, outside = np.zeros(count, int), np.zeros(count, bool)
        parts, pictures = [], []
        for live, numbers in self._calibrated.groups(changes):
            if not (encoders := self._encoders(live)):
                continue
            group, given = np.array(numbers), changes if len(numbers) == count else changes[numbers]
            predictions = list(map(Prediction.of, models, (encode(given) for encode in encoders)))
            misfits, shares, alarms, best = self._judge(predictions)
            chosen[group] = best
            for index, prediction in enumerate(predictions):
                if (held := shares[index] > 0).any():
                    own = prediction.take(held), group[held], shares[index, held]
                    parts.append(mixture.Part(*own, misfits[index, held], level))
                if (won := best == index).any():
                    at, shown = group[won], prediction.take(won)
                    misfit[at], outside[at] = misfits[index, won], alarms[index, won]
                    baseline[at] *= shown.encoding.background
                    noise[at] = shown.encoding.noise
                    pictures.append((at, *shown.decoded(baseline[at], self._pixels)))
        conductivity, labels = self._assembled(pictures, count)
        watched = self._method.check and all(model.novelty for model in models)
        return {
            "conductivity": conductivity,
            "labels": labels,
            "baseline": baseline,
            "misfit": misfit,
            "noise": noise,
            "model": np.array([model.name for model in models])[chosen],
            "outside": outside if watched else None,
            **self._error_bars(parts, conductivity, frames, changes),
        }

    def _assembled(
        self, pictures: Sequence[tuple[np.ndarray, ...]], count: int
    ) -> tuple[np.ndarray, ...]:
        if pictures and len(pictures[0][0]) == count:
            return pictures[0][1:]
        shape = count, self._pixels, self._pixels
        image, labels = np.full(shape, np.nan, np.float32), np.zeros(shape, np.uint8)
        for frames, *picture in pictures:
            image[frames], labels[frames] = picture
        return image, labels

    def _error_bars(
        self, parts: list[mixture.Part], image: np.ndarray, frames: np.ndarray, data: np.ndarray
    ) -> dict[str, Any]:
        """As functions, since they cost more than the image and are not always looked at."""
        if not all(model.uncertainty for model in self._models):
            return {}
        doubts = cache(partial(self._calibrated.level_doubts, frames))

        def bound(sign: int) -> np.ndarray:
            end = mixture.bound(parts, image, upper=sign > 0)
            if doubts().any():
                end *= np.exp(sign * NORMAL_QUANTILE * doubts())[:, None, None]
            return end

        bars: dict[str, Any] = {"lower": partial(bound, -1), "upper": partial(bound, 1)}
        if any(model.uncertainty and model.uncertainty.segments for model in self._models):
            bars["probabilities"] = partial(mixture.probabilities, parts, image)
        if count := self._method.samples:
            drawn = mixture.draws(parts, data, count, self._pixels, self._method.seed, self._cells)
            bars["samples"], bars["sample_misfit"] = drawn
        return bars

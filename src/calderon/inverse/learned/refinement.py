"""Frames that a model leaves in doubt, imaged anew, with error bars that span both images."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from calderon.data.image import Image
from calderon.data.labels import label_threshold
from calderon.data.lazy import fullest
from calderon.data.measurement import ElectrodeData
from calderon.inverse.calibration import Calibrated
from calderon.inverse.grid import Grid
from calderon.inverse.learned.marginals import NORMAL_QUANTILE
from calderon.inverse.learned.mixture import frame_key
from calderon.inverse.methods import GaussNewton
from calderon.inverse.reconstructor import Reconstructor
from calderon.priors.fields import gaussian_field
from calderon.priors.volumes import gaussian_volume
from calderon.runtime.chance import generator

_EDGE_DOUBT = 0.04  # Of the image's side.
_CONTRAST_DOUBT = 0.2  # Of the image's typical log contrast.
_TAU, _ALPHA, _FIELD_DEVIATION = 20, 4, 0.19
_NAME_TYPE = f"U{len(GaussNewton.name)}"  # Every batch has room for the longest name.

Opinion = Callable[[np.ndarray, Image], Image]
"""From frames and their first images to others, with error bars."""


def _spreads(images: Image, deviations: np.ndarray | None) -> np.ndarray:
    """Of log γ. The linearised ones know nothing of misplaced edges, or of a poor fit."""
    from scipy.ndimage import maximum_filter, minimum_filter

    logs = np.log(images.conductivity)
    window = 1, *[1 + 2 * round(_EDGE_DOUBT * max(logs.shape[1:]) / 2)] * images.dimension
    each = -1, *[1] * images.dimension
    edges = (maximum_filter(logs, window) - minimum_filter(logs, window)) / 2
    contrast = _CONTRAST_DOUBT * logs[:, images.inside].std(1).reshape(each)
    poorness = np.maximum(images.misfit, 1).astype(np.float32).reshape(each)
    linearised = 0 if deviations is None else poorness * deviations
    return np.sqrt(linearised**2 + edges**2 + contrast**2 + 1e-6)


def _probabilities(images: Image, spreads: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    logs = np.log1p(images.change)
    threshold = label_threshold(np.abs(logs).max(tuple(range(1, logs.ndim)), keepdims=True))
    low, high = (images.inside * ndtr((side - threshold) / spreads) for side in (-logs, logs))
    return np.stack([1 - low - high, low, high], 1)


class ClassicalOpinion:
    """A classical method's images, with error bars by a rule of thumb.

    Args:
        continues: Whether the method starts from the first images, rather than afresh.
        seed: Of the draws.
    """

    def __init__(
        self, method: GaussNewton, calibrated: Calibrated, grid: Grid, *, continues: bool, seed: int
    ) -> None:
        if isinstance(data := calibrated.data, ElectrodeData):
            # Set up as for one frame, since it takes short cuts on a recording.
            one = replace(data, voltages=fullest(calibrated.probes)[None], quadrature=None)
            calibrated = Calibrated(one.against(data.reference))
        self._solver, self._continues, self._seed = (
            method.prepare(calibrated, grid),
            continues,
            seed,
        )

    def _draws(
        self, data: np.ndarray, image: np.ndarray, spread: np.ndarray, count: int
    ) -> np.ndarray:
        rng = generator(self._seed, "refined draws", frame_key(data))
        field = gaussian_field if image.ndim == 2 else gaussian_volume
        fields = [field(rng, len(image), _TAU, _ALPHA) for _ in range(count)]
        return image * np.exp(spread * np.array(fields) / _FIELD_DEVIATION)

    def __call__(self, frames: np.ndarray, first: Image) -> Image:
        images, deviations = self._solver.solve(
            frames, first.conductivity if self._continues else None
        )
        spreads, samples = _spreads(images, deviations), None
        if first.samples is not None:
            each = zip(frames, images.conductivity, spreads, strict=True)
            samples = np.array([self._draws(*own, first.samples.shape[1]) for own in each])
        return images.having(
            lower=images.conductivity * np.exp(-NORMAL_QUANTILE * spreads),
            upper=images.conductivity * np.exp(NORMAL_QUANTILE * spreads),
            probabilities=_probabilities(images, spreads),
            samples=samples,
        )


class Refinement(Reconstructor):
    """Images by one reconstructor, and a second opinion on the frames that it leaves in doubt.

    Both may be right, so the intervals of a frame that takes the second span them both.

    Args:
        second: Sets up the second opinion, when a frame first needs it.
        doubted: Which frames of the first images need one.
        preferred: From the misfits of both opinions, which frames take the second.
    """

    def __init__(
        self,
        first: Reconstructor,
        second: Callable[[], Opinion],
        *,
        doubted: Callable[[Image], np.ndarray],
        preferred: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> None:
        self._first, self._second, self._lock = first, cache(second), threading.Lock()
        self._doubted, self._preferred, self.notes = doubted, preferred, first.notes
        self.batch = first.batch

    def __call__(self, frames: np.ndarray) -> Image:
        images = self._first(frames)
        images = images.having(model=images.model.astype(_NAME_TYPE))
        if not len(poor := np.flatnonzero(self._doubted(images))):
            return images
        with self._lock:
            opinion = self._second()
        others = opinion(frames[poor], images.take(poor))
        better = self._preferred(images.misfit[poor], others.misfit)
        poor, new, arrays = poor[better], others.take(better).per_frame(), images.per_frame()
        new["lower"] = np.minimum(new["lower"], arrays["lower"][poor])
        new["upper"] = np.maximum(new["upper"], arrays["upper"][poor])
        new.setdefault("sample_misfit", np.array(np.nan))  # Its draws may not be checked.
        for name in arrays.keys() & new.keys():
            arrays[name][poor] = new[name]
        return images

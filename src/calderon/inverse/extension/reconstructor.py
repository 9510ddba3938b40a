"""The extension of sampled pairs as a reconstructor, which needs no training."""

from functools import lru_cache
from os import PathLike
from typing import Any

import numpy as np

from calderon.data.measurement import Frames, Measurement
from calderon.forward.noise import kernel_norm
from calderon.geometry.fourier import unit_ntd
from calderon.geometry.grids import PIXELS
from calderon.inverse import methods
from calderon.inverse.calibration import Calibrated
from calderon.inverse.extension.lindenstrauss import Extension
from calderon.inverse.extension.samples import FINE, Copies, Samples
from calderon.inverse.grid import Grid
from calderon.inverse.linear.ntd_estimate import Frame, FrameReconstructor, PolarImage
from calderon.priors.catalogue import PRIORS, Draws, named_sampler
from calderon.runtime.errors import InputError
from calderon.runtime.progress import Progress, silent
from calderon.runtime.table import canonical
from calderon.simulation.run import Simulation
from calderon.simulation.solved import labelled_images

CANDIDATES = "shape", "three-phase", "lognormal", "inclusions", "broad", "tissue"
SAMPLES = 4096

_PILOT = 128  # Bodies of each prior, to find which prior lies nearest the data.
_CLEARLY_BETTER = 1.5  # The median's misfit over the mean's, from which the mean is shown.
_PIXELS = 128  # Along a side of the samples' images.
_NEIGHBOURS = 256  # The samples that are extended to a frame.
_SIGNAL_VALUES = 200  # About so many values share the signal, and so its model error.
_APART = 1e-3  # The least distance between two samples' data, over the spread of their images.


def _draws(prior: str, count: int) -> Draws:
    return Draws(named_sampler(prior, _PIXELS), count, 0, "extension")


@lru_cache(len(CANDIDATES))
def _pilot(prior: str) -> Samples:
    return Samples(_draws(prior, _PILOT))


def neighbours(pairs: Samples, frame: Frame, count: int = _NEIGHBOURS) -> Copies:
    """The turned and mirrored samples that lie nearest to a frame."""
    ntd = frame.ntd
    noise = frame.matrix_noise * kernel_norm(ntd)
    return pairs.nearest(ntd - unit_ntd(len(ntd) // 2), float(noise), count)


def _remoteness(pairs: Samples, frames: list[Frame]) -> float:
    """The mean log distance of frames from the samples' data that is nearest to each."""
    residuals = (frame.residuals(neighbours(pairs, frame, 16).changes) for frame in frames)
    distances = np.sort([np.linalg.norm(residual, axis=1) for residual in residuals])
    return float(np.log(distances[:, :4] + 1e-30).mean())


def nearest_prior(frames: list[Frame]) -> str:
    """The named prior whose samples lie nearest to the frames."""
    return min(CANDIDATES, key=lambda name: _remoteness(_pilot(name), frames))


def extension_weights(frame: Frame, copies: Copies, *, one_point: bool = False) -> np.ndarray:
    """The share of each sample in the extension's value at a frame.

    The Hilbert norm of data is that of the image which ridge regression on these samples makes of
    it. Data and images then lie about equally far apart, so the modulus is nearly tight.
    """
    data, images = -frame.residuals(copies.changes).astype(float), copies.vectors
    centre, images, count = data.mean(0), images - images.mean(0), len(data)
    variances, axes = np.linalg.eigh((images @ images.T).astype(float))
    y = axes * np.sqrt(variances.clip(0))
    distrusted = np.square(frame.encoder.tolerance / 2 * frame.encoding.signal).sum()
    ridge = count * (frame.encoding.deviation[0] ** 2 + distrusted / _SIGNAL_VALUES)
    products = (np.r_[data, 0 * data[:1]] - centre) @ (data - centre).T
    x = products @ np.linalg.solve(products[:-1] + ridge * np.eye(count), y)
    # Bodies that the data cannot tell apart have no modulus, so each gets an axis of its own.
    x = np.c_[x, _APART * y.std() * np.eye(count + 1, count)]
    return Extension(x[:-1], y, one_point=one_point).weights(x[-1:])[0]


def _has_jumps(logs: np.ndarray) -> bool:
    """Whether bodies are mostly flat regions, so that neighbouring points have the same value."""
    inside = np.abs(logs[..., 4:]) > 1e-3
    return 2 * (inside & (logs[..., 4:] == logs[..., :-4])).sum() > inside.sum()


def _weighted_median(weights: np.ndarray, logs: np.ndarray) -> np.ndarray:
    values = np.moveaxis(logs, 0, -1).copy()
    order = values.argsort()
    middle = (weights.astype(np.float32)[order].cumsum(-1) < 0.5).sum(-1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, middle, -1), -1)[..., 0]


class ExtensionReconstructor(FrameReconstructor):
    """Images each frame by the extension of the 256 sample pairs nearest to it.

    Args:
        data: What will be imaged.
        prior: A prior's name, or images (bodies, rows, columns). By default, the named prior
            whose samples lie nearest to the data.
        ntd: The clean matrices of those images; by default they are simulated.
        one_point: Whether to use the one-point extension rather than the global one.
        median: Whether each pixel takes the median of the samples under the extension's weights,
            which keeps jumps sharp, rather than their mean. By default it does if the samples
            have jumps, unless the mean explains the data far better.
        pixels: Along a side of the images.
        check: Whether to simulate each image's data and report its misfit.
        progress: Hears how far the simulation is.

    Attributes:
        notes: What the user should be told of the choices made.
    """

    name = "extension"

    def __init__(
        self,
        data: Measurement | Calibrated,
        prior: str | Frames | None = None,
        ntd: Frames | None = None,
        *,
        one_point: bool = False,
        median: bool | None = None,
        pixels: int = PIXELS,
        check: bool = True,
        progress: Progress = silent,
    ) -> None:
        super().__init__(data, pixels=pixels, check=check)
        self.one_point, self.median = one_point, median
        if ntd is not None and (prior is None or isinstance(prior, str)):
            raise InputError("NtD matrices are half of each pair. Give their images as the prior.")
        if prior is None and self.calibrated.is_chest:
            prior = "tissue"
            self.notes = ("The samples are of the prior tissue, since the body is no tank.",)
        elif prior is None:
            prior = nearest_prior(self.probes)
            self.notes = (f"The samples are of the prior {prior}, which lies nearest to the data.",)
        if isinstance(prior, str):
            prior = _draws(prior, SAMPLES if canonical(prior) != "heart-and-lungs" else 1)
        self.pairs = Samples(prior, ntd, progress)
        if len(self.pairs) < prior.shape[0]:
            self.notes = (f"Only the first {len(self.pairs):,} sample pairs are used.",)

    def picture(self, frame: Frame) -> PolarImage:
        copies = neighbours(self.pairs, frame)
        weights = extension_weights(frame, copies, one_point=self.one_point)
        weights, logs = weights[weights > 0], copies.take(weights > 0).logs
        mean = PolarImage(FINE, np.tensordot(weights.astype(np.float32), logs, 1))
        if not (_has_jumps(logs) if self.median is None else self.median):
            return mean
        median = PolarImage(FINE, _weighted_median(weights, logs))
        if self.median or frame.misfit(median) < _CLEARLY_BETTER * frame.misfit(mean):
            return median
        return mean


def prepare(
    method: methods.Extension, calibrated: Calibrated, grid: Grid
) -> ExtensionReconstructor:
    source, pairs = method.model, tuple[Any, ...]()
    if isinstance(source, str) and canonical(source) in PRIORS:
        pairs = (canonical(source),)
    elif isinstance(source, str | PathLike | Simulation):
        pairs = labelled_images(source)
    elif source is not None:
        raise InputError("The extension takes a prior's name or a dataset as its model. Give one.")
    return ExtensionReconstructor(
        calibrated, *pairs, pixels=grid.pixels, check=method.check, progress=calibrated.progress
    )

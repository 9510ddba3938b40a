"""One model's answer to some frames, its check against physics, and a choice among several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from calderon.forward.disk import disk_solver
from calderon.geometry.fourier import unit_ntd
from calderon.inverse.calibration import CHECK_CELLS
from calderon.inverse.learned.marginals import Marginals
from calderon.inverse.learned.novelty import traits_of
from calderon.inverse.learned.polar import PolarModel
from calderon.inverse.linear.ring_encoder import RingEncoder
from calderon.inverse.linear.spectrum import MODES
from calderon.inverse.linear.wiener import Encoding

_CLEARLY_WORSE = 2.0  # A model with so many times the least misfit has no chance.
_HEAD_START = 3.0  # How many times over the general prior counts.
_RING_MISFITS = 2.0, 3.0  # Above these the alarm sounds, for an odd frame and for any other.


def check_cells(electrodes: int | None) -> int:
    """Along a side of the solver that checks images, for a ring or (None) for NtD data."""
    return 32 if electrodes and electrodes <= 16 else CHECK_CELLS[2]


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    """A network's fields on its polar grid."""

    model: PolarModel
    encoding: Encoding
    fields: np.ndarray

    @classmethod
    def of(cls, model: PolarModel, encoding: Encoding) -> "Prediction":
        prediction = cls(model=model, encoding=encoding, fields=model.predict(encoding))
        if not (model.rings and model.rings.body and isinstance(encoding.encoder, RingEncoder)):
            return prediction
        # Organs fill a body, which misleads the linear estimate of its background.
        bodies = prediction.decoded(np.ones(len(prediction.fields)), 96)[0]
        return replace(prediction, encoding=encoding.encoder.levelled(encoding, bodies))

    def take(self, frames: np.ndarray) -> "Prediction":
        """Those of a mask."""
        if frames.all():
            return self
        return replace(self, encoding=self.encoding.take(frames), fields=self.fields[frames])

    def decoded(self, background: np.ndarray, pixels: int) -> tuple[np.ndarray, np.ndarray]:
        """Conductivities and labels."""
        return self.model.decoder(self.fields, self.encoding.amplitude, background, pixels)

    @cached_property
    def marginals(self) -> Marginals:
        assert self.model.uncertainty
        with torch.inference_mode():
            return self.model.uncertainty.calibrator(torch.from_numpy(self.fields), self.encoding)


def changes_of(bodies: np.ndarray, cells: int) -> np.ndarray:
    """R(γ) - R(1) of images whose background is 1."""
    return disk_solver(cells, MODES)(bodies, threads=1) - unit_ntd(MODES).astype(np.float32)


def checked(
    predictions: Sequence[Prediction], cells: int, gain: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Misfits, traits and coarse images, each (models, frames, …), by simulating each image.

    Args:
        gain: Of the simulated signal, to imitate the errors of another solver.
    """
    unit = np.ones(len(predictions[0].fields))
    bodies = [prediction.decoded(unit, 2 * cells)[0] for prediction in predictions]
    # One solve for all models, since a lone frame leaves most of the solver's lanes idle.
    changes = np.split(changes_of(np.concatenate(bodies), cells), len(predictions))
    misfits, traits = [], []
    for prediction, body, change in zip(predictions, bodies, changes, strict=True):
        encoding = prediction.encoding
        assert encoding.encoder
        residual = encoding.encoder.residual(encoding.signal, gain * change)
        misfits.append(encoding.weigh(residual))
        traits.append(traits_of(encoding, body, residual))
    return np.array(misfits), np.array(traits), np.array([body[:, ::4, ::4] for body in bodies])


def alarm(model: PolarModel, misfit: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """Which frames lie outside the model's prior."""
    odd = model.novelty.outside(traits, misfit) if model.novelty else misfit < 0
    # Instruments differ more than bodies do: a flawless one is unusual too, and does no harm.
    return misfit > np.where(odd, *_RING_MISFITS) if model.rings else odd


def chances(models: Sequence[PolarModel], misfits: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """That each model's prior is the one behind each frame, shape (models, frames).

    Models that were not calibrated as each other's rivals are chosen by the least misfit.
    """
    detectors = [model.novelty for model in models if model.novelty]
    classes = [detector.own.item() for detector in detectors]
    if sorted(classes) != list(range(len(models))) or len(models) == 1:
        return np.eye(len(models))[:, misfits.argmin(0)]
    votes = [detector.log_chances(own) for detector, own in zip(detectors, traits, strict=True)]
    logs = np.mean(votes, 0).T[classes]
    # The classifiers know nothing of data far from every prior, where the misfit does.
    logs[misfits > _CLEARLY_WORSE * np.maximum(misfits.min(0), 0.6)] = -np.inf
    odds = np.exp(logs - logs.max(0))
    return odds / odds.sum(0)


def safest(shares: np.ndarray, images: np.ndarray) -> np.ndarray:
    """For each frame, the possible model whose image has the least expected relative error.

    It is not always the likeliest: a contrast of 100 where there is none costs far more than
    the reverse. The first model is the general one, and counts for more, since few real bodies
    follow a narrow prior.
    """
    if len(shares) == 1:
        return np.zeros(shares.shape[1], int)
    errors = np.abs(images[:, None] - images).sum((3, 4)) / images.sum((2, 3))
    errors[:, 0] *= _HEAD_START
    return np.where(shares > 0, (errors * shares).sum(1), np.inf).argmin(0)

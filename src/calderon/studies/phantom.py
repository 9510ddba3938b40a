"""Heart and lungs, which no training set holds: figures 6d, 12 and 14b."""

from itertools import product
from typing import Any

import numpy as np

from calderon.geometry.grids import PIXELS
from calderon.priors.phantoms import heart_and_lungs
from calderon.studies.lab import Lab, imaged, noisy, score_columns, scores_of, solved
from calderon.studies.plotting import gallery
from calderon.studies.tables import Row

_MARGINS = {"shape": 28, "three-phase": 0}  # The bodies of `shape` end at a radius of 0.7.


def _organs(prior: str) -> np.ndarray:
    """Heart and lungs, within the prior's reach."""
    return np.pad(heart_and_lungs(PIXELS - 2 * _MARGINS[prior]), _MARGINS[prior], "edge")


def body_for(prior: str) -> np.ndarray:
    """The same, with the one contrast that `shape` has."""
    return np.where(_organs(prior) != 1, np.float32(100), 1) if prior == "shape" else _organs(prior)


def jumping_priors(lab: Lab) -> list[str]:
    return [prior for prior in _MARGINS if prior in lab.priors] or ["three-phase"]


def run(lab: Lab) -> dict[str, Any]:
    levels = {0.0: 0.01, 0.3: 0.2}
    rows: list[Row] = []
    shown_bodies: dict[str, dict[str, np.ndarray]] = {}
    for trial in lab.each([lab.pictured(*case) for case in product(jumping_priors(lab), levels)]):
        truth, organs = body_for(trial.prior)[None], _organs(trial.prior)
        level = levels[trial.noise]
        image = imaged(lab.model(trial), noisy(solved(truth, trial.effort), level), PIXELS)
        rows.append(
            {"prior": trial.prior, "training_noise": lab.noise_of(trial), "test_noise": level}
            | score_columns(scores_of(trial.prior, image, truth), 0)
            | {
                "heart": float(image[0, organs > 1].mean()),
                "lungs": float(image[0, organs < 1].mean()),
            }
        )
        title = lab.caption(trial, level)
        shown_bodies.setdefault(trial.prior, {"truth": truth[0]})[title] = image[0]
    return {"errors": rows, "gallery": shown_bodies}


plot = gallery

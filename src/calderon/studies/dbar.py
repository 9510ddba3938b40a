"""D-bar beside models trained on ever more clean samples: figures 1 and 11."""

import math
from itertools import product
from time import perf_counter
from typing import Any

from calderon.geometry.grids import PIXELS
from calderon.inverse import pipeline
from calderon.studies.lab import Lab, imaged, noisy, score_columns, scores_of, solved, truths
from calderon.studies.phantom import body_for, jumping_priors
from calderon.studies.plotting import gallery
from calderon.studies.tables import Row

_MODELS = 3  # The most that are shown for each body.


def run(lab: Lab) -> dict[str, Any]:
    effort = lab.size.pictures
    stride = math.ceil(len(effort.counts) / _MODELS)
    counts = sorted(effort.counts[::-stride]) if lab.given is None else [effort.counts[-1]]
    runs = [
        lab.pictured(prior, 0.0, count) for prior, count in product(jumping_priors(lab), counts)
    ]
    models = {(trial.prior, trial.count): lab.model(trial) for trial in lab.each(runs)}
    bodies = {(p, "heart and lungs"): body_for(p) for p in jumping_priors(lab)}
    if "shape" in lab.priors:
        bodies = {("shape", "test sample"): truths("shape", effort, PIXELS)[0]} | bodies
    rows: list[Row] = []
    shown_bodies = {}
    for level, ((prior, name), truth) in product((0.01, 0.0), bodies.items()):
        data, shown = noisy(solved(truth[None], effort), level), {"truth": truth}
        for count in *counts, None:
            method = "D-bar" if not count else lab.given.name if lab.given else f"N = {count}"
            start = perf_counter()
            if count:
                image = imaged(models[prior, count], data, PIXELS)
            else:
                image = pipeline.stream(data, method="dbar", check=False).whole().conductivity
            seconds, shown[method] = perf_counter() - start, image[0]
            case: Row = {"prior": prior, "body": name, "noise": level, "method": method}
            rows.append(
                case | score_columns(scores_of(prior, image, truth[None]), 0) | {"seconds": seconds}
            )
        shown_bodies[f"{prior}: {name}\n{level:.0%} noise"] = shown
    return {"errors": rows, "gallery": shown_bodies}


plot = gallery

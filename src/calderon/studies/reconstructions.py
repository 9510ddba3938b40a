"""The worst, median, best and a random test body: figures 3, 5, 7, 13, 14a, 15 and table 2."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from calderon.geometry.fourier import kernel_from_ntd
from calderon.geometry.grids import in_disk
from calderon.studies.lab import Lab, clean_data, imaged, noisy, score_columns, scores_of, truths
from calderon.studies.plotting import draw
from calderon.studies.tables import Row


class Setting(NamedTuple):
    """Levels of noise, and the paper's mean relative L1 errors at them and on clean tests."""

    training_noise: float
    test_noise: float
    error: float
    clean_error: float | str = ""


SETTINGS = {
    "shape": (Setting(0.03, 0.02, 0.264), Setting(0.3, 0.2, 0.357, 0.348)),
    "three-phase": (Setting(0.03, 0.01, 0.252), Setting(0.3, 0.2, 0.300)),
    "lognormal": (Setting(0.03, 0.01, 0.014), Setting(0.1, 0.06, 0.023)),
}


def run(lab: Lab) -> dict[str, Any]:
    effort = lab.size.pictures
    cases = {lab.pictured(p, each.training_noise): each for p in lab.priors for each in SETTINGS[p]}
    means: list[Row] = []
    samples: list[Row] = []
    sheets = {}
    for trial in lab.each(list(cases)):
        paper, truth = cases[trial], truths(trial.prior, effort)
        clean, model, level = clean_data(trial.prior, effort), lab.model(trial), paper.test_noise
        images = imaged(model, data := noisy(clean, level), len(truth[0]))
        scores = scores_of(trial.prior, images, truth)
        without = scores_of(trial.prior, imaged(model, clean, len(truth[0])), truth)
        case: Row = {
            "prior": trial.prior,
            "training_noise": lab.noise_of(trial),
            "test_noise": level,
        }
        for noise, found, error in (level, scores, paper.error), (0.0, without, paper.clean_error):
            row = case | {"test_noise": noise} | score_columns(found, slice(None))
            means.append(row | {"paper_relative_l1": error})
        order = np.argsort(-scores["dice"] if trial.prior == "shape" else scores["relative_l1"])
        shown = {
            "worst": order[-1],
            "median": order[len(order) // 2],
            "best": order[0],
            "random": 0,
        }
        samples += [
            case | {"sample": name} | score_columns(scores, at) for name, at in shown.items()
        ]
        kernels = kernel_from_ntd(data, 96)
        kernels = (kernels - kernels.mean(0)) / kernels.std(0)
        title = f"{trial.prior}, {lab.caption(trial, level)}"
        sheets[title] = {
            f"{name}, {scores['relative_l1'][at]:.3f}": (kernels[at], truth[at], images[at])
            for name, at in shown.items()
        }
    return {"means": means, "samples": samples, "sheets": sheets}


def plot(results: dict[str, Any]) -> Figure:
    """For each setting, four bodies: the standardised kernel, the truth, the image, the error."""
    rows = len(results["sheets"]) // 2
    figure = Figure(figsize=(15, 7.8 * rows))
    sheets = figure.subfigures(rows, 2, squeeze=False).flat
    for sheet, (title, bodies) in zip(sheets, results["sheets"].items(), strict=True):
        sheet.suptitle(title)
        spacing = {"left": 0.06, "right": 0.98, "bottom": 0.02, "top": 0.91, "wspace": 0.05}
        panels = sheet.subplots(4, 4, gridspec_kw=spacing | {"hspace": 0.05})
        for column, (name, (kernel, truth, image)) in zip(panels.T, bodies.items(), strict=True):
            column[0].imshow(kernel, cmap="viridis", origin="lower")
            column[0].set_title(name, fontsize=10)
            draw(column[1], truth, truth)
            draw(column[2], image, truth)
            error = np.where(in_disk(truth.shape), np.abs(image - truth), np.nan)
            column[3].imshow(error, cmap="magma", vmin=0, vmax=np.ptp(truth), origin="lower")
            for axes in column:
                axes.set_axis_off()
        for axes, label in zip(panels[:, 0], ("kernel", "truth", "image", "error"), strict=True):
            axes.text(
                -0.1, 0.5, label, rotation=90, va="center", ha="center", transform=axes.transAxes
            )
    return figure

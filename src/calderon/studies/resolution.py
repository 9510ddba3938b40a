"""One model tested on grids from half to four times the one that the FNO trains on."""

from matplotlib.figure import Figure

from calderon.learning import metrics
from calderon.studies.lab import Lab, clean_data, imaged, noisy, truths
from calderon.studies.plotting import ERROR, panel_row, tick
from calderon.studies.reconstructions import SETTINGS
from calderon.studies.tables import Row, Tables, columns, groups


def run(lab: Lab) -> Tables:
    effort = lab.size.pictures
    rows: list[Row] = []
    for trial in lab.each([lab.pictured(prior, 0.03) for prior in lab.priors]):
        model, level = lab.model(trial), SETTINGS[trial.prior][0].test_noise
        data = noisy(clean_data(trial.prior, effort), level)
        for pixels in (effort.pixels * factor // 2 for factor in (1, 2, 4, 8)):
            truth = truths(trial.prior, effort, pixels)
            error = float(metrics.relative_l1(imaged(model, data, pixels), truth).mean())
            rows.append({"prior": trial.prior, "pixels": pixels, "relative_l1": error})
    return {"errors": rows}


def plot(tables: Tables) -> Figure:
    priors = dict(groups(tables["errors"], "prior"))
    figure, panels = panel_row("One model on several grids", len(priors))
    for axes, ((prior,), rows) in zip(panels, priors.items(), strict=True):
        pixels, errors = columns(rows, "pixels", "relative_l1")
        axes.semilogx(pixels, errors, "o-")
        axes.set(title=prior, xlabel="pixels a side", ylabel=ERROR, ylim=(0, 1.15 * max(errors)))
        tick(axes, pixels)
    return figure

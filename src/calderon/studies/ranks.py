"""Simulation-based calibration: among honest posterior draws, the truth's rank is uniform."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import chdtrc

from calderon.forward.disk import disk_solver
from calderon.forward.noise import add_noise
from calderon.geometry.grids import in_disk
from calderon.inverse import pipeline
from calderon.inverse.linear.spectrum import MODES
from calderon.priors.catalogue import Draws, named_sampler
from calderon.runtime.chance import generator
from calderon.runtime.progress import Progress, silent
from calderon.runtime.threads import batches
from calderon.studies.lab import PRIORS
from calderon.studies.tables import Row, Tables, columns, groups

LEVELS = 0.01, 0.03, 0.2
DRAWS, BINS = 19, 10
_STRIDE, PIXELS = 3, 86  # Every third of 256 pixels.
_CONDUCTIVE = 1.1


def _in_disk(images: np.ndarray) -> np.ndarray:
    return images[..., in_disk(images.shape[-2:])]


QUANTITIES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "area": lambda images: (_in_disk(images) > _CONDUCTIVE).mean(-1),
    "mean": lambda images: _in_disk(images).mean(-1, float),
}
"""Of each image: the share of the disk that is conductive, and the mean conductivity."""


def ranks_of(truth: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How many of the draws (cases, draws, ·) lie below the truth; ties fall at random."""
    below, tied = ((compare(draws, truth[:, None])).sum(1) for compare in (np.less, np.equal))
    return below + rng.integers(tied + 1)


def uniformity(counts: np.ndarray) -> float:
    """The p-value of Pearson's test that all bins are equally likely."""
    return float(chdtrc(len(counts) - 1, np.square(counts - counts.mean()).sum() / counts.mean()))


def ranked(
    prior: str,
    model: Any,
    count: int,
    progress: Progress,
    *,
    seed: int = 0,
    check: bool = True,
    quantities: Mapping[str, Callable[[np.ndarray], np.ndarray]] = QUANTITIES,
) -> Tables:
    """The study's tables for one prior."""

    def measured(images: np.ndarray) -> np.ndarray:
        return np.stack([quantity(images) for quantity in quantities.values()], -1)

    options: Any = {"model": model, "samples": DRAWS, "pixels": PIXELS, "check": check}
    bodies, tables = Draws(named_sampler(prior), count, seed, "ranks"), Tables(ranks=[], tests=[])
    found, misfits = defaultdict(list), defaultdict(list)
    for part in batches(count, 20):
        truth, rng = bodies[part], generator(seed, f"rank noise {prior}", part.start)
        clean, known = disk_solver(192, MODES)(truth), truth[:, ::_STRIDE, ::_STRIDE]
        for level in LEVELS:
            image = pipeline.stream(add_noise(clean, level, rng), **options).whole()
            assert image.samples is not None and image.sample_misfit is not None
            found[level].append(ranks_of(measured(known), measured(image.samples), rng))
            misfits[level].append(image.sample_misfit)
        progress(f"Drawing {prior}", part.stop / count)
    for level in LEVELS:
        misfit = float(np.median(np.concatenate(misfits[level])))
        for name, ranks in zip(quantities, np.concatenate(found[level]).T, strict=True):
            counts = np.bincount(ranks * BINS // (DRAWS + 1), minlength=BINS)
            row: Row = {"prior": prior, "noise": level, "quantity": name}
            tables["ranks"] += [row | {"bin": n, "count": int(c)} for n, c in enumerate(counts)]
            # The truth lies between the least and the greatest of 19 draws 90% of the time.
            covered = float(((ranks > 0) & (ranks < DRAWS)).mean())
            scores = {"coverage": covered, "p_value": uniformity(counts), "median_misfit": misfit}
            tables["tests"].append(row | scores)
    return tables


def run(size: str = "quick", model: Any = None, progress: Progress = silent) -> Tables:
    """On 200 bodies of each prior, or with the size 'paper' on 2,000."""
    count = 2000 if size == "paper" else 200
    parts = [ranked(prior, model or prior, count, progress) for prior in PRIORS]
    return {name: [row for part in parts for row in part[name]] for name in parts[0]}


def plot(tables: Tables) -> Figure:
    """A histogram of ranks for each prior and quantity, with the band that uniform ones keep."""
    figure = Figure(figsize=(12, 7), layout="constrained")
    figure.suptitle("The truth's rank among posterior draws; honest draws make it uniform")
    tests = dict(groups(tables["tests"], "prior", "quantity", "noise"))
    panels = list(groups(tables["ranks"], "prior", "quantity"))
    grid = figure.subplots(2, len(panels) // 2, sharex=True, sharey=True).T.ravel()
    for axes, ((prior, quantity), rows) in zip(grid, panels, strict=True):
        for (noise,), bins in groups(rows, "noise"):
            (counts,), (test,) = np.array(columns(bins, "count")), tests[prior, quantity, noise]
            label = f"{noise:.0%} noise, p = {test['p_value']:.2g}"
            axes.stairs(
                counts / counts.mean(),
                np.linspace(0, 1, len(counts) + 1),
                baseline=None,
                label=label,
            )
        reach = 1.96 * np.sqrt((1 - 1 / len(counts)) / counts.mean())
        axes.axhspan(1 - reach, 1 + reach, color="0.9", zorder=0, label="95% of uniform bins")
        axes.set(title=f"{prior}: {quantity}", xlabel="rank", ylabel="density", ylim=(0, 3))
        axes.legend(loc="upper center", fontsize="small")
        axes.label_outer()
    return figure

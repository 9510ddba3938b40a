"""The training runs and test data that the paper's experiments share.

Whatever took long is kept in a folder, so a study resumes, and reuses the runs of another.
"""

import json
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from calderon.forward.disk import disk_solver
from calderon.forward.noise import add_noise
from calderon.geometry.fourier import unit_ntd
from calderon.geometry.grids import PolarGrid
from calderon.inverse import pipeline
from calderon.inverse.learned.fno import FnoModel
from calderon.inverse.learned.model import Model, read_model
from calderon.inverse.learned.network import NetworkModel
from calderon.inverse.learned.shipped import load_model
from calderon.inverse.learned.weights import choose_device
from calderon.inverse.linear.spectrum import MODES
from calderon.learning import metrics
from calderon.learning.architectures import Network, Polar
from calderon.learning.bodies import Bodies
from calderon.learning.budget import Budget
from calderon.learning.fno_fitting import FnoRecipe, QuickRecipe, QuickSchedule
from calderon.learning.fno_training import fit_fno, pixel_bodies
from calderon.learning.loop import PaperSchedule
from calderon.learning.metrics import relative_l1
from calderon.learning.polar_bodies import PolarBodies, support_radius
from calderon.learning.polar_training import fit_polar, suited_recipe
from calderon.priors.catalogue import Draws, named_sampler
from calderon.runtime.chance import generator
from calderon.runtime.errors import InputError
from calderon.runtime.files import atomic
from calderon.runtime.fingerprint import fingerprint
from calderon.runtime.progress import Progress
from calderon.runtime.threads import batches
from calderon.simulation.solved import SolvedBodies
from calderon.studies.sizes import SIZES, Effort, Size
from calderon.studies.tables import Row

PRIORS = "shape", "three-phase", "lognormal"
_POLAR_STEPS = 150, 12_000  # It has converged long before 250 passes over 9,500 bodies.


@dataclass(frozen=True)
class Run:
    """One model: trained on the first `count` bodies of a prior, at one level of noise.

    Attributes:
        longer: Whether it takes twice the usual steps, to show if those were enough.
    """

    prior: str
    noise: float
    count: int
    effort: Effort = field(repr=False)
    seed: int = 0
    longer: bool = False

    @property
    def steps(self) -> int:
        return self.effort.steps_on(self.count) * (1 + self.longer)

    def budget(self, checkpoint: Path | None = None) -> Budget:
        return Budget(
            steps=self.steps, seed=self.seed, device=choose_device(None), checkpoint=checkpoint
        )

    def chosen(self) -> np.ndarray:
        """Each seed has its own training set. The held-out bodies follow, the same for all."""
        pool = self.effort.counts[-1]
        own = generator(self.seed, "subset", 0).permutation(pool)[: self.count]
        return np.r_[own, pool : pool + self.effort.held_out]

    def fno_recipe(self) -> FnoRecipe:
        """At any size each body counts once, with one draw of noise, as in the paper."""
        effort, steps = self.effort, self.steps
        kind = partial(QuickRecipe, fresh=False) if effort.steps else FnoRecipe
        return kind(
            schedule=(QuickSchedule if effort.steps else PaperSchedule)(steps=steps, seconds=1),
            seed=self.seed,
            noise=self.noise,
            pixels=effort.pixels,
            batch=effort.batch,
            held_out=effort.held_out,
            shape=effort.fno,
        )


@lru_cache(2)
def truths(prior: str, effort: Effort, pixels: int | None = None) -> np.ndarray:
    """The test bodies, which are the same at every resolution."""
    return Draws(named_sampler(prior, pixels or 2 * effort.pixels), effort.tests, 0, "test")[:]


def solved(images: np.ndarray, effort: Effort) -> np.ndarray:
    """NtD matrices, from a finer solver than that of training."""
    return disk_solver(effort.cells, MODES)(images).astype(np.float32)


def noisy(ntd: np.ndarray, level: float) -> np.ndarray:
    """With the paper's bounded test noise."""
    return add_noise(ntd, level, generator(0, "test noise", 0), "uniform")


@lru_cache(3)
def clean_data(prior: str, effort: Effort) -> np.ndarray:
    """The matrices of the test bodies."""
    return solved(truths(prior, effort, 256), effort)


def imaged(model: Model, ntd: np.ndarray, pixels: int) -> np.ndarray:
    """Conductivities by any model. As in the paper, the FNO is told the background."""
    if isinstance(model, FnoModel):
        parts = (ntd[part] - unit_ntd(MODES) for part in batches(len(ntd), 32))
        return np.concatenate([model.images(part, pixels) for part in parts])
    images = pipeline.stream(ntd, model=model, pixels=pixels, check=False)
    return np.concatenate([image.conductivity for image in images])


def scores_of(prior: str, images: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """Those that the paper gives for this prior, of each image."""
    scores = {"relative_l1": relative_l1(images, truth)}
    if prior == "shape":
        scores |= {"l0": metrics.l0(images, truth), "dice": metrics.dice(images, truth)}
    return scores


def score_columns(scores: dict[str, np.ndarray], which: int | slice) -> Row:
    """Of one image, or the mean of some. A score that the prior lacks is blank."""
    names = "relative_l1", "l0", "dice"
    return {name: float(np.mean(scores[name][which])) if name in scores else "" for name in names}


@lru_cache(1)
def _training_bodies(prior: str, effort: Effort, architecture: str) -> SolvedBodies:
    bodies = Bodies(source=prior)
    images = bodies.images(effort.held_out + effort.counts[-1])[0]
    if architecture == "fno":
        return pixel_bodies(bodies, images, None, effort.pixels)
    grid = PolarGrid(angles=96, rings=effort.polar[2], radius=support_radius(images))
    return PolarBodies.of(bodies, images, None, grid, 128)


@dataclass(frozen=True, kw_only=True)
class Lab:
    """Trains and scores runs of one architecture, each only once.

    Attributes:
        folder: Where models, scores and checkpoints are kept.
        priors: Those of the paper to experiment on.
        given: A user's model, which stands in for that of every run.
        network: A user's module, a copy of which each run trains. Nothing of it is kept.
    """

    size: Size
    architecture: str
    priors: Sequence[str]
    folder: Path
    progress: Progress
    given: Model | None = None
    network: Any = None

    @classmethod
    def of(cls, folder: Path, progress: Progress, **options: Any) -> "Lab":
        """From the options of `calderon.study`."""
        if len(options.keys() & {"architecture", "model", "network"}) > 1:
            raise InputError("Give an architecture, a model or a network, but only one of them.")
        return cls(
            size=SIZES[options.get("size", "quick")],
            architecture=options.get("architecture", "polar"),
            priors=[options["prior"]] if "prior" in options else PRIORS,
            folder=folder,
            progress=progress,
            given=load_model(options["model"]) if "model" in options else None,
            network=options.get("network"),
        )

    def retraining(self) -> "Lab":
        """The lab that trains copies of the given model, for a study that must train."""
        if not isinstance(self.given, NetworkModel):
            raise InputError("This study trains a model many times. Give a torch module.")
        return replace(self, given=None, network=self.given.network)

    def pictured(self, prior: str, noise: float, count: int | None = None) -> Run:
        """A run with the effort for pictures."""
        return Run(prior, noise, count or self.size.pictures.counts[-1], self.size.pictures)

    def noise_of(self, run: Run) -> float | str:
        """The training noise, for a table. That of a given model is not known."""
        return "" if self.given else run.noise

    def caption(self, run: Run, level: float) -> str:
        return f"trained at {run.noise:.0%}, " * (not self.given) + f"tested at {level:.0%}"

    def each(self, runs: Sequence[Run]) -> Iterator[Run]:
        """The runs in turn, telling of the progress."""
        for done, run in enumerate(runs, 1):
            yield run
            self.progress("training and testing", done / len(runs))

    def _path(self, run: Run, suffix: str) -> Path:
        settings = fingerprint((run.effort, self.size.levels), [])
        words = self.architecture, run.prior, f"{run.noise:g}", run.count, run.seed, settings
        return self.folder / ("-".join(map(str, words)) + "-longer" * run.longer + suffix)

    def _train(self, run: Run) -> Model:
        effort = run.effort
        if self.network is not None:
            own = Network(
                network=deepcopy(self.network), count=run.count, batch=effort.batch, noise=run.noise
            )
            return own.fit(Bodies(source=run.prior, seed=run.seed), run.budget())
        budget = run.budget(self._path(run, ".checkpoint"))
        bodies = _training_bodies(run.prior, effort, self.architecture)[run.chosen()]
        if not isinstance(bodies, PolarBodies):
            return fit_fno(bodies, run.fno_recipe(), budget)
        width, depth, rings = effort.polar
        if not effort.steps:
            usual = int(np.clip(effort.steps_on(run.count), *_POLAR_STEPS))
            budget.steps = usual * (1 + run.longer)
        sizes = Polar(width=width, depth=depth, modes=16, batch=effort.batch)
        polar = replace(suited_recipe(sizes, None, budget), rings=rings)
        return fit_polar(bodies[: run.count], polar, budget, noise=run.noise, uncertainty=False)

    def model(self, run: Run) -> Model:
        """A run's model. Our own are kept."""
        if self.given or self.network is not None:
            return self.given or self._train(run)
        if not (path := self._path(run, ".safetensors")).exists():
            self._train(run).save(path)
            self._path(run, ".checkpoint").unlink(missing_ok=True)
        return read_model(path)

    def _tested(self, run: Run) -> list[float]:
        model, truth = self.given or self._train(run), truths(run.prior, run.effort)
        data = (noisy(clean_data(run.prior, run.effort), level) for level in self.size.levels)
        return [relative_l1(imaged(model, ntd, len(truth[0])), truth).mean() for ntd in data]

    def errors(self, run: Run) -> dict[float, float]:
        """The mean relative L1 error at each level of test noise. Of our own, these are kept."""
        if self.given or self.network is not None:
            return dict(zip(self.size.levels, self._tested(run), strict=True))
        if not (path := self._path(run, ".json")).exists():
            with atomic(path) as scratch:
                scratch.write_text(json.dumps(self._tested(run)))
            self._path(run, ".checkpoint").unlink(missing_ok=True)
        return dict(zip(self.size.levels, json.loads(path.read_text()), strict=True))

"""The lab of the paper's sweeps, for a user's own inverse problem."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from calderon.learning.metrics import relative_l1
from calderon.learning.problem import InverseProblem, Pairs, fit_inverse, with_white_noise
from calderon.runtime.chance import generator
from calderon.runtime.errors import InputError
from calderon.runtime.fingerprint import fingerprint
from calderon.runtime.progress import Progress
from calderon.studies.lab import Lab, Run
from calderon.studies.sizes import SIZES

_STUDIES = "noise", "sample-size", "stability"


def check_problem(study: str, options: dict[str, Any]) -> None:
    """Refuse a study or options that only make sense for conductivities."""
    if not isinstance(options["problem"], InverseProblem):
        raise InputError("This is no problem. Give calderon.InverseProblem(prior=…, forward=…).")
    if study not in _STUDIES:
        raise InputError(f"The study {study} takes no problem. Use {', '.join(_STUDIES)}.")
    for key in sorted(options.keys() - {"problem", "size"}):
        raise InputError(f"A problem brings its own prior and trains FNOs. Leave out {key}.")


@dataclass(frozen=True, kw_only=True)
class ProblemLab(Lab):
    """Trains and scores FNOs on the pairs of a `problem`, in place of bodies and kernels."""

    problem: InverseProblem

    @classmethod
    def of(cls, folder: Path, progress: Progress, **options: Any) -> "ProblemLab":
        return cls(
            size=SIZES[options.get("size", "quick")],
            architecture="fno",
            priors=["own"],
            folder=folder,
            progress=progress,
            problem=options["problem"],
        )

    @cached_property
    def _tests(self) -> Pairs:
        return self.problem.pairs(self.size.sweeps.tests)

    @cached_property
    def _pool(self) -> Pairs:
        count = self.size.sweeps.counts[-1] + self.size.sweeps.held_out
        return self.problem.pairs(count, 0, "training", self.progress)

    def _path(self, run: Run, suffix: str) -> Path:
        """Another prior or forward map has other runs."""
        return super()._path(replace(run, prior=fingerprint((), self._tests)), suffix)

    def _tested(self, run: Run) -> list[float]:
        (truth, clean), budget = self._tests, run.budget(self._path(run, ".checkpoint"))
        recipe = replace(run.fno_recipe(), pixels=truth.shape[1])
        inverse = fit_inverse(Pairs(*(part[run.chosen()] for part in self._pool)), recipe, budget)
        data = (
            with_white_noise(clean, level, generator(0, "test noise", 0), "uniform")
            for level in self.size.levels
        )
        return [relative_l1(inverse(noisy).numpy(), truth).mean() for noisy in data]

"""Running a study, and saving its plot and its numbers."""

from inspect import signature
from pathlib import Path
from typing import Any, Literal

from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, check_output
from calderon.runtime.options import public
from calderon.runtime.progress import Progress, silent
from calderon.runtime.table import Table, canonical

_NAMES = (
    *("reconstructions", "noise", "sample-size", "resolution", "phantom", "dbar"),
    *("stability", "ranks", "limit", "comparison", "factorization", "no-go", "semilinear", "darcy"),
)
STUDIES: Table[Any] = Table(
    "study", {name: f"calderon.studies.{name.replace('-', '_')}" for name in _NAMES}
)
"""Modules with `run`, which gives the results, and `plot`, which draws them."""
_CHOICES = {
    "size": ("quick", "paper"),
    "architecture": ("polar", "fno"),
    "prior": ("shape", "three-phase", "lognormal"),
}


@public()
def study(
    name: str,
    output: PathLike = ".",
    *,
    size: Literal["quick", "paper"] | None = None,
    architecture: Literal["polar", "fno"] | None = None,
    prior: str | None = None,
    model: Any = None,
    network: Any = None,
    problem: Any = None,
    data: PathLike | None = None,
    progress: Progress = silent,
) -> list[Path]:
    """Run one of the papers' experiments, and write its plot and its tables.

    Args:
        name: Of the EIT paper: reconstructions, noise, sample-size, resolution, phantom, dbar,
            stability.
            Of the discretization paper: factorization, no-go, semilinear, darcy.
            Of uncertainty: ranks, limit. Of all methods: comparison.
        output: The folder for NAME.png and a NAME-TABLE.csv of each table. The EIT paper's
            experiments keep their runs in its folder `runs`, and resume from there.
        size: The default, quick, takes minutes on two cores; paper is the paper's own.
        architecture: Our polar operator, which is the default, or the EIT paper's FNO.
        prior: shape, three-phase or lognormal, in place of all three.
        model: Your own, as for `reconstruct`. It is tested as it is.
        network: A torch module of your own, a copy of which is trained for each run.
        problem: An `InverseProblem` of your own, for noise, sample-size and stability.
        data: Real measurements, for the comparison of methods.
        progress: Called now and then with the name of a stage and the fraction that is done.

    Returns:
        The files written, the plot first. None is replaced until all are complete.
    """
    from calderon.studies.lab import Lab
    from calderon.studies.own_problem import ProblemLab, check_problem
    from calderon.studies.tables import save_results

    given: dict[str, Any] = {"size": size, "architecture": architecture, "prior": prior}
    given |= {"model": model, "network": network, "problem": problem, "data": data}
    options = {key: value for key, value in given.items() if value is not None}
    module, folder = STUDIES[name], Path(output)
    for key, choices in _CHOICES.items():
        if options.get(key, choices[0]) not in choices:
            raise InputError(f"There is no {key} {options[key]!r}. Use {' or '.join(choices)}.")
    # Other options give other files, so that a quick look cannot replace days of results.
    words = [options[key] for key in _CHOICES if options.get(key) not in (None, "quick", "polar")]
    words += [key for key in ("model", "network", "problem") if key in options]
    picture = check_output(folder / ("-".join([canonical(name), *words]) + ".png"))
    taken = signature(module.run).parameters
    if problem is not None:
        check_problem(canonical(name), options)
    if "lab" in taken:
        own = {key: options.pop(key) for key in options.keys() - {"data"}}
        options["lab"] = (Lab if problem is None else ProblemLab).of(
            folder / "runs", progress, **own
        )
    else:
        options["progress"] = progress
    for key in options.keys() - taken.keys():
        raise InputError(f"The study {name} takes no {key}. Leave it out.")
    results = module.run(**options)
    return save_results(results, module.plot(results), picture)

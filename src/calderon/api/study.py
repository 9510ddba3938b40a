"""Running a study and saving its plot and numbers."""

import csv
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, atomic, check_output
from calderon.runtime.progress import Progress, silent

STUDIES = ("factorization", "no-go", "semilinear")


def study(name: str, output: PathLike = ".", *, progress: Progress = silent) -> list[Path]:
    """Run a study, and write NAME.png and a NAME-TABLE.csv for each of its tables.

    Args:
        name: One of `STUDIES`.
        output: The folder to write in. It is created if need be.

    Returns:
        The files written, the plot first. None is replaced until all are complete.
    """
    if name not in STUDIES:
        raise InputError(f"There is no study {name!r}. Choose one of {', '.join(STUDIES)}.")
    paths = [check_output(Path(output) / f"{name}.png")]
    # Loaded only now, since PyTorch and matplotlib take seconds to import.
    module = name.replace("-", "_")
    tables = import_module(f"calderon.learning.studies.{module}").run(progress)
    figure = getattr(import_module("calderon.views.studies"), f"plot_{module}")(tables)
    with ExitStack() as files:
        figure.savefig(files.enter_context(atomic(paths[0])), dpi=130)
        for table, rows in tables.items():
            paths.append(Path(output) / f"{name}-{table}.csv")
            with files.enter_context(atomic(paths[-1])).open("w", newline="") as file:
                writer = csv.DictWriter(file, list(rows[0]))
                writer.writeheader()
                writer.writerows(rows)
    return paths

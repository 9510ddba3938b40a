"""Options that several commands have, and the care of their outputs."""

import os
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from calderon.runtime.errors import InputError

Output = Annotated[Path, Parameter(alias="-o")]
OptionalOutput = Annotated[Path | None, Parameter(alias="-o")]
Distribution = Literal["gaussian", "uniform"]
Method = Literal["learned", "gauss-newton", "one-step", "tv", "greit", "dbar", "extension"]


def unused(stem: str, suffix: str) -> Path:
    """A name in this folder that overwrites nothing."""
    names = (Path(f"{stem}{f'-{n}' * (n > 1)}{suffix}") for n in range(1, 10**6))
    return next(name for name in names if not os.path.lexists(name))


def spare_inputs(output: Path, *inputs: Path | str | None) -> None:
    for given in inputs:
        if given and output.exists() and Path(given).exists() and output.samefile(given):
            raise InputError(f"The output would overwrite the input {given}. Choose another name.")

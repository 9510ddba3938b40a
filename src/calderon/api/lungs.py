"""Recordings of a chest in, breaths and their regional measures out."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import calderon
from calderon.inverse.methods import Greit, Learned
from calderon.inverse.options import Imaging, Reading
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, check_output
from calderon.runtime.options import public
from calderon.runtime.progress import Progress, silent

_UNUSED = (
    "absolute",
    "background",
    "cells",
    "check",
    "iterations",
    "regularisation",
    "samples",
    "seed",
)


@public(Reading, Imaging, Learned, Greit, without=_UNUSED)
def lungs(
    *sources: Any,
    peep: Sequence[float] | None = None,
    driving_pressure: Sequence[float] | None = None,
    output: PathLike | None = None,
    pixels: int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> "calderon.Ventilation":
    """Find the breaths of a chest, and measure where the air goes in each.

    Args:
        sources: Recordings of one subject: voltages, or a Dräger, Sentec or Timpel export.
            They share the first's reference, and one lung mask.
            In Python also arrays, measurements, eitprocessing's sequences, or one list.
        peep: The PEEP of each recording, for the curves of collapse and overdistension.
        driving_pressure: The driving pressure of each recording, if it was not the same in all.
        output: A row for each breath (.csv), arrays (.npz, .mat, .h5), a picture or a page (.html).
            The command writes a new .png here by default.
        pixels: The pixels along a side of an image: 64 by default.
        **options: Listed here.
        progress: Called now and then with the name of a stage and the fraction that is done.

    Raises:
        InputError: If a recording is unusable, has no frame rate, or shows no breath.
    """
    if find_spec("eitprocessing") is None:
        raise InputError("This needs eitprocessing. Run `pip install eitprocessing`.")
    from calderon.ventilation.analysis import analyse
    from calderon.ventilation.result import OUTPUTS

    if output is not None:
        check_output(output, OUTPUTS)
    if len(sources) == 1 and isinstance(sources[0], list | tuple):
        sources = tuple(sources[0])
    found = analyse(sources, peep, driving_pressure, options | {"pixels": pixels}, progress)
    if output is not None:
        found.save(output)
    return found

"""Boundary data in, conductivity images out: all at once, in batches, on demand, or live."""

from collections.abc import Iterable, Iterator
from typing import Any

import calderon
from calderon.inverse.methods import METHODS
from calderon.inverse.options import Imaging, Reading
from calderon.runtime.files import PathLike, check_output
from calderon.runtime.options import public
from calderon.runtime.progress import Progress, silent

OPTIONS = Reading, Imaging, *METHODS.values()


@public(*OPTIONS)
def reconstruct(
    source: "calderon.Source",
    *,
    output: PathLike | None = None,
    progress: Progress = silent,
    **options: Any,
) -> "calderon.Image":
    """Image the conductivity of a body from its boundary data.

    Args:
        source: A file of NtD matrices or of voltages; FILE::ARRAY picks an array, a sheet or a
            column, and several files or a pattern are one recording. In Python also an array, or
            what `read` or `simulate` gave. For the command, - reads frames from standard input,
            one a line, and prints each image at once as a line of JSON.
        **options: Listed here.
        output: A picture (.png, .gif), a report (.html), a grid for ParaView (.vti, .vtk, .vtkhdf),
            arrays (.npz, .mat, .h5), or a table (.csv) of one frame's pixels or of a recording's
            curves. The command writes a new .png here by default.
        progress: Called now and then with the name of a stage and the fraction that is done.

    Raises:
        InputError: If the data is unusable, or the model was made for another instrument.

    Example:
        >>> import numpy as np
        >>> image = reconstruct(np.diag(1 / np.tile(np.arange(1, 17), 2)) / 2)
        >>> print(image.conductivity.shape, image.conductivity.mean().round(2))
        (1, 256, 256) 2.0
    """
    from calderon.inverse import sweep

    if output is not None:
        check_output(output, calderon.WRITERS)
    image = sweep.stream(source, progress, options).whole()
    if output is not None:
        image.save(output)
    return image


@public(*OPTIONS)
def stream(
    source: "calderon.Source", *, progress: Progress = silent, **options: Any
) -> "calderon.Stream":
    """As `reconstruct`, but a batch of frames at a time, for data of any length.

    Args:
        **options: Listed here.
    """
    from calderon.inverse import sweep

    return sweep.stream(source, progress, options)


@public(*OPTIONS)
def prepare(
    source: "calderon.Source", *, progress: Progress = silent, **options: Any
) -> "calderon.Prepared":
    """Check, calibrate and set up once; the result images any frames that are like the source's.

    Args:
        **options: Listed here.

    Example:
        >>> tank = calderon.simulate("inclusions", 3, instrument="adjacent16", noise=0.001).data
        >>> image = prepare(tank, method="one-step", pixels=32)
        >>> image(tank.voltages[2]).change.shape
        (1, 32, 32)
    """
    from calderon.inverse import pipeline

    return pipeline.prepare(source, options, open_ended=True, progress=progress)


@public(*OPTIONS)
def live(
    frames: Iterable[Any], *, progress: Progress = silent, **options: Any
) -> Iterator["calderon.Image"]:
    """Image each frame of voltages as soon as it arrives, without waiting for the next.

    The instrument's conventions and health are judged on the reference and the first frame.
    Without a reference, the first frame is taken as one.

    Args:
        frames: Any iterable, which need never end. Each item holds one frame's values.
        **options: Listed here.

    Example:
        >>> tank = calderon.simulate("inclusions", 2, instrument="adjacent16", noise=0.001).data
        >>> for image in live(iter(tank.voltages), reference=tank.reference):
        ...     print(image.change.shape)
        (1, 64, 64)
        (1, 64, 64)
    """
    from calderon.inverse.live import images_of

    return images_of(frames, options, progress)

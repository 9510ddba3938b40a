"""Conductivities in, boundary data out."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Literal

import calderon
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, check_output
from calderon.runtime.options import public
from calderon.runtime.progress import Progress, silent


@public()
def simulate(
    prior: "calderon.Prior | None" = None,
    count: int = 1,
    *,
    conductivity: Any = None,
    instrument: Any = None,
    frequencies: Sequence[Any] | None = None,
    dimension: Literal[2, 3] | None = None,
    noise: float = 0.0,
    distribution: Literal["gaussian", "uniform"] = "gaussian",
    seed: int = 0,
    modes: int | None = None,
    grid: int | None = None,
    pixels: int | None = None,
    kernel: int = 0,
    contact: float = 0.01,
    output: PathLike | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> "calderon.Simulation":
    """Simulate the boundary data of random or given conductivities.

    Args:
        prior: A name such as shape, three-phase, lognormal, inclusions or broad, or a file of
            images to pick among. In Python also an array, or a function from a NumPy generator to
            an image.
        count: How many to draw from the prior.
        conductivity: Images to simulate, all in turn, in place of a prior. With an instrument they
            may be complex: σ + iωε.
        instrument: A built-in name, a TOML file or a mesh. Without one, the data are NtD matrices.
        frequencies: What the images are measured at in turn, such as 1kHz 100kHz. The images may
            instead have an axis of them after that of the frames.
        dimension: 3 for the unit ball, whose images are volumes. By default, that of the images.
        noise: A fraction: the paper's δ for NtD matrices, and for electrodes white noise against
            each frame's root mean square.
        distribution: How the noise is distributed.
        seed: The same seed gives the same samples, on any number of threads or machines.
        modes: The highest frequency: 32 by default, and at least twice the electrodes. In the
            ball, the highest degree: 8 by default.
        grid: Cells along a side of the solver: 128 by default, and at least twice the modes. In
            the ball, along a diameter: 40 by default, and at least four for each degree. Any other
            body gets a mesh of 2·grid² triangles or 2·grid³ tetrahedra.
        pixels: Pixels along a side of a named prior's images: 256 by default, and 64 in 3D.
        kernel: If not 0, the file also holds the NtD kernel on this many angles, or in the ball
            its smoothed kernel on this many latitudes.
        contact: Contact impedance, times the background's conductivity, over the radius.
        output: A .h5, .npz or .mat file to stream to. Writing .h5 resumes after a kill.
        threads: By default, all cores.
        scheduler: The address of a Dask scheduler, whose workers then do the solving.
        progress: Called now and then with the name of a stage and the fraction that is done.

    Example:
        >>> simulate("shape", 2, noise=0.01).data.ntd.shape
        (2, 64, 64)
    """
    from calderon.data.hertz import listed
    from calderon.data.write import ARRAY_SUFFIXES
    from calderon.runtime.cluster import connected
    from calderon.simulation.conductivities import drawn_images, given_images
    from calderon.simulation.noise import Noise
    from calderon.simulation.run import run
    from calderon.simulation.simulators import simulator_for
    from calderon.simulation.sweeps import sweep_of

    path = None if output is None else check_output(output, ARRAY_SUFFIXES)
    device = None if instrument is None else calderon.load_instrument(instrument)
    if dimension not in (None, *([device.dimension] if device else [2, 3])):
        allowed = f"It is a {device.dimension}D instrument" if device else "Give 2 or 3"
        raise InputError(f"There is no dimension {dimension} here. {allowed}.")
    if (hertz := listed(frequencies)) and (device is None or prior is not None):
        raise InputError("Frequencies need an instrument, and an image at each. Give both.")
    where: dict[str, Any] = {"instrument": device, "dimension": dimension}
    if prior is not None and conductivity is None:
        images = drawn_images(prior, count, seed, "bodies", pixels=pixels, **where)
    elif conductivity is not None and prior is None and count == 1:
        images = given_images(conductivity, frequencies=len(hertz) or 1, **where)
    else:
        raise InputError("Give either a prior and a count, or conductivity images, to simulate.")
    if (wanted := device.dimension if device else dimension) and len(images.shape) != wanted + 1:
        raise InputError(
            f"Conductivities of shape {images.shape} are not {wanted}D images. "
            f"Give (frames, {'slices, ' * (wanted == 3)}rows, columns)."
        )
    disturbance = Noise(level=noise, distribution=distribution, seed=seed)
    settings: dict[str, Any] = {
        "n_modes": modes,
        "grid": grid,
        "kernel": kernel,
        "contact": contact,
    }
    suited: Any = partial(simulator_for, instrument=device, **settings)
    if hertz:
        simulator, images = sweep_of(images, hertz, disturbance, suited)
    else:
        simulator = suited(images, noise=disturbance)
    with nullcontext() if scheduler is None else connected(scheduler) as cluster:
        return run(simulator, images, path, cluster=cluster, threads=threads, progress=progress)

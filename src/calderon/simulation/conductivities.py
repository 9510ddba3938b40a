"""The forms in which users give conductivities: a prior's name, a sampler, a file or an array."""

from dataclasses import replace
from functools import partial
from os import PathLike as OsPath

import numpy as np

from calderon.data.measurement import Frames
from calderon.data.read import read_conductivity, read_placed
from calderon.data.readers.images import unstacked
from calderon.data.readers.open_file import OpenFile
from calderon.forward.domains import DOMAINS
from calderon.geometry.canvas import Canvas
from calderon.geometry.grids import in_disk, pixel_axis
from calderon.geometry.instrument import Instrument
from calderon.geometry.raster import canvas_of
from calderon.priors.catalogue import BODY_PRIORS, PRIORS, Draws, Sampler, named_sampler
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike
from calderon.runtime.table import canonical
from calderon.simulation.placement import Placed, check_pixels

MAX_SAMPLES = 10_000_000

Images = Frames | PathLike
Prior = Sampler | Images


def is_sampled(prior: Prior) -> bool:
    """Whether a prior draws any number of images, rather than holding some."""
    if isinstance(prior, str):
        return canonical(prior) in PRIORS | BODY_PRIORS or not OpenFile.named(prior).path.exists()
    return callable(prior)


def given_images(
    source: Images,
    instrument: Instrument | None = None,
    dimension: int | None = None,
    frequencies: int = 0,
) -> Frames:
    """Images (frames, rows, columns) from a file or an array, or a phantom by its name.

    Volumes gain an axis; three axes are one volume if `dimension` is 3. For an instrument with a
    body, the images are put on its canvas.

    Args:
        frequencies: If not 0, a file's images may be complex, and any have an axis of so many.
    """
    dimension, box = instrument.dimension if instrument else dimension, None
    if isinstance(source, str) and canonical(source) == "heart-and-lungs":
        return drawn_images(source, 1, 0, "bodies", instrument=instrument, dimension=dimension)
    if not isinstance(source, str | OsPath):
        images = source if hasattr(source, "shape") else np.asarray(source)
        images = np.asarray(images)[None] if len(images.shape) == (dimension or 2) else images
        images = unstacked(images, dimension or 2, frequencies)  # type: ignore[arg-type]
    elif instrument:
        images, box = read_placed(source, instrument, frequencies)
    else:
        images = read_conductivity(source, dimension)
    if instrument and instrument.body:
        return Placed(images=images, instrument=instrument, box=box)
    return images


def drawn_images(
    prior: Prior,
    count: int,
    seed: int,
    purpose: str,
    *,
    pixels: int | None = None,
    instrument: Instrument | None = None,
    dimension: int | None = None,
) -> Frames:
    """Draws of a named prior or a sampler, or picks at random among a user's images.

    Args:
        purpose: Names the random stream, so that test bodies are never training bodies.
        pixels: Along a side of a named prior's images.
    """
    if not 1 <= count <= MAX_SAMPLES:
        raise InputError(f"Cannot draw {count} samples. Ask for 1 to {MAX_SAMPLES:,}.")
    spread = False
    if callable(prior):
        sampler = prior
    elif isinstance(prior, str) and is_sampled(prior):
        dimension = instrument.dimension if instrument else dimension or 2
        pixels = DOMAINS[dimension].pixels if pixels is None else check_pixels(pixels, dimension)
        if spread := canonical(prior) not in BODY_PRIORS:
            sampler = named_sampler(prior, pixels, dimension)
        else:
            canvas = (instrument and canvas_of(instrument, pixels)) or Canvas(
                axes=(pixel_axis(pixels),) * dimension, inside=in_disk((pixels,) * dimension)
            )
            sampler = partial(BODY_PRIORS[canonical(prior)], canvas=canvas)
    else:
        given = given_images(prior, instrument, dimension)
        pool = given.images if isinstance(given, Placed) else given

        def pick(rng: np.random.Generator) -> np.ndarray:
            index = int(rng.integers(pool.shape[0]))
            return pool[index : index + 1][0]

        picks = Draws(pick, count, seed, purpose)
        return replace(given, images=picks) if isinstance(given, Placed) else picks
    draws = Draws(sampler, count, seed, purpose)
    if instrument and instrument.body:
        return Placed(images=draws, instrument=instrument, named=spread)
    return draws

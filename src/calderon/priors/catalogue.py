"""Priors by name, and reproducible draws from any prior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from calderon.geometry.grids import PIXELS
from calderon.priors import volumes
from calderon.priors.fields import lognormal, shape, three_phase
from calderon.priors.inclusions import broad, inclusions, tissue
from calderon.priors.objects import blobs, breaths, objects, touches
from calderon.priors.organs import broad_organs, organs
from calderon.priors.phantoms import heart_and_lungs
from calderon.priors.tanks import tank
from calderon.runtime.chance import generator
from calderon.runtime.errors import InputError
from calderon.runtime.table import canonical

Sampler = Callable[[np.random.Generator], np.ndarray]
"""Draws one image over [-1, 1]², or a volume over [-1, 1]³, with only the generator it is given."""


def _phantom(rng: np.random.Generator, pixels: int) -> np.ndarray:
    return heart_and_lungs(pixels)


PRIORS: dict[str, Callable[..., np.ndarray]] = {
    "shape": shape,
    "three-phase": three_phase,
    "lognormal": lognormal,
    "inclusions": inclusions,
    "broad": broad,
    "tank": tank,
    "tissue": tissue,
    "organs": organs,
    "broad-organs": broad_organs,
    "heart-and-lungs": _phantom,
}

BALL_PRIORS: dict[str, Callable[..., np.ndarray]] = {
    "shape": volumes.shape,
    "three-phase": volumes.three_phase,
    "lognormal": volumes.lognormal,
    "inclusions": volumes.inclusions,
    "broad": volumes.broad,
}

BODY_PRIORS: dict[str, Callable[..., np.ndarray]] = {
    "objects": objects,
    "blobs": blobs,
    "breaths": breaths,
    "touches": touches,
}
"""Those that draw on the canvas of any body."""


def named_sampler(name: str, pixels: int = PIXELS, dimension: int = 2) -> Sampler:
    priors = BALL_PRIORS if dimension == 3 else PRIORS
    if canonical(name) not in priors:
        raise InputError(
            f"There is no prior or file named {name!r}{' in 3D' * (dimension == 3)}. "
            f"Use one of {', '.join(priors | BODY_PRIORS)}, or a file of conductivity images."
        )
    return partial(priors[canonical(name)], pixels=pixels)


@dataclass(frozen=True)
class Draws:
    """`count` images from a sampler, drawn when sliced. Image i depends on the seed and i alone."""

    sampler: Sampler
    count: int
    seed: int
    purpose: str = "bodies"

    @property
    def is_named(self) -> bool:
        """Whether the sampler is one of calderon's own, which any machine can run."""
        known = *PRIORS.values(), *BALL_PRIORS.values()
        return isinstance(self.sampler, partial) and self.sampler.func in known

    def _draw(self, index: int) -> np.ndarray:
        return np.asarray(self.sampler(generator(self.seed, self.purpose, index)))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (self.count, *self._draw(0).shape)

    def __getitem__(self, frames: slice, /) -> np.ndarray:
        images = [self._draw(index) for index in range(*frames.indices(self.count))]
        if len({image.shape for image in images}) > 1:
            raise InputError("The sampler drew images of different shapes. Draw one shape only.")
        return np.stack(images)

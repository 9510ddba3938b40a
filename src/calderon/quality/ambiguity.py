"""Protocols under which two different places of a body give the very same data."""

from functools import partial

import numpy as np

from calderon.data.image import Image
from calderon.quality.likeness import Template

_PROBED = 64  # Values that are compared before all are.


def twin_places(template: Template) -> str | None:
    """If turning or mirroring any body leaves its frames as they are, a sentence that says so."""
    protocol, impedance = template.protocol, template.impedance
    numbers = np.arange(count := len(impedance))
    body = np.random.default_rng(0).normal(size=(count, count))
    body += body.T
    currents, meters = protocol.currents[:_PROBED], protocol.meters[:_PROBED]
    for sign, shift in [(1, n) for n in numbers[1:]] + [(-1, n) for n in numbers]:
        moved = np.ix_(*[(sign * numbers + shift) % count] * 2)
        change = (body[moved] - body) / np.abs(currents).max()
        if (
            np.abs(((currents @ change) * meters).sum(1)).max() < 1e-9
            and np.abs(protocol.voltages(change)).max() < 1e-9
            and np.abs(impedance[moved] - impedance).max() < 0.05 * np.abs(impedance).max()
        ):
            twin = "its mirror image" if sign < 0 else "the one opposite"
            return (
                f"This protocol cannot tell a place from {twin}: an object may be drawn at both, "
                "and the image is sure of neither. Measure other pairs to tell them apart."
            )
    return None


def _widened(image: Image, name: str) -> np.ndarray:
    """A bound that allows for no object at all, and for both twins' contrast in one place."""
    background = image.baseline.reshape(-1, *[1] * image.dimension).astype(np.float32)
    background = background * (1 if image.reference_body is None else image.reference_body)
    contrast = getattr(image, name) / background
    return background * (np.minimum if name == "lower" else np.maximum)(contrast**2, 1)


def _halved(image: Image) -> np.ndarray:
    assert image.probabilities is not None
    probabilities = image.probabilities / 2
    probabilities[:, 0] += 0.5
    return probabilities


def unsure(image: Image) -> Image:
    """The image of such a protocol, with intervals and probabilities that are sure of no object."""
    changes = {name: partial(_widened, image, name) for name in ("lower", "upper")}
    changes["probabilities"] = partial(_halved, image)
    held = {name: new for name, new in changes.items() if vars(image)[name] is not None}
    return image.having(**held)

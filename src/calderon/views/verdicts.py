"""What the command, the pictures and the report say of an image, in the same words."""

import textwrap

import numpy as np

from calderon.runtime.words import counted

POOR_MISFIT = 3
_UNTRAINED = {
    "tv": "total variation",
    "gauss-newton": "Gauss-Newton",
    "one-step": "one linear step",
    "greit": "GREIT",
    "dbar": "D-bar",
    "extension": "the Lipschitz extension",
    "the monitor": "the monitor",
}


def maker(name: str) -> str:
    """An entry of `Image.model`, as it follows the words "drawn by".

    Example:
        >>> maker("tv"), maker("tank")
        ('total variation', 'the model tank')
    """
    name = name.encode(errors="replace").decode()  # A file's name need not be Unicode.
    return _UNTRAINED.get(name, f"the model {textwrap.shorten(name, 80, placeholder='…')}")


def fit_verdict(misfits: np.ndarray) -> str:
    """Whether images explain their data; empty if none was checked.

    Example:
        >>> fit_verdict(np.array([0.5, 4.0]))
        'In 1 of 2 frames, the image does not explain the data: the misfit is over 3.'
    """
    several = len(misfits) > 1
    if poor := int((misfits > POOR_MISFIT).sum()):
        start = f"In {poor:,} of {counted(len(misfits), 'frame')}, the" if several else "The"
        return f"{start} image does not explain the data: the misfit is over {POOR_MISFIT}."
    if np.isnan(misfits).all():
        return ""
    start = "The images explain" if several else "The image explains"
    return f"{start} the data: a misfit up to {POOR_MISFIT} is good."


def blank_verdict(blank: np.ndarray) -> str:
    """How many frames have no image; empty if all have one."""
    share = f"{int(blank.sum()):,} of {counted(len(blank), 'frame')}"
    return f"Blank, with too few values left: {share}." if blank.any() else ""

"""The options of imaging that do not depend on the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from calderon.runtime.options import option


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to take a source of data. These are the keywords of `data.source.measurement`."""

    reference: Any = option(
        None,
        "What changes are measured from: FILE, FILE::ARRAY, a frame's number from 0, or a range "
        "such as 20:30; in Python also an array. Without one, a single frame gives an absolute "
        "image and a recording picks its own.",
    )
    instrument: Any = option(
        None, "A built-in name, a TOML file or a mesh. By default, what the data suggests."
    )
    frames: Any = option(
        None, "The frames to keep, such as 100:200. A reference still counts from the first of all."
    )
    frame_rate: float | None = option(None, "Frames a second, which overrules the file.")
    frequency: Any = option(
        None, "Which of several to take, such as 10kHz, or each in turn. By default the first."
    )
    reference_frequency: Any = option(
        None, "Image the weighted difference from this frequency, which needs no other reference."
    )
    frequencies: Sequence[Any] | None = option(
        None, "The frequencies that the frames go through in turn, if the file does not name them."
    )
    mask: Any = option(
        None,
        "Of NtD data, the part of the boundary that was measured: degrees anticlockwise from +x, "
        "such as 0:180 or 0:90,180:270; or a file or an array of 1 and 0 at equally spaced angles.",
    )


@dataclass(frozen=True, kw_only=True)
class Imaging:
    """What to make of the data."""

    method: Any = option(
        None,
        "learned, gauss-newton, one-step, tv, greit, dbar or extension; in Python also any "
        "`Method`. By default learned, or a classical method where no model serves.",
    )
    pixels: int | None = option(
        None,
        "The pixels along a side of an image: 256 by default; 64 in 3D, live, or for over 1,000 "
        "frames of voltages, or 100 of a chest.",
    )
    mirror: bool = option(
        False, "The electrodes run the other way round: this swaps the image's right and left."
    )
    turn: float = option(
        0.0, "Degrees to move the electrodes clockwise, after any mirror: 180 if 1 is at the back."
    )
    absolute: bool = option(False, "Use no reference, even if the file holds one.")
    as_stated: bool = option(
        False, "Take the voltages exactly as the instrument states them: check and mend nothing."
    )

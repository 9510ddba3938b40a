"""Imaging each of a measurement's frequencies in turn."""

from collections.abc import Generator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from calderon.data.hertz import place_of, span_of
from calderon.data.image import Image
from calderon.data.measurement import ElectrodeData
from calderon.data.origin import Origin
from calderon.data.source import Source, measurement
from calderon.data.spectra import EACH
from calderon.inverse import pipeline
from calderon.inverse.options import Reading
from calderon.runtime.errors import InputError
from calderon.runtime.files import spares_inputs
from calderon.runtime.options import taken
from calderon.runtime.progress import Progress


@dataclass(frozen=True, eq=False)
class Sweep(pipeline.Stream):
    """All the frames at one frequency after another, for `each` of which a method is set up."""

    each: dict[float, pipeline.Prepared] = field(kw_only=True)
    progress: Progress = field(kw_only=True)

    def __len__(self) -> int:
        return super().__len__() * len(self.each)

    @property
    def notes(self) -> tuple[str, ...]:
        found: dict[str, list[float]] = {}
        for frequency, own in self.each.items():
            for note in own.notes:
                found.setdefault(note, []).append(frequency)
        order = f"The frames are at one frequency after another: {span_of([*self.each])}."
        return order, *(
            f"At {span_of(some)}: " * (len(some) < len(self.each)) + note
            for note, some in found.items()
        )

    def __iter__(self) -> Generator[Image, None, None]:
        notes, inside = self.notes, None
        for done, (frequency, own) in enumerate(self.each.items(), 1):
            for image in pipeline.Stream(own, self.eager):
                inside = image.inside if inside is None else inside
                if not np.array_equal(image.inside, inside):
                    raise InputError("The frequencies show different outlines. Name one of them.")
                frequencies = np.full(len(image), frequency)
                yield image.having(frequency=frequencies, notes=notes, frame_rate=None)
            self.progress("imaging", done / len(self.each))


@spares_inputs
def stream(source: Source, progress: Progress, options: dict[str, Any]) -> pipeline.Stream:
    """The images of all the frames of a source: at each frequency, if the options say so."""
    if str(options.get("frequency")).lower() not in EACH:
        return pipeline.stream(source, progress=progress, **options)
    options = options | {"frequency": None}
    against = options.pop("reference_frequency", None)
    data = measurement(source, **vars(taken(Reading, options)))
    frequencies = data.frequencies if isinstance(data, ElectrodeData) else np.empty(0)
    if len(frequencies) < 2:
        raise InputError("The data does not name several frequencies. List them as `frequencies`.")
    if against is not None:
        frequencies = np.delete(frequencies, place_of(against, frequencies))
    each = {}
    for frequency in frequencies:
        tuning = {"frequency": frequency, "reference_frequency": against}
        own = pipeline.prepare(data, options | tuning)
        each[frequency] = replace(own, origin=Origin.of(source, own.origin.given, own.origin.data))
        progress("calibrating", len(each) / len(frequencies))
    return Sweep(each[frequencies[0]], each=each, progress=progress)

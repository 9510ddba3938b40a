"""Bodies that are simulated at several frequencies."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from calderon.data.hertz import Hertz, span_of
from calderon.data.lazy import Frames, mapped, stacked
from calderon.data.measurement import ElectrodeData, Measurement
from calderon.data.spectra import swept
from calderon.data.write import Arrays, Header
from calderon.runtime.errors import InputError
from calderon.runtime.words import counted
from calderon.simulation.noise import Noise
from calderon.simulation.placement import Placed
from calderon.simulation.simulators import Simulator


@dataclass(frozen=True, kw_only=True, eq=False)
class SweepSimulator(Simulator):
    """A simulator for each frequency. Images and voltages have those as their second axis."""

    frequencies: Hertz
    each: tuple[Simulator, ...]

    def __call__(self, images: np.ndarray, first: int) -> Arrays:
        parts = [one(images[:, at], first)["voltages"] for at, one in enumerate(self.each)]
        return {"voltages": np.stack(parts, 1)}

    def header(self, shape: tuple[int, ...]) -> Header:
        headers = [one.header((shape[0], *shape[2:])) for one in self.each]
        references = np.stack([header.arrays["reference"] for header in headers])
        arrays = {"reference": references, "frequencies": np.array(self.frequencies)}
        return replace(headers[0], arrays={**headers[0].arrays, **arrays})

    def measurement(self, arrays: Arrays) -> Measurement:
        def at(place: int) -> ElectrodeData:
            own = {name: arrays[name][:, place] for name in ("voltages", "conductivity")}
            data = self.each[place].measurement({**own, "reference": arrays["reference"][place]})
            assert isinstance(data, ElectrodeData)
            return data

        return swept(self.frequencies, at)

    def settings(self) -> list[object]:
        return [self.frequencies, *(one.settings() for one in self.each)]


def sweep_of(
    images: Frames, frequencies: Hertz, noise: Noise, simulator: Callable[..., Simulator]
) -> tuple[Simulator, Frames]:
    """For images that go through the frequencies in turn; with the images as it takes them."""
    total, count = images.shape[0], len(frequencies)
    if count < 2 or total % count:
        raise InputError(
            f"{counted(total, 'image')} cannot go through the frequencies {span_of(frequencies)}. "
            "Name two or more, and give each body's image at each."
        )

    def at(place: int) -> Frames:
        if isinstance(images, Placed):
            return replace(
                images, images=mapped(images.images, np.asarray, range(place, total, count))
            )
        return mapped(images, np.asarray, range(place, total, count))

    parts = [at(place) for place in range(count)]
    each = tuple(
        simulator(part, noise=replace(noise, purpose=f"noise at {place}"))
        for place, part in enumerate(parts)
    )
    made = SweepSimulator(noise=noise, grid=each[0].grid, frequencies=frequencies, each=each)
    return made, stacked(parts)

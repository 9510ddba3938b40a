"""What the methods know of a measurement: its physics, and the errors that it may have."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from calderon.data.lazy import by_mask
from calderon.inverse.classical.lattice import Lattice
from calderon.inverse.classical.whitening import Errors, Whitening
from calderon.quality.values import TooFewValuesError

MOST_PHASE = 1.5
"""In radians: under a quarter turn, so that the conductivity stays positive."""
MOST_LOG = 7.0
"""Of the contrast to the background, either way."""

Jacobian = Callable[[sparse.csr_array], np.ndarray]
ReferenceBody = Callable[[Lattice], np.ndarray] | None
"""Gives the conductivity of each cell, with a background of 1; None if it is homogeneous."""
Group = tuple[list[int], Whitening, np.ndarray, np.ndarray]
"""The numbers of frames that have the same values, and their `Whitening.departures`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Levelled:
    """Frames as they would be on a background of 1.

    Attributes:
        values: Shape (frames, values); NaN where missing, and complex if the data has phase.
        levels: The admittivity that each was divided by, in the image's unit.
        sizes: What the noise of the weighted values is reported as a fraction of.
    """

    values: np.ndarray
    levels: np.ndarray
    sizes: np.ndarray


def joined(parts: np.ndarray) -> np.ndarray:
    """Numbers from their real part and, if there is one, their imaginary part."""
    return parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]


def bounded(logs: np.ndarray) -> np.ndarray:
    """Log admittivities that the solver takes, and whose conductivity is positive."""
    magnitude = logs.real.clip(-MOST_LOG, MOST_LOG)
    if not np.iscomplexobj(logs):
        return magnitude
    return magnitude + 1j * logs.imag.clip(-MOST_PHASE, MOST_PHASE)


class Problem(ABC):
    """A body with its measurement. By reciprocity the values repeat a smaller number of *pairs*.

    Attributes:
        is_chest: Whether the background stays as it is, as a chest's does and a tank's does not.
        smoothing: A factor on the smooth priors' weight.
        level: The conductivity of a background of 1, in the unit of the images.
        body: The conductivity of each cell in the reference, which admittivities multiply.
    """

    errors: Errors
    is_chest = False
    smoothing = 1.0
    level = 1.0

    def __init__(self, lattice: Lattice, body: ReferenceBody) -> None:
        self.lattice, self.body = lattice, body(lattice) if body else np.ones(len(lattice.volumes))

    @cached_property
    def _whitening(self) -> Callable[[bytes], Whitening]:
        errors = self.errors  # A cycle through `self` would keep each solver of a training run.
        return lru_cache(16)(lambda live: Whitening(errors, np.frombuffer(live, bool)))

    def whitening(self, live: np.ndarray) -> Whitening:
        """For frames that have the `live` values."""
        return self._whitening(live.tobytes())

    def groups(self, values: np.ndarray, *, screened: bool = False) -> Iterator[Group]:
        """Of levelled values, if enough are left; if `screened`, without single outliers."""
        live = np.isfinite(values)
        for frame, kept in zip(values, live, strict=True) if screened else ():
            with suppress(TooFewValuesError):
                kept[self.whitening(kept).outliers(frame)] = False
        for mask, frames in by_mask(live):
            with suppress(TooFewValuesError):
                whitening = self._whitening(mask)
                yield frames, whitening, *whitening.departures(values[frames])

    def strongest_group(
        self, frames: np.ndarray, *, screened: bool = False
    ) -> tuple[Whitening, np.ndarray, np.ndarray]:
        """Of the measurement's own frames, those that show the most of the body."""
        groups = [g[1:] for g in self.groups(self.levelled(frames).values, screened=screened)]
        if not groups:
            raise TooFewValuesError
        return max(groups, key=lambda group: group[0].power(group[1]).sum())

    @abstractmethod
    def levelled(self, data: np.ndarray) -> Levelled:
        """From the measurement's own frames."""

    @abstractmethod
    def simulate(self, admittivity: np.ndarray) -> np.ndarray:
        """Multiples of the reference body (bodies, cells) → (bodies, pairs)."""

    @abstractmethod
    def linearize(self, conductivity: np.ndarray) -> tuple[np.ndarray, Jacobian]:
        """The pairs of one body, and a function from a basis (cells, columns) to their slopes."""

    def on_cells(self, fields: np.ndarray) -> np.ndarray:
        """Log magnitude and phase (parts, frames, nodes) → log admittivity (frames, cells)."""
        return bounded(joined(np.array([(self.lattice.to_cells @ part.T).T for part in fields])))

    def at(self, logs: np.ndarray) -> tuple[np.ndarray, Callable[[], np.ndarray]]:
        """The pairs of log admittivities on the cells, and their Jacobian by the lattice's logs.

        The Jacobian leaves the phase out. Magnitude and phase then take separate real steps, each
        with its own regularisation, towards the solution of the complex problem.
        """
        logs = bounded(logs)
        magnitude, means = np.exp(logs.real) * self.body, self.lattice.to_cells
        pairs, slopes = self.linearize(magnitude)
        if np.iscomplexobj(logs):
            pairs = self.simulate(np.exp(logs)[None])[0]

        def jacobian() -> np.ndarray:
            scaled = means.data * magnitude.repeat(np.diff(means.indptr))
            basis = sparse.csr_array((scaled, means.indices, means.indptr), means.shape)
            return slopes(basis).astype(np.float32)

        return pairs, jacobian

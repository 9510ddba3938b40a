"""What the methods know of a measurement: its physics, and the errors that it may have."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from calderon.inverse.classical.lattice import Lattice
from calderon.inverse.classical.whitening import Errors, Whitening

MOST_PHASE = 1.5
MOST_LOG = 7.0

Jacobian = Callable[[sparse.csr_array], np.ndarray]


@dataclass(frozen=True, kw_only=True, eq=False)
class Frames:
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
    return (
        magnitude + 1j * logs.imag.clip(-MOST_PHASE, MOST_PHASE)
        if np.iscomplexobj(logs)
        else magnitude
    )


class Problem(ABC):
    """A body with its measurement. By reciprocity the values repeat a smaller number of *pairs*.

    Attributes:
        living: Whether the background stays as it is, as a chest's does and a tank's does not.
        smoothing: A factor on the smooth priors' weight.
        tolerance: The share of the signal that a misfit counts as noise.
        baseline: The reference's conductivity; None for absolute images.
    """

    lattice: Lattice
    errors: Errors
    living = False
    smoothing = 1.0
    tolerance: float
    baseline: float | None = None

    def __init__(self) -> None:
        self._whitening = lru_cache(16)(
            lambda live: Whitening(self.errors, np.frombuffer(live, bool))
        )

    def whitening(self, live: np.ndarray) -> Whitening:
        """For frames that have the `live` values."""
        return self._whitening(live.tobytes())

    @abstractmethod
    def frames(self, data: np.ndarray) -> Frames:
        """From the measurement's own frames."""

    @abstractmethod
    def simulate(self, admittivity: np.ndarray) -> np.ndarray:
        """(bodies, cells) → (bodies, pairs)."""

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
        magnitude, means = np.exp(logs.real), self.lattice.to_cells
        pairs, slopes = self.linearize(magnitude)
        if np.iscomplexobj(logs):
            pairs = self.simulate(np.exp(logs)[None])[0]

        def jacobian() -> np.ndarray:
            scaled = means.data * magnitude.repeat(np.diff(means.indptr))
            basis = sparse.csr_array((scaled, means.indices, means.indptr), means.shape)
            return slopes(basis).astype(np.float32)

        return pairs, jacobian

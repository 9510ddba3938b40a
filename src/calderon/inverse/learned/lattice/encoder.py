"""From any instrument's frames to a linear problem on a lattice over its body."""

from dataclasses import dataclass

import numpy as np
import scipy

from calderon.geometry.cells import USUAL_CELLS, mesh_of
from calderon.geometry.instrument import Instrument
from calderon.inverse.calibration import Calibrated
from calderon.inverse.classical.lattice import along, hats
from calderon.inverse.classical.problem import Problem
from calderon.inverse.classical.whitening import Whitening
from calderon.inverse.learned.lattice.pursuit import Pursuit
from calderon.operators.lattice import PATCH

CONTEXT_CHANNELS, CONDITIONS = 2, 4
_NODES = {2: 800, 3: 3300}  # In the body.
_ROOMIEST = 4  # The box may have so many times more.
_MODES = {2: 112, 3: 144}
_LEAST_MODEL_ERROR = 0.03  # Of the signal: what meshes that are fit for training differ by.
_NONLINEARITY = 0.06  # The same for touches. With less, a pursuit splits a strong one in two.
# The power of each kind of nuisance, over that of the noise. By judgement: the network learns what
# these leave.
_TANK_NUISANCE, _CHEST_NUISANCE, _ABSOLUTE_NUISANCE, _FREE_NUISANCE = 0.3, 3.0, 100.0, 1e4
_CONTACT_DRIFT = 1.0  # On a sheet, in radii over the relative noise: 5% of a contact at 0.1%.


def problem_of(calibrated: Calibrated) -> Problem:
    """On a mesh that is no coarser than the usual one, whatever the user's own."""
    assert calibrated.instrument
    return calibrated.problem(USUAL_CELLS[calibrated.instrument.dimension])


@dataclass(frozen=True, eq=False)
class Nodes:
    """The centres of equal cubes that fill the box round a body. Fields run over x fastest.

    Attributes:
        axes: x, y and, in 3D, z.
    """

    axes: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, instrument: Instrument) -> "Nodes":
        d = instrument.dimension
        mesh = mesh_of(instrument, USUAL_CELLS[d])
        low, high = mesh.nodes.min(0), mesh.nodes.max(0)
        volume = max(mesh.volumes.sum(), np.prod(high - low) / _ROOMIEST)
        counts = np.rint((high - low) / (volume / _NODES[d]) ** (1 / d) / PATCH).clip(1) * PATCH
        places = [(np.arange(count) + 0.5) / count for count in counts]
        return cls(tuple(a + (b - a) * own for a, b, own in zip(low, high, places, strict=True)))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes[::-1]))

    @property
    def points(self) -> np.ndarray:
        """Shape (nodes, dimension)."""
        grids = np.meshgrid(*self.axes[::-1], indexing="ij")[::-1]
        return np.column_stack([grid.ravel() for grid in grids])

    def to_pixels(self, axes: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        """Interpolation to the pixels at `axes`, for `along`."""
        return [hats(*pair) for pair in zip(axes[::-1], self.axes[::-1], strict=True)]

    def from_pixels(self, images: np.ndarray, axes: tuple[np.ndarray, ...]) -> np.ndarray:
        """Flat images on the pixels at `axes`, interpolated at the nodes."""
        pairs = zip(self.axes[::-1], axes[::-1], strict=True)
        return along(images, [hats(*pair) for pair in pairs])


class Sensitivity:
    """How a calibrated instrument sees each node.

    Attributes:
        cover: How much of each node's cube lies in the body, from 0 to 1.
        touches: Whether the body is pressed, and its frames are searched for round touches.
        jacobian: Of the problem's pairs by the nodes' log conductivity, at the reference.
    """

    def __init__(self, problem: Problem, nodes: Nodes, *, absolute: bool, touches: bool) -> None:
        self.problem, self.nodes, self.absolute, self.touches = problem, nodes, absolute, touches
        means = problem.lattice.cell_means(nodes.axes)
        cube = np.prod([axis[1] - axis[0] for axis in nodes.axes])
        share = problem.lattice.volumes @ means / cube
        # Large cells fall unevenly on the nodes, so whatever is near full counts as full.
        self.cover = (1.4 * share).clip(max=1).astype(np.float32)
        slopes = problem.linearize(problem.body)[1](means)
        self.jacobian = (slopes * (self.cover / (share + 1e-9))).astype(np.float32)


@dataclass(frozen=True, kw_only=True, eq=False)
class Encoded:
    """Frames as the operator takes them. Each array's first axis is that of the frames.

    Attributes:
        coefficients: Of the leading modes, in units of `amplitude`.
        noise: The variance of each mode's signal, in the same units.
        variance: Of the noise alone, in the units of the departures.
        amplitude: The standard deviation of a white field with as much signal.
        level: The conductivity that the water's is counted from.
        shift: The log of the water's over `level`, if the body had nothing in it.
        conditions: What else the network is told.
        touches: The two fields of a `Pursuit`, the first in units of `amplitude`; or none.
    """

    coefficients: np.ndarray
    noise: np.ndarray
    variance: np.ndarray
    amplitude: np.ndarray
    level: np.ndarray
    shift: np.ndarray
    conditions: np.ndarray
    touches: np.ndarray

    def take(self, frames: np.ndarray | slice) -> "Encoded":
        return Encoded(**{name: array[frames] for name, array in vars(self).items()})


def _nuisance_factor(seen: Sensitivity, whitening: Whitening) -> np.ndarray:
    """The Cholesky factor of the covariance of noise of variance 1, and the nuisances with it."""
    usual = _CHEST_NUISANCE if seen.problem.is_chest else _TANK_NUISANCE
    usual = _ABSOLUTE_NUISANCE if seen.absolute else usual
    nuisances = whitening.errors.nuisances
    wanted = np.array([_FREE_NUISANCE if own.free else usual for own in nuisances])
    powers = np.bincount(whitening.groups, np.square(whitening.nuisances).mean(0)) + 1e-300
    if seen.touches and not seen.absolute:
        # A touch near an electrode is much like a change of its contact, so a free one hides it.
        contacts = np.array([own.free and own.most < np.inf for own in nuisances])
        likely = _CONTACT_DRIFT**2 * powers / np.square(whitening.background).mean()
        wanted[contacts] = likely[contacts].clip(usual, _FREE_NUISANCE)
    scaled = whitening.nuisances * np.sqrt(wanted / powers)[whitening.groups]
    return np.linalg.cholesky(np.eye(whitening.size) + scaled @ scaled.T)


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """What some live values show of a body: the leading singular vectors of their Jacobian.

    Attributes:
        modes: Shape (modes, nodes), orthonormal. They see the log conductivity over `leeway`.
        gains: Their singular values.
        leeway: Less than 1 where the data is most sensitive, which would else take all the modes.
        lean: How the log conductivity at each node passes for a change of the water's.
        context: Fields for the network, shape (channels, *lattice).
    """

    modes: np.ndarray
    gains: np.ndarray
    leeway: np.ndarray
    lean: np.ndarray
    context: np.ndarray


class LatticeEncoder:
    """For the frames of one instrument that have the same values."""

    def __init__(self, seen: Sensitivity, whitening: Whitening) -> None:
        self._seen, self.whitening, shape = seen, whitening, seen.nodes.shape
        whiten = scipy.linalg.lapack.dtrtri(_nuisance_factor(seen, whitening), lower=1)[0]
        uniform = -whiten @ whitening.background
        self._to_shift = uniform @ whiten / (uniform @ uniform)
        self._whiten = whiten - np.outer(uniform, self._to_shift)
        scale = np.linalg.norm(uniform)  # Which keeps single precision in range.
        lean = (self._to_shift @ whitening.pairs).astype(np.float32) @ seen.jacobian
        slopes = (self._whiten @ whitening.pairs / scale).astype(np.float32) @ seen.jacobian

        strengths = np.linalg.norm(slopes, axis=0) / (seen.cover + 1e-6)
        strengths /= np.median(strengths[seen.cover > 0.5 * seen.cover.max()])
        leeway = 1 / np.sqrt(strengths.clip(1))
        slopes *= leeway
        size = len(slopes)
        count = min(_MODES[len(shape)], int(0.9 * min(size, len(seen.jacobian))))
        gram = (slopes @ slopes.T).astype(float)
        squares, left = scipy.linalg.eigh(gram, subset_by_index=(size - count, size - 1))
        kept = squares > 1e-7 * squares[-1]
        self._left, gains = left[:, kept], np.sqrt(squares[kept])
        context = np.stack([seen.cover, np.log(strengths.clip(0.01)) / 2 * (seen.cover > 0)])
        self.view = View(
            modes=(self._left / gains).T.astype(np.float32) @ slopes,
            gains=(gains * scale).astype(np.float32),
            leeway=leeway,
            lean=lean,
            context=context.reshape(-1, *shape).astype(np.float32),
        )
        modes, gains = self.view.modes / leeway, self.view.gains
        self._pursuit = Pursuit(modes, gains, seen.nodes.axes) if seen.touches else None

    def whitened(self, departures: np.ndarray) -> np.ndarray:
        """Without what the water's level explains, and with little of what nuisances do."""
        return departures @ self._whiten.T

    def _variance(self, whitened: np.ndarray, reciprocal: np.ndarray) -> np.ndarray:
        """Of each frame's noise: what breaks reciprocity, or else what no leading mode holds."""
        rest = np.square(whitened - whitened @ self._left @ self._left.T).sum(1)
        spare = self.whitening.spare * (reciprocal > 0)
        freedom = len(self._left) - self._left.shape[1] + spare
        return (rest + spare * reciprocal) / freedom + self.whitening.least_noise

    def __call__(
        self, departures: np.ndarray, reciprocal: np.ndarray, levels: np.ndarray
    ) -> Encoded:
        """From `Whitening.departures` and `Levelled.levels` of real frames."""
        problem, gains, absolute = self._seen.problem, self.view.gains, self._seen.absolute
        whitened = self.whitened(departures)
        signals, variance = whitened @ self._left, self._variance(whitened, reciprocal)
        power = np.square(signals).mean(1)
        least = _NONLINEARITY if self._pursuit else _LEAST_MODEL_ERROR
        model_error = max(problem.errors.model_error, least)
        noise = variance + model_error**2 * np.square(whitened).mean(1)
        amplitude = np.sqrt(np.maximum(power - noise, 0.1 * noise) / np.square(gains).mean())
        apparent = np.abs(levels) * np.exp(departures @ self._to_shift)
        level = apparent if absolute else np.full(len(levels), problem.level)
        conditions = np.empty((len(signals), CONDITIONS))  # Each is about 1 in size.
        conditions[:, 0] = np.log(amplitude) / 2 + 1
        conditions[:, 1] = np.log(power / noise + 0.1) / 3 - 1
        conditions[:, 2:] = np.log(model_error / _LEAST_MODEL_ERROR) / 2, absolute
        touches = np.zeros((len(signals), 0))
        if self._pursuit:
            each = signals.astype(np.float32), np.sqrt(noise).astype(np.float32)
            touches = np.array(list(map(self._pursuit, *each)))
            touches[:, 0] /= amplitude[:, None]
        arrays = {
            "touches": touches,
            "coefficients": signals / gains / amplitude[:, None],
            "noise": noise / np.square(amplitude),
            "variance": variance,
            "amplitude": amplitude,
            "level": level,
            "shift": np.log(apparent / level),
            "conditions": conditions,
        }
        return Encoded(**{name: array.astype(np.float32) for name, array in arrays.items()})

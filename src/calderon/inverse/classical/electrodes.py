"""An instrument's frames on a mesh, as a problem for the classical methods."""

from functools import cache, lru_cache, partial
from itertools import pairwise

import numpy as np

from calderon.forward.body import BodyLinearization, BodyModel
from calderon.forward.ring import UNSEEN_CONTACT
from calderon.geometry.cells import mesh_of
from calderon.geometry.instrument import Instrument, Protocol
from calderon.geometry.mesh import ElectrodeMesh
from calderon.inverse.channels import CONTACT_RANGE, Channels, check_resistance, fit_channels
from calderon.inverse.classical.lattice import Lattice
from calderon.inverse.classical.locating import slips
from calderon.inverse.classical.pairs import independent_pairs
from calderon.inverse.classical.priors import Matern
from calderon.inverse.classical.problem import Jacobian, Levelled, Problem, ReferenceBody
from calderon.inverse.classical.whitening import Errors, Nuisance
from calderon.inverse.misfit import ELECTRODE_TOLERANCE
from calderon.quality.values import LEAST_VALUES, TooFewValuesError, trusted_values

_LEADING = 400  # Directions of the body that a large protocol is reduced to.
_MODEL_ERROR = 0.015  # The share of the signal that is never trusted.
_DISTORTED = 0.8  # A further share, for each unit of `Channels.distortion`.
_MISSHAPEN = 30  # How many times more a chest is smoothed, at a distortion of 1.
# The greatest standard deviations of a gain, of an electrode's place in radii, and of its size.
_MOST_GAIN, _MOST_MOVEMENT, _MOST_GROWTH = 0.1, 0.03, 0.3
_USUAL_GAIN = 0.02


@lru_cache(2)
def _planned(mesh: ElectrodeMesh) -> tuple[BodyModel, Lattice]:
    return BodyModel(mesh), Lattice(mesh.nodes[mesh.cells], mesh.volumes)


def movement_effects(mesh: ElectrodeMesh, potentials: np.ndarray) -> np.ndarray:
    """How Z changes as each electrode moves along each axis, and last as it grows by its own size.

    The cells round it are deformed by V, which acts as the conductivity div V - ∇V - ∇Vᵀ.

    Returns:
        Shape (d + 1, electrodes, L, L).
    """
    count, d = len(mesh.electrodes), mesh.dimension
    owner, motions = np.full(len(mesh.nodes), -1), np.zeros((len(mesh.nodes), d + 1, d))
    for number, facets in enumerate(mesh.electrodes):
        owner[facets], motions[facets, :d] = number, np.eye(d)
        motions[facets, d] = mesh.nodes[facets] - mesh.nodes[facets].mean((0, 1))
    owners = owner[mesh.cells]
    near = np.flatnonzero(owners.max(1) >= 0)
    numbers, near = np.divmod(np.unique(owners[near] * len(owners) + near[:, None]), len(owners))
    near, numbers = near[numbers >= 0], numbers[numbers >= 0]
    cells = mesh.cells[near]
    inverse = np.linalg.inv(mesh.nodes[cells[:, 1:]] - mesh.nodes[cells[:, :1]])

    def gradient(values: np.ndarray) -> np.ndarray:
        return inverse @ (values[..., 1:, :] - values[..., :1, :])

    fields = gradient(potentials[cells])
    moving = (owners[near] == numbers[:, None])[..., None]
    strain = gradient(motions[cells].transpose(2, 0, 1, 3) * moving)
    strain = strain + strain.mT - np.trace(strain, 0, 2, 3)[..., None, None] * np.eye(d)
    flows = (strain * mesh.volumes[near, None, None] @ fields).reshape(d + 1, -1, count)
    edges, fields = d * np.searchsorted(numbers, np.arange(count + 1)), fields.reshape(-1, count)
    return np.stack([fields[a:b].T @ flows[:, a:b] for a, b in pairwise(edges)], 1)


def _gain_effects(protocol: Protocol, impedance: np.ndarray) -> list[np.ndarray]:
    """How the values move with the gain of each meter, and of each source of current."""
    homogeneous, count = protocol.voltages(impedance)[:, None], len(impedance)
    meter, drive = protocol.distinct_meters[1], protocol.distinct_currents[1]
    effects = [
        (channel[:, None] == np.arange(channel.max() + 1)) * homogeneous
        for channel in ((meter, drive) if protocol.paired else (meter,))
        if channel.max() < count
    ]
    if not protocol.paired:  # Each electrode then has a source of its own.
        effects.append(protocol.meters @ impedance * protocol.currents)
    return effects


def _leading(
    at: BodyLinearization, lattice: Lattice, body: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """The pairs' slopes along the main directions of a smooth prior, and the background's."""
    slopes = at.jacobian(lattice.to_cells.multiply(body[:, None]).tocsr())[0]
    slopes = Matern(lattice).modes(slopes.astype(np.float32))
    weighted = slopes * sizes[:, None].astype(np.float32)
    directions = np.linalg.eigh(weighted.T @ weighted)[1][:, -_LEADING:]
    return np.c_[slopes @ directions, at.values[0]]


class ElectrodeProblem(Problem):
    """The complete electrode model, calibrated on a reference or else on a frame to be imaged.

    The background and the contacts are fitted to that frame, and with a reference the gains too.
    What contacts, gains, leak and electrode positions do beyond that is estimated with each image.

    Attributes:
        unchanged: The frame of no change, in V, with the model's values where it has none.
        kept: Which values are used.
    """

    def __init__(
        self,
        instrument: Instrument,
        frame: np.ndarray,
        cells: int | None,
        body: ReferenceBody,
        *,
        absolute: bool,
    ) -> None:
        protocol, self._pairs = instrument.protocol, independent_pairs(instrument.protocol)
        self._model, lattice = _planned(mesh_of(instrument, cells))
        super().__init__(lattice, body)
        live, kept = np.isfinite(frame), self._pairs.kept
        if live.sum() < LEAST_VALUES:
            raise TooFewValuesError
        at, resistance = self._fit_contact(protocol, frame)
        check_resistance(resistance, instrument)
        if instrument.body and not (instrument.body.outline or absolute):
            mesh = self._located(protocol, at, (frame / resistance).real)
            self._model = BodyModel(mesh)
            self.lattice = Lattice(mesh.nodes[mesh.cells], mesh.volumes)
            at, resistance = self._fit_contact(protocol, frame)
            check_resistance(resistance, instrument)
        self._homogeneous = homogeneous = protocol.voltages(at.impedance[0])
        errors = fit_channels(instrument, (frame / resistance).real, homogeneous, absolute=absolute)
        self.is_chest = errors.is_chest
        self._trusted = trusted_values(protocol, np.ones(len(live), bool))
        self.unchanged = np.where(absolute | ~live, homogeneous * resistance, frame)
        self._zero = self.unchanged if absolute else frame
        self._scale = 1 / (resistance * errors.gains)
        self._level = 1 / resistance / (instrument.height or 1)
        self.level, self.kept = abs(self._level), kept

        sizes = np.abs(homogeneous / protocol.norms)
        sizes /= np.median(sizes[live])
        # Errors grow with the values, the more so the less the body is like its model.
        growth = 0.1 + 10 * errors.distortion
        self._weights = np.hypot(1, growth) / np.hypot(1, growth * sizes.clip(0.5)) / protocol.norms
        if instrument.dimension == 3:
            # Values between rings nearly cancel. Where the model has even their sign wrong, their
            # gain comes out small, and dividing by it would let them make the image.
            self._weights *= errors.gains.clip(max=1) ** 2
        # A chest's wrong shape gives errors so like a body that the evidence takes them for one.
        self.smoothing = 1 + _MISSHAPEN * min(errors.distortion, 1) ** 4 * errors.is_chest
        sizes = np.sqrt(self._weights[kept] ** 2 @ self._pairs.expansion**2)
        self.errors = Errors(
            expansion=self._pairs.expansion,
            homogeneous=at.values[0],
            weights=self._weights[kept],
            nuisances=self._nuisances(protocol, at, errors),
            coupling=self._pairs.coupling,
            model_error=float(np.hypot(_MODEL_ERROR, _DISTORTED * errors.distortion)),
            tolerance=ELECTRODE_TOLERANCE,
            leading=cache(partial(_leading, at, self.lattice, self.body, sizes)),
        )

    def _contact_effects(self, protocol: Protocol, at: BodyLinearization) -> np.ndarray:
        """For contacts in radii. At a point electrode they stand for the mesh's error there."""
        points = [facets.size == 1 for facets in self._model.mesh.electrodes]
        radius = self.lattice.radius
        series = (protocol.currents * protocol.meters)[self._pairs.kept]
        wide = 0 if all(points) else self._pairs.expansion @ at.contact_jacobian()[0] * radius
        return np.where(points, 10 * series * radius ** (2 - self.lattice.dimension), wide)

    def _fit_contact(
        self, protocol: Protocol, frame: np.ndarray
    ) -> tuple[BodyLinearization, complex]:
        """Sets the contacts, and returns the homogeneous body and the frame's multiple of it."""
        kept, unit = self._pairs.kept, self.body[None]
        live, driven = np.isfinite(frame)[kept], protocol.on_driven[kept]
        trusted = trusted_values(protocol, np.isfinite(frame))[kept]
        contact, values = np.full(self._model.n_electrodes, UNSEEN_CONTACT), frame[kept]
        rounds = 3 if (live & driven).any() and self._model.owner.size else 0
        for done in range(rounds + 1):
            self._contact = contact * self.lattice.radius
            at = self._model.linearize(unit, self._contact, self._pairs.protocol, threads=1)
            homogeneous = self._pairs.expansion @ at.values[0]
            sizes = np.abs(homogeneous / protocol.norms[kept])
            weights = 1 / np.hypot(sizes, 3 * np.median(sizes)) / protocol.norms[kept]
            effects = self._contact_effects(protocol, at) if rounds else np.empty((len(kept), 0))
            free = np.c_[homogeneous, effects] if (trusted & driven).any() else homogeneous[:, None]
            resistance = np.linalg.lstsq(
                (free * weights[:, None])[trusted], (values * weights)[trusted], rcond=1e-6
            )[0][0]
            if done == rounds or not resistance.real > 0:
                break
            excess = ((values / resistance).real - homogeneous)[live & driven]
            step = np.linalg.lstsq(effects[live & driven], excess, rcond=1e-3)[0]
            contact = (contact + step).clip(*CONTACT_RANGE)
        return at, resistance

    def _moves(self, at: BodyLinearization) -> np.ndarray:
        """`movement_effects` on the kept values, shape (d + 1, values, electrodes)."""
        effects = movement_effects(self._model.mesh, at.potentials[0])
        of_pairs = self._pairs.protocol.voltages(effects)
        return np.array([self._pairs.expansion @ move.T for move in of_pairs])

    def _located(
        self, protocol: Protocol, at: BodyLinearization, frame: np.ndarray
    ) -> ElectrodeMesh:
        """The mesh with its electrodes where a reference, at a background of 1, shows them."""
        kept, mesh, moves = self._pairs.kept, self._model.mesh, self._moves(at)
        model, norms = self._pairs.expansion @ at.values[0], protocol.norms[kept]
        used = trusted_values(protocol, np.isfinite(frame))[kept]
        weights = 1 / np.hypot(model, norms * np.median(np.abs(model / norms)))[used, None]
        gains = [_USUAL_GAIN * own[kept] for own in _gain_effects(protocol, at.impedance[0])]
        others = np.c_[model, _MOST_GROWTH * moves[-1], self._contact_effects(protocol, at), *gains]
        residual = (frame[kept] - model)[used] * weights[:, 0]
        effects = moves[:-1, used] * weights, others[used] * weights
        return mesh.slipped(slips(mesh, self.lattice.radius, residual, *effects))

    def _nuisances(
        self, protocol: Protocol, at: BodyLinearization, errors: Channels
    ) -> list[Nuisance]:
        kept, moves = self._pairs.kept, self._moves(at)
        nuisances = [
            Nuisance(self._contact_effects(protocol, at), CONTACT_RANGE[1], free=True),
            Nuisance(np.hstack([*moves[:-1]]), _MOST_MOVEMENT * self.lattice.radius),
            Nuisance(moves[-1], _MOST_GROWTH),
            *(
                Nuisance(gains[kept], _MOST_GAIN)
                for gains in _gain_effects(protocol, at.impedance[0])
            ),
        ]
        meter = protocol.distinct_meters[1][kept]
        if meter.max() < len(at.impedance[0]):  # Interference adds alike under every current.
            offsets = np.eye(meter.max() + 1)[meter]
            nuisances.append(Nuisance(offsets, np.abs(self._homogeneous).mean()))
        if errors.leak is not None:
            common = np.c_[protocol.currents, np.abs(protocol.currents).max(1)]
            nuisances.append(Nuisance((common * errors.leak[:, None])[kept], np.inf, free=True))
        return nuisances

    def levelled(self, data: np.ndarray) -> Levelled:
        zero, scale, level = self._zero, self._scale, self._level
        if not np.iscomplexobj(data):
            zero, scale, level = zero.real, 1 / (1 / scale).real, 1 / (1 / level).real
        values = self._homogeneous + (data - zero) * scale
        known = np.isfinite(values)
        drift = np.ones(len(data), values.dtype)
        if not self.is_chest:
            along = self._homogeneous * self._weights**2 * np.where(self._trusted, 1, 1e-6)
            expected = known @ (along * self._homogeneous) + 1e-300
            drift = np.where(known, values, 0) @ along / expected
            drift[~(drift.real > 0)] = np.nan
        size = np.sqrt(np.square(self._homogeneous * self._weights).mean())
        with np.errstate(invalid="ignore"):
            values, levels = values.take(self._pairs.kept, 1) / drift[:, None], level / drift
        return Levelled(values=values, levels=levels, sizes=np.full(len(data), size))

    def volts(self, pairs: np.ndarray) -> np.ndarray:
        """How the kept values differ from `unchanged`, for the pairs of simulated bodies."""
        changes = (pairs - self.errors.homogeneous) @ self.errors.expansion.T
        return changes * (1 / self._scale).real[self.kept]

    def simulate(self, admittivity: np.ndarray) -> np.ndarray:
        impedance = self._model.impedance(admittivity * self.body, self._contact, threads=1)
        return self._pairs.protocol.voltages(impedance)

    def linearize(self, conductivity: np.ndarray) -> tuple[np.ndarray, Jacobian]:
        at = self._model.linearize(
            conductivity[None], self._contact, self._pairs.protocol, threads=1
        )
        return at.values[0], lambda basis: at.jacobian(basis)[0]

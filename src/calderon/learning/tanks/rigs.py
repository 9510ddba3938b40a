"""What a real instrument would measure in a vessel. Sizes of errors are for a roughness of 1.

Those were chosen to resemble what the references of real tanks show.
"""

from dataclasses import dataclass

import numpy as np

from calderon.forward.ring import UNSEEN_CONTACT, Ring
from calderon.forward.transfers import Transfers, distant_pairs
from calderon.geometry.instrument import Electrodes, Instrument, Protocol
from calderon.learning.setups import any_protocol, live_values
from calderon.learning.tanks.vessels import Vessel
from calderon.priors.fields import smooth_fields
from calderon.quality.values import TooFewValuesError, is_redundant, trusted_values
from calderon.runtime.chance import log_uniform, log_uniforms

_STEADY_SHARE = 0.55  # Of frames whose water is exactly as in the reference.
_CROSSTALK_SHARE = 0.3  # Of rigs.


def _uneven(rng: np.random.Generator, ring: Ring, impedances: np.ndarray) -> np.ndarray:
    """What a tilted tank or an uneven wall adds to the values: each transfer feels it at both ends.

    However fine the instrument, only a reference takes that away.
    """
    transfers, count = Transfers(ring.electrodes), len(impedances)
    places = np.exp(1j * ring.electrodes.centres[transfers.order])
    depths = smooth_fields(rng, places, count, log_uniform(rng, 0.4, 1.5))
    depths += 0.3 * smooth_fields(rng, places, count, 0.15)
    depths *= log_uniforms(rng, 0.004, 0.05, count)[:, None]
    shares = depths[:, distant_pairs(len(places))].mean(1)
    return (transfers.of(impedances) * shares) @ transfers.expansion(ring.protocol).T / ring.norms


@dataclass(frozen=True, kw_only=True, eq=False)
class Rig:
    """An instrument on a vessel.

    Attributes:
        instrument: As its user describes it.
        live: Which values its frames have.
        absolute: Whether they come without a reference.
        tall: Whether the vessel is.
        gains: Of each value.
        leak: How a common-mode voltage shows in each value; or None.
        noise: As a share of each value if `relative`, and otherwise of their root mean square.
    """

    instrument: Instrument
    live: np.ndarray
    absolute: bool
    tall: bool
    roughness: float
    gains: np.ndarray
    leak: np.ndarray | None
    noise: float
    relative: bool

    def _noisy(self, rng: np.random.Generator, values: np.ndarray, empty: np.ndarray) -> np.ndarray:
        used = trusted_values(self.instrument.protocol, self.live)
        if not used.any():
            raise TooFewValuesError
        sizes = np.abs(values) if self.relative else np.sqrt(np.square(empty[used]).mean())
        return values + self.noise * sizes * rng.standard_normal(values.shape, np.float32)

    def measure(
        self, rng: np.random.Generator, impedances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In V, the reference and the frames of matrices, the first of which is the reference's.

        Also the logarithm of how much more each frame's water conducts.
        """
        protocol, count, size = self.instrument.protocol, *impedances.shape[:2]
        ring = Ring(self.instrument.electrodes, protocol, UNSEEN_CONTACT)
        (currents, drive), (meters, meter) = protocol.distinct_currents, protocol.distinct_meters

        def errors(typical: float, *shape: int) -> np.ndarray:
            """Normal errors, whose size also differs from rig to rig and from frame to frame."""
            spread = np.exp(0.5 * rng.standard_normal((count, *[1] * len(shape)), np.float32))
            spread *= rng.lognormal(-0.1, 0.5)
            draws = rng.standard_normal((count, *shape), np.float32)
            return self.roughness * typical * spread * draws

        def gains(typical: float) -> np.ndarray:
            of_meters = errors(typical, len(meters))[:, meter]
            return of_meters + errors(typical / 2, len(currents))[:, drive]

        def coupling(typical: float) -> np.ndarray:
            """Errors of the impedance matrix, most of which break reciprocity."""
            reciprocal = errors(0.4 * typical, size, size)
            return ring.values(errors(typical, size, size) + reciprocal + reciprocal.mT)

        values = ring.values(impedances.astype(float)).astype(np.float32)
        empty, typical = values[0].copy(), np.median(np.abs(values[0]))
        # Model errors grow with a body's signal, but not beyond the values themselves.
        signal = values - empty
        limit = np.minimum(np.hypot(values, typical), np.hypot(empty, typical))
        signal /= 1 + np.abs(signal) / limit
        strength = np.sqrt(np.square(signal).mean(1, keepdims=True))
        values += signal * (
            errors(0.04, 1).clip(-0.3, 0.3) + gains(0.015) + errors(0.005, protocol.size)
        )
        values += strength * coupling(0.02) + empty * gains(0.0002)
        # What no model foresees can look like any body, so others' signals stand for it.
        shapes = (signal / (strength + 1e-3 * typical))[rng.permutation(count)]
        values += shapes * (errors(0.04, 1) * strength + errors(0.001, 1) * typical)
        values += errors(0.003, size) * ring.electrodes.widths @ ring.contact_effects
        if self.absolute:
            values += _uneven(rng, ring, impedances)

        steady = rng.random(count) < _STEADY_SHARE
        spreads = np.where(rng.random(count) < 0.06, 0.5, log_uniforms(rng, 0.004, 0.1, count))
        spreads[rng.random(count) < 0.03] = 1.8  # Another bath altogether.
        drift = (spreads * rng.standard_normal(count) * ~steady).astype(np.float32)
        # Water that rises, or warms in layers, changes how the values fall off.
        transfers, share = Transfers(ring.electrodes), 0.5 if self.tall else 0.1 * self.roughness
        far = transfers.of(impedances[0]) * (transfers.distances - transfers.distances.mean())
        tilts = share * drift.clip(-0.2, 0.2) * rng.standard_normal(count, np.float32)
        values += np.outer(tilts, transfers.expansion(protocol) @ far / ring.norms)
        values *= np.exp(-drift)[:, None]
        lasting = typical * coupling(0.01)[0]
        if protocol.paired and rng.random() < _CROSSTALK_SHARE:
            # It adds the same to every value, and changes when the cables are moved.
            crosstalk = typical * min(self.roughness * log_uniform(rng, 0.02, 0.3), 0.5)
            lasting += crosstalk * rng.uniform(-0.4, 1) * np.sign(empty.sum())
            values += crosstalk * rng.normal(0, log_uniforms(rng, 0.01, 1, count))[:, None]
        if self.leak is not None:
            lasting += self.leak * (errors(0.001, len(currents))[0, drive] + errors(0.005, 1)[0])
            direction = self.leak + errors(0.1, len(meters))[:, meter]
            values += direction * (errors(0.0002, len(currents))[:, drive] + errors(0.0003, 1))
        frames = self._noisy(rng, values * self.gains + lasting, empty) * ring.norms
        reference = self._noisy(rng, empty * self.gains + lasting, empty) * ring.norms
        return reference, np.where(self.live, frames, np.nan), drift


def _described(rng: np.random.Generator, nominal: Electrodes) -> Instrument:
    """A ring under any usual protocol. Many users do not state the width of their electrodes."""
    count, widths = nominal.count, nominal.widths
    if rng.random() < 0.5:
        widths = widths * 2 * np.pi / 3 / widths.sum()
    protocol = Protocol.pairs(count) if rng.random() < 0.45 else any_protocol(rng, count)
    electrodes = Electrodes(centres=nominal.centres, widths=widths)
    return Instrument(name="a ring", electrodes=electrodes, protocol=protocol)


def random_rig(rng: np.random.Generator, vessel: Vessel) -> Rig:
    """Any instrument that has the vessel's electrodes."""
    instrument = _described(rng, vessel.nominal)
    protocol = instrument.protocol
    (currents, drive), (meters, meter) = protocol.distinct_currents, protocol.distinct_meters
    roughness = vessel.roughness * rng.lognormal(0, 0.3)
    spread = log_uniform(rng, 0.002, 0.04) * max(roughness, 0.3) ** 0.5
    gains = rng.lognormal(0, spread, len(meters))[meter]
    gains *= rng.lognormal(0, spread * rng.random(), len(currents))[drive]
    gains *= rng.lognormal(0, 0.005 * roughness, protocol.size)
    leak = rng.standard_t(2, len(meters))[meter]
    noise = log_uniform(rng, 2e-4, 8e-3) if rng.random() < 0.8 else log_uniform(rng, 2e-5, 0.06)
    noise = min(noise * max(roughness, 1), 0.06)
    live = live_values(rng, protocol, whole_share=0.8)
    if rng.random() < 0.04:  # Some devices leave out the reciprocal values.
        live &= protocol.currents.argmax(1) <= protocol.meters.argmin(1)
    return Rig(
        instrument=instrument,
        live=live,
        absolute=vessel.fixed is None and rng.random() < 0.17,
        tall=bool(vessel.heights),
        roughness=roughness,
        gains=gains.astype(np.float32),
        leak=leak / leak.std() if is_redundant(protocol) else None,
        noise=noise,
        relative=rng.random() < 0.35,
    )

"""What a belt measures of the chests that a model knows, whatever its electrodes and protocol."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calderon.forward.chest import PROBES, port_weights, probe_weights, unpacked
from calderon.geometry import polygon
from calderon.geometry.instrument import Instrument, Protocol
from calderon.geometry.section import turns_of

WIDTH = 1 / 64  # Of an electrode, in turns. The true one hardly shows off the driven electrodes.
_SLIP = 1 / 200  # How far an electrode usually is from its stated place, in turns.
_MOST_ELONGATION = 2.0  # Of an outline. The flattest chests of the prior have about this.


def is_belt(instrument: Instrument) -> bool:
    """Whether it is like those of training: one ring, driven in pairs and measured on the rest."""
    body, protocol = instrument.body, instrument.protocol
    return (
        (body is None or (body.outline is not None and body.outline.elongation < _MOST_ELONGATION))
        and 8 <= instrument.electrodes.count <= 32
        and protocol.paired
        and (protocol.single_ended or not protocol.on_driven.all())
    )


def belt_turns(instrument: Instrument) -> np.ndarray:
    """Where each electrode is, as a share of the way anticlockwise from the front."""
    if not (outline := instrument.body and instrument.body.outline):
        return turns_of(instrument.electrodes.centres)
    front = polygon.towards(outline.points, np.array([np.pi / 2]))
    return (outline.centres - front) / outline.perimeter % 1


def _differences(protocol: Protocol) -> sparse.csr_array:
    """From a frame to the voltages between idle electrodes, shape (voltages, values)."""
    each = sparse.eye_array(protocol.size, format="csr")
    if not protocol.single_ended:
        return each[np.flatnonzero(~protocol.on_driven)]
    own = protocol.meters.argmax(1)
    idle = np.flatnonzero(protocol.currents[np.arange(protocol.size), own] == 0)
    here = np.full((protocol.drives.max() + 1, protocol.meters.shape[1]), -1)
    here[protocol.drives[idle], own[idle]] = idle
    following = np.roll(here, -1, axis=1)
    both = (here >= 0) & (following >= 0)
    return each[following[both]] - each[here[both]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Modes:
    """Principal components of the training chests, as `packed` impedances.

    Attributes:
        references: The mean chest, and then how chests differ from it; on the ports.
        changes: How changes inside a chest show; on the probes.
    """

    references: np.ndarray
    changes: np.ndarray


class Belt:
    """The modes as a protocol's values, less those on a driven electrode, which show its contact.

    Args:
        turns: Where each electrode is, as a share of the way anticlockwise from the sternum.

    Attributes:
        protocol: Of the values that are used.
        references: Shape (used, modes), the mean chest first.
        slips: The change of the mean chest's values as each electrode slips; (used, electrodes).
        changes: Relative to the mean chest's values, with a mean square sum of 1; (used, modes).
        touches: How much each value drives or measures near each probe; (used, PROBES).
    """

    def __init__(self, modes: Modes, turns: np.ndarray, protocol: Protocol) -> None:
        self.turns, self._differences = turns, _differences(protocol)
        currents = self._differences.maximum(0) @ protocol.currents
        meters = (self._differences @ protocol.meters).round(9)
        self.protocol = Protocol(currents=currents, meters=meters)
        ports, probes = port_weights(turns, WIDTH), probe_weights(turns)
        impedances = unpacked(modes.references.astype(float))
        self.references = self.measure(ports, impedances).T
        along = port_weights(turns + _SLIP / 2, WIDTH) - port_weights(turns - _SLIP / 2, WIDTH)
        slopes = along @ impedances[0] @ ports.T
        self.slips = meters * (currents @ slopes.T) + currents * (meters @ slopes.T)
        mean, self.wobble = self.references[:, 0], np.linalg.norm(self.slips, axis=1)
        scale = np.copysign(np.maximum(np.abs(mean), self.wobble), mean)
        changes = self.measure(probes, unpacked(modes.changes.astype(float))).T / scale[:, None]
        self.changes = np.float32(changes / np.sqrt(np.median(np.square(changes).sum(1))))
        apart = (turns[:, None] * PROBES - np.arange(PROBES) + PROBES / 2) % PROBES - PROBES / 2
        near = np.maximum(1 - np.abs(apart) / 2, 0)
        self.touches = ((currents != 0) + 1.0 * (meters != 0)) @ near

    def values(self, frames: np.ndarray) -> np.ndarray:
        """The used values of the instrument's frames (..., values)."""
        return (self._differences @ frames.T).T

    def measure(self, weights: np.ndarray, impedances: np.ndarray) -> np.ndarray:
        """The used values, for electrodes that are these `weights` of the impedances' ports."""
        currents, drive = self.protocol.distinct_currents
        meters, meter = self.protocol.distinct_meters
        left, right = (np.asarray(rows @ weights, impedances.dtype) for rows in (meters, currents))
        return (left @ impedances @ right.T)[..., meter, drive]

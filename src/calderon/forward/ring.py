"""An instrument on the disk of conductivity 1, in units that all instruments share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calderon.forward.electrodes import ElectrodeModel, Response
from calderon.geometry.instrument import Electrodes, Protocol

UNSEEN_CONTACT = 0.01
"""Assumed where nothing is measured on a driven electrode, so it matters little; by judgement."""


@dataclass(frozen=True, eq=False)
class Ring:
    """Electrodes and a protocol on the homogeneous disk, with normalised values.

    Each value is divided by the lengths of its current and measurement patterns, so that the values
    of different instruments have one scale.

    Attributes:
        contact: Contact impedance, one for all electrodes or one for each.
    """

    electrodes: Electrodes
    protocol: Protocol
    contact: float | np.ndarray

    @cached_property
    def response(self) -> Response:
        """How these electrodes answer to a change of the NtD matrix."""
        return ElectrodeModel(self.electrodes).response(self.contact)

    @property
    def norms(self) -> np.ndarray:
        """Volts in one unit of each value, at a sheet conductance of 1 S."""
        return self.protocol.norms

    def values(self, impedance: np.ndarray) -> np.ndarray:
        """Impedance matrices (..., L, L) → frames (..., values)."""
        return self.protocol.voltages(impedance) / self.norms.astype(impedance.dtype)

    @cached_property
    def homogeneous(self) -> np.ndarray:
        """The frame of the disk of conductivity 1."""
        return self.values(self.response.impedance)

    @cached_property
    def contact_effects(self) -> np.ndarray:
        """How a frame moves with each electrode's contact, to leading order; (L, values)."""
        products = self.protocol.currents * self.protocol.meters / self.norms[:, None]
        return (products * self.protocol.on_driven[:, None] / self.electrodes.widths).T

    @cached_property
    def position_effects(self) -> np.ndarray:
        """How a frame moves with each electrode's angle, for narrow electrodes; (L, values)."""
        apart = self.electrodes.centres[:, None] - self.electrodes.centres
        np.fill_diagonal(apart, np.pi)
        slopes = -1 / (2 * np.pi * np.tan(apart / 2))
        currents, meters = self.protocol.currents, self.protocol.meters
        return (meters * (currents @ slopes.T) + currents * (meters @ slopes.T)).T / self.norms

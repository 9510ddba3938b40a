"""Frames whose file names no instrument, and putting them on one."""

from dataclasses import dataclass, replace

import numpy as np

from calderon.data.lazy import Frames, mapped, spaced
from calderon.data.measurement import ElectrodeData
from calderon.data.readers.guess import ASSUMED_NUMBERING, guess_instrument, padded_instrument
from calderon.data.readers.quadruples import listed_instrument
from calderon.data.readers.recording import electrode_data, finite
from calderon.geometry.instrument import Instrument, Protocol


@dataclass(frozen=True, eq=False)
class PlainFrames:
    """Frames of one length, in the device's own unit.

    Attributes:
        values: Shape (frames, values), real or complex.
        reference: Frames that the file sets apart as the reference.
        electrodes: Of each value, as rows (A, B, M, N) or (A, B), if the file lists them.
        current: That which drives the values, in A, mA or µA, if the file gives it.
        volts: Volts in one unit of the values, if the file says.
    """

    values: Frames
    reference: Frames | None = None
    notes: tuple[str, ...] = ()
    electrodes: np.ndarray | None = None
    current: float | None = None
    frame_rate: float | None = None
    volts: float | None = None

    def is_like(self, other: "PlainFrames") -> bool:
        """Whether the frames of both have the same values, as far as their files say."""
        listed = np.array_equal(np.asarray(self.electrodes), np.asarray(other.electrodes))
        return listed and self.values.shape[1] == other.values.shape[1]

    def on(self, instrument: Instrument) -> ElectrodeData:
        """The frames as those of `instrument`, in volts."""
        selected, protocol = instrument.selected, instrument.protocol
        unit = self.volts or instrument.volts
        if self.current:  # Of its likely units, that which is nearest to the instrument's current.
            ratio = self.current / protocol.currents.max()
            ratio /= 1000 ** np.round(np.log(ratio) / np.log(1000))
            protocol = Protocol(currents=ratio * protocol.currents, meters=protocol.meters)
            instrument = replace(instrument, protocol=protocol)

        def volts(block: np.ndarray) -> np.ndarray:
            has_all = selected is not None and block.shape[-1] == len(selected)
            return unit * finite(block[..., selected] if has_all else block)

        reference = None if self.reference is None else mapped(self.reference, volts)
        frames = mapped(self.values, volts)
        return electrode_data(
            frames, instrument, reference, notes=self.notes, frame_rate=self.frame_rate
        )

    def fitted(self, given: Instrument | None) -> ElectrodeData:
        """The frames on the user's instrument, or on the likeliest one that has their length."""
        size = self.values.shape[-1]
        if self.electrodes is not None:
            instrument, note = listed_instrument(self.electrodes, given)
        elif padded := padded_instrument(~np.nan_to_num(spaced(self.values, 5)).any(0), given):
            instrument, count = padded, padded.electrodes.count
            note = "The blanks in each frame, on driven electrodes, show its patterns and order."
            if not given:
                note += f" Its {count} electrodes were taken as a ring, {ASSUMED_NUMBERING}"
        elif given is not None and size in given.frame_lengths:
            return self.on(given)
        else:
            instrument, note = guess_instrument(size, given)
        return self.on(replace(instrument, selected=None)).noting(note)

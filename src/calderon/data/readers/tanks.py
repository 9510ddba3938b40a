"""The public tank data sets: KTC2023, KIT4 and the RPI chest phantom."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from calderon.data.lazy import Array
from calderon.data.readers.containers import Variables, numbers, whole
from calderon.data.readers.recording import Recording
from calderon.data.readers.table import read_table
from calderon.geometry.builtin import BUILTIN, usual_ring
from calderon.geometry.instrument import Instrument, Protocol
from calderon.runtime.errors import InputError

# The built-in instrument, and the names of the voltages, currents (mA) and meters.
_KUOPIO = (
    ("ktc2023", "Uel", "Inj", "Mpat"),
    ("ktc2023", "Uelref", "Injref", "Mpat"),
    ("kit4", "Uel", "CurrentPattern", "MeasPattern"),
)


def _columns(variables: Variables, name: str, size: int) -> np.ndarray:
    values = whole(numbers(variables, name))
    if values.size == size:
        return values.reshape(1, size, order="F")
    if values.ndim == 2 and size in values.shape:
        return values.T if len(values) == size else values
    raise InputError(
        f"`{name}` has shape {values.shape}, but the patterns beside it give {size} values. "
        "Save one voltage for each current and measurement pattern."
    )


def read_kuopio(variables: Variables) -> Recording | None:
    """A KTC2023 or KIT4 file, with the currents and meters that it states."""
    found = next((names for names in _KUOPIO if set(names[1:]) <= set(variables)), None)
    if found is None:
        return None
    tank, voltages, *patterns = found
    currents, meters = (whole(numbers(variables, name)).real.T for name in patterns)
    if currents.ndim != 2 or meters.ndim != 2:
        raise InputError(f"`{'` and `'.join(patterns)}` must have one row for each electrode.")
    values = _columns(variables, voltages, len(currents) * len(meters))
    protocol = Protocol.crossing(1e-3 * currents, meters)
    instrument, count = BUILTIN[tank](), currents.shape[1]
    if count == instrument.electrodes.count:
        instrument = replace(instrument, protocol=protocol)
    else:
        instrument = Instrument(
            name=f"ring{count}", electrodes=usual_ring(count), protocol=protocol
        )
    both = voltages == "Uel" and "Uelref" in variables
    reference = _columns(variables, "Uelref", protocol.size) if both else None
    return Recording(values=values, instrument=instrument, reference=reference)


def read_rpi_mat(variables: Variables) -> Recording | None:
    """The phantom, with the saline as its reference."""
    if "ACT2000_phant" not in variables:
        return None
    rpi = BUILTIN["rpi"]()

    def frames(name: str) -> np.ndarray:
        return rpi.volts * rpi.protocol.centred(_columns(variables, name, rpi.protocol.size))

    saline = frames("ACT2006_homog") if "ACT2006_homog" in variables else None
    return Recording(values=frames("ACT2000_phant"), instrument=rpi, reference=saline)


def read_rpi_text(path: Path, table: Array) -> Recording | None:
    """One column: the current in mA, then 31 × 32 potentials in mV."""
    if table.shape != (993, 1) or not 0 < (current := table[:1].real.item()) < 100:
        return None
    if path.stem.endswith("q") and (real := path.with_stem(path.stem[:-1] + "r")).exists():
        raise InputError(f"It holds the quadrature part of a frame. Read {real.name}.")
    rpi = BUILTIN["rpi"]()
    protocol = Protocol.trigonometric(rpi.electrodes.centres, current=1e-3 * current)
    values = rpi.volts * protocol.centred(table[1:].T)
    other = path.with_stem(path.stem[:-1] + "q")
    if (
        path.stem.endswith("r")
        and other.is_file()
        and (more := read_table(other).values).shape == table.shape
    ):
        values = values + 1j * rpi.volts * protocol.centred(more[1:].T.real)
    values = np.where(np.abs(values) < 1e30, values, np.nan)
    return Recording(values=values, instrument=replace(rpi, protocol=protocol), in_phase=True)

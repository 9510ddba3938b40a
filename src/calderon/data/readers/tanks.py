"""The public tank data sets: KTC2023, KIT4 and the RPI chest phantom."""

from dataclasses import replace

from calderon.data.measurement import ElectrodeData
from calderon.data.readers.open_file import OpenFile
from calderon.data.readers.recording import electrode_data, finite, with_frames
from calderon.data.readers.table import read_table
from calderon.data.readers.variables import frames_of_length, loaded
from calderon.geometry.builtin import BUILTIN, ring_instrument
from calderon.geometry.instrument import Instrument, Protocol
from calderon.runtime.errors import InputError

# The built-in instrument, and the names of the voltages, currents (mA) and meters.
_KUOPIO = (
    ("ktc2023", "Uel", "Inj", "Mpat"),
    ("ktc2023", "Uelref", "Injref", "Mpat"),
    ("kit4", "Uel", "CurrentPattern", "MeasPattern"),
)


def read_kuopio(file: OpenFile, instrument: Instrument | None) -> ElectrodeData | None:
    """A KTC2023 or KIT4 file, with the currents and meters that it states."""
    variables = file.variables
    found = next((names for names in _KUOPIO if set(names[1:]) <= set(variables)), None)
    if found is None:
        return None
    name, voltages, *patterns = found
    variables, voltages = file.fields, (*file.picked, voltages)[0]
    currents, meters = (loaded(variables, pattern).real.T for pattern in patterns)
    if currents.ndim != 2 or meters.ndim != 2:
        raise InputError(f"`{'` and `'.join(patterns)}` must have one row for each electrode.")
    values = frames_of_length(variables, voltages, len(currents) * len(meters), columns=True)
    protocol, tank = Protocol.crossing(1e-3 * currents, meters), BUILTIN[name]()
    if currents.shape[1] != tank.electrodes.count:
        tank = ring_instrument(f"ring{currents.shape[1]}", protocol)
    both = voltages == "Uel" and "Uelref" in variables
    reference = frames_of_length(variables, "Uelref", protocol.size, columns=True) if both else None
    return electrode_data(values, replace(tank, protocol=protocol), reference)


def read_rpi_mat(file: OpenFile, instrument: Instrument | None) -> ElectrodeData | None:
    """The phantom, with the saline as its reference."""
    if "ACT2000_phant" not in file.variables:
        return None
    rpi = BUILTIN["rpi"]()
    phantom, *saline = (
        rpi.volts
        * rpi.protocol.centred(frames_of_length(file.variables, name, rpi.protocol.size)[:])
        for name in dict.fromkeys([(*file.picked, "ACT2000_phant")[0], "ACT2006_homog"])
        if name in file.variables
    )
    return electrode_data(phantom, rpi, *saline)


def read_rpi_text(file: OpenFile, instrument: Instrument | None) -> ElectrodeData | None:
    """One column: the current in mA, then 31 × 32 potentials in mV.

    The device has turned them to the current's phase. The file whose name ends in r holds the real
    parts, and the one whose name ends in q the imaginary parts.
    """
    if file.variables or not file.bare_table or (table := file.table.values).shape != (993, 1):
        return None
    if not 0 < (current := table[:1].real.item()) < 100:
        return None
    real, quadrature = (file.path.with_stem(file.path.stem[:-1] + end) for end in "rq")
    if file.path == quadrature and real.exists():
        raise InputError(f"It holds the quadrature part of a frame. Read {real.name}.")
    rpi = BUILTIN["rpi"]()
    protocol = Protocol.trigonometric(rpi.electrodes.centres, current=1e-3 * current)
    rpi = replace(rpi, protocol=protocol)
    values = rpi.protocol.centred(table[1:].T)
    paired = file.path == real and quadrature.is_file()
    if paired and (more := read_table(quadrature).values).shape == table.shape:
        values = values + 1j * rpi.protocol.centred(more[1:].T.real)
    return with_frames(ElectrodeData(instrument=rpi, voltages=values), finite(rpi.volts * values))

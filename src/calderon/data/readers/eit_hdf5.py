"""The HDF5 layout for EIT data that EIDORS and Sciospec share, as in Sciospec's setup.h5.

Each group under /data holds frames as `Meas.V.Abs`, or `Meas.V.Real` and `Meas.V.Imag`. Its group
`protocol` holds for each electrode NN the current `Stim.I.NN(A)` and the weight `Meas.V.NN(V)` in
every value. See Possner, Bulst and Adler, "HDF5-based data format for EIT data", EIT 2023.
"""

import glob
import re
from dataclasses import replace

import numpy as np

from calderon.data.lazy import Frames, LazyFrames, joined, mapped
from calderon.data.measurement import ElectrodeData
from calderon.data.readers.channels import Channels
from calderon.data.readers.columns import is_in_radians, polar, role_of
from calderon.data.readers.open_file import OpenFile
from calderon.data.readers.recording import electrode_data
from calderon.data.readers.sciospec import holds_frames, read_frames
from calderon.data.readers.variables import Variables, frames_of_length, listing, loaded
from calderon.data.spectra import swept
from calderon.geometry.builtin import ring_instrument
from calderon.geometry.instrument import Instrument, Protocol, check_protocol_size
from calderon.runtime.errors import InputError
from calderon.runtime.files import natural_order


def _patterns(protocol: Variables) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Currents and meters (values, electrodes), and each value's frequency, or 0."""
    entries = {
        (found[1], int(found[2])): loaded(protocol, name).real.ravel()
        for name in protocol
        if (found := re.fullmatch(r"(Stim\.I|Meas\.V)\.(\d{1,3})\b.*", name))
    }
    numbers = sorted({number for _, number in entries})
    size = max(map(len, entries.values()), default=0)
    if not numbers or any(len(entry) not in (1, size) for entry in entries.values()):
        raise InputError(
            "Its protocol does not give each electrode's current and weight. Export it as text."
        )
    check_protocol_size(size, len(numbers))
    currents, meters = (
        np.stack([np.broadcast_to(entries.get((kind, n), 0.0), size) for n in numbers], 1)
        for kind in ("Stim.I", "Meas.V")
    )
    named = [name for name in protocol if name.startswith("Stim.I.freq")]
    frequencies = loaded(protocol, named[0]).ravel() if named else np.zeros(1)
    return currents, meters, np.resize(np.nan_to_num(frequencies.real), size)


def _frames(group: Variables, size: int) -> Frames:
    """The real or complex values in one group."""
    names = {role_of(name[7:]): name for name in group if name.startswith("Meas.V")}
    polar_only = "real" not in names and "magnitude" in names
    roles = (
        ("magnitude", "phase") if polar_only else ("real" if "real" in names else None, "imaginary")
    )
    first = frames_of_length(group, names.get(roles[0], "Meas.V.Abs"), size)
    if roles[1] not in names:
        return first
    second = frames_of_length(group, names[roles[1]], size)
    if second.shape != first.shape:
        raise InputError("The two parts of its voltages differ in length. Export it again.")
    radians = is_in_radians(second[:8], names[roles[1]])

    def fetch(wanted: range) -> np.ndarray:
        one, other = (part[wanted.start : wanted.stop : wanted.step] for part in (first, second))
        return polar(one, other, radians=radians) if polar_only else one + 1j * other

    return LazyFrames(first.shape, fetch)


def _frame_rate(group: Variables, count: int) -> float | None:
    for name in group:
        is_time = re.fullmatch(r"Time\.\w+\(s\)", name)
        if is_time and len(times := loaded(group, name).real.ravel()) == count > 1:
            step = float(np.median(np.diff(times.astype(float))))
            return 1 / step if step > 0 else None
    return None


def _recording(groups: dict[str, Variables], instrument: Instrument | None) -> ElectrodeData:
    """The groups that have four electrodes or more, in turn if they share their protocol."""
    protocols = {name: _patterns(group["protocol"]) for name, group in groups.items()}
    names = sorted((name for name in groups if protocols[name][0].shape[1] >= 4), key=natural_order)
    alike = all(np.array_equal(protocols[name][:2], protocols[names[0]][:2]) for name in names)
    if not (names and alike):
        raise InputError(f"It holds {listing(groups)}. Pick one recording of EIT, as FILE::NAME.")
    currents, meters, of_each = protocols[names[0]]
    frames = joined([_frames(groups[name], len(of_each)) for name in names])
    rate = _frame_rate(groups[names[0]], frames.shape[0])
    frequencies = list(dict.fromkeys(of_each[of_each > 0].tolist() or of_each[:1].tolist()))

    def at(place: int) -> ElectrodeData:
        kept = (of_each == frequencies[place]) & currents.any(1) & meters.any(1)
        own = mapped(frames, lambda block: block[:, kept])
        return replace(_measured(own, currents[kept], meters[kept], instrument), frame_rate=rate)

    return swept(frequencies, at)


def _measured(
    frames: Frames, currents: np.ndarray, meters: np.ndarray, instrument: Instrument | None
) -> ElectrodeData:
    """From the frames at one frequency, and their values' patterns."""
    if not len(meters) or (np.count_nonzero(meters, axis=1) > 1).any():
        used = (currents != 0).any(0) | (meters != 0).any(0)
        protocol = Protocol(currents=currents[:, used], meters=meters[:, used])
        device = ring_instrument(f"ring{used.sum()}", protocol)
        return electrode_data(frames, device)
    # Each reading is one channel's potential against ground.
    pairs = np.c_[currents.argmax(1), currents.argmin(1)]
    starts = np.flatnonzero(np.r_[True, np.diff(pairs, axis=0).any(1)])
    columns = np.abs(meters).argmax(1)
    own = columns[: len(columns) // len(starts)]
    if not np.array_equal(columns, np.tile(own, len(starts))):
        raise InputError(
            "Its potentials are not of the same channels under each drive. Export it as text."
        )
    readings = frames[:1].reshape(len(starts), -1)
    channels = Channels.of(pairs[starts] + 1, own + 1, readings, instrument)
    device = channels.instrument("sciospec", float(np.median(currents.max(1))))
    frames = mapped(frames, channels.values)
    return electrode_data(frames, device, notes=channels.notes)


def read_eit_hdf5(file: OpenFile, instrument: Instrument | None) -> ElectrodeData | None:
    """A file in that layout. A setup.h5 that is not is read from the .eit frames beside it."""
    if b"\x89HDF" not in file.head[:516]:
        return None
    groups = {
        name: group
        for name, group in file.fields.items()
        if isinstance(group, dict) and isinstance(group.get("protocol"), dict)
        if any(field.startswith("Meas.V") for field in group) and name in (file.picked or [name])
    }
    has_frames = any(file.path.parent.glob(f"{glob.escape(file.path.stem)}_*.eit"))
    try:
        if groups:
            return _recording(groups, instrument)
    except InputError:
        if not has_frames:
            raise
    if has_frames and holds_frames(file.path.parent) and "format_version" not in file.variables:
        note = f"The .eit frames beside {file.path.name} were read in its place."
        return read_frames(file.path.parent, instrument).noting(note)
    return None

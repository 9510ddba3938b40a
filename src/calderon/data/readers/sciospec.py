"""Sciospec's text .eit files, one frame each, alone or as a folder."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from calderon.data.lazy import LazyFrames
from calderon.data.measurement import ElectrodeData
from calderon.data.readers.channels import Channels
from calderon.data.readers.open_file import OpenFile
from calderon.data.readers.recording import electrode_data
from calderon.data.readers.text import open_text
from calderon.data.spectra import swept
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError
from calderon.runtime.files import natural_order
from calderon.runtime.words import counted

MAX_BYTES = 64 * 2**20

# The header's length, a version unless that length is 9, a name and a date.
_START = re.compile(r"\s*(9|\d\d\s*[\r\n]\s*\d)\s*[\r\n].*[\r\n]\s*\d+[./-] ?\d+[./-] ?\d+")
_FRAMES = "[!.]*.[eE][iI][tT]"
_SPANS = {1: 0, 2: 1, 3: 3, 4: 5}
"""For each measure mode, how many channels on is the one that a channel is measured against."""
_GROUP = 16
"""With the internal boundary, differences wrap round within this many channels."""


@dataclass(frozen=True, eq=False)
class _Frame:
    """One file.

    Attributes:
        drives: Source and sink, as channels counted from 1, shape (drives, 2).
        columns: The channel of each reading.
        partners: The channel that each is measured against, unless that is ground.
        lines: For each frequency, the text of the readings under each drive, and its line's number.
    """

    drives: np.ndarray
    columns: np.ndarray
    partners: np.ndarray | None
    lines: list[list[tuple[int, str]]]
    current: float
    rate: float
    frequencies: tuple[float, ...]

    def readings(self, wanted: np.ndarray, frequency: int) -> np.ndarray:
        """Shape (drives, columns). Only those `wanted` are parsed, as many are often idle."""
        places = np.c_[2 * wanted, 2 * wanted + 1].ravel().tolist()
        found = np.zeros((len(self.drives), len(self.columns)), complex)
        parts = [_numbers(line, 2 * len(self.columns), places) for line in self.lines[frequency]]
        found[:, wanted] = np.array(parts).view(complex)
        return found


def _numbers(line: tuple[int, str], count: int, wanted: list[int] | None = None) -> list[float]:
    """The `count` numbers of a line, or only those `wanted`."""
    number, content = line
    # Its fields never hold two numbers, so a comma is a decimal mark.
    fields = content.replace(",", ".").split()
    if len(fields) == count:
        with suppress(ValueError):
            return [float(fields[place]) for place in wanted or range(count)]
    raise InputError(
        f"Line {number} ({content[:30]!r}) should hold {counted(count, 'number')}. "
        "The file is damaged or cut short: export it again."
    )


def _columns(content: str, width: int) -> np.ndarray:
    """The channel of each of the `width` readings in a line."""
    for label in "MeasurementChannelsIndependentFromInjectionPattern", "MeasurementChannels":
        listed = re.search(rf"^{label}:(.*)", content, re.MULTILINE)
        if listed and len(channels := re.findall(r"\d{1,3}", listed[1])) == width:
            return np.array(channels, int)
    return np.arange(1, width + 1)


def _parse(path: Path) -> _Frame:
    if path.stat().st_size > MAX_BYTES:
        raise InputError("It is over 64 MiB, too large for one Sciospec frame. Export it again.")
    with open_text(path) as file:
        content = file.read()
    if not _START.match(content[:1024]):
        raise InputError("It does not start as a Sciospec frame does. Move it out of the folder.")
    lines = [(i, line.strip()) for i, line in enumerate(content.split("\n"), 1) if line.strip()]
    length = int(lines[0][1])
    header, body = lines[: length == 9] + lines[:length], lines[length:]
    if len(header) < 10 or len(body) < 2:
        raise InputError("It is cut short before its first voltages. Export it again.")
    low, high, log, count, current, rate = (_numbers(line, 1)[0] for line in header[4:10])
    mode, boundary = (_numbers(line, 1)[0] for line in header[13:15]) if length > 14 else (1, 1)
    sweeps = count == 1 or (
        count.is_integer() and count > 1 and 0 < min(low, high) < max(low, high)
    )
    if not (sweeps and 0 < current < 1 and mode in _SPANS):
        raise InputError("Its header has no valid current, mode or frequencies. Export it again.")
    step = int(count) + 1
    if len(body) % step:
        raise InputError(f"It is cut short at line {body[-1][0]}. Export it again.")
    drives = np.array([_numbers(line, 2) for line in body[::step]])
    columns, partners = _columns(content, len(body[1][1].split()) // 2), None
    if span := _SPANS[int(mode)]:
        group = _GROUP if boundary == 1 else max(_GROUP, columns.max(initial=0))
        partners = (columns - 1) // group * group + (columns - 1 + span) % group + 1
    frequencies = (np.geomspace if log and count > 1 else np.linspace)(low, high, int(count))
    lines_of_each = [body[start::step] for start in range(1, step)]
    return _Frame(drives, columns, partners, lines_of_each, current, rate, (*frequencies.tolist(),))


def holds_frames(folder: Path) -> bool:
    """Whether a folder has Sciospec's frames, in itself or one below."""
    first = next(folder.glob(_FRAMES), None) or next(folder.glob(f"*/{_FRAMES}"), None)
    if first is None or not first.is_file():
        return False
    with open_text(first) as file:
        return bool(_START.match(file.read(1024)))


def _frame_files(folder: Path) -> list[Path]:
    """The frames in a folder, or in the one folder below it that has any, by their numbers."""
    files = sorted(list(folder.glob(_FRAMES)) or folder.glob(f"*/{_FRAMES}"), key=natural_order)
    if len(setups := sorted({file.parent.name for file in files})) > 1:
        raise InputError(f"It holds several recordings. Name one: {', '.join(setups[:8])}.")
    if not files:
        raise InputError("No Sciospec .eit frames lie in its folder. Name those.")
    return files


def read_frames(folder_or_file: Path, instrument: Instrument | None) -> ElectrodeData:
    """One frame, or a folder of frames from one setup."""
    files = _frame_files(folder_or_file) if folder_or_file.is_dir() else [folder_or_file]

    def values(path: Path, frequency: int) -> np.ndarray:
        try:
            frame = _parse(path)
            settings = "drives", "columns", "frequencies"
            if all(np.array_equal(getattr(frame, n), getattr(first, n)) for n in settings):
                readings = frame.readings(channels.used, frequency).ravel()[None]
                return channels.values(readings)[0] * (first.current / frame.current)
            raise InputError(
                f"It has other drives or frequencies than {files[0].name}, or is cut short. "
                "Keep each setup in a folder of its own."
            )
        except InputError as error:
            raise InputError(f"{path.name}: {error}" if len(files) > 1 else str(error)) from None

    first = _parse(files[0])
    readings = first.readings(np.arange(len(first.columns)), 0)
    channels = Channels.of(first.drives, first.columns, readings, instrument, first.partners)
    device = channels.instrument("sciospec", first.current)
    serials = [int("0" + file.stem[len(file.stem.rstrip("0123456789")) :]) for file in files]
    unbroken = serials[-1] - serials[0] == len(files) - 1
    rate = first.rate if unbroken and 0 < first.rate < 1e6 else None

    def at(frequency: int) -> ElectrodeData:
        frames = LazyFrames(
            (len(files), device.protocol.size),
            lambda wanted: np.array([values(files[i], frequency) for i in wanted]),
        )
        return electrode_data(frames, device, frame_rate=rate, notes=channels.notes)

    return swept(first.frequencies, at)


def read_sciospec(file: OpenFile, instrument: Instrument | None) -> ElectrodeData | None:
    """A frame, a folder of frames, or the .setUp file that lies beside those."""
    if file.first_text.startswith("Setup type: EIT"):
        return read_frames(file.path.parent, instrument)
    is_own = not file.head or _START.match(file.first_text[:1024])
    return read_frames(file.path, instrument) if is_own else None

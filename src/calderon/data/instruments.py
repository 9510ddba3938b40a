"""Instruments by name, from TOML files, and as the JSON that other files carry."""

import difflib
import json
import tomllib
from pathlib import Path

import numpy as np

from calderon.data.readers.containers import FORMAT_VERSION, check_version
from calderon.data.readers.description import described_instrument
from calderon.geometry.builtin import BUILTIN
from calderon.geometry.instrument import Electrodes, Instrument, Protocol, check_protocol_size
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike

MAX_TOML_BYTES = 2**22

_SCALARS = ("name", "radius", "height", "volts", "calibrated")


def load_instrument(name_or_path: PathLike | Instrument) -> Instrument:
    """A built-in instrument, or the one that a TOML file describes.

    Example:
        >>> load_instrument("kit4").electrodes.count
        16
    """
    if isinstance(name_or_path, Instrument):
        return name_or_path
    name, path = str(name_or_path).lower().replace("ä", "ae"), Path(name_or_path)
    if name in BUILTIN:
        return BUILTIN[name]()
    try:
        with path.open(encoding="utf-8-sig") as file:
            content = file.read(MAX_TOML_BYTES + 1)
    except UnicodeDecodeError:
        raise InputError(f"Cannot read {path}: It is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        if path.suffix or path.is_file():
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the name.") from None
        near = difflib.get_close_matches(name, BUILTIN, 4, 0.5) or list(BUILTIN)[:6]
        raise InputError(
            f"There is no instrument {str(path)!r}. Give a TOML file or a name: {', '.join(near)}."
        ) from None
    try:
        if len(content) > MAX_TOML_BYTES:
            raise InputError("It is over 4 MiB. Give an instrument's TOML file.")
        return described_instrument(tomllib.loads(content), path.stem)
    except InputError as error:
        reason = str(error)
    except (ValueError, RecursionError) as error:
        reason = f'It is not valid TOML: {error}. Write lines such as radius = "14 cm".'
    raise InputError(f"Cannot read {path}: {reason}")


def instrument_to_json(instrument: Instrument) -> str:
    """One line of JSON that holds each distinct pattern once."""
    currents, drive = instrument.protocol.distinct_currents
    meters, meter = instrument.protocol.distinct_meters
    fields = {name: getattr(instrument, name) for name in _SCALARS} | {
        "format_version": FORMAT_VERSION,
        "centres": instrument.electrodes.centres,
        "widths": instrument.electrodes.widths,
        "currents": currents,
        "meters": meters,
        "current_of_value": drive,
        "meter_of_value": meter,
    }
    return json.dumps(fields, separators=(",", ":"), default=lambda array: array.tolist())


def instrument_from_json(text: str) -> Instrument:
    """Invert `instrument_to_json`. A built-in name is taken too.

    Example:
        >>> instrument_from_json(instrument_to_json(load_instrument("rpi"))).protocol.size
        992
    """
    if text in BUILTIN:
        return BUILTIN[text]()
    try:
        fields = json.loads(text)
        check_version(fields.get("format_version", 1))
        rows = {}
        for name in "current", "meter":
            patterns, index = np.array(fields[f"{name}s"], float), fields[f"{name}_of_value"]
            check_protocol_size(len(index), patterns[0].size)
            rows[f"{name}s"] = patterns[np.array(index, int).reshape(len(index))]
        return Instrument(
            electrodes=Electrodes(centres=fields["centres"], widths=fields["widths"]),
            protocol=Protocol(**rows),
            **{name: fields[name] for name in _SCALARS},
        )
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError("The stored instrument is damaged. Write the file again.") from None

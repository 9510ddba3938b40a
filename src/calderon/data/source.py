"""The forms in which the public functions take measurements."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from calderon.data.hertz import Frequency, listed
from calderon.data.instruments import load_instrument
from calderon.data.lazy import Array, LazyArray
from calderon.data.measurement import BallData, Measurement, NtdData, is_of_a_ball
from calderon.data.read import Reference as Reference
from calderon.data.read import read, with_choices
from calderon.data.readers.plain import PlainFrames
from calderon.data.selection import Files, in_turn, is_files
from calderon.geometry.instrument import Instrument
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike


class HoldsMeasurement(Protocol):
    """Anything with a measurement as its `data`, such as a simulation."""

    @property
    def data(self) -> Measurement: ...


Source = Measurement | HoldsMeasurement | Array | Files


def _from_array(array: Array, instrument: Instrument | PathLike | None) -> Measurement:
    """Square matrices with no instrument are NtD matrices, and all else is frames of voltages."""
    if array.dtype.kind not in "fiuc":
        raise InputError(f"The array holds {array.dtype}. Give numbers.")
    shape = array.shape
    if instrument is None and len(shape) > 1 and shape[-1] == shape[-2]:
        if array.dtype.kind == "c":
            raise InputError("The NtD matrices are complex. Give them in the real Fourier basis.")
        ntd = array[:] if len(shape) > 2 else array[:][None]
        solid = ntd.ndim == 3 and ntd.size and is_of_a_ball(ntd[0])
        return BallData(ntd=ntd) if solid else NtdData(ntd=ntd)
    frames = PlainFrames(array if len(shape) > 1 else np.atleast_2d(np.asarray(array)))
    return frames.on(load_instrument(instrument)) if instrument else frames.fitted(None)


def measurement(
    source: Source,
    reference: Reference = None,
    instrument: Instrument | PathLike | None = None,
    *,
    frequencies: Sequence[Frequency] | None = None,
    **choices: Any,
) -> Measurement:
    """Files, an array or a measurement, with the options of `read`."""
    if is_files(source):
        return read(
            source, reference=reference, instrument=instrument, frequencies=frequencies, **choices
        )
    if isinstance(source, Iterator):
        raise InputError("Frames that arrive one by one are for `calderon.live`. Use that.")
    hertz = listed(frequencies)
    if not isinstance(data := getattr(source, "data", source), Measurement):
        array = source if isinstance(source, LazyArray) else np.asarray(source)
        if len(array.shape) == 3 and array.shape[1] == len(hertz):
            array = array[:].reshape(-1, array.shape[2])
        data = _from_array(array, instrument)
    elif instrument is not None:
        raise InputError("A measurement knows its instrument. Name it when reading the file.")
    return with_choices(in_turn(data, hertz), reference, frequencies=hertz, **choices)

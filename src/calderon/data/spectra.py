"""Measurements at several frequencies: making them, picking one, and the difference of two."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from calderon.data.hertz import Frequency, in_words, listed
from calderon.data.lazy import mapped, mean_frame, spaced, stacked
from calderon.data.measurement import ElectrodeData, Measurement, Spectrum
from calderon.data.readers.recording import with_frames
from calderon.runtime.errors import InputError

EACH = "each", "all"
"""What asks for every frequency in turn."""
_SAMPLED = 16
NO_FREQUENCIES = "NtD matrices have no frequencies of the current. Leave them out."


def swept(frequencies: Sequence[float], at: Callable[[int], ElectrodeData]) -> ElectrodeData:
    """A measurement at its first frequency. `at` gives it at each place among them, when asked."""
    if len(frequencies) == 1:
        return replace(at(0), frequency=float(frequencies[0]) if frequencies[0] > 0 else None)
    spectrum = Spectrum(np.array(listed(frequencies)), cache(at))
    first = float(frequencies[0])
    return replace(spectrum.at(0), frequency=first, spectrum=spectrum).noting(
        f"Only the first of {len(frequencies)} frequencies, {in_words(first)}, is used. "
        "Name another frequency, or each."
    )


def at_each(data: Measurement, change: Callable[[Any], Any]) -> Measurement:
    """The data with a `change` made at each of its frequencies."""
    if not isinstance(data, ElectrodeData) or data.spectrum is None:
        return change(data)
    frequencies = data.spectrum.frequencies
    at = cache(lambda place: change(data.at(frequencies[place])))
    return replace(change(data), spectrum=Spectrum(frequencies, at))


def like(other: Measurement, data: Measurement) -> Measurement:
    """Another measurement at the data's frequency, if it has several."""
    if isinstance(other, ElectrodeData) and isinstance(data, ElectrodeData):
        return other.at(data.frequency) if other.spectrum and data.frequency else other
    return other


def _weights(frames: np.ndarray, against: np.ndarray) -> np.ndarray:
    """The multiple of other frames that each is. A median is not swayed by contacts or faults."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.ma.masked_invalid((frames / against).real)
    weights = np.ma.median(ratios, axis=-1, keepdims=True).filled(0)
    return np.where(weights, weights, np.nan)


def weighted_difference(
    data: ElectrodeData, other: ElectrodeData, usual: np.ndarray | None = None
) -> ElectrodeData:
    """Frames that differ from their reference by V/α - W, for voltages W at another frequency.

    The weight α takes out the background's change, and with it most of what a wrong shape or a
    misplaced electrode does. A reference at both frequencies has the instrument's own such
    difference, which is subtracted.

    Args:
        usual: The result's reference; by default the mean of some frames of W.

    References:
        Seo, Lee, Kim, Zribi and Woo (2008), Frequency-difference electrical impedance tomography.
    """
    assert data.frequency and other.frequency
    usual = mean_frame(spaced(other.phasors, _SAMPLED)) if usual is None else usual

    def difference(pairs: np.ndarray) -> np.ndarray:
        levelled = pairs / _weights(pairs, usual)
        return levelled[:, 0] - levelled[:, 1]

    notes = [
        f"The images show how {in_words(data.frequency)} differs from "
        f"{in_words(other.frequency)}, beyond what the background does."
    ]
    start = usual
    if data.reference_phasor is not None and other.reference_phasor is not None:
        start = usual - difference(np.array([[data.reference_phasor, other.reference_phasor]]))[0]
        notes.append("How the reference differs between them was subtracted.")
    frames = mapped(stacked([data.phasors, other.phasors]), lambda pairs: start + difference(pairs))
    truth, before = data.conductivity, other.conductivity
    if truth is not None and before is not None:
        truth = mapped(stacked([truth, before]), lambda pairs: pairs[:, 0] / pairs[:, 1])
    data = with_frames(data, frames, reference_frequency=other.frequency, conductivity=truth)
    return data.against(usual).noting(*notes)


def tuned(
    data: Measurement, frequency: Frequency | None, reference_frequency: Frequency | None
) -> Measurement:
    """The data at one frequency, or its weighted difference from another; see `read`."""
    if frequency is None and reference_frequency is None:
        return data
    if not isinstance(data, ElectrodeData):
        raise InputError(NO_FREQUENCIES)
    if str(frequency).lower() in EACH:
        raise InputError("Only reconstruct and stream image each frequency. Name one.")
    if reference_frequency is None:
        return data if frequency is None else data.at(frequency)
    other = data.at(reference_frequency)
    if frequency is None:
        frequency = data.frequencies[np.abs(np.log(data.frequencies / other.frequency)).argmax()]
    if (data := data.at(frequency)).frequency == other.frequency:
        raise InputError("A frequency does not differ from itself. Name two different ones.")
    return weighted_difference(data, other)


def as_tuned(other: Any, data: Measurement) -> Any:
    """Another measurement at the data's frequency, and against its reference frequency."""
    if not (isinstance(data, ElectrodeData) and getattr(other, "spectrum", None)):
        return other
    if data.reference_frequency is None:
        return like(other, data)
    pair = other.at(data.frequency), other.at(data.reference_frequency)
    return weighted_difference(*pair, data.reference_phasor)

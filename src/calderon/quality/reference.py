"""Choosing the reference frame of a recording that names none."""

from collections.abc import Callable

import numpy as np

from calderon.data.lazy import blocks, spaced
from calderon.data.measurement import ElectrodeData
from calderon.quality import thresholds
from calderon.quality.chest import Roundness, is_chest
from calderon.quality.likeness import Template, upper_median
from calderon.quality.values import LEAST_VALUES, TooFewValuesError
from calderon.runtime.progress import Progress, silent

_MOST_FRAMES = 64  # That a typical frame or a mean is made of.
_ADVICE = "Name another, or ask for absolute images."


def _median(frames: np.ndarray) -> np.ndarray:
    """Of each value that at least half of the frames have; NaN for the others."""
    if np.iscomplexobj(frames):
        return _median(frames.real) + 1j * _median(frames.imag)
    middle = (upper_median(frames.T) - upper_median(-frames.T))[:, 0] / 2
    return np.where(np.isfinite(frames).mean(0) >= 0.5, middle, np.nan)


def _rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(values).mean(-1))


def _is_still(roundness: Roundness, departures: np.ndarray) -> bool:
    """Whether frames differ by noise alone, or by a trifle beside what they share."""
    changes = departures - departures[0]
    body, noise = roundness.split(changes[_rms(changes).argmax()])
    return body <= max(noise, thresholds.LEAST_MOVEMENT * roundness.split(departures[0])[0])


def _moves_away(emptiest: np.ndarray, others: np.ndarray, median: np.ndarray) -> bool:
    """Whether something that the emptiest frame's departure holds is gone in other frames.

    What is gone from the median frame is the whole of their difference. What is gone from the
    frame that differs most is half of it, and the rest is that frame's own.
    """
    farthest = others[_rms(others - emptiest).argmax()]
    for other, share, least in (median, 1, 0.4), (farthest, 0.5, 1):
        gone = emptiest - other
        if _rms(gone) > least * _rms(emptiest) and gone @ emptiest > 0.6 * share * (gone @ gone):
            return True
    return False


def _scores(
    data: ElectrodeData,
    typical: np.ndarray,
    score: Callable[[np.ndarray], np.ndarray],
    progress: Progress,
) -> np.ndarray:
    """Of each frame; infinite if it lacks values, since it would take them from all the others."""
    scores, lacking = [], []
    for block in blocks(data.voltages):
        block = np.where(block.any(1, keepdims=True), block, np.nan)
        lacking.append(np.isnan(block).sum(1))
        scores.append(score(np.where(np.isnan(block), typical, block)))
        if len(block) < len(data):
            progress("choosing the reference", sum(map(len, scores)) / len(data))
    counts = np.concatenate(lacking)
    return np.where(counts == counts.min(), np.concatenate(scores), np.inf)


def _at_expiration(data: ElectrodeData, resistances: np.ndarray) -> tuple[np.ndarray, str]:
    """Several breaths even out the heartbeat and the electrodes' drift."""
    most = np.quantile(resistances[resistances < np.inf], thresholds.EXPIRATION)
    numbers = np.flatnonzero(resistances <= most)
    numbers = numbers[:: -(-len(numbers) // _MOST_FRAMES)]
    mean = np.mean([data.phasors[number : number + 1][0] for number in numbers], axis=0)
    return mean, f"the mean of {len(numbers)} of the most conductive frames, as at full expiration"


def with_own_reference(
    data: ElectrodeData, progress: Progress = silent, *, breathing: bool = False
) -> ElectrodeData:
    """Give a checked recording a reference from its own frames, and a note that says which.

    That is a chest at full expiration, or a tank's first empty frame. If a tank is never empty it
    is the median frame, or none at all where absolute images serve better.

    Args:
        breathing: Whether the body is known to be a chest.
    """
    template, sample = Template.of(data.instrument), spaced(data.phasors, _MOST_FRAMES)
    sample = sample[(np.abs(sample) > 0).any(1)]
    typical = _median(sample) if len(sample) else np.full(template.protocol.size, np.nan)
    if np.isfinite(typical[template.judged]).sum() < LEAST_VALUES:
        raise TooFewValuesError
    sample = np.where(np.isnan(sample), typical, sample)
    roundness = Roundness(template, typical.real)
    rows, flat = roundness.rows, roundness.solidity < thresholds.SOLID

    def resistances(frames: np.ndarray) -> np.ndarray:
        return frames[:, rows] @ np.sign(template.model[rows])

    def departures(frames: np.ndarray) -> np.ndarray:
        sizes = resistances(frames) / resistances(typical.real[None])
        return roundness.departures(frames, thresholds.CENTRE_WEIGHT * flat) / sizes[:, None]

    def chosen(reference: np.ndarray, choice: str) -> ElectrodeData:
        return data.against(reference).noting(f"The reference is {choice}. {_ADVICE}")

    sampled = departures(sample.real)
    if breathing or is_chest(data.instrument, sample.real[_rms(sampled).argmin()]):
        return chosen(*_at_expiration(data, _scores(data, typical.real, resistances, progress)))

    scores = _scores(data, typical.real, lambda frames: _rms(departures(frames)), progress)
    first = int(np.argmax(scores <= thresholds.AS_EMPTY * scores.min()))
    emptiest = data.phasors[first : first + 1][0]
    phasors = np.r_[[np.where(np.isnan(emptiest), typical, emptiest), typical], sample]
    phasors = phasors / resistances(phasors.real)[:, None] * resistances(typical.real[None])
    least, median = departures(phasors.real[:2])
    if _is_still(roundness, roundness.departures(phasors.real + phasors.imag, radial=1)):
        body, channels = roundness.split(roundness.departures(phasors.real[1:2], radial=flat)[0])
        if body > max(channels, thresholds.LEAST_ERROR):
            return data.noting("Nothing moves, so the images are absolute. Give a reference.")
        return chosen(emptiest, f"frame {first}, but nothing moves, and what stays does not show")
    if not _moves_away(least, sampled, median):
        return chosen(emptiest, f"frame {first}, the first that looks as empty as any")
    body, channels = roundness.split(least)
    if flat and channels < thresholds.CLEAN_CHANNELS * body:
        return data.noting("No frame is empty, so the images are absolute. Give a reference.")
    return chosen(typical, "the median frame, since no frame is empty")

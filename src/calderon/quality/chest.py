"""Telling a chest from a tank, by one frame."""

from collections.abc import Callable

import numpy as np

from calderon.forward.ring import UNSEEN_CONTACT, Ring
from calderon.geometry.instrument import Instrument
from calderon.quality import thresholds
from calderon.quality.changes import ChangeModel
from calderon.quality.likeness import Template, typical_size
from calderon.quality.values import is_redundant
from calderon.runtime.errors import InputError


def _without(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """What is left of each row by its least-squares fit with the columns."""
    return rows - rows @ np.linalg.pinv(columns, rtol=1e-6).T @ columns.T


def _of_a_solid(template: Template) -> np.ndarray:
    """Roughly a tall tank's frame: the potential of a source falls as one over the distance."""
    places = np.exp(1j * template.instrument.electrodes.centres)
    distances = np.abs(places - places[:, None]) + np.eye(len(places)) / len(places)
    return template.protocol.voltages(1 / distances)


def _falloff(values: np.ndarray, flat: np.ndarray) -> float:
    """The logarithm of the near values over the far ones, less that of the flat disk."""
    order = np.argsort(np.abs(flat))
    far, near = order[: len(order) // 2], order[-(len(order) // 6 + 1) :]
    ratios = [np.median(np.abs(values[p])) / np.median(np.abs(flat[p])) for p in (near, far)]
    return float(np.log((ratios[0] + 1e-300) / (ratios[1] + 1e-300)))


class Roundness:
    """Measures how frames depart from those of an empty round tank.

    However tall a round tank is, each value is a function of the flat disk's value. That function
    is fitted to a typical frame, and departures are measured in its units.

    Attributes:
        rows: The places in a frame of the values that are used.
        solidity: How much faster than the flat disk's the typical frame's values fall with
            distance: 0 for a flat tank, and about 1 for a tall tank or a chest.
    """

    def __init__(self, template: Template, typical: np.ndarray) -> None:
        self._template = template
        self._model = ChangeModel(template, np.where(np.isfinite(typical), template.model, np.nan))
        self.rows, flat = self._model.rows, self._model.baseline
        values, sizes = typical[self.rows], np.abs(flat) + 0.3 * typical_size(flat)
        trends = np.vander(np.log(sizes / sizes.mean()), 4) * flat[:, None]
        self._empty = values - sizes * _without(trends / sizes[:, None], values / sizes)
        self._scale = np.hypot(self._empty, 0.3 * typical_size(self._empty))
        self._trends = trends / self._scale[:, None]
        solid = _falloff(_of_a_solid(template)[self.rows], flat)
        self.solidity = _falloff(values, flat) / max(solid, thresholds.LEAST_FALLOFF)

    def departures(self, frames: np.ndarray, radial: float = 0) -> np.ndarray:
        """Whole frames' relative departures from any round tank.

        Args:
            radial: The weight of that round tank's departure from the flat one, which a tank's
                height makes, but also an object at its centre.
        """
        values = frames[:, self.rows] / self._scale
        lopsided = _without(self._trends, values)
        return lopsided + radial * (_without(self._trends[:, -1:], values) - lopsided)

    def split(self, departure: np.ndarray) -> tuple[float, float]:
        """The root mean square of the part that a body makes, and of that which channels make.

        The channels' errors are as large in the directions that a body can take as in the others.
        """
        residual = self._model.whole_residual
        overlaps = residual.directions.T @ residual.directions
        freedom = len(self.rows) - 2 * np.trace(overlaps) + np.square(overlaps).sum()  # tr P².
        units = self._scale / self._model.scale
        channels = np.square(residual(departure * units) / units).sum() / max(freedom, 1)
        return float(np.sqrt(max(np.mean(departure**2) - channels, 0))), float(np.sqrt(channels))

    def exceeds(self, departure: np.ndarray, least: float) -> bool:
        """Whether the body's part of a departure is above `least`. The whole is quicker to test."""
        return bool(np.mean(departure**2) > least**2 and self.split(departure)[0] > least)

    def is_oval(self, departure: np.ndarray) -> bool:
        """Whether a departure is largely an ellipse's, and no gains of channels could make it.

        Mapped to the disk, an ellipse moves the electrode at the angle θ by about ε sin 2θ.
        """
        protocol, electrodes = self._template.protocol, self._template.instrument.electrodes
        ring, twice = Ring(electrodes, protocol, UNSEEN_CONTACT), 2 * electrodes.centres
        moved = np.array([np.cos(twice), np.sin(twice)]) @ ring.position_effects * ring.norms
        departure = departure.clip(-1, 1)
        rest = _without((moved[:, self.rows] / self._scale).T, departure)
        meters = protocol.distinct_meters[1][self.rows, None] == np.arange(len(electrodes.centres))
        gains = np.c_[self._template.injections[self.rows], meters] * self._empty[:, None]
        beyond_gains = _without(np.c_[self._trends, gains / self._scale[:, None]], departure)
        return bool(
            rest.var() < (1 - thresholds.OVAL) * departure.var()
            and beyond_gains.std() > thresholds.ROUND / 2
        )


def _roundness(instrument: Instrument, frame: np.ndarray) -> Roundness | None:
    """None for too few values or electrodes, or a protocol too slow to follow a breath."""
    template = Template.of(instrument)
    known = np.isfinite(frame[template.judged]).sum()
    if is_redundant(instrument.protocol) or known < 2 * thresholds.FEWEST_VALUES:
        return None
    is_belt = len(template.impedance) >= thresholds.SMALLEST_BELT
    return Roundness(template, frame) if is_belt else None


def is_chest(instrument: Instrument, frame: np.ndarray) -> bool:
    """Whether a frame is far from round, and solid or oval too.

    Uneven gains make a tank's frame rough, and objects make it lopsided, but neither makes it
    solid or oval.
    """
    roundness = _roundness(instrument, frame)
    if roundness is None:
        return False
    departure = roundness.departures(frame[None])[0]
    return roundness.exceeds(departure, thresholds.ROUND) and (
        abs(roundness.solidity) > thresholds.SOLID or roundness.is_oval(departure)
    )


def check_absolute(
    instrument: Instrument, frame: np.ndarray, is_flat_tank: Callable[[], bool]
) -> list[str]:
    """Refuse a frame whose absolute image would show the body's shape rather than its inside.

    Args:
        is_flat_tank: Asked before refusing, since a large object bends the values as a shape does.

    Returns:
        A note if the frame may be a tall tank's.
    """
    roundness = _roundness(instrument, frame)
    if roundness is None or instrument.body or not instrument.protocol.paired:
        return []
    departure, tall = roundness.departures(frame[None])[0], roundness.solidity > thresholds.TALL
    misshapen = roundness.exceeds(departure, thresholds.MISSHAPEN)
    if misshapen and (tall or roundness.is_oval(departure)) and not is_flat_tank():
        raise InputError(
            "The voltages are those of a chest, or of another body that is not flat and round, so "
            "an absolute image would be wrong. Give a reference, or describe the body in an "
            "instrument file. If it is a flat round tank after all, pass --as-stated."
        )
    return [
        "The voltages fall off as in a tall tank, which a conductor at the centre of a flat one "
        "mimics. Give a reference to be sure of the centre."
    ] * tall

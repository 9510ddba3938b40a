"""Bodies in a vessel, measured as a real device would, and encoded as a user's frames are."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

from calderon.data.measurement import ElectrodeData
from calderon.geometry.canvas import Canvas
from calderon.geometry.instrument import Instrument
from calderon.inverse.calibration import Calibrated
from calderon.inverse.classical.problem import Problem
from calderon.inverse.grid import Grid
from calderon.inverse.learned.lattice.encoder import (
    Encoded,
    LatticeEncoder,
    Nodes,
    Sensitivity,
    View,
    problem_of,
)
from calderon.inverse.learned.parts import SIZES
from calderon.learning.lattice.vessels import Vessel, stated_impedance
from calderon.learning.setups import live_values
from calderon.priors.objects import blobs
from calderon.quality.values import trusted_values
from calderon.runtime.chance import log_uniform, log_uniforms
from calderon.runtime.errors import InputError

_FAINTEST = 0.08  # Of a body's greatest log contrast. Less than that counts as water.
_ABSOLUTE_SHARE, _STEADY_SHARE, _EMPTY_SHARE = 0.12, 0.6, 0.015
_LOG_SIZES = np.log(SIZES)


@dataclass(frozen=True, eq=False)
class Truth:
    """Bodies at the nodes, in a byte for each of three fields: shape (bodies, 3, nodes)."""

    packed: np.ndarray

    @classmethod
    def of(cls, logs: np.ndarray, axes: tuple[np.ndarray, ...], nodes: Nodes) -> "Truth":
        """Of flat images of log γ, whose water is 0."""
        packed = []
        for image in logs:
            sizes = np.abs(image)
            faintest = max(_FAINTEST * min(sizes.max(), 1), SIZES[0])
            shares = (np.log(sizes.clip(*SIZES)) - float(_LOG_SIZES[0])) / float(np.ptp(_LOG_SIZES))
            fields = np.stack([image < -faintest, image > faintest, shares * (sizes > faintest)])
            low, high, sizes = nodes.from_pixels(fields, axes)
            packed.append(np.rint(255 * np.array([low, high, sizes / (low + high + 1e-6)])))
        return cls(np.array(packed, np.uint8))

    def __getitem__(self, bodies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How much of each node is resistive and conductive, and its log |log contrast| there."""
        fields = self.packed[bodies] / np.float32(255)
        return fields[:, :2], float(_LOG_SIZES[0]) + float(np.ptp(_LOG_SIZES)) * fields[:, 2]


@dataclass(frozen=True, kw_only=True, eq=False)
class Recording:
    """All the bodies of a vessel, as one device measured them.

    Attributes:
        water: The log of each frame's water over its `level`.
    """

    view: View
    encoded: Encoded
    truth: Truth
    water: np.ndarray


def _measured(
    rng: np.random.Generator,
    instrument: Instrument,
    impedances: np.ndarray,
    absolute: bool,
    living: bool,
) -> tuple[ElectrodeData, np.ndarray, np.ndarray]:
    """What to calibrate on, the log of each frame's water, and the frames with their errors.

    The first matrix is the reference's.
    """
    protocol, count = instrument.protocol, len(impedances)
    spread = log_uniform(rng, 0.001, 0.01 if absolute else 0.03)
    gains = [
        rng.lognormal(0, spread, len(patterns))[which]
        for patterns, which in (protocol.distinct_meters, protocol.distinct_currents)
    ]
    drift = log_uniforms(rng, 0.003, 0.1, count) * rng.standard_normal(count)
    drift *= (rng.random(count) > _STEADY_SHARE) * (np.arange(count) > 0) * (not living)
    volts = protocol.voltages(impedances) * gains[0] * gains[1] * np.exp(-drift)[:, None]
    live = live_values(rng, protocol, whole_share=0.88)
    typical = np.square(volts[0] / protocol.norms)[trusted_values(protocol, live)].mean() ** 0.5
    sizes = np.where(rng.random((count, 1)) < 0.3, np.abs(volts), typical * protocol.norms)
    levels = log_uniforms(rng, 1e-4, 1e-2, count)
    levels[0] = log_uniform(rng, 1e-5, 5e-4)
    volts += levels[:, None] * sizes * rng.standard_normal(volts.shape)
    if living and rng.random() < 0.6:  # A monitor gives magnitudes, which get the model's signs.
        volts = np.copysign(volts, protocol.voltages(stated_impedance(instrument)))
    volts[:, ~live] = np.nan
    # Without a reference, the empty body stands in for the frame that the instrument is fitted to.
    first = {"voltages": volts[:1], "reference": None if absolute else volts[0]}
    return ElectrodeData(instrument=instrument, **first), drift[1:], volts[1:]


def _disturbed(
    rng: np.random.Generator, problem: Problem, values: np.ndarray, roughness: float
) -> np.ndarray:
    """Levelled values with what changes between frames, and what no mesh gets right."""
    errors, count = problem.errors, len(values)
    signal = np.nan_to_num(values - errors.expansion @ errors.homogeneous)
    strength = roughness * np.sqrt(np.square(signal * errors.weights).mean(1, keepdims=True))
    for directions in errors.expansion, *(nuisance.directions for nuisance in errors.nuisances):
        draws = rng.standard_normal((count, directions.shape[1])) @ directions.T
        draws /= np.sqrt(np.square(draws * errors.weights).mean()) + 1e-300
        values = values + strength * log_uniforms(rng, 0.002, 0.04, count)[:, None] * draws
    return values + signal * rng.normal(0.03, 0.05, (count, 1))


def _recording(
    rng: np.random.Generator,
    vessel: Vessel,
    instrument: Instrument,
    impedances: np.ndarray,
    truth: Truth,
) -> Recording:
    absolute = not vessel.living and rng.random() < _ABSOLUTE_SHARE
    impedances = impedances / (instrument.height or 1)
    data, drift, frames = _measured(rng, instrument, impedances, absolute, vessel.living)
    problem = problem_of(Calibrated(data))
    levelled = problem.levelled(frames)
    values = _disturbed(rng, problem, levelled.values, 5 if vessel.living else 1)
    whitening = problem.whitening(np.isfinite(values).all(0))
    seen = Sensitivity(problem, Nodes.of(instrument), absolute=absolute, touches=vessel.touches)
    encode = LatticeEncoder(seen, whitening)
    (departures,), (reciprocal,) = whitening.departures(values)
    encoded = encode(departures, reciprocal, levelled.levels)
    water = drift - absolute * np.log(encoded.level)
    return Recording(view=encode.view, encoded=encoded, truth=truth, water=water.astype(np.float32))


def recordings_of(rng: np.random.Generator, vessel: Vessel, images: np.ndarray) -> list[Recording]:
    """One for each of the vessel's instruments, but for those that calderon would refuse."""
    first = vessel.instruments[0]
    grid = Grid(max(images.shape[1:]), first, first.dimension)
    inside = grid.inside.ravel()
    images = np.where(inside, images.reshape(len(images), -1), 1)
    if not (np.isrealobj(images) and ((images > 0) & (images < np.inf)).all()):
        raise InputError("Some bodies are not positive and finite all over. Give conductivities.")
    logs = np.log(images, dtype=np.float32)
    logs -= np.median(logs[:, np.flatnonzero(inside)[:: 1 + inside.sum() // 500]], 1, keepdims=True)
    logs = logs[:, _nearest_inside(grid.inside)] * (rng.random((len(logs), 1)) > _EMPTY_SHARE)
    truth, logs = Truth.of(logs, grid.axes, Nodes.of(first)), np.r_[0 * logs[:1], logs]
    if vessel.living:
        organs = np.log(blobs(rng, Canvas(axes=grid.axes, inside=grid.inside))).ravel()
        logs += organs / np.abs(organs).max() * rng.uniform(0.5, 1.5)
    impedances, recordings = vessel.impedances(rng, logs, grid.axes), []
    for instrument in vessel.instruments:
        with suppress(InputError):
            recordings.append(_recording(rng, vessel, instrument, impedances, truth))
    return recordings


def _nearest_inside(inside: np.ndarray) -> np.ndarray:
    """For each pixel, the flat index of the nearest one in the body."""
    nearest = distance_transform_edt(~inside, return_distances=False, return_indices=True)
    return np.ravel_multi_index(tuple(nearest), inside.shape).ravel()

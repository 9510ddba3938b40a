"""From any subset of a tank's values to the input of a `RingOperator`.

Whatever the protocol, the network is given the logarithm of how each transfer has changed. In it
objects nearly add, even strong ones at the wall, and a drift of the water is a constant.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.linalg import orth

from calderon.forward.transfers import distant_pairs
from calderon.geometry.ring_grid import ring_order
from calderon.inverse.learned.tank.calibration import USUAL_MISMATCH, TankCalibration, error_scales
from calderon.inverse.linear.wiener import Encoding, Wiener
from calderon.quality.values import LEAST_VALUES, TooFewValuesError, is_redundant, trusted_values

COUNTS = 8, 32
"""The fewest and the most electrodes."""
STATIONS = 32
"""Evenly spaced places round the ring, at which the network is given the data."""
CHANNELS = 4 * (STATIONS - 1) + 16
"""The input at each station: four values for each other station, and some of its own."""
ABSOLUTE_CHANNEL = 4 * (STATIONS - 1) + 5
"""The one that is 1 for a frame without a reference, and otherwise 0."""

_SLACK = 0.003  # Of a body's signal: what lies beyond the linearised prior, on draws of `tank`.
_WIDE_SLACK, _RIDGE = 0.1, 0.003  # Of the plain estimate, which is to follow the data closely.
_ROUNDING = 5e-6  # Less noise than this is single precision's, whose pattern says nothing.
_MODEL_ERROR = 0.005  # Share of the signal that is not trusted, however quiet the device.
_LEAST_DEVIATION = 1e-5  # Of the noise, which is divided by.
_KNEE = 0.2  # Below this ratio the logarithm turns linear, since a transfer may change its sign.
_LEAST_RATIO = 1e-3  # Of a frame's median transfer to the empty tank's.
_MOST_DRIFT = 7.0  # Of the water's log conductivity.
_LEADING = 4  # Directions that a correction fits, for each electrode. Later ones are too faint.
_SPARE = 0.12  # The share of the values that is kept to measure the noise by.


@cache
def _prior_root(count: int) -> np.ndarray:
    """The square root of the covariance of x, for white noise that fades towards the wall.

    A transfer's sensitivity is the product of the fields of its two pairs.
    """
    radii = (np.arange(16) + 0.5) / 16
    rays = np.exp(2j * np.pi * (np.arange(4 * count) + 0.5) / (4 * count))
    points = np.outer(rays, radii).ravel()
    sources = (1 + 0.2 * np.pi / count) * np.exp(2j * np.pi * np.arange(count) / count)
    fields = 1 / (points - sources[:, None])
    fields, (first, second) = fields - np.roll(fields, -1, 0), distant_pairs(count)
    radii, slopes = np.abs(points), (fields[first] * fields[second].conj()).real
    slopes *= np.sqrt(radii * (1.05 - radii)) / (slopes @ radii)[:, None]
    variances, directions = np.linalg.eigh(slopes @ slopes.T)
    return directions * np.sqrt(variances / variances.mean() + _SLACK**2) @ directions.T


@cache
def _stations(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Interpolation (stations, pairs) at evenly spaced stations, and their places in pairs."""
    places = (np.arange(STATIONS) + 0.5) * count / STATIONS - 0.5
    apart = (places[:, None] - np.arange(count) + count / 2) % count - count / 2
    return np.maximum(1 - np.abs(apart), 0).astype(np.float32), places


def _soft_log(ratios: np.ndarray) -> np.ndarray:
    """Like the logarithm from `_KNEE` on, with its value and its slope at 1."""
    return (np.arcsinh(ratios / _KNEE) - float(np.arcsinh(1 / _KNEE))) * float(np.hypot(1, _KNEE))


def _level(ratios: np.ndarray) -> np.ndarray:
    return np.maximum(np.median(ratios, axis=1, keepdims=True), _LEAST_RATIO)


def _span(directions: np.ndarray) -> np.ndarray:
    """Orthonormal columns for those given, however short."""
    return orth(directions / np.maximum(np.linalg.norm(directions, axis=0), 1e-9), 0.02)


@dataclass(frozen=True, kw_only=True, eq=False)
class TankEncoding(Encoding):
    """With `rise`: the logarithm of how the transfers rose together, which `signal` leaves out."""

    rise: np.ndarray


class TankEncoder:
    """Encodes the `changes` of a `TankCalibration`.

    Args:
        live: Which values to use.

    Attributes:
        size: How many independent values a frame has.
        leading: How many directions `project` gives.
    """

    def __init__(self, tank: TankCalibration, live: np.ndarray) -> None:
        protocol, self._count = tank.ring.protocol, tank.ring.electrodes.count
        if protocol.paired and not is_redundant(protocol):
            live = trusted_values(protocol, live)  # The others say only what the contacts are.
        if live.sum() < LEAST_VALUES:
            raise TooFewValuesError
        self.tank, self._live, self.tolerance = tank, live, tank.tolerance
        empty = np.where(np.isfinite(tank.unchanged), tank.unchanged, 0)
        weights = 1 / error_scales(empty, trusted_values(protocol, live))[live]
        self._weights, self._empty = weights.astype(np.float32), empty[live] * weights
        slopes = tank.slopes[live] * weights[:, None]
        nuisances = _span(self._nuisance_directions(slopes) * weights[:, None])
        slopes -= nuisances @ (nuisances.T @ slopes)
        self.size = len(slopes) - nuisances.shape[1] - 1
        if self.size < LEAST_VALUES:
            raise TooFewValuesError

        root, gram, unit = _prior_root(self._count), slopes.T @ slopes, np.eye(slopes.shape[1])
        wide = np.linalg.inv(root @ root + _WIDE_SLACK**2 * unit)
        plain = np.linalg.solve(gram + _RIDGE**2 * wide, slopes.T).T

        # The water's drift moves every transfer alike. It is set aside, and estimated last.
        drift = slopes.sum(1)
        with_drift = (drift @ slopes) / (drift @ drift)
        gram -= np.outer(with_drift, with_drift) * (drift @ drift)
        squares, right = np.linalg.eigh(root @ gram @ root)
        kept = min(int((1 - _SPARE) * self.size), int((squares > 1e-9 * squares[-1]).sum()))
        strengths, right = np.sqrt(squares[::-1][:kept]), right[:, ::-1][:, :kept]
        left = (slopes - np.outer(drift, with_drift)) @ (root @ right / strengths)

        self.leading = min(_LEADING * self._count, kept)
        self._wiener, self._large = Wiener(strengths), np.abs(self._empty) > 0.5**0.5
        self._typical = float(np.sqrt(np.square(strengths).sum() / self.size))
        self._nuisances, self._slopes, self._plain, self._left, self._drift = (
            np.ascontiguousarray(array, np.float32)
            for array in (nuisances, slopes, plain, left, drift)
        )
        self._right, self._to_transfers, self._with_drift = (
            np.ascontiguousarray(array, np.float32)
            for array in (right.T, right.T @ root, with_drift)
        )
        self._visibility = np.square(self._right)
        self._fixed = self._fixed_input(np.log(tank.gains[live]))

    def _nuisance_directions(self, slopes: np.ndarray) -> np.ndarray:
        """Columns in which the live values move for reasons other than the body."""
        tank, ring, live = self.tank, self.tank.ring, self._live
        columns = [(ring.contact_effects * tank.gains).T[live]]
        if tank.leak is not None:
            common = np.c_[ring.protocol.currents, np.abs(ring.protocol.currents).max(1)]
            columns.append((common * (tank.leak / ring.norms)[:, None])[live])
        if tank.absolute:
            # Of the unknown gains, those that no body could imitate. The network learns the rest.
            channels = ring.protocol.distinct_meters[1], ring.protocol.distinct_currents[1]
            own = [np.eye(n.max() + 1)[n[live]] for n in channels if n.max() < self._count]
            if own:
                gains = _span(np.hstack(own) * self._empty[:, None])
                bodies = np.c_[slopes, np.hstack(columns) * self._weights[:, None]]
                normal = bodies.T @ bodies
                normal += 1e-9 * normal.diagonal().mean() * np.eye(len(normal))
                beyond = gains - bodies @ np.linalg.solve(normal, bodies.T @ gains)
                shares, mixtures = np.linalg.eigh(beyond.T @ beyond)
                columns.append(gains @ mixtures[:, shares > 0.7] / self._weights[:, None])
        return np.hstack(columns)

    def _on_stations(self, transfers: np.ndarray) -> np.ndarray:
        """(frames, transfers) → (frames, stations, how many stations further on)."""
        first, second = distant_pairs(self._count)
        table = np.zeros((len(transfers), self._count, self._count), np.float32)
        table[:, first, second] = table[:, second, first] = transfers
        if self._count != STATIONS:
            between = _stations(self._count)[0]
            table = between @ table @ between.T
        each = np.arange(STATIONS)[:, None]
        return table[:, each, (each + np.arange(1, STATIONS)) % STATIONS]

    def _fixed_input(self, log_gains: np.ndarray) -> np.ndarray:
        """What the network is told of the instrument and the reference, at each station."""
        tank, (between, places) = self.tank, _stations(self._count)
        falloff = np.log(tank.falloff / tank.falloff.max())
        uneven = (self._slopes.sum(1) * log_gains) @ self._plain
        pitches = np.diff(ring_order(tank.ring.electrodes)[1]) * self._count / (2 * np.pi)
        numbers = (
            np.log(self._count / STATIONS) * 2,
            tank.ring.electrodes.widths.sum() / np.pi - 1,
            float(tank.absolute),
            tank.tallness,
            0 if tank.absolute else np.log(tank.mismatch + 0.003) / 2 + 2,
            0 if tank.absolute else np.log(log_gains.std() + 0.003) / 2 + 2,
            np.log(self.size / len(falloff)) / 2,
        )
        return np.c_[
            self._on_stations((np.arcsinh(5 * uneven) / 2 + falloff)[None])[0],
            np.cos(2 * np.pi * places),
            np.sin(2 * np.pi * places),
            3 * between @ np.log(pitches),
            np.tile(numbers, (STATIONS, 1)),
        ].astype(np.float32)

    def _plain_ratios(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The plain estimate of 1 + x from weighted values, and what it leaves of them."""
        # The drift is taken off first, since the estimate shrinks what the values do not show.
        rough = (values @ self._drift / (self._drift @ self._drift))[:, None].clip(-0.9, 3)
        values = values - rough * self._drift
        plain = values @ self._plain
        return 1 + rough + plain, values - plain @ self._slopes.T

    def _logarithms(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weighted values as if they were linear in log(1 + x).

        Returns:
            Those without the drift; the median of 1 + x; and the log drift beyond that median.
        """
        ratios, rest = self._plain_ratios(values)
        level = _level(ratios)
        # Where a value has grown manyfold, so has its error.
        rest /= np.maximum(level, np.abs(values) - 1)
        logs = _soft_log(ratios / level) @ self._slopes.T + rest
        along = logs @ self._drift / (self._drift @ self._drift)
        return logs - np.outer(along, self._drift), level[:, 0], along

    def _values(self, ratios: np.ndarray) -> np.ndarray:
        return (ratios - 1).astype(np.float32) @ self._slopes.T

    def __call__(self, changes: np.ndarray) -> TankEncoding:
        values = changes[:, self._live].astype(np.float32) * self._weights
        signal, level, along = self._logarithms(
            values - values @ self._nuisances @ self._nuisances.T
        )
        inside = signal @ self._left
        squares = np.square(signal - inside @ self._left.T)
        noise = np.sqrt(squares.sum(1) / (self.size - inside.shape[1]))
        amplitude = self._wiener.amplitude(inside, np.maximum(noise, _LEAST_DEVIATION))
        deviation = np.hypot(noise, _MODEL_ERROR * self._typical * amplitude)
        deviation = np.maximum(deviation, _LEAST_DEVIATION)
        estimate, shares, amplitude, _ = self._wiener(inside, deviation)
        transfers = estimate @ self._to_transfers
        # An insulator over many electrodes leaves the water's level all but unknown.
        drift = np.log(level) + (along - amplitude * (transfers @ self._with_drift)).clip(-1, 1)
        drift = drift.clip(-_MOST_DRIFT, _MOST_DRIFT)

        rounding = _ROUNDING**2 * np.square(self._drift).sum()
        known = -drift * (not self.tank.absolute)
        numbers = (
            np.arcsinh(known / 0.01) / 3,
            np.arcsinh(known / amplitude),
            np.log(noise / deviation + 0.01) / 2,
            (squares @ self._large + rounding) / (squares.sum(1) + 2 * rounding) * 3 - 1.5,
            np.log(amplitude) / 2 + 1,
            np.log(deviation / amplitude) / 2 + 2,
        )
        white, seen = estimate @ self._right, shares @ self._visibility
        maps = 2 * np.arcsinh(white), np.arcsinh(transfers), seen - 0.5
        parts = (
            *map(self._on_stations, maps),
            self._fixed[None],
            np.array(numbers, np.float32).T[:, None],
        )
        shape = len(changes), STATIONS
        return TankEncoding(
            spectrum=np.empty((len(changes), 0)),
            context=np.concatenate([np.broadcast_to(p, (*shape, p.shape[2])) for p in parts], 2),
            amplitude=amplitude,
            background=np.exp(-drift),
            noise=noise / np.sqrt(np.square(self._drift).mean()),
            signal=signal,
            deviation=np.hypot(deviation, USUAL_MISMATCH * self.tank.absolute),
            encoder=self,
            rise=np.log(level) + along,
        )

    def simulated(self, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The signal and the rise of bodies whose transfers are `ratios` of the empty tank's.

        They go the way of the data, since most protocols give only an estimate of each transfer.
        """
        signal, level, along = self._logarithms(self._values(ratios))
        return signal, np.log(level) + along

    def residual(self, signal: np.ndarray, simulated: np.ndarray, /) -> np.ndarray:
        """What `simulated` signals leave unexplained."""
        # In a tall tank an object may be short, and then shows less than its section would.
        shown = np.vecdot(signal, simulated) / (np.vecdot(simulated, simulated) + 1e-30)
        return signal - simulated * shown.clip(np.exp(-1.5 * self.tank.tallness), 1)[:, None]

    def excess(self, rise: np.ndarray) -> np.ndarray:
        """A rise that is left unexplained, in the units of a signal."""
        return rise * np.linalg.norm(self._drift)

    def project(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Signals or residuals along the prior's leading directions, and the strength of each."""
        return vectors @ self._left[:, : self.leading], self._wiener.strengths[: self.leading]

    @cached_property
    def _projected_slopes(self) -> np.ndarray:
        rise = self._with_drift * np.linalg.norm(self._drift)
        return np.vstack([self.project(self._slopes.T)[0].T, rise])

    @cached_property
    def _resolution(self) -> np.ndarray:
        """How the plain estimate of each ratio moves with each true one."""
        seen = self._plain.T @ self._slopes
        return seen + np.outer(1 - seen.sum(1), self._with_drift)

    def slopes_at(self, ratios: np.ndarray) -> np.ndarray:
        """How signals, as `project` gives them, and last their rise, move with the `ratios`."""
        plain = self._plain_ratios(self._values(ratios))[0]
        steepness = np.hypot(1, _KNEE) / np.hypot(plain, _KNEE * _level(plain))
        return self._projected_slopes * steepness.astype(np.float32)[:, None] @ self._resolution

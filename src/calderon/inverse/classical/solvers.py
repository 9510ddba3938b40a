"""From whitened frames to log admittivity on the lattice: by one matrix, or by iteration."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from calderon.inverse.classical.evidence import Evidence, Signals
from calderon.inverse.classical.priors import Matern
from calderon.inverse.classical.problem import Problem
from calderon.inverse.classical.variation import System, Variation
from calderon.inverse.classical.whitening import Whitening
from calderon.runtime.progress import Progress, silent

MOST_STEPS = 20
_FIRST_ROUNDS = 4  # Of fitting the variances, before the first step.
_SMOOTH_STEPS = 3  # Under the smooth prior, before total variation takes over.
_BOLD_STEPS = 3  # The first steps of total variation, which may raise the cost a little.
_TV_WEIGHT = 1.5  # What total variation costs for each parameter that the data determines.
_KEEN = 5.0  # The least signal over noise, in variance, that a recording's matrix is made for.
_STRONGEST = 2.0**2, 0.2**2  # The prior's variance, of the log magnitude and of the phase.
_LONGEST = 3.0  # Of a step in the log conductivity.
_UNSETTLED = 0.04  # Of the residual: what a linearisation may get wrong, which damps early steps.
_SETTLED = 0.03  # Of the noise's variance: a step that bends less than this is the last.
_SLIGHT_BEND = 0.2  # Of the signal.
_SLIGHT_GAIN = 0.005  # Of the cost.


@dataclass(frozen=True, kw_only=True, eq=False)
class Objective:
    """What is solved, and under which prior.

    Attributes:
        variation: For total variation, which starts from the estimate under `prior`.
        regularisation: A factor on the weight of the penalty that the data suggests.
        progress: Told of each step. Their number is not known, so each counts for less.
    """

    problem: Problem
    prior: Matern
    variation: Variation | None = None
    regularisation: float = 1.0
    progress: Progress = silent

    def evidence(
        self, whitening: Whitening, departures: np.ndarray, noise: np.ndarray
    ) -> list[Evidence]:
        """For each part of frames that share their variances."""
        drifts = not self.problem.is_chest
        given = 1 if self.variation else self.regularisation * self.problem.smoothing
        signal = float(whitening.power(departures).sum(0).mean())
        return [
            Evidence(
                whitening,
                signal,
                float(variance.mean()),
                strongest=strongest,
                drifts=drifts,
                regularisation=given,
            )
            for variance, strongest in zip(noise, _STRONGEST, strict=False)
        ]

    def weight(self, freedom: float, variations: np.ndarray) -> float:
        """Of the total variation: at the greatest evidence it costs about 1 for each parameter."""
        size = float(variations.mean()) + 1e-12
        return self.regularisation * _TV_WEIGHT * max(freedom, 1) / size

    def floor(self, evidence: Evidence, residuals: np.ndarray) -> float:
        """The variance of model error, while `residuals` are left to explain."""
        unsettled = _UNSETTLED**2 * float(evidence.whitening.power(residuals).sum(0).mean())
        floor = max(self.problem.errors.model_error**2 * evidence.signal, unsettled)
        return floor * evidence.whitening.share


class Linearization:
    """A Jacobian (pairs, nodes), as the data sees it through a prior.

    An estimate has coefficients of the prior's modes, and last one of the background.
    """

    def __init__(self, objective: Objective, whitening: Whitening, jacobian: np.ndarray) -> None:
        self._prior, self._jacobian = objective.prior, jacobian
        self._pairs = whitening.pairs.astype(np.float32)

    @cached_property
    def _slopes(self) -> np.ndarray:
        return self._pairs @ np.c_[self._prior.modes(self._jacobian), self._jacobian.sum(1)]

    @cached_property
    def signals(self) -> Signals:
        slopes = self._slopes.astype(float)
        return Signals(slopes[:, :-1] @ slopes[:, :-1].T, slopes[:, -1])

    def change(self, fields: np.ndarray) -> np.ndarray:
        """Of the coordinates, for fields (..., nodes)."""
        return fields @ self._jacobian.T @ self._pairs.T

    def system(
        self, variation: Variation, evidence: Evidence, weight: float, threshold: float
    ) -> System:
        slopes = self._pairs @ variation.modes(self._jacobian)
        return System(slopes, evidence.errors, weight, threshold)

    def variances(self, evidence: Evidence) -> np.ndarray:
        """Of the coefficients, under the prior."""
        of_modes = np.full(self._slopes.shape[1] - 1, evidence.body)
        return np.r_[of_modes, evidence.drift].astype(np.float32)

    def coefficients(self, evidence: Evidence, weights: np.ndarray) -> np.ndarray:
        """The posterior mean for each row of `weights`, which are data times C⁻¹."""
        return weights.astype(np.float32) @ self._slopes * self.variances(evidence)

    def fields(self, coefficients: np.ndarray) -> np.ndarray:
        return self._prior.fields(coefficients[:, :-1]) + coefficients[:, -1:]

    def estimate(self, evidence: Evidence, data: np.ndarray) -> np.ndarray:
        """The posterior's mean field for each frame."""
        return self.fields(self.coefficients(evidence, data @ evidence.precision))

    def draw(self, evidence: Evidence) -> np.ndarray:
        """The data of some bodies from the prior, always the same ones."""
        slopes = self._slopes[:, :-1]
        bodies = np.random.default_rng(0).normal(0, evidence.body**0.5, (4, slopes.shape[1]))
        return bodies @ slopes.T

    def freedom(self, evidence: Evidence) -> float:
        """How many of the body's parameters the data determines."""
        return evidence.body * float(np.vdot(evidence.precision, self.signals.gram))

    def deviation(self, evidence: Evidence) -> np.ndarray:
        """The posterior's standard deviation at each node."""
        assert isinstance(self._prior, Matern)
        known = self.fields(self.coefficients(evidence, np.linalg.cholesky(evidence.precision).T))
        variance = evidence.body * self._prior.variance() + evidence.drift
        return np.sqrt(np.maximum(variance - np.square(known).sum(0), 1e-6 * variance))


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimate:
    """Of a batch of frames.

    Attributes:
        fields: Log magnitude and, with phase, the phase; shape (parts, frames, nodes).
        simulated: Their departures (parts, frames, size), if the solver came by them.
        evidence: Of the magnitude.
    """

    fields: np.ndarray
    evidence: Evidence
    simulated: np.ndarray | None = None


class LinearSolver:
    """The problem linearised at the homogeneous body, with the variances of some probe frames.

    All frames are then treated alike, so that their images can be compared. The probes of a
    `recording` may all be idle, so its matrix is kept keen enough for the frames between them.
    """

    def __init__(
        self,
        objective: Objective,
        whitening: Whitening,
        departures: np.ndarray,
        noise: np.ndarray,
        *,
        recording: bool,
    ) -> None:
        self._objective, self._probed = objective, whitening
        self._jacobian = objective.problem.at(np.zeros(len(objective.problem.lattice.volumes)))[1]()
        self._at = at = Linearization(objective, whitening, self._jacobian)
        self._evidence = objective.evidence(whitening, departures, noise)
        for evidence, part in zip(self._evidence, departures, strict=True):
            floor = objective.floor(evidence, departures)
            evidence.fit(
                at.signals, part, floor, _FIRST_ROUNDS, least=_KEEN * recording / whitening.share
            )
        if variation := objective.variation:
            examples = [departures[0], at.draw(self._evidence[0])][: 1 + recording]
            smooth = max(
                (at.estimate(self._evidence[0], data) for data in examples),
                key=lambda fields: variation(fields).mean(),
            )
            self._weight = objective.weight(at.freedom(self._evidence[0]), variation(smooth))
            self._steepness = variation.steepness(smooth)
        self._prepared = lru_cache(16)(self._prepare)

    def _prepare(self, whitening: Whitening) -> tuple[Linearization, list[Evidence], System | None]:
        at, variation = self._at, self._objective.variation
        if whitening is not self._probed:
            at = Linearization(self._objective, whitening, self._jacobian)
        evidence = [part.on(whitening, at.signals) for part in self._evidence]
        if variation is None:
            return at, evidence, None
        return at, evidence, at.system(variation, evidence[0], self._weight, self._steepness)

    def evidence(self, whitening: Whitening) -> Evidence:
        """The variances of the magnitude, for frames that have these values."""
        return self._prepared(whitening)[1][0]

    def __call__(self, whitening: Whitening, departures: np.ndarray) -> Estimate:
        at, evidence, system = self._prepared(whitening)
        fields = np.array(list(map(at.estimate, evidence, departures)))
        if system and self._objective.variation:
            fields[0], _ = self._objective.variation.minimise(system, departures[0], fields[0])
        return Estimate(fields=fields, evidence=evidence[0])


class Iteration:
    """Gauss-Newton steps with a line search, for one frame.

    Args:
        departures, noise: From `Whitening.departures`.
        start: The log conductivity of each cell to start from, which is also the prior's mean.
    """

    def __init__(
        self,
        objective: Objective,
        whitening: Whitening,
        departures: np.ndarray,
        noise: np.ndarray,
        start: np.ndarray | float = 0.0,
    ) -> None:
        self._objective, self._whitening = objective, whitening
        self._data, self._start = departures, start
        self._evidence = objective.evidence(whitening, departures, noise)
        self._move(np.zeros((len(departures), 1, objective.problem.lattice.size), np.float32))
        self._coefficients = np.zeros((len(departures), 1, 1), np.float32)
        self._steps = 0

    def _move(self, fields: np.ndarray) -> None:
        problem, self._fields = self._objective.problem, fields
        pairs, self._jacobian = problem.at(self._start + problem.on_cells(fields)[0])
        self._simulated = self._whitening.simulated(pairs[None])

    def _linearize(self) -> np.ndarray:
        """The data of the linearised problem."""
        self._at = Linearization(self._objective, self._whitening, self._jacobian())
        self._steps += 1
        self._objective.progress("imaging", 1 - 0.75**self._steps)
        return self._data - self._simulated + self._at.change(self._fields)

    def _squares(self, residuals: np.ndarray) -> float:
        pairs = zip(self._evidence, residuals[:, 0], strict=False)
        return sum(float(part @ evidence.error_precision @ part) for evidence, part in pairs)

    def _search(
        self, target: np.ndarray, penalty: Callable[[float], float], *, bold: bool = False
    ) -> tuple[float, bool]:
        """Go towards `target` as far as lowers the cost; how far, and whether that is the end.

        A `bold` step may raise the cost by a slight bend, which the next step mends.
        """
        fields, simulated, jacobian = self._fields, self._simulated, self._jacobian
        residual, step = self._data - simulated, target - fields
        before, slope = self._squares(residual) + penalty(0), self._at.change(step)
        share = min(1, _LONGEST / (float(np.abs(step).max()) + 1e-30))
        for _ in range(5):
            self._move(fields + np.float32(share) * step)
            bent = self._simulated - simulated - share * slope
            hoped = before - self._squares(residual - share * slope) - penalty(share)
            gain = before - self._squares(self._data - self._simulated) - penalty(share)
            if gain > 0.4 * max(hoped, 0):
                straight = share == 1 and self._squares(bent) < _SETTLED * slope.size
                return share, straight or gain < _SLIGHT_GAIN * before
            slight = _SLIGHT_BEND**2 * self._evidence[0].signal
            if bold and self._whitening.power(bent).sum() < slight:
                return share, False
            share /= 2.5
        self._fields, self._simulated, self._jacobian = fields, simulated, jacobian
        return 0, True

    def _smooth_step(self) -> bool:
        objective, data, old = self._objective, self._linearize(), self._coefficients
        self._smooth = at = self._at
        rounds, means = _FIRST_ROUNDS if self._steps == 1 else 2, []
        floor = objective.floor(self._evidence[0], self._data - self._simulated)
        for evidence, part in zip(self._evidence, data, strict=True):
            evidence.fit(at.signals, part, floor, rounds)
            means.append(at.coefficients(evidence, part @ evidence.precision))
        new = np.array(means)
        variances = np.array([[at.variances(evidence)] for evidence in self._evidence]) + 1e-30
        share, settled = self._search(
            at.fields(new[:, 0])[:, None],
            lambda t: ((old + t * (new - old)) ** 2 / variances).sum(),
        )
        self._coefficients = old + share * (new - old)
        lowered = floor - objective.floor(self._evidence[0], self._data - self._simulated)
        return settled and lowered < 0.3 * self._evidence[0].white

    def _sharpen(self, variation: Variation, steps: int) -> None:
        """Of the magnitude. The phase, which instruments measure less well, stays smooth."""
        evidence, *_ = self._evidence = self._evidence[:1]
        weight = self._objective.weight(self._at.freedom(evidence), variation(self._fields[0]))
        duals: np.ndarray | float = 0.0
        for step in range(steps):
            data, old, new = self._linearize()[0], self._fields[0], self._fields.copy()
            system = self._at.system(variation, evidence, weight, variation.steepness(old))
            new[0], duals = variation.minimise(system, data, old, duals)

            def penalty(t: float, old: np.ndarray = old, new: np.ndarray = new[0]) -> float:
                return 2 * weight * float(variation(old + t * (new - old))[0])

            if self._search(new, penalty, bold=step < _BOLD_STEPS)[1] and step:
                break

    def run(self, steps: int) -> Estimate:
        """At most so many steps; total variation takes a few smooth ones before them."""
        variation = self._objective.variation
        for _ in range(min(steps, _SMOOTH_STEPS) if variation else steps):
            if self._smooth_step():
                break
        if variation:
            self._sharpen(variation, steps)
        return Estimate(fields=self._fields, simulated=self._simulated, evidence=self._evidence[0])

    def deviation(self) -> np.ndarray:
        """The standard deviation of each node's log conductivity, at the last smooth step."""
        return self._smooth.deviation(self._evidence[0])

    def support(self, guess: np.ndarray) -> float:
        """The multiple of a guess at the cells' log conductivity that the data bears out.

        It is fitted as the prior's mean, so it is small if the guess has edges that the data lacks.
        """
        problem, data = self._objective.problem, self._linearize()[0, 0]
        step = 0.05 / (np.abs(guess).max() + 1e-6)
        logs = self._start + problem.on_cells(self._fields[:1]) + np.outer([step, -step], guess)
        ahead, behind = self._whitening.simulated(problem.simulate(np.exp(logs)))[0]
        slope = (ahead - behind) / (2 * step)
        weights = self._evidence[0].precision @ slope
        return float(np.clip(weights @ data / (weights @ slope + 1e-30), 0, 1))

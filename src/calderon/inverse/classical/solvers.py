"""From whitened frames to log admittivity on the lattice: by one matrix, or by iteration."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from calderon.inverse.classical.evidence import Evidence
from calderon.inverse.classical.priors import Prior
from calderon.inverse.classical.problem import Problem
from calderon.inverse.classical.variation import Factors, Variation
from calderon.inverse.classical.whitening import Whitening

MOST_STEPS = 20
_UNSETTLED = 0.04  # Of the residual: what a linearisation may get wrong, which damps early steps.
_SMOOTH_STEPS = 4  # Before total variation takes over.
_TV_WEIGHT = 0.5
_SETTLED = 0.1
_BEND, _VENTURES, _GAIN = 0.2, 4, 0.01


@dataclass(frozen=True, kw_only=True, eq=False)
class Method:
    """What is solved, and under which prior.

    Attributes:
        variation: For total variation, which starts from the estimate under `prior`.
        regularisation: A factor on the weight of the penalty that the data suggests.
    """

    problem: Problem
    prior: Prior
    variation: Variation | None
    regularisation: float

    def evidence(
        self, whitening: Whitening, departures: np.ndarray, noise: np.ndarray
    ) -> list[Evidence]:
        """For each part of frames that share their variances."""
        drifts, given = not self.problem.living, 1 if self.variation else self.regularisation
        return [
            Evidence(whitening, part, float(variance.mean()), drifts=drifts, regularisation=given)
            for part, variance in zip(departures, noise, strict=True)
        ]

    def floor(self, evidence: Evidence, residuals: np.ndarray) -> float:
        """The variance of model error, while `residuals` are left to explain."""
        unsettled = _UNSETTLED**2 * float(evidence.whitening.power(residuals).mean())
        return max(self.problem.errors.model_error**2 * evidence.signal, unsettled)


class Linearization:
    """A Jacobian (pairs, nodes), as the data sees it through a prior."""

    def __init__(self, method: Method, whitening: Whitening, jacobian: np.ndarray) -> None:
        self._prior, self.jacobian = method.prior, jacobian
        self._pairs = whitening.pairs.astype(np.float32)

    @cached_property
    def slopes(self) -> np.ndarray:
        """Of the coordinates, by the prior's modes."""
        return self._pairs @ self._prior.modes(self.jacobian)

    @cached_property
    def grams(self) -> list[np.ndarray]:
        return self._prior.grams(self.slopes)

    def change(self, fields: np.ndarray) -> np.ndarray:
        """Of the coordinates, for fields (..., nodes)."""
        return fields @ self.jacobian.T @ self._pairs.T

    def whitened(self, whitener: np.ndarray) -> np.ndarray:
        """The slopes by the nodes, when all errors have variance 1."""
        return (whitener @ self._pairs).astype(np.float32) @ self.jacobian

    def coefficients(self, evidence: Evidence, weights: np.ndarray) -> np.ndarray:
        """The posterior mean for each row of `weights`, which are data times C⁻¹."""
        return weights @ self.slopes * (evidence.body @ self._prior.spectra)

    def freedom(self, evidence: Evidence) -> float:
        """How many of the body's parameters the data determines."""
        return float(np.dot(evidence.body, [np.vdot(evidence.precision, g) for g in self.grams]))

    def deviation(self, evidence: Evidence) -> np.ndarray:
        """The posterior's standard deviation at each node."""
        known = self._prior.fields(
            self.coefficients(evidence, np.linalg.cholesky(evidence.precision).T)
        )
        variance = self._prior.variance(evidence.body @ self._prior.spectra)
        return np.sqrt(np.maximum(variance - np.square(known).sum(0), 1e-6 * variance))


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimate:
    """Of a batch of frames.

    Attributes:
        fields: Log magnitude and, with phase, the phase; shape (parts, frames, nodes).
        simulated: Their departures (parts, frames, size), if the solver came by them.
        evidence: Of the magnitude, with its `whitener`.
    """

    fields: np.ndarray
    evidence: Evidence
    whitener: np.ndarray
    simulated: np.ndarray | None = None


def _tv_weight(method: Method, freedom: float, smooth: np.ndarray) -> float:
    """At the greatest evidence, a penalty is about as large as the number of free parameters."""
    assert method.variation
    size = float(method.variation(smooth).mean()) + 1e-12
    return method.regularisation * _TV_WEIGHT * max(freedom, 1) / size


class OneStep:
    """The problem linearised at the homogeneous body, with the variances of some probe frames.

    All frames are then treated alike, so that a recording's images can be compared.
    """

    def __init__(
        self, method: Method, whitening: Whitening, departures: np.ndarray, noise: np.ndarray
    ) -> None:
        self._method, self._probed = method, whitening
        self._jacobian = method.problem.at(np.zeros(len(method.problem.lattice.volumes)))[1]()
        self._at = at = Linearization(method, whitening, self._jacobian)
        self._evidence, self._weights = method.evidence(whitening, departures, noise), []
        for evidence, part in zip(self._evidence, departures, strict=True):
            evidence.fit(at.grams, part, method.floor(evidence, part), 5)
            if method.variation:
                smooth = method.prior.fields(at.coefficients(evidence, part @ evidence.precision))
                self._weights.append(_tv_weight(method, at.freedom(evidence), smooth))
        self._prepared = lru_cache(16)(self._prepare)
        self._prepared(whitening, 0)

    def _prepare(
        self, whitening: Whitening, part: int
    ) -> tuple[Evidence, np.ndarray, np.ndarray, Factors | None]:
        method = self._method
        at = (
            self._at
            if whitening is self._probed
            else Linearization(method, whitening, self._jacobian)
        )
        evidence = self._evidence[part].on(whitening, at.grams)
        whitener, matrix = (
            evidence.whitener(),
            method.prior.fields(at.coefficients(evidence, evidence.precision)),
        )
        return (
            evidence,
            whitener,
            matrix,
            method.variation and method.variation.factored(at.whitened(whitener)),
        )

    def __call__(self, whitening: Whitening, departures: np.ndarray) -> Estimate:
        fields = []
        for part, data in enumerate(departures):
            _, whitener, matrix, factors = self._prepared(whitening, part)
            field = data.astype(np.float32) @ matrix
            if self._method.variation and factors:
                field, _ = self._method.variation.minimise(
                    factors, data @ whitener.T, self._weights[part], field
                )
            fields.append(field)
        evidence, whitener, *_ = self._prepared(whitening, 0)
        return Estimate(fields=np.array(fields), evidence=evidence, whitener=whitener)


class Iteration:
    """Gauss-Newton steps with a line search, for one frame.

    Args:
        departures, noise: From `Whitening.departures`.
        start: The log conductivity of each cell to start from, which is also the prior's mean.
    """

    def __init__(
        self,
        method: Method,
        whitening: Whitening,
        departures: np.ndarray,
        noise: np.ndarray,
        start: np.ndarray | float = 0.0,
    ) -> None:
        self._method, self._whitening, self._data, self._start = (
            method,
            whitening,
            departures,
            start,
        )
        self._evidence = method.evidence(whitening, departures, noise)
        self._move(np.zeros((len(departures), 1, method.problem.lattice.size), np.float32))
        self._coefficients = np.zeros((len(departures), 1, method.prior.spectra.shape[1]))
        self._steps = self._ventures = 0

    def _move(self, fields: np.ndarray) -> None:
        problem, self._fields = self._method.problem, fields
        pairs, self._jacobian = problem.at(self._start + problem.on_cells(fields)[0])
        self._simulated = self._whitening.simulated(pairs[None])

    def _linearize(self) -> np.ndarray:
        """The data of the linearised problem."""
        self._at = Linearization(self._method, self._whitening, self._jacobian())
        self._steps += 1
        return self._data - self._simulated + self._at.change(self._fields)

    def _squares(self, residuals: np.ndarray) -> float:
        return sum(
            float(np.square(w @ r[0]).sum())
            for w, r in zip(self._whiteners, residuals, strict=True)
        )

    def _search(self, target: np.ndarray, penalty: Callable[[float], float]) -> tuple[float, bool]:
        """Go towards `target` as far as lowers the cost; how far, and whether that is the end."""
        fields, simulated, jacobian = self._fields, self._simulated, self._jacobian
        before = self._squares(self._data - simulated) + penalty(0)
        step, slope = target - fields, self._at.change(target - fields)
        share = min(1, 3 / (float(np.abs(step).max()) + 1e-30))
        for _ in range(5):
            self._move(fields + np.float32(share) * step)
            gain = before - self._squares(self._data - self._simulated) - penalty(share)
            bent = self._simulated - simulated - share * slope
            # The next step mends a slight bend, so the cost may rise by it for now.
            slight = self._whitening.power(bent).sum() < _BEND**2 * self._evidence[0].signal
            if gain > 0 or (slight and self._ventures < _VENTURES):
                self._ventures += gain <= 0
                straight = share == 1 and self._squares(bent) < _SETTLED * slope.size
                return share, straight or 0 < gain < _GAIN * before
            share /= 2.5
        self._fields, self._simulated, self._jacobian = fields, simulated, jacobian
        return 0, True

    def _smooth_step(self) -> bool:
        method, data, old = self._method, self._linearize(), self._coefficients
        new, rounds, floors = np.empty_like(old), 4 if self._steps == 1 else 2, []
        for part, evidence in enumerate(self._evidence):
            floors.append(method.floor(evidence, self._data[part] - self._simulated[part]))
            evidence.fit(self._at.grams, data[part], floors[-1], rounds)
            new[part] = self._at.coefficients(evidence, data[part] @ evidence.precision)
        self._whiteners = [evidence.whitener() for evidence in self._evidence]
        variances = np.array([[e.body @ method.prior.spectra] for e in self._evidence]) + 1e-300
        target = method.prior.fields(new[:, 0])[:, None]
        share, settled = self._search(
            target, lambda t: ((old + t * (new - old)) ** 2 / variances).sum()
        )
        self._coefficients = old + share * (new - old)
        evidence = self._evidence[0]
        floor = method.floor(evidence, self._data[0] - self._simulated[0])
        return settled and floors[0] - floor < 0.3 * evidence.white

    def _sharpen(self, variation: Variation, steps: int) -> None:
        weights = [
            _tv_weight(self._method, self._at.freedom(evidence), smooth)
            for evidence, smooth in zip(self._evidence, self._fields, strict=True)
        ]
        duals: list[np.ndarray | None] = [None] * len(weights)
        for step in range(steps):
            data, old = self._linearize(), self._fields
            new = np.empty_like(old)
            for part, whitener in enumerate(self._whiteners):
                factors = variation.factored(self._at.whitened(whitener))
                new[part], duals[part] = variation.minimise(
                    factors, data[part] @ whitener.T, weights[part], old[part], duals[part]
                )

            def penalty(
                t: float, old: np.ndarray = old[:, 0], new: np.ndarray = new[:, 0]
            ) -> float:
                return 2 * float(np.dot(weights, variation(old + t * (new - old))))

            if self._search(new, penalty)[1] and step:
                break

    def run(self, steps: int) -> Estimate:
        """At most so many steps, and as many again of total variation."""
        variation = self._method.variation
        for _ in range(min(steps, _SMOOTH_STEPS) if variation else steps):
            if self._smooth_step():
                break
        self._smooth = self._at
        if variation:
            self._sharpen(variation, steps)
        return Estimate(
            fields=self._fields,
            simulated=self._simulated,
            evidence=self._evidence[0],
            whitener=self._whiteners[0],
        )

    def deviation(self) -> np.ndarray:
        """The standard deviation of each node's log conductivity, at the last smooth step."""
        return self._smooth.deviation(self._evidence[0])

    def support(self, guess: np.ndarray) -> float:
        """The multiple of a guess at the cells' log conductivity that the data bears out.

        It is fitted as the prior's mean, so it is small if the guess has edges that the data lacks.
        """
        problem, data = self._method.problem, self._linearize()[0, 0]
        step = 0.05 / (np.abs(guess).max() + 1e-6)
        logs = self._start + problem.on_cells(self._fields[:1]) + np.outer([step, -step], guess)
        ahead, behind = self._whitening.simulated(problem.simulate(np.exp(logs)))[0]
        slope = (ahead - behind) / (2 * step)
        weights = self._evidence[0].precision @ slope
        return float(np.clip(weights @ data / (weights @ slope + 1e-30), 0, 1))

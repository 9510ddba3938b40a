"""The classical methods as reconstructors: built once for some data, then called on its frames."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy import sparse

from calderon.data.image import Frameset
from calderon.data.lazy import spaced
from calderon.data.measurement import ElectrodeData, NtdData
from calderon.geometry.cells import mesh_of
from calderon.geometry.grids import in_disk, pixel_axis
from calderon.geometry.raster import canvas_of
from calderon.inverse.classical.disk import disk_problem
from calderon.inverse.classical.electrodes import ElectrodeProblem
from calderon.inverse.classical.lattice import along
from calderon.inverse.classical.priors import Matern, PointTargets
from calderon.inverse.classical.problem import MOST_LOG, MOST_PHASE, Frames, Problem, joined
from calderon.inverse.classical.solvers import MOST_STEPS, Estimate, Iteration, Method, OneStep
from calderon.inverse.classical.variation import Variation
from calderon.inverse.classical.whitening import Whitening
from calderon.inverse.ring_encoder import TooFewValuesError
from calderon.runtime.errors import InputError
from calderon.runtime.threads import batches

METHODS = "gauss-newton", "one-step", "tv", "greit"
_LINEAR = "one-step", "greit"

_PROBES = 8
_FEW_FRAMES, _MANY_FRAMES = 16, 1000
_DISK_CELLS = 64**2
_TRUSTED_START = 0.6, 0.98  # From this support a start begins to count, and from this wholly.
_FAINTEST = 0.05
_LINEAR_ENOUGH = 1.0


def _check_options(method: str, iterations: int | None, regularisation: float) -> None:
    if method not in METHODS:
        raise InputError(f"There is no classical method {method!r}. Use {', '.join(METHODS)}.")
    if iterations is not None and method in _LINEAR and iterations != 1:
        raise InputError(f"The method {method} takes one step. Leave the iterations out.")
    if iterations is not None and not 1 <= iterations <= 1000:
        raise InputError(f"Cannot take {iterations} iterations. Ask for 1 to 1,000.")
    if not 1e-4 <= regularisation <= 1e6:
        raise InputError(
            f"A regularisation of {regularisation:g} is out of range. Give a factor on the weight "
            "that the data suggests, from 1e-4 to 1e6."
        )


def _labels(logs: np.ndarray) -> np.ndarray:
    """Cut each kind of object at part of its own height, which a blur leaves in place."""
    flat = logs.reshape(len(logs), -1)
    peaks = np.tanh(np.stack([-flat.min(1), flat.max(1)]).clip(0) / 2)
    low, high = (
        2 * np.arctanh(np.maximum(0.5 * peaks, 0.3 * peaks.max(0))).clip(_FAINTEST / 2)[..., None]
    )
    return ((flat < -low) + np.uint8(2) * (flat > high)).reshape(logs.shape)


class ClassicalReconstructor:
    """Gauss-Newton, total variation or GREIT, on NtD matrices or any instrument's frames.

    Args:
        data: What will be imaged. Electrode data is calibrated on its reference, if it has one.
        method: One of `METHODS`.
        pixels: Along a side of the images.
        check: Whether to report each image's misfit.
        iterations: The most steps; 1 is the linear method. By default the data decides.
        regularisation: A factor on the weight that the data suggests; more is smoother.
        cells: About how many the mesh has; by default the body's own mesh, or a usual one.

    Attributes:
        frames: The data's frames as a call takes them: complex, if they have phase.
        batch: How many frames suit one call.
        notes: What was decided, one sentence each.
    """

    def __init__(
        self,
        data: NtdData | ElectrodeData,
        method: str = "gauss-newton",
        *,
        pixels: int,
        check: bool = True,
        iterations: int | None = None,
        regularisation: float = 1.0,
        cells: int | None = None,
    ) -> None:
        _check_options(method, iterations, regularisation)
        self._name, self._check, self.notes = method, check, ()
        self._screens = isinstance(data, ElectrodeData) and len(data) <= _FEW_FRAMES
        problem: Problem
        if isinstance(data, NtdData):
            self.frames, self._instrument = data.ntd, None
            probes, problem = (
                spaced(data.ntd, _PROBES),
                disk_problem(data.n_modes, cells or _DISK_CELLS),
            )
        else:
            self.frames, reference = data.phasors, data.reference_phasor
            if reference is not None and (data.quadrature is None or np.isrealobj(reference)):
                self.frames, reference = data.voltages, data.reference
            self._instrument, probes = data.instrument, spaced(self.frames, _PROBES)
            fullest = probes[np.isfinite(probes).sum(1).argmax()]
            mesh, absolute = mesh_of(data.instrument, cells), reference is None
            problem = ElectrodeProblem(
                data.instrument,
                mesh,
                fullest if reference is None else reference,
                absolute=absolute,
            )
        self._problem, lattice = problem, problem.lattice
        self._canvas = self._instrument and canvas_of(self._instrument, pixels)
        self._axes = self._canvas.axes if self._canvas else (pixel_axis(pixels),) * 2
        self._inside = self._canvas.inside if self._canvas else in_disk((pixels, pixels))
        self._to_pixels = lattice.to_pixels(self._axes)
        self._method = Method(
            problem=problem,
            prior=PointTargets(lattice) if method == "greit" else Matern(lattice),
            variation=Variation(lattice) if method == "tv" else None,
            regularisation=regularisation,
        )
        groups = [(w, *w.departures(v)) for _, w, v in self._groups(problem.frames(probes).values)]
        if not groups:
            raise TooFewValuesError
        self._probes = max(groups, key=lambda group: group[0].power(group[1]).sum())
        self._refining = iterations or MOST_STEPS
        self._steps = 1 if method in _LINEAR else iterations or self._usual_steps(len(data))
        self.batch = 1 if self._steps > 1 else 32 if method == "tv" else 256
        self.batch = min(self.batch, max(2**21 // self._inside.size, 1))
        if self._steps == 1:
            self._one_step  # noqa: B018 (Made now, so that threads share it.)

    @cached_property
    def _one_step(self) -> OneStep:
        return OneStep(self._method, *self._probes)

    def _usual_steps(self, count: int) -> int:
        if count <= _FEW_FRAMES:
            return MOST_STEPS
        whitening, departures, noise = self._probes
        misfit, _ = self._misfit(
            self._one_step(whitening, departures), departures, noise, check=True
        )
        if misfit.max() < _LINEAR_ENOUGH:
            return 1
        if count <= _MANY_FRAMES:
            return MOST_STEPS
        self.notes = (
            "The recording is long, so each frame takes one linear step, though its changes are "
            "large. Ask for more iterations to get their contrasts right.",
        )
        return 1

    def _groups(self, values: np.ndarray) -> Iterator[tuple[list[int], Whitening, np.ndarray]]:
        """The frames that lack the same values, if enough are left."""
        alike: dict[bytes, list[int]] = {}
        for frame, live in enumerate(np.isfinite(values)):
            if self._screens:
                with suppress(TooFewValuesError):
                    live[self._problem.whitening(live).outliers(values[frame])] = False
            alike.setdefault(live.tobytes(), []).append(frame)
        for live, frames in alike.items():
            try:
                yield frames, self._problem.whitening(np.frombuffer(live, bool)), values[frames]
            except TooFewValuesError:
                continue

    def _misfit(
        self, estimate: Estimate, departures: np.ndarray, noise: np.ndarray, *, check: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's misfit, and the variance of its noise."""
        problem, evidence, simulated = self._problem, estimate.evidence, estimate.simulated
        whitening, residual = evidence.whitening, np.full(departures.shape[1], np.nan)
        if check:
            if simulated is None:
                simulated = whitening.simulated(
                    problem.simulate(np.exp(problem.on_cells(estimate.fields)))
                )
            unexplained = (departures - simulated)[0] @ evidence.error_precision
            residual = whitening.power(unexplained @ evidence.scatter())
        noise = np.where(
            noise[0] > whitening.least_noise, noise[0], np.fmin(evidence.white, residual)
        )
        share = problem.tolerance**2 + problem.errors.model_error**2
        signal = np.maximum(whitening.power(departures[0]) - noise, 0)
        return np.sqrt(residual / (noise + share * signal + whitening.least_noise)), noise

    def _solve(
        self, data: np.ndarray, starts: np.ndarray | None = None
    ) -> tuple[Frameset, np.ndarray]:
        problem, count = self._problem, len(data)
        frames, size = problem.frames(data), problem.lattice.size
        fields = np.full((1 + np.iscomplexobj(frames.values), count, size), np.nan, np.float32)
        deviations = np.full((0 if starts is None else count, size), np.nan, np.float32)
        misfit, noise = np.full((2, count), np.nan)
        for numbers, whitening, values in self._groups(frames.values):
            departures, variances = whitening.departures(values)
            linear = self._steps == 1 and starts is None
            for part in batches(len(numbers), len(numbers) if linear else 1):
                own, given = numbers[part], (departures[:, part], variances[:, part])
                if linear:
                    estimate = self._one_step(whitening, departures)
                else:
                    iteration = Iteration(self._method, whitening, *given)
                    estimate = iteration.run(self._steps if starts is None else self._refining)
                    if starts is not None:
                        start = starts[own[0]]
                        support = iteration.support(self._on_cells(start))
                        start *= np.interp(support, _TRUSTED_START, (0, 1))
                        if start.any():
                            iteration = Iteration(
                                self._method,
                                whitening,
                                *given,
                                self._levelled(start, whitening, given[0]),
                            )
                            estimate = iteration.run(self._refining)
                        deviations[own] = iteration.deviation()
                fields[:, own] = estimate.fields
                misfit[own], noise[own] = self._misfit(estimate, *given, check=self._check)
        return self._images(frames, fields, starts, misfit, noise), deviations

    def _on_cells(self, logs: np.ndarray) -> np.ndarray:
        """By Maxwell Garnett's mean, which follows an edge through a cell closely."""
        return 2 * np.arctanh(self._from_pixels @ np.tanh(logs.astype(float) / 2))

    def _levelled(
        self, logs: np.ndarray, whitening: Whitening, departures: np.ndarray
    ) -> np.ndarray:
        """An image's logs on the cells, after a shift in place to the level that fits best."""
        cells = self._on_cells(logs)
        simulated = whitening.pairs @ self._problem.simulate(np.exp(cells)[None])[0]
        measured = departures[0, 0] + whitening.background
        shift = np.log(np.clip(simulated @ measured / (measured @ measured), 0.1, 10))
        logs += shift
        return cells + shift

    @cached_property
    def _from_pixels(self) -> sparse.csr_array:
        return self._problem.lattice.cell_means(self._axes)

    def _images(
        self,
        frames: Frames,
        fields: np.ndarray,
        starts: np.ndarray | None,
        misfit: np.ndarray,
        noise: np.ndarray,
    ) -> Frameset:
        problem, count = self._problem, fields.shape[1]
        logs = np.array([along(part, self._to_pixels) for part in fields])
        if starts is None:
            background = np.median(fields[..., problem.lattice.rim], 2) * (not problem.living)
        else:
            logs[0] += starts
            background = np.median(logs[..., self._rim_pixels], 2) * (not problem.living)
        logs -= background[..., None]
        logs *= self._inside.ravel()
        np.clip(logs, -MOST_LOG, MOST_LOG, out=logs)
        levels = frames.levels * np.exp(joined(background))
        shape, susceptivity = (count, *self._inside.shape), None
        labels, images = _labels(logs[0]), np.exp(logs[0], out=logs[0])
        images *= np.abs(levels).astype(np.float32)[:, None]
        if len(logs) == 2:
            phase = (logs[1] + np.angle(levels).astype(np.float32)[:, None]).clip(
                -MOST_PHASE, MOST_PHASE
            )
            images, susceptivity = images * np.cos(phase), (images * np.sin(phase)).reshape(shape)
        return Frameset(
            conductivity=images.reshape(shape),
            susceptivity=susceptivity,
            labels=labels.reshape(shape),
            baseline=np.full(count, problem.baseline)
            if problem.baseline
            else np.nan_to_num(levels.real, nan=1),
            misfit=misfit,
            noise=np.sqrt(noise) / frames.sizes,
            model=np.full(count, self._name),
            canvas=self._canvas,
            instrument=self._instrument,
            difference=problem.baseline is not None,
        )

    @cached_property
    def _rim_pixels(self) -> np.ndarray:
        rim = np.zeros((1, self._problem.lattice.size), np.float32)
        rim[0, self._problem.lattice.rim] = 1
        return np.flatnonzero((along(rim, self._to_pixels)[0] > 0.25) & self._inside.ravel())

    def __call__(self, frames: np.ndarray) -> Frameset:
        """Matrices (frames, 2J, 2J) or volts (frames, values) → images; NaN where unusable."""
        return self._solve(frames)[0]

    def refine(self, frames: np.ndarray, start: np.ndarray) -> tuple[Frameset, np.ndarray]:
        """Iterate from images, which are also the prior's mean, so their edges stay sharp.

        An image that the data does not bear out is faded first, or dropped.

        Args:
            start: Conductivity for each frame, in any unit, on this reconstructor's pixels.

        Returns:
            The images, and the linearised posterior's standard deviation of each pixel's log
            conductivity: that of the correction, which is zero outside the body.
        """
        if start.shape != (len(frames), *self._inside.shape):
            raise InputError(
                f"The start has shape {start.shape}. Give an image of shape {self._inside.shape} "
                f"for each of the {len(frames)} frames."
            )
        start = start.reshape(len(frames), -1)
        usable = ((start > 0) & (start < np.inf) | ~self._inside.ravel()).all(1, keepdims=True)
        logs = np.log(np.where(usable & self._inside.ravel(), start, 1), dtype=np.float32)
        logs = (
            logs - np.median(logs[:, self._rim_pixels], 1, keepdims=True)
        ) * self._inside.ravel()
        images, deviations = self._solve(frames, logs.clip(-MOST_LOG, MOST_LOG))
        deviations = along(deviations, self._to_pixels) * self._inside.ravel()
        return images, deviations.reshape(images.conductivity.shape)

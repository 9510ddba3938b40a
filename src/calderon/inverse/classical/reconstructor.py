"""The classical methods as reconstructors: built once for some data, then called on its frames."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from calderon.data.image import Image
from calderon.data.labels import FAINTEST_OBJECT, label_blurred
from calderon.data.lazy import blocks, spaced
from calderon.inverse.calibration import Calibrated
from calderon.inverse.classical.lattice import Lattice
from calderon.inverse.classical.painter import Painter, admittivity
from calderon.inverse.classical.priors import Matern
from calderon.inverse.classical.solvers import (
    MOST_STEPS,
    Estimate,
    Iteration,
    LinearSolver,
    Objective,
)
from calderon.inverse.classical.variation import Variation
from calderon.inverse.classical.whitening import Whitening
from calderon.inverse.grid import Grid
from calderon.inverse.methods import Classical, GaussNewton, Learned, TotalVariation
from calderon.inverse.reconstructor import Reconstructor, prepared
from calderon.runtime.errors import InputError
from calderon.runtime.progress import silent
from calderon.simulation.conductivities import given_images

FEW_FRAMES = 16
"""So many frames are always iterated, and are all looked at before the first is imaged."""

# These were set by judgement, on simulated tanks and the KIT4 and RPI recordings.
_CLOSE, _SMALL = 0.5, 0.25  # A misfit, and a log contrast, that need no second step.
_EXPLAINED = 1.25  # The misfit up to which a start is kept whole.
_TRUSTED_START = 0.6, 0.98  # From this support a start begins to count, and from this wholly.
_FAINTEST_ABSOLUTE = 0.1  # Without a reference, a real tank's own errors reach this.
_RINGING, _SHARP_RINGING = 0.37, 0.3  # Of the strongest object, under each kind of penalty.


def _check_options(method: Classical) -> None:
    iterations = method.iterations
    if iterations not in (None, 1) and not isinstance(method, GaussNewton):
        raise InputError(f"The method {method.name} takes one step. Leave the iterations out.")
    if iterations is not None and not 1 <= iterations <= 1000:
        raise InputError(f"Cannot take {iterations} iterations. Ask for 1 to 1,000.")
    if not 1e-4 <= method.regularisation <= 1e6:
        raise InputError(
            f"A regularisation of {method.regularisation:g} is out of range. Give a factor on the "
            "weight that the data suggests, from 1e-4 to 1e6."
        )


def _given(source: Any, what: str, grid: Grid, counts: set[int]) -> np.ndarray:
    """A user's images of the body, on their own pixels."""
    source = getattr(source, "conductivity", source)
    images = np.asarray(given_images(source, grid.instrument, grid.dimension)[:], float)
    if images.ndim != 1 + grid.dimension or len(images) not in counts:
        more = ", or one for each frame" * (len(counts) > 1)
        raise InputError(f"The {what} has shape {images.shape}. Give one image of the body{more}.")
    own = replace(grid, pixels=max(images.shape[1:]))
    images = own.resampled(np.where(np.isfinite(images), images, 0))
    if not (images[:, own.inside] > 0).all():
        raise InputError(f"The {what} is not positive all over the body. Give a conductivity.")
    return own.extended(images)


def _starts(
    method: Classical, calibrated: Calibrated, grid: Grid
) -> Callable[[np.ndarray], np.ndarray] | None:
    """A function from frames to their first images, if the method has any."""
    if not isinstance(method, GaussNewton) or (method.start is None and method.model is None):
        return None
    if method.start is not None and method.model is not None:
        raise InputError("The model's image is the start. Leave out one of the two.")
    if method.model is not None:
        first = Learned(model=method.model, check=False, device=method.device)
        learned = prepared(first, calibrated, replace(grid, asked=True, binding=True))
        return lambda frames: learned(frames.real).conductivity
    images = _given(method.start, "start", grid, {1, len(calibrated.data)})
    if len(images) == 1:
        return lambda frames: grid.resampled(images).repeat(len(frames), 0)
    # Reconstructors are not told the numbers of frames, so each is known by its values.
    known = (frame for block in blocks(calibrated.phasors[0]) for frame in block)
    numbers = {frame.tobytes(): number for number, frame in enumerate(known)}
    if calibrated.open_ended:
        raise InputError("More frames are to come. Give one start for all of them.")
    return lambda frames: grid.resampled(images[[numbers[frame.tobytes()] for frame in frames]])


class MeshReconstructor(Reconstructor):
    """What the classical methods share: the problem on a mesh, and the way from it to images."""

    def __init__(self, method: Classical, calibrated: Calibrated, grid: Grid) -> None:
        _check_options(method)
        if calibrated.instrument is None and grid.dimension == 3:
            raise InputError(f"{method.name} does not take the ball's matrices. Leave it out.")
        self._method, self._calibrated, self._grid = method, calibrated, grid
        body = method.background
        body = None if body is None else _given(body, "background", grid, {1})

        def on_cells(lattice: Lattice) -> np.ndarray:
            assert body is not None
            painter = Painter(lattice, replace(grid, pixels=max(body.shape[1:])))
            return np.exp(painter.on_cells(painter.log_contrasts(body)[0]))

        self._problem = calibrated.problem(method.cells, None if body is None else on_cells)
        self._painter = Painter(self._problem.lattice, grid)
        self._body = None if body is None else self._painter.log_contrasts(grid.resampled(body))
        many = calibrated.open_ended or len(calibrated.data) > FEW_FRAMES
        self._recording = bool(calibrated.instrument) and many
        self._screens = bool(calibrated.instrument) and not many

    def _image(self, logs: np.ndarray, levels: np.ndarray, **fields: Any) -> Image:
        """From flat log contrasts (parts, frames, pixels), and each frame's background."""
        calibrated, shape = self._calibrated, (len(levels), *self._grid.shape)
        exact = calibrated.instrument is None or not calibrated.absolute
        labels = label_blurred(
            logs[0],
            FAINTEST_OBJECT if exact else _FAINTEST_ABSOLUTE,
            _SHARP_RINGING if isinstance(self._method, TotalVariation) else _RINGING,
        )
        if self._body is not None:
            logs[0] += self._body
            fields["reference_body"] = np.exp(self._body).reshape(shape[1:])
        conductivity, susceptivity = admittivity(logs, levels)
        baseline = levels if calibrated.absolute else np.full(len(levels), self._problem.level)
        return Image(
            conductivity.reshape(shape),
            susceptivity=None if susceptivity is None else susceptivity.reshape(shape),
            labels=labels.reshape(shape),
            baseline=np.nan_to_num(baseline, nan=1),
            model=np.full(len(levels), self._method.name),
            canvas=self._grid.canvas,
            instrument=calibrated.instrument,
            difference=not calibrated.absolute,
            **fields,
        )


class ClassicalReconstructor(MeshReconstructor):
    """Gauss-Newton or total variation, on NtD matrices or any instrument's frames."""

    def __init__(self, method: Classical, calibrated: Calibrated, grid: Grid) -> None:
        super().__init__(method, calibrated, grid)
        lattice, count = self._problem.lattice, len(calibrated.data)
        self._starts = _starts(method, calibrated, grid)
        self._objective = Objective(
            problem=self._problem,
            prior=Matern(lattice),
            variation=Variation(lattice) if isinstance(method, TotalVariation) else None,
            regularisation=method.regularisation,
            progress=calibrated.progress if count == 1 and not calibrated.open_ended else silent,
        )
        probes = spaced(calibrated.phasors[0], FEW_FRAMES)
        self._probes = self._problem.strongest_group(probes, screened=self._screens)
        self.takes_phase = np.iscomplexobj(probes)
        self._is_linear = not self._starts and (
            not isinstance(method, GaussNewton) or method.iterations == 1
        )
        self._tries_one_step = self._is_linear or (
            not self._starts and not method.iterations and count > FEW_FRAMES
        )
        self.batch = 1
        # Either branch prepares the matrix, so that threads share it.
        if self._is_linear:
            self._linear(*self._probes[:2])
            self.batch = 32
        elif self._tries_one_step:
            self.batch = 1 if self._one_step(*self._probes)[-1].any() else 32
            self.notes = (
                "Each frame takes one linear step, and more where that does not explain it. "
                "Ask for one iteration to image a long recording quickly.",
            )

    @cached_property
    def _linear(self) -> LinearSolver:
        return LinearSolver(self._objective, *self._probes, recording=self._recording)

    def _one_step(
        self, whitening: Whitening, departures: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Fields, misfits and variances of noise; and which frames need more steps."""
        estimate = self._linear(whitening, departures)
        large = (np.abs(estimate.fields).max((0, 2)) >= _SMALL) & (not self._is_linear)
        simulated = self._simulated(estimate) if self._method.check or large.any() else None
        misfit, variance = estimate.evidence.misfit(departures, noise, simulated)
        shown = np.where(self._method.check, misfit, np.nan)
        return estimate.fields, shown, variance, large & (misfit >= _CLOSE)

    def _simulated(self, estimate: Estimate) -> np.ndarray:
        """The departures from the reference that an estimate causes."""
        if estimate.simulated is not None:
            return estimate.simulated
        pairs = self._problem.simulate(np.exp(self._problem.on_cells(estimate.fields)))
        return estimate.evidence.whitening.simulated(pairs)

    def _from_start(
        self, start: np.ndarray, whitening: Whitening, departures: np.ndarray, noise: np.ndarray
    ) -> tuple[Estimate, np.ndarray]:
        """Iterate from a log image, which is faded and levelled in place; with the deviation."""
        steps = self._method.iterations or MOST_STEPS
        # The smooth estimate tells how far the data bears the start out.
        iteration = Iteration(
            replace(self._objective, variation=None), whitening, departures, noise
        )
        estimate = iteration.run(MOST_STEPS)

        def simulate() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            cells = self._painter.on_cells(start)
            pairs = self._problem.simulate(np.exp(cells)[None])
            return cells, pairs, whitening.levels(pairs, departures)

        cells, pairs, level = simulate()
        misfit, _ = estimate.evidence.misfit(departures, noise, whitening.simulated(pairs / level))
        # A network's image may explain the data with edges that are not there. A user's is kept.
        if misfit > _EXPLAINED or getattr(self._method, "start", None) is None:
            start *= np.interp(iteration.support(cells), _TRUSTED_START, (0, 1))
            cells, _, level = simulate()
        if start.any() or self._objective.variation or steps < MOST_STEPS:
            start += (shift := np.log(level))
            iteration = Iteration(self._objective, whitening, departures, noise, cells + shift)
            estimate = iteration.run(steps)
        return estimate, iteration.deviation()

    def __call__(self, frames: np.ndarray) -> Image:
        return self.solve(frames, self._starts and self._starts(frames))[0]

    def solve(
        self, frames: np.ndarray, start: np.ndarray | None = None
    ) -> tuple[Image, np.ndarray | None]:
        """The images, and with a `start` also how sure they are.

        Args:
            start: A conductivity for each frame, in any unit, on the grid. It is also the prior's
                mean, so its edges stay sharp. As far as the data does not bear it out, it is faded.

        Returns:
            The images, and the linearised posterior's standard deviation of each pixel's log
            conductivity: that of the correction, which is zero outside the body.
        """
        problem, painter, count = self._problem, self._painter, len(frames)
        levelled = problem.levelled(frames)
        starts = None if start is None else painter.log_contrasts(start)
        if starts is not None and self._body is not None:
            starts -= self._body
        shape = 1 + np.iscomplexobj(levelled.values), count, problem.lattice.size
        fields, deviations = np.full(shape, np.nan, np.float32), np.full(shape[1:], np.nan, "f")
        misfit, noise = np.full((2, count), np.nan)
        for numbers, whitening, *group in problem.groups(levelled.values, screened=self._screens):
            unsettled = np.ones(len(numbers), bool)
            if self._tries_one_step and start is None:
                found = self._one_step(whitening, *group)
                fields[:, numbers], misfit[numbers], noise[numbers], unsettled = found
            for at in np.flatnonzero(unsettled):
                own, given = [numbers[at]], (group[0][:, [at]], group[1][:, [at]])
                if starts is not None:
                    estimate, deviations[own] = self._from_start(starts[own[0]], whitening, *given)
                else:
                    iteration = Iteration(self._objective, whitening, *given)
                    estimate = iteration.run(self._method.iterations or MOST_STEPS)
                fields[:, own] = estimate.fields
                simulated = self._simulated(estimate) if self._method.check else None
                misfit[own], noise[own] = estimate.evidence.misfit(*given, simulated)
        logs, background = painter.contrasts(fields, starts, drifts=not problem.is_chest)
        levels = np.abs(levelled.levels) * np.exp(background)
        image = self._image(logs, levels, misfit=misfit, noise=np.sqrt(noise) / levelled.sizes)
        if start is None:
            return image, None
        return image, (painter(deviations) * painter.inside).reshape(start.shape)

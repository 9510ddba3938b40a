"""What can be said of a measurement without imaging it."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from calderon.data.lazy import spaced
from calderon.data.measurement import BallData, ElectrodeData, MatrixData
from calderon.geometry.fourier import frequencies
from calderon.geometry.harmonics import degrees
from calderon.geometry.instrument import Instrument
from calderon.quality.faults import lifeless_electrodes
from calderon.quality.likeness import Template, upper_median
from calderon.quality.ranking import Match
from calderon.quality.reciprocity import Reciprocity, electrode_errors, reciprocity, weak_electrodes
from calderon.quality.thresholds import SAMPLED_FRAMES
from calderon.quality.verification import examine, excerpt_of
from calderon.runtime.chance import MEDIAN_OF_NORMAL
from calderon.runtime.errors import InputError

_CURVE_FRAMES = 1000


@dataclass(frozen=True, kw_only=True, eq=False)
class NtdDiagnosis:
    """What is known of NtD matrices.

    Attributes:
        first: The first matrix.
        modes: Frequencies on the disk, or degrees on the ball.
        asymmetry: ‖R - Rᵀ‖ / ‖R‖, the median over a few frames; 0 without noise.
        rim_conductivity: What the higher modes suggest, or None if they are not positive.
    """

    frames: int
    first: np.ndarray
    dimension: int
    modes: int
    asymmetry: float
    rim_conductivity: float | None


@dataclass(frozen=True, kw_only=True, eq=False)
class RingDiagnosis:
    """What is known of electrode data, in the best convention, or the instrument's if none fits.

    Attributes:
        data: As verified, or as read if it was refused.
        problem: Why `verify` refuses it, if it does.
        fits: The chosen convention, then the nearest others.
        frame: The first frame in the chosen convention, with its faulty values.
        left_out: Which of those are not used.
        noise: Root mean square noise of a value, at most, and what bounds it.
        dead, weak, absent: Electrodes counted from 0. Absent ones have only NaN values.
        errors: The reciprocity error of each electrode.
        curve: Frame numbers, and the mean size of each one's values.
    """

    data: ElectrodeData
    problem: str | None
    fits: list[Match]
    frame: np.ndarray
    left_out: np.ndarray
    clip: float | None
    reciprocity: Reciprocity | None
    noise: tuple[float, str] | None
    dead: tuple[int, ...]
    weak: tuple[int, ...]
    absent: tuple[int, ...]
    errors: np.ndarray | None
    curve: tuple[np.ndarray, np.ndarray]

    @property
    def instrument(self) -> Instrument:
        return self.data.instrument

    @property
    def template(self) -> Template:
        return self.fits[0].convention.template


def diagnose_ntd(data: MatrixData) -> NtdDiagnosis:
    """Measure the matrices' asymmetry, and estimate the conductivity at the rim."""
    matrices = spaced(data.ntd, SAMPLED_FRAMES).astype(float)
    sizes = np.linalg.norm(matrices, axis=(1, 2)).clip(1e-300)
    asymmetry = np.linalg.norm(matrices - matrices.mT, axis=(1, 2)) / sizes
    # Low modes reach into the body, and the highest drown in noise.
    j = degrees(data.degree) if isinstance(data, BallData) else frequencies(data.n_modes)
    outer = (j * matrices[0].diagonal())[(j >= min(8, j.max() // 2)) & (j <= 24)]
    return NtdDiagnosis(
        frames=len(data),
        first=matrices[0],
        dimension=3 if isinstance(data, BallData) else 2,
        modes=int(j.max()),
        asymmetry=float(np.median(asymmetry)),
        rim_conductivity=float(1 / np.median(outer)) if np.median(outer) > 0 else None,
    )


def _noise(
    template: Template, frames: np.ndarray, reference: np.ndarray | None
) -> tuple[float, str] | None:
    """An upper bound on the noise of one value, and its source.

    Reciprocity errors and differences between successive frames each hold the noise and something
    more, so the least of them is taken.
    """
    residuals = {"reciprocity": reciprocity(template, frames[0])}
    if reference is not None and not np.array_equal(frames[-1], reference, equal_nan=True):
        change = (frames[-1] - reference) / np.sqrt(2)
        residuals["reciprocity of the change"] = reciprocity(template, change)
    samples = {source: found.residuals for source, found in residuals.items() if found}
    if len(frames) > 2:
        samples["successive frames"] = np.diff(frames[:, template.idle], 2, axis=0) / np.sqrt(6)
    bounds = [
        (float(upper_median(np.abs(sample).ravel())[0]) / MEDIAN_OF_NORMAL, source)
        for source, sample in samples.items()
    ]
    return min((bound for bound in bounds if bound[0] >= 0), default=None)


def diagnose_ring(data: ElectrodeData) -> RingDiagnosis:
    """Run the checks and keep what they find, also if they refuse the data."""
    excerpt = excerpt_of(data)
    samples, fits = excerpt.frames, excerpt.matches
    problem, reference = None, None
    try:
        verdict = examine(data, excerpt)
        assert verdict.match
        data, fit, dead = verdict.data, verdict.match, verdict.dead
        frames, reference = data.voltages[:64], data.reference
    except InputError as error:
        own = (fit for fit in fits if not (fit.convention.order or fit.convention.pattern))
        problem, fit = str(error), next(chain((fit for fit in fits if fit.passes), own, fits))
        frames = fit.convention(data.voltages[:64])
        dead = lifeless_electrodes(fit.convention.template, fit.convention(samples[:1]))
    template = fit.convention.template
    frames = frames[np.isfinite(frames).any(1)] if np.isfinite(frames).any() else frames
    frame = fit.convention(samples[0])
    given, used = (template.touches[np.isfinite(values)].any(0) for values in (frame, frames[0]))
    dead = tuple(sorted({*dead, *np.flatnonzero(given & ~used).tolist()}))  # Such as by clipping.
    errors = electrode_errors(template, frames[0])
    others = [other for other in fits if other.convention.name != fit.convention.name]
    step = -(-len(data) // _CURVE_FRAMES)
    sizes = np.abs(data.voltages[::step])
    return RingDiagnosis(
        data=data,
        problem=problem,
        fits=[fit, *sorted(others, key=lambda other: -other.likeness)[:3]],
        frame=frame,
        left_out=np.isfinite(frame) & np.isnan(frames[0]),
        clip=excerpt.clip if excerpt.clip < np.inf else None,
        reciprocity=reciprocity(template, frames[0]),
        noise=_noise(template, frames, reference),
        dead=dead,
        weak=() if errors is None else weak_electrodes(errors, frames[0]),
        absent=tuple(np.flatnonzero(~given).tolist()),
        errors=errors,
        curve=(
            np.arange(0, len(data), step),
            np.nansum(sizes, 1) / np.isfinite(sizes).sum(1).clip(1),
        ),
    )

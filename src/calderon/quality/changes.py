"""A Gaussian model of how any body can change a frame, to tell bodies from faults.

The change x from a baseline frame, with each value over its expected size, is modelled as B c + e.
The columns of B are the changes that small objects make, the weights c are standard normal, and
e is white noise. The residual P x, with P = (I + B Bᵀ)⁻¹, is what no body explains. It holds all
that breaks reciprocity or superposition, and what is rougher than a body can be.
"""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from calderon.data.lazy import by_mask
from calderon.quality.likeness import Template, typical_size
from calderon.quality.reciprocity import is_reciprocal
from calderon.quality.thresholds import BODY_OVER_NOISE, RECIPROCAL, SILENT

_MOST_ENTRIES, _MOST_EIGENVECTORS = 600, 300
_FREE = 1e3  # The weight of a direction in which any change is allowed.


def same_masks(masks: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each different row of some masks, with the numbers of the rows that equal it."""
    return ((masks[rows[0]], np.array(rows)) for _, rows in by_mask(masks))


def channel_gains(frame: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Each value of a frame over a model of the same size; nearer 1 where the model is small."""
    floor = 0.1 * typical_size(model) ** 2
    return (1 + model * (frame - model) / (model**2 + floor)).clip(0.3, 4)


def _impedance_changes(template: Template, rows: np.ndarray) -> list[np.ndarray]:
    """How values change with entries of the impedance matrix (rows): near its diagonal, and others.

    Metal or plastic against the wall changes the near ones by any amount. The others are given
    only where reciprocity alone can test a frame, so that no body at all is then taken for a fault.
    """
    count = len(template.impedance)
    near = count * min(4, 1 + count // 8)
    first, second = np.triu_indices(count)
    order = np.argsort(-template.impedance[first, second] - 1e9 * (first == second))
    order = order[: max(near, _MOST_ENTRIES * is_reciprocal(template))]
    first, second = first[order], second[order]
    currents, meters = template.protocol.currents[rows].T.copy(), template.meters[rows].T.copy()
    changes = np.empty((len(order), len(rows)))
    for change, one, other in zip(changes, first, second, strict=True):
        np.add(currents[one] * meters[other], currents[other] * meters[one], out=change)
    return np.vsplit(changes, [near])


def of_length_one(columns: np.ndarray) -> np.ndarray:
    """The columns scaled to length one, without those that are next to nothing."""
    lengths = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    kept = lengths > 1e-9 * lengths.max(initial=0)
    return (columns if kept.all() else columns[:, kept]) / lengths[kept]


def _damped_directions(basis: np.ndarray) -> np.ndarray:
    """U such that I - U Uᵀ = (I + B Bᵀ)⁻¹.

    Eigenvectors give the fewest columns, and so the quickest frames, but take long for a large B.
    """
    if min(basis.shape) > _MOST_EIGENVECTORS:
        from scipy.linalg.blas import dtrsm

        factor = np.linalg.cholesky(basis.T @ basis + np.eye(basis.shape[1]))
        return dtrsm(1, factor.T, basis, side=1)
    tall = basis.shape[0] > basis.shape[1]
    squares, vectors = np.linalg.eigh(basis.T @ basis if tall else basis @ basis.T)
    squares, vectors = squares[squares > 0.01], vectors[:, squares > 0.01]
    return (basis @ vectors if tall else vectors * np.sqrt(squares)) / np.sqrt(1 + squares)


@dataclass(frozen=True, eq=False)
class Residual:
    """The matrix P = I - U Uᵀ on the values that are `known`; it is zero on the others."""

    known: np.ndarray
    directions: np.ndarray

    def __call__(self, changes: np.ndarray) -> np.ndarray:
        """P x for each row x, which must be zero where it is not known."""
        return changes - changes @ self.directions @ self.directions.T

    @cached_property
    def diagonal(self) -> np.ndarray:
        """The variance of each value's residual, over that of the noise."""
        return (self.known - np.square(self.directions).sum(1)).clip(0)


class ChangeModel:
    """The model for one template and baseline.

    Attributes:
        rows: The places in a frame of the values that are modelled.
        baseline: Those values of the baseline.
        scale: The size that each of their changes is measured in: about the value's own, but at
            least that of a typical value.
        residual: Gives the `Residual` for a mask of known values, as bytes.
    """

    def __init__(self, template: Template, baseline: np.ndarray) -> None:
        self.rows = rows = template.judged[np.isfinite(baseline[template.judged])]
        self.baseline, model = baseline[rows], template.model[rows]
        model = model * typical_size(self.baseline) / typical_size(model)
        # Where there are many currents the baseline's errors are mostly leaks, which are no gains.
        gains = np.ones(len(rows)) if template.overdriven else channel_gains(self.baseline, model)
        self.scale = np.hypot(gains * model, typical_size(model))
        self._largest = np.argsort(-np.abs(model))[: len(rows) // 2]
        self._template, self._gains, self._homogeneous = template, gains, model
        # A cycle through `self` would keep the matrices of each vessel of a training run.
        self.residual = lru_cache(64)(partial(ChangeModel._residual, weakref.proxy(self)))

    @cached_property
    def _basis(self) -> np.ndarray:
        """The rows of Bᵀ. They are large, so are scaled in place."""
        template, rows = self._template, self.rows
        near, far = _impedance_changes(template, rows)
        shifts = np.c_[self.baseline, template.shifts[rows]].T / self._gains
        parts = template.sensitivity(rows).T, far, near, shifts
        basis, edges = np.vstack(parts), np.cumsum([len(part) for part in parts])[:-1]
        basis *= self._gains / self.scale
        lengths = np.split(np.sqrt(np.vecdot(basis, basis)), edges)
        scales = [(own > 1e-9 * own.max(initial=0)) / (own + 1e-300) for own in lengths]
        spread = BODY_OVER_NOISE * np.sqrt(len(rows) / np.count_nonzero(scales[0]))
        weights = spread, RECIPROCAL, _FREE, _FREE
        scale = np.concatenate([weight * own for weight, own in zip(weights, scales, strict=True)])
        basis *= scale[:, None]
        return basis if scale.all() else basis[scale > 0]

    @cached_property
    def own_errors(self) -> np.ndarray:
        """What no body explains of the baseline's departure from the homogeneous one."""
        return self.whole_residual(self.changes(self._homogeneous))

    @property
    def whole_residual(self) -> Residual:
        """The residual of frames that lack no value."""
        return self.residual(np.ones(len(self.rows), bool).tobytes())

    def _residual(self, mask: bytes) -> Residual:
        known = np.frombuffer(mask, bool)
        found = _damped_directions((self._basis if known.all() else self._basis[:, known]).T)
        directions = np.zeros((len(known), found.shape[1]), np.float32)
        directions[known] = found
        return Residual(known, directions)

    def sizes(self, values: np.ndarray) -> np.ndarray:
        """The factor from the baseline to each frame's modelled values; NaN if it has none.

        It is the median ratio of the larger values, but for any that have fallen silent.
        """
        baseline = self.baseline[self._largest]
        ratios = values[:, self._largest] / np.where(baseline == 0, np.nan, baseline)
        ordered, frames = np.sort(np.abs(ratios)), np.arange(len(ratios))
        counts = np.isfinite(ordered).sum(1)
        floor = SILENT * ordered[frames, 7 * counts // 8, None].clip(max=1)
        middle = (counts + (ordered <= floor).sum(1)) // 2
        sizes = ordered[frames, middle.clip(max=len(baseline) - 1)]
        flipped = (ratios < -floor).sum(1) > (ratios > floor).sum(1)
        return np.where(sizes > 0, np.where(flipped, -sizes, sizes), np.nan)

    def changes(self, values: np.ndarray) -> np.ndarray:
        """The x of each frame's modelled values."""
        return (values - self.baseline) / self.scale

    def unexplained(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The root mean square of whole frames' residuals, and that of their changes."""
        values = frames[:, self.rows]
        changes = self.changes(values / self.sizes(values)[:, None])
        energies, squares = np.zeros((2, len(frames)))
        for known, numbers in same_masks(np.isfinite(changes)):
            part = np.where(known, changes[numbers], 0).clip(-1e6, 1e6).astype(np.float32)
            residual = self.residual(known.tobytes())
            total = np.square(part).sum(1)
            explained = np.square(part @ residual.directions).sum(1)
            energies[numbers] = (total - explained) / max(residual.diagonal.sum(), 1)
            squares[numbers] = total / max(known.sum(), 1)
        return np.sqrt(np.abs(energies)), np.sqrt(squares)

"""The sets of admissible conductivities, on which the inverse problem is stable.

References:
    de Hoop, Kovachki, Lassas and Nelsen (arXiv:2511.20361), equations 2.11 and 2.12; Remark 4 for
    clipping.
"""

import warnings
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
from scipy import sparse

from calderon.geometry.grids import distances, in_disk
from calderon.runtime.errors import InputError

MAX_POINTS = {2: 2048**2, 3: 128**3}
_ROUNDING = 1e-6  # Members may miss a condition by this much: a few roundings of float32.
_MAX_STEPS = 20_000


def _difference(shape: tuple[int, ...], axis: int, shift: int = 1) -> sparse.csr_array:
    """v(x + shift) - v(x) along an axis, with v = 0 beyond the grid."""
    factors = [sparse.eye_array(size) for size in shape]
    factors[axis] = sparse.eye_array(shape[axis], k=shift) - factors[axis]
    return sparse.csr_array(reduce(sparse.kron, factors))


@lru_cache(2)
def _derivatives(shape: tuple[int, ...], smoothness: float) -> tuple[sparse.csr_array, np.ndarray]:
    """The differences that the norm bounds, and the factor that makes each a quotient."""
    steps, axes = 2 / (np.array(shape) - 1), range(len(shape))
    blocks = [(_difference(shape, axis), 1 / steps[axis]) for axis in axes]
    if len(shape) == 2:
        return sparse.vstack([block * scale for block, scale in blocks], "csr"), np.ones(1)
    # With α = 1 the triangle inequality takes a bound from neighbours to longer shifts.
    shifts = 2 ** np.arange(1 if smoothness == 1 else int(np.log2(min(shape))))
    blocks += [
        (
            _difference(shape, axis, shift) @ block / 2,
            2 * scale / (shift * steps[axis]) ** smoothness,
        )
        for block, scale in blocks
        for axis in axes
        for shift in shifts.tolist()
    ]
    matrices, scales = zip(*blocks, strict=True)
    return sparse.vstack(matrices, "csr"), np.repeat(scales, np.prod(shape))


def _water_level(lengths: np.ndarray, total: float) -> float:
    """The least level ≥ 0 above which `lengths` add up to at most `total`."""
    while True:
        level = max((lengths.sum() - total) / len(lengths), 0)
        above = lengths[lengths > level]
        if len(above) in (0, len(lengths)):
            return level
        lengths = above


@dataclass(frozen=True, kw_only=True)
class AdmissibleSet:
    """The γ with m ≤ γ ≤ M, γ = 1 from the radius `inner` outwards, and ‖γ‖ ≤ R.

    On the disk ‖γ‖ = max(∫|γ|, ∫|∇γ|). On the ball it is the largest of |γ|, |∂γ| and
    |∂γ(x) - ∂γ(x')|/|x - x'|^α, for x - x' along an axis. Derivatives are forward differences.
    The set is closed and convex. Methods take one image over [-1, 1]², or volume over [-1, 1]³.

    Attributes:
        lower, upper: m and M.
        bound: R. Without one, this is the paper's Γ′.
        inner: The radius of the part where γ may differ from 1.
        smoothness: α, for volumes.

    Example:
        >>> allowed, image = AdmissibleSet(lower=0.5, upper=2), np.full((5, 5), 3.0)
        >>> image in allowed, allowed.project(image)[2]
        (False, array([1., 2., 2., 2., 1.]))
    """

    lower: float
    upper: float
    bound: float = np.inf
    inner: float = 0.95
    smoothness: float = 1.0

    def __post_init__(self) -> None:
        if not (0 < self.lower <= 1 <= self.upper and 0 < self.inner < 1 and self.bound >= 1):
            raise InputError(
                f"{self} leaves out the background of 1. "
                "Give 0 < lower ≤ 1 ≤ upper, an inner radius below 1, and a bound above its norm."
            )
        if not 0 < self.smoothness <= 1:
            raise InputError(f"The Hölder exponent is {self.smoothness}. Give one in (0, 1].")

    def _departure(self, image: np.ndarray) -> np.ndarray:
        """γ - 1, flattened, and 0 outside the body."""
        image = np.asarray(image)
        if image.size > MAX_POINTS.get(image.ndim, -1) or min(image.shape) < 3:
            raise InputError(
                f"An array of shape {image.shape} is not one image or volume. "
                "Give 3 to 2048 pixels a side, or 3 to 128 voxels."
            )
        departure = np.where(in_disk(image.shape), image - 1.0, 0).ravel()
        if np.iscomplexobj(image) or not np.isfinite(departure).all():
            raise InputError("The conductivity is not real and finite. Fill in what is missing.")
        return departure.astype(float)

    def _free(self, shape: tuple[int, ...]) -> np.ndarray:
        """Which pixels, flattened, may differ from 1."""
        return distances(shape).ravel() < self.inner

    def norm(self, image: np.ndarray) -> float:
        """‖γ‖. The background's is π on the disk, up to the grid's error, and 1 on the ball."""
        departure, shape = self._departure(image), np.shape(image)
        matrix, scales = _derivatives(shape, self.smoothness)
        sizes, slopes = np.abs(1 + departure[in_disk(shape).ravel()]), matrix @ departure
        if len(shape) == 3:
            return float(max(sizes.max(), np.abs(slopes * scales).max()))
        return float(max(sizes.sum(), np.hypot(*slopes.reshape(2, -1)).sum()) * _cell_volume(shape))

    def __contains__(self, image: np.ndarray) -> bool:
        departure, slack = self._departure(image), 1 + _ROUNDING
        return bool(
            self.lower <= slack * (1 + departure.min())
            and 1 + departure.max() <= slack * self.upper
            and (np.abs(departure[~self._free(np.shape(image))]) <= _ROUNDING).all()
            and self.norm(image) <= slack * self.bound
        )

    def clip(self, image: np.ndarray) -> np.ndarray:
        """The nearest conductivity that meets every condition but the bound on its norm."""
        departure = self._departure(image) * self._free(np.shape(image))
        return (1 + departure).clip(self.lower, self.upper).reshape(np.shape(image))

    def project(self, image: np.ndarray, tolerance: float = 0.01) -> np.ndarray:
        """The member that is nearest in L², by accelerated ascent on the dual problem.

        The result is always a member. The ascent ends when the duality gap shows it to lie within
        `tolerance` · ‖γ - 1‖ of the nearest, or with a warning after 20,000 steps.
        """
        clipped, shape = self.clip(image), np.shape(image)
        if clipped in self:
            return clipped
        if np.ones(shape) not in self:
            raise InputError(
                f"The bound {self.bound:g} is below the background's own norm. "
                f"Give at least {self.norm(np.ones(shape)):.4g}."
            )
        free = self._free(shape)
        problem = (_Variation if len(shape) == 2 else _Hoelder)(self, shape, free)
        clipped.flat[free] = 1 + _nearest(problem, self._departure(image)[free], tolerance)
        return clipped


def _cell_volume(shape: tuple[int, ...]) -> float:
    return float(np.prod(2 / (np.array(shape) - 1)))


class _Variation:
    """The disk's conditions on v = γ - 1: a box with a limited sum, and Σ|Kv| ≤ `limit`."""

    def __init__(self, allowed: AdmissibleSet, shape: tuple[int, ...], free: np.ndarray) -> None:
        self.matrix = _derivatives(shape, 1)[0][:, free]
        self.limit = allowed.bound / _cell_volume(shape)
        self._box = allowed.lower - 1, allowed.upper - 1
        self._sum = self.limit - in_disk(shape).sum()

    def confine(self, values: np.ndarray) -> np.ndarray:
        """The nearest point that meets the conditions on v itself."""
        if values.clip(*self._box).sum() <= self._sum:
            return values.clip(*self._box)
        low, high = 0, values.max()
        for _ in range(40):
            middle = (low + high) / 2
            fits = (values - middle).clip(*self._box).sum() <= self._sum
            low, high = (low, middle) if fits else (middle, high)
        return (values - high).clip(*self._box)

    def _lengths(self, slopes: np.ndarray) -> np.ndarray:
        return np.sqrt(np.square(slopes).reshape(2, -1).sum(0))

    def gauge(self, slopes: np.ndarray) -> float:
        """How many times too large Kv is."""
        return self._lengths(slopes).sum() / self.limit

    def support(self, dual: np.ndarray) -> float:
        """The largest product with any allowed Kv."""
        return self._lengths(dual).max() * self.limit

    def excess(self, slopes: np.ndarray) -> np.ndarray:
        """Kv less the nearest allowed one."""
        lengths = self._lengths(slopes)
        shares = np.minimum(_water_level(lengths, self.limit) / (lengths + 1e-200), 1)
        return (slopes.reshape(2, -1) * shares).ravel()


class _Hoelder:
    """The ball's conditions, with the same methods: a box, and |Kv| ≤ `limits` in each row."""

    def __init__(self, allowed: AdmissibleSet, shape: tuple[int, ...], free: np.ndarray) -> None:
        matrix, scales = _derivatives(shape, allowed.smoothness)
        matrix = matrix[:, free]
        used = np.diff(matrix.indptr) > 0
        self.matrix, self.limits = matrix[used], allowed.bound / scales[used]
        self._box = allowed.lower - 1, min(allowed.upper, allowed.bound) - 1

    def confine(self, values: np.ndarray) -> np.ndarray:
        return values.clip(*self._box)

    def gauge(self, slopes: np.ndarray) -> float:
        return np.abs(slopes / self.limits).max()

    def support(self, dual: np.ndarray) -> float:
        return np.abs(dual) @ self.limits

    def excess(self, slopes: np.ndarray) -> np.ndarray:
        return slopes - slopes.clip(-self.limits, self.limits)


def _nearest(problem: _Variation | _Hoelder, target: np.ndarray, tolerance: float) -> np.ndarray:
    """The allowed v nearest `target`, by accelerated proximal ascent on the dual problem.

    References:
        Beck and Teboulle (2009), "Fast gradient-based algorithms for constrained total variation
        image denoising and deblurring problems".
    """
    matrix, adjoint = problem.matrix, problem.matrix.T.tocsr()
    step = 1 / (abs(matrix).sum(0).max() * abs(matrix).sum(1).max())
    dual = ahead = np.zeros(matrix.shape[0])
    for count in range(1, _MAX_STEPS + 1):
        slopes = matrix @ problem.confine(target - adjoint @ ahead)
        previous, dual = dual, step * problem.excess(ahead / step + slopes)
        ahead = dual + (count - 1) / (count + 4) * (dual - previous)
        if count % 20 == 0:
            values = problem.confine(target - adjoint @ dual)
            slopes = matrix @ values
            member = values / max(problem.gauge(slopes), 1)  # The background, 0, is a member.
            gain = np.square(member - target).sum() - np.square(values - target).sum()
            duality_gap = gain + 2 * (problem.support(dual) - dual @ slopes)
            if duality_gap <= tolerance**2 * (target @ target):
                return member
    warnings.warn("The projection is a member, but not shown to be the nearest.", stacklevel=3)
    return member

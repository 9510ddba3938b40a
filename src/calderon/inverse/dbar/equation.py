"""The D-bar equation with a truncated scattering transform, solved for a whole image.

    ∂μ/∂k̄ = t(k) exp(-2i Re kz) μ̄ / (4π k̄) for |k| < r,    μ → 1 far out,    γ(z) = μ(z, 0)².

Both k and z lie on polar grids. In k the cut at r is then exact, and the inverse of ∂/∂k̄ is one
small matrix for each angular frequency. In z the image is nearly band-limited to 2r, so a few
hundred solutions determine it.

References:
    Nachman (1996), "Global uniqueness for a two-dimensional inverse boundary value problem";
    Knudsen, Lassas, Mueller and Siltanen (2009), "Regularized D-bar method for the inverse
    conductivity problem".
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy import fft

from calderon.geometry.grids import PolarGrid
from calderon.inverse.dbar.scattering import RADIUS_RANGE, dtn_change, from_dtn_change
from calderon.inverse.linear.ntd_estimate import PolarImage
from calderon.runtime.errors import InputError
from calderon.runtime.threads import batches, serial_blas

# benchmarks/dbar.py checks these: its images lie within 1% of a solution at each pixel.
_TOLERANCE = 2e-4  # The root mean square residual of the equation, over |μ(z, 0)|.
_MAX_STEPS = 60
_AT_ONCE = 32  # Points whose Krylov spaces fit in the cache together.
_DENSITIES = 1.25, 1.9, 2.8  # Rings of points z for each unit of r + 4, tried in turn
_TAIL = 5e-3  # until the last terms of the series of log γ add up to less than this.
_FINE = PolarGrid(angles=512, rings=256, radius=1 + 1e-9)


class UnsolvableError(InputError):
    """The transform is so large that μ spans more than single precision holds."""

    def __init__(self, radius: float) -> None:
        super().__init__(
            f"Noise has swamped the scattering transform within the radius {radius:.3g}. "
            "Give a smaller radius, or none."
        )


def check_radius(radius: float) -> float:
    """The truncation radius, if it lies in `RADIUS_RANGE`."""
    low, high = RADIUS_RANGE
    if not low <= radius <= high:
        raise InputError(
            f"Cannot truncate the scattering transform at {radius:g}. Give {low:g} to {high:g}: "
            "about 4 for noisy data and 8 for clean."
        )
    return radius


def _gauss(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


@lru_cache(32)
def _cauchy(rings: int, angles: int) -> np.ndarray:
    """The solution u of ∂u/∂k̄ = g k/|k| on the unit disk, shape (frequencies, rings, rings):

    u_m(s) = -2 ∫ₛ¹ g_m(ρ) (s/ρ)^m dρ for m ≥ 0, and 2 ∫₀ˢ g_m(ρ) (s/ρ)^m dρ for m < 0.
    """
    s, (nodes, weights) = _gauss(rings)[0][:, None], _gauss(2 * rings)
    to_series = np.linalg.inv(legendre.legvander(2 * s[:, 0] - 1, rings - 1))
    m = np.rint(fft.fftfreq(angles, 1 / angles))
    matrices = np.empty((angles, rings, rings), np.float32)
    for chosen, length in (m >= 0, 1 - s), (m < 0, -s):
        rho = s + length * nodes
        factors = -2 * length * weights * (s / rho) ** m[chosen, None, None]
        lagrange = legendre.legvander(2 * rho - 1, rings - 1) @ to_series
        matrices[chosen] = (factors.transpose(1, 0, 2) @ lagrange).transpose(1, 0, 2)
    matrices[np.abs(matrices) < 1e-12] = 0  # Subnormal numbers are slow.
    return matrices


class DbarEquation:
    """The equation for one scattering transform.

    Args:
        transform: Gives t at an array of points k. As for any real body, t(-k) must be the
            conjugate of t(k).
        radius: r, where t is cut off.
        fineness: Multiplies the number of nodes along each axis of k.
    """

    def __init__(
        self, transform: Callable[[np.ndarray], np.ndarray], radius: float, fineness: float = 1
    ) -> None:
        self.radius = check_radius(radius)
        rings = int(fineness * (1.5 * radius + 5))
        half = fft.next_fast_len(int(fineness * (3 * radius + 5)), real=True)
        nodes, weights = _gauss(rings)
        k = radius * np.outer(nodes, np.exp(1j * np.pi * np.arange(half) / half))
        t = np.stack([transform(ring) for ring in k], axis=1)
        self._k = np.r_[k.T, -k.T].astype(np.complex64)[..., None]
        self._t = (np.r_[t, t.conj()] / (4 * np.pi * nodes)).astype(np.complex64)[..., None]
        self._cauchy = _cauchy(rings, 2 * half)
        self._at_origin = np.tile(-weights / half, 2 * half).astype(np.float32)

    @classmethod
    def from_ntd(cls, ntd: np.ndarray, radius: float, fineness: float = 1) -> "DbarEquation":
        """For the matrix (2J, 2J) of a body whose conductivity is 1 near the rim."""
        change = dtn_change(ntd)
        return cls(lambda k: from_dtn_change(change, k), radius, fineness)

    def _solve(self, z: np.ndarray) -> np.ndarray:
        """μ(z, 0). The equation is μ = 1 + A μ, where A conjugates; so (I - A²) μ = 1 + A 1.

        That is complex-linear, and the generalized conjugate residual method solves it for all
        points at once. Of each search direction only its value at k = 0 is kept.
        """
        phase = -2 * (self._k * z.astype(np.complex64)).real
        factor = self._t * (np.cos(phase) + 1j * np.sin(phase))
        shape, size = factor.shape, self._at_origin.size

        def apply(mu: np.ndarray) -> np.ndarray:
            spectrum = fft.fft(factor * mu.conj(), axis=0, overwrite_x=True)
            spectrum = (self._cauchy @ spectrum.view(np.float32)).view(np.complex64)
            return fft.ifft(spectrum, axis=0, overwrite_x=True)

        def by_point(values: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(values.reshape(size, -1).T)

        probe = by_point(factor) * self._at_origin
        residual = by_point(1 + apply(np.ones(shape, np.complex64)))
        images = np.empty((_MAX_STEPS, len(z), size), np.complex64).transpose(1, 0, 2)
        values = np.empty((len(z), _MAX_STEPS), np.complex64)
        total = np.ones(len(z), complex)
        for step in range(_MAX_STEPS):
            on_grid = np.ascontiguousarray(residual.T).reshape(shape)
            image = residual - by_point(apply(apply(on_grid)))
            overlaps = np.vecdot(images[:, :step], image[:, None])
            image -= (overlaps[:, None] @ images[:, :step])[:, 0]
            scale = 1 / np.sqrt(np.vecdot(image, image).real + 1e-30)
            image = np.multiply(image, scale[:, None], out=images[:, step])
            value = np.vecdot(residual, probe) - np.vecdot(overlaps, values[:, :step])
            values[:, step] = value * scale
            length = np.vecdot(image, residual)
            total += length.conj() * values[:, step]
            residual -= length[:, None] * image
            if (np.vecdot(residual, residual).real < size * (_TOLERANCE * abs(total)) ** 2).all():
                return total
        raise UnsolvableError(self.radius)

    def at(self, z: np.ndarray) -> np.ndarray:
        """The conductivity at points x + iy of the disk, each from a solution of its own."""
        points = np.asarray(z, complex).ravel()
        with serial_blas():
            roots = [self._solve(points[part]) for part in batches(len(points), _AT_ONCE)]
        return np.abs(np.concatenate(roots)).reshape(np.shape(z)) ** 2

    def _series(self, rings: int) -> np.ndarray:
        """log γ in Chebyshev polynomials along diameters, and in waves round the centre."""
        degree = 2 * rings - 1
        radii = chebyshev.chebpts1(degree + 1)[rings:]
        waves = np.zeros((rings, degree + 1), complex)
        counts = 2 * np.minimum(np.ceil(radii * (degree - 4)).astype(int) + 4, degree) + 1
        points = [
            s * np.exp(2j * np.pi * np.arange(n) / n) for s, n in zip(radii, counts, strict=True)
        ]
        logs = np.log(self.at(np.concatenate(points)))
        for ring, values in zip(waves, np.split(logs, counts.cumsum()[:-1]), strict=True):
            ring[: len(values) // 2 + 1] = fft.rfft(values, norm="forward")
        across = np.r_[waves[::-1] * (-1) ** np.arange(degree + 1), waves]
        return np.linalg.solve(chebyshev.chebvander(np.r_[-radii[::-1], radii], degree), across)

    def solve(self) -> PolarImage:
        """The conductivity everywhere, interpolated from solutions at a few hundred points."""
        for density in _DENSITIES:  # High contrasts add harmonics beyond 2r.
            series = self._series(int(density * (self.radius + 4)))
            if np.abs(series[-2:]).sum() + np.abs(series[:, -2:]).sum() < _TAIL:
                break
        waves = chebyshev.chebvander(np.linspace(0, 1, _FINE.rings), len(series) - 1) @ series
        return PolarImage(_FINE, fft.irfft(waves.T, _FINE.angles, axis=0, norm="forward"))

"""Bodies of which only a part of the boundary is measured, with data from scikit-fem.

    python benchmarks/partial_boundary.py [--bodies 4] [--seed 0] [--method tv]

The kernel is kept on an arc that starts anywhere, with 0.3% or 1% of the paper's noise.
The error is ‖g - t‖₁ / ‖t‖₁ of the log conductivity, held within ±1.5, so an empty image has 1.
A pixel is near if its direction from the centre meets the arc.
"""

import argparse
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import skfem
from measure import report
from scipy.sparse.linalg import splu
from skfem.helpers import dot, grad
from tank_bodies import at_the_wall, chequered, large, layer, nested, objects, smooth

import calderon
from calderon.forward.noise import add_noise
from calderon.geometry.fourier import basis as waves
from calderon.geometry.fourier import kernel_from_ntd

KINDS = objects, objects, at_the_wall, large, nested, smooth, layer, chequered
PIXELS, ANGLES, HELD = 96, 128, 1.5
AXIS = np.linspace(-1, 1, PIXELS)
POINTS = AXIS + 1j * AXIS[:, None]
INSIDE = np.abs(POINTS) <= 1


@cache
def _mesh():
    basis = skfem.Basis(skfem.MeshTri.init_circle(6), skfem.ElementTriP1())
    mass = skfem.BilinearForm(lambda u, v, _: u * v).assemble(basis.boundary())
    return basis, mass @ waves(np.arctan2(*basis.doflocs[::-1]), 32)


def solved(body):
    """The NtD matrix of a function that gives log γ."""
    basis, loads = _mesh()
    x, y = np.array(basis.global_coordinates())
    conductivity = np.exp(body(x + 1j * y, 0).mean(1, keepdims=True))
    stiffness = skfem.BilinearForm(lambda u, v, _: conductivity * dot(grad(u), grad(v)))
    return loads[1:].T @ splu(stiffness.assemble(basis)[1:, 1:].tocsc()).solve(loads[1:])


def measured(ntd, rng, share, noise):
    """The kernel with NaN off a random arc, and the pixels that are near that arc."""
    kernel = kernel_from_ntd(add_noise(ntd[None], noise, rng)[0], ANGLES)
    mask = np.roll(np.arange(ANGLES) < share * ANGLES, rng.integers(ANGLES))
    near = mask[np.rint(np.angle(POINTS) * ANGLES / (2 * np.pi)).astype(int)]
    return np.where(mask & mask[:, None], kernel, np.nan), near


def scores(image, truth, near):
    """Sums over the near pixels and over the far ones."""
    truth = truth.clip(-HELD, HELD)
    found, lower, upper = (
        np.log(np.nan * truth if field is None else field[0]).clip(-HELD, HELD)
        for field in (image.conductivity, image.lower, image.upper)
    )
    covered, there = (lower - 1e-6 <= truth) & (truth <= upper + 1e-6), np.abs(truth) > 0.1
    fields = np.abs(found - truth), np.abs(truth), covered, covered & there, there, upper - lower
    return [[field[INSIDE & part].sum() for field in (*fields, INSIDE)] for part in (near, ~near)]


def print_scores(share, rows):
    whole = np.sum(rows, 1)
    report(
        f"{share:.0%} of the boundary: a body's objects covered",
        np.mean(whole[:, 3] / whole[:, 4]),
        at_least=0.85,
    )
    for place, sums in zip(("near", "far"), np.sum(rows, 0), strict=True):
        error, size, covered, on_objects, objects, width, pixels = sums
        report(f"  {place}: error", error / size)
        report("    coverage of the 90% intervals", covered / pixels, at_least=0.85)
        report("    on the objects", on_objects / objects, at_least=0.85)
        report("    their mean width", width / pixels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bodies", type=int, default=4, help="Of each kind.")
    parser.add_argument("--seed", type=int, default=0, help="0 is for reports: tune on others.")
    parser.add_argument("--method")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    bodies = [kind(rng)[0] for _ in range(options.bodies) for kind in KINDS]
    matrices = list(map(solved, bodies))
    with TemporaryDirectory() as folder:
        for share in 0.75, 0.5, 0.25:
            rows, path = [], Path(folder, "kernel.npz")
            for body, ntd in zip(bodies, matrices, strict=True):
                kernel, near = measured(ntd, rng, share, rng.choice([0.003, 0.01]))
                np.savez(path, kernel=kernel)
                image = calderon.reconstruct(path, pixels=PIXELS, method=options.method)
                rows.append(scores(image, body(POINTS, 0), near))
            print_scores(share, rows)

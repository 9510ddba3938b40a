"""A dataset of 10,000 samples, and the solver beside scikit-fem + SciPy at equal accuracy."""

import tempfile
from pathlib import Path

import numpy as np
import skfem
from measure import best_seconds, command, report
from scipy.sparse.linalg import splu
from skfem.helpers import dot, grad

from calderon.forward.disk import DiskSolver, disk_solver
from calderon.geometry.fourier import basis, unit_ntd
from calderon.priors.catalogue import Draws, named_sampler
from calderon.runtime.threads import serial_blas

MODES = 32


def peer(refinements):
    """Linear triangles, with all that can be prepared done once, and our homogeneous correction."""
    mesh, element = skfem.MeshTri.init_circle(refinements), skfem.ElementTriP1()
    cells, rim = skfem.Basis(mesh, element, intorder=1), skfem.FacetBasis(mesh, element, intorder=6)
    x, y = np.rint((np.array(cells.global_coordinates()) + 1) * 127.5).astype(int)
    modes = basis(np.arctan2(*np.array(rim.global_coordinates())[::-1]), MODES)
    loads = [
        skfem.LinearForm(lambda v, w, f=f: f * v).assemble(rim) for f in np.moveaxis(modes, 2, 0)
    ]
    currents = np.asfortranarray(np.column_stack(loads)[1:])
    form = skfem.BilinearForm(lambda u, v, w: w.gamma * dot(grad(u), grad(v)))

    def solve(image):
        stiffness = form.assemble(cells, gamma=image[y, x])[1:, 1:].tocsc()
        factors = splu(stiffness, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        return currents.T @ factors.solve(currents)

    correction = unit_ntd(MODES) - solve(np.ones((256, 256)))
    return lambda images: np.stack([solve(image) + correction for image in images])


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "data.h5")
    command("simulate", "--prior", "three-phase", "-o", path)
    seconds, megabytes = command("simulate", "--prior", "three-phase", "-n", 10_000, "-o", path)
    report("10,000 three-phase samples, grid 128²: seconds", seconds, at_most=35)
    report("  peak memory, MB", megabytes, at_most=1000)
    report("  file, MB", path.stat().st_size / 2**20, at_most=1000)

images = Draws(named_sampler("three-phase"), 32, 0)[:]
exact = 2 * DiskSolver(1024)(images[:8]) - DiskSolver(512)(images[:8])  # Richardson, order 1.


def error(solve):
    signal = np.linalg.norm(exact - unit_ntd(MODES), axis=(1, 2))
    return np.mean(np.linalg.norm(solve(images[:8]) - exact, axis=(1, 2)) / signal)


for refinements in 5, 6, 7:
    theirs = peer(refinements)
    bound = error(theirs)
    grid = next(n for n in range(32, 513, 16) if error(disk_solver(n, MODES)) <= bound)
    ours = disk_solver(grid, MODES)
    with serial_blas():
        slow = best_seconds(lambda f=theirs: f(images[:2]), 2) / 2
    quick = best_seconds(lambda f=ours: f(images, threads=1)) / len(images)
    print(f"{4 ** (refinements + 1)} triangles, error {bound:.2%}; grid {grid}², {error(ours):.2%}")
    report(
        f"  one core, {1e3 * slow:.1f} ms against {1e3 * quick:.2f} ms", slow / quick, at_least=20
    )

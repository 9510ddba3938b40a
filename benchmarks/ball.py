"""The ball's solver against the closed form, and one large sample beside scikit-fem + SciPy."""

import time

import numpy as np
import skfem
from measure import best_seconds, report
from scipy import sparse
from scipy.sparse.linalg import cg, splu
from skfem.helpers import dot, grad

import calderon
from calderon.forward.ball import BallSolver, ball_solver
from calderon.geometry.ball_mesh import ball_hexahedra
from calderon.geometry.harmonics import concentric_ball_ntd, harmonics, unit_ball_ntd
from calderon.geometry.voxels import nearest_voxels, voxel_radii
from calderon.priors.volumes import lognormal
from calderon.runtime.threads import serial_blas

CORES = [(inner, radius) for radius in (0.3, 0.5, 0.7) for inner in (0.01, 0.1, 2, 10, 100)]
GRID = 44


def worst_errors(pixels, grid=None):
    """Of the eigenvalues of degrees 1 to 6, for each core."""
    volumes = [np.where(voxel_radii(pixels) < r, np.float32(inner), 1) for inner, r in CORES]
    ntd = calderon.simulate(conductivity=np.stack(volumes), grid=grid).data.ntd
    exact = np.array([concentric_ball_ntd(*core, 6).diagonal() for core in CORES])
    return np.abs(ntd.diagonal(0, 1, 2)[:, :48] / exact - 1).max(1)


for (inner, radius), error in zip(CORES, worst_errors(64), strict=True):
    report(f"core {inner:g}, radius {radius}, 64³ voxels, defaults: %", 100 * error, at_most=1)
grids = np.array([16, 24, 32, 48])
errors = [worst_errors(4 * grid, grid).mean() for grid in grids]
print(
    "grids", grids, "with four voxels a cell: mean errors, %", np.round(100 * np.array(errors), 3)
)
report("  order", -np.polyfit(np.log(grids), np.log(errors), 1)[0], at_least=1)

volume = lognormal(np.random.default_rng(0))
start = time.perf_counter()
ours = BallSolver(GRID, 8)
report(f"{len(ours.mesh.nodes):,} unknowns, 80 ports: planning, s", time.perf_counter() - start)

nodes, cells, _ = ball_hexahedra(GRID)
element = skfem.ElementHex1()
mesh = skfem.MeshHex(nodes.T.copy(), cells[:, (element.doflocs @ [4, 2, 1]).astype(int)].T.copy())
inner, surface = (kind(mesh, element, intorder=2) for kind in (skfem.Basis, skfem.FacetBasis))
voxels = nearest_voxels(np.moveaxis(np.array(inner.global_coordinates()), 0, -1), volume.shape)
modes = harmonics(np.moveaxis(np.array(surface.global_coordinates()), 0, -1), 8)
loads = [
    skfem.LinearForm(lambda v, w, f=f: f * v).assemble(surface) for f in np.moveaxis(modes, 2, 0)
]
currents = np.asfortranarray(np.column_stack(loads)[1:])
form = skfem.BilinearForm(lambda u, v, w: w.gamma * dot(grad(u), grad(v)))


def direct(stiffness):
    return splu(stiffness.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve(
        currents
    )


def iterative(stiffness):
    jacobi = sparse.diags_array(1 / stiffness.diagonal())
    return np.column_stack([cg(stiffness, b, rtol=1e-4, M=jacobi)[0] for b in currents.T])


with serial_blas():
    quick = best_seconds(lambda: ours(volume[None], threads=1), 3)
    single = best_seconds(lambda: ball_solver(GRID, 8)(volume[None], threads=1), 3)
    print(f"  ours, one core: {quick:.3f} s in double precision, {single:.3f} s in single")
    for solve in iterative, direct:
        start = time.perf_counter()
        theirs = currents.T @ solve(form.assemble(inner, gamma=volume.ravel()[voxels])[1:, 1:])
        slow = time.perf_counter() - start
        report(f"  scikit-fem, {solve.__name__}: {slow:.1f} s", slow / quick, at_least=10)
found = ours(volume[None])[0]
difference = np.linalg.norm((theirs - found)[:8, :8]) / np.linalg.norm(
    (found - unit_ball_ntd(8))[:8, :8]
)
report("  their difference in degrees 1 and 2, over the signal", difference)

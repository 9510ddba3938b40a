"""The ball's solver against the closed form, and one large sample beside scikit-fem + SciPy."""

import time

import numpy as np
import skfem
from measure import report
from scipy import sparse
from scipy.sparse.linalg import cg, splu
from skfem.helpers import dot, grad

import calderon
from calderon.forward.ball import ball_solver
from calderon.geometry.ball_mesh import ball_hexahedra
from calderon.geometry.harmonics import concentric_ball_ntd, harmonics
from calderon.geometry.voxels import nearest_voxels, voxel_radii
from calderon.priors.volumes import three_phase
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
report("  order", -np.polyfit(np.log(grids), np.log(errors), 1)[0], at_least=1.5)

volume = three_phase(np.random.default_rng(0))
start = time.process_time()
ours = ball_solver(GRID, 8)
report(f"{len(ours.mesh.nodes):,} unknowns, 80 ports: planning, s", time.process_time() - start)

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


def timed(work):
    """Seconds of one core."""
    start = time.process_time()
    with serial_blas():
        work()
    return time.process_time() - start


def peer(solve):
    return currents.T @ solve(form.assemble(inner, gamma=volume.ravel()[voxels])[1:, 1:])


quick = min(timed(lambda: ours(volume[None], threads=1)) for _ in range(4))
report("  one sample on one core, s", quick)
for solve in iterative, direct:
    slow = timed(lambda solve=solve: peer(solve))
    report(f"  scikit-fem, {solve.__name__}: {slow:.1f} s", slow / quick, at_least=10)

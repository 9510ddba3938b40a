"""The paper's priors through scikit-fem, with nothing corrected and no model named.

Each figure stands beside that of the same bodies and noise through calderon's own solver.
"""

import numpy as np
import skfem
from measure import report
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay
from skfem.helpers import dot, grad

import calderon
from calderon.forward.noise import add_noise
from calderon.geometry import fourier

BODIES, MODES, FEWER_MODES = 48, 32, (8, 12, 16, 24)
NOISE = {"shape": 0.02, "three-phase": 0.01, "lognormal": 0.01}


def unstructured(rim_nodes, seed=0):
    """Jittered rings of nodes, joined by Delaunay's rule."""
    rng, step = np.random.default_rng(seed), 2 * np.pi / rim_nodes
    rings = [np.exp(1j * step * np.arange(rim_nodes))]
    for radius in np.arange(1 - 0.87 * step, step / 2, -0.87 * step):
        count = round(radius * rim_nodes)
        jitter = 0.15 * step * rng.standard_normal((count, 2)) @ [1, 1j]
        rings.append(
            radius * np.exp(2j * np.pi * (np.arange(count) / count + rng.random())) + jitter
        )
    points = np.concatenate(rings)
    points = np.array([points.real, points.imag])
    return skfem.MeshTri(points, np.ascontiguousarray(Delaunay(points.T).simplices.T))


MESHES = {
    "4,096 triangles": lambda: (skfem.MeshTri.init_circle(5), skfem.ElementTriP1()),
    "16,384 triangles": lambda: (skfem.MeshTri.init_circle(6), skfem.ElementTriP1()),
    "unstructured": lambda: (unstructured(160, 1), skfem.ElementTriP1()),
    "unstructured, quadratic": lambda: (unstructured(96, 2), skfem.ElementTriP2()),
}


def ntd_matrices(mesh, element, images, n_modes=MODES):
    """Each triangle takes the conductivity of the pixel at its centre."""
    basis, rim = skfem.Basis(mesh, element), skfem.FacetBasis(mesh, element)
    x, y = rim.global_coordinates()
    waves = fourier.basis(np.arctan2(y, x), n_modes)
    load = skfem.LinearForm(lambda v, w: w.wave * v)
    currents = np.column_stack([load.assemble(rim, wave=wave) for wave in np.moveaxis(waves, 2, 0)])
    mean = load.assemble(rim, wave=np.ones_like(x))
    currents = (currents - np.outer(mean, currents.sum(0)) / mean.sum())[1:]
    column, row = np.rint((mesh.p[:, mesh.t].mean(1) + 1) / 2 * (images.shape[1] - 1)).astype(int)
    form = skfem.BilinearForm(lambda u, v, w: w.conductivity * dot(grad(u), grad(v)))
    matrices = []
    for image in images:
        cells = image[row, column].astype(float)[:, None] * np.ones_like(basis.dx)
        stiffness = form.assemble(basis, conductivity=cells)[1:, 1:].tocsc()
        matrices.append(currents.T @ splu(stiffness).solve(currents))
    return np.array(matrices)


def main():
    for prior, noise in NOISE.items():
        own = calderon.simulate(prior, BODIES, seed=2028, grid=256)
        truth = own.conductivity[:]

        def scores(matrices, truth=truth, noise=noise):
            noisy = add_noise(matrices, noise, np.random.default_rng(0))
            return calderon.score(calderon.reconstruct(noisy), truth)

        error = scores(own.data.ntd[:])["relative_l1"]
        report(f"{prior} at {noise:.0%} noise, our solver: relative L1", error)
        for name, made in MESHES.items():
            found = scores(matrices := ntd_matrices(*made(), truth))
            report(f"  {name}: as a multiple of that", found["relative_l1"] / error, at_most=1.3)
            report("    coverage", found["coverage"], at_least=0.85)
            least = min(scores(fourier.truncate(matrices, n))["coverage"] for n in FEWER_MODES)
            report(f"    the least coverage with {FEWER_MODES} modes", least, at_least=0.85)


if __name__ == "__main__":
    main()

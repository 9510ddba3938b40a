import numpy as np
import pytest
import skfem
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import Delaunay
from skfem.helpers import dot, grad

from calderon import InputError
from calderon.forward.schur import SchurSolver
from calderon.geometry.mesh import simplex_mesh, square_mesh


def by_scikit_fem(nodes, cells, conductivity, ports, ground):
    kind, element = (
        (skfem.MeshTri, skfem.ElementTriP1)
        if nodes.shape[1] == 2
        else (skfem.MeshTet, skfem.ElementTetP1)
    )
    basis = skfem.Basis(kind(nodes.T.copy(), cells.T.copy()), element())
    form = skfem.BilinearForm(lambda u, v, w: conductivity[:, None] * dot(grad(u), grad(v)))
    free = np.arange(len(nodes)) != ground
    stiffness = form.assemble(basis)[free][:, free]
    return ports[free].T @ spsolve(stiffness, ports[free]).reshape(free.sum(), -1)


@settings(deadline=None, max_examples=40, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    dimension=st.sampled_from([2, 3]),
    n_nodes=st.integers(5, 250),
    n_ports=st.integers(1, 14),
    density=st.sampled_from([0.02, 0.2, 1.0]),
    samples=st.integers(1, 19),
)
def test_any_mesh_and_any_ports_agree_with_scikit_fem(
    seed, dimension, n_nodes, n_ports, density, samples
):
    rng = np.random.default_rng(seed)
    nodes = rng.random((n_nodes, dimension))
    cells, ground = Delaunay(nodes).simplices, int(rng.integers(n_nodes))
    ports = rng.normal(size=(n_nodes, n_ports)) * (rng.random((n_nodes, n_ports)) < density)
    conductivity = np.exp(rng.normal(size=(samples, len(cells))))

    found = SchurSolver(simplex_mesh(nodes, cells), ports, ground=ground)(conductivity)

    for sample in 0, -1:
        expected = by_scikit_fem(nodes, cells, conductivity[sample], ports, ground)
        np.testing.assert_allclose(found[sample], expected, atol=1e-8 * np.abs(expected).max())


@pytest.fixture(scope="module")
def problem():
    mesh, rim = square_mesh(21)
    ports = sparse.csr_array(([1.0, -1, 1, -1], (rim[[0, 30, 11, 60]], [0, 0, 1, 1])), (22**2, 2))
    return mesh, ports, np.exp(np.random.default_rng(0).normal(size=(37, 21**2)))


def test_single_precision_differs_by_rounding_alone(problem):
    mesh, ports, conductivity = problem
    single = SchurSolver(mesh, ports, dtype=np.float32)(conductivity)
    np.testing.assert_allclose(single, SchurSolver(mesh, ports)(conductivity), atol=1e-4)


def test_neither_threads_nor_neighbouring_lanes_change_a_result(problem):
    mesh, ports, conductivity = problem
    solver = SchurSolver(mesh, ports)
    together = solver(conductivity, threads=1)
    np.testing.assert_array_equal(solver(conductivity, threads=3), together)
    np.testing.assert_array_equal(solver(conductivity[6:7]), together[6:7])


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
def test_an_impossible_conductivity_is_refused(problem, value):
    mesh, ports, conductivity = problem
    with pytest.raises(InputError, match="positive and finite"):
        SchurSolver(mesh, ports)(np.where(conductivity > 10, value, conductivity))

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
from calderon.forward import schur
from calderon.forward.schur import SchurSolver
from calderon.geometry.mesh import simplex_mesh, square_mesh


def by_scikit_fem(nodes, cells, conductivity, ports, ground):
    kind, element = (
        (skfem.MeshTri, skfem.ElementTriP1)
        if nodes.shape[1] == 2
        else (skfem.MeshTet, skfem.ElementTetP1)
    )
    basis = skfem.Basis(kind(nodes.T.copy(), cells.T.copy()), element())
    form = skfem.BilinearForm(
        lambda u, v, w: conductivity[:, None] * dot(grad(u), grad(v)), conductivity.dtype
    )
    free = np.arange(len(nodes)) != ground
    stiffness = form.assemble(basis)[free][:, free]
    return ports[free].T @ spsolve(stiffness, ports[free]).reshape(free.sum(), -1)


@settings(deadline=None, max_examples=40, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    dimension=st.sampled_from([2, 3]),
    n_nodes=st.integers(5, 450),
    n_ports=st.integers(1, 14),
    density=st.sampled_from([0.02, 0.2, 1.0]),
    samples=st.integers(1, 19),
)
@pytest.mark.slow
def test_any_mesh_and_any_ports_agree_with_scikit_fem(
    seed, dimension, n_nodes, n_ports, density, samples
):
    rng = np.random.default_rng(seed)
    nodes = rng.random((n_nodes, dimension))
    cells, ground = Delaunay(nodes).simplices, int(rng.integers(n_nodes))
    ports = rng.normal(size=(n_nodes, n_ports)) * (rng.random((n_nodes, n_ports)) < density)
    conductivity = np.exp(rng.normal(size=(samples, len(cells))))

    solver = SchurSolver(simplex_mesh(nodes, cells), ports, ground=ground)
    in_lanes, fields = solver(conductivity), solver.fields(conductivity)
    again = solver.potentials(conductivity, np.stack([ports] * samples))

    for sample in 0, -1:
        expected = by_scikit_fem(nodes, cells, conductivity[sample], ports, ground)
        for found in in_lanes, fields.matrices, ports.T @ fields.potentials, ports.T @ again:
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


def test_threads_that_share_one_sample_change_nothing():
    mesh, rim = square_mesh(130)
    ports = sparse.eye_array(len(mesh.nodes), format="csc")[:, rim[::40]]
    conductivity = np.exp(np.random.default_rng(0).normal(size=(1, len(mesh.cells))))
    solver = SchurSolver(mesh, ports)
    assert solver.plan(in_lanes=False).operations > schur._WORTH_SHARING
    alone = solver.fields(conductivity, threads=1)
    np.testing.assert_allclose(ports.T @ alone.potentials[0], alone.matrices[0], atol=1e-10)
    for threads in 2, 7:
        shared = solver.fields(conductivity, threads=threads)
        np.testing.assert_array_equal(shared.potentials, alone.potentials)
        np.testing.assert_array_equal(solver.singly(conductivity, threads=threads), alone.matrices)


def test_a_solid_is_cut_by_separators_no_larger_than_a_plane_of_its_nodes():
    """Jitter hides the planes from a cut by coordinates, and fine cells crowd one corner."""
    grid = skfem.MeshTet.init_tensor(*[np.arange(14.0)] * 3)
    nodes = (grid.p.T + np.random.default_rng(0).uniform(0.7, 1.3, grid.p.T.shape)) ** 2
    solver = SchurSolver(simplex_mesh(nodes, grid.t.T), np.eye(len(nodes), 1))
    assert solver.plan(in_lanes=False).fronts["pivots"][-1] <= 14**2


@pytest.mark.parametrize("phase", [0, 1.2j])
def test_fronts_large_enough_for_blas_agree_with_scikit_fem(phase):
    rng = np.random.default_rng(0)
    nodes, ports = rng.random((1500, 3)), rng.normal(size=(1500, 200))
    cells = Delaunay(nodes).simplices
    conductivity = np.exp(rng.normal(size=len(cells)) + phase * rng.uniform(-1, 1, len(cells)))
    expected = by_scikit_fem(nodes, cells, conductivity, ports, 0)

    solver = SchurSolver(simplex_mesh(nodes, cells), ports, ground=0)
    fields = solver.fields(conductivity[None])
    again = solver.potentials(conductivity[None], ports[None])

    for found in fields.matrices[0], ports.T @ fields.potentials[0], ports.T @ again[0]:
        np.testing.assert_allclose(found, expected, atol=1e-9 * np.abs(expected).max())

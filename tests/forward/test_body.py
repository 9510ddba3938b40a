from dataclasses import replace

import numpy as np
import pytest
import skfem
from scipy import sparse
from scipy.sparse.linalg import spsolve
from skfem.helpers import dot, grad

from calderon import InputError
from calderon.forward.body import BodyModel
from calderon.forward.disk import DiskSolver
from calderon.forward.electrodes import ElectrodeModel
from calderon.geometry.instrument import Electrodes, Protocol
from calderon.geometry.mesh import ElectrodeMesh

L = 5
PROTOCOL = Protocol.pairs(L, driven=True)
CURRENTS = PROTOCOL.distinct_currents[0].T


def round_body(dimension, refinements, count=L, coverage=0.5):
    """A disk or ball, and the facets of electrodes round its equator, the first from +x on."""
    mesh = (skfem.MeshTri.init_circle if dimension == 2 else skfem.MeshTet.init_ball)(refinements)
    rim = mesh.boundary_facets()
    middles = mesh.p[:, mesh.facets[:, rim]].mean(1)
    number, along = np.divmod(np.arctan2(middles[1], middles[0]) / (2 * np.pi) % 1 * count, 1)
    covered = (along < coverage) & (np.abs(middles[2:]) < 0.6).all(0)
    facets = [rim[covered & (number == i)] for i in range(count)]
    ours = ElectrodeMesh(mesh.p.T, mesh.t.T, tuple(mesh.facets[:, f].T for f in facets))
    return ours, mesh, facets


def by_scikit_fem(mesh, facets, conductivity, contact):
    """The potentials of the nodes and the electrodes, those of the electrodes summing to zero."""
    cells, kind = skfem.Basis(mesh, mesh.elem()), conductivity.dtype
    form = skfem.BilinearForm(lambda u, v, w: conductivity[:, None] * dot(grad(u), grad(v)), kind)
    mass = skfem.BilinearForm(lambda u, v, w: u * v)
    layers = [
        mass.assemble(skfem.FacetBasis(mesh, mesh.elem(), facets=part)) / z
        for part, z in zip(facets, contact, strict=True)
    ]
    loads, ones = np.hstack([np.asarray(layer.sum(1)) for layer in layers]), np.ones((1, L))
    system = sparse.block_array(
        [
            [form.assemble(cells) + sum(layers), -loads, None],
            [-loads.T, np.diag(loads.sum(0)), ones.T],
            [None, ones, None],
        ],
        format="csc",
    )
    solved = spsolve(system, np.pad(CURRENTS, ((len(loads), 1), (0, 0))))
    return solved[: len(loads)], solved[len(loads) : -1]


@pytest.fixture(scope="module", params=[(2, 3), (3, 2)], ids=["triangles", "tetrahedra"])
def body(request):
    ours, mesh, facets = round_body(*request.param)
    return BodyModel(ours), mesh, facets


@pytest.fixture(params=[0, 0.8j], ids=["real", "complex"])
def draw(request):
    rng = np.random.default_rng(0)
    return lambda *shape: np.exp(rng.normal(size=shape) + request.param * rng.uniform(-1, 1, shape))


def test_potentials_agree_with_scikit_fem(body, draw):
    model, mesh, facets = body
    conductivity, contact = draw(9, model.n_cells), draw(9, L) / 10
    nodes, electrodes = by_scikit_fem(mesh, facets, conductivity[-1], contact[-1])

    at = model.linearize(conductivity, contact, PROTOCOL)

    np.testing.assert_allclose(at.potentials[-1] @ CURRENTS, nodes, atol=1e-10)
    batch, lone = (model.impedance(conductivity[i:], contact[i:]) for i in (0, -1))
    for impedance in at.impedance, batch, lone:
        np.testing.assert_allclose(impedance[-1] @ CURRENTS, electrodes, atol=1e-10)


def test_derivatives_agree_with_finite_differences(body, draw):
    model = body[0]
    conductivity, contact, weights = draw(2, model.n_cells), draw(2, L) / 10, draw(2, L * L)
    change, shift = conductivity * (draw(2, model.n_cells) - 1), contact * (draw(2, L) - 1)
    above, below = (
        PROTOCOL.voltages(model.impedance(conductivity + step * change, contact + step * shift))
        for step in (1e-6, -1e-6)
    )
    expected = (above - below) / 2e-6

    at = model.linearize(conductivity, contact, PROTOCOL)

    jacobians = at.jacobian(), at.contact_jacobian()
    formed = jacobians[0] @ change[..., None] + jacobians[1] @ shift[..., None]
    np.testing.assert_allclose(formed[..., 0], expected, atol=1e-7)
    np.testing.assert_allclose(at.jvp(change, shift), expected, atol=1e-7)
    for product, jacobian in zip(at.vjp(weights), jacobians, strict=True):
        np.testing.assert_allclose(product[:, None], weights[:, None] @ jacobian, atol=1e-9)


def test_a_large_jacobian_is_reciprocal_homogeneous_and_sums_into_a_basis(draw):
    model = BodyModel(round_body(2, 5)[0])
    conductivity, contact = draw(1, model.n_cells), draw(L)
    basis = sparse.random_array((model.n_cells, 300), density=0.002, random_state=0)
    swapped = Protocol(currents=PROTOCOL.meters, meters=PROTOCOL.currents)

    at = model.linearize(conductivity, contact, PROTOCOL, threads=2)

    jacobian = at.jacobian()[0]
    reciprocal = model.linearize(conductivity, contact, swapped).jacobian()[0]
    np.testing.assert_allclose(reciprocal, jacobian, atol=1e-12)
    # Dividing the conductivity and multiplying the contacts by c multiplies the voltages by c.
    scaling = at.contact_jacobian() @ contact - jacobian @ conductivity[0]
    np.testing.assert_allclose(scaling, at.values, atol=1e-9)
    np.testing.assert_allclose(at.jacobian(basis)[0], jacobian @ basis, atol=1e-12)


def test_a_meshed_disk_converges_to_the_panel_model():
    def field(points):
        return 1 + 2 * np.exp(-np.square(np.abs(points - 0.3 - 0.2j) / 0.25))

    solver, contact = DiskSolver(64, 16), np.linspace(0.05, 0.2, 4)
    ring = ElectrodeModel(Electrodes.ring(4, np.pi / 4, first=np.pi / 8), 16, panels=24)
    expected = ring.impedance(solver.on_cells(field(solver.points()))[0], np.ones(96), contact)
    errors = []
    for refinements in 3, 4, 5:
        mesh = round_body(2, refinements, count=4)[0]
        found = BodyModel(mesh).impedance(field(mesh.centres @ [1, 1j])[None], contact)[0]
        errors.append(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    assert errors[2] < min(errors[1] / 2.5, errors[0] / 6, 4e-3)


@pytest.mark.parametrize(("metres", "siemens"), [(1, 1), (1e-3, 1e-6), (1e3, 1e6)])
def test_a_perfect_contact_is_the_limit_of_small_ones_in_any_units(body, metres, siemens):
    model = body[0]
    uniform = np.ones((1, model.n_cells))
    small = model.linearize(uniform, 1e-5, PROTOCOL)
    scaled = BodyModel(replace(model.mesh, nodes=model.mesh.nodes * metres))
    perfect = scaled.linearize(uniform * siemens, 0, PROTOCOL)
    area = metres ** (model.mesh.dimension - 1)
    np.testing.assert_allclose(perfect.values * siemens * area / metres, small.values, atol=3e-4)
    np.testing.assert_allclose(
        perfect.contact_jacobian() * area, small.contact_jacobian(), atol=0.02
    )


@pytest.mark.parametrize("points", [2, 4])
def test_point_electrodes_see_the_disks_closed_form(points):
    mesh = round_body(2, 5, count=4, coverage=0.04)[0]
    angles = np.array([0, 0.25, 1, 1.5]) * np.pi
    nearest = np.abs(mesh.nodes @ [1, 1j] - np.exp(1j * angles[:, None])).argmin(1)
    electrodes = (*nearest[:points, None, None], *mesh.electrodes[points:])
    angles[points:] += np.pi / 128
    a, b, m, n = np.exp(1j * angles)
    model = BodyModel(replace(mesh, electrodes=electrodes))
    impedance = model.impedance(np.ones((1, model.n_cells)), 0.01)[0]
    expected = np.log(abs((m - b) * (n - a) / (m - a) / (n - b))) / np.pi
    assert [0, 0, 1, -1] @ impedance @ [1, -1, 0, 0] == pytest.approx(expected, rel=2e-3)


def test_extreme_objects_are_solved_to_their_limit_or_refused():
    model = BodyModel(round_body(2, 4)[0])
    inside = np.hypot(*model.mesh.centres.T)[None] < 0.4
    for strong, stronger in (1e-7, 1e-30), (1e6, 1e9):
        found = (model.impedance(np.where(inside, value, 1)) for value in (strong, stronger))
        np.testing.assert_allclose(*found, atol=1e-5)
    with pytest.raises(InputError, match="too far apart"):
        model.impedance(np.where(inside, 1e13, 1))


SQUARE = ElectrodeMesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]], ([[0, 3]], [[1]]))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"cells": SQUARE.cells + 1}, "Count them from 0"),
        ({"cells": [[0, 1, 2, 3]]}, "no mesh"),
        ({"cells": [[0, 1, 2], [0, 2, 3], [0, 0, 1]]}, "Cell 2 .* no size"),
        ({"nodes": np.r_[SQUARE.nodes, [[5, 5]]]}, "node 4"),
        ({"nodes": np.where(SQUARE.nodes, np.nan, 0)}, "no size"),
        ({"electrodes": ([[0, 3]], [1, 2])}, "Electrode 2"),
        ({"electrodes": ([[0, 3]],)}, "1 electrodes"),
    ],
)
def test_an_unsound_mesh_is_refused(fault, message):
    with pytest.raises(InputError, match=message):
        BodyModel(replace(SQUARE, **fault))


@pytest.mark.parametrize(
    ("conductivity", "contact", "message"),
    [
        ([1, 1], 0, r"Give \(samples, 2\)"),
        ([[0, 1]], 0, "positive"),
        ([[-1 + 1j, 1]], 0, "positive"),
        ([[1, 1]], [1, 1, 1], "2 electrodes"),
        ([[1, 1]], -1, "not negative"),
        ([[1, 1]], np.nan, "finite"),
    ],
)
def test_impossible_values_are_refused(conductivity, contact, message):
    with pytest.raises(InputError, match=message):
        BodyModel(SQUARE).impedance(conductivity, contact)

from functools import cache

import numpy as np
import pytest
import skfem
from scipy import sparse
from skfem.helpers import dot, grad

from calderon.forward.disk import DiskSolver
from calderon.forward.electrodes import ElectrodeModel
from calderon.forward.ring import Ring
from calderon.geometry.fourier import unit_ntd
from calderon.geometry.instrument import Electrodes, Protocol

STEP = 2 * np.pi / 32  # Electrode edges fall on nodes of scikit-fem's circles.
STARTS, LENGTHS = np.array([0, 4, 9, 15, 20, 27]), np.array([1, 2, 3, 1, 2, 2])
UNEVEN = Electrodes(centres=STEP * (STARTS + LENGTHS / 2), widths=STEP * LENGTHS)
CONTACT = np.array([0.05, 0.1, 0.2, 0.05, 0.3, 0.1])


def inner(z):
    return 1 + 4 * np.exp(-(np.abs(z - 0.35j) ** 2) / 0.1) * (1 - np.abs(z) ** 2) ** 2


def reaching_the_rim(z):
    return np.exp(0.8 * z.real - 0.5 * z.imag**2)


@cache
def by_scikit_fem(body):
    """The weak form of Somersalo, Cheney and Isaacson, with quadratic elements."""
    mesh, element = skfem.MeshTri2.init_circle(6), skfem.ElementTriP2()
    form = skfem.BilinearForm(lambda u, v, w: body(w.x[0] + 1j * w.x[1]) * dot(grad(u), grad(v)))
    stiffness, couplings = form.assemble(skfem.Basis(mesh, element)), []
    for centre, width, contact in zip(UNEVEN.centres, UNEVEN.widths, CONTACT, strict=True):
        facets = mesh.facets_satisfying(
            lambda x, c=centre, w=width: (
                np.abs(np.angle((x[0] + 1j * x[1]) / np.exp(1j * c))) < w / 2
            ),
            boundaries_only=True,
        )
        under = skfem.FacetBasis(mesh, element, facets=facets)
        stiffness += skfem.BilinearForm(lambda u, v, w: u * v).assemble(under) / contact
        couplings.append(-skfem.LinearForm(lambda v, w: v).assemble(under) / contact)
    coupling = sparse.csr_array(np.array(couplings))
    own = sparse.diags_array(-coupling.sum(1))
    system = sparse.block_array([[stiffness, coupling.T], [coupling, own]], format="csr")
    centring = np.eye(6) - 1 / 6
    currents = np.r_[np.zeros((stiffness.shape[0] - 1, 6)), centring]
    return centring @ skfem.solve(system[1:, 1:], currents)[-6:]


def impedance(body, grid, n_modes, panels):
    solver, model = DiskSolver(grid, n_modes), ElectrodeModel(UNEVEN, n_modes, panels)
    ntd = solver.on_cells(body(solver.points()))[0]
    return model.impedance(ntd, body(np.exp(1j * model.middles)), CONTACT)


def test_refining_grid_and_panels_converges_to_scikit_fem():
    exact = by_scikit_fem(inner)
    panels = [2, 3, 4, 6]  # With more, the reference's own error at the edges shows.
    errors = [np.abs(impedance(inner, 8 * n, 16, n) - exact).max() for n in panels]

    # Both the bilinear cells and the graded panels are of second order.
    assert -np.polyfit(np.log(panels), np.log(errors), 1)[0] > 1.6
    assert errors[-1] < 2e-3 * np.abs(exact).max()


def test_a_body_that_varies_under_the_electrodes_agrees_with_scikit_fem():
    exact = by_scikit_fem(reaching_the_rim)
    assert (
        np.abs(impedance(reaching_the_rim, 128, 32, 8) - exact).max() < 3e-3 * np.abs(exact).max()
    )


def test_the_quick_update_equals_the_full_model_and_is_reciprocal():
    solver, model = DiskSolver(32, 16), ElectrodeModel(UNEVEN, 16)
    ntd, response = solver.on_cells(inner(solver.points()))[0], model.response(CONTACT)
    centring = np.eye(6) - 1 / 6
    quick = response.impedance + centring @ response.impedance_change(ntd - unit_ntd(16)) @ centring

    np.testing.assert_allclose(quick, model.impedance(ntd, np.ones(48), CONTACT), atol=1e-9)
    np.testing.assert_allclose(quick, quick.T, atol=1e-9)


def test_narrow_electrodes_measure_the_point_source_potential():
    ring = Electrodes.ring(8, 1e-3)
    z, (a, b, c, d) = (
        ElectrodeModel(ring).response(0.1).impedance,
        np.exp(1j * ring.centres[[0, 1, 3, 6]]),
    )
    exact = np.log(abs((c - b) * (d - a) / ((c - a) * (d - b)))) / np.pi
    assert z[3, 0] - z[3, 1] - z[6, 0] + z[6, 1] == pytest.approx(exact, rel=1e-5)


def test_position_effects_are_the_derivative():
    ring, protocol = Electrodes.ring(8, 0.01), Protocol.pairs(8)
    moved = Electrodes(centres=ring.centres + 1e-4 * np.eye(8)[3], widths=ring.widths)
    before, after = (Ring(electrodes, protocol, 0.1) for electrodes in (ring, moved))
    slope = (after.homogeneous - before.homogeneous) / 1e-4
    np.testing.assert_allclose(before.position_effects[3], slope, atol=2e-3)

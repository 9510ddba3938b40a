"""The pieces of the classical methods, each against a formula or a plain computation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from calderon.data.instruments import load_instrument
from calderon.forward.body import BodyModel
from calderon.geometry.cells import mesh_of
from calderon.geometry.instrument import Protocol
from calderon.inverse.classical import pairs, variation
from calderon.inverse.classical.electrodes import movement_effects
from calderon.inverse.classical.lattice import Lattice
from calderon.inverse.classical.priors import Matern


def lattice_of(name, cells):
    mesh = mesh_of(load_instrument(name), cells)
    return mesh, Lattice(mesh.nodes[mesh.cells], mesh.volumes)


@pytest.mark.parametrize(
    ("name", "count"), [("adjacent16", 104), ("kit4", 120), ("rpi", 496), ("opposite16", 96)]
)
def test_independent_pairs_give_every_value(name, count):
    protocol = load_instrument(name).protocol
    impedance = np.random.default_rng(0).normal(size=(protocol.currents.shape[1],) * 2)
    impedance += impedance.T
    found = pairs.independent_pairs(protocol)
    assert found.protocol.size == count
    np.testing.assert_allclose(
        found.expansion @ found.protocol.voltages(impedance),
        protocol.voltages(impedance),
        atol=1e-12,
    )


def test_too_many_pairs_are_thinned(monkeypatch):
    monkeypatch.setattr(pairs, "MOST_PAIRS", 50)
    protocol, impedance = Protocol.pairs(16), np.cov(np.random.default_rng(0).random((16, 99)))
    found = pairs.independent_pairs(protocol)
    assert (found.protocol.size, len(found.kept)) == (50, 100)
    np.testing.assert_allclose(
        found.expansion @ found.protocol.voltages(impedance),
        protocol.voltages(impedance)[found.kept],
    )


@pytest.mark.parametrize(("name", "cells"), [("thorax", 600), ("cylinder2x16", 8000)])
def test_cells_take_the_mean_of_a_linear_field(name, cells):
    mesh, lattice = lattice_of(name, cells)
    nodes = np.stack(np.meshgrid(*lattice.axes[::-1], indexing="ij")[::-1], -1)
    found = lattice.to_cells @ nodes.reshape(-1, mesh.dimension)
    np.testing.assert_allclose(found, mesh.centres, atol=1e-8)


@pytest.mark.parametrize(("name", "cells"), [("thorax", 600), ("cylinder2x16", 8000)])
def test_movement_effects_match_a_deformed_mesh(name, cells):
    device = load_instrument(name)
    mesh, step, contact = mesh_of(device, cells), 1e-6, 1e-5 * device.size
    unit, own = np.ones((1, len(mesh.cells))), np.unique(mesh.electrodes[2])
    at = BodyModel(mesh).linearize(unit, contact, device.protocol)
    effects = movement_effects(mesh, at.potentials[0])[:, 2]
    growth = mesh.nodes[own] - mesh.nodes[mesh.electrodes[2]].mean((0, 1))
    for effect, motion in zip(effects, [*np.eye(mesh.dimension), growth], strict=True):
        nodes = mesh.nodes.copy()
        nodes[own] += step * motion
        slope = (BodyModel(replace(mesh, nodes=nodes)).impedance(unit, contact) - at.impedance)[
            0
        ] / step
        assert np.linalg.norm(slope - effect) < 0.02 * np.linalg.norm(effect)


def test_the_prior_favours_no_direction():
    _, lattice = lattice_of("adjacent16", 4000)
    radii = np.hypot.outer(*lattice.axes[::-1]).ravel()
    variance = Matern(lattice).variance() / lattice.leeway**2
    assert variance[radii < 1] == pytest.approx(variance[radii.argmin()], rel=0.1)


def test_total_variation_reaches_the_minimum(monkeypatch):
    monkeypatch.setattr(variation, "_ROUNDS", 400)
    corners = np.random.default_rng(0).random((30, 3, 2))
    lattice, rng = Lattice(corners, np.full(30, 1 / 30)), np.random.default_rng(1)
    penalty, slopes = variation.Variation(lattice), rng.normal(size=(12, lattice.size))
    data = slopes @ (np.arange(lattice.size) > lattice.size / 2) + rng.normal(size=12)

    def cost(field):
        return np.square(slopes @ field - data).sum() / 2 + penalty(field[None])[0]

    system = variation.System(penalty.modes(slopes.astype(np.float32)), np.eye(12), 1.0, 0.5)
    (found,), _ = penalty.minimise(system, data[None], np.zeros((1, lattice.size), np.float32))
    polished = minimize(cost, found.astype(float), method="Powell", options={"maxiter": 3}).fun
    assert cost(found) < min(1.002 * polished, 0.5 * cost(0 * found))

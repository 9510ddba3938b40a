from dataclasses import replace

import numpy as np
import pytest

from calderon.forward.body import BodyModel
from calderon.forward.electrodes import ElectrodeModel
from calderon.geometry import polygon
from calderon.geometry.body import Meshed, Outline, Prism, boundary_facets, checked_outline
from calderon.geometry.builtin import BUILTIN
from calderon.geometry.cells import mesh_of
from calderon.geometry.disk_map import disk_map
from calderon.geometry.instrument import Instrument, Protocol
from calderon.geometry.mesh import simplex_sizes, square_to_disk
from calderon.geometry.named_outlines import evenly
from calderon.geometry.raster import Raster
from calderon.geometry.repair import sound_mesh
from calderon.geometry.transport import pulling, pushing, spreading
from calderon.inverse.conformal import on_disk
from calderon.priors.outlines import random_outline
from calderon.runtime.errors import InputError


def on_outline(points, count=8, share=0.3):
    points = checked_outline(points)
    widths = np.full(count, share * polygon.stations(points)[-1] / count)
    body = Outline(
        points=points, centres=evenly(points, count, 1.0, clockwise=False), widths=widths
    )
    return Instrument.on(body, name="test", protocol=Protocol.pairs(count))


def homogeneous(instrument, cells, contact=0.01):
    mesh = mesh_of(instrument, cells)
    impedance = BodyModel(mesh).impedance(np.ones((1, len(mesh.cells))), contact)[0]
    return instrument.protocol.voltages(impedance)


def error(values, exact):
    return np.linalg.norm(values - exact) / np.linalg.norm(exact)


def test_the_disks_meshes_converge_to_its_boundary_integral():
    ring = BUILTIN["adjacent16"]()
    exact = ElectrodeModel(ring.electrodes, panels=24).response(0.01).impedance
    coarse, fine = (
        error(homogeneous(ring, n), ring.protocol.voltages(exact)) for n in (1000, 9000)
    )

    assert fine < 0.0015 and fine < coarse / 4


@pytest.mark.parametrize("seed", range(16))
def test_any_outline_is_filled_by_a_sound_mesh_of_about_the_size_asked(seed):
    instrument = on_outline(random_outline(np.random.default_rng(seed), 10.0 ** (seed % 5 - 2)))
    body, mesh = instrument.body, mesh_of(instrument, 1500)

    assert 1000 < len(mesh.cells) < 2200
    assert mesh.volumes.sum() == pytest.approx(polygon.area(body.points), rel=0.01)
    covered = [simplex_sizes(mesh.nodes, facets).sum() for facets in mesh.electrodes]
    np.testing.assert_allclose(covered, body.widths, rtol=0.02)
    assert sound_mesh(mesh.nodes, mesh.cells, mesh.electrodes)[1] == ()
    assert np.abs(disk_map(body).conformal).max() < 1 + 1e-6


def test_an_outline_traced_along_pixels_needs_no_cell_for_each_step():
    circle = np.exp(2j * np.pi * np.arange(3000) / 3000) * 200
    x, y = np.rint(circle.real), np.rint(circle.imag)
    stairs = np.c_[x + 1j * y, np.roll(x, -1) + 1j * y].ravel()

    assert len(mesh_of(on_outline(stairs), 1000).cells) < 1500


def test_an_outline_that_crosses_itself_is_refused_with_the_place():
    with pytest.raises(InputError, match=r"crosses itself at \(1, 1\)"):
        checked_outline([0, 2 + 2j, 2, 2j])


def test_a_cylinders_tetrahedra_fit_together():
    mesh = mesh_of(BUILTIN["cylinder"](), 12_000)

    assert mesh.volumes.sum() == pytest.approx(np.pi * 0.1**2 * 0.2, rel=0.005)
    surface = simplex_sizes(mesh.nodes, boundary_facets(mesh.cells)).sum()
    assert surface == pytest.approx(2 * np.pi * 0.1 * 0.3, rel=0.005)
    areas = [simplex_sizes(mesh.nodes, facets).sum() for facets in mesh.electrodes]
    np.testing.assert_allclose(areas, 0.015**2, rtol=0.002)
    np.testing.assert_allclose(
        mesh.nodes[mesh.electrodes[16]].mean((0, 1)), [0, 0.1, 0.1], atol=2e-3
    )


def test_a_prism_with_electrodes_of_its_whole_height_is_flat():
    flat = BUILTIN["ellipse"]()
    body = Prism(
        section=flat.body, height=0.05, levels=np.full(16, 0.025), heights=np.full(16, 0.05)
    )
    solid = Instrument.on(body, name="solid", protocol=flat.protocol)

    assert error(0.05 * homogeneous(solid, 15_000, 1e-3), homogeneous(flat, 9000, 1e-3)) < 0.01


def test_a_solid_mesh_is_refined_with_its_electrodes():
    cylinder = BUILTIN["cylinder2x16"]()
    coarse = mesh_of(cylinder, 1)
    fine = mesh_of(replace(cylinder, body=Meshed(mesh=coarse)), 8 * len(coarse.cells))

    assert len(fine.cells) == 8 * len(coarse.cells)
    assert len(boundary_facets(fine.cells)) == 4 * len(boundary_facets(coarse.cells))
    assert fine.volumes.sum() == pytest.approx(coarse.volumes.sum())
    areas = [simplex_sizes(mesh.nodes, mesh.electrodes[3]).sum() for mesh in (coarse, fine)]
    assert areas[0] == pytest.approx(areas[1])


@pytest.mark.parametrize("name", ["kit4", "thorax", "cylinder"])
def test_maps_between_cells_and_pixels_keep_a_linear_function(name):
    raster = Raster.of(BUILTIN[name](), 32, 1000)
    mesh, step = raster.mesh, np.diff(raster.axes[0])[0]
    slope = np.array([1.0, -2.0, 3.0])[: mesh.dimension]
    exact = sum(map(np.multiply, slope, np.meshgrid(*raster.axes[::-1], indexing="ij")[::-1]))
    image = raster.from_nodes((mesh.nodes @ slope)[None], outside=np.nan)

    np.testing.assert_array_equal(np.isfinite(image[0]), raster.inside)
    np.testing.assert_allclose(image[0, raster.inside], exact[raster.inside], atol=0.2 * step)
    assert error(raster.to_cells(image)[0], mesh.centres @ slope) < 0.06
    assert error(raster.from_cells((mesh.centres @ slope)[None])[0], exact * raster.inside) < 0.15


def test_the_conformal_map_of_a_square_is_the_elliptic_function():
    found = disk_map(on_outline([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]).body)

    assert np.abs(found.conformal - square_to_disk(found.mesh.nodes @ [1, 1j])).max() < 0.005


@pytest.mark.parametrize("name", ["thorax", "rectangle"])
def test_the_ring_on_the_conformal_disk_measures_what_the_body_does(name):
    instrument = BUILTIN[name]()
    ring = on_disk(instrument).electrodes
    contact = 1e-5 * ring.widths / instrument.body.widths
    values = instrument.protocol.voltages(ElectrodeModel(ring).response(contact).impedance)

    np.testing.assert_allclose(values, homogeneous(instrument, 20_000, 1e-5), rtol=0.02)


def test_an_image_comes_back_from_the_disk():
    thorax, axis = BUILTIN["thorax"](), np.linspace(-1, 1, 96)
    image = spreading(thorax, (96, 96), 96)((3 + axis + np.sin(2 * axis)[:, None])[None])
    inside = Raster.of(thorax, 96).inside

    assert np.ptp(image[0, inside]) > 2.5
    assert (
        np.abs(pushing(thorax, 96)[0](pulling(thorax, 96, 96)(image)) - image)[0, inside].max()
        < 0.15
    )

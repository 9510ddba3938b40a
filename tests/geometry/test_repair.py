import numpy as np
import pytest

from calderon.forward.body import BodyModel
from calderon.geometry.builtin import BUILTIN
from calderon.geometry.cells import mesh_of
from calderon.geometry.repair import sound_mesh
from calderon.runtime.errors import InputError


@pytest.fixture(params=["thorax", "cylinder2x16"])
def mesh(request):
    return mesh_of(BUILTIN[request.param](), 600)


def impedance(mesh):
    return BodyModel(mesh).impedance(np.ones((1, len(mesh.cells))), 1e-3)


def inner_node(mesh):
    return np.linalg.norm(mesh.nodes - mesh.nodes.mean(0), axis=1).argmin()


def test_a_spoilt_mesh_is_mended_into_the_same_body(mesh):
    d, count = mesh.dimension, len(mesh.nodes)
    scrap = 5 + np.r_[np.zeros((1, d)), 0.01 * np.eye(d)]
    nodes = np.r_[mesh.nodes, mesh.nodes, scrap, np.full((1, d), 9.0)]
    cells = mesh.cells.copy()
    cells[::3, :2] = cells[::3, 1::-1]
    cells[::2] += count
    collapsed = np.r_[cells[0, :-1], cells[0, 0]]
    cells = np.r_[cells, cells[:2], [collapsed], [2 * count + np.arange(d + 1)]]
    electrodes = [np.unique(facets) + 1 for facets in mesh.electrodes]
    electrodes[2] = np.r_[electrodes[2], inner_node(mesh) + 1]
    mended, (note,) = sound_mesh(nodes, cells + 1, electrodes, base=1)

    np.testing.assert_allclose(impedance(mended), impedance(mesh), atol=1e-7)
    for word in "merged", "unused", "3 repeated or flat", "flipped", "1 loose", "electrode 3 moved":
        assert word in note


def test_a_flat_triangle_inside_is_shared_out_without_a_cut():
    nodes = [[0, 0], [2, 0], [1, 0], [1, 1], [1, -1]]
    cells = [[0, 2, 3], [2, 1, 3], [0, 1, 2], [0, 4, 1]]
    mended, (note,) = sound_mesh(nodes, cells, [[3], [4]])

    np.testing.assert_allclose(mended.volumes, 0.5)
    assert len(mended.cells) == 4 and "1 repeated or flat" in note
    with pytest.raises(InputError, match=r"cut at \("):
        sound_mesh(nodes, [*cells[:2], cells[3]], [[3], [4]])


def test_a_fold_is_refused_with_the_place(mesh):
    nodes = mesh.nodes.copy()
    nodes[inner_node(mesh), 0] += 0.08
    with pytest.raises(InputError, match=r"overlap at \("):
        sound_mesh(nodes, mesh.cells, mesh.electrodes)


def test_two_bodies_are_refused(mesh):
    nodes, cells = (
        np.r_[mesh.nodes, mesh.nodes + 1],
        np.r_[mesh.cells, mesh.cells + len(mesh.nodes)],
    )
    with pytest.raises(InputError, match="not joined"):
        sound_mesh(nodes, cells, mesh.electrodes)


def test_faulty_electrodes_are_named(mesh):
    for faulty, cause in (
        ([inner_node(mesh)], r"Electrode 2, at \(.*from the mesh's boundary"),
        (mesh.electrodes[0][0, :1], "Electrodes 1 and 2 touch"),
        ([len(mesh.nodes)], "Electrode 2 names node"),
        ([], "Electrode 2 has no nodes"),
    ):
        with pytest.raises(InputError, match=cause):
            sound_mesh(mesh.nodes, mesh.cells, [mesh.electrodes[0], faulty])


def test_an_electrode_just_off_the_boundary_is_moved_onto_it(mesh):
    node = mesh.electrodes[0][0, 0]
    nodes = np.r_[mesh.nodes, [mesh.nodes[node] + 1e-4]]
    mended, _ = sound_mesh(nodes, mesh.cells, [[len(mesh.nodes)], mesh.electrodes[1]])

    assert mended.electrodes[0].tolist() == [[node]]

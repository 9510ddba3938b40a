import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from calderon.data.instruments import instrument_from_json, instrument_to_json, load_instrument
from calderon.data.read import read
from calderon.forward.body import BodyModel
from calderon.geometry import polygon
from calderon.geometry.body import Meshed, boundary_facets
from calderon.geometry.cells import mesh_of
from calderon.geometry.landmarks import is_same_body, landmarks
from calderon.quality.likeness import Template
from calderon.quality.reference import with_own_reference
from calderon.quality.verification import verify
from calderon.runtime.errors import InputError

RING = 'electrodes = 8\ndirection = "clockwise"\n'
BOX = "outline = [[-2, -1], [2, -1], [2, 1], [-2, 1]]\n"
PLACES = "positions = [[0, 1], [2, 0], [0, -1], [-2, 0]]\n"


def described(folder, text):
    (folder / "body.toml").write_text(text)
    return load_instrument(folder / "body.toml")


def centres(instrument):
    mesh = mesh_of(instrument, 1500)
    return np.array([mesh.nodes[facets].mean((0, 1)) for facets in mesh.electrodes])


def coarse(name):
    return mesh_of(load_instrument(name), 600)


def test_the_manuals_thorax_is_the_built_in_one_and_its_other_files_load(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/bodies.md").read_text()
    files = [text for text in re.findall(r"```toml\n(.*?)```", manual, re.S) if "mesh" not in text]
    found = [described(tmp_path, text) for text in files]

    assert is_same_body(landmarks(load_instrument("thorax")), found[0])
    assert [instrument.dimension for instrument in found] == [2, 2, 3, 2]


def test_points_and_positions_take_their_unit(tmp_path):
    instrument = described(tmp_path, BOX + PLACES + 'unit = "cm"\nwidth = "5 mm"\nheight = "1 cm"')

    np.testing.assert_allclose(
        100 * centres(instrument), [[0, 1], [2, 0], [0, -1], [-2, 0]], atol=0.02
    )
    np.testing.assert_allclose(instrument.body.widths, 0.005)
    assert instrument.height == 0.01


@pytest.mark.parametrize(
    "text", ["Y (cm),X (cm)\n-1,-2\n1,-2\n1,2\n-1,2\n-1,-2\n", "-2 2 2 -2\n-1 -1 1 1\n"]
)
def test_an_outline_in_a_file_may_run_either_way_and_be_closed(tmp_path, text):
    (tmp_path / "rim.csv").write_text(text)
    instrument = described(tmp_path, RING + 'outline = "rim.csv"')

    assert polygon.area(instrument.body.points) == 8
    np.testing.assert_allclose(centres(instrument)[:3], [[0, 1], [1.5, 1], [2, 0]], atol=0.02)


def test_rings_are_numbered_one_after_another(tmp_path):
    sizes = 'radius = "5 cm"\nheight = "10 cm"\nlevels = ["7 cm", "2 cm"]\ncurrent = "1 mA"'
    instrument = described(tmp_path, RING + sizes)

    expected = [[0, 0.05, 0.07], [0.05, 0, 0.07], [0, 0.05, 0.02]]
    np.testing.assert_allclose(centres(instrument)[[0, 2, 8]], expected, atol=1e-3)
    assert (instrument.conductivity_unit, instrument.height) == ("S/m", None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (RING + 'outline = "torso"', "one of thorax"),
        (RING + 'outline = "thorax"\nradius = "1 m"', "no radius"),
        (RING + "outline = [[0, 0], [1, 1], [1, 0], [0, 1]]", "crosses itself"),
        (RING + "outline = [[0, 0], [1, 1], [nan, 0]]", "plain numbers"),
        (RING + BOX + 'width = "1 cm"', "needs the body's `unit`"),
        (RING + BOX + "width = 2", "touches its neighbour"),
        (BOX + PLACES.replace("[2, 0]", "[1, 0]"), r"Electrode 2, at \(1, 0\)"),
        (BOX + PLACES + "electrodes = 5", "4 positions"),
        (RING + 'rings = 2\nradius = "5 cm"', "height"),
        (RING + 'levels = ["1 cm", "11 mm"]\nradius = "5 cm"\nheight = "9 cm"', "1 and 9 touch"),
        (RING + 'levels = ["9 cm"]\nradius = "5 cm"\nheight = "9 cm"', "past the top"),
        (RING + 'rings = 33\nradius = "5 cm"\nheight = "9 cm"', "1 to 32"),
        (RING + 'mesh = "absent.msh"', "a file in"),
    ],
)
def test_a_bad_body_gets_one_line_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause) as caught:
        described(tmp_path, text)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["thorax", "cylinder2x16"])
@pytest.mark.parametrize("meshed", [False, True])
def test_a_body_survives_being_stored_in_a_version_that_older_readers_refuse(name, meshed):
    mesh = coarse(name)
    text = instrument_to_json(
        load_instrument((mesh.nodes, mesh.cells, mesh.electrodes) if meshed else name)
    )

    assert instrument_to_json(instrument_from_json(text)) == text
    assert json.loads(text)["format_version"] == 2
    assert json.loads(instrument_to_json(load_instrument("kit4")))["format_version"] == 1
    with pytest.raises(InputError, match="damaged"):
        instrument_from_json(text.replace('"unit"', '"lost"'))


@pytest.mark.parametrize("name", ["thorax", "cylinder2x16"])
@pytest.mark.parametrize(("suffix", "named"), [(".msh", True), (".msh", False), (".vtu", False)])
def test_a_mesh_files_electrodes_are_its_named_or_tagged_facets(
    tmp_path, capsys, name, suffix, named
):
    meshio, mesh = pytest.importorskip("meshio"), coarse(name)
    d, count, facets = mesh.dimension, len(mesh.electrodes), boundary_facets(mesh.cells)
    tags = np.ones(len(facets), int)
    for number, own in enumerate(mesh.electrodes):
        tags[np.isin(facets, own).all(1)] = 99 - number if named else 2 + number
    kinds, data = ("line", "triangle", "tetra")[d - 2 :], [tags, np.ones(len(mesh.cells), int)]
    meshio.Mesh(
        np.pad(mesh.nodes, ((0, 0), (0, 3 - d))),
        list(zip(kinds, (facets, mesh.cells), strict=False)),
        cell_data={"gmsh:physical": data, "gmsh:geometrical": data},
        field_data={f"Electrode_{k + 1}": [99 - k, d - 1] for k in range(count)} if named else {},
    ).write(tmp_path / f"a{suffix}", "gmsh22" if suffix == ".msh" else None)
    capsys.readouterr()
    found = load_instrument(tmp_path / f"a{suffix}").body.mesh

    assert [set(own.flat) for own in found.electrodes] == [set(own.flat) for own in mesh.electrodes]
    assert capsys.readouterr() == ("", "")


def test_electrodes_are_placed_on_a_bare_mesh(tmp_path):
    meshio, mesh = pytest.importorskip("meshio"), coarse("cylinder2x16")
    meshio.write_points_cells(tmp_path / "a.vtu", 1000 * mesh.nodes, [("tetra", mesh.cells)])
    places = np.array([[0, 100, 50], [100, 0, 50], [0, -100, 150], [-100, 0, 150]])
    text = f'mesh = "a.vtu"\nunit = "mm"\nwidth = "2 cm"\npositions = {places.tolist()}'

    np.testing.assert_allclose(1000 * centres(described(tmp_path, text)), places, atol=2)
    with pytest.raises(InputError, match="names 0 electrodes"):
        load_instrument(tmp_path / "a.vtu")


def test_a_damaged_mesh_or_a_missing_meshio_gets_one_line(tmp_path, monkeypatch):
    pytest.importorskip("meshio")
    (tmp_path / "a.msh").write_text("$MeshFormat\n2.2 0 8\n$End")
    with pytest.raises(InputError, match="no triangles"):
        load_instrument(tmp_path / "a.msh")
    monkeypatch.setitem(sys.modules, "meshio", None)
    with pytest.raises(InputError, match="pip install meshio"):
        load_instrument(tmp_path / "a.msh")


@pytest.mark.parametrize(("name", "is_disk"), [("thorax", False), ("adjacent16", True)])
def test_a_data_file_uses_its_own_eidors_model(tmp_path, name, is_disk):
    mesh, protocol = coarse(name), load_instrument(name).protocol

    def structs(rows, *names):
        return np.array(rows, [(field, object) for field in names])

    patterns = zip(protocol.currents[::13], np.split(protocol.meters, 16), strict=True)
    model = {
        "nodes": mesh.nodes,
        "elems": mesh.cells + 1,
        "electrode": structs([(np.unique(own) + 1, 0.01) for own in mesh.electrodes], "nodes", "z"),
        "stimulation": structs(list(patterns), "stim_pattern", "meas_pattern"),
    }
    savemat(tmp_path / "a.mat", {"fmdl": model, "vi": {"meas": np.arange(1.0, 209)}})

    assert (read(tmp_path / "a.mat").instrument.body is None) == is_disk
    assert read(tmp_path / "a.mat", instrument="ellipse").instrument.name == "ellipse"
    np.testing.assert_allclose(
        centres(load_instrument(tmp_path / "a.mat")), centres(load_instrument(name)), atol=0.01
    )


def test_borsics_thorax_is_read(shared):
    body = load_instrument(shared / "eidors/borsic01mdl3.mat").body

    assert (len(body.mesh.nodes), len(body.mesh.cells), body.count) == (799, 1404, 64)
    assert sorted(body.mesh.electrodes[0].flat) == [0, 1]
    assert polygon.area(body.outline.points) == pytest.approx(body.mesh.volumes.sum())


def test_pyeits_mesh_and_protocol_give_pyeits_voltages(tmp_path):
    pytest.importorskip("pyeit")
    from pyeit import mesh as meshes
    from pyeit.eit import fem, protocol
    from pyeit.mesh.shape import thorax

    mesh, patterns = meshes.create(16, h0=0.15, fd=thorax), protocol.create(16, dist_exc=3)
    expected = fem.EITForward(mesh, patterns).solve_eit()
    arrays = {name: getattr(mesh, name) for name in ("node", "element", "el_pos")} | vars(patterns)
    np.savez(tmp_path / "a.npz", **arrays, v1=expected)

    for source in (mesh, patterns), tmp_path / "a.npz", read(tmp_path / "a.npz").instrument:
        instrument = load_instrument(source)
        assert isinstance(instrument.body, Meshed)
        impedance = BodyModel(mesh_of(instrument)).impedance(np.ones((1, len(mesh.element))))
        np.testing.assert_allclose(instrument.protocol.voltages(impedance)[0], expected, atol=1e-8)


def test_the_phase_follows_the_real_part_through_the_checks(tmp_path):
    model = Template.of(load_instrument("adjacent16")).model * np.array([[1], [1.03], [1.06]])
    phases = 0.1 * np.sin(np.arange(208) / 13 * np.pi / 8) * np.array([[0.5], [1], [1.5]])
    frames = -model * np.exp(1j * (phases + 0.6))
    frames[:, 7] = np.nan
    np.save(tmp_path / "a.npy", frames)
    data = with_own_reference(verify(read(tmp_path / "a.npy")))

    expected = np.where(np.isnan(frames), np.nan, model * np.exp(1j * phases))
    np.testing.assert_allclose(data.phasors[:], expected, rtol=5e-3)
    np.testing.assert_array_equal(np.isnan(data.quadrature), np.isnan(data.voltages))
    np.testing.assert_array_equal(data.reference_phasor, data.phasors[:1][0])


def test_rpis_text_files_have_the_phase_of_its_matlab_file(shared):
    text = read(shared / "eidors/rpi/ACT2000r.txt").phasors[:1]
    turned = read(shared / "eidors/Rensselaer_EIT_Phantom.mat").phasors[:1]

    assert np.abs(text.imag).max() > 1e-3
    np.testing.assert_allclose(np.abs(text), np.abs(turned), atol=1e-5)

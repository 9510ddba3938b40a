import numpy as np
import pytest

import calderon
from calderon.data.instruments import instrument_from_json, instrument_to_json
from calderon.forward.body import BodyModel
from calderon.geometry.cells import mesh_of
from calderon.runtime.errors import InputError

BOX = "outline = [[0, 0], [30, 0], [30, 20], [0, 20]]\n"
PLACES = [[10, 10], [0, 10], [20, 10], [30, 10], [15, 20]]


def described(folder, text):
    (folder / "sheet.toml").write_text(text)
    return calderon.load_instrument(folder / "sheet.toml")


def test_two_pads_on_a_wide_sheet_have_the_resistance_of_two_wires(tmp_path):
    places = "positions = [[-1, 0], [1, 0], [0, 9], [0, -9]]\nwidth = 0.4\n"
    mesh = mesh_of(
        described(tmp_path, "outline = [[-16, -16], [16, -16], [16, 16], [-16, 16]]\n" + places),
        15_000,
    )
    impedance = BodyModel(mesh).impedance(np.ones((1, len(mesh.cells))))[0]

    assert [1, -1] @ impedance[:2, :2] @ [1, -1] == pytest.approx(np.arccosh(5) / np.pi, rel=0.02)


def test_a_grid_is_numbered_in_rows_from_the_top_left(tmp_path):
    centres = mesh_of(described(tmp_path, BOX + "grid = [2, 3]")).electrode_centres

    np.testing.assert_allclose(centres, [[x, y] for y in (15, 5) for x in (5, 15, 25)])


def test_electrodes_inside_and_on_the_rim_keep_their_places_in_files_and_meshes(tmp_path):
    instrument = described(tmp_path, f"{BOX}positions = {PLACES}\nwidth = 1")
    mesh = instrument.body.mesh
    stored = instrument_from_json(instrument_to_json(instrument))
    by_nodes = calderon.load_instrument(
        (mesh.nodes, mesh.cells, list(map(np.unique, mesh.electrodes)))
    )

    assert "2 of the electrodes lie inside" in instrument.notes[0]
    assert mesh.volumes.sum() == pytest.approx(600)
    for each in instrument, stored, by_nodes:
        assert each.body.inner_electrodes.tolist() == [True, False, True, False, False]
        np.testing.assert_allclose(each.body.mesh.electrode_centres, PLACES, atol=0.05)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("grid = [4]", "rows and columns"),
        ("grid = [40, 40]", "rows and columns"),
        ("grid = [2, 2]\nelectrodes = 6", "rows and columns"),
        ("grid = [2, 3]\nwidth = 9.5", "touches another or the rim"),
        ("grid = [2, 3]\nrings = 2", "rings"),
        (f"positions = {[*PLACES, [40, 10]]}", "Electrode 6, at .* from the outline"),
        (f"positions = {PLACES[1:]}", "Electrode 2, at .* from the outline"),
        (f"positions = {[*PLACES, PLACES[0]]}", "same position"),
        ("positions = [[2, 2], [3, 2], [3, 3], [2, 3]]", "in the same unit"),
    ],
)
def test_a_sheet_that_cannot_be_meant_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        described(tmp_path, BOX + text)

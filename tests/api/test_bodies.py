from dataclasses import replace

import numpy as np
import pytest

import calderon
from calderon.data.instruments import load_instrument
from calderon.data.measurement import ElectrodeData
from calderon.forward.images import ImageModel
from calderon.geometry.raster import canvas_of
from calderon.quality.likeness import Template
from calderon.quality.verification import verify
from calderon.runtime.errors import InputError
from calderon.studies.wrong_body import PIXELS, wrong_body_cases


@pytest.mark.slow
def test_a_mesh_of_the_disk_gives_the_disks_voltages():
    simulated = calderon.simulate("broad", 2, instrument="rpi", pixels=128)
    found = ImageModel(simulated.data.instrument, 128, 12_000).voltages(
        simulated.conductivity, 0.01
    )

    assert np.linalg.norm(found - simulated.data.voltages) < 0.02 * np.linalg.norm(found)


@pytest.mark.parametrize(("name", "grid"), [("rectangle", 32), ("cylinder2x16", 16)])
def test_a_dataset_holds_its_body_and_passes_the_checks(tmp_path, name, grid):
    options = {"instrument": name, "grid": grid}
    first = calderon.simulate(
        "broad", 3, pixels=24, noise=0.005, output=tmp_path / "a.npz", **options
    )
    again = calderon.simulate(conductivity=tmp_path / "a.npz", noise=0.005, **options)
    canvas = canvas_of(first.data.instrument, 24)

    np.testing.assert_array_equal(np.load(tmp_path / "a.npz")["y"], canvas.axes[1])
    np.testing.assert_allclose(again.data.voltages, first.data.voltages)
    assert verify(first.data).notes == ()

    dead, voltages = first.data.instrument.protocol.probes[:, 4], -first.data.voltages
    voltages[:, dead] = 0
    sign, *_, lost = verify(replace(first.data, voltages=voltages)).notes
    assert "opposite sign" in sign and lost.endswith("electrode 5.")


def test_an_image_lies_where_its_coordinates_say(tmp_path):
    x, y = np.linspace(-0.2, 0.3, 101), np.linspace(0.15, -0.15, 61)
    np.savez(tmp_path / "a.npz", conductivity=3 + 5 * x + 4 * y[:, None], x=x, y=y)
    simulated = calderon.simulate(conductivity=tmp_path / "a.npz", instrument="thorax", grid=24)
    canvas = canvas_of(simulated.data.instrument, 101)

    expected = 3 + 5 * canvas.axes[0] + 4 * canvas.axes[1][:, None]
    assert np.abs(simulated.conductivity[0] - expected)[canvas.inside].max() < 0.03


def test_an_empty_body_shows_a_wrong_first_electrode_or_outline():
    thorax = load_instrument("thorax")
    turned = np.roll(Template.of(thorax).impedance, 4, (0, 1))
    for impedance, cause in (
        (turned, "electrode 1 at"),
        (Template.of(load_instrument("adjacent16")).impedance, "round"),
    ):
        with pytest.raises(InputError, match=cause):
            verify(
                ElectrodeData(instrument=thorax, voltages=thorax.protocol.voltages(impedance)[None])
            )


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.slow
def test_the_shipped_model_images_a_thorax_whose_outline_is_wrong(absolute):
    thorax = load_instrument("thorax")
    errors = []
    for truth, frame, reference in zip(*wrong_body_cases(thorax, "organs", 3, 7), strict=True):
        image = calderon.reconstruct(
            frame, reference=None if absolute else reference, instrument=thorax, pixels=PIXELS
        )
        errors.append(
            np.abs(image.conductivity[0] - truth)[image.inside].sum() / truth[image.inside].sum()
        )

    assert image.model[0] == "thorax" and np.mean(errors) < 0.1
    assert ((image.lower <= truth) & (truth <= image.upper))[0, image.inside].mean() > 0.7


@pytest.mark.slow
def test_a_model_trained_on_an_outline_serves_that_body_alone(tmp_path):
    body, model = tmp_path / "l.toml", tmp_path / "l.safetensors"
    body.write_text(
        "outline = [[0, 0], [3, 0], [3, 2], [2, 2], [2, 3], [0, 3]]\n"
        'electrodes = 12\ndirection = "clockwise"'
    )
    sizes = {"steps": 2, "count": 32, "hidden_channels": 8, "depth": 1, "batch": 12}
    calderon.train(instrument=body, output=model, **sizes)
    image = calderon.reconstruct(
        calderon.simulate("broad", instrument=body, grid=32), model=model, pixels=30
    )

    assert image.inside.sum() == 800 and np.isfinite(image.conductivity).all()
    for name, chosen in ("thorax", model), ("adjacent16", "thorax"), ("ellipse", "ring16"):
        with pytest.raises(InputError, match="body or electrodes differ"):
            calderon.reconstruct(
                Template.of(load_instrument(name)).model, instrument=name, model=chosen
            )
    with pytest.raises(InputError, match="flat body"):
        calderon.train(instrument="cylinder", architecture="polar", **sizes)

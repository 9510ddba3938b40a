"""The operator for any body, on data from meshes that its training never solves on."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest

import calderon
from calderon.forward.body import BodyModel
from calderon.geometry.cells import mesh_of
from calderon.inverse.calibration import calibrate
from calderon.inverse.learned.lattice.served import is_usual_cylinder
from calderon.learning.architectures import usual_architecture
from calderon.runtime.errors import InputError

TINY = {"steps": 2, "count": 16, "hidden_channels": 8, "depth": 3, "batch": 4}


def measured(instrument, bodies, cells, slip=0.015):
    """With misplaced electrodes, unequal contacts and 0.1% noise. Bodies give log γ at points."""
    rng, mesh = np.random.default_rng(0), mesh_of(instrument, cells, even=True)
    slips = rng.normal(0, slip * instrument.size, mesh.electrode_centres.shape)
    if mesh.dimension == 3:
        outward = mesh.electrode_centres * [1, 1, 0] / instrument.size
        slips -= outward * np.vecdot(slips, outward)[:, None]
    mesh = mesh.slipped(slips)
    logs = np.array([0 * mesh.volumes, *(body(mesh.centres) for body in bodies)])
    contacts = 0.02 * instrument.size * rng.lognormal(0, 0.5, len(slips))
    volts = instrument.protocol.voltages(BodyModel(mesh).impedance(np.exp(logs), contacts))
    noisy = volts[1:] + 1e-3 * volts[0].std() * rng.standard_normal(volts[1:].shape)
    return calderon.ElectrodeData(instrument=instrument, voltages=noisy, reference=volts[0])


def ball(centre, radius, contrast):
    return lambda points: contrast * (np.linalg.norm(points - centre, axis=-1) < radius)


def points_of(image):
    return np.stack(np.meshgrid(*image.axes[::-1], indexing="ij")[::-1], -1)


def centre_of(image, frame=0):
    sizes = np.abs(np.log1p(image.change[frame]))
    return points_of(image)[sizes > sizes.max() / 2].mean(0)


@pytest.mark.parametrize(
    ("text", "architecture"),
    [
        ('outline = "thorax"', "polar"),
        ('outline = "rectangle"\nsize = ["40 cm", "10 cm"]', "lattice"),
        ("outline = [[0, 0], [4, 0], [4, 4], [3, 4], [3, 1], [1, 1], [1, 4], [0, 4]]", "lattice"),
        ('radius = "1 m"\nheight = "1 m"\nrings = 2', "lattice"),
    ],
)
def test_bodies_that_no_map_to_the_disk_suits_get_the_lattice(tmp_path, text, architecture):
    (tmp_path / "a.toml").write_text(f'{text}\nelectrodes = 8\ndirection = "clockwise"')

    assert usual_architecture(calderon.load_instrument(tmp_path / "a.toml")) == architecture


@pytest.mark.slow
def test_a_sheet_learns_where_it_is_touched(tmp_path):
    sheet = calderon.load_instrument("sheet")
    places = [[0.05, -0.01], [-0.04, 0.055], [0.072, 0.07]]  # The last is on a corner's electrode.
    sizes = {"steps": 300, "batch": 12, "count": 900, "hidden_channels": 16}
    calderon.train(instrument=sheet, output=tmp_path / "a.safetensors", **sizes)
    data = measured(sheet, [ball(place, 0.022, 1.0) for place in places], 14_000)
    image = calderon.reconstruct(data, model=tmp_path / "a.safetensors", pixels=40)
    finer = calderon.reconstruct(data, model=tmp_path / "a.safetensors", pixels=120)

    for frame, most in enumerate([0.003, 0.003, 0.01]):
        assert np.linalg.norm(centre_of(image, frame) - places[frame]) < most
    np.testing.assert_allclose(finer.conductivity[:, 1::3, 1::3], image.conductivity, rtol=1e-3)
    assert ((image.lower <= image.conductivity) & (image.conductivity <= image.upper)).all()
    with pytest.raises(InputError, match="made for sheet, but the data are of thorax"):
        calderon.reconstruct(
            np.ones(208), instrument="thorax", model=tmp_path / "a.safetensors", as_stated=True
        )


def test_a_body_with_a_hole_trains_on_a_users_own_images():
    thorax = mesh_of(calderon.load_instrument("thorax"), 1500)
    kept = np.linalg.norm(thorax.centres, axis=1) > 0.04
    holed = calderon.load_instrument((thorax.nodes, thorax.cells[kept], thorax.electrodes))
    images = 3 * calderon.simulate("objects", 6, instrument=holed, pixels=32, grid=20).conductivity
    model = calderon.train(images, instrument=holed, **TINY)
    image = calderon.reconstruct(
        measured(holed, [ball([0.1, 0], 0.03, -1)], 1500), model=model, pixels=32
    )

    assert model.architecture == "lattice" and not image.inside[16, 16]
    assert np.isfinite(image.conductivity).all() and np.isfinite(image.misfit).all()


def test_misplaced_electrodes_on_a_solid_are_not_taken_for_gains():
    cylinder = calderon.load_instrument("cylinder2x16")
    data = measured(cylinder, [ball([0.03, 0.02, 0.1], 0.03, -4)], 60_000)
    problem = calibrate(data).on_mesh

    assert problem.errors.model_error < 0.02  # It was 0.2, which blurs every image.


def test_images_lie_on_the_mesh_whose_electrodes_were_moved_to_their_places():
    data = measured(calderon.load_instrument("sheet"), [ball([0, 0], 0.02, 1)], 14_000, slip=0.025)
    lattice, stated = calibrate(data).on_mesh.lattice, mesh_of(data.instrument)
    slips = np.random.default_rng(0).normal(0, 0.025 * data.instrument.size, (16, 2))
    centres = lattice.to_cells @ np.stack(np.meshgrid(*lattice.axes), -1).reshape(-1, 2)
    under = np.linalg.norm(stated.centres[:, None] - stated.electrode_centres, axis=2).argmin(0)

    assert ((centres - stated.centres)[under] - slips).std() < 0.7 * slips.std()


def test_a_calibration_is_freed_without_the_garbage_collector():
    """The command hardly runs it, and training calibrates hundreds of times: that took 14 GB."""
    data = measured(calderon.load_instrument("sheet"), [ball([0, 0], 0.02, 1)], 4000)
    gc.collect()
    gc.disable()
    try:
        problem = calibrate(data).on_mesh
        problem.strongest_group(data.voltages)
        problem = weakref.ref(problem)
        assert problem() is None
    finally:
        gc.enable()


BALLS = [([0.04, -0.02, 0.07], 0.028, -4), ([-0.03, 0.04, 0.14], 0.03, 3)]


@pytest.fixture(scope="module")
def tank():
    bodies = [*(ball(*each) for each in BALLS), lambda points: 0 * points[:, 0]]
    return measured(calderon.load_instrument("cylinder2x16"), bodies, 60_000)


def test_the_shipped_model_finds_balls_in_a_cylinder_and_nothing_in_water(tank):
    image = calderon.reconstruct(tank, pixels=32)

    assert image.model.tolist() == ["cylinder"] * 3 and (image.misfit < 2).all()
    assert np.abs(image.change[2]).max() < 0.01
    for frame, (centre, radius, contrast) in enumerate(BALLS):
        logs = ball(centre, radius, contrast)(points_of(image))
        truth = np.exp(logs)
        covered = (image.lower[frame] <= truth) & (truth <= image.upper[frame])
        assert np.linalg.norm(centre_of(image, frame) - centre) < 0.008
        assert np.sign(image.change[frame].sum()) == np.sign(contrast)
        assert covered[image.inside].mean() > 0.85 and covered[logs != 0].mean() > 0.85


def test_draws_differ_but_keep_to_the_intervals_and_to_their_frame(tank):
    image = calderon.reconstruct(tank, pixels=16, samples=12)
    alone = calderon.reconstruct(tank, frames="1:2", pixels=16, samples=12)
    draws, inside = image.samples[1], image.labels[1] == 2
    within = (image.lower[1] <= draws) & (draws <= image.upper[1])

    assert within.mean() > 0.9 and within[:, inside].mean() > 0.9
    assert np.log(draws[:, inside]).std(0).mean() > 0.2 and np.median(draws[:, inside]) > 2
    np.testing.assert_allclose(alone.samples[0], draws, rtol=0.02)


def test_its_file_is_small_and_survives_a_round_trip(tmp_path):
    calderon.load_model("cylinder").save(tmp_path / "copy")
    models = calderon.load_model("cylinder"), calderon.load_model(tmp_path / "copy")

    assert (tmp_path / "copy").stat().st_size < 1_000_000
    np.testing.assert_equal(*(model.stored() for model in models))


def test_it_follows_the_water_and_does_without_an_electrode(tank):
    voltages = np.where(tank.instrument.protocol.touching([20]), np.nan, tank.voltages[:1] / 1.1)
    image = calderon.reconstruct(replace(tank, voltages=voltages), pixels=32)

    assert np.median(image.change) == pytest.approx(0.1, abs=0.01)
    assert np.linalg.norm(centre_of(image) - BALLS[0][0]) < 0.01


@pytest.mark.slow
def test_a_frame_that_it_does_not_explain_goes_to_total_variation():
    def petals(points):
        return 2 * np.sin(5 * np.arctan2(points[:, 0], points[:, 1]) + 30 * points[:, 2])

    data = measured(calderon.load_instrument("cylinder2x16"), [petals], 30_000)
    alone, image = (
        calderon.reconstruct(data, pixels=24, model=m, samples=2) for m in ("cylinder", None)
    )

    assert alone.outside[0] and image.model[0] == "tv" and image.misfit[0] < 2
    assert (image.lower <= alone.lower).all() and (alone.upper <= image.upper).all()
    assert np.abs(np.log(image.samples[0] / image.conductivity)).mean() < 0.5


@pytest.mark.slow
def test_a_ring_keeps_its_hole_and_its_contrast_and_a_gradient_goes_to_total_variation():
    def ring(points):
        across = np.hypot(points[..., 0] - 0.01, points[..., 1]) - 0.05
        return -4.6 * (np.hypot(across, points[..., 2] - 0.06) < 0.02)

    bodies = [ring, lambda points: np.sin(15 * points[..., 0] + 10 * points[..., 2])]
    data = measured(calderon.load_instrument("cylinder2x16"), bodies, 30_000)
    image = calderon.reconstruct(data, pixels=24)
    within = ring(points_of(image)) != 0
    hole = ball([0.01, 0, 0.06], 0.015, 1)(points_of(image)) > 0

    assert image.model.tolist() == ["cylinder", "tv"]
    assert np.median(image.change[0, within]) < -0.5 and image.change[0, hole].min() > -0.1
    assert (image.lower[0, within] < 0.0101).mean() > 0.85


@pytest.mark.parametrize(
    ("text", "served"),
    [
        ('electrodes = 12\nrings = 3\nheight = "12 cm"', True),
        ('electrodes = 16\nrings = 1\nheight = "20 cm"', False),
        ('electrodes = 8\nrings = 5\nheight = "20 cm"', False),
        ('electrodes = 4\nrings = 4\nheight = "20 cm"', False),
        ('electrodes = 16\nrings = 2\nheight = "90 cm"', False),
    ],
)
def test_it_serves_only_cylinders_like_those_of_its_training(tmp_path, text, served):
    (tmp_path / "a.toml").write_text(f'{text}\nradius = "10 cm"\ndirection = "clockwise"')

    assert is_usual_cylinder(calderon.load_instrument(tmp_path / "a.toml")) == served


def test_two_belts_in_a_zigzag_show_two_lungs(shared, tmp_path):
    turns = np.pi / 2 + 2 * np.pi * np.arange(16) / 16
    places = np.c_[17 * np.cos(turns), 12 * np.sin(turns), np.tile([16, 10], 8)].round(2).tolist()
    (tmp_path / "a.toml").write_text(
        'outline = "ellipse"\nsize = ["34 cm", "24 cm"]\nheight = "26 cm"\nunit = "cm"\n'
        f"positions = {places}"
    )
    recording = shared / "lungs" / "vivo150905_t2_001.get"
    image = calderon.reconstruct(
        recording, instrument=tmp_path / "a.toml", frames="0:45", pixels=24
    )
    air = -image.change[image.curve.argmin()].sum((0, 1))

    right, middle, left = air[:10].max(), air[10:14].min(), air[14:].max()
    assert min(right, left) > max(1.4 * middle, 0.5 * max(right, left))

"""The default on tanks: bodies that reach the wall, tall tanks, and one policy for every frame."""

from functools import cache

import numpy as np
import pytest
import torch
from scipy import ndimage

import calderon
from calderon.forward.body import BodyModel
from calderon.forward.transfers import Transfers
from calderon.geometry.body import Prism
from calderon.geometry.cells import disk_outline, mesh_of
from calderon.geometry.grids import pixel_points
from calderon.geometry.instrument import Electrodes, Instrument, Protocol
from calderon.inverse.learned.tank.decoder import TankDecoder
from calderon.inverse.learned.tank.model import Belief, TankModel
from calderon.learning import loop
from calderon.operators.ring import RingOperator, RingShape

PIXELS = 64
POINTS = pixel_points(PIXELS)
INSIDE = np.abs(POINTS) < 1


@cache
def solver(count, tall):
    ring = calderon.load_instrument(f"adjacent{count}")
    if not tall:
        return BodyModel(mesh_of(ring, 12_000))
    sizes = {"levels": np.ones(count), "heights": np.full(count, 0.15)}
    body = Prism(section=disk_outline(ring.electrodes), height=2.0, **sizes)
    return BodyModel(mesh_of(Instrument.on(body, name="tall", protocol=ring.protocol), 25_000))


def measured(body, count=16, *, tall=False, drive="adjacent"):
    """The frame of a conductivity that is a function of x + iy, and that of the empty tank."""
    model = solver(count, tall)
    cells = body(model.mesh.centres[:, :2] @ [1, 1j])
    protocol = calderon.load_instrument(f"{drive}{count}").protocol
    frames = protocol.voltages(model.impedance(np.array([cells, np.ones_like(cells)]), 0.01))
    return frames * np.random.default_rng(0).normal(1, 0.001, frames.shape)


def imaged(body, count=16, *, tall=False, **options):
    frame, reference = measured(body, count, tall=tall)
    options |= {"instrument": f"adjacent{count}", "pixels": PIXELS}
    return calderon.reconstruct(frame, reference=reference, **options)


def error(image, body):
    found, truth = (np.log(c).clip(-1.5, 1.5)[INSIDE] for c in (image.change[0] + 1, body(POINTS)))
    return np.abs(found - truth).sum() / np.abs(truth).sum()


def coverage(image, body):
    lower, upper = (end[0] / image.baseline[0] for end in (image.lower, image.upper))
    return ((lower <= body(POINTS)) & (body(POINTS) <= upper))[INSIDE].mean()


def disks(radius, *centres, value=0.01):
    return lambda z: np.where(np.abs(z[..., None] - centres).min(-1) < radius, value, 1)


def half(z):
    return np.where(z.real > 0, 2.0, 1)


def smooth(z):
    return np.exp(0.6 * np.exp(-np.square(np.abs(z - 0.3j) / 0.5)) - 0.3 * z.real)


def chequered(z):
    return np.exp(0.7 * np.sign(np.sin(4.5 * z.real) * np.sin(4.5 * z.imag)))


@pytest.mark.parametrize(
    ("body", "count", "most"),
    [
        (disks(0.3, 0.7j), 32, 0.2),
        (disks(0.4, 0.58), 16, 0.15),
        (half, 16, 0.15),
        (smooth, 16, 0.25),
    ],
    ids=["on an electrode", "near the wall", "half", "smooth"],
)
def test_bodies_are_drawn_up_to_the_wall(body, count, most):
    image = imaged(body, count)
    assert error(image, body) < most
    assert coverage(image, body) > 0.85 and image.misfit[0] <= 2


def test_a_limb_shows_its_rim_and_both_bones():
    bones = -0.35 + 0.1j, 0.15 - 0.2j
    image = imaged(lambda z: np.where(np.abs(z) > 0.85, 0.3, disks(0.15, *bones, value=0.1)(z)))
    regions, _ = ndimage.label(image.labels[0] == 1)
    assert (image.labels[0][INSIDE & (np.abs(POINTS) > 0.92)] == 1).mean() > 0.9
    assert len({regions.flat[np.abs(POINTS - at).argmin()] for at in (*bones, 0.95)} - {0}) == 3


def test_a_rod_in_a_tall_tank_is_alone_and_in_its_place():
    image = imaged(disks(0.2, 0.45j), tall=True)
    assert POINTS[image.labels[0] == 1].mean() == pytest.approx(0.45j, abs=0.06)
    assert not (image.labels == 2).any()


def test_an_empty_tall_tank_is_empty_without_a_reference():
    image = calderon.reconstruct(measured(half, tall=True)[1], instrument="adjacent16", pixels=32)
    assert np.abs(image.change).mean() < 0.005 and "taller" in image.notes[-1]
    assert (image.lower <= image.baseline).all() and (image.baseline <= image.upper).all()


@pytest.mark.parametrize(("count", "value"), [(16, 5), (16, 0.01), (32, 100), (32, 0.01)])
def test_a_rod_in_a_tall_tank_is_found_without_a_reference(count, value):
    rod = disks(0.22, 0.45j, value=value)
    frame = measured(rod, count, tall=True)[0]
    image = calderon.reconstruct(frame, instrument=f"adjacent{count}", pixels=PIXELS)
    assert image.model[0] == "tank" and "taller" in image.notes[-1]
    assert POINTS[image.labels[0] == 1 + (value > 1)].mean() == pytest.approx(0.45j, abs=0.15)
    assert (image.labels[0][INSIDE] == 0).mean() > 0.8


def test_a_body_unlike_the_prior_gets_a_second_opinion_and_intervals_that_span_both():
    image, first = imaged(chequered, 32, samples=3), imaged(chequered, 32, model="tank")
    assert image.model[0] == "tv" and image.outside[0]
    assert error(image, chequered) < 0.7 * error(first, chequered)
    assert (image.lower <= first.lower).all() and (first.upper <= image.upper).all()
    assert coverage(image, chequered) > 0.9 and np.isfinite(image.samples).all()


@pytest.mark.parametrize("body", [half, chequered])
def test_a_frame_has_one_image_alone_in_a_long_recording_and_live(body):
    (frame, reference), alone = measured(body), imaged(body)
    options = {"reference": reference, "instrument": "adjacent16", "pixels": PIXELS}
    idle = reference * np.random.default_rng(1).normal(1, 0.001, (120, 208))
    recording = calderon.reconstruct(np.r_[idle[:110], [frame] * 2, idle[110:]], **options)
    for other in recording.take(slice(110, 111)), next(calderon.live([frame], **options)):
        assert other.model == alone.model
        assert np.abs(np.log(other.conductivity / alone.conductivity)).mean() < 0.003
    assert not recording.labels[:110].any()


def test_a_correction_fits_the_data_better_than_the_network_alone():
    def nested(z):
        return np.where(np.abs(z - 0.2) < 0.6, disks(0.25, 0.4, value=0.03)(z) * 2.5, 1)

    frame, reference = measured(nested)
    first = calderon.prepare(frame, reference=reference, instrument="adjacent16", model="tank")
    before = first(frame).misfit[0]
    first.reconstructor._corrects_above = 0
    assert first(frame).misfit[0] < 0.6 * before


@pytest.mark.parametrize("count", [16, 32])
def test_a_correction_helps_under_a_protocol_that_misses_some_transfers(count):
    def layer(z):
        return np.where(z.real > 0.1, 0.12, 1)

    frame, reference = measured(layer, count, drive="opposite")
    options = {"instrument": f"opposite{count}", "model": "tank", "pixels": PIXELS}
    draw = calderon.prepare(frame, reference=reference, **options)
    assert draw(frame).misfit[0] < 2
    draw.reconstructor._corrects_above = 0
    assert error(draw(frame), layer) < 0.08


@pytest.mark.parametrize("seed", range(6))
def test_a_tank_is_flat_where_the_protocol_cannot_show_its_height(seed):
    frames = measured(half, 8, drive="opposite")
    frame, reference = frames * np.random.default_rng(seed).normal(1, 0.005, frames.shape[1])
    draw = calderon.prepare(frame, reference=reference, instrument="opposite8", model="tank")
    assert draw.reconstructor.tank.tallness < 0.05


@pytest.mark.parametrize("offset", [-0.05, 0.05])
def test_a_correction_finds_the_level_of_the_water(monkeypatch, offset):
    def misled(model, encoding, predict=TankModel.predict):
        belief = predict(model, encoding)
        return belief._replace(water=belief.water + offset)

    monkeypatch.setattr(TankModel, "predict", misled)
    frame, reference = measured(smooth)
    options = {"instrument": "adjacent16", "model": "tank", "pixels": PIXELS}
    draw = calderon.prepare(frame, reference=reference, **options)
    draw.reconstructor._corrects_above = 0
    errors = np.log((draw(frame).change[0] + 1) / smooth(POINTS))[INSIDE]
    assert errors.mean() == pytest.approx(0, abs=0.01)


def test_a_guess_is_left_out_beside_a_sure_object_but_not_alone():
    decoder = TankDecoder(calderon.load_instrument("adjacent16").electrodes)

    def labels(*peaks):
        cones = [peak - 4 * np.abs(decoder.grid.points - at) for at, peak in peaks]
        odds = np.stack([np.max(cones, 0), np.full(cones[0].shape, -20)])[:, None].astype("f")
        belief = Belief(odds, 0 * odds, 0 * odds[0], None, None)
        return decoder.median(belief, PIXELS)[1][0] > 0

    sure, guess = (0.5, 1.6), (-0.5, 0.4)
    assert labels(guess).any()
    np.testing.assert_array_equal(labels(sure, guess), labels(sure))


@pytest.mark.parametrize("value", [0.2, 2])
def test_an_absolute_image_finds_the_water_round_a_large_object(value):
    frame, empty = measured(disks(0.6, 0.2, value=value))
    image, water = (calderon.reconstruct(f, instrument="adjacent16") for f in (frame, empty))
    assert image.baseline[0] == pytest.approx(water.baseline[0], rel=0.05)


def test_draws_keep_to_the_intervals():
    image = imaged(disks(0.25, 0.3, value=3), samples=20)
    within = (image.lower[0] <= image.samples[0]) & (image.samples[0] <= image.upper[0])
    assert 0.88 < within[:, INSIDE].mean() < 1
    np.testing.assert_allclose(image.probabilities.sum(1), 1, atol=0.02)


@pytest.mark.parametrize("skip", [0, 2, 5])
def test_transfers_give_every_value_off_the_driven_electrodes(skip):
    electrodes, protocol = Electrodes.ring(12, 0.2, first=1.0), Protocol.pairs(12, drive_skip=skip)
    impedance, transfers = np.random.default_rng(0).normal(size=(12, 12)), Transfers(electrodes)
    impedance += impedance.T
    found = transfers.of(impedance)
    np.testing.assert_allclose(transfers.expansion(protocol) @ found, protocol.voltages(impedance))
    np.testing.assert_allclose(transfers.protocol.voltages(impedance), found)


def test_the_ring_operator_turns_with_its_input():
    sizes = {"context_channels": 3, "out_channels": 2, "overall_channels": 1, "hidden_channels": 8}
    operator = RingOperator(RingShape(stations=6, depth=2, upsampling=4, rings=5, **sizes))
    context = torch.randn(2, 6, 3, generator=torch.Generator().manual_seed(0))
    (fields, overall), (turned, same) = operator(context), operator(context.roll(1, 1))
    torch.testing.assert_close(turned, fields.roll(4, 2))
    torch.testing.assert_close(same, overall)


def test_the_ring_operator_infers_a_large_batch_as_it_trains():
    sizes = {"context_channels": 3, "out_channels": 2, "overall_channels": 1, "hidden_channels": 8}
    operator = RingOperator(RingShape(stations=6, depth=2, upsampling=4, rings=5, **sizes))
    context = torch.randn(200, 6, 3, generator=torch.Generator().manual_seed(0))
    with torch.inference_mode():
        inferred = operator(context)
    torch.testing.assert_close(inferred, operator(context))


def test_a_tank_model_trains_resumes_and_images_from_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    options = {"architecture": "tank", "steps": 6, "count": 32, "batch": 8, "width": 8, "depth": 1}

    def stop(stage, fraction):
        if stage == "training" and fraction >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        calderon.train("tank", output=tmp_path / "mine", progress=stop, **options)
    resumed = calderon.train("tank", output=tmp_path / "mine", **options)
    whole = calderon.train("tank", **options)
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict())
    stored, held = (imaged(half, model=model).conductivity for model in (tmp_path / "mine", whole))
    assert np.abs(np.log(stored / held)).mean() < 1e-3

"""Default settings on real measurements, none of which any model was trained on."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, signal

import calderon
from calderon.data.truth import read_labels
from calderon.geometry.grids import pixel_points
from calderon.learning.metrics import ktc_score
from calderon.priors.phantoms import heart_and_lungs

POINTS = pixel_points(256)


def centres(labels, kind):
    """Of the objects of one kind that are more than specks, the largest first."""
    regions, count = ndimage.label(labels == kind)
    objects = sorted((POINTS[regions == n + 1] for n in range(count)), key=len, reverse=True)
    return np.array([points.mean() for points in objects if len(points) > 150])


def towards(image, electrode, radius):
    return radius * np.exp(
        1j * np.interp(electrode, np.arange(1, 17), image.instrument.electrodes.centres)
    )


def test_the_authors_kernel_shows_heart_and_lungs(shared):
    image, truth = calderon.reconstruct(shared / "paper/kernel_heart.pt"), heart_and_lungs()[::-1]
    found = image.conductivity[0]
    assert found[truth > 1].mean() == pytest.approx(6.3, rel=0.25)
    assert found[truth < 1].mean() == pytest.approx(0.4, rel=0.15)
    assert (len(centres(image.labels[0], 1)), len(centres(image.labels[0], 2))) == (2, 1)
    assert image.misfit[0] < 1.5


def test_the_authors_pair_of_files_is_scored_the_right_way_up(shared):
    scores = calderon.evaluate(
        None, shared / "paper/kernel_heart.pt", truth=shared / "paper/conductivity_heart.pt"
    )
    assert scores["relative_l1"] < 0.1


@pytest.mark.slow
def test_ktc2023_at_every_level(shared):
    folder = shared / "ktc2023"
    frames = [
        calderon.read(folder / f"data{n}.mat", reference=folder / "ref.mat") for n in range(1, 5)
    ]
    truth = np.concatenate([read_labels(folder / f"true{n}.mat") for n in range(1, 5)])
    voltages, scores = np.concatenate([frame.voltages[:] for frame in frames]), []
    for level in range(7):
        voltages[:, frames[0].instrument.protocol.touching(np.arange(2 * level))] = np.nan
        image = calderon.reconstruct(replace(frames[0], voltages=voltages))
        scores.append(ktc_score(image.labels, truth).mean())
    assert scores[0] >= 0.92
    assert sum(scores) >= 6.4


def test_ktc2023_without_a_reference(shared):
    scores = calderon.evaluate(
        None, shared / "ktc2023/data1.mat", truth=shared / "ktc2023/true1.mat"
    )
    assert scores["ktc_score"] > 0.85


@pytest.mark.parametrize(
    "case", ["1_1", "1_3", "2_1", "2_3", "2_6", "3_2", "3_4", "4_1", "4_4", "5_1"]
)
def test_kit4_objects_are_in_their_model_labelled_places(shared, case):
    folder = shared / "kit4"
    labels = calderon.reconstruct(
        folder / f"datamat_{case}.mat", reference=folder / "datamat_1_0.mat"
    ).labels[0]
    with (folder / "targets.csv").open() as file:
        targets = [row for row in csv.DictReader(file) if row["case"] == case]
    for kind, material in (1, "plastic"), (2, "metal"):
        places = [
            complex(float(row["x"]), float(row["y"])) for row in targets if row["kind"] == material
        ]
        assert len(found := centres(labels, kind)) == len(places)
        assert all(np.abs(found - place).min() < 0.1 for place in places)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda v, protocol: -1000 * v,
        lambda v, protocol: v.reshape(79, 16).T.ravel(),
        lambda v, protocol: np.where(protocol.touching([4]), 0, v),
        lambda v, protocol: np.where(protocol.touching([0, 9]), np.nan, v),
    ],
    ids=["sign and unit", "order", "one dead electrode", "two missing electrodes"],
)
def test_spoilt_data_gives_the_same_objects(shared, spoil):
    data = calderon.read(shared / "kit4/datamat_4_4.mat", reference=shared / "kit4/datamat_1_0.mat")
    spoilt = replace(data, voltages=spoil(data.voltages[:][0], data.instrument.protocol)[None])
    before, after = (calderon.reconstruct(d).labels[0] for d in (data, spoilt))
    for kind in 1, 2:
        np.testing.assert_allclose(centres(after, kind), centres(before, kind), atol=0.06)


def test_the_rpi_phantom_absolutely(shared):
    image = calderon.reconstruct(shared / "eidors/rpi/ACT2000r.txt")
    found, labels = image.conductivity[0], image.labels[0]
    assert (image.difference, image.unit) == (False, "S/m")
    assert abs(centres(labels, 2)[0] + 0.4j) < 0.15
    assert found[labels == 2].mean() == pytest.approx(0.75, rel=0.25)
    for side in -1, 1:
        lung = (labels == 1) & (side * POINTS.real > 0)
        assert POINTS[lung].mean() == pytest.approx(0.45 * side + 0.15j, abs=0.15)
        assert found[lung].mean() == pytest.approx(0.24, rel=0.25)


def test_the_neonate_breathes_with_two_lungs(shared):
    image = calderon.reconstruct(shared / "eidors/P04P-1016.get", pixels=64)
    breaths, _ = signal.find_peaks(-image.curve, prominence=np.ptp(image.curve) / 3)
    assert len(breaths) == 9 and abs(breaths[1] - 44) <= 1
    across = (image.change[breaths].mean(0) - image.change[breaths - 9].mean(0))[24:40].mean(0)
    right, middle, left = across[:28].min(), across[30:44].max(), across[44:].min()
    assert right < left < 0.3 * right < middle


@pytest.mark.parametrize(
    ("folder", "number", "electrode", "radius"),
    [
        ("adjacent", 100, 2, 0.4),
        ("adjacent", 150, 6.5, 0.55),
        ("adjacent", 180, 12, 0.55),
        ("skip2", 150, 12, 0.7),
        ("skip2", 220, 5, 0.4),
    ],
)
def test_the_sciospec_object(shared, folder, number, electrode, radius):
    folder = shared / "sciospec" / folder
    image = calderon.reconstruct(
        folder / f"setup_{number:05}.eit", reference=folder / "setup_00001.eit"
    )
    assert centres(image.labels[0], 1) == pytest.approx(
        [towards(image, electrode, radius)], abs=0.17
    )
    assert not len(centres(image.labels[0], 2))


@pytest.mark.parametrize(
    ("frame", "reference"),
    [
        ("sciospec/adjacent/setup_00002.eit", "sciospec/adjacent/setup_00001.eit"),
        ("ktc2023/ref.mat", "ktc2023/ref.mat"),
        ("eidors/rpi/ACT2006r.txt", None),
    ],
)
def test_an_empty_tank_shows_no_object(shared, frame, reference):
    image = calderon.reconstruct(shared / frame, reference=reference and shared / reference)
    assert (image.labels > 0).mean() <= (0 if reference else 0.005)
    assert np.abs(image.change).max() < 0.06


def test_the_labelled_csv_tank(shared):
    image = calderon.reconstruct(shared / "csv/2026-03-14-21-36-16_1_10.00_55uA_1000Hz.csv")
    for kind, electrode in (2, 1), (1, 5):
        assert centres(image.labels[0], kind) == pytest.approx(
            [towards(image, electrode, 0.5)], abs=0.17
        )


def test_the_golf_ball_in_a_tall_pail(shared):
    image = calderon.reconstruct(f"{shared}/eidors/phantom_16elec_1planeA.mat::vvAvg2")
    assert centres(image.labels[0], 1) == pytest.approx([towards(image, 5, 0.47)], abs=0.17)


def test_the_rod_circles_its_tank(shared):
    file = f"{shared}/lungs/montreal_data_1995.mat::zc_demo3"
    image = calderon.reconstruct(file, frames=slice(0, 99, 7))
    places = np.array([centres(labels, 1)[0] for labels in image.labels])
    steps = np.angle(places[1:] / places[:-1])

    assert (steps < 0).all() and -steps.sum() > 1.7 * np.pi
    assert abs(places).min() > 0.4

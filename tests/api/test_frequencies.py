from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import calderon
from calderon.cli.main import main
from calderon.geometry.grids import pixel_points
from calderon.geometry.instrument import dipoles

HERTZ = [1e3, 1e4, 1e5]
POINTS = pixel_points(48)
CARROT, ROD = (np.abs(POINTS - centre) < 0.22 for centre in (0.45, -0.5j))
BODY = np.array(
    [np.where(CARROT, 1 + n, 1) * np.where(ROD, 0.2, 1) * (1 + n / 4) for n in range(3)]
)


@pytest.fixture(scope="module")
def tank():
    return calderon.simulate(conductivity=BODY, instrument="adjacent16", frequencies=HERTZ, grid=64)


@pytest.fixture(scope="module")
def spectra(tank):
    """Two frames, of which the second is a tenth larger."""
    return np.concatenate([tank.voltages, 1.1 * tank.voltages])


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def long_table(spectra):
    rows = [
        f"{hertz / 1e3:g},{value:.12g}"
        for frame in spectra
        for hertz, values in zip(HERTZ, frame, strict=True)
        for value in values
    ]
    Path("a.csv").write_text("\n".join(["f (kHz),V", *rows]))
    return "a.csv", {}


def frequencies_last(spectra):
    savemat("a.mat", {"v": spectra.transpose(0, 2, 1), "freq": HERTZ})
    return "a.mat", {}


def in_a_group(spectra):
    with h5py.File("a.h5", "w") as file:
        file.update({"run/voltages": spectra, "run/frequencies_kHz": [1, 10, 100]})
    return "a.h5", {}


def nameless(spectra):
    np.save("a.npy", spectra)
    return "a.npy", {"frequencies": HERTZ}


def a_line_for_each(spectra):
    np.savetxt("a.txt", spectra.reshape(6, -1))
    return "a.txt", {"frequencies": ["1kHz", "10 k", "0.1MHz"]}


def shared_hdf5(spectra):
    protocol = calderon.load_instrument("adjacent16").protocol
    with h5py.File("a.h5", "w") as file:
        own = file.create_group("data/run")
        own["Meas.V.Real"], own["protocol/Stim.I.freq(Hz)"] = (
            spectra.reshape(2, -1),
            np.repeat(HERTZ, 208),
        )
        for k in range(16):
            own[f"protocol/Stim.I.{k + 1:02}(A)"] = np.tile(protocol.currents[:, k], 3)
            own[f"protocol/Meas.V.{k + 1:02}(V)"] = np.tile(protocol.meters[:, k], 3)
    return "a.h5", {}


@pytest.mark.parametrize(
    "save", [long_table, frequencies_last, in_a_group, nameless, a_line_for_each, shared_hdf5]
)
def test_a_file_keeps_all_its_frequencies_and_gives_the_first_by_default(spectra, save):
    name, options = save(spectra)
    data = calderon.read(name, **options)
    picked = calderon.read(name, frequency="10kHz", reference=0, frames="1:", **options)

    np.testing.assert_allclose(data.frequencies, HERTZ)
    np.testing.assert_allclose(data.spectra[:], spectra, 1e-9)
    np.testing.assert_allclose(data.voltages, spectra[:, 0], 1e-9)
    assert any("Only the first of 3" in note for note in data.notes)
    assert not any("Only the first" in note for note in picked.notes)
    for place, one in (1, picked), (2, picked.at(1e5)):
        np.testing.assert_allclose([one.reference, *one.voltages], spectra[:, place], 1e-9)


def write_sciospec(path, gains):
    """Each frequency's potentials are a multiple of the same ones."""
    apart = np.abs(np.sin(np.pi * (np.arange(16)[:, None] - np.arange(16)) / 16))
    potentials = dipoles(16, np.arange(16), np.arange(1, 17)) @ -np.log(apart + 0.05)
    lines = [
        "11",
        "1",
        "setup",
        "2025.02.12. 13:19:58",
        "1000",
        "100000",
        "1",
        "3",
        "0.005",
        "20",
        "0",
    ]
    for drive, row in enumerate(potentials):
        lines.append(f"{drive + 1} {(drive + 1) % 16 + 1}")
        lines += ["\t".join(f"{gain * value}\t0" for value in row) for gain in gains]
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("\n".join(lines))


def test_sciospecs_frames_and_their_reference_are_matched_by_frequency():
    for name, gains in ("run/a_1", [1, 2, 3]), ("run/a_2", [4, 5, 6]), ("empty", [7, 8, 9]):
        write_sciospec(f"{name}.eit", gains)
    for source in "run", ["run/a_1.eit", "run/a_2.eit"]:
        data = calderon.read(source, reference="empty.eit")

        np.testing.assert_allclose(data.frequencies, HERTZ)
        first = data.voltages[0, 0]
        np.testing.assert_allclose(data.spectra[:][..., 0] / first, [[1, 2, 3], [4, 5, 6]])
        assert data.at("10kHz").reference[0] / first == pytest.approx(8)


@pytest.mark.parametrize("instrument", ["adjacent16", "thorax"])
def test_an_admittivity_times_a_complex_number_divides_the_voltages_by_it(instrument):
    options = {"instrument": instrument, "grid": 32 + 32 * (instrument != "thorax")}
    real, turned = (calderon.simulate(conductivity=BODY[1] * z, **options) for z in (1, 2 + 1j))

    np.testing.assert_allclose(turned.voltages * (2 + 1j), real.voltages, 2e-3)


def test_a_complex_ring_agrees_with_the_complete_electrode_model_on_a_mesh():
    from calderon.forward.images import ImageModel

    body, ring = np.where(CARROT, 1 + 0.5j, 1), calderon.load_instrument("adjacent16")
    found = calderon.simulate(conductivity=body, instrument=ring).voltages.imag
    expected = ImageModel(ring, 48, 8000).voltages(body[None], 0.01).imag

    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".mat"])
def test_the_command_simulates_complex_bodies_at_each_frequency(suffix):
    body = np.array([BODY, BODY[::-1]]) * np.where(CARROT, 1 + 0.2j, 1)
    np.save("body.npy", body)
    line = "simulate --conductivity body.npy --instrument adjacent16 --frequencies 1k 10k 100k"
    main([*line.split(), "--grid", "64", "--noise", "0.001", "-o", f"tank{suffix}"])
    options = {"instrument": "adjacent16", "frequencies": HERTZ, "grid": 64, "noise": 0.001}
    held, data = calderon.simulate(conductivity=body, **options), calderon.read(f"tank{suffix}")

    np.testing.assert_allclose(data.spectra[:], held.data.spectra[:], 1e-9)
    np.testing.assert_allclose(data.at(1e5).reference, held.data.at(1e5).reference, 1e-9)
    np.testing.assert_allclose(data.at(1e5).conductivity[:], body[:, 2].real, 1e-6)


def test_each_frequency_is_imaged_as_it_would_be_alone(tank):
    options = {"method": "one-step", "pixels": 32}
    np.savez("a.npz", voltages=tank.voltages, frequencies=HERTZ, instrument="adjacent16")
    line = "reconstruct a.npz --frequency each --reference-frequency 1kHz --method one-step"
    main([*line.split(), "--pixels", "32", "-o", "each.npz"])
    each, written = calderon.reconstruct(tank, frequency="each", **options), np.load("each.npz")

    np.testing.assert_array_equal(each.frequency, HERTZ)
    alone = calderon.reconstruct(tank, frequency=1e4, **options)
    np.testing.assert_array_equal(each.conductivity[1:2], alone.conductivity)
    np.testing.assert_array_equal(written["frequency"], HERTZ[1:])
    assert 0 < written["change"][0].max() < written["change"][1].max()
    for name in "each.html", "each.csv", "each.png":
        each.save(name)


def test_the_weighted_difference_shows_what_changes_and_nothing_else(tank):
    image = calderon.reconstruct(tank, reference_frequency="1kHz", pixels=48)
    prepared = calderon.prepare(tank, reference_frequency="1kHz", pixels=48)

    change, near = image.change[0], np.abs(POINTS - 0.45) <= 0.35
    # Data shows an object's area times (γ - 1) / (γ + 1), which is a half for the carrot.
    assert (change / (change + 2))[near].sum() / CARROT.sum() == pytest.approx(0.5, abs=0.1)
    assert np.median(change[CARROT]) > 1
    assert np.abs(change[~near]).max() < 0.1
    np.testing.assert_allclose(prepared(tank).change, image.change, atol=1e-3)


def test_a_reference_at_both_frequencies_takes_out_the_channels_own_difference(tank):
    gains = np.random.default_rng(0).normal(1, 0.02, (3, 208))
    empty = np.array([tank.data.at(hertz).reference for hertz in HERTZ])
    options = {"frequencies": HERTZ, "reference_frequency": 1e3, "instrument": "adjacent16"}
    np.savez("a.npz", v=gains * empty)

    still, seen = (calderon.read("a.npz", reference=own, **options) for own in ("a.npz", None))

    np.testing.assert_allclose(still.voltages[0], still.reference, 1e-9)
    assert np.std(seen.voltages[0] / seen.reference) > 0.02


def test_an_object_is_found_in_a_misshapen_tank_of_another_solver(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from frequencies import case, imaged, scores

    voltages, *truth = case(np.random.default_rng(0), 16, rod=True)
    distance, coverage, on_object = scores(imaged(voltages, 16), *truth)

    assert distance < 0.1 and min(coverage, on_object) > 0.85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frequency": "50kHz"}, "It holds 1 kHz, 10 kHz, 100 kHz"),
        ({"frequency": "high"}, "is no frequency"),
        ({"frequency": 1e3, "reference_frequency": "1k"}, "two different ones"),
        ({"reference_frequency": 1e3, "absolute": True}, "no reference frequency"),
        ({"frequencies": [1, 2]}, "names its own"),
    ],
)
def test_a_wrong_choice_of_frequency_is_refused(tank, options, message):
    with pytest.raises(calderon.InputError, match=message):
        calderon.reconstruct(tank, **options)

import re
from dataclasses import replace

import numpy as np
import pypdfium2
import pytest
from matplotlib.image import imread

import calderon
from calderon.data.image import Image
from calderon.data.instruments import load_instrument
from calderon.data.measurement import ElectrodeData, NtdData
from calderon.data.origin import Origin
from calderon.data.writers import save_images
from calderon.forward.images import ImageModel
from calderon.geometry.fourier import frequencies
from calderon.geometry.grids import pixel_points, pixel_radii
from calderon.views import downsampling
from calderon.views.evidence import evidence_of
from calderon.views.objects import object_rows

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp; $name ${script} <!-- é"


def with_data(image, data, name="run.csv"):
    return replace(image, origin=Origin.of(name, data, data))


def gaps(image):
    """The distance between measured and simulated values, as a share of the measured."""
    measured, simulated = evidence_of(image.origin).comparison.values(image).swapaxes(0, 1)
    return np.linalg.norm(measured - simulated, axis=1) / np.linalg.norm(measured, axis=1)


@pytest.fixture(scope="module")
def recording(made_up):
    """Twelve true images of a tank, with their voltages."""
    image = made_up("tank", 12, difference=True, frame_rate=4.0)
    bodies = np.r_[np.full((1, 48, 48), 2), image.conductivity]
    reference, *frames = ImageModel(image.instrument, 48, 3000).voltages(bodies, 0.005)
    data = ElectrodeData(
        instrument=image.instrument, voltages=np.array(frames), reference=reference
    )
    return with_data(image, data)


def test_a_true_image_simulates_the_closed_form(made_up):
    j = frequencies(16)
    q = 0.5 ** (2 * j) * (6 - 2) / (6 + 2)
    data = NtdData(ntd=np.diag((1 - q) / (2 * j * (1 + q)))[None])
    core = np.where(pixel_radii(128) < 0.5, 6, 2).astype(np.float32)[None]
    other = with_data(made_up(pixels=128, sure=False), data)
    assert gaps(replace(other, conductivity=core)) < 0.02 < 0.5 < gaps(other)


def test_frames_stay_with_their_own_voltages(recording):
    assert (gaps(recording.take(slice(2, None)).take(np.array([9, 0]))) < 0.06).all()
    assert (
        gaps(replace(recording.take(slice(1)), origin=recording.origin.take(slice(11, 12)))) > 0.5
    )
    parts = recording.take(slice(3, 5)), recording.take(slice(5, 9))
    assert list(Image.of(parts, 6).origin.numbers) == [3, 4, 5, 6, 7, 8]


def test_an_absolute_image_of_any_body_is_compared_in_volts(made_up):
    model = ImageModel(chest := load_instrument("thorax"), 40, 8000)
    image = replace(made_up(pixels=40, sure=False), canvas=model.raster.canvas, instrument=chest)
    data = ElectrodeData(instrument=chest, voltages=model.voltages(image.conductivity, 0.005))
    assert gaps(with_data(image, data)) < 0.1
    doubled = replace(image, conductivity=2 * image.conductivity, baseline=2 * image.baseline)
    assert gaps(with_data(doubled, data)) > 0.5


@pytest.mark.parametrize(("body", "pixels"), [("ellipse", 130), ("ball", 40)])
def test_a_page_holds_a_bounded_number_of_values(made_up, monkeypatch, body, pixels):
    monkeypatch.setattr(downsampling, "MOST_VALUES", 2**18)
    batch = made_up(body, 10, pixels)
    run, _, extent = downsampling.for_report([batch] * 30, 300, None)
    assert 2**17 < 4 * run.shown.conductivity.size <= 2**18
    np.testing.assert_array_equal(
        run.shown.curve.argsort(stable=True), (run.numbers % 10).argsort(stable=True)
    )
    assert len(run.curve) == 300 and f"{len(run.shown)} of 300" in extent
    assert (
        run.shown.inside.shape == run.shown.conductivity.shape[1:] and f"of {pixels} × " in extent
    )


def numbers_in(text):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", text)]


def heights(browser):
    """Of the points on the marked pixel's curve."""
    path = browser("document.querySelector('#pixel [stroke=\"#2a71b2\"]').getAttribute('d')")
    return -np.array(re.findall(r" ([\d.]+)", path), float)


def test_a_recording_is_explored_by_mouse_and_keys(browser, recording, tmp_path):
    recording.save(path := tmp_path / "report.html")
    browser.open(path)
    assert browser.text("#caption").startswith("frame 11 of 12")
    assert numbers_in(browser.text("#residual"))[0] < 6

    browser.click("#images .view", 0.5 - 0.4 / 2.36, 0.5 + 0.3 / 2.36)
    x, y, value, _, low, high = numbers_in(reading := browser.text("#reading"))
    assert (x, y) == pytest.approx((-5.6, -4.2), abs=0.4)  # The radius is 14 cm.
    assert (
        " cm: " in reading and "surely less" in reading and "at 2.75 s" in browser.text("#caption")
    )
    assert (value, low, high) == pytest.approx(np.array([1, 0.97, 1.03]) * 2 / np.e, abs=0.002)
    pixel = "document.querySelector('canvas').getContext('2d').getImageData(14, 30, 1, 1).data"
    red, _, blue, _ = browser(f"[...{pixel}]")
    assert blue > red + 50
    assert np.ptp(heights(browser)) == 0  # The insulator stays as it is.

    browser.press("ArrowRight"), browser.press("ArrowUp")
    assert numbers_in(browser.text("#reading"))[:2] == pytest.approx(
        [x + 28 / 47, y + 28 / 47], abs=0.02
    )
    browser.click("#images .view", 0.5 + 0.4 / 2.36, 0.5 - 0.3 / 2.36)
    assert (np.diff(heights(browser)) > 0).sum() == 11  # The conductor grows.

    browser("document.getElementById('play').focus()")
    for key in "Tab", "Home", "ArrowRight":
        browser.press(key)
    assert browser.text("#caption").startswith("frame 1 of 12")
    assert numbers_in(browser.text("#reading"))[2] == pytest.approx(2 * np.exp(0.25), abs=0.01)
    browser.click("#mean", 0.99)
    assert browser.text("#caption").startswith("frame 11 of 12")
    assert not browser.requests and not browser.complaints


def test_the_frame_its_pixels_and_the_curves_are_saved(browser, recording, tmp_path):
    recording.save(path := tmp_path / "report.html")
    browser.open(path)
    last, inside = recording.take(slice(11, 12)), recording.inside
    pixels = np.loadtxt(browser.saved("#save-pixels"), delimiter=",", skiprows=1)
    expected = [array[0][inside] for array in (last.conductivity, last.lower, last.upper)]
    np.testing.assert_allclose(pixels[:, 2:].T, expected, rtol=2e-3)
    np.testing.assert_allclose(
        pixels[:, 0] / pixels[:, 0].max(), np.meshgrid(last.x, last.y)[0][inside], atol=0.05
    )
    curves = np.loadtxt(browser.saved("#save-curves"), delimiter=",", skiprows=1)
    np.testing.assert_allclose(
        curves[:, :2].T, [np.arange(12) / 4, 100 * recording.curve], rtol=1e-3
    )
    picture = imread(browser.saved("#save-picture"))
    (red, _, blue, _), (more, _, less, _) = picture[550, 264], picture[346, 536]
    assert blue > red + 0.2 and more > less + 0.2 and not browser.complaints


def test_objects_are_listed_with_their_kind_place_and_size():
    points = pixel_points(128)
    body = np.where(abs(points - 0.4 - 0.3j) < 0.25, 0.5, np.where(abs(points + 0.5) < 0.1, 4, 1))
    tank = replace(load_instrument("adjacent16"), radius=0.2)
    image = Image(body, instrument=tank, lower=body[None] / 5, upper=body[None] * 1.1)
    assert object_rows(image) == [
        ["Surely less conductive", "(8.0, 6.0) cm", "10.0 cm", "-50%"],
        ["Perhaps more conductive", "(-10.0, 0.0) cm", "4.0 cm", "4-fold"],
    ]


def test_the_reading_stays_in_view_on_a_phone(browser, recording, tmp_path):
    recording.save(path := tmp_path / "report.html")
    browser.open(path, width=360)
    browser.click("#intervals .view")
    assert 0 < browser.box("#reading")["bottom"] < 300


@pytest.mark.parametrize(("body", "width"), [("tank", 1280), ("tank", 360), ("cylinder", 1280)])
def test_paper_gets_the_whole_page(browser, recording, made_up, tmp_path, body, width):
    (recording if body == "tank" else made_up(body, pixels=21)).save(path := tmp_path / "r.html")
    browser.open(path, width)
    sheets = list(pypdfium2.PdfDocument(browser.printed()))
    texts = [sheet.get_textpage().get_text_range() for sheet in sheets]
    assert len(sheets) <= 3 and "Best estimate" in texts[0] and "Save" not in "".join(texts)
    for heading, content in ("From frame", "The marked pixel"), ("Uncertainty", "Low end"):
        assert all((heading in text) == (content in text) for text in texts)

    # Only a colour bar has that many shades from blue to red in one row.
    red, _, blue = sheets[0].render(scale=2).to_numpy().astype(int).T[::-1]
    shades = [len(set(row)) for row in (red - blue).T]
    assert max(shades) > 120

    if body == "tank":  # The curves have all their seconds, and their labels are legible.
        page = next(s for s, t in zip(sheets, texts, strict=True) if "Time" in t).get_textpage()
        _, bottom, _, top = page.get_charbox(page.search("Time").get_next()[0])
        assert 5.5 < top - bottom < 8 and page.get_text_range().count("0 1 2") == 2
    assert not browser.complaints


def test_text_stays_text_and_fits_a_phone(browser, recording, tmp_path):
    data = recording.origin.data
    broken = np.where(data.instrument.protocol.touching([4]), 0.3, data.voltages)
    instrument = replace(data.instrument, name=HOSTILE)
    data = replace(data, instrument=instrument, voltages=broken, notes=(HOSTILE,))
    image = replace(
        recording,
        model=np.full(12, HOSTILE),
        notes=(HOSTILE, "w" * 300),
        instrument=instrument,
        origin=replace(recording.origin, name=HOSTILE + "\udcff", given=data),
    )
    image.save(path := tmp_path / "report.html")
    browser.open(path, width=360)
    for selector in "title", "h1", "h1 + p", "li", "#caption", "#health table":
        assert HOSTILE in browser.text(selector)
    assert browser("[document.scripts.length, document.images.length]") == [2, 0]
    assert browser("document.documentElement.scrollWidth") <= 360
    assert browser.text(".electrodes .dead b") == "5" and "5 is dead" in browser.text("#faults")
    assert browser("document.querySelector('#health h2').innerText") == "Electrode health"
    assert not browser.requests and not browser.complaints


def test_a_volume_is_cut_through_the_marked_point(browser, made_up, tmp_path):
    made_up("cylinder", pixels=21, draws=2).save(path := tmp_path / "report.html")
    browser.open(path)
    assert numbers_in(browser.text("#reading"))[:3] == pytest.approx([0.4, 0.3, -0.2], abs=0.11)
    browser.click("#images figure:nth-child(2) .view", 0.5, 0.25)
    assert numbers_in(browser.text("#images figcaption"))[0] == pytest.approx(0.59, abs=0.06)
    assert browser.text("#images svg text") == "9" and "the same" in browser.text("#reading")
    assert not browser.complaints


def test_a_bare_array_has_a_report_without_a_measurement(browser, tmp_path):
    values = np.full((21, 21), 3.0)
    values[10, 10], values[10, 15], values[10, 5], values[0, 0] = 12, np.nan, -1, np.nan
    Image(values).save(path := tmp_path / "report.html")
    browser.open(path)
    assert "not positive" in browser.text("#caption") and "Blank" not in browser.text("h1 + p")
    for x, reading in (0, ": 12\xa0S"), (0.5, "there is no image"), (0.2, ": 3\xa0S"):
        browser.click("#images .view", 0.5 + x / 2.12)
        assert reading in browser.text("#reading")
    shown = "['health', 'about-intervals', 'no-intervals'].map(id => self[id].checkVisibility())"
    assert browser(shown) == [False, False, True] and not browser.complaints


def test_a_streamed_file_brings_its_measurement(recording, tmp_path):
    np.save(tmp_path / "a&b.npy", np.tile(recording.origin.data.voltages, (3, 1)))
    images = calderon.stream(tmp_path / "a&b.npy", instrument="kit4", reference=0, pixels=32)
    assert list(list(images)[-1].origin.numbers)[-2:] == [34, 35]
    images.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<h1>a&amp;b.npy</h1>" in page and page.count('<li class="sound">') == 16


@pytest.mark.parametrize("suffix", [".png", ".gif", ".html"])
def test_batches_give_the_same_file_as_the_whole(made_up, recording, tmp_path, suffix):
    volumes = replace(made_up("ball", 3, 10), origin=recording.origin.take(slice(3)))
    for whole in (recording.take(slice(5, 12)), volumes)[: 1 if suffix == ".html" else 2]:
        whole.save(one := tmp_path / f"whole{suffix}")
        parts = [whole.take(slice(frame, frame + 1)) for frame in range(len(whole))]
        save_images(parts, len(whole), other := tmp_path / f"parts{suffix}")
        # A page's last entry holds the mean curve, whose rounding depends on the batches.
        last = rb'"[^"]+"\]</script>'
        assert re.sub(last, b"", one.read_bytes()) == re.sub(last, b"", other.read_bytes())


def test_a_solid_has_its_slices_in_cm_and_each_slider_beside_its_own(browser, made_up, tmp_path):
    image = made_up("cylinder", pixels=21)
    replace(image, canvas=replace(image.canvas, unit="m")).save(path := tmp_path / "report.html")
    browser.open(path, width=360)
    browser.click("#images input", 0.99)
    assert browser.text("#images figcaption").endswith("80\xa0cm")
    assert "z = 80 cm" in browser.text("#reading")
    view, slider = browser.box("#images .view"), browser.box("#images input")
    assert browser.box("#controls")["bottom"] - 60 < view["top"] < slider["bottom"] < 800
    assert imread(browser.saved("#save-picture")).shape[1] == 3 * 800

import io
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image as Picture

import calderon
from calderon import Image, InputError
from calderon.views.layers import layers_of
from calderon.views.selection import Selection, for_picture


def titled(figure, title):
    return next(axes for axes in figure.axes if axes.get_title().startswith(title))


def colours(figure):
    """What the drawn figure has at a body's coordinates, in the first axes so titled."""
    (canvas := FigureCanvasAgg(figure)).draw()
    page = np.asarray(canvas.buffer_rgba())[::-1, :, :3].astype(int)

    def colour_at(title, x, y):
        column, row = titled(figure, title).transData.transform((x, y)).astype(int)
        return page[row, column]

    return colour_at


def labelled_ticks(image):
    bar = image.colorbar.ax
    return {tick.get_position()[1]: float(tick.get_text()) for tick in bar.get_yticklabels()}


def hue(colour):
    return {-1: "blue", 0: "grey", 1: "red"}[np.sign(np.fix((colour[0] - colour[2]) / 25))]


@pytest.mark.parametrize("body", ["disk", "tank", "ellipse"])
def test_objects_are_drawn_where_they_are(made_up, body):
    colour_at = colours(made_up(body, phase=True).plot())
    places = (0.4, 0.3), (-0.4, -0.3), (0.4, -0.3)
    assert [hue(colour_at("Best", *place)) for place in places] == ["red", "blue", "grey"]
    assert colour_at("Best", *places[2]).max() < 255
    assert (colour_at("Best", 1.9 if body == "ellipse" else 0.95, 0.95) == 255).all()
    assert colour_at("Susceptivity", 0.4, 0.3).argmax() == 1


def test_certainty_follows_the_interval(made_up):
    image = made_up(pixels=8)
    ends = {
        (1.5, 3): "surely more",
        (0.99, 3): "perhaps more",
        (0.95, 1.05): "the same",
        (0.2, 1): "perhaps less",
        (0.2, 0.6): "surely less",
        (0.2, 3): "less or more",
    }
    for (low, high), name in ends.items():
        flat = np.full_like(image.conductivity, 2)
        layer = layers_of(replace(image, lower=low * flat, upper=high * flat))["main"][1]
        assert layer.scale.classes[int(layer.values[0, 4, 4])].startswith(name)


@pytest.mark.parametrize("scale", [1e-4, 1, 300])
@pytest.mark.parametrize("power", [0.02, 1, 6])
def test_the_colour_bar_tells_the_truth(made_up, scale, power):
    image = made_up(pixels=16, sure=False)
    conductivity = scale * (image.conductivity / 2) ** power
    image = replace(image, conductivity=conductivity, baseline=np.r_[scale])
    drawn = image.plot(ax=Figure().subplots())
    unit = 1e-3 if "(mS)" in drawn.colorbar.ax.get_ylabel() else 1
    ticks = labelled_ticks(drawn)
    assert len(ticks) >= 3
    assert unit * np.array(list(ticks.values())) == pytest.approx(list(ticks), rel=1e-4)
    assert drawn.get_clim() == pytest.approx(scale * np.exp([-1.5 * power, 1.5 * power]), rel=1e-4)


def test_any_frame_is_drawn_on_given_axes_as_it_is(made_up):
    image, axes = made_up("ellipse", 3, 21), Figure().subplots()
    drawn = image.plot(ax=axes, frame=-2)
    assert list(axes.images) == [drawn] and axes.get_title().startswith("frame 1 of 3")
    np.testing.assert_array_equal(drawn.get_array(), image.conductivity[1])
    assert drawn.get_extent()[:2] == pytest.approx([-2.1, 2.1]) and axes.get_xlabel() == "x (cm)"
    with pytest.raises(InputError, match="from 0 to 2"):
        image.plot(frame=3)
    with pytest.raises(InputError, match="ax="):
        image.plot(axes)


def test_restyling_one_image_restyles_its_scale(made_up):
    figure = made_up(draws=1).plot(given := Figure())
    drawn = titled(figure, "Best").images[0]
    drawn.set_cmap("gray")
    drawn.set_clim(2, 500)
    colour_at = colours(figure)
    assert figure is given and colour_at("Best", 0, 0).max() == 0
    assert colour_at("Posterior", 0, 0).max() == 0 and hue(colour_at("How", 0.4, 0.3)) == "red"
    assert drawn.colorbar.cmap.name == "gray" and max(labelled_ticks(drawn).values()) >= 200


def test_pixels_that_are_no_conductivity_show_and_leave_the_scale(made_up):
    image = made_up(sure=False)
    values = np.where(image.inside, image.conductivity[0], np.nan)
    values[20:28, 4:10], values[20:28, 38:44], values[38:44, 20:28] = 0, -3, np.nan
    figure = Image(values).plot()
    colour_at = colours(figure)
    assert hue(colour_at("Cond", -0.7, 0)) == hue(colour_at("Cond", 0.7, 0)) == "blue"
    assert colour_at("Cond", 0, 0.7).max() < 200 < colour_at("Cond", 0, 0).min()
    assert figure.axes[0].images[0].get_clim() == pytest.approx(2 * np.exp([-1.5, 1.5]))
    assert Image(values).curve == pytest.approx(np.nanmean(values) / 2 - 1, abs=1e-6)
    assert "not positive" in figure.texts[0].get_text() and "missing" in figure.texts[0].get_text()


def test_changes_are_measured_from_the_reference_body(made_up):
    image = made_up(difference=True)
    body = np.where(image.y[:, None] < 0, 10, 1) * np.ones(48, np.float32)
    arrays = {name: getattr(image, name) * body for name in ("conductivity", "lower", "upper")}
    figure = replace(image, reference_body=body, **arrays).plot()
    colour_at = colours(figure)
    for title in "Best", "How sure":
        assert [hue(colour_at(title, x, -0.3)) for x in (-0.4, 0.4)] == ["blue", "grey"]
    assert labelled_ticks(figure.axes[0].images[0])[2] == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".png", ".gif", ".html", ".vti"])
def test_any_values_can_be_saved(tmp_path, suffix):
    values = np.random.default_rng(0).normal(size=(4, 9, 9)).astype(np.float32)
    values[0], values[1, 4, 3:6], values[2] = 0, (np.nan, np.inf, -np.inf), 1e30 * values[2]
    Image(values).save(path := tmp_path / f"any{suffix}")
    assert path.stat().st_size > 500


def test_pictures_leave_pyplot_and_the_settings_alone():
    script = (
        "import sys, matplotlib, numpy, calderon; before = matplotlib.rcParams.copy();"
        "calderon.Image(numpy.ones((8, 8)))._repr_png_();"
        "assert 'matplotlib.pyplot' not in sys.modules;"
        "assert dict.items(before) == dict.items(matplotlib.rcParams)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("body", ["ball", "cylinder"])
def test_slices_pass_through_the_strongest_object(made_up, body):
    colour_at = colours(figure := made_up(body, pixels=24).plot())
    for title, place in ("Best", (0.4, 0.3)), ("y =", (0.4, -0.2)), ("x =", (0.3, -0.2)):
        assert hue(colour_at(title, *place)) == "red"
    numbers = [text.get_text() for text in titled(figure, "Best").texts]
    assert numbers == list("12345678") * (body == "cylinder")  # The lower ring is the nearer.


def test_the_figure_has_axes_units_and_electrode_numbers(made_up):
    figure = made_up("tank", draws=2, model=np.array(["$x^$"])).plot()
    panel = titled(figure, "Best estimate")
    assert panel.get_xlabel() == "x / radius" and titled(figure, "Posterior draw 2")
    assert "Conductivity (S)" in [axes.get_ylabel() for axes in figure.axes]
    assert [text.get_text() for text in panel.texts] == [str(n) for n in range(1, 17)]
    assert panel.texts[4].get_position() == pytest.approx((1.1, 0), abs=0.01)
    figure.savefig(io.BytesIO(), dpi=30)  # A model's name is never read as a formula.


def test_a_recording_shows_its_strongest_frame_however_it_is_batched(made_up):
    run = made_up(frames=20, pixels=16, difference=True).take(np.roll(np.arange(20), 8))
    run.conductivity[2] = np.nan
    parts = [run.take(slice(start, start + 6)) for start in range(0, 20, 6)]
    assert for_picture(parts, 20).numbers.tolist() == for_picture([run], 20).numbers.tolist() == [7]


def test_a_long_curve_keeps_its_peaks():
    curve = np.zeros(10**6)
    curve[[123_457, 654_321, 5]] = 3, -2, np.nan
    times, means = Selection(Image(np.ones((3, 3))), np.r_[0], curve, curve).curve_points()
    assert len(times) <= 2000 and (means.min(), means.max()) == (-200, 300)
    assert times[means.argmax()] == pytest.approx(123_457, abs=1000)


def test_the_curve_of_a_spectrum_is_against_frequency():
    def curve(*hertz):
        images = Image(np.ones((3, 8, 8)), frequency=np.array(hertz))
        run = Selection(images, np.arange(3), images.curve, images.misfit)
        return run.time_label.split()[0], run.times.tolist(), run.curve_points()[0].tolist()

    assert curve(1e3, 1e4, 1e6) == ("Frequency", [3, 4, 6], [3, 4, 6])
    assert curve(1e3, 1e3, 1e4) == ("Frame", [0, 1, 2], [0, 1, 2])


@pytest.mark.parametrize(("body", "frames"), [("ellipse", 5), ("cylinder", 2), ("tank", 1)])
def test_an_animation_has_a_page_for_each_frame(made_up, tmp_path, body, frames):
    made_up(body, frames, 16).save(tmp_path / "run.gif")
    with Picture.open(tmp_path / "run.gif") as animation:
        assert animation.n_frames == frames


def test_an_animation_leaves_no_trace_of_earlier_frames(made_up, tmp_path):
    made_up("tank", 3, 16).take(np.array([2, 0, 1])).save(tmp_path / "a.gif")
    made_up("tank", 3, 16).take(np.array([2, 1, 1])).save(tmp_path / "b.gif")
    pages = []
    for name in "ab":
        with Picture.open(tmp_path / f"{name}.gif") as animation:
            for frame in 1, 2:
                animation.seek(frame)
                pages.append(np.asarray(animation.convert("RGB"), int)[:350])  # Above the curve.
    assert np.abs(pages[1] - pages[3]).max() < 25 < np.abs(pages[0] - pages[2]).max()


@pytest.mark.filterwarnings("error", "ignore:Glyph")
@pytest.mark.parametrize("suffix", [".png", ".gif", ".html", ".vti"])
def test_blank_frames_and_long_names_can_be_saved(made_up, tmp_path, suffix):
    image = made_up("tank", 2, 8, model=np.array(["模型\udcff " + "a\n" * 5000, "b"]))
    for array in image.conductivity, image.lower, image.upper, image.misfit:
        array[1] = np.nan
    for frames in image, image.take(slice(1, 2)):
        frames.save(path := tmp_path / f"{len(frames)}{suffix}")
        assert path.stat().st_size > 500
    assert for_picture([image], 2).caption(1).endswith("blank: too few values")


def test_an_image_displays_in_a_notebook(made_up):
    image = made_up(notes=("<b>bold</b>",))
    with Picture.open(io.BytesIO(image._repr_png_())) as picture:
        assert picture.width > 1000
    assert "&lt;b&gt;bold" in image._repr_html_() and "<b>" not in image._repr_html_()
    assert pickle.loads(pickle.dumps(image))._repr_png_() == image._repr_png_()


def test_electrodes_just_about_as_narrow_as_their_marks_are_drawn(tmp_path):
    (tmp_path / "ring.toml").write_text('electrodes = 64\ndirection = "clockwise"\n')
    ring = calderon.load_instrument(tmp_path / "ring.toml")

    calderon.Image(np.ones((32, 32)), instrument=ring).save(tmp_path / "ring.png")

    assert (tmp_path / "ring.png").read_bytes().startswith(b"\x89PNG")

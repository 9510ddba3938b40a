import io
from pathlib import Path

import numpy as np
import pytest

import calderon
from calderon.data.read import read
from calderon.data.readers.recording import in_phase
from calderon.geometry.builtin import BUILTIN
from calderon.quality.likeness import Template
from calderon.runtime.errors import InputError

DISK = 1e3 * Template.of(BUILTIN["skip2-16"]()).model
FRAMES = (DISK * np.random.default_rng(0).uniform(0.95, 1.05, (3, 208))).round(5)
NAMES = ",".join(f"v{number}" for number in range(1, 209))


def text(table, mark=",", start="", end="", form="%.5f"):
    lines = [mark.join(form % value for value in row) for row in table]
    return "".join(f"{start.format(i)}{line}{end}\n" for i, line in enumerate(lines))


def saved(array):
    np.savetxt(file := io.StringIO(), array)
    return file.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "frames.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, **options)

    return load


FORMS = {
    "rows": text(FRAMES),
    "columns": text(FRAMES.T),
    "savetxt": "# from pyEIT\n" + saved(FRAMES),
    "complex savetxt": saved(FRAMES * np.exp(0.3j)),
    "windows": "\ufeff" + text(FRAMES, "\t").replace("\n", "\r\n"),
    "latin title": "Tank, 50 µA\n\n".encode("latin-1") + text(FRAMES).encode(),
    "decimal commas": "sep=;\n" + text(FRAMES, ";").replace(".", ","),
    "quoted": text(FRAMES, form='"%.5f"'),
    "padded title": "Current,50"
    + "," * 207
    + f"\ntime,{NAMES}\n"
    + text(FRAMES, start="12:00:0{},"),
    "total": f"time,{NAMES}\n"
    + text(FRAMES, start="1:0{},")
    + text([FRAMES.sum(0)], start="Total,"),
    "named extras": f"t,{NAMES},temp\n" + text(FRAMES, start="0.{},", end=",0.25"),
    "reversed names": ",".join(NAMES.split(",")[::-1]) + "\n" + text(FRAMES[:, ::-1]),
    "pandas": text([range(208)], start=",", form="%d") + text(FRAMES, start="{},"),
    "pandas columns": ",0,1,2\n" + text(FRAMES.T, start="{},"),
    "index between": text(np.insert(FRAMES.T, 1, range(208), axis=1)),
    "millis": text(FRAMES, start="10{}50,", end=","),
    "trailing clock": text(FRAMES, end=",1700000000"),
    "serial monitor": "Ready\n" + text(FRAMES, " ", start="12:00:0{}.250 -> "),
    "labels": text(FRAMES, ", ", start="Frame {}: "),
    "lists": text(FRAMES, ", ", start="[", end="]"),
    "cut at both ends": text([FRAMES[0, 90:]]) + text(FRAMES) + text([FRAMES[0, :50]]),
    "one value a line": text(FRAMES.reshape(-1, 1)),
    "one decimal comma a line": text(FRAMES.reshape(-1, 1)).replace(".", ","),
    "one drive a line": "".join(f"Frame\n{text(f.reshape(16, 13), end=',')}\n" for f in FRAMES),
    "stopped in a frame": text(FRAMES.reshape(-1, 1)) + text(FRAMES[0, :70, None]),
    "an index that restarts": "".join(
        text(part[:, None], start="{},") for part in (*FRAMES, FRAMES[0, :9])
    ),
    "an index after the value": text(np.c_[FRAMES.ravel(), np.tile(range(208), 3)]),
    "python's log": text(FRAMES, start="2023-05-01 12:00:0{},250 - rig - INFO - "),
    "numpy's scalars": "".join(f"{list(frame)}\n" for frame in FRAMES),
    "numpy's repr": "".join(f"{frame!r}\n" for frame in FRAMES),
    "a card's padding": "\0" * 300 + text(FRAMES) + "\0" * 900,
    "labview": "LabVIEW Measurement\t\n***End_of_Header***\n"
    + "".join(
        "Channels\t1\t\nSamples\t208\t\nX0\t0,0E+0\t\n***End_of_Header***\nX_Value\tV\tComment\n"
        + text(frame[:, None], start="{}\t").replace(".", ",")
        for frame in FRAMES
    ),
    "labview's complex": "".join("\t".join(f"{v} +0.0 i" for v in f) + "\n" for f in FRAMES),
    "pandas with targets": text([range(208)], form="%d", end=",x,y")
    + text(np.c_[FRAMES, [[0.3, 0.1], [-0.2, 0.4], [0.1, -0.5]]]),
    "numbered blocks": "".join(
        f"Trial\n{text([range(13)], start=',', form='%d')}{text(f.reshape(16, 13), start='{},')}"
        for f in FRAMES
    ),
    "a header of frequencies": "No,1kHz,5kHz,10kHz\n" + text(FRAMES.T, start="{},"),
    "the parts on lines of their own": "".join(
        text([frame * np.cos(0.2)], start="re: ", form="%.12g")
        + text([frame * np.sin(0.2)], start="im: ", form="%.12g")
        for frame in FRAMES
    ),
    "side by side": text(np.hstack(FRAMES.reshape(3, 16, 13))),
    "an average beside": "No\tTrial 1\tTrial 2\tTrial 3\tAverage\n"
    + text(np.c_[FRAMES.T, FRAMES.mean(0)], "\t", start="{}\t"),
    "a remark beside": text(FRAMES.T, end=",,,").replace(",,,", ",,current,5", 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_give_the_same_frames(load, form):
    np.testing.assert_allclose(load(FORMS[form]).voltages[:], FRAMES)


@pytest.mark.parametrize("marker", ["", "nan", "NA", "#N/A", "ovf", "inf", "X"])
@pytest.mark.parametrize("column", [0, 100, 207])
def test_missing_values_keep_their_place(load, marker, column):
    expected = FRAMES.copy()
    expected[1, column] = np.nan

    np.testing.assert_array_equal(load(text(expected).replace("nan", marker)).voltages[:], expected)


def test_numbers_that_carry_their_unit_are_in_volts_whatever_the_instrument_says(load):
    Path("a.toml").write_text('electrodes = 16\ndirection = "clockwise"\nvoltage_unit = "mV"')
    cells = (f"{v} V" if k % 2 else f"{1e3 * v:.2f}mV" for k, v in enumerate(FRAMES.ravel()))

    np.testing.assert_allclose(load("\n".join(cells), instrument="a.toml").voltages[:], FRAMES)


def test_nameless_positions_beside_the_frames(load):
    frames, places = np.tile(FRAMES, (3, 1)), np.random.default_rng(0).normal(size=(9, 2))

    for table in np.c_[places, frames], np.c_[frames, places]:
        np.testing.assert_allclose(load(text(table)).voltages[:], frames)


def test_hexadecimal_counts(load):
    counts = (1e3 * abs(FRAMES)).astype(int)

    np.testing.assert_array_equal(load(text(counts, " ", form="0x%04X")).voltages[:], counts)


@pytest.mark.parametrize("name", ["adjacent8", "opposite8", "opposite16", "adjacent32"])
@pytest.mark.parametrize("count", [2, 3, 16])
@pytest.mark.parametrize("by_drive", [False, True])
def test_frames_are_not_joined_into_those_of_another_ring(load, name, count, by_drive):
    model = Template.of(ring := BUILTIN[name]()).model
    frames = (1e3 * model * np.random.default_rng(1).normal(1, 0.01, (count, len(model)))).round(5)
    lines = frames.reshape(count * ring.electrodes.count, -1) if by_drive else frames

    np.testing.assert_allclose(load(text(lines)).voltages[:], frames)


@pytest.mark.parametrize("count", [1, 2, 4, 40, 208, 209, 256])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_frame_axis_is_found_even_when_both_would_do(tmp_path, count, transposed):
    frames = DISK * np.random.default_rng(1).uniform(0.95, 1.05, (count, 208))
    np.save(tmp_path / "frames.npy", frames.T if transposed else frames)

    np.testing.assert_array_equal(read(tmp_path / "frames.npy").voltages[:], frames)


def test_four_unlike_columns_are_a_complex_reference_and_frame(load):
    reference, frame = FRAMES[0] * np.exp(0.1j), FRAMES[1] * np.exp(-0.5j)
    data = load(saved(np.c_[reference.real, reference.imag, frame.real, frame.imag]))

    np.testing.assert_allclose([data.reference, *data.voltages[:]], FRAMES[:2])


@pytest.mark.parametrize(("size", "count"), [(40, 8), (104, 16), (256, 16), (108, 12), (928, 32)])
def test_the_number_of_values_gives_the_ring(load, size, count):
    data = load(text(np.random.default_rng(0).random((1, size))))

    assert data.instrument.electrodes.count == count
    assert "clockwise" in data.notes[-1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(FRAMES[:, :207]), r"\(3, 207\) fit no usual ring"),
        (text(FRAMES[:1]) + text(FRAMES[:2, 1:]) + text(FRAMES[:2]), "Line 2 has 207 fields"),
        (text(FRAMES[:2]).replace(f"{FRAMES[0, 7]:.5f}", "0.1O"), "Line 1, field 8: '0.1O'"),
        (text(FRAMES, form="%.5f dB"), "units"),
        (text(FRAMES.T).replace(f"{FRAMES[1, 0]:.5f}", "(0.4)"), "not a number"),
        ("614;1.584;" * 104 + "\n", "decimals or thousands"),
        (f"time,{NAMES[:-5]}\n" + text(FRAMES[:, :207], start="0.{},"), "lost column"),
        (text(np.delete(np.tile(FRAMES, (4, 1)), 2000)[:, None]), "fit no usual ring"),
        ("about " + text([np.tile(FRAMES[0], 2)] * 2), "'about .*' is not a number"),
        (NAMES + "\n", "No table of numbers"),
        ("\n \n", "no numbers"),
    ],
    ids=range(11),
)
def test_what_is_ambiguous_or_broken_names_its_cause(load, content, cause):
    with pytest.raises(InputError, match=cause):
        load(content)


@pytest.mark.parametrize("crosstalk", [0, 1j, -2j])
def test_crosstalk_does_not_turn_a_complex_frame(rig, crosstalk):
    frame = (rig.full + crosstalk * np.abs(rig.full).min()) * np.exp(0.6j)
    np.save("frame.npy", frame[None])

    data = calderon.read("frame.npy", instrument=rig.toml)

    assert data.voltages[:][0] == pytest.approx(rig.full, rel=0.01, abs=0.03 * abs(rig.full).min())


def test_values_that_are_alike_keep_their_mean_phase():
    scatter = np.exp(1j * np.random.default_rng(0).normal(0, 0.1, (1, 208)))
    assert in_phase(scatter * np.exp(0.6j))[:] == pytest.approx(scatter, abs=0.05)

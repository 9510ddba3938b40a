import re
from pathlib import Path

import numpy as np
import pytest

from calderon.data.instruments import instrument_from_json, instrument_to_json, load_instrument
from calderon.geometry.builtin import BUILTIN
from calderon.geometry.instrument import Protocol
from calderon.runtime.errors import InputError

RING = 'electrodes = 16\ndirection = "clockwise"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "mine.toml").write_text(text, "utf-8")
        return load_instrument(tmp_path / "mine.toml")

    return load


def assert_same(found, expected):
    np.testing.assert_allclose(found.currents, expected.currents, atol=1e-12)
    np.testing.assert_allclose(found.meters, expected.meters, atol=1e-12)


def test_units_become_si(load):
    tank = load(
        "\ufeff" + RING + 'diameter = "280 mm"\nwidth = "2.5cm"\nheight = "7 cm"\n'
        'current = "500 µA"\nvoltage_unit = "mV"\nfirst = "right"'
    )

    assert (tank.name, tank.conductivity_unit) == ("mine", "S/m")
    assert (tank.radius, tank.height, tank.volts) == pytest.approx((0.14, 0.07, 1e-3))
    np.testing.assert_allclose(tank.electrodes.widths, 2.5 / 14)
    np.testing.assert_allclose(tank.electrodes.centres[[0, 4]], [0, -np.pi / 2])
    assert_same(tank.protocol, Protocol.pairs(16, current=5e-4))


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        ('drive = "opposite"', {"drive_skip": 7}),
        ('drive = "skip 2"\nmeasure = "Skip-2"', {"drive_skip": 2, "measure_skip": 2}),
        ('order = "fixed"\nmeasure_driven = true', {"rotating": False, "driven": True}),
    ],
)
def test_named_patterns(load, lines, options):
    ring = load(RING + lines)

    assert not ring.calibrated
    assert_same(ring.protocol, Protocol.pairs(16, current=1e-3, **options))


def test_trigonometric_patterns_are_those_of_rpi(load):
    text = (
        'electrodes = 32\ndirection = "anticlockwise"\ndrive = "trigonometric"\ncurrent = "0.2 mA"'
    )

    assert_same(load(text).protocol, BUILTIN["rpi"]().protocol)


def test_listed_patterns_and_angles(load):
    ring = load(
        "electrodes = 4\nangles = [0, 80, 180, 270]\ncurrent = '1 A'\n"
        "drive = [[1, 3]]\nmeasure = [[1, 1, -1, -1], [0, 1, 0, -1]]"
    )

    np.testing.assert_allclose(np.degrees(ring.electrodes.centres), [0, 80, 180, 270])
    assert ring.protocol.currents.tolist() == [[1, 0, -1, 0]] * 2
    assert ring.protocol.meters.tolist() == [[1, 1, -1, -1], [0, 1, 0, -1]]


def test_idle_potentials_are_against_their_own_mean(load):
    protocol = load(RING + 'measure = "potentials"\nmeasure_driven = false').protocol

    assert protocol.size == 16 * 14
    assert not protocol.on_driven.any()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "electrodes = 16"),
        ("electrodes = 16", "mirrors"),
        ('electrodes = 1000\ndirection = "clockwise"', "4 to 256"),
        ("electrodes = 4\nangles = [0, 1.57, 3.14, 4.71]", "radians"),
        (RING + "radius = 14", "its unit"),
        (RING + 'radius = "14 mA"', "cm, mm"),
        (RING + "radius = 14 cm", "not valid TOML"),
        (RING + 'raduis = "14 cm"', "`radius`"),
        (RING + '[tank]\nradius = "14 cm"', "heading"),
        (RING + 'radius = "1 m"\ndiameter = "2 m"', "Keep one"),
        (RING + 'width = "2 cm"', "needs the radius"),
        (RING + 'width = "30 deg"', "touches"),
        (RING + 'current = "-1 mA"', "positive"),
        (RING + "drive = [[0, 1]]", "from 1 to 16"),
        (RING + 'drive = "sideways"', "opposite"),
        (RING + 'drive = "trigonometric"\norder = "rotating"', "fixed"),
        (RING + "format_version = 2\nnew_key = 1", "Upgrade"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_cause(load, text, cause):
    with pytest.raises(InputError, match=cause) as raised:
        load(text)

    assert "\n" not in str(raised.value)


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(InputError, match="ktc2023"):
        load_instrument("ktc")


@pytest.mark.parametrize("name", ["ktc2023", "rpi", "draeger"])
def test_json_keeps_everything(name):
    before = BUILTIN[name]()
    text = instrument_to_json(before)
    after = instrument_from_json(text)

    assert len(text) < 60_000
    assert_same(after.protocol, before.protocol)
    np.testing.assert_array_equal(after.electrodes.centres, before.electrodes.centres)
    np.testing.assert_array_equal(after.electrodes.widths, before.electrodes.widths)
    for field in "name", "radius", "height", "volts", "calibrated":
        assert getattr(after, field) == getattr(before, field)


@pytest.mark.parametrize("text", ["", "[]", '{"name": "x"}'])
def test_damaged_json_is_refused(text):
    with pytest.raises(InputError, match="damaged"):
        instrument_from_json(text)


def test_the_manuals_files_load(load):
    manual = (Path(__file__).parents[2] / "docs/instruments.md").read_text("utf-8")
    examples = re.findall(r"```toml\n(.*?)```", manual, re.S)

    assert [load(example).protocol.size for example in examples] == [208, 208]


def test_a_first_point_with_a_unit_is_not_taken_for_a_header(tmp_path):
    (tmp_path / "rim.csv").write_text("0cm,0cm\n30.5,0\n30.5,12\n15.5,20\n0.5,12\n")
    (tmp_path / "body.toml").write_text(
        'outline = "rim.csv"\nelectrodes = 8\ndirection = "clockwise"'
    )
    with pytest.raises(InputError, match="first point"):
        load_instrument(tmp_path / "body.toml")

import numpy as np
import pytest
from scipy.io import loadmat

from calderon.geometry.builtin import BUILTIN
from calderon.geometry.protocols import usual_protocols


@pytest.mark.parametrize(
    ("name", "file", "currents", "meters"),
    [
        ("ktc2023", "ktc2023/ref.mat", "Injref", "Mpat"),
        ("kit4", "kit4/datamat_1_0.mat", "CurrentPattern", "MeasPattern"),
    ],
)
def test_tanks_have_the_patterns_of_their_files(shared, name, file, currents, meters):
    stated, protocol = loadmat(shared / file), BUILTIN[name]().protocol
    drives, per_drive = stated[currents].shape[1], stated[meters].shape[1]

    np.testing.assert_allclose(protocol.currents[::per_drive], 1e-3 * stated[currents].T, rtol=0.04)
    np.testing.assert_array_equal(protocol.meters, np.tile(stated[meters].T, (drives, 1)))


def test_rpi_has_the_published_currents(shared):
    published = np.loadtxt(shared / "eidors/rpi/ssout1.dat").reshape(31, 32)

    np.testing.assert_allclose(
        BUILTIN["rpi"]().protocol.currents[::32] / 0.2e-3, published, atol=1e-6
    )


@pytest.mark.parametrize("name", ["draeger", "goe-mf"])
def test_belts_have_the_front_on_top_and_the_patients_left_on_the_right(name):
    places = np.exp(1j * BUILTIN[name]().electrodes.centres)

    assert places[0].imag > 0.95
    assert places[4].real > 0.95


@pytest.mark.parametrize("size", [104, 192, 208, 224, 240, 256])
def test_usual_protocols_have_the_size_asked_for(size):
    assert {protocol.size for _, protocol in usual_protocols(16, size, 1.0)} == {size}

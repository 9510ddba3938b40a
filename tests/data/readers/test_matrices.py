import h5py
import numpy as np
import pytest
import torch
from scipy.io import savemat

from calderon.data.read import read, read_conductivity
from calderon.geometry.fourier import basis, frequencies, kernel_from_ntd, unit_ntd
from calderon.runtime.errors import InputError

_NOISE = np.random.default_rng(0).normal(size=(2, 16, 16)) / np.outer(
    frequencies(8), frequencies(8)
)
NTD = unit_ntd(8) + 0.02 * (_NOISE + _NOISE.mT)
IMAGE = 1 + np.random.default_rng(0).random((12, 12))
AXIS = np.linspace(-1, 1, 12)


def save_matlab_73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            array = np.ascontiguousarray(np.atleast_2d(array).T)
            split = np.iscomplexobj(array)
            file[name] = array.view([("real", "f8"), ("imag", "f8")]) if split else array
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_h5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def save_npz(path, arrays):
    with path.open("wb") as file:
        np.savez(file, **arrays)


def save_torch(path, arrays):
    torch.save({name: torch.tensor(array) for name, array in arrays.items()}, path)


CONTAINERS = pytest.mark.parametrize(
    "save", [save_npz, save_h5, savemat, save_matlab_73, save_torch]
)


@CONTAINERS
@pytest.mark.parametrize("frames", [np.s_[:], np.s_[0]])
@pytest.mark.parametrize("key", ["ntd", "kernel"])
def test_matrices_from_every_container(tmp_path, save, frames, key):
    stored = NTD if key == "ntd" else kernel_from_ntd(NTD, 18)
    save(tmp_path / "data.mat", {key: stored[frames]})

    found = read(tmp_path / "data.mat").ntd[:]
    np.testing.assert_allclose(found, NTD[frames].reshape(-1, 16, 16), atol=1e-12)


@pytest.mark.parametrize("save", [savemat, save_matlab_73])
def test_exponentials_are_laid_out_as_their_authors_compute_them(tmp_path, save):
    angles, waves = 2 * np.pi * np.arange(64) / 64, np.r_[1:10, -8:0]
    currents = np.exp(1j * np.outer(angles, waves)) / np.sqrt(2 * np.pi)
    real = basis(angles, 8)
    voltages = real @ NTD @ real.T @ currents * (2 * np.pi / 64)
    rows = (currents.conj().T @ voltages).mT * (2 * np.pi / 64)
    save(tmp_path / "data.mat", {"ntd_array": rows})

    np.testing.assert_allclose(read(tmp_path / "data.mat").ntd[:], NTD, atol=1e-12)


@pytest.mark.parametrize(
    "stored", [NTD, 40 * NTD[0], kernel_from_ntd(NTD, 18), kernel_from_ntd(NTD[0], 17)]
)
def test_a_bare_array_is_told_by_its_diagonal(tmp_path, stored):
    np.save(tmp_path / "bare.npy", stored)
    found = read(tmp_path / "bare.npy").ntd[:1][0]

    np.testing.assert_allclose(found / found[0, 0], NTD[0] / NTD[0, 0, 0], atol=1e-12)


def test_the_authors_kernel(shared):
    data = read(shared / "paper/kernel_heart.pt")
    diagonal = data.ntd[:1][0].diagonal().reshape(2, 127).mean(0) * np.arange(1, 128)

    assert len(data) == 3
    np.testing.assert_allclose(diagonal[:4], [1.1638, 1.1437, 1.0986, 1.0632], atol=1e-4)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"ntd": np.where(np.eye(16), np.nan, NTD)}, "NaN or infinite"),
        ({"ntd": NTD[:, :15]}, "square"),
        ({"ntd": NTD[:, :15, :15]}, "2J"),
        ({"ntd": NTD[:0]}, "empty"),
        ({"ntd": NTD[None]}, "shape"),
        ({"ntd": 1j * NTD}, "complex"),
        ({"ntd": np.array([{}])}, "pickled"),
        ({"arr_0": np.eye(18)}, "`ntd` or `kernel`"),
    ],
)
def test_bad_matrices_are_refused(tmp_path, arrays, cause):
    save_npz(tmp_path / "bad", arrays)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "bad")


@CONTAINERS
def test_half_a_container_is_refused(tmp_path, save):
    save(path := tmp_path / "cut.mat", {"ntd": NTD})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    with pytest.raises(InputError, match="cut short"):
        read(path)


def test_a_torch_file_cannot_run_code(tmp_path):
    class Touching:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save({"ntd": Touching()}, tmp_path / "object.pt")
    with pytest.raises(InputError, match="pickled"):
        read(tmp_path / "object.pt")
    assert not (tmp_path / "touched").exists()


def test_a_huge_matrix_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("ntd", (1, 10**5, 10**5), "f8")

    with pytest.raises(InputError, match="at most 4096"):
        read(tmp_path / "huge.h5")


@CONTAINERS
def test_images_from_every_container(tmp_path, save):
    save(
        tmp_path / "a.mat", {"conductivity": IMAGE[::-1].copy(), "x": 0.1 * AXIS, "y": -0.1 * AXIS}
    )

    np.testing.assert_array_equal(read_conductivity(tmp_path / "a.mat")[:], [IMAGE])


@pytest.mark.parametrize("indexing", ["xy", "ij"])
def test_coordinate_grids_orient_an_image(tmp_path, indexing):
    x, y = np.meshgrid(-AXIS, AXIS, indexing=indexing)
    np.savez(tmp_path / "a.npz", c=4 + x + 2 * y, x=x, y=y)

    np.testing.assert_allclose(
        read_conductivity(tmp_path / "a.npz")[:][0], 4 + AXIS + 2 * AXIS[:, None]
    )


@pytest.mark.parametrize(
    "table",
    [
        IMAGE,
        np.r_[[range(12)], IMAGE],
        np.c_[range(1, 13), IMAGE],
        np.c_[np.r_[np.nan, -AXIS], np.r_[[AXIS], IMAGE[::-1]]],
    ],
)
def test_images_in_text(tmp_path, table):
    np.savetxt(tmp_path / "a.csv", table, delimiter=",")

    np.testing.assert_allclose(read_conductivity(tmp_path / "a.csv")[:], [IMAGE])


@pytest.mark.parametrize(
    ("axes", "cause"), [({"x": AXIS[1:]}, "12 equally"), ({"x": AXIS, "y": 2 * AXIS}, "square")]
)
def test_coordinates_that_do_not_suit_are_refused(tmp_path, axes, cause):
    np.savez(tmp_path / "a.npz", conductivity=IMAGE, **axes)
    with pytest.raises(InputError, match=cause):
        read_conductivity(tmp_path / "a.npz")


def test_the_authors_images_agree(shared):
    matlab = read_conductivity(shared / "paper/cond_heartNlungs.mat")

    np.testing.assert_allclose(
        read_conductivity(shared / "paper/conductivity_heart.pt")[:1], matlab[:]
    )


@pytest.mark.parametrize(("place", "byte"), [(145, 8), (184, 200)], ids=["complex flag", "type"])
def test_a_matlab_tag_that_would_crash_scipy_is_refused(tmp_path, place, byte):
    savemat(path := tmp_path / "a.mat", {"ntd": NTD, "more": NTD})
    content = bytearray(path.read_bytes())
    content[place] = byte
    path.write_bytes(content)

    with pytest.raises(InputError, match="impossible tag"):
        read(path)

import numpy as np
import pytest
import safetensors.numpy

import calderon
from calderon.data.measurement import BallData
from calderon.forward.noise import add_ball_noise
from calderon.geometry.harmonics import concentric_ball_ntd, truncate_degree, unit_ball_ntd
from calderon.geometry.voxels import voxel_points, voxel_radii
from calderon.inverse.linear.ball_encoder import separate

SMALL = {"dimension": 3, "pixels": 16, "grid": 16}
CENTRE = np.array([0.35, -0.2, 0.3])


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".mat"])
@pytest.mark.slow
def test_files_hold_the_volumes_and_matrices(tmp_path, suffix):
    path = tmp_path / f"ball{suffix}"
    kept = calderon.simulate("three-phase", 2, noise=0.01, kernel=9, output=path, **SMALL)
    data = calderon.read(path)
    assert isinstance(data, BallData) and data.ntd.shape == (2, 80, 80)
    again = calderon.simulate(conductivity=path, noise=0.01, grid=16)
    np.testing.assert_array_equal(again.conductivity, kept.conductivity[:])
    np.testing.assert_array_equal(again.data.ntd, data.ntd[:])


def test_a_lone_volume_is_turned_upright_by_its_coordinates(tmp_path):
    volume = calderon.simulate("inclusions", **SMALL).conductivity[0]
    np.savez(tmp_path / "down.npz", conductivity=volume[::-1], z=np.linspace(1, -1, 16))
    np.save(tmp_path / "bare.npy", volume)
    for name, dimension in ("down.npz", None), ("bare.npy", 3):
        found = calderon.simulate(conductivity=tmp_path / name, dimension=dimension, grid=16)
        np.testing.assert_array_equal(found.conductivity[0], volume)


def test_a_kernel_or_a_bare_matrix_reads_as_the_balls(tmp_path):
    ntd = calderon.simulate("shape", kernel=9, output=tmp_path / "all.npz", **SMALL).data.ntd
    with np.load(tmp_path / "all.npz") as file:
        np.savez(tmp_path / "kernel.npz", kernel=file["kernel"], dimension=file["dimension"])
    np.save(tmp_path / "bare.npy", ntd[0])
    for name in "kernel.npz", "bare.npy":
        data = calderon.read(tmp_path / name)
        assert isinstance(data, BallData)
        np.testing.assert_allclose(data.ntd, ntd, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prior": "tissue"}, "in 3D"),
        ({"prior": "shape", "pixels": 512}, "8 to 256"),
        ({"prior": "shape", "n_modes": 32}, "1 to 20"),
        ({"prior": "shape", "grid": 128}, "16 to 80"),
        ({"prior": "shape", "instrument": "kit4"}, "2D instrument"),
        ({"conductivity": np.ones((8, 8))}, "not 3D images"),
    ],
)
def test_bad_requests_are_refused(options, words):
    with pytest.raises(calderon.InputError, match=words):
        calderon.simulate(dimension=3, **options)


@pytest.mark.parametrize("degree", [4, 8, 12])
@pytest.mark.parametrize("symmetrised", [False, True])
def test_the_noise_and_the_background_are_found(degree, symmetrised):
    clean = np.stack([concentric_ball_ntd(4, 0.4, degree)] * 16) / 250
    ntd = add_ball_noise(clean, 0.02, np.random.default_rng(0))
    signal = separate((ntd + ntd.mT) / 2 if symmetrised else ntd)
    assert signal.noise.mean() == pytest.approx(0.02, rel=0.15)
    assert signal.background.mean() == pytest.approx(250, rel=0.08 / degree)


@pytest.fixture(scope="module")
def off_centre():
    distance = np.linalg.norm(voxel_points(48) - CENTRE, axis=-1)
    volumes = np.stack([0.2 * np.where(distance < 0.3, inner, 1) for inner in (3, 0.2)])
    return calderon.simulate(conductivity=volumes, grid=26)


# With more noise and fewer degrees, the data cannot tell a ball from a smaller, stronger one.
@pytest.mark.parametrize(
    ("noise", "degree", "dice"), [(0, 8, 0.75), (0.01, 8, 0.75), (0.03, 5, 0.6)]
)
def test_the_shipped_model_finds_an_off_centre_ball(off_centre, noise, degree, dice):
    ntd = add_ball_noise(off_centre.data.ntd, noise, np.random.default_rng(0))
    image = calderon.reconstruct(truncate_degree(ntd, degree), pixels=48)
    for frame, kind in enumerate((2, 1)):
        found, there = (
            image.labels[frame] == kind,
            off_centre.conductivity[frame] != np.float32(0.2),
        )
        assert 2 * (found & there).sum() / (found.sum() + there.sum()) > dice
        assert np.linalg.norm(voxel_points(48)[found].mean(0) - CENTRE) < 0.05
    np.testing.assert_allclose(image.baseline, 0.2, rtol=0.015)
    assert (image.misfit < 2).all()
    assert (image.lower <= image.conductivity).all() and (image.conductivity <= image.upper).all()


def test_the_shipped_model_on_closed_forms():
    image = calderon.reconstruct(
        np.stack([unit_ball_ntd(8), concentric_ball_ntd(5, 0.5, 8)]), pixels=24
    )
    np.testing.assert_allclose(image.conductivity[0], 1, atol=0.02)
    assert not image.labels[0].any()
    radii = voxel_radii(24)
    assert (image.labels[1][radii < 0.42] == 2).all() and not image.labels[1][radii > 0.6].any()


def test_a_matrix_in_another_basis_is_not_explained(off_centre):
    order = np.r_[:3, 3 + np.random.default_rng(0).permutation(5), 8:80]
    ntd = add_ball_noise(off_centre.data.ntd, 0.003, np.random.default_rng(0))
    assert (calderon.reconstruct(ntd[:, order][..., order], pixels=8).misfit > 3).all()


@pytest.mark.parametrize(("architecture", "modes"), [("polar", 4), ("fno", 2)])
def test_a_trained_model_is_stored_whole(tmp_path, architecture, modes):
    path = tmp_path / "model.safetensors"
    data = calderon.simulate("inclusions", 8, **SMALL)
    sizes = {"hidden_channels": 4, "depth": 1, "n_modes": modes, "batch": 2}
    model = calderon.train(data=data, architecture=architecture, steps=2, output=path, **sizes)
    kept, stored = (
        calderon.reconstruct(data.data.ntd[:1], model=m, pixels=8, check=False)
        for m in (model, path)
    )
    np.testing.assert_array_equal(kept.upper, stored.upper)
    with pytest.raises(calderon.InputError, match="ball"):
        calderon.reconstruct(np.diag(1 / np.tile(np.arange(1, 17), 2)), model=path)
    with safetensors.safe_open(path, "np") as file:
        described = {"calderon": file.metadata()["calderon"].replace('"depth": 1', '"depth": 9999')}
    safetensors.numpy.save_file(safetensors.numpy.load_file(path), path, described)
    with pytest.raises(calderon.InputError, match="not a whole"):
        calderon.load_model(path)


def test_training_refuses_volumes_of_other_bodies(off_centre, tmp_path):
    swapped = off_centre.conductivity.swapaxes(1, 2)
    np.savez(tmp_path / "data.npz", ntd=off_centre.data.ntd, conductivity=swapped)
    with pytest.raises(calderon.InputError, match="not the bodies"):
        calderon.train(data=tmp_path / "data.npz", steps=1)

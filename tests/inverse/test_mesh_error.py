import numpy as np
import pytest
import skfem
from skfem.helpers import dot, grad

import calderon
from calderon.forward.noise import add_noise
from calderon.geometry import fourier
from calderon.inverse.linear.mesh_error import mesh_errors

MODES = 32
UNIT = fourier.unit_ntd(MODES)


def disc(z):
    return np.where(np.abs(z - 0.3 - 0.2j) < 0.3, 5.0, 1.0)


@pytest.fixture(scope="module")
def solve():
    """A function from a body to its matrix, on plain triangles."""
    mesh, element = skfem.MeshTri.init_circle(5), skfem.ElementTriP1()
    basis, rim = skfem.Basis(mesh, element), skfem.FacetBasis(mesh, element)
    x, y = rim.global_coordinates()
    load = skfem.LinearForm(lambda v, w: w.wave * v)
    waves = np.moveaxis(fourier.basis(np.arctan2(y, x), MODES), 2, 0)
    currents = np.column_stack([load.assemble(rim, wave=wave) for wave in waves])[1:]

    def ntd(body):
        form = skfem.BilinearForm(
            lambda u, v, w: body(w.x[0] + 1j * w.x[1]) * dot(grad(u), grad(v))
        )
        return currents.T @ skfem.solve(form.assemble(basis)[1:, 1:], currents)

    return ntd


@pytest.fixture(scope="module")
def meshed(solve):
    return solve(lambda z: 1), solve(disc)


@pytest.fixture(scope="module")
def truth():
    axis = np.linspace(-1, 1, 128)
    return disc(axis + 1j * axis[:, None])


@pytest.mark.parametrize("resistivity", [1, 250])
def test_the_error_found_beside_a_body_is_that_of_the_empty_mesh(meshed, resistivity):
    empty, body = meshed
    given = resistivity * add_noise(body[None], 0.01, np.random.default_rng(0))
    found = mesh_errors(given)
    taken = (given - found.cleaned)[0] / resistivity
    assert np.linalg.norm(taken - (empty - UNIT)) < 0.1 * np.linalg.norm(empty - UNIT)
    assert found.shares[0] == pytest.approx(1 - MODES * empty[-1, -1], abs=0.01)


@pytest.mark.parametrize("n_modes", [10, 12, 16, 24, 32])
def test_layers_round_the_rim_are_not_taken_for_a_mesh(n_modes):
    j = fourier.frequencies(n_modes)
    shares = [
        radius ** (2 * j) * (inner - 1) / (inner + 1)
        for radius in (0.7, 0.9, 0.95, 0.99)
        for inner in (0.1, 0.8, 1.25, 10)
    ]
    exact = np.array([np.diag((1 - q) / (j * (1 + q))) for q in shares])
    for noise in 0, 0.01:
        given = add_noise(exact, noise, np.random.default_rng(1))
        np.testing.assert_array_equal(mesh_errors(given).cleaned, given)


@pytest.mark.parametrize("level", [0.001, 0.01, 0.05])
def test_noise_on_the_diagonal_is_not_taken_for_a_mesh(level):
    given = UNIT * np.random.default_rng(3).normal(1, level, (100, *UNIT.shape))
    assert not mesh_errors(given).shares.any()


def test_a_coarse_mesh_gives_the_image_that_our_own_solver_gives(meshed, truth):
    own = calderon.simulate(truth, n_modes=MODES).data.ntd[:]
    ours, theirs = (
        calderon.reconstruct(add_noise(ntd, 0.02, np.random.default_rng(2)), pixels=128)
        for ntd in (own, meshed[1][None])
    )
    scores = calderon.score(theirs, truth)
    assert scores["relative_l1"] < 1.3 * calderon.score(ours, truth)["relative_l1"]
    assert scores["coverage"] > 0.9
    assert not ours.notes and "a mesh's error" in theirs.notes[0]


@pytest.mark.parametrize("method", ["learned", "one-step", "dbar"])
def test_a_reference_matrix_takes_out_any_solvers_error_and_sets_the_baseline(meshed, method):
    empty, body = (matrix / 4 for matrix in meshed)
    frames = np.stack([empty, body, empty / 2])
    image = calderon.reconstruct(frames, reference=0, method=method, pixels=32)
    assert image.difference and not any("mesh" in note for note in image.notes)
    np.testing.assert_allclose(image.baseline, 4, rtol=0.003)
    np.testing.assert_allclose(image.change[0][image.inside], 0, atol=0.01)
    np.testing.assert_allclose(image.change[2][image.inside], 1, atol=0.02)
    assert image.change[1, 19, 20] > 0.5


def test_a_reference_is_a_file_an_array_or_a_frame(meshed, tmp_path):
    empty, body = meshed
    np.savez(tmp_path / "empty.npz", ntd=empty)
    np.savez(tmp_path / "both.npz", ntd=np.stack([body, empty]))
    for reference in tmp_path / "empty.npz", empty, 1, "1:2":
        data = calderon.read(tmp_path / "both.npz", reference=reference)
        np.testing.assert_allclose(data.reference, empty, atol=1e-7)
    with pytest.raises(calderon.InputError, match="same modes"):
        calderon.reconstruct(body, reference=fourier.unit_ntd(16))


@pytest.mark.parametrize("n_modes", [6, 8, 12])
def test_intervals_allow_for_a_mesh_that_few_modes_cannot_show(meshed, truth, n_modes):
    ntd = add_noise(fourier.truncate(meshed[1][None], n_modes), 0.01, np.random.default_rng(2))
    assert calderon.score(calderon.reconstruct(ntd, pixels=128), truth)["coverage"] > 0.9


def test_intervals_allow_for_a_mesh_that_hides_behind_large_shapes(solve):
    shapes = calderon.simulate("shape", 16, n_modes=4, grid=32, pixels=128).conductivity[:]

    def pixels(z):
        return tuple(np.rint((np.array([z.imag, z.real]) + 1) * 127 / 2).astype(int))

    ntd = np.array([solve(lambda z, shape=shape: shape[pixels(z)]) for shape in shapes])
    ntd = add_noise(fourier.truncate(ntd, 12), 0.02, np.random.default_rng(0))
    assert calderon.score(calderon.reconstruct(ntd, pixels=128), shapes)["coverage"] > 0.9

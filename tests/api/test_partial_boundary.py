from pathlib import Path

import numpy as np
import pytest

import calderon
from calderon.cli.main import main
from calderon.geometry.fourier import kernel_from_ntd, ntd_from_kernel
from calderon.geometry.grids import pixel_points

POINTS = pixel_points(48)
NEAR, FAR = (np.abs(POINTS - centre) < 0.2 for centre in (0.55j, -0.7j))
MASK = np.arange(128) < 64
BLOCK = np.ix_(MASK, MASK)
PAPER = Path(__file__).parents[3] / "shared" / "data" / "paper"


@pytest.fixture(scope="module")
def ntd():
    body = 2 * np.where(NEAR, 4, 1) * np.where(FAR, 0.5, 1)
    return calderon.simulate(conductivity=body, noise=0.003).data.ntd[0].astype(float)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def on_the_arc(ntd, fill):
    """The kernel there, with each voltage against a ground of its own."""
    kernel = np.full((128, 128), fill, float)
    kernel[BLOCK] = kernel_from_ntd(ntd, 128)[BLOCK] + np.random.default_rng(0).normal(0, 0.1, 64)
    return kernel


FORMS = {
    "NaN elsewhere": lambda ntd: {"kernel": on_the_arc(ntd, np.nan)},
    "zero elsewhere": lambda ntd: {"kernel": on_the_arc(ntd, 0)},
    "anything elsewhere": lambda ntd: {"kernel": on_the_arc(ntd, 1e9), "mask": MASK},
    "the arc alone": lambda ntd: {"kernel": on_the_arc(ntd, 0)[BLOCK], "mask": MASK * 1.0},
    "Fourier": lambda ntd: {"ntd": ntd_from_kernel(on_the_arc(ntd, 0), 32), "mask": MASK},
}


@pytest.mark.parametrize("form", FORMS)
def test_only_the_kernel_on_the_arc_counts_whatever_its_ground(ntd, form):
    np.savez("a.npz", **FORMS[form](ntd))
    np.savez("whole.npz", ntd=ntd)
    data, whole = calderon.read("a.npz"), calderon.read("whole.npz", mask=MASK)

    np.testing.assert_array_equal(data.mask, MASK)
    for one in data, whole:
        np.testing.assert_allclose(one.arcs.seen(one.ntd)[0], data.arcs.seen(ntd), atol=1e-4)


def test_the_command_finds_what_is_near_the_arc_and_doubts_what_is_far(ntd, capsys):
    np.save("a.npy", ntd)
    main(["reconstruct", "a.npy", "--mask", "0:180", "--pixels", "48", "-o", "image.npz"])
    image = {name: value[0] for name, value in np.load("image.npz").items() if value.ndim}

    assert "measured only at 0° to 180°" in capsys.readouterr().out
    assert image["baseline"] == pytest.approx(2, rel=0.01) and image["misfit"] < 2
    assert image["noise"] == pytest.approx(0.003, rel=0.3)
    assert np.median(image["conductivity"][NEAR]) > 5
    assert (image["lower"][FAR] < 1).all()
    beside = np.abs(POINTS - 0.88 * np.exp(0.8j)) < 0.08
    assert (image["upper"] / image["lower"])[beside].max() < 1.3


@pytest.mark.parametrize("method", ["one-step", "tv", "greit"])
def test_classical_methods_find_what_is_near_the_arc(ntd, method):
    image = calderon.reconstruct(ntd, mask="0:180", method=method, pixels=48)
    image.save("report.html")

    assert abs(POINTS.flat[image.change.argmax()] - 0.55j) < 0.2
    assert method == "greit" or image.misfit < 3


def test_a_reference_takes_out_a_solvers_error_on_the_arc(ntd):
    empty = np.diag(0.5 / np.tile(np.arange(1, 33), 2))
    error = 0.002 * np.random.default_rng(0).normal(size=(64, 64)) * empty.diagonal()
    options = {"mask": MASK, "pixels": 48, "model": "ring32"}
    found = calderon.reconstruct(ntd + error, reference=empty + error, **options)

    assert np.abs(found.change - calderon.reconstruct(ntd, **options).change).mean() < 0.01


@pytest.mark.skipif(not PAPER.is_dir(), reason="The EIT paper's data is not at hand.")
def test_three_quarters_of_the_papers_own_kernel_show_most_of_what_all_of_it_does():
    whole, part = (
        calderon.reconstruct(PAPER / "kernel_heart.pt", mask=mask, pixels=48)
        for mask in (None, "-45:225")
    )

    seen = whole.inside & (POINTS.imag > 0)  # The lungs. The heart lies towards the gap.
    assert np.corrcoef(whole.change[0][seen], part.change[0][seen])[0, 1] > 0.85
    covered = (part.lower <= whole.conductivity) & (whole.conductivity <= part.upper)
    assert covered[0][whole.inside].mean() > 0.85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": "0:30"}, "Too few currents"),
        ({"mask": np.ones((4, 4))}, "no mask of the boundary"),
        ({"mask": "0:180", "method": "dbar"}, "needs the whole boundary"),
        ({"mask": "0:180", "model": "shape"}, "does not take a part"),
    ],
)
def test_what_cannot_use_a_mask_refuses_it(ntd, options, message):
    with pytest.raises(calderon.InputError, match=message):
        calderon.reconstruct(ntd, **options)

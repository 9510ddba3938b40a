import numpy as np
import pytest
from scipy.io import loadmat

from calderon.geometry.grids import in_disk, pixel_points
from calderon.learning import metrics


def test_scores_of_nested_discs():
    truth, image = (np.where(np.abs(pixel_points(256)) < r, 100.0, 1.0)[None] for r in (0.5, 0.4))
    ring = np.pi * (0.25 - 0.16)
    assert metrics.l0(image, truth) == pytest.approx(ring, rel=0.01)
    assert metrics.dice(image, truth) == pytest.approx(2 * 0.16 / 0.41, rel=0.01)
    assert metrics.relative_l1(image, truth) == pytest.approx(
        99 * ring / (4 + 99 * np.pi / 4), rel=0.01
    )
    on_disk = metrics.relative_l1(np.ones_like(truth), 1 + (truth > 1), in_disk(truth.shape[1:]))
    assert on_disk == pytest.approx(0.25 / 1.25, rel=0.01)


@pytest.mark.parametrize(
    ("target", "against_water", "against_rolled"),
    [(1, 0.01078475, 0.89497632), (2, 0.04534789, 0.89764528), (3, 0.500324, 0.95580503)],
)
def test_the_challenges_own_scores(shared, target, against_water, against_rolled):
    truth = loadmat(shared / f"ktc2023/true{target}.mat")["truth"][None]
    assert metrics.ktc_score(0 * truth, truth) == pytest.approx(against_water, abs=1e-6)
    assert metrics.ktc_score(np.roll(truth, 5, 2), truth) == pytest.approx(against_rolled, abs=1e-6)

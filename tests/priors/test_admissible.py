from dataclasses import replace

import numpy as np
import pytest

from calderon.geometry.grids import pixel_axis, pixel_radii
from calderon.priors.admissible import AdmissibleSet
from calderon.runtime.errors import InputError

BOX = AdmissibleSet(lower=0.5, upper=4, inner=0.8)
CASES = {
    "variation": (replace(BOX, bound=7), (20, 24)),
    "mass": (replace(BOX, bound=4, upper=9), (20, 20)),
    "lipschitz": (replace(BOX, bound=8), (8, 8, 8)),
    "hoelder": (replace(BOX, bound=4, smoothness=0.5), (8, 8, 8)),
}


@pytest.mark.parametrize("case", CASES)
def test_projection_is_feasible_idempotent_nonexpansive_and_nearest(case):
    allowed, shape = CASES[case]
    first, second = np.random.default_rng(0).lognormal(0.5, 1, (2, *shape))
    one, other = (allowed.project(image, 1e-3) for image in (first, second))
    assert allowed.clip(first) not in allowed
    assert one in allowed
    assert allowed.norm(one) == pytest.approx(allowed.bound, rel=1e-3)
    np.testing.assert_allclose(allowed.project(one), one)
    assert np.linalg.norm(one - other) <= np.linalg.norm(first - second)
    for member in other, np.ones(shape):  # Members lie behind the plane through the nearest.
        assert np.vdot(first - one, member - one) <= 1e-3 * np.vdot(first - 1, first - 1)
    assert np.linalg.norm(first - one) < np.linalg.norm(first - other)


def test_a_jump_of_three_across_a_circle_of_length_pi_falls_to_two():
    allowed = AdmissibleSet(lower=0.1, upper=10, bound=2 * np.pi, inner=0.5)
    projected = allowed.project(1 + 3.0 * (pixel_radii(64) < 0.5))
    assert projected[32, 32] - 1 == pytest.approx(2, rel=0.05)


def test_the_norms_of_smooth_bodies_have_their_closed_forms():
    cone = 1 + 10 * (0.5 - pixel_radii(200)).clip(0)
    assert BOX.norm(cone) == pytest.approx(10 * np.pi / 4, rel=0.01)
    assert BOX.norm(np.ones((200, 200))) == pytest.approx(np.pi, rel=0.01)
    x = pixel_axis(48)
    bump = 1 + np.exp(-8 * (x[:, None, None] ** 2 + x[:, None] ** 2 + x**2))
    assert BOX.norm(bump) == pytest.approx(16, rel=0.04)


@pytest.mark.parametrize(("at", "value"), [((8, 8), 0.4), ((8, 8), 4.1), ((8, 1), 1.1)])
def test_each_condition_excludes(at, value):
    image = np.ones((17, 17))
    image[0, 0] = np.nan  # Outside the body.
    assert image in BOX
    image[at] = value
    assert image not in BOX


def test_empty_sets_and_stacks_of_volumes_are_refused():
    with pytest.raises(InputError, match="background"):
        AdmissibleSet(lower=2, upper=3)
    with pytest.raises(InputError, match="background's own norm"):
        replace(BOX, bound=2).project(np.ones((16, 16)))
    with pytest.raises(InputError, match="one image or volume"):
        BOX.project(np.ones((4, 4, 4, 4)))

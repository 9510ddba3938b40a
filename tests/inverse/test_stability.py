import numpy as np
import pytest

import calderon
from calderon.geometry.grids import pixel_radii
from calderon.studies.stability import chequers
from calderon.theory import ForwardStability


def test_a_centred_inclusion_has_the_closed_forms_distances():
    pairs = ForwardStability(np.ones((256, 256)), np.where(pixel_radii(256) < 0.5, 3.0, 1))
    k = np.arange(1, 33)
    q = 0.5 ** (2 * k) / 2
    changes = 2 * q / (1 + q) / k
    assert pairs.conductivities(2) == pytest.approx(2 * (np.pi / 4) ** 0.5, rel=0.01)
    assert pairs.data("kernel") == pytest.approx(2**0.5 * np.linalg.norm(changes), rel=0.01)
    assert pairs.data("operator") == pytest.approx(2**0.5 * changes[0], rel=0.01)


def test_no_pair_beats_the_bound_that_energies_give():
    # ‖R - R′‖ ≤ ‖γ - γ′‖_∞ ‖R(1)‖ / m², for conductivities of at least m.
    first, second = np.split(calderon.simulate("lognormal", 8, pixels=64).conductivity[:], 2)
    bound = ForwardStability(first, second, cells=32).bound(np.inf, "operator")
    assert 0 < bound.lipschitz < 2**0.5 / min(first.min(), second.min()) ** 2


def test_at_a_corner_of_chequers_the_exponent_is_kelloggs():
    bodies = chequers(2, np.geomspace(0.04, 0.16, 3), 256)
    bound = ForwardStability(bodies[:-1], bodies[1:]).bound(p=1)
    assert bound.exponent == pytest.approx(4 / np.pi * np.arctan(2**-0.5), abs=0.06)


def test_what_makes_no_pairs_is_refused():
    with pytest.raises(calderon.InputError, match="no pairs"):
        ForwardStability(np.ones((2, 9, 9)), np.ones((3, 9, 9)))
    with pytest.raises(calderon.InputError, match="no exponent"):
        ForwardStability(np.ones((9, 9)), np.ones((3, 9, 9)), cells=32).bound()

"""The pursuit of round touches, on a linear problem whose gains fall a thousandfold."""

import numpy as np
import pytest

from calderon.inverse.learned.lattice.pursuit import Pursuit

AXES = np.arange(24.0), 1.1 * np.arange(16.0)
POINTS = np.stack(np.meshgrid(*AXES), -1).reshape(-1, 2)


def bell(centre, width):
    return np.exp(-np.square(POINTS - centre).sum(1) / width**2)


@pytest.mark.parametrize("sign", [-1, 0, 1])
def test_it_finds_a_faint_touch_beside_a_strong_one_between_the_nodes_and_none_in_noise(sign):
    rng = np.random.default_rng(0)
    smooth = np.array([bell(point, 2) for point in POINTS]) @ rng.standard_normal((len(POINTS), 80))
    modes = np.linalg.qr(smooth)[0].T.astype(np.float32)
    gains = np.geomspace(1e4, 10, 80, dtype=np.float32)
    field = sign * (1.5 * bell([7.4, 6.3], 2.6) + 0.2 * bell([15.7, 9.5], 1.7))
    signals = gains * (modes @ field) + 0.5 * rng.standard_normal(80)
    found, scores = Pursuit(modes, gains, AXES)(signals.astype(np.float32), np.float32(1))

    np.testing.assert_allclose(found, field, atol=0.01)
    assert np.abs(scores).max() < 2

import numpy as np
import pytest
from scipy import sparse

from calderon.forward.disk import DiskSolver


@pytest.mark.parametrize("phase", [0, 0.4j])
def test_the_disks_derivatives_agree_with_finite_differences(phase):
    rng, solver = np.random.default_rng(0), DiskSolver(14, 3)
    conductivity = 3 * np.exp(rng.normal(size=(3, 196)) / 2 + phase * rng.random((3, 196)))
    change, weights = rng.normal(size=(3, 196)), rng.normal(size=(3, 6, 6))
    above, below = (solver.on_cells(conductivity + step * change) for step in (1e-5, -1e-5))
    expected, (rows, columns) = (above - below) / 2e-5, np.triu_indices(6)

    at = solver.linearize(conductivity)

    np.testing.assert_allclose(at.matrices, solver.on_cells(conductivity), atol=1e-12)
    np.testing.assert_allclose(at.jvp(change), expected, atol=1e-8)
    np.testing.assert_allclose(
        (at.vjp(weights) * change).sum(1), (weights * expected).sum((1, 2)), atol=1e-7
    )
    jacobian = at.jacobian(rows, columns)
    np.testing.assert_allclose(
        (jacobian @ change[..., None])[..., 0], expected[:, rows, columns], atol=1e-8
    )
    for basis in change.T, sparse.coo_array(change.T):
        np.testing.assert_allclose(at.jacobian(rows, columns, basis), jacobian @ change.T)

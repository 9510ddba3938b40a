import numpy as np
import pytest
import torch

from calderon.studies import semilinear
from calderon.studies.interval_fno import invert_by_optimisation
from calderon.studies.semilinear_solver import solve_semilinear


def test_finite_elements_converge_at_second_order():
    amplitudes = np.array([[1.0], [-30.0]])  # The second needs damping.

    def exact(t):
        return amplitudes * np.sin(np.pi * t)

    def source(t):
        return -(np.pi**2) * exact(t) - exact(t) ** 3

    errors = np.array(
        [
            np.abs(solve_semilinear(source, n) - exact(np.linspace(0, 1, n + 1))).max(1)
            for n in (32, 64, 128)
        ]
    )
    np.testing.assert_allclose(-np.diff(np.log2(errors), axis=0), 2, atol=0.05)
    assert (errors[-1] < 1e-4 * np.abs(amplitudes[:, 0])).all()


def test_samples_satisfy_the_equation():
    x, u, v = semilinear.draw(4, 256, seed=0)
    assert semilinear.relative_error(v - semilinear.UNIT**2 * u**3, x) < 1e-3
    assert semilinear.relative_error(semilinear.integrate_twice(v), u) < 1e-5


def test_optimisation_inverts_an_easy_map():
    x = torch.linspace(-1, 2, 32).reshape(2, 1, 16)
    found = invert_by_optimisation(lambda x: x + x.tanh(), x + x.tanh(), x, 20)
    assert found.flatten().tolist() == pytest.approx(x.flatten().tolist(), abs=1e-3)

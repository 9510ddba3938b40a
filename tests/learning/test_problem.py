import numpy as np
import pytest

import calderon
from calderon.learning.metrics import relative_l1
from calderon.operators import FnoShape

WAVE = np.sin(np.linspace(0, 2 * np.pi, 16))


def waves(rng):
    return 3 + rng.normal() * WAVE + rng.normal() * WAVE[:, None]


def test_an_inverse_is_learned_from_data_of_another_shape():
    problem = calderon.InverseProblem(prior=waves, forward=lambda x: [x.T[::2], x[::2] ** 2])
    shape = FnoShape(hidden_channels=8, n_modes=2, head_channels=16)
    inverse, (truth, data) = problem.train(count=200, steps=150, shape=shape), problem.pairs(20)
    error, blank = (relative_l1(guess, truth).mean() for guess in (inverse(data).numpy(), 3))
    assert error < 0.25 * blank
    with pytest.raises(calderon.InputError, match=r"\(2, 8, 16\)"):
        inverse(data[0])


@pytest.mark.parametrize(
    ("prior", "forward", "message"),
    [
        (lambda rng: np.ones((16, 20)), abs, "on a square"),
        (lambda rng: np.ones((8, 8)), abs, "at least 16 points"),
        (waves, np.sum, "forward map gave"),
        (waves, lambda x: x * np.nan, "finite"),
    ],
)
def test_a_problem_that_cannot_be_learned_is_refused(prior, forward, message):
    with pytest.raises(calderon.InputError, match=message):
        calderon.InverseProblem(prior=prior, forward=forward).train(count=4, steps=1)

import pytest
import torch

from calderon.operators import ConvergenceError, Smoothing, approximate
from calderon.runtime.errors import InputError
from calderon.studies.factorization import example_layer


def test_a_reversing_layer_is_matched_by_a_reflection_and_monotone_blocks():
    layer, _ = example_layer(-1)
    found = approximate(layer, 0.1, radius=1.5, grid=(32,))
    reflection, *linear, fitted = found.operator.network.layers
    assert found.reflects and reflection.matrix.det() == -1
    assert all(block.guarantee.monotone > 0 for block in (*linear, *fitted.chain.layers))

    # New inputs, on a finer grid.
    x = Smoothing(order=2, bandwidth=2)(torch.randn(500, 1, 96))
    x *= 1.5 / layer.norm(x)[:, None, None]
    assert layer.norm(found.operator(x) - layer(x)).max() <= found.error <= 0.1
    back = found.operator.inverse(layer(x))
    assert layer.norm(back - x).max() < 0.1 / found.operator.guarantee.lower


def test_a_tolerance_that_is_not_met_is_an_error():
    def bent(x):
        return x + 0.5 * (3 * x.mean(2, keepdim=True)).sin() / 3

    with pytest.raises(ConvergenceError, match="closest operator"):
        approximate(bent, 1e-3, radius=2, grid=(8,), rounds=1)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (Smoothing(), "SmoothingOperator"),
        (lambda x: x + x.mean(2, keepdim=True) ** 2, "folds"),
        (lambda x: x[..., 1:], "input's shape"),
    ],
)
def test_maps_that_the_theorem_leaves_out_are_refused(f, message):
    with pytest.raises(InputError, match=message):
        approximate(f, 0.05, radius=1, grid=(8,))

import numpy as np
import pytest
from scipy import sparse

import calderon
from calderon.geometry.builtin import ring_instrument
from calderon.geometry.grids import pixel_points
from calderon.inverse.classical import whitening
from calderon.inverse.classical.spans import Span, SparseSpan


def test_a_sparse_span_is_that_of_the_same_columns_held_whole():
    rng = np.random.default_rng(0)
    disjoint = sparse.csr_array((rng.normal(size=40), (np.arange(40), np.arange(40) % 9)), (40, 10))
    others = np.c_[rng.normal(size=(40, 4)), disjoint @ rng.normal(size=10)]
    columns, rows = np.c_[disjoint.toarray(), others], rng.normal(size=(3, 40))
    quick, plain = SparseSpan(disjoint, others), Span(columns)

    assert quick.size == plain.size == 13
    np.testing.assert_allclose(quick(rows) @ quick.columns, rows @ columns, atol=1e-9)
    np.testing.assert_allclose(quick.remainder(rows[0]), plain.remainder(rows[0]), atol=1e-9)


@pytest.fixture(scope="module")
def body():
    points = pixel_points(48)
    return np.where(np.abs(points - 0.8) < 0.12, 0.3, 1) * np.where(np.abs(points) < 0.3, 2, 1)


def test_the_leading_coordinates_give_the_image_that_all_do(body, monkeypatch):
    ring = ring_instrument("ring", calderon.Protocol.pairs(32))
    data = calderon.simulate(conductivity=body, instrument=ring, noise=1e-3)
    whole = calderon.reconstruct(data, method="one-step", pixels=48)
    monkeypatch.setattr(whitening, "MANY_PAIRS", 100)
    monkeypatch.setattr("calderon.inverse.classical.electrodes._LEADING", 150)
    reduced = calderon.reconstruct(data, method="one-step", pixels=48)

    assert 0 < np.abs(reduced.change - whole.change).sum() < 0.1 * np.abs(whole.change).sum()
    assert reduced.noise == pytest.approx(whole.noise)


@pytest.mark.slow
@pytest.mark.parametrize("method", [None, "greit"])
def test_a_ring_of_48_is_imaged_and_tells_its_progress(body, method):
    ring, stages = ring_instrument("ring", calderon.Protocol.pairs(48)), []
    data = calderon.simulate(conductivity=body, instrument=ring, noise=1e-3)
    data.data.voltages[:, ring.protocol.touching([5])] = np.nan
    image = calderon.reconstruct(
        data, method=method, pixels=48, progress=lambda *told: stages.append(told)
    )

    assert np.corrcoef(image.change.ravel(), body.ravel())[0, 1] > (0.7 if method else 0.9)
    assert method or sum(stage == "imaging" and done < 1 for stage, done in stages) > 1

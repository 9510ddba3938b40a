"""A model of format version 2 (commit ed28580). It is never to be written again."""

from pathlib import Path

import numpy as np

import calderon
from calderon.inverse.linear import mesh_error

FOLDER = Path(__file__).with_name("totals")


def test_a_model_keeps_its_intervals_and_its_flow_of_totals(monkeypatch):
    # The stored bars hold this allowance for the data's mesh, which is no part of the model.
    monkeypatch.setattr(mesh_error, "_HIDDEN", ([12], [0.015]))
    model, data = calderon.load_model(FOLDER / "model.safetensors"), FOLDER / "../version1/ntd.h5"
    image = calderon.reconstruct(data, model=model, pixels=16, samples=2)
    np.testing.assert_allclose([image.lower, image.upper], np.load(FOLDER / "bars.npy"), rtol=1e-3)
    assert model.uncertainty.totals is not None and np.isfinite(image.samples).all()

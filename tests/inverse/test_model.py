import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import calderon
from calderon.inverse.learned.shipped import FOLDER, NAMES

SOURCE = FOLDER / "lognormal.safetensors"


@pytest.mark.parametrize(
    "name", [name for name in NAMES if name not in ("ball", "chest", "tank", "cylinder")]
)
def test_a_shipped_model_is_small_and_survives_a_round_trip(tmp_path, name):
    assert (FOLDER / f"{name}.safetensors").stat().st_size <= 4_000_000
    model = calderon.load_model(name)
    model.save(tmp_path / "copy")
    copy = calderon.load_model(tmp_path / "copy")
    torch.testing.assert_close(
        copy.network.state_dict(), model.network.state_dict(), rtol=0, atol=0
    )
    np.testing.assert_array_equal(copy.basis, model.basis)
    assert (copy.decoder, copy.rings, copy.training) == (model.decoder, model.rings, model.training)
    torch.testing.assert_close(copy.uncertainty.state_dict(), model.uncertainty.state_dict())
    np.testing.assert_equal(vars(copy.novelty), vars(model.novelty))


@pytest.mark.parametrize("length", [0, 7, 500, 100_000])
def test_a_truncated_model_is_refused(tmp_path, length):
    (tmp_path / "cut").write_bytes(SOURCE.read_bytes()[:length])
    with pytest.raises(calderon.InputError, match="not a whole calderon model"):
        calderon.load_model(tmp_path / "cut")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.update(format_version=3), "newer calderon"),
        (lambda d: d["shape"].update(hidden_channels=10**6), "not a whole"),
        (lambda d: d["shape"].update(depth=10**9), "not a whole"),
        (lambda d: d["decoder_settings"]["grid"].update(rings=10**6), "not a whole"),
        (lambda d: d.clear(), "not a whole"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(tmp_path, change, cause):
    with safe_open(SOURCE, "pt") as file:
        description = json.loads(file.metadata()["calderon"])
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    change(description)
    save_file(tensors, tmp_path / "odd", {"calderon": json.dumps(description)})
    with pytest.raises(calderon.InputError, match=cause):
        calderon.load_model(tmp_path / "odd")


def test_a_model_that_mirrors_draws_mirrored_data_as_its_mirror_image():
    model, rng = calderon.load_model("ktc2023"), np.random.default_rng(0)
    shape, back = model.network.shape, -np.arange(96)
    spectrum = rng.normal(size=(1, 2, shape.n_modes, shape.in_channels))
    context = rng.normal(size=(1, 2 * shape.n_modes, shape.context_channels))

    seen = SimpleNamespace(spectrum=spectrum, context=context)
    mirrored = SimpleNamespace(spectrum=spectrum * [[[1]], [[-1]]], context=context[:, back[:32]])

    assert model.predict(mirrored) == pytest.approx(model.predict(seen)[:, back], abs=1e-3)

"""Files that the first release wrote (commit b34d0d0). They are never to be written again."""

import shutil
from pathlib import Path

import numpy as np

import calderon

FOLDER = Path(__file__).with_name("version1")


def test_a_model_draws_a_dataset_as_it_did():
    image = calderon.reconstruct(FOLDER / "ntd.h5", model=FOLDER / "model.safetensors", pixels=16)
    np.testing.assert_allclose(image.conductivity, np.load(FOLDER / "image.npy"), rtol=1e-3)
    assert image.lower is None


def test_electrode_data_keeps_its_instrument_and_its_truth():
    data = calderon.read(FOLDER / "ring.npz")
    built_in = calderon.load_instrument("adjacent8")
    np.testing.assert_array_equal(data.instrument.protocol.meters, built_in.protocol.meters)
    np.testing.assert_array_equal(data.instrument.electrodes.centres, built_in.electrodes.centres)
    assert (
        data.reference is not None and calderon.evaluate(None, FOLDER / "ring.npz")["samples"] == 2
    )


def test_a_checkpoint_is_taken_up(tmp_path):
    (checkpoint,) = FOLDER.glob("*.checkpoint")
    shutil.copy(checkpoint, tmp_path)
    stages, sizes = [], {"count": 24, "hidden_channels": 4, "depth": 1, "n_modes": 4, "batch": 10}
    calderon.train(
        FOLDER / "bodies.npy",
        steps=6,
        output=tmp_path / "resumed.safetensors",
        progress=lambda stage, _: stages.append(stage),
        **sizes,
    )
    assert stages.count("training") == 3

import os
import subprocess
import sys

import pytest
import torch

import calderon

RUNS = {
    "polar": {"hidden_channels": 16, "depth": 1, "n_modes": 8, "batch": 13},
    "fno": {"hidden_channels": 6, "n_modes": 4, "pixels": 16, "batch": 5},
}
SCRIPT = f"""
import calderon
for name, options in {RUNS}.items():
    calderon.train("three-phase", architecture=name, steps=8, count=21, output=name, **options)
"""


@pytest.mark.skipif(not torch.distributed.is_available(), reason="PyTorch is not distributed")
@pytest.mark.slow
def test_two_processes_train_the_weights_of_one(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    local = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    subprocess.run(
        [*launch, "train.py"], cwd=tmp_path, env=os.environ | local, check=True, timeout=240
    )

    assert {path.name for path in tmp_path.iterdir()} == {"train.py", *RUNS}
    for name, options in RUNS.items():
        alone = calderon.train("three-phase", architecture=name, steps=8, count=21, **options)
        shared = calderon.load_model(tmp_path / name)
        torch.testing.assert_close(
            shared.network.state_dict(), alone.network.state_dict(), rtol=0, atol=2e-5
        )

import socket
import subprocess
import sys

import h5py
import numpy as np
import pytest

import calderon
from calderon.runtime import cluster

SMALL = {"pixels": 48, "grid": 32, "n_modes": 8, "noise": 0.02}


def contents(path):
    with h5py.File(path) as file:
        return {name: file[name][:].tobytes() for name in file}


@pytest.fixture(scope="module")
def local():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as started:
        yield started


def test_workers_solve_what_one_machine_would(local, tmp_path):
    address, body = local.scheduler_address, tmp_path / "bodies.h5"
    calderon.simulate("shape", 70, output=body, **SMALL)
    for source in (
        {"conductivity": body},
        {"prior": "tissue", "count": 3, "instrument": "adjacent8"},
    ):
        there, here = (calderon.simulate(**source, **SMALL, scheduler=at) for at in (address, None))
        np.testing.assert_array_equal(
            *(vars(s.data).get("ntd", vars(s.data).get("voltages")) for s in (there, here))
        )
    options = {"dimension": 3, "pixels": 8, "grid": 10, "n_modes": 3, "noise": 0.01}
    there, here = (
        calderon.simulate("broad", 20, **options, scheduler=at) for at in (address, None)
    )
    np.testing.assert_array_equal(there.data.ntd, here.data.ntd)
    assert sum(worker.state.executed_count for worker in local.workers.values()) == 8


@pytest.mark.slow
def test_losing_workers_loses_no_samples(local, tmp_path, monkeypatch):
    options = {"prior": "three-phase", "count": 900, **SMALL}
    calderon.simulate(**options, output=tmp_path / "whole.h5")
    options |= {"output": tmp_path / "disturbed.h5", "scheduler": local.scheduler_address}
    monkeypatch.setattr(cluster, "IDLE_SECONDS", 0.5)
    with pytest.raises(calderon.InputError, match="no workers"):
        calderon.simulate(**options, progress=lambda _, done: local.scale(1 if done < 0.3 else 0))
    assert len(list(tmp_path.glob("*.shards/*.npz"))) > 3
    monkeypatch.undo()
    local.scale(2)
    calderon.simulate(**options)
    assert contents(tmp_path / "disturbed.h5") == contents(tmp_path / "whole.h5")


def test_an_absent_scheduler_or_dask_is_one_line(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(calderon.InputError, match="Cannot reach"):
            calderon.simulate("shape", scheduler=address, **SMALL)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(calderon.InputError, match=r"dask\[distributed\]"):
            calderon.simulate("shape", scheduler=address, **SMALL)


def test_without_a_scheduler_dask_is_not_imported():
    script = "import sys, calderon.api.simulate; sys.exit('dask' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)

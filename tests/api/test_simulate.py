import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

import calderon
from calderon.geometry.fourier import ntd_from_kernel, unit_ntd
from calderon.geometry.grids import pixel_points

SMALL = {"pixels": 48, "grid": 32, "n_modes": 8}


def contents(path):
    with h5py.File(path) as file:
        return {name: file[name][:].tobytes() for name in file}


def test_a_seed_gives_one_dataset_on_any_number_of_threads(tmp_path):
    for threads, seed in (1, 5), (3, 5), (1, 6):
        output = tmp_path / f"{threads}-{seed}.h5"
        calderon.simulate(
            "three-phase", 150, noise=0.02, seed=seed, threads=threads, output=output, **SMALL
        )
    assert (
        contents(tmp_path / "1-5.h5")
        == contents(tmp_path / "3-5.h5")
        != contents(tmp_path / "1-6.h5")
    )
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".mat"])
@pytest.mark.parametrize("instrument", [None, "adjacent8"])
def test_every_format_holds_what_memory_holds(tmp_path, suffix, instrument):
    options = {"instrument": instrument, "noise": 0.01, **SMALL}
    kept = calderon.simulate("inclusions", 70, **options)
    stored = calderon.simulate("inclusions", 70, output=tmp_path / f"data{suffix}", **options)
    np.testing.assert_array_equal(stored.conductivity[:], kept.conductivity[:])
    for name in ("voltages", "reference") if instrument else ("ntd",):
        np.testing.assert_array_equal(getattr(stored.data, name)[:], getattr(kept.data, name)[:])


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_file(tmp_path):
    options = "--prior", "lognormal", "-n", "2000", "--pixels", "48", "--grid", "32", "--modes", "8"
    output = tmp_path / "killed.h5"
    with subprocess.Popen(
        [sys.executable, "-m", "calderon", "simulate", *options, "-o", output]
    ) as run:
        while run.poll() is None and len(list(tmp_path.glob("*.shards/[0-9]*"))) < 3:
            time.sleep(0.005)
        run.send_signal(signal.SIGKILL)
    assert not output.exists()
    shard = next(tmp_path.glob("*.shards/[0-9]*"))
    written, untouched = shard.stat().st_mtime_ns, []

    def watch(stage, fraction):
        untouched.append(shard.stat().st_mtime_ns == written)

    calderon.simulate("lognormal", 2000, output=output, progress=watch, **SMALL)
    calderon.simulate("lognormal", 2000, output=tmp_path / "whole.h5", **SMALL)
    assert all(untouched)
    assert contents(output) == contents(tmp_path / "whole.h5")
    assert not list(tmp_path.glob("*.shards"))


def test_an_interrupted_run_is_not_taken_up_by_another(tmp_path):
    def stop(stage, fraction):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        calderon.simulate("shape", 200, output=tmp_path / "data.h5", progress=stop, **SMALL)
    noisy = calderon.simulate("shape", 200, noise=0.1, output=tmp_path / "data.h5", **SMALL)
    np.testing.assert_array_equal(
        noisy.data.ntd[:], calderon.simulate("shape", 200, noise=0.1, **SMALL).data.ntd
    )


def test_a_users_sampler_and_images():
    def sampler(rng):
        return np.where(np.abs(pixel_points(40)) < rng.uniform(0.2, 0.6), 4.0, 2.0)

    drawn = calderon.simulate(sampler, 5, **SMALL)
    again = calderon.simulate(conductivity=drawn.conductivity, **SMALL)
    np.testing.assert_allclose(again.data.ntd, drawn.data.ntd, atol=1e-6)
    assert len(np.unique(drawn.data.ntd[:, 0, 0])) == 5
    picked = calderon.simulate(drawn.conductivity[:2], 9, **SMALL)
    assert len(np.unique(picked.data.ntd[:, 0, 0])) == 2


def test_the_kernel_beside_the_matrix(tmp_path):
    calderon.simulate(
        conductivity=np.full((16, 16), 4), kernel=20, output=tmp_path / "k.npz", **SMALL
    )
    with np.load(tmp_path / "k.npz") as file:
        np.testing.assert_allclose(
            ntd_from_kernel(file["kernel"][0], 8), unit_ntd(8) / 4, atol=1e-6
        )


def test_a_uniform_body_measures_its_own_reference():
    data = calderon.simulate(conductivity=np.full((16, 16), 0.424), instrument="rpi").data
    np.testing.assert_allclose(data.voltages[0], data.reference, atol=1e-5 * data.reference.max())
    assert data.reference.max() == pytest.approx(0.15, rel=0.05)  # 0.2 mA in 1.6 cm of saline.

import csv
from functools import partial

import pytest
from matplotlib.image import imread

from calderon.api.study import study
from calderon.runtime.errors import InputError
from calderon.studies import darcy, factorization, limit, semilinear


def run(name, folder):
    fractions = []
    plot, *tables = study(name, folder, progress=lambda stage, done: fractions.append(done))
    assert sorted(folder.iterdir()) == sorted([plot, *tables])
    assert imread(plot).std() > 0.05
    assert fractions[-1] == 1
    return [list(csv.DictReader(table.read_text().splitlines())) for table in tables]


def test_no_go(tmp_path):
    _, zeros = run("no-go", tmp_path / "new")
    sizes = [int(row["size"]) for row in zeros if row["example"] == "A.2 Legendre"]
    assert all(sizes.count(size) == size for size in (1, 2, 3, 4, 8))  # Each eigenvalue crosses.


@pytest.mark.slow
def test_factorization(tmp_path, monkeypatch):
    monkeypatch.setattr(factorization, "run", partial(factorization.run, epsilons=[0.7]))
    monkeypatch.setattr(factorization, "GRID", (16,))
    (rows,) = run("factorization", tmp_path)
    assert [row["reflections"] for row in rows] == ["0", "0", "1", "1"]
    assert all(float(row["greatest_distance"]) < 0.7 for row in rows)
    assert all(float(row["product_error"]) < 1e-6 for row in rows)


@pytest.mark.slow
def test_semilinear(tmp_path, monkeypatch):
    monkeypatch.setattr(
        semilinear, "run", partial(semilinear.run, steps=80, samples=128, grids=[128])
    )
    errors, _ = run("semilinear", tmp_path)
    by_method = {row["method"]: row for row in errors}
    for column in "forward_error", "inverse_error":
        assert float(by_method["invertible"][column]) < 0.6 * float(by_method["linear"][column])


@pytest.mark.slow
def test_darcy(tmp_path, monkeypatch):
    monkeypatch.setattr(darcy, "run", partial(darcy.run, seconds=0.05, samples=40, points=16))
    ((operator, _, mean),) = run("darcy", tmp_path)
    assert float(operator["forward_error"]) < float(mean["forward_error"])


def test_bad_input_is_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match="Use one of"):
        study("nogo", tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a writable folder"):
        study("semilinear", tmp_path / "file")


@pytest.mark.slow
def test_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limit, "CASES", [limit.Case("lognormal", 0.2, 2, 60, 16, 6)])
    (row,), bodies = run("limit", tmp_path)
    assert len(bodies) == 2 and 0.5 < float(row["low"]) / float(row["model"]) < 1.2

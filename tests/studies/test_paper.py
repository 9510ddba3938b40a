import csv
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread
from torch import nn

import calderon
from calderon.operators.fno import FnoShape
from calderon.runtime.progress import silent
from calderon.studies import lab, noise, sample_size, sizes
from calderon.studies.laws import fit_law

SMALL = sizes.Effort(
    counts=(2, 4, 8),
    steps=2,
    batch=10,
    polar=(8, 1, 6),
    fno=FnoShape(hidden_channels=4, n_modes=3, head_channels=4),
    pixels=16,
    held_out=2,
    tests=4,
    cells=32,
)


@pytest.fixture(autouse=True)
def small(monkeypatch):
    size = sizes.Size(
        sweeps=SMALL, pictures=replace(SMALL, counts=(8,)), seeds=2, levels=(0.0, 0.03, 0.3)
    )
    monkeypatch.setitem(sizes.SIZES, "quick", size)


def run(name, folder, **options):
    plot, *tables = calderon.study(name, folder, **options)
    assert imread(plot).std() > 0.05
    return [list(csv.DictReader(table.read_text("utf-8").splitlines())) for table in tables]


@pytest.mark.parametrize(
    ("law", "x", "base"),
    [
        ("logarithmic", [0, 0.01, 0.03, 0.1, 0.3], [0, *(1 / np.log([100, 100 / 3, 10, 10 / 3]))]),
        ("Hölder", [0, 0.01, 0.03, 0.1, 0.3], [0, 0.01, 0.03, 0.1, 0.3]),
        ("power", [10, 40, 150, 600], [1 / 10, 1 / 40, 1 / 150, 1 / 600]),
    ],
)
def test_a_law_is_recovered(law, x, base):
    fit = fit_law(law, np.array(x), 0.2 + 0.7 * np.array(base) ** 0.6)
    assert (fit.floor, fit.scale, fit.exponent) == pytest.approx((0.2, 0.7, 0.6), rel=1e-4)


def test_a_sweep_resumes_and_shares_its_runs(tmp_path, monkeypatch):
    trained, train = [], lab.Lab._train
    monkeypatch.setattr(lab.Lab, "_train", lambda *given: trained.append(given) or train(*given))
    options = {"architecture": "fno", "prior": "lognormal"}

    def stop(stage, done):
        if done > 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        calderon.study("noise", tmp_path, progress=stop, **options)
    errors, fits = run("noise", tmp_path, **options)
    again, rates = run("sample-size", tmp_path, **options)

    assert len(trained) == 3 * (3 * 2 + 1) and again == errors
    assert (len(errors), len(fits)) == (3 * 3 * 3, 2 * 3 * 2)
    assert [rate["paper_exponent"] for rate in rates[:3]] == ["0.332", "0.432", "0.36"]


@pytest.mark.parametrize(("study", "table"), [(noise, "fits"), (sample_size, "rates")])
@pytest.mark.parametrize("enough", [1, 100])
def test_laws_say_whether_their_networks_converged(tmp_path, monkeypatch, study, table, enough):
    def errors(self, run):
        return [run.count**-0.5 + level + 1 / min(run.steps, enough) for level in self.size.levels]

    monkeypatch.setattr(lab.Lab, "_tested", errors)
    tables = study.run(lab.Lab.of(tmp_path, silent, prior="shape"))
    assert {row["converged"] for row in tables[table]} == {enough == 1}
    assert ("NOT converged" in study.plot(tables).get_suptitle()) == (enough > 1)


@pytest.mark.parametrize(
    ("name", "architecture", "rows"),
    [
        ("reconstructions", "polar", 4),
        ("resolution", "fno", 4),
        ("phantom", "polar", 2),
        ("dbar", "fno", 4),
    ],
)
def test_each_experiment_writes_its_plot_and_numbers(tmp_path, name, architecture, rows):
    table = run(name, tmp_path, architecture=architecture, prior="three-phase")[0]
    assert len(table) == rows and all(0 < float(row["relative_l1"]) < 3 for row in table)


@pytest.mark.parametrize("name", ["reconstructions", "noise", "dbar"])
def test_a_users_function_is_tested_as_it_is(tmp_path, name):
    def blank(ntd):
        return np.ones((len(ntd), 8, 8))

    row = run(name, tmp_path, model=blank, prior="three-phase")[0][0]
    assert 0.2 < float(row.get("relative_l1") or row["error"]) < 1.5
    assert not (tmp_path / "runs").exists()


def test_copies_of_a_users_module_are_trained(tmp_path):
    network = nn.Sequential(nn.Flatten(), nn.Linear(4096, 64), nn.Unflatten(1, (8, 8)))
    before = network[1].weight.clone()
    errors, _ = run("sample-size", tmp_path, model=network, prior="lognormal")
    assert len({row["error"] for row in errors}) == 27 and (network[1].weight == before).all()


def scaling(factor):
    return calderon.InverseProblem(
        prior=lambda rng: 1 + rng.random((32, 32)), forward=lambda x: factor * x
    )


def test_a_users_problem_has_sweeps_of_its_own(tmp_path):
    errors, _ = run("noise", tmp_path, problem=scaling(2))
    again, _ = run("sample-size", tmp_path, problem=scaling(2))
    assert again == errors and len(list(tmp_path.glob("runs/*.json"))) == 21
    run("noise", tmp_path, problem=scaling(3))
    assert len(list(tmp_path.glob("runs/*.json"))) == 42
    with pytest.raises(calderon.InputError, match="takes no problem"):
        calderon.study("dbar", tmp_path, problem=scaling(2))


def test_the_stability_of_a_scaling_is_its_factor(tmp_path):
    _, exponents = run("stability", tmp_path, problem=scaling(2))
    for row in (row for row in exponents if row["p"] == "2"):
        found = float(row["least_exponent"]), float(row["lipschitz"])
        assert found == pytest.approx((1, 2), rel=0.01)


def test_options_that_a_study_lacks_are_refused(tmp_path):
    with pytest.raises(calderon.InputError, match="takes no architecture"):
        calderon.study("no-go", tmp_path, architecture="fno")
    with pytest.raises(calderon.InputError, match="no size 'huge'"):
        calderon.study("noise", tmp_path, size="huge")

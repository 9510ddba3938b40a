import csv

import numpy as np
import pytest

import calderon
from calderon.studies import comparison


@pytest.mark.slow
def test_the_study_scores_every_method_on_a_users_file(tmp_path, monkeypatch):
    small = {"COUNTS": {"quick": 1}, "_FACTORS": (1,), "_RADII": (), "_MEAN_OF": 4}
    small |= {
        "METHODS": ("learned", "greit"),
        "_SIMULATED": {"ring": ("inclusions", "adjacent16", 0.002)},
    }
    for name, value in small.items():
        monkeypatch.setattr(comparison, name, value)
    calderon.simulate("inclusions", 1, instrument="adjacent16", output=tmp_path / "in/tank.npz")
    (tmp_path / "in/notes.txt").write_text("Not a measurement.")
    picture, *files = calderon.study(
        "comparison",
        tmp_path,
        data=tmp_path / "in",
        model=lambda frames: np.ones((len(frames), 8, 8)),
    )
    tables = {path.stem.split("-")[-1]: list(csv.DictReader(path.open())) for path in files}
    assert picture.stat().st_size > 10_000
    assert [(row["data"], row["method"]) for row in tables["real"]] == [
        ("tank.npz", "learned"),
        ("tank.npz", "greit"),
        ("tank.npz", "your model"),
    ]
    learned, greit, blank = (float(row["relative_l1"]) for row in tables["simulated"])
    assert learned < min(greit, blank)
    assert all(abs(float(row["position_error"])) < 0.05 for row in tables["merit"][:10])
    assert all(0 < float(row["relative_l1"]) < 0.4 for row in tables["thorax"])


def test_a_folder_without_measurements_is_refused(tmp_path):
    with pytest.raises(calderon.InputError, match="no measurements"):
        comparison.run(data=tmp_path)

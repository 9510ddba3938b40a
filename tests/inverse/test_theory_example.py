import runpy
from pathlib import Path


def test_the_example_stays_admissible_and_within_its_modulus():
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples/extension.py"))
    assert found["image"] in found["allowed"]
    assert found["error"] <= found["bound"] < 0.5

import runpy
from pathlib import Path


def test_the_example_learns_and_inverts():
    names = runpy.run_path(Path(__file__).parents[2] / "examples" / "invertible_operator.py")
    assert names["error"] < 0.08
    assert names["round_trip"] < 1e-5

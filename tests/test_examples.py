import runpy
from pathlib import Path


def test_the_example_of_a_users_prior_learns_it():
    found = runpy.run_path(str(Path(__file__).parents[1] / "examples/own_prior.py"))
    assert found["scores"]["relative_l1"] < 0.12  # A uniform image has 0.25.

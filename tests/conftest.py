from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real measurements, which lies beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real measurements in ../shared/data are absent")
    return folder


def pytest_addoption(parser):
    parser.addoption("--redraw", action="store_true", help="Renew the tutorials' pictures.")

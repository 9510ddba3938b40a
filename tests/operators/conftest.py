import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.fixture
def scramble():
    """Move weights far from where they start, as long training would."""

    def scramble(module, spread=0.7):
        with torch.no_grad():
            for parameter in module.parameters():
                parameter.add_(spread * torch.randn_like(parameter))
        return module

    return scramble

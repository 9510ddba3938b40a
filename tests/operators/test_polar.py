import math

import pytest
import torch

from calderon.operators.polar import PolarOperator, PolarShape


@pytest.mark.parametrize("steps", [1, 5])
def test_turning_the_input_turns_the_output(steps):
    torch.manual_seed(0)
    shape = PolarShape(
        in_channels=3,
        context_channels=2,
        out_channels=2,
        hidden_channels=8,
        depth=2,
        n_modes=6,
        rings=5,
    )
    network = PolarOperator(shape)
    torch.nn.init.normal_(network.lift_by_mode)
    spectrum, context = torch.randn(2, 2, 6, 3), torch.randn(2, 12, 2)
    phase = torch.exp(1j * torch.arange(6)[:, None] * steps * math.pi / 6)
    turned = torch.complex(spectrum[:, 0], spectrum[:, 1]) * phase

    found = network(torch.stack([turned.real, turned.imag], 1), context.roll(steps, 1))

    expected = network(spectrum, context).roll(steps * shape.upsampling, 1)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)

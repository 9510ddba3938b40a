import pytest
import torch
import torch.nn.functional as F

from calderon.operators import head
from calderon.operators.fno import FNO, FnoShape
from calderon.operators.spectral import FourierLayer


def by_fft(layer, values):
    """A Fourier layer as it is usually written."""
    axes, m = tuple(range(1, values.ndim - 1)), layer.n_modes
    spectrum = torch.fft.rfftn(values, dim=axes)
    signed = [torch.arange(-m, m).roll(m)] * (len(axes) - 1)
    kept = (slice(None), *torch.meshgrid(*signed, torch.arange(m), indexing="ij"))
    mixed = torch.zeros_like(spectrum)
    weights = torch.view_as_complex(layer.spectral)
    mixed[kept] = torch.einsum("b...i,...io->b...o", spectrum[kept], weights)
    return layer.local(values) + torch.fft.irfftn(mixed, values.shape[1:-1], axes)


def plainly(network, values):
    rows, columns = values.shape[1:]
    y, x = (torch.linspace(0, 1, n).double() for n in (rows, columns))
    hidden = network.lift(torch.stack(torch.broadcast_tensors(values, y[:, None], x), -1))
    hidden = F.pad(hidden, (0, 0, 0, columns // 8, 0, rows // 8))
    for index, layer in enumerate(network.layers):
        hidden = by_fft(layer, hidden.relu() if index else hidden)
    return network.head.outer(network.head.inner(hidden[:, :rows, :columns]).relu())[..., 0]


def test_several_channels_are_those_of_single_ones_side_by_side():
    shape = FnoShape(hidden_channels=4, n_modes=2, head_channels=8)
    wide, single = randomised(FNO(shape, in_channels=3, out_channels=2)), FNO(shape).double()
    values = torch.randn(2, 3, 9, 8).double() * torch.tensor([0, 1, 0])[:, None, None]
    state = wide.state_dict()
    state["lift.weight"] = state["lift.weight"][:, [1, 3, 4]]
    state |= {name: state[name][1:] for name in ("head.outer.weight", "head.outer.bias")}
    single.load_state_dict(state)
    torch.testing.assert_close(wide(values)[:, 1], plainly(single, values[:, 1]))


def randomised(module):
    for weight in module.double().parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return module


@pytest.mark.parametrize("grid", [(9,), (6, 11), (7, 6, 8)])
def test_the_truncated_transform_is_the_fft(grid):
    torch.manual_seed(0)
    layer, values = randomised(FourierLayer(3, 3, len(grid))), torch.randn(2, *grid, 3).double()
    torch.testing.assert_close(layer(values), by_fft(layer, values))


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_values_and_gradients_are_those_of_the_plain_network(depth, monkeypatch):
    monkeypatch.setattr(head, "_TILE_VALUES", 20)
    monkeypatch.setattr("calderon.operators.fno._CACHED_POINTS", 900)
    torch.manual_seed(0)
    shape = FnoShape(hidden_channels=5, depth=depth, n_modes=4, head_channels=7)
    network, values = randomised(FNO(shape)), torch.randn(3, 17, 24).double().requires_grad_()
    where, inputs = torch.randperm(17 * 24)[:200], [values, *network.parameters()]
    ours, plain = network(values, where), plainly(network, values)
    torch.testing.assert_close(network(values), plain)
    slope = torch.randn_like(ours)
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs, slope),
        torch.autograd.grad(plain.flatten(1)[:, where], inputs, slope),
    )


def test_a_lattice_gives_those_points_but_for_aliasing():
    torch.manual_seed(0)
    values, errors = torch.randn(2, 128, 128).double(), []
    for depth, stride in (1, 8), (2, 8), (2, 2):
        shape = FnoShape(hidden_channels=5, depth=depth, n_modes=3, head_channels=7)
        network, lattice = randomised(FNO(shape)), (slice(1, None, stride), slice(0, None, stride))
        whole = network(values)[:, lattice[0], lattice[1]]
        errors.append((network(values, lattice=lattice) - whole).norm() / whole.norm())
    # A single layer transforms only the input, which is taken whole.
    assert errors[0] < 1e-12 and errors[2] < errors[1] < 0.3


def test_half_precision_changes_the_values_by_its_rounding_alone():
    torch.manual_seed(0)
    network, values = FNO(FnoShape(hidden_channels=8, n_modes=3)), torch.randn(2, 16, 16)
    with torch.autocast("cpu", torch.bfloat16):
        half = network(values)
    assert half.dtype == torch.float32 and 0 < (half - network(values)).abs().max() < 0.01


def test_outputs_converge_as_the_grid_is_refined():
    torch.manual_seed(0)
    network = randomised(FNO(FnoShape(hidden_channels=6, n_modes=3, head_channels=8)))

    def mean(n):
        axis = torch.arange(n).double() * torch.pi * 2 / n
        return network((axis.sin() * axis.cos()[:, None])[None]).mean().item()

    errors = [abs(mean(n) - mean(512)) for n in (16, 32, 64)]
    assert errors[2] < errors[1] / 1.7 < errors[0] / 1.7**2

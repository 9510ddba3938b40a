"""The paper's FNO beside neuraloperator's of the same width, depth, modes, padding and head."""

import torch
from measure import best_seconds, report
from neuralop.models import FNO as Peer

from calderon.operators import FNO

# These modes keep 24 by 12 frequencies, and a sixteenth on each side pads by an eighth.
peer = Peer(
    n_modes=(24, 22),
    in_channels=1,
    out_channels=1,
    hidden_channels=48,
    n_layers=2,
    lifting_channel_ratio=0,
    projection_channel_ratio=256 / 48,
    non_linearity=torch.relu,
    use_channel_mlp=False,
    domain_padding=1 / 16,
)
networks = {"ours": FNO(), "neuraloperator": lambda values: peer(values[:, None])}
modules = networks["ours"], peer
for name, module in zip(networks, modules, strict=True):
    size = sum(weight.numel() * (1 + weight.is_complex()) for weight in module.parameters())
    print(f"{name}: {size:,} real parameters")


def training(network, module, values):
    optimizer = torch.optim.AdamW(module.parameters())

    def step():
        optimizer.zero_grad()
        network(values).abs().mean().backward()
        optimizer.step()

    return step


def inference(network, module, values):
    return torch.inference_mode()(lambda: network(values))


for work, batch, pixels in (training, 32, 128), (inference, 1, 256), (inference, 8, 256):
    values = torch.randn(batch, pixels, pixels)
    ours, theirs = (
        best_seconds(work(network, module, values), 2 if batch > 1 else 5) / batch
        for network, module in zip(networks.values(), modules, strict=True)
    )
    report(f"{work.__name__}, {batch} at {pixels}²: ms a sample", 1e3 * ours)
    report(f"  times neuraloperator's speed ({1e3 * theirs:.0f} ms)", theirs / ours, at_least=3)

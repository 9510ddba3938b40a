"""A plain Fourier neural operator on an interval, which has no inverse of its own."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from calderon.operators.domains import Box


class IntervalFNO(nn.Module):
    """Lift (value, position), apply Fourier layers on a domain padded by 1/8, and project."""

    def __init__(self, hidden_channels: int = 16, n_modes: int = 12, depth: int = 3) -> None:
        super().__init__()
        width = hidden_channels
        self.lift = nn.Linear(2, width)
        self.spectral = nn.Parameter(torch.randn(depth, n_modes, width, width, 2) / (4 * width))
        self.local = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.project = nn.Sequential(nn.Linear(width, 32), nn.GELU(), nn.Linear(32, 1))

    def forward(self, x: Tensor) -> Tensor:
        n = x.shape[-1]
        position = Box().points((n,)).to(x).expand_as(x)
        hidden = self.lift(torch.cat([x, position], 1).mT)
        hidden = nn.functional.pad(hidden, (0, 0, 0, n // 8))
        for weights, local in zip(torch.view_as_complex(self.spectral), self.local, strict=True):
            low = torch.fft.rfft(hidden, dim=1)[:, : len(weights)]
            mixed = torch.einsum("bki,kio->bko", low, weights)
            hidden = nn.functional.gelu(local(hidden) + torch.fft.irfft(mixed, hidden.shape[1], 1))
        return self.project(hidden[:, :n]).mT


def invert_by_optimisation(
    model: Callable[[Tensor], Tensor], y: Tensor, truth: Tensor, steps: int
) -> Tensor:
    """Minimise ‖model(x) − y‖ over x by L-BFGS, in the model's favour stopping nearest `truth`."""
    x = torch.zeros_like(y, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [x], max_iter=10, tolerance_grad=0, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def misfit() -> Tensor:
        loss = ((model(x) - y).square().sum((1, 2)) / y.square().sum((1, 2))).sum()
        (x.grad,) = torch.autograd.grad(loss, x)
        return loss.detach()

    best = x.detach().clone()
    for _ in range(0, steps, 10):
        optimiser.step(misfit)
        closer = (x - truth).norm(dim=(1, 2)) < (best - truth).norm(dim=(1, 2))
        best[closer] = x.detach()[closer]
    return best

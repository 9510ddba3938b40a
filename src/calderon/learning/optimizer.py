"""Muon for the hidden matrices and Adam for the rest, with all state as named tensors."""

from collections import defaultdict

import torch
from torch import Tensor, nn


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Push all singular values of wide matrices towards 1, by Newton-Schulz steps."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x


class Optimizer:
    """Single-precision Muon: PyTorch's own works in bfloat16, which most CPUs emulate slowly."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self._decay = decay
        self._hidden: dict[tuple[int, ...], list[tuple[str, Tensor]]] = defaultdict(list)
        self._rest: list[tuple[str, Tensor]] = []
        self.state: dict[str, Tensor] = {}
        for name, weight in network.named_parameters():
            self.state[f"mean.{name}"] = torch.zeros_like(weight)
            if weight.ndim == 2 and name.startswith("layers."):
                self._hidden[tuple(sorted(weight.shape))].append((name, weight))
            else:
                self._rest.append((name, weight))
                self.state[f"square.{name}"] = torch.zeros_like(weight)

    @torch.no_grad()
    def step(self, rate: float, step: int) -> None:
        """Update from the gradients; `step` counts from 0."""
        corrected = rate * (1 - 0.98 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
        for name, weight in self._rest:
            assert weight.grad is not None
            mean = self.state[f"mean.{name}"].lerp_(weight.grad, 0.1)
            square = self.state[f"square.{name}"].lerp_(weight.grad.square(), 0.02)
            weight.addcdiv_(mean, square.sqrt().add_(1e-10), value=-corrected)
        for (short, long), group in self._hidden.items():
            directions = []
            for name, weight in group:
                assert weight.grad is not None
                ahead = weight.grad.lerp(self.state[f"mean.{name}"].lerp_(weight.grad, 0.07), 0.93)
                directions.append(ahead if len(weight) == short else ahead.T)
            for (_, weight), update in zip(
                group, _orthogonalise(torch.stack(directions)), strict=True
            ):
                weight.mul_(1 - rate * self._decay)
                weight.sub_(
                    update if len(weight) == short else update.T, alpha=rate * 0.2 * long**0.5
                )

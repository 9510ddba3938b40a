"""Optimizers whose whole state is named tensors, so that a checkpoint needs no pickle."""

from collections import defaultdict

import torch
from torch import Tensor

from calderon.inverse.learned.weights import as_real


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Push all singular values of wide matrices towards 1, by Newton-Schulz steps."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x


class AdamW:
    """Adam with decoupled weight decay. `paces` multiply the rates of the weights they name."""

    def __init__(
        self,
        weights: dict[str, Tensor],
        decay: float,
        memory: float = 0.999,
        floor: float = 1e-8,
        paces: dict[str, Tensor] | None = None,
    ) -> None:
        self._paces = paces or {}
        self._weights, self._decay, self._memory, self._floor = weights, decay, memory, floor
        self.state = {
            f"{moment}.{name}": torch.zeros_like(as_real(weight))
            for name, weight in weights.items()
            for moment in ("mean", "square")
        }

    @torch.no_grad()
    def step(self, rate: float, step: int) -> None:
        """Update from the gradients; `step` counts from 0."""
        corrected = rate * (1 - self._memory ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
        for name, weight in self._weights.items():
            if weight.grad is None:  # This step's loss did not use it.
                continue
            slope, weight = as_real(weight.grad.resolve_conj()), as_real(weight)
            mean = self.state[f"mean.{name}"].lerp_(slope, 0.1)
            square = self.state[f"square.{name}"].lerp_(slope.square(), 1 - self._memory)
            if self._decay:
                weight.mul_(1 - rate * self._decay)
            size = square.sqrt().add_(self._floor)
            if name in self._paces:
                size.div_(self._paces[name])
            weight.addcdiv_(mean, size, value=-corrected)


class Muon:
    """Muon for the matrices of `layers`, and Adam for the rest.

    PyTorch's own Muon works in bfloat16, which most CPUs emulate slowly.
    """

    def __init__(
        self, weights: dict[str, Tensor], decay: float, paces: dict[str, Tensor] | None = None
    ) -> None:
        hidden = {n: w for n, w in weights.items() if w.ndim == 2 and n.startswith("layers.")}
        rest = {name: weight for name, weight in weights.items() if name not in hidden}
        self._decay, self._adam = decay, AdamW(rest, 0, memory=0.98, floor=1e-10, paces=paces)
        self._hidden: dict[tuple[int, ...], list[tuple[str, Tensor]]] = defaultdict(list)
        self.state = dict(self._adam.state)
        for name, weight in hidden.items():
            self.state[f"mean.{name}"] = torch.zeros_like(weight)
            self._hidden[tuple(sorted(weight.shape))].append((name, weight))

    @torch.no_grad()
    def step(self, rate: float, step: int) -> None:
        """Update from the gradients; `step` counts from 0."""
        self._adam.step(rate, step)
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

"""Operators with a known Lipschitz constant: the parts T₁, G and T₂ of a layer."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from calderon.operators.activations import TANH, Activation
from calderon.operators.arguments import grid_of, require_channels, require_count
from calderon.operators.domains import Domain, Torus
from calderon.operators.spaces import Space
from calderon.operators.weights import Bias, spectral_norm
from calderon.runtime.errors import InputError


class Bounded(nn.Module):
    """A map of functions with a bound on its Lipschitz constant that holds on every grid.

    It is called as `forward(x, context=None)`. `domain` is None if the bound holds on any.
    """

    domain: Domain | None = None

    def lipschitz(self) -> Tensor:
        """The bound, in float64 and differentiable in the weights."""
        raise NotImplementedError


class Declared(Bounded):
    """Your own function or module, with a Lipschitz constant for which you vouch."""

    def __init__(self, function: Callable[[Tensor], Tensor], lipschitz: float) -> None:
        super().__init__()
        if not 0 <= lipschitz < math.inf:
            raise InputError(f"lipschitz={lipschitz} is no bound. Give a finite number, 0 or more.")
        self.function, self.bound = function, lipschitz

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        if not isinstance(self.function, nn.Module):
            return self.function(x)
        # Inverses are solved in float64, whatever the precision of the module.
        state = self.function.state_dict(keep_vars=True)
        cast = {
            name: value.to(x.dtype) for name, value in state.items() if value.is_floating_point()
        }
        return torch.func.functional_call(self.function, cast, x)

    def lipschitz(self) -> Tensor:
        return torch.tensor(self.bound, dtype=torch.float64)


class Pointwise(Declared):
    """An activation applied at every point."""

    def __init__(self, activation: Activation) -> None:
        super().__init__(activation.function, activation.lipschitz)


class BoundedLinear(Bounded):
    """A linear operator T."""

    @torch.no_grad()
    def tail(self, space: Space, like: Tensor) -> float:
        """The larger of ‖(Id − P_V) T‖ and ‖T (Id − P_V)‖, for inputs shaped as `like`."""
        roots = space.domain.weights(like).double().sqrt()
        identity = torch.eye(like[0].numel(), dtype=torch.float64, device=like.device)
        basis = identity.unflatten(1, like.shape[1:]) / roots
        images = self(basis)
        sides = images - space.project(images), self(basis - space.project(basis))
        return max(float(spectral_norm((side * roots).flatten(1))) for side in sides)


class Smoothing(BoundedLinear):
    """The compact multiplier (1 + (|k| / bandwidth)²)^(−order/2) on the torus.

    Example:
        >>> from calderon.operators import Fourier
        >>> round(Smoothing(order=2).tail(Fourier(5), torch.zeros(1, 1, 16)), 6)  # 1 / (1 + 3²)
        0.1
    """

    def __init__(self, order: float = 2.0, bandwidth: float = 1.0) -> None:
        super().__init__()
        if not (order > 0 and bandwidth > 0):
            raise InputError(
                f"order={order}, bandwidth={bandwidth}: use positive numbers for both."
            )
        self.order, self.bandwidth, self.domain = order, bandwidth, Torus()

    def symbol(self, squared_frequency: Tensor) -> Tensor:
        """The factor applied to waves with the given |k|²."""
        return (1 + squared_frequency / self.bandwidth**2) ** (-self.order / 2)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        grid = grid_of(x)
        axes = tuple(range(2, x.ndim))
        spectrum = torch.fft.rfftn(x, dim=axes)
        squares = x.new_zeros(())
        for n, kept in zip(grid, spectrum.shape[2:], strict=True):
            index = torch.arange(kept, device=x.device)
            squares = squares[..., None] + torch.minimum(index, n - index) ** 2
        return torch.fft.irfftn(spectrum * self.symbol(squares), grid, dim=axes)

    def lipschitz(self) -> Tensor:
        return torch.ones((), dtype=torch.float64)


class Integral(BoundedLinear):
    """u ↦ W u + K u, with a channel matrix W and a learned kernel K of finite rank in `space`.

    Args:
        local: Whether to include W. Without it the operator is compact.
        dense: Whether K couples different basis functions, or has one matrix for each.
    """

    def __init__(
        self,
        space: Space,
        in_channels: int = 1,
        out_channels: int = 1,
        *,
        local: bool = False,
        dense: bool = False,
    ) -> None:
        super().__init__()
        require_count(in_channels=in_channels, out_channels=out_channels)
        self.space, self.domain, self.dense = space, space.domain, dense
        self.in_channels = in_channels
        blocks, side = (1, space.size) if dense else (space.size, 1)
        spread = 0.5 / (math.sqrt(in_channels) + math.sqrt(out_channels))
        shape = blocks, out_channels * side, in_channels * side
        self.kernel = nn.Parameter(spread / math.sqrt(side) * torch.randn(shape))
        self.local = (
            nn.Parameter(spread * torch.randn(out_channels, in_channels)) if local else None
        )

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        require_channels(x, self.in_channels)
        kernel, coefficients = self.kernel.to(x.dtype), self.space.encode(x)
        if self.dense:
            mixed = (coefficients.flatten(1) @ kernel[0].T).unflatten(1, (-1, self.space.size))
        else:
            mixed = torch.einsum("koi,bik->bok", kernel, coefficients)
        y = self.space.decode(mixed, grid_of(x))
        return y if self.local is None else y + mix_channels(self.local, x)

    def blocks(self) -> Tensor:
        """Its matrices on orthogonal subspaces, in float64. The last acts outside the space."""
        kernel = nn.functional.pad(self.kernel.double(), (0, 0, 0, 0, 0, 1))
        if self.local is None:
            return kernel
        side = torch.eye(self.space.size if self.dense else 1).to(kernel)
        return kernel + torch.kron(self.local.double(), side)

    def lipschitz(self) -> Tensor:
        """The exact norm."""
        return spectral_norm(self.blocks())


class NeuralOperator(Bounded):
    """The classical neural operator: layers σ(W u + K u + b), the last without σ.

    Args:
        channels: The number of channels of the input, of each hidden layer, and of the output.

    References:
        Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
        discretized?", Definition 9.
    """

    def __init__(
        self,
        space: Space,
        channels: Sequence[int] = (1, 16, 1),
        activation: Activation = TANH,
        *,
        dense: bool = False,
        context_features: int = 0,
    ) -> None:
        super().__init__()
        if len(channels) < 2:
            raise InputError(f"channels={channels} has no layer. Give at least input and output.")
        self.domain, self.activation = space.domain, activation
        self.linears: Any = nn.ModuleList(
            Integral(space, before, after, local=True, dense=dense)
            for before, after in itertools.pairwise(channels)
        )
        self.biases = nn.ModuleList(Bias(n, context_features, spread=0.1) for n in channels[1:])

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        for index, (linear, bias) in enumerate(zip(self.linears, self.biases, strict=True)):
            x = linear(self.activation.function(x) if index else x)
            x = x + bias(x, context)[(...,) + (None,) * (x.ndim - 2)]
        return x

    def lipschitz(self) -> Tensor:
        norms = [linear.lipschitz() for linear in self.linears]
        return torch.stack(norms).prod() * self.activation.lipschitz ** (len(norms) - 1)


def mix_channels(matrix: Tensor, x: Tensor) -> Tensor:
    """Apply one channel matrix at every point."""
    return torch.einsum("oi,bi...->bo...", matrix.to(x.dtype), x)

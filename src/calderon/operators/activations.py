"""Pointwise nonlinearities, each with the range of its slopes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from calderon.runtime.errors import InputError


@dataclass(frozen=True)
class Activation:
    """A function of one variable whose slopes all lie in [least_slope, greatest_slope]."""

    function: Callable[[Tensor], Tensor]
    least_slope: float
    greatest_slope: float

    def __post_init__(self) -> None:
        if not self.least_slope <= self.greatest_slope:
            raise InputError(
                f"No slope lies in [{self.least_slope}, {self.greatest_slope}]. "
                "Give the least slope first."
            )

    @property
    def lipschitz(self) -> float:
        return max(-self.least_slope, self.greatest_slope)

    def slope(self, x: Tensor) -> Tensor:
        """The derivative at each entry of x."""
        return torch.func.grad(lambda x: self.function(x).sum())(x)


def leaky_relu(slope: float = 0.5) -> Activation:
    """x for positive x, and slope · x otherwise: invertible if the slope is positive."""
    function = partial(torch.nn.functional.leaky_relu, negative_slope=slope)
    return Activation(function, min(slope, 1.0), max(slope, 1.0))


RELU = Activation(torch.relu, 0.0, 1.0)
TANH = Activation(torch.tanh, 0.0, 1.0)
SINE = Activation(torch.sin, -1.0, 1.0)
GELU = Activation(torch.nn.functional.gelu, -0.129, 1.129)  # Its slope is extreme at ±√2.

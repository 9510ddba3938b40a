"""The linear discretization F_V = P_V F|_V, where P_V projects onto a subspace V.

References:
    Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
    discretized?", equation 2, Lemma 1 and Theorem 3.
"""

import math
from collections.abc import Callable

from torch import Tensor

from calderon.operators.arguments import require_vectors
from calderon.operators.certificate import Certificate
from calderon.operators.domains import Grid
from calderon.operators.invertible import Invertible
from calderon.operators.spaces import Space
from calderon.runtime.errors import InputError

Operator = Callable[[Tensor], Tensor]


class Discretization(Invertible):
    """P_V F|_V, as a map of coefficient vectors (batch, channels × space.size).

    It inherits the monotonicity and the upper Lipschitz constant of F. It does not inherit the
    lower one: without monotonicity it can be singular, and `inverse` refuses it.

    Args:
        operator: F. Any function of (batch, channels, *grid) will do, but has no certificate.
        space: V.
        grid: The quadrature grid on which F is evaluated.
    """

    def __init__(self, operator: Operator, space: Space, grid: Grid, channels: int = 1) -> None:
        super().__init__()
        if isinstance(operator, Invertible) and operator.domain != space.domain:
            raise InputError(
                f"The operator lives on {operator.domain} and the space on {space.domain}. "
                "Build the space with the operator's domain."
            )
        self.operator, self.space, self.grid, self.channels = operator, space, grid, channels

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        require_vectors(x, self.channels * self.space.size)
        functions = self.space.decode(x.unflatten(1, (self.channels, -1)), self.grid)
        arguments = (functions,) if context is None else (functions, context)
        return self.space.encode(self.operator(*arguments)).flatten(1)

    @property
    def guarantee(self) -> Certificate:
        if not isinstance(self.operator, Invertible):
            return Certificate.strongly_monotone(-math.inf, math.inf)
        bounds = self.operator.certificate
        return Certificate.strongly_monotone(bounds.monotone, bounds.upper)

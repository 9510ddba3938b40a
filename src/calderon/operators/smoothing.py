"""Operators for maps that smooth, which no bi-Lipschitz operator can follow by itself."""

import math

import torch
from torch import Tensor, nn

from calderon.operators.arguments import grid_of, require_channels
from calderon.operators.finite_rank import FiniteRank
from calderon.operators.spaces import Space
from calderon.runtime.errors import InputError


def _nearest_isometry(before: Tensor, after: Tensor) -> Tensor:
    """For each channel, the orthogonal factor of the linear map that best fits these coefficients.

    The identity counts as one more example in every direction, so few examples turn it little.
    """
    x, y = (part.transpose(0, 1).double() for part in (before, after))
    prior = x.var(1).amax(1)[:, None, None] * torch.eye(x.shape[2]).to(x)
    linear = torch.linalg.solve(x.mT @ x + prior, x.mT @ y + prior)
    left, _, right = torch.linalg.svd(linear)
    return (left @ right).to(before)


def _mixed(coefficients: Tensor, matrices: Tensor) -> Tensor:
    return torch.einsum("bci,cij->bcj", coefficients, matrices.to(coefficients))


class SmoothingOperator(nn.Module):
    """y = ȳ + Q F(x − x̄): a trained invertible F, and a fixed compact Q that does the smoothing.

    Q maps F's space onto `target` by an isometry, gives each mode there a gain, and drops the
    rest. In the paper's example A.1 it is the Green's operator of the Laplacian.

    Args:
        operator: F, such as an `InvertibleOperator`.
        x, y: Examples (batch, channels, *grid), which fix the means and the units.
        target: The space of the outputs, if their boundary condition is not the inputs'.
        gains: Q as a diagonal, with shape (channels, size) or (size,). By default each mode's
            gain is the ratio of its spreads in `y` and `x`, with the sign of their covariance,
            and the isometry is fitted to the examples, since monotone blocks turn only slowly.

    References:
        Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
        discretized?", equation 16.

    Example:
        >>> import torch
        >>> from calderon.operators import InvertibleOperator, Smoothing
        >>> x = torch.randn(50, 1, 64)
        >>> op = SmoothingOperator(InvertibleOperator(n_modes=9), x, Smoothing(order=2)(x))
        >>> op.gains[0, :5].round(decimals=3)
        tensor([1.0000, 0.5000, 0.5000, 0.2000, 0.2000])
        >>> torch.allclose(op.inverse(op(x)), op.operator.space.project(x), atol=1e-3)
        True
    """

    def __init__(
        self,
        operator: FiniteRank,
        x: Tensor,
        y: Tensor,
        *,
        target: Space | None = None,
        gains: Tensor | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(operator, FiniteRank):
            raise InputError("Q needs the modes of a space. Pass an InvertibleOperator.")
        self.operator, self.target = operator, target or operator.space
        shape = operator.channels, operator.space.size
        if self.target.size != shape[1] or len(x) != len(y) or len(x) < 2:
            raise InputError(
                f"Got {len(x)} inputs, {len(y)} outputs and a target of {self.target.size} modes. "
                f"Pass two or more pairs, and a space of {shape[1]}."
            )
        for functions in x, y:
            require_channels(functions, operator.channels)
        before, after = operator.space.encode(x.detach()), self.target.encode(y.detach())
        self.centre, self.offset = nn.Buffer(before.mean(0)), nn.Buffer(after.mean(0))
        before, after = before - self.centre, after - self.offset
        # F's neurons bend over about 1, so its coefficients are made that large at most.
        self.unit = nn.Buffer(before.std(0).max())
        diagonal = gains is not None
        if gains is None:
            gains = (after.std(0) / before.std(0)).copysign((before * after).sum(0))
        if gains.shape not in (shape, shape[1:]) or not (gains.isfinite() & (gains != 0)).all():
            raise InputError(
                f"Q needs {shape[1]} finite gains that are not 0. Give them, or examples in "
                "which every mode varies."
            )
        self.gains = nn.Buffer(gains.detach().to(before).expand(shape).clone())
        self.isometry = nn.Buffer(
            torch.eye(shape[1]).to(before).repeat(shape[0], 1, 1)
            if diagonal
            else _nearest_isometry(before, after / self.gains)
        )

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        require_channels(x, self.operator.channels)
        before = (self.operator.space.encode(x) - self.centre.to(x)) / self.unit
        after = self.operator.on_coefficients(before.flatten(1), context).view_as(before)
        after = _mixed(after, self.isometry)
        return self.target.decode((self.offset + self.unit * self.gains * after).to(x), grid_of(x))

    def inverse(self, y: Tensor, context: Tensor | None = None, *, ridge: float = 0.0) -> Tensor:
        """The x in F's space whose image is y's part in `target`.

        Undoing Q magnifies noise, and the model's own error. A `ridge` damps the modes whose
        gains are below that share of the greatest, by Tikhonov's rule.
        """
        require_channels(y, self.operator.channels)
        if not 0 <= ridge < math.inf:
            raise InputError(f"ridge={ridge} is no share of the greatest gain. Give 0 or more.")
        undo = self.gains / (self.gains.square() + (ridge * self.gains.abs().max()).square())
        after = ((self.target.encode(y) - self.offset) * undo / self.unit).to(y)
        after = _mixed(after, self.isometry.mT)
        before = self.operator.network.inverse(after.flatten(1), context).view_as(after)
        return self.operator.space.decode((self.centre + self.unit * before).to(y), grid_of(y))

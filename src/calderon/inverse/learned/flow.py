"""How the points of a posterior draw hang together: a conditional flow of fields on the disk."""

from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from calderon.geometry.grids import PolarGrid
from calderon.inverse.learned.marginals import SUMMARY, Marginals, hats
from calderon.operators.domains import Disk
from calderon.operators.finite_rank import FiniteRank, InvertibleOperator
from calderon.operators.invertible import Chain
from calderon.operators.networks import Scaling
from calderon.operators.spaces import Fourier, Space

SPACE = Fourier(401, Disk(), "neumann")
_COUPLED = {1: 23, 6: 6}  # Lowest functions of each channel; both counts keep cos and sin together.
_EVEN = 23  # Functions for what is much the same all over a body, such as its contrasts.
_FREQUENCY_KNOTS = np.array([0, 2, 4, 6, 9, 13, 18, 24, 31, 39])
_RIM_KNOTS = np.array([0, 0.4, 0.85])  # Order over frequency: the higher, the nearer to the rim.


def on_polar_grid(space: Space, angles: int, rings: int) -> np.ndarray:
    """The functions of a space on the disk, shape (size, points)."""
    radii, turns = np.linspace(0, 1, rings), np.arange(angles) / angles
    return space.evaluate(np.c_[np.tile(radii, angles), np.repeat(turns, rings)]).T


@lru_cache(4)
@torch.inference_mode(False)
def _basis(angles: int, rings: int) -> tuple[Tensor, Tensor, Tensor]:
    """The functions (size, points), their mean squares by ring, and the reference's spreads."""
    values = torch.tensor(on_polar_grid(SPACE, angles, rings), dtype=torch.float32).contiguous()
    frequencies = torch.tensor(SPACE.disk_modes(np.ones(1))[0], dtype=torch.float32)
    fine, even = (
        (1 + (frequencies / scale) ** 2) ** -power for scale, power in ((16, 2), (1, 1.3))
    )
    even[_EVEN:] = 0
    spreads = torch.stack([fine, fine, even, even, even, even])
    return values, values.square().view(-1, angles, rings).mean(1), spreads


def gain_profiles() -> Tensor:
    """Gains vary slowly with frequency and with nearness to the rim, and not with direction."""
    frequencies, waves, _ = SPACE.disk_modes(np.ones(1))
    rim = hats((waves + 1) // 2 / np.maximum(frequencies, 1), _RIM_KNOTS)
    bands = hats(frequencies, _FREQUENCY_KNOTS)
    tilt = torch.tensor(frequencies / 20 - 0.5, dtype=torch.float32)
    return torch.cat([tilt[None], bands, (bands[:, None] * rim[::2]).flatten(0, 1)])


class FieldFlow(nn.Module):
    """Turns a Gaussian field into latent fields whose values are close to standard normal.

    `operator` is certified, and acts on functions on any grid of the disk. It couples the lowest
    modes of all channels, and then scales each mode; both steps depend on a summary of the frame.
    """

    def __init__(self, grid: PolarGrid, channels: int, profiles: Tensor | None = None) -> None:
        super().__init__()
        self.grid, self.channels = grid, channels
        if profiles is None:  # To be loaded from a file.
            profiles = torch.zeros(1 + 3 * len(_FREQUENCY_KNOTS), SPACE.size)
        coupled = Fourier(_COUPLED[channels], Disk(), "neumann")
        scaling = Scaling(profiles, channels, lower=0.02, upper=50, context_features=SUMMARY)
        self.operator = Chain(
            InvertibleOperator(
                channels, depth=2, space=coupled, width=24, context_features=SUMMARY
            ),
            FiniteRank(SPACE, scaling, channels),
        )

    def coefficients(self, reference: Tensor, summary: Tensor) -> Tensor:
        """`operator`, on coefficients (draws, channels, size) and with no grid."""
        coupling, scaling = self.operator.layers
        low, high = reference.tensor_split([coupling.space.size], 2)
        low = coupling.network(low.flatten(1), summary).view_as(low)
        return scaling.network(torch.cat([low, high], 2).flatten(1), summary).view_as(reference)

    def _gains(self, summary: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's gain of each mode, and what brings each ring back to a variance of 1."""
        _, squares, spread = (x.to(summary) for x in _basis(self.grid.angles, self.grid.rings))
        blank = summary.new_zeros(len(summary), self.channels * SPACE.size)
        gains = self.operator.layers[1].network.gains(blank, summary).unflatten(1, (-1, SPACE.size))
        variances = (gains * spread[: self.channels]).square() @ squares
        return gains[:, None], variances.rsqrt()[:, None, :, None]

    def forward(self, noise: Tensor, given: Marginals) -> Tensor:
        """Standard normal (frames, draws, channels, size) → fields for `Marginals.displaced`."""
        values, _, spread = (x.to(noise) for x in _basis(self.grid.angles, self.grid.rings))
        each = given.summary.repeat_interleave(noise.shape[1], 0)
        reference = noise.flatten(0, 1) * spread[: self.channels]
        fine, even = self.coefficients(reference, each).tensor_split([2], 1)
        found = torch.cat(
            [fine.contiguous() @ values, even[..., :_EVEN].contiguous() @ values[:_EVEN]], 1
        )
        shape = *noise.shape[:3], self.grid.angles, self.grid.rings
        latent = found.view(shape) * self._gains(given.summary)[1]
        if self.channels == 1:
            return latent
        fine, sizes, whole = latent.split(2, 2)
        cosine, sine = _turn(given)
        return torch.cat([torch.addcmul(cosine * fine, sine, whole), sizes], 2)

    def pulled_back(self, slopes: Tensor, given: Marginals) -> Tensor:
        """The transpose of the derivative of `forward` at no noise: fields → normal numbers."""
        values, _, spread = (x.to(slopes) for x in _basis(self.grid.angles, self.grid.rings))
        if self.channels > 1:
            (odds, sizes), (cosine, sine) = slopes.split(2, 2), _turn(given)
            slopes = torch.cat([cosine * odds, sizes, sine * odds], 2)
        gains, scales = self._gains(given.summary)
        fine, even = (slopes * scales).flatten(3).tensor_split([2], 2)
        even = F.pad(even.contiguous() @ values[:_EVEN].T, (0, SPACE.size - _EVEN))
        coupling = self.operator.layers[0]
        found = gains * torch.cat([fine.contiguous() @ values.T, even], 2)
        low, high = found.tensor_split([coupling.space.size], 3)
        jacobian = coupling.network.jacobian(torch.zeros_like(low[:, 0]).flatten(1), given.summary)
        low = (low.flatten(2) @ jacobian).view_as(low)
        return torch.cat([low, high], 3) * spread[: self.channels]


def _turn(given: Marginals) -> tuple[Tensor, Tensor]:
    """The cosine and sine of a turn at each point, by which a doubtful part moves as a whole."""
    cosine = (1 + given.blend[:, None].square()).rsqrt()
    return cosine, cosine * given.blend[:, None]

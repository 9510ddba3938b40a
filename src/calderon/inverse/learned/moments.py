"""The posterior of a few integrals of a body, as a flow with an exact density.

A body of regions has no density in any space of functions, but its moments do. The first four are
its *totals*: the integrals of γ − 1 and of (γ − 1)/(γ + 1), which the data shows best, and its
conductive and resistive areas.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from calderon.geometry.grids import PolarGrid
from calderon.inverse.learned.decoder import Decoder, RegionDecoder
from calderon.inverse.learned.flow import FieldFlow, on_polar_grid
from calderon.inverse.learned.marginals import SUMMARY, Marginals, log_contrasts
from calderon.operators.domains import Disk
from calderon.operators.invertible import Chain
from calderon.operators.monotone import MonotoneNetwork
from calderon.operators.networks import Scaling
from calderon.operators.spaces import Polynomials

TOTALS = 4
_VISIBLE = 0.1  # The |log contrast| from which a point counts towards an area.
_BLUR = 0.3  # Of each moment's spread. With far less, draws bend to tell near-equal moments apart.
_TAILS = 3.0  # Standard deviations, beyond which the flow's input is compressed by an asinh.
_WIDTH = 32
_NODES, _CHANCES = np.polynomial.hermite_e.hermegauss(5)


def _integrands(logs: Tensor) -> Tensor:
    """Of the totals: log γ (…, angles, rings) → (…, TOTALS, points)."""
    logs = logs.flatten(-2)
    return torch.stack([logs.expm1(), logs > _VISIBLE, logs < -_VISIBLE, (logs / 2).tanh()], -2)


@lru_cache(4)
def _weights(grid: PolarGrid, count: int) -> np.ndarray:
    """Zernike polynomials times the points' areas, shape (count, points). The first is 1."""
    polynomials = on_polar_grid(Polynomials(count, Disk()), grid.angles, grid.rings)
    return (polynomials * np.tile(grid.areas, grid.angles)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The law of the moments of the field flow's draws, to first order in their normal numbers.

    Attributes:
        mean: Shape (frames, moments).
        gradients: By the normal numbers, shape (frames, moments, channels, size).
        blur: The standard deviation of a noise that is added to each moment. It gives them a
            density even where they are tied, as the area and the conductivity of one phase are.
        factor: The Cholesky factor of their covariance.
    """

    mean: Tensor
    gradients: Tensor
    blur: Tensor
    factor: Tensor

    def whiten(self, changes: Tensor) -> Tensor:
        """Rows (frames, rows, moments) in units in which the moments are independent."""
        return torch.linalg.solve_triangular(self.factor, changes.mT, upper=False).mT

    def whitened(self, moments: Tensor, rng: np.random.Generator) -> Tensor:
        """Those of one body for each frame, with fresh blur."""
        blur = self.blur * moments.new_tensor(rng.standard_normal(self.blur.shape))
        return self.whiten((moments + blur - self.mean)[:, None])[:, 0]

    def traits(self, given: Marginals) -> Tensor:
        """What the flow of totals is told of each frame; all are of about unit size."""
        return torch.cat([given.summary, self.blur.log() / 3 + 1.5, self.mean.asinh()], 1)


@dataclass(frozen=True)
class Moments:
    """The totals, and then the last of them against the rest of the lowest `polynomials`."""

    decoder: Decoder
    polynomials: int = 1

    def _integrals(self, integrands: Tensor) -> Tensor:
        weights = integrands.new_tensor(_weights(self.decoder.grid, self.polynomials))
        return torch.cat([integrands @ weights[0], integrands[..., -1, :] @ weights[1:].T], -1)

    def __call__(self, logs: Tensor) -> Tensor:
        """Of log γ (…, angles, rings)."""
        return self._integrals(_integrands(logs))

    def _expected(self, given: Marginals) -> tuple[Tensor, Tensor]:
        """Means of the integrands f, and of their slopes E[z f] in each latent field z.

        Returns:
            Shapes (frames, TOTALS, points) and (frames, TOTALS, fields, points).
        """
        nodes = given.centre.new_tensor(_NODES).view(-1, 1, 1, 1, 1)
        if isinstance(self.decoder, RegionDecoder):
            logs = log_contrasts(self.decoder, given.sizes + nodes * given.size_spreads)
        else:
            logs = given.centre + nodes * given.spread
        rules = logs.new_tensor(np.array([_CHANCES, _CHANCES * _NODES]) / _CHANCES.sum())
        means, slopes = torch.tensordot(rules, _integrands(logs), 1).transpose(2, 3)
        if not isinstance(self.decoder, RegionDecoder):
            return means[:, :, 0], slopes
        # The first two fields act by jumps: into a region, and from one kind to the other.
        inside, conductive = given.odds.sigmoid().flatten(2).split(1, 1)
        heights = given.probits.square().div(-2).exp().flatten(2)[:, None] / (2 * np.pi) ** 0.5
        within = means[:, :, 0].lerp(means[:, :, 1], conductive)
        jumps = torch.stack([within, inside * (means[:, :, 1] - means[:, :, 0])], 2)
        chances = given.chances().flatten(2)[:, None]
        return inside * within, torch.cat([heights * jumps, chances * slopes], 2)

    def gaussian(self, flow: FieldFlow, given: Marginals) -> Gaussian:
        """What `flow` alone says of them."""
        means, slopes = self._expected(given)
        weights = means.new_tensor(_weights(self.decoder.grid, self.polynomials))[:, None]
        slopes = torch.cat([slopes * weights[0], slopes[:, -1:] * weights[1:]], 1)
        gradients = flow.pulled_back(slopes.unflatten(3, given.centre.shape[2:]), given)
        rows = gradients.flatten(2)
        least = _VISIBLE * weights[0].mean()  # What one faint point of the grid adds.
        blur = torch.hypot(_BLUR * rows.detach().norm(dim=2), least)
        factor = torch.linalg.cholesky(rows @ rows.mT + blur.square().diag_embed())
        return Gaussian(self._integrals(means), gradients, blur, factor)


class TotalsFlow(nn.Module):
    """The law of a body's whitened totals and, last, of its background's error over its spread.

    `operator` is certified, and maps them to standard normal numbers. It starts as the identity.
    """

    size = TOTALS + 1

    def __init__(self) -> None:
        super().__init__()
        self.reader = nn.Sequential(
            nn.Linear(SUMMARY + 2 * TOTALS, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.Tanh()
        )
        before, after = (
            Scaling(torch.eye(self.size), lower=0.1, upper=10, context_features=_WIDTH)
            for _ in range(2)
        )
        mixing = MonotoneNetwork(self.size, _WIDTH, lower=0.2, upper=5, context_features=_WIDTH)
        self.operator = Chain(before, mixing, after)

    def log_density(self, whitened: Tensor, traits: Tensor) -> Tensor:
        """The exact log density of vectors (frames, size)."""
        x, context = _TAILS * (whitened / _TAILS).asinh(), self.reader(traits)
        log_det = self.operator.log_det(x, context) - (x / _TAILS).cosh().log().sum(1)
        return log_det - (self.operator(x, context).square() + np.log(2 * np.pi)).sum(1) / 2

    def sample(self, normals: Tensor, traits: Tensor) -> Tensor:
        """The vectors that standard normal ones (draws, size) stand for, given one frame."""
        context = self.reader(traits).expand(len(normals), -1)
        x = self.operator.inverse(normals, context, tolerance=1e-5)
        return _TAILS * (x / _TAILS).sinh()

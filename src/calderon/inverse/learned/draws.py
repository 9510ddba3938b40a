"""One frame's posterior draws, by p(body | data) = p(totals | data) p(body | totals, data).

The first factor is `TotalsFlow`. The second is `FieldFlow`, conditioned by Matheron's rule: a draw
moves along the covariance of its latent fields with the totals, until it has those that were drawn.
"""

import numpy as np
import torch
from torch import Tensor

from calderon.inverse.learned.flow import SPACE
from calderon.inverse.learned.marginals import Marginals, drawn_logs
from calderon.inverse.learned.moments import TOTALS, Moments
from calderon.inverse.learned.uncertainty import Uncertainty

_MOVES = 3  # Each leaves about 0.4 of a draw's distance from its totals.


class Sampler:
    """Draws the fields that `Uncertainty.painted` takes, and their backgrounds.

    A draw's standard normal numbers are a row: those of the field flow, of the totals' blur, and
    of its background. Without a flow of totals, the field flow's draws are left as they are.
    """

    def __init__(self, uncertainty: Uncertainty, given: Marginals) -> None:
        self._flow, self._totals, self._given = uncertainty.flow, uncertainty.totals, given
        self._moments = Moments(uncertainty.calibrator.decoder)
        self._gaussian = gaussian = self._moments.gaussian(self._flow, given)
        # Orthonormal rows, which give the whitened totals of a draw's numbers to first order.
        gradients = torch.cat([gaussian.gradients.flatten(2), gaussian.blur.diag_embed()], 2)
        self._directions = gaussian.whiten(gradients.mT)[0].T
        latent = self._latent(torch.cat([self._directions, 0 * self._directions[:1]]))
        self._moves = latent[:-1] - latent[-1]

    def __call__(self, rng: np.random.Generator, count: int) -> tuple[Tensor, np.ndarray]:
        """Backgrounds are over the estimated one. No draw depends on `count`."""
        shape = count, self._directions.shape[1] + 1
        normals = torch.from_numpy(rng.standard_normal(shape, np.float32))
        latent, background = self._latent(normals), normals[:, -1]
        if self._totals:
            # The flow starts from the draw's own totals, so that it has little way to go.
            own = torch.cat([normals[:, :-1] @ self._directions.T, normals[:, -1:]], 1)
            drawn = self._totals.sample(own, self._gaussian.traits(self._given))
            latent = self._steered(latent, normals[:, -1 - TOTALS : -1], drawn[:, :-1])
            background = drawn[:, -1]
        fields = self._given.displaced(latent[None])[0]
        return fields, (self._given.background * background).exp().numpy()

    def _latent(self, normals: Tensor) -> Tensor:
        noise = normals[None, :, : self._flow.channels * SPACE.size]
        return self._flow(noise.unflatten(2, (-1, SPACE.size)), self._given)[0]

    def _gaps(self, latent: Tensor, blur: Tensor, totals: Tensor) -> Tensor:
        logs = drawn_logs(self._moments.decoder, self._given.displaced(latent[None]))
        found = self._moments(logs) + blur * self._gaussian.blur - self._gaussian.mean
        return totals - self._gaussian.whiten(found)[0]

    def _steered(self, latent: Tensor, blur: Tensor, totals: Tensor) -> Tensor:
        """The chord method. A draw that a move takes no nearer stays, and tries half of it next."""
        gaps, reach = self._gaps(latent, blur, totals), torch.ones(len(latent), 1)
        for _ in range(_MOVES):
            moved = latent + torch.tensordot(reach * gaps, self._moves, 1)
            blurred = blur + reach * gaps @ self._directions[:, -TOTALS:]
            left = self._gaps(moved, blurred, totals)
            stay = left.norm(dim=1) >= gaps.norm(dim=1)
            moved[stay], blurred[stay], left[stay] = latent[stay], blur[stay], gaps[stay]
            latent, blur, gaps = moved, blurred, left
            reach[stay] /= 2
        return latent

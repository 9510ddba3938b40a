"""Training losses of spreads, and on the polar grid for each kind of decoder."""

from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from calderon.data.labels import label_threshold
from calderon.geometry.grids import PolarGrid
from calderon.inverse.learned.decoder import RegionDecoder, SmoothDecoder
from calderon.learning.metrics import WINDOW, similarity


def pinball(log_spread: Tensor, error: Tensor, level: float) -> Tensor:
    """Least where the spread is the quantile of the positive error at this level."""
    excess = error.detach().log() - log_spread
    return level * excess + F.relu(-excess)


def smooth_loss(decoder: SmoothDecoder, output: Tensor, amplitude: Tensor, logs: Tensor) -> Tensor:
    """The paper's relative L1 error, over the decoder's scale."""
    areas, truth = logs.new_tensor(decoder.grid.areas), logs.exp()
    guess = (output[..., 0] * decoder.scale * amplitude[:, None, None]).clamp(max=5).exp()
    norm = (truth * areas).sum((1, 2)) + torch.pi * (1 - decoder.grid.radius**2)
    return (((guess - truth).abs() * areas).sum((1, 2)) / norm).mean() / decoder.scale


@lru_cache(4)
def _windows(grid: PolarGrid) -> np.ndarray:
    """Weights (points, 25) of means in Gaussian windows, centred all over the image's square."""
    axis = (np.arange(40) + 0.5) / 20 - 1
    centres = np.arange(-0.8, 1, 0.4) + 1j * np.arange(-0.8, 1, 0.4)[:, None]

    def weights(points: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * np.abs((points[..., None] - centres.ravel()) / (2 * WINDOW)) ** 2)

    totals = weights(axis + 1j * axis[:, None]).mean((0, 1)) * 4
    return (weights(grid.points) * grid.areas[:, None] / totals).reshape(-1, centres.size)


def region_loss(decoder: RegionDecoder, output: Tensor, logs: Tensor, *, objects: bool) -> Tensor:
    """Cross-entropy of the regions, and the L1 error of their log sizes.

    For `objects` it adds their structural similarity, by which a small one counts as a large one.
    """
    threshold = label_threshold(logs.abs().amax((1, 2), keepdim=True).cpu().numpy())
    signed = torch.stack([-logs, logs])
    inside = (signed > logs.new_tensor(threshold)).float()
    odds, sizes = output.permute(3, 0, 1, 2).contiguous().split(2)
    middle = logs.new_tensor(decoder.log_bounds.mean(1))[:, None, None, None]
    errors = F.binary_cross_entropy_with_logits(odds, inside, reduction="none")
    errors = errors + 0.5 * inside * (sizes + middle - signed.clamp(min=1e-3).log()).abs()
    areas = logs.new_tensor(decoder.grid.areas)
    loss = errors.mean((1, 2)).sum(0) @ areas / areas.sum()
    if objects:
        found, windows = odds.sigmoid(), logs.new_tensor(_windows(decoder.grid))
        means = (mask.flatten(2) @ windows for mask in (found, inside, found * inside))
        loss = loss + 0.4 * (1 - similarity(*means).mean())
    return loss

"""Another inverse problem through the EIT paper's training and studies: heat run backwards."""

import sys

import numpy as np
from scipy.ndimage import gaussian_filter

import calderon
from calderon.priors.fields import gaussian_field

steps, *studies = sys.argv[1:] or ["1000"]  # Then any of noise, sample-size and stability.


def hot_spots(rng):
    return np.where(gaussian_field(rng, 64, tau=20, alpha=4.5) > 0, 2.0, 1.0)


def heat(start):
    """The temperature of an insulated plate some time later, at 32² thermometers."""
    return gaussian_filter(start, sigma=6)[::2, ::2]


problem = calderon.InverseProblem(prior=hot_spots, forward=heat)
inverse = problem.train(count=2 * int(steps), steps=int(steps), noise=0.01)

truth, data = problem.pairs(100)
noisy = data * np.random.default_rng(0).normal(1, 0.01, data.shape)
thresholded = np.where(noisy.repeat(2, 1).repeat(2, 2) > 1.5, 2, 1)
for name, guess in ("FNO", inverse(noisy).numpy()), ("thresholded data", thresholded):
    print(f"{name:17} relative L1 error {np.abs(guess - truth).sum() / truth.sum():.3f}")
for study in studies:
    print(*calderon.study(study, "results", problem=problem), sep="\n")

"""The EIT paper's argument on samples: an admissible set, its modulus, and the extension."""

import numpy as np

import calderon
from calderon import theory

samples = calderon.simulate("lognormal", 120, pixels=32, grid=32, n_modes=8)
ntd, images = samples.data.ntd[:], samples.conductivity[:]

allowed = theory.AdmissibleSet(lower=images.min(), upper=images.max(), inner=0.96)
step = 2 / 31  # Times this, the Euclidean norm of an image is that of L².
print(theory.LogModulus.fit(ntd, images * step))

extension = theory.Extension(ntd, images * step)
distance = 0.01
noise = np.random.default_rng(0).normal(size=ntd[:1].shape)
image = extension(ntd[:1] + distance * noise / np.linalg.norm(noise))[0] / step

error, bound = np.linalg.norm(image - images[0]) * step, extension.modulus(distance)
print(f"Admissible: {image in allowed}. The error is {error:.2g}; the modulus allows {bound:.2g}.")

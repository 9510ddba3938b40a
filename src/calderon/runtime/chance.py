"""Random numbers that depend on a seed and a purpose alone, never on the order of work."""

import numpy as np

from calderon.runtime.errors import InputError

MEDIAN_OF_NORMAL = 0.6745
"""Of the absolute value of a standard normal number."""


def generator(seed: int, purpose: str, index: int) -> np.random.Generator:
    """The random numbers of one sample or step, which no other purpose shares.

    So a dataset never holds a model's training bodies, whatever the two seeds.
    """
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give a whole number from 0.")
    stream = int.from_bytes(purpose.encode(), "little")
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index, stream)))


def log_uniforms(rng: np.random.Generator, low: float, high: float, count: int) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(log_uniforms(rng, low, high, 1)[0])

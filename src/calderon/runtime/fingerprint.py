"""Telling whether work left on disk belongs to the run at hand."""

import hashlib
from collections.abc import Iterable

import numpy as np


def fingerprint(settings: object, arrays: Iterable[np.ndarray]) -> str:
    """A short name for the `repr` of the settings and the contents of the arrays."""
    digest = hashlib.sha256(repr(settings).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:12]

"""Files of named arrays with a JSON description. Reading one runs no code."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, atomic

Tensors = dict[str, np.ndarray]


def write_tensors(path: PathLike, description: Mapping[str, Any], tensors: Tensors) -> None:
    """Write a safetensors file. `description` holds its `format_version`."""
    arrays = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(arrays, {"calderon": json.dumps(description)}))


@contextmanager
def read_tensors(path: PathLike, version: int, damaged: str) -> Iterator[tuple[Any, Tensors]]:
    """The description and the arrays of a file up to `version`.

    Whatever the block then finds missing or misshapen is refused with the message `damaged`.
    """
    try:
        with safe_open(path, "np") as file:
            description = json.loads(file.metadata()["calderon"])
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        if description["format_version"] > version:
            raise InputError(f"{path} was written by a newer calderon. Upgrade to read it.")
        if not all(np.isfinite(array).all() for array in tensors.values()):
            raise ValueError("an array is not finite")
        yield description, tensors
    except InputError:
        raise
    except (
        SafetensorError,
        ArithmeticError,
        AttributeError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(damaged) from error

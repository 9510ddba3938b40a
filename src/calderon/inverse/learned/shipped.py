"""The models that come with calderon, and all else that a user may give as a model."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from os import PathLike as OsPath
from pathlib import Path
from typing import Any

import numpy as np

from calderon.geometry.instrument import Instrument
from calderon.inverse.learned.model import STORED, Model, read_model
from calderon.runtime.errors import InputError, NoModelError
from calderon.runtime.files import PathLike, note_input
from calderon.runtime.table import canonical

FOLDER = Path(__file__).parents[1] / "models"
NTD_MODELS = "broad", "shape", "three-phase", "lognormal"
RING_MODELS = "ktc2023", "tank"  # The more particular first.
POLAR_RING_MODELS = "ring16", "ring32"
BODY_MODELS = ("thorax",)
NAMES = NTD_MODELS + RING_MODELS + POLAR_RING_MODELS + BODY_MODELS + ("chest", "ball", "cylinder")
_MOST_ELECTRODES = 32  # Of any of those. Asking them would load PyTorch.
_SAME = {"chest16": "chest", "chest32": "chest"}


@dataclass(frozen=True, kw_only=True, eq=False)
class FunctionModel(Model):
    """Any function from a NumPy array of frames to their conductivities."""

    function: Callable[[np.ndarray], Any]

    def __call__(self, frames: np.ndarray) -> Any:
        return self.function(frames)


@cache
def _shipped(name: str) -> Any:
    return read_model(FOLDER / f"{name}.safetensors")


def load_model(model: Model | PathLike | Callable[..., Any], network: Any = None) -> Model:
    """A shipped model by its name, the model in a file, or a torch module or function as a model.

    Args:
        network: For a file from `train(network=…)`, the module that takes its weights.
    """
    if isinstance(model, Model):
        return model
    if callable(model):
        name = getattr(model, "__name__", type(model).__name__).strip("<>")
        if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
            return STORED["network"](name=name, network=model)  # type: ignore[call-arg]
        return FunctionModel(name=name, function=model)
    if isinstance(model, str) and canonical(model) in (*NAMES, *_SAME) and network is None:
        return _shipped(_SAME.get(canonical(model), canonical(model)))
    if not (isinstance(model, str | OsPath) and Path(model).is_file()):
        raise InputError(
            f"There is no model or file named {str(model)!r:.200}. "
            f"Use one of {', '.join(NAMES)}, or a file from `calderon train`."
        )
    return read_model(note_input(model), network)


def model_for(instrument: Instrument) -> Model:
    """The shipped model that serves an instrument: its own or else the general one."""
    names = BODY_MODELS * bool(instrument.body) + RING_MODELS
    for model in map(_shipped, names if instrument.electrodes.count <= _MOST_ELECTRODES else ()):
        if model.rings.include(instrument):
            return model
    raise no_model(instrument)


def no_model(instrument: Instrument) -> NoModelError:
    what = f"a ring of {instrument.electrodes.count} electrodes"
    return NoModelError(
        f"No shipped model serves {instrument.name if instrument.body else what}. "
        "Make one with `calderon train --instrument FILE.toml`, and pass it as the model."
    )

"""The model that a run trains further."""

from copy import deepcopy
from typing import Any, TypeVar

from calderon.inverse.learned.model import Model
from calderon.inverse.learned.shipped import load_model
from calderon.runtime.errors import InputError

AnyModel = TypeVar("AnyModel", bound=Model)

RATE_SHARE = 0.5
"""Of the usual learning rate. The whole would undo much of what the model has learnt."""


def starting_model(start: Any, kind: type[AnyModel]) -> AnyModel | None:
    """A copy to train, so that the user's own model and the shipped ones stay as they are."""
    if start is None:
        return None
    if not isinstance(model := load_model(start), kind):
        raise InputError(
            f"{model.name} is no {kind.architecture} model. Start from one that is, or from none."
        )
    return deepcopy(model)

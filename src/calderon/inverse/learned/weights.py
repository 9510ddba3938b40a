"""Making torch modules, moving them to a device, and keeping their weights without pickle."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from calderon.runtime.errors import InputError
from calderon.runtime.tensors import Tensors

Made = TypeVar("Made")
Network = TypeVar("Network", bound=nn.Module)
_WORTH_A_GPU = 256  # Frames; fewer are done before CUDA has started.


def seeded(make: Callable[[], Made], seed: int) -> Made:
    """The result of `make`, without touching the user's random stream."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return make()


def as_real(tensor: Tensor) -> Tensor:
    """A view that shares the tensor's memory, with complex numbers as pairs."""
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def state_of(network: nn.Module) -> dict[str, Tensor]:
    """Real views of a module's weights and buffers. Writing to them changes the module."""
    state = network.state_dict().items()
    return {name: as_real(value) for name, value in state if isinstance(value, Tensor)}


def as_arrays(state: dict[str, Tensor], prefix: str = "") -> Tensors:
    return {
        prefix + name: (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
        for name, value in state.items()
    }


def weights_of(network: nn.Module, prefix: str = "") -> Tensors:
    return as_arrays(state_of(network), prefix)


def load_state(state: dict[str, Tensor], arrays: Tensors) -> None:
    """Copy stored arrays into tensors of the same names and shapes, or change nothing."""
    shapes = ({name: tuple(a.shape) for name, a in side.items()} for side in (state, arrays))
    if odd := next(shapes).items() ^ next(shapes).items():
        raise ValueError(f"they differ in {min(odd)[0]}")
    for name, value in state.items():
        value.copy_(torch.from_numpy(arrays[name]))


def restored(make: Callable[[], Network], weights: Tensors) -> Network:
    """A network with stored weights. Check its sizes against them first: `make` allocates."""
    network = seeded(make, 0)
    load_state(state_of(network), weights)
    return network.eval()


def choose_device(name: str | None) -> torch.device:
    """The device of this name, or by default a GPU if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = "cuda", *(f"cuda:{n}" for n in range(torch.cuda.device_count()))
    if name == "cpu" or (name in gpus and torch.cuda.is_available()):
        return torch.device(name)
    raise InputError(
        f"There is no device {name!r} here. Use 'cpu', or 'cuda' where there is a GPU."
    )


def placed(model: Any, name: str | None, frames: int) -> Any:
    """A model on the device that suits so many frames. Shipped ones are shared, so it is copied."""
    if name is None and frames < _WORTH_A_GPU:
        return model
    device = choose_device(name)
    if all(weight.device == device for weight in model.network.parameters()):
        return model
    return replace(model, network=deepcopy(model.network).to(device))

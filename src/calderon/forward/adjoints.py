"""The solver as four PyTorch functions whose derivatives are again made of these four.

So they can be differentiated to any order. With K = K(γ) and the ports B, they are

    Ports:    γ → Bᵀ K⁻¹ B and K⁻¹ B         Outflow:  γ, U → K U
    Solve:    γ, F → K⁻¹ F                   Energy:   U, V → the slope of tr(Uᵀ K V) in each cell

Every tensor has the samples as its first axis, lies on the CPU and has the solver's precision.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from calderon.forward import derivatives
from calderon.forward.schur import SchurSolver


def array(tensor: Tensor) -> np.ndarray:
    """A tensor's values, for the solver."""
    try:
        return tensor.numpy(force=True)
    except RuntimeError as error:  # The tensors of PyTorch's older vmap have no memory to read.
        raise NotImplementedError(
            "The solver cannot run under vectorize=True or is_grads_batched=True. "
            "Use torch.func.jacrev, jacfwd or hessian."
        ) from error


def _total(solver: SchurSolver, *terms: tuple[Any, Tensor | None, Tensor | None]) -> Any:
    """The sum of f(a, b) over terms (f, a, b). None stands for zeros, so its term drops out."""
    return sum(f.apply(solver, a, b) for f, a, b in terms if a is not None and b is not None)


class _BySample(torch.autograd.Function):
    """`apply(owner, *tensors)`, which treats each sample on its own."""

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Any) -> None:
        context.solver, tensors = inputs[0], inputs[1:]
        kept = (*tensors, output[-1] if isinstance(output, tuple) else output)
        context.save_for_backward(*kept)
        context.save_for_forward(*kept)
        context.set_materialize_grads(False)

    @classmethod
    def vmap(
        cls, info: Any, axes: tuple[Any, ...], owner: Any, *tensors: Tensor
    ) -> tuple[Any, Any]:
        """The mapped axis becomes more samples."""
        stacks = (
            tensor.expand(info.batch_size, *tensor.shape)
            if axis is None
            else tensor.movedim(axis, 0)
            for tensor, axis in zip(tensors, axes[1:], strict=True)
        )
        found = cls.apply(owner, *(stack.flatten(0, 1) for stack in stacks))
        shape = info.batch_size, -1
        if isinstance(found, tuple):
            return tuple(part.unflatten(0, shape) for part in found), (0,) * len(found)
        return found.unflatten(0, shape), 0


class _Constant(_BySample):
    @staticmethod
    def forward(function: Callable[..., np.ndarray], *tensors: Tensor) -> Tensor:
        return torch.tensor(function(*map(array, tensors)))


def constant(function: Callable[..., np.ndarray], *tensors: Tensor) -> Tensor:
    """A NumPy function of each sample, with no derivative. It also works inside `torch.func`."""
    return _Constant.apply(function, *(tensor.detach() for tensor in tensors))


class _Analytic(_BySample):
    """A function with its derivatives: `push` is forward mode, and `pull` is reverse mode.

    Both are given the solver, the function's inputs and its last output. Then `push` gets the
    changes of the inputs, and `pull` the weights on the outputs.
    """

    push: Callable[..., Any]
    pull: Callable[..., tuple[Tensor, ...]]

    @classmethod
    def jvp(cls, context: Any, _: None, *changes: Tensor | None) -> Any:
        # PyTorch turns forward mode off here, which would hide this step from an outer jacfwd.
        with forward_ad._set_fwd_grad_enabled(True):
            point = (forward_ad.unpack_dual(kept).primal for kept in context.saved_tensors)
            return cls.push(context.solver, *point, *changes)

    @classmethod
    def backward(cls, context: Any, *weights: Tensor | None) -> Any:
        if all(weight is None for weight in weights):
            return (None,) * len(context.needs_input_grad)
        # PyTorch wants the conjugate derivative. As K(γ̄) is K(γ)'s conjugate, it is that at γ̄.
        return None, *cls.pull(context.solver, *map(torch.conj, context.saved_tensors), *weights)


class Outflow(_Analytic):
    """K U: the current that leaves each node, at the potentials U."""

    @staticmethod
    def forward(solver: SchurSolver, conductivity: Tensor, u: Tensor) -> Tensor:
        return torch.from_numpy(derivatives.outflows(solver.network, array(conductivity), array(u)))

    @staticmethod
    def push(solver: SchurSolver, at: Tensor, u: Tensor, _: Tensor, change: Any, du: Any) -> Any:
        return _total(solver, (Outflow, change, u), (Outflow, at, du))

    @staticmethod
    def pull(solver: SchurSolver, at: Tensor, u: Tensor, _: Tensor, weights: Tensor) -> Any:
        return Energy.apply(solver, weights, u), Outflow.apply(solver, at, weights)


class Energy(_Analytic):
    """The slope of tr(Uᵀ K V) by the conductivity of each cell."""

    @staticmethod
    def forward(solver: SchurSolver, u: Tensor, v: Tensor) -> Tensor:
        return torch.from_numpy(derivatives.energies(solver.network, array(u), array(v)))

    @staticmethod
    def push(solver: SchurSolver, u: Tensor, v: Tensor, _: Tensor, du: Any, dv: Any) -> Any:
        return _total(solver, (Energy, du, v), (Energy, u, dv))

    @staticmethod
    def pull(solver: SchurSolver, u: Tensor, v: Tensor, _: Tensor, weights: Tensor) -> Any:
        return Outflow.apply(solver, weights, v), Outflow.apply(solver, weights, u)


class Solve(_Analytic):
    """K⁻¹ F: the potentials that the currents F cause."""

    @staticmethod
    def forward(solver: SchurSolver, conductivity: Tensor, sources: Tensor) -> Tensor:
        return torch.from_numpy(solver.potentials(array(conductivity), array(sources)))

    @staticmethod
    def push(solver: SchurSolver, at: Tensor, _: Tensor, u: Tensor, change: Any, more: Any) -> Any:
        lost = 0 if change is None else Outflow.apply(solver, change, u)
        return Solve.apply(solver, at, (0 if more is None else more) - lost)

    @staticmethod
    def pull(solver: SchurSolver, at: Tensor, _: Tensor, u: Tensor, weights: Tensor) -> Any:
        adjoint = Solve.apply(solver, at, weights)
        return -Energy.apply(solver, adjoint, u), adjoint


class Ports(_Analytic):
    """The potentials are their own adjoints, so the matrices' gradient needs no second solve."""

    @staticmethod
    def forward(solver: SchurSolver, conductivity: Tensor) -> tuple[Tensor, Tensor]:
        fields = solver.fields(array(conductivity))
        return torch.from_numpy(fields.matrices), torch.from_numpy(fields.potentials)

    @staticmethod
    def push(solver: SchurSolver, at: Tensor, u: Tensor, change: Tensor) -> Any:
        sources = Outflow.apply(solver, -change, u)
        return u.mT @ sources, Solve.apply(solver, at, sources)

    @staticmethod
    def pull(solver: SchurSolver, at: Tensor, u: Tensor, on_matrices: Any, on_u: Any) -> Any:
        adjoint = _total(solver, (Solve, at, on_u))
        if on_matrices is not None:
            adjoint = u @ on_matrices if on_u is None else torch.baddbmm(adjoint, u, on_matrices)
        return (-Energy.apply(solver, adjoint, u),)

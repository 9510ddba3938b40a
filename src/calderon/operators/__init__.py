"""Neural operators that know nothing of EIT.

Names are loaded on first use, so that importing one module does not load the others.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "activations": ("Activation", "GELU", "RELU", "SINE", "TANH", "leaky_relu"),
    "bounded": (
        "Bounded",
        "BoundedLinear",
        "Declared",
        "Integral",
        "NeuralOperator",
        "Pointwise",
        "Smoothing",
    ),
    "certificate": ("Certificate",),
    "charts": ("Atlas",),
    "compositions": ("GeneralizedOperator", "ResidualOperator"),
    "diagnosis": ("Finding", "check_discretizations", "check_path"),
    "discretization": ("Discretization",),
    "domains": ("Box", "Disk", "Domain", "Torus"),
    "factorization": ("Factorization", "factorize"),
    "finite_rank": ("FiniteRank", "InvertibleOperator"),
    "flow": ("Flow", "OperatorTransform"),
    "fno": ("FNO", "FnoShape"),
    "generalized_fno": ("GeneralizedFNO", "GeneralizedShape"),
    "interpolant": ("ReluInterpolant",),
    "invertible": ("Chain", "ConvergenceError", "Invertible", "Solution"),
    "layers": ("Layer", "Linear", "Nemytskii"),
    "monotone": ("MonotoneNetwork",),
    "networks": ("GroupSortNetwork", "MatrixMap", "ReCUNetwork", "Scaling"),
    "search": ("WorstCase", "worst_case"),
    "spaces": ("Fourier", "Hats", "Polynomials", "Space"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]

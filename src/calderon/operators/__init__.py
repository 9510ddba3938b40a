"""Neural operators that know nothing of EIT.

Most are invertible on every grid, with certified bounds. The FNO and its relatives, which image
EIT data, are not. Names load on first use, so importing one module does not load the others.

References:
    "The discretization paper": Furuya, Puthawala, de Hoop and Lassas, Can neural operators always
    be continuously discretized?
    "The EIT paper": de Hoop, Kovachki, Lassas and Nelsen, Extension and neural operator
    approximation of the electrical impedance tomography inverse map, arXiv:2511.20361.
"""

import lazy_loader

_NAMES = {
    "activations": ["Activation", "GELU", "RELU", "SINE", "TANH", "leaky_relu"],
    "approximation": ["Approximation", "approximate"],
    "bounded": [
        "Bounded",
        "BoundedLinear",
        "Declared",
        "Integral",
        "NeuralOperator",
        "Pointwise",
        "Smoothing",
    ],
    "certificate": ["Certificate"],
    "charts": ["Atlas"],
    "compositions": ["GeneralizedOperator", "ResidualOperator"],
    "coupling": ["CouplingOperator"],
    "diagnosis": ["Finding", "check_discretizations", "check_path"],
    "discretization": ["Discretization"],
    "domains": ["Box", "Disk", "Domain", "Torus"],
    "factorization": ["Factorization", "factorize"],
    "finite_rank": ["BoundsWarning", "FiniteRank", "InvertibleOperator"],
    "flow": ["Flow", "OperatorTransform"],
    "fno": ["FNO", "FnoShape"],
    "generalized_fno": ["GeneralizedFNO", "GeneralizedShape"],
    "interpolant": ["ReluInterpolant"],
    "invertible": ["Chain", "ConvergenceError", "Invertible", "Solution"],
    "layers": ["Layer", "Linear", "Nemytskii"],
    "monotone": ["MonotoneNetwork"],
    "networks": ["GroupSortNetwork", "MatrixMap", "ReCUNetwork", "Scaling"],
    "search": ["WorstCase", "worst_case"],
    "smoothing": ["SmoothingOperator"],
    "spaces": ["Fourier", "Hats", "Polynomials", "Space"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_NAMES)

"""Bounds on how much an operator can stretch, shrink or turn the difference of two inputs."""

from dataclasses import dataclass

import torch

MARGIN = 1e-5
"""Relative slack on computed norms. It covers the rounding of weights to float32."""


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """For all inputs x and x' that the operator F accepts, with d = x − x':

        lower ‖d‖ ≤ ‖F(x) − F(x')‖ ≤ upper ‖d‖,    ⟨F(x) − F(x'), d⟩ ≥ monotone ‖d‖².

    F is invertible if `lower` is positive. If `monotone` is positive, so is every P_V F|_V.

    References:
        Furuya, Puthawala, de Hoop and Lassas, "Can neural operators always be continuously
        discretized?", Definitions 2 (strongly monotone) and 3 (bi-Lipschitz).

    Example:
        >>> half = Certificate.near_identity(0.5)
        >>> half.then(half)
        Certificate(lower=0.25, upper=2.25, monotone=-2.25)
    """

    lower: float
    upper: float
    monotone: float

    @classmethod
    def near_identity(cls, distance: float) -> "Certificate":
        """The certificate of Id + B, where B has Lipschitz constant `distance`."""
        return cls.strongly_monotone(1 - distance, 1 + distance)

    @classmethod
    def strongly_monotone(cls, monotone: float, upper: float) -> "Certificate":
        """By Cauchy-Schwarz, the monotonicity constant is also a lower Lipschitz constant."""
        return cls(lower=max(monotone, 0.0), upper=upper, monotone=monotone)

    @classmethod
    def of_matrices(cls, matrices: torch.Tensor) -> "Certificate":
        """The certificate of square matrices that act on orthogonal subspaces."""
        matrices = matrices.double()
        stretches = torch.linalg.svdvals(matrices)
        least, upper = float(stretches.min()), float(stretches.max())
        monotone = float(torch.linalg.eigvalsh(matrices + matrices.mT).min()) / 2
        slack = MARGIN * upper
        return cls(lower=max(least - slack, 0.0), upper=upper + slack, monotone=monotone - slack)

    def then(self, other: "Certificate") -> "Certificate":
        """The certificate of a composition, which need not be monotone."""
        upper = self.upper * other.upper
        return Certificate(lower=self.lower * other.lower, upper=upper, monotone=-upper)

    def beside_identity(self) -> "Certificate":
        """The certificate of F on a subspace together with the identity on its complement."""
        return Certificate(
            lower=min(self.lower, 1.0), upper=max(self.upper, 1.0), monotone=min(self.monotone, 1.0)
        )

    def best(self, other: "Certificate") -> "Certificate":
        """What follows from two certificates of one operator."""
        monotone = max(self.monotone, other.monotone)
        lower = max(self.lower, other.lower, monotone)
        return Certificate(lower=lower, upper=min(self.upper, other.upper), monotone=monotone)

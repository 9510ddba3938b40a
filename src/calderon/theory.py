"""The EIT paper's constructions as tools, and the D-bar method. Nothing here needs PyTorch."""

from calderon.geometry.fourier import (
    dtn_from_ntd,
    kernel_distance,
    kernel_from_ntd,
    ntd_from_dtn,
    ntd_from_kernel,
    operator_norm,
    smoothed_ntd,
    unit_ntd,
)
from calderon.inverse.dbar.equation import DbarEquation
from calderon.inverse.dbar.reconstructor import DbarReconstructor
from calderon.inverse.dbar.scattering import scattering_transform
from calderon.inverse.extension.lindenstrauss import Extension
from calderon.inverse.extension.modulus import HilbertModulus, LogModulus
from calderon.inverse.extension.reconstructor import ExtensionReconstructor
from calderon.inverse.extension.stability import ForwardStability, HolderBound
from calderon.priors.admissible import AdmissibleSet

__all__ = [
    "AdmissibleSet",
    "DbarEquation",
    "DbarReconstructor",
    "Extension",
    "ExtensionReconstructor",
    "ForwardStability",
    "HilbertModulus",
    "HolderBound",
    "LogModulus",
    "dtn_from_ntd",
    "kernel_distance",
    "kernel_from_ntd",
    "ntd_from_dtn",
    "ntd_from_kernel",
    "operator_norm",
    "scattering_transform",
    "smoothed_ntd",
    "unit_ntd",
]

"""The forward models as PyTorch functions, with derivatives of any order.

They solve on the CPU, and answer on the device and in the precision of their input.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from calderon.forward.adjoints import Ports, array, constant
from calderon.forward.body import BodyModel
from calderon.forward.disk import DiskSolver, check_conductivity, rim_sampler
from calderon.forward.electrodes import PANELS, centred, panel_potentials, panels_of
from calderon.forward.schur import SchurSolver
from calderon.geometry.fourier import frequencies, unit_ntd
from calderon.geometry.instrument import Electrodes, Protocol
from calderon.runtime.first_order import has_tangent


def _tensor(values: ArrayLike | Tensor) -> Tensor:
    return values if isinstance(values, Tensor) else torch.tensor(np.asarray(values))


def _like(values: ArrayLike | Tensor, tensor: Tensor) -> Tensor:
    return _tensor(values).to(tensor)


def _solved(
    solver: SchurSolver,
    plain: Callable[..., np.ndarray],
    differentiable: Callable[..., Tensor],
    *inputs: Tensor,
) -> Tensor:
    """Matrices of inputs (..., width). Potentials are found only if a derivative may follow."""
    first, batch = inputs[0], torch.broadcast_shapes(*(given.shape[:-1] for given in inputs))
    precision = getattr(torch, solver.dtype.name)
    precision = precision.to_complex() if first.is_complex() else precision
    flat = [
        given.expand(*batch, -1).reshape(-1, given.shape[-1]).to("cpu", precision)
        for given in inputs
    ]
    matrices = None
    if not any(given.requires_grad for given in flat):
        with suppress(RuntimeError):  # Inside torch.func, nothing can be read or asked.
            if not any(map(has_tangent, flat)):
                matrices = torch.from_numpy(plain(*map(array, flat)))
    matrices = differentiable(*flat) if matrices is None else matrices
    return matrices.reshape(batch + matrices.shape[1:]).to(first)


def _inexact(*tensors: Tensor) -> torch.dtype:
    """The first one's precision, which is complex if any of them is."""
    is_complex = any(tensor.is_complex() for tensor in tensors)
    return torch.promote_types(tensors[0].dtype, torch.cfloat if is_complex else torch.float)


def impedance(model: BodyModel, conductivity: Tensor, contact: Tensor | ArrayLike = 0.0) -> Tensor:
    """Conductivities (..., cells) and contacts (..., electrodes) → Z (..., electrodes, electrodes).

    A meter m reads m @ Z @ I under the currents I, so patterns that are tensors get gradients too.
    """
    contact = _tensor(contact)
    conductivity = conductivity.to(_inexact(conductivity, contact))
    contact = contact.to(conductivity).expand(*contact.shape[:-1], model.n_electrodes)

    def differentiable(cells: Tensor, contacts: Tensor) -> Tensor:
        # The model checks the contacts, and raises those that are too perfect to solve with.
        coefficients = constant(model.coefficients, cells, contacts)
        zeros_with_slope = (contacts - contacts.detach())[:, model.owner]
        facets = 1 / coefficients[:, model.n_cells :] + zeros_with_slope
        matrices = Ports.apply(model.schur, torch.cat([cells, 1 / facets], 1))[0]
        constant(model.checked, coefficients, matrices)
        return centred(matrices)

    return _solved(model.schur, model.impedance, differentiable, conductivity, contact)


def voltages(
    model: BodyModel, protocol: Protocol, conductivity: Tensor, contact: Tensor | ArrayLike = 0.0
) -> Tensor:
    """Conductivities (..., cells) and contacts (..., electrodes) → volts (..., values).

    Example:
        A square's resistance of 1/γ falls by 1/γ² as both of its cells conduct more:

        >>> from calderon.geometry.mesh import ElectrodeMesh
        >>> nodes, cells = [[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]]
        >>> model = BodyModel(ElectrodeMesh(nodes, cells, ([[0, 3]], [[1, 2]])))
        >>> conductivity = torch.tensor([2.0, 2.0], requires_grad=True)
        >>> voltages(model, Protocol(currents=[[1, -1]], meters=[[1, -1]]), conductivity).backward()
        >>> conductivity.grad
        tensor([-0.1250, -0.1250])
    """
    model.check_protocol(protocol)
    contact = _tensor(contact)
    dtype = _inexact(conductivity, contact)
    # Far meters read small differences of Z, which are therefore taken in double precision.
    matrices = impedance(model, conductivity.to(torch.promote_types(dtype, torch.double)), contact)
    (currents, drive), (meters, meter) = protocol.distinct_currents, protocol.distinct_meters
    table = _like(meters, matrices) @ matrices @ _like(currents.T, matrices)
    return table[..., meter.copy(), drive.copy()].to(dtype)


def ntd_of_cells(solver: DiskSolver, conductivity: Tensor) -> Tensor:
    """Conductivities (..., cells) at `solver.points()` → NtD matrices (..., 2J, 2J)."""

    def differentiable(cells: Tensor) -> Tensor:
        constant(solver.rim, cells)  # It refuses another number of cells.
        rim = (cells[:, solver.rim_cells].log() @ _like(solver.rim_shares, cells)).exp()[:, None]
        matrices = Ports.apply(solver.schur, cells / rim)[0]
        return (matrices + _like(solver.correction, cells)) / rim[..., None]

    cells = conductivity.to(_inexact(conductivity))
    return _solved(solver.schur, solver.on_cells, differentiable, cells)


def _check_images(images: np.ndarray) -> np.ndarray:
    """Refuse what is no conductivity. The result is a dummy, which `constant` needs."""
    check_conductivity(images)
    return np.zeros(len(images))


def ntd(solver: DiskSolver, images: Tensor) -> Tensor:
    """Images (..., rows, columns) over [-1, 1]² → the matrices that `solver` gives for them."""
    shape, images = tuple(images.shape[-2:]), images.to(_inexact(images))
    constant(_check_images, images.reshape(-1, *shape))

    def read(pixels: np.ndarray) -> Tensor:
        chosen = torch.from_numpy(pixels.astype(np.int64)).to(images.device)
        return images.flatten(-2).index_select(-1, chosen.ravel()).unflatten(-1, chosen.shape)

    rim = read(rim_sampler(shape).sources[:1]).log().mean(-1, keepdim=True).exp()
    pixels = read(solver.sampler(shape).sources)
    weights = 1 / (pixels + rim)
    return ntd_of_cells(solver, (pixels * weights).sum(-2) / weights.sum(-2))


def _check_apart(centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Refuse electrodes that overlap. The result is a dummy, which `constant` needs."""
    rings = (Electrodes(centres=c, widths=w) for c, w in zip(centres, widths, strict=True))
    return np.array([ring.count for ring in rings])


def ring_impedance(
    matrices: Tensor, centres: Tensor, widths: Tensor | ArrayLike, contact: Tensor | ArrayLike = 0.0
) -> Tensor:
    """Z (..., electrodes, electrodes) of a ring on the disk, whose electrodes may move and grow.

    Args:
        matrices: NtD matrices (..., 2J, 2J) of bodies whose conductivity at the rim is 1.
        centres, widths: In radians, one for each electrode; or one width for all.
        contact: As for `electrodes.ElectrodeModel`, which has the method.
    """
    angles, n_modes = centres.to("cpu", torch.double), matrices.shape[-1] // 2
    arcs, contacts = (_like(given, angles).expand_as(angles) for given in (widths, contact))
    constant(_check_apart, angles[None], arcs[None])
    middles, lengths = panels_of(angles, arcs, PANELS, torch)
    j = _like(frequencies(n_modes), angles)
    owner = _like(np.eye(len(angles)).repeat(PANELS, 0), angles)
    is_sine = (torch.arange(len(j)) >= n_modes).double()
    waves = torch.cos(torch.outer(middles, j) - torch.pi / 2 * is_sine)
    modes = waves * torch.sinc(torch.outer(lengths, j) / (2 * torch.pi)) / torch.pi**0.5
    # The constant grounds the net current, which balanced patterns never have.
    empty = panel_potentials(middles, lengths, torch) + torch.diag(owner @ contacts / lengths) + 1
    system = empty + modes @ (matrices.to(angles) - _like(unit_ntd(n_modes), angles)) @ modes.T
    return centred(torch.linalg.inv(owner.T @ torch.linalg.solve(system, owner))).to(matrices)

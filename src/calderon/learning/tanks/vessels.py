"""Random tanks with their electrodes, and what bodies in them do to the impedance matrix."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

from calderon.forward.body import BodyModel
from calderon.geometry.body import Prism
from calderon.geometry.cells import disk_outline, mesh_of
from calderon.geometry.grids import pixel_points
from calderon.geometry.instrument import Electrodes, Instrument, Protocol
from calderon.geometry.mesh import ElectrodeMesh
from calderon.inverse.cells import cell_conductivities, cell_sampler, water_shares
from calderon.inverse.learned.tank.encoder import COUNTS
from calderon.learning.setups import misplaced
from calderon.priors.fields import smooth_fields
from calderon.priors.tanks import fixtures
from calderon.runtime.chance import log_uniform

_FLAT_CELLS, _TALL_CELLS = (2000, 200), (18_000, 500)  # So many, and so many more an electrode.
_TALL_SHARE, _FIXTURE_SHARE, _UNEVEN_SHARE = 0.27, 0.13, 0.07
_FLOATING_SHARE = 0.5  # Of the bodies in a tall tank. The others reach from bottom to top.


@dataclass(frozen=True, kw_only=True, eq=False)
class Vessel:
    """A tank of radius 1, with water of conductivity 1.

    Attributes:
        nominal: The electrodes as they were meant to be.
        actual: As they are.
        contact: Each electrode's impedance.
        heights: For a tall tank, half the height of the electrodes and of the water. It is taken
            to be alike above and below the ring.
        fixed: The log conductivity of what is always in it, the reference included; or None.
        flaws: A log conductivity that stands for what its builder left uneven, and no image shows.
        roughness: Scales the errors of the tank and its instrument. Simulations have next to none,
            research tanks about 1, and home-made ones several.
    """

    nominal: Electrodes
    actual: Electrodes
    contact: np.ndarray
    heights: tuple[float, float] | None
    fixed: np.ndarray | None
    flaws: np.ndarray
    roughness: float

    def mesh(self) -> ElectrodeMesh:
        count = self.actual.count
        protocol = Protocol.pairs(count)
        if self.heights is None:
            ring = Instrument(name="flat", electrodes=self.actual, protocol=protocol)
            return mesh_of(ring, _FLAT_CELLS[0] + _FLAT_CELLS[1] * count)
        electrode, water = self.heights
        upper_half = Prism(
            section=disk_outline(self.actual),
            height=water,
            levels=np.full(count, electrode / 2),
            heights=np.full(count, electrode),
        )
        tank = Instrument.on(upper_half, name="tall", protocol=protocol)
        return mesh_of(tank, _TALL_CELLS[0] + _TALL_CELLS[1] * count)


def _any_electrodes(rng: np.random.Generator) -> Electrodes:
    """Mostly the usual numbers, and now and then crowded as an outline's are on the disk."""
    counts = 8, 16, 32, int(rng.integers(COUNTS[0], COUNTS[1] + 1))
    count = int(rng.choice(counts, p=[0.15, 0.47, 0.26, 0.12]))
    cover = rng.uniform(0.08, 0.9) if rng.random() < 0.5 else rng.uniform(0.15, 0.55)
    even = 2 * np.pi * np.arange(count) / count
    orders, strength = np.arange(2, 5), 0.25 * rng.random() * (rng.random() < _UNEVEN_SHARE)
    waves = strength * np.exp(1j * (np.outer(even, orders) + rng.uniform(0, 2 * np.pi, 3)))
    waves *= rng.random(3) / (orders - 1)
    widths = cover * 2 * np.pi / count * (1 + waves.real.sum(1))
    return Electrodes(centres=even + waves.imag @ (1 / orders), widths=widths)


def _flaws(rng: np.random.Generator, electrodes: Electrodes, pixels: int) -> np.ndarray:
    """Water whose depth varies, and electrodes that stand out of the wall or lie behind it."""
    points = pixel_points(pixels).ravel()
    depth = smooth_fields(rng, points, 1, log_uniform(rng, 0.3, 1.5))[0]
    distances = np.abs(points[:, None] - np.exp(1j * electrodes.centres))
    bumps = np.exp(-np.square(distances / np.maximum(electrodes.widths / 2, 0.05)))
    seats = bumps @ (rng.normal() + rng.normal(0, 1, electrodes.count))
    flaws = depth * log_uniform(rng, 0.003, 0.02) + seats * log_uniform(rng, 0.01, 0.1)
    return flaws.reshape(pixels, pixels).astype(np.float32)


def random_vessel(rng: np.random.Generator, pixels: int) -> Vessel:
    """One with any ring of electrodes. What is fixed in it is drawn on so many `pixels`."""
    nominal, roughness = _any_electrodes(rng), log_uniform(rng, 0.02, 4)
    water = log_uniform(rng, 0.25, 1.8)
    short = rng.random() < 0.8
    electrode = log_uniform(rng, 0.03, 0.15) if short else rng.uniform(0.2, 0.8) * water
    tall, holds = rng.random(2) < [_TALL_SHARE, _FIXTURE_SHARE]
    actual = misplaced(rng, nominal, 1.5 * roughness)
    return Vessel(
        nominal=nominal,
        actual=actual,
        contact=log_uniform(rng, 1e-3, 0.15) * rng.lognormal(0, 0.3, nominal.count),
        heights=(electrode, water) if tall else None,
        fixed=fixtures(rng, pixels) if holds else None,
        flaws=roughness * _flaws(rng, actual, pixels),
        roughness=roughness,
    )


def _half_heights(rng: np.random.Generator, objects: np.ndarray) -> np.ndarray:
    """How far the objects reach above the ring: to the top, or as far as if they were rounded."""
    if rng.random() > _FLOATING_SHARE or objects.all():
        return np.full(objects.shape, 9, np.float32)
    depths = distance_transform_edt(objects[::2, ::2] != 0) * 4 / len(objects)
    stretch = 1 if rng.random() < 0.7 else log_uniform(rng, 0.6, 3)
    heights = stretch * np.sqrt(depths * (2 * depths.max() - depths))
    return heights.repeat(2, 0).repeat(2, 1)[: objects.shape[0], : objects.shape[1]]


class VesselSolver:
    """Impedance matrices of scenes (count, 2, rows, columns) in one vessel."""

    def __init__(self, vessel: Vessel, shape: tuple[int, ...]) -> None:
        self._vessel, mesh = vessel, vessel.mesh()
        self._model, self._on_cells = BodyModel(mesh), cell_sampler(mesh, shape)
        levels = mesh.nodes[mesh.cells, -1]
        self._floors, self._thicknesses = levels.min(1), np.ptp(levels, axis=1)

    def __call__(self, scenes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        vessel, (objects, water) = self._vessel, scenes.transpose(1, 0, 2, 3)
        water = water + (vessel.flaws if vessel.fixed is None else vessel.flaws + vessel.fixed)
        shares = self._on_cells(water_shares(objects + water))
        if vessel.heights:
            tops = self._on_cells(np.array([_half_heights(rng, image) for image in objects]))
            above = ((self._floors - tops) / self._thicknesses + 1).clip(0, 1)
            shares = shares + above * (self._on_cells(water_shares(water)) - shares)
        return self._model.impedance(cell_conductivities(shares), vessel.contact, threads=1)

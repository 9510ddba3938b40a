"""Bodies solved in many vessels. They serve every protocol."""

from dataclasses import dataclass

import numpy as np

from calderon.data.lazy import mapped
from calderon.data.measurement import Frames
from calderon.forward.disk import check_conductivity, rim_conductivity
from calderon.geometry.grids import PolarGrid, in_disk, nearest_pixels, pixel_points
from calderon.geometry.ring_grid import RingGrid
from calderon.inverse.learned.tank.encoder import COUNTS
from calderon.learning.bodies import Bodies
from calderon.learning.ranks import exchange, share
from calderon.learning.tanks.vessels import Vessel, VesselSolver, random_vessel
from calderon.priors.catalogue import Draws
from calderon.priors.tanks import tank_scene
from calderon.runtime.chance import generator
from calderon.runtime.errors import InputError
from calderon.runtime.table import canonical
from calderon.runtime.threads import batches, spread
from calderon.simulation.solved import large_array

_PIXELS = 192
_LEAST_VESSELS = 40
_MOST_IN_A_VESSEL = 576  # Fewer, and setting up each protocol would cost more than training.
_BATCH = 32


def _as_scenes(images: np.ndarray) -> np.ndarray:
    """Images as objects in even water, which is that of their rim."""
    check_conductivity(images)
    inside = in_disk(images.shape[1:])
    logs = np.log(np.where(inside, images / rim_conductivity(images)[:, None, None], 1))
    objects = nearest_pixels(pixel_points(_PIXELS), images.shape[1:])(logs)
    objects[np.abs(objects) < 1e-4] = 0
    return np.stack([objects, np.zeros_like(objects)], 1)


def scenes_of(bodies: Bodies, count: int) -> Frames:
    """The log conductivities of objects and of water, shape (bodies, 2, pixels, pixels)."""
    if isinstance(bodies.source, str) and canonical(bodies.source) == "tank":
        return Draws(
            lambda rng: np.array(tank_scene(rng, _PIXELS)), count, bodies.seed, bodies.purpose
        )
    return mapped(bodies.images(count, pixels=_PIXELS)[0], _as_scenes)


@dataclass(frozen=True, kw_only=True, eq=False)
class TankBodies:
    """As many bodies in each vessel, the first of which is its reference.

    Attributes:
        impedances: Shape (vessels, bodies, L, L), padded to the greatest number of electrodes.
        objects, water: Log conductivities, shape (vessels, bodies, angles, rings), on the
            `RingGrid` of each vessel's nominal electrodes.
    """

    vessels: list[Vessel]
    impedances: np.ndarray
    objects: np.ndarray
    water: np.ndarray

    def __len__(self) -> int:
        return len(self.vessels)

    def __getitem__(self, vessels: slice) -> "TankBodies":
        return TankBodies(**{name: held[vessels] for name, held in vars(self).items()})

    @classmethod
    def of(cls, bodies: Bodies, scenes: Frames, grid: PolarGrid) -> "TankBodies":
        """Share the scenes among random vessels, and solve them."""
        total, most, shape = scenes.shape[0], COUNTS[1], scenes.shape[2:]
        each = int(np.clip(total // _LEAST_VESSELS, 16, _MOST_IN_A_VESSEL))
        count, seed, purpose = -(-total // each), bodies.seed, bodies.purpose
        vessels = [
            random_vessel(generator(seed, f"{purpose} vessels", n), _PIXELS) for n in range(count)
        ]
        impedances = large_array((count, each, most, most), np.float32, bodies.folder)
        objects, water = (
            large_array((count, each, grid.angles, grid.rings), np.float16, bodies.folder)
            for _ in range(2)
        )

        def fill(number: int) -> int:
            vessel, rng = vessels[number], generator(seed, f"{purpose} heights", number)
            solve, size = VesselSolver(vessel, shape), vessel.nominal.count
            on_grid = nearest_pixels(RingGrid.of(grid, vessel.nominal).points, shape)
            for part in batches(each, _BATCH):
                chosen = np.arange(number * each + part.start, number * each + part.stop) % total
                some = np.concatenate([scenes[index : index + 1] for index in chosen])
                some[0] *= part.start > 0  # The vessel's first body is the empty reference.
                impedances[number, part, :size, :size] = solve(some, rng)
                objects[number, part] = on_grid(some[:, 0])
                water[number, part] = on_grid(some[:, 1])
            return number + 1

        own = range(count)[share(count)]
        for done in spread(fill, own):
            bodies.progress("simulating", (done - own.start) / len(own))
        for array in impedances, objects, water:
            exchange(array)
        if not any(some.any() for some in (*objects, *water)):
            raise InputError("Every body is uniform, so there is nothing to learn. Give others.")
        return cls(vessels=vessels, impedances=impedances, objects=objects, water=water)

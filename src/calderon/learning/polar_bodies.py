"""Bodies on the polar grid, which serve every instrument and may be turned at random."""

from dataclasses import dataclass

import numpy as np

from calderon.data.lazy import mapped
from calderon.data.measurement import Frames
from calderon.forward.disk import check_conductivity, rim_conductivity
from calderon.geometry.fourier import turn
from calderon.geometry.grids import PolarGrid, nearest_pixels, pixel_axis
from calderon.inverse.linear.mesh_error import mesh_errors
from calderon.learning.bodies import Bodies
from calderon.simulation.solved import SolvedBodies

_PILOT = 256


@dataclass(frozen=True, eq=False)
class PolarBodies(SolvedBodies):
    """Bodies whose `logs` lie on `grid`, with shape (bodies, angles, rings).

    Attributes:
        directed: Whether they are drawn as they lie.
    """

    grid: PolarGrid
    directed: bool = False

    @classmethod
    def of(
        cls, bodies: Bodies, images: Frames, ntd: Frames | None, grid: PolarGrid, cells: int
    ) -> "PolarBodies":
        """Solved with so many cells along a side, unless `ntd` holds their matrices."""
        to_polar = nearest_pixels(grid.points, images.shape[1:], grid.radius)
        if ntd is not None:  # As it will be when they are imaged.
            ntd = mapped(ntd, lambda matrices: mesh_errors(matrices).cleaned)
        return cls(**vars(bodies.solved(images, ntd, to_polar, cells)), grid=grid)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`changes` and `logs` of random bodies, turned and mirrored unless `directed`."""
        angles = self.grid.angles
        chosen, steps = rng.integers(len(self.logs), size=count), rng.integers(angles, size=count)
        if self.directed:
            return self.changes[chosen], self.logs[chosen].astype(np.float32)
        mirrored = rng.random(count) < 0.5
        sources = (np.arange(angles) - steps[:, None]) * np.where(mirrored, -1, 1)[:, None]
        return (
            turn(self.changes[chosen], 2 * np.pi * steps / angles, mirrored),
            self.logs[chosen[:, None], sources % angles].astype(np.float32),
        )


def support_radius(images: Frames) -> float:
    """How far from the centre the bodies differ from their background."""
    count, rows, columns = images.shape
    radii = np.hypot(pixel_axis(rows)[:, None], pixel_axis(columns))
    reach = 0.0
    for index in range(0, count, max(1, count // _PILOT)):
        image = images[index : index + 1]
        check_conductivity(image)
        differs = np.abs(image[0] / rim_conductivity(image) - 1) > 1e-4
        reach = max(reach, radii[differs & (radii <= 1)].max(initial=0))
    return max(float(reach) + 1e-6, 0.1)

"""The clean examples that a model is trained on, held in memory."""

from dataclasses import dataclass

import numpy as np

from calderon.data.measurement import Frames
from calderon.forward.disk import check_conductivity, disk_solver, rim_conductivity
from calderon.geometry.fourier import truncate, turn, unit_ntd
from calderon.geometry.grids import PolarGrid, nearest_pixels, pixel_axis
from calderon.inverse.spectrum import MODES
from calderon.runtime.errors import InputError
from calderon.runtime.progress import Progress
from calderon.runtime.threads import batches, spread

_PILOT = 256


@dataclass(frozen=True, kw_only=True, eq=False)
class Bodies:
    """Bodies scaled to a background of 1. They serve every instrument.

    Attributes:
        changes: R(γ) - R(1), shape (bodies, 2·MODES, 2·MODES).
        logs: log γ on `grid`, shape (bodies, angles, rings).
    """

    changes: np.ndarray
    logs: np.ndarray
    grid: PolarGrid

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`changes` and `logs` of random bodies, each turned and perhaps mirrored."""
        angles = self.grid.angles
        chosen, steps = rng.integers(len(self.logs), size=count), rng.integers(angles, size=count)
        mirrored = rng.random(count) < 0.5
        sources = (np.arange(angles) - steps[:, None]) * np.where(mirrored, -1, 1)[:, None]
        return (
            turn(self.changes[chosen], 2 * np.pi * steps / angles, mirrored),
            self.logs[chosen[:, None], sources % angles].astype(np.float32),
        )


def _support_radius(images: Frames) -> float:
    """How far from the centre the bodies differ from their background."""
    count, rows, columns = images.shape
    radii = np.hypot(pixel_axis(rows)[:, None], pixel_axis(columns))
    reach = 0.0
    for index in range(0, count, max(1, count // _PILOT)):
        image = images[index : index + 1]
        check_conductivity(image)
        differs = np.abs(image[0] / rim_conductivity(image) - 1) > 1e-4
        reach = max(reach, radii[differs & (radii <= 1)].max(initial=0))
    if not reach:
        raise InputError("Every image is uniform, so there is nothing to learn. Give other images.")
    return max(float(reach) + 1e-6, 0.1)


def gather_bodies(
    images: Frames, ntd: Frames | None, *, angles: int, rings: int, cells: int, progress: Progress
) -> Bodies:
    """Put images on a polar grid, and solve for their matrices unless `ntd` holds them."""
    count, *shape = images.shape
    grid = PolarGrid(angles=angles, rings=rings, radius=_support_radius(images))
    to_polar = nearest_pixels(grid.points, tuple(shape), grid.radius)
    changes = np.empty((count, 2 * MODES, 2 * MODES), np.float32)
    logs = np.empty((count, angles, rings), np.float16)

    def fill(part: slice) -> int:
        pixels = images[part]
        check_conductivity(pixels)
        rim = rim_conductivity(pixels)[:, None, None]
        if ntd is None:
            matrices = disk_solver(cells, MODES, pixels)(pixels, threads=1)
        else:
            matrices = truncate(ntd[part], MODES)
        changes[part], logs[part] = matrices * rim - unit_ntd(MODES), np.log(to_polar(pixels) / rim)
        return part.stop

    for done in spread(fill, batches(count, 16)):
        progress("simulating" if ntd is None else "reading", done / count)
    return Bodies(changes=changes, logs=logs, grid=grid)

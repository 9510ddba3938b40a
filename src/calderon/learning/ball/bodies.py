"""The clean examples that a model of the ball is trained on, held in memory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from calderon.data.lazy import spaced
from calderon.data.measurement import Frames
from calderon.forward.ball import DEGREE, ball_solver, check_volumes, surface_conductivity
from calderon.geometry.harmonics import spiral, truncate_degree, unit_ball_ntd
from calderon.geometry.voxels import nearest_voxels
from calderon.learning.bodies import store
from calderon.learning.ranks import exchange, share
from calderon.runtime.errors import InputError
from calderon.runtime.progress import Progress
from calderon.runtime.threads import spread

DIRECTIONS = spiral(768)


@dataclass(frozen=True, kw_only=True, eq=False)
class Balls:
    """Bodies scaled to a background of 1.

    Attributes:
        changes: R(γ) - R(1), up to `DEGREE`.
        logs: log γ along `DIRECTIONS`, from the centre to the surface; (bodies, directions, rings).
    """

    changes: np.ndarray
    logs: np.ndarray

    def __len__(self) -> int:
        return len(self.logs)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Balls":
        return Balls(changes=self.changes[chosen], logs=self.logs[chosen])


def check_pairing(volumes: Frames, ntd: Frames) -> None:
    """Refuse volumes that are not the bodies of their matrices."""
    if volumes.shape[0] != ntd.shape[0]:
        raise InputError(
            f"The data has {ntd.shape[0]} matrices but {volumes.shape[0]} volumes. Give as many."
        )
    voxels, given = spaced(volumes, 4), truncate_degree(spaced(ntd, 4), 2)
    error = np.linalg.norm(ball_solver(20, 2, voxels)(voxels) - given)
    signal = np.linalg.norm(given - unit_ball_ntd(2) / surface_conductivity(voxels)[:, None, None])
    if error > signal / 3 + 2 * np.linalg.norm(given - given.mT) + 0.005 * np.linalg.norm(given):
        raise InputError(
            "The volumes are not the bodies of the NtD matrices. "
            "Give them in the same order and unit, with axes of increasing z, y and x."
        )


def gather_balls(
    volumes: Frames,
    ntd: Frames | None,
    *,
    rings: int,
    grid: int,
    progress: Progress,
    folder: Path | None = None,
) -> Balls:
    """Read volumes along rays, and solve for their matrices unless `ntd` holds them."""
    check_volumes(volumes[:1])
    count, unit = volumes.shape[0], unit_ball_ntd(DEGREE)
    rays = nearest_voxels(
        DIRECTIONS[:, None] * np.linspace(0, 1, rings)[:, None], volumes.shape[1:]
    )
    changes = store((count, *unit.shape), np.float32, folder)
    logs = store((count, *rays.shape), np.float16, folder)

    def fill(part: slice) -> int:
        voxels = volumes[part]
        if ntd is None:
            matrices = ball_solver(grid, DEGREE, voxels)(voxels, threads=1)
        else:
            check_volumes(voxels)
            matrices = truncate_degree(ntd[part], DEGREE)
        rim = surface_conductivity(voxels)[:, None, None]
        changes[part] = matrices * rim - unit
        logs[part] = np.log(voxels.reshape(len(voxels), -1)[:, rays] / rim)
        return part.stop

    own = range(count)[share(count)]
    for done in spread(fill, [slice(start, min(start + 16, own.stop)) for start in own[::16]]):
        progress("simulating" if ntd is None else "reading", (done - own.start) / len(own))
    exchange(changes)
    exchange(logs)
    if not any(body.any() for body in logs):
        raise InputError("Every volume is uniform, so there is nothing to learn. Give other ones.")
    return Balls(changes=changes, logs=logs)

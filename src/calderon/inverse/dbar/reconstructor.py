"""D-bar as a reconstructor, with the truncation radius chosen for each frame from its noise."""

import numpy as np

from calderon.data.measurement import Measurement
from calderon.geometry.grids import PIXELS
from calderon.inverse.calibration import Calibrated
from calderon.inverse.dbar.equation import DbarEquation, UnsolvableError, check_radius
from calderon.inverse.dbar.scattering import dtn_change, refutes_noise, trusted_radius
from calderon.inverse.grid import Grid
from calderon.inverse.linear.ntd_estimate import Frame, FrameReconstructor, PolarImage
from calderon.inverse.methods import Dbar

_RIVALS = 4  # Copies of a frame with fresh noise, whose spread shows the error of its transform.


def chosen_radius(frame: Frame) -> float:
    """Where more of the same noise, or the loss of the last mode, would alter the transform."""
    change = dtn_change(frame.ntd)
    noise = dtn_change(frame.rivals(np.random.default_rng(0), _RIVALS)) - change
    last = [len(change) // 2 - 1, -1]
    # An estimate of the noise may be far too high, so it shrinks while the data refutes it.
    for share in 10.0 ** -np.arange(5):
        rivals = change + share * noise
        rivals[0, last] = rivals[0, :, last] = 0  # The first rival lacks the last mode.
        radius = trusted_radius(change, rivals)
        if frame.noise_is_measured or not refutes_noise(change, rivals[1:], radius):
            break
    return radius


class DbarReconstructor(FrameReconstructor):
    """Images NtD matrices or a ring's voltages by the regularized D-bar method.

    Args:
        data: What will be imaged.
        radius: Where to cut off the scattering transform; by default where noise takes over.
        pixels: Along a side of the images.
        check: Whether to simulate each image's data and report its misfit.
    """

    name = "dbar"

    def __init__(
        self,
        data: Measurement | Calibrated,
        *,
        radius: float | None = None,
        pixels: int = PIXELS,
        check: bool = True,
    ) -> None:
        self._radius = None if radius is None else check_radius(radius)
        super().__init__(data, pixels=pixels, check=check)
        if radius is None:
            radii = sorted(map(chosen_radius, self.probes))
            span = " to ".join(dict.fromkeys(f"{end:.1f}" for end in (radii[0], radii[-1])))
            self.notes = (
                f"The scattering transform is cut off where noise takes over, at about {span}.",
            )

    def picture(self, frame: Frame) -> PolarImage:
        ntd, radius = frame.ntd, self._radius or chosen_radius(frame)
        while True:
            try:
                return DbarEquation.from_ntd(ntd, radius).solve()
            except UnsolvableError:
                if self._radius or radius < 1.2:
                    raise
                radius *= 0.9


def prepare(method: Dbar, calibrated: Calibrated, grid: Grid) -> DbarReconstructor:
    return DbarReconstructor(
        calibrated, radius=method.radius, pixels=grid.pixels, check=method.check
    )

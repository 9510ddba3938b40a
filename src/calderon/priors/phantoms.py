"""Fixed test bodies."""

import numpy as np

from calderon.geometry.grids import PIXELS, pixel_points


def heart_and_lungs(pixels: int = PIXELS, *, heart: float = 6.3, lungs: float = 0.4) -> np.ndarray:
    """Samuli Siltanen's phantom, as the EIT paper draws it: the heart is at (-0.1, 0.4)."""
    tilt = np.exp(1j * np.pi / 7)
    ellipses = (  # Centre, direction of the first axis, half-axes, conductivity.
        (0.5 / tilt, 1 / tilt, 0.5 / 3**0.5, 0.5, lungs),
        (-0.6 * tilt, tilt, 0.4 / 3**0.5, 0.4, lungs),
        (-0.1 + 0.4j, 1, 0.2 / 0.8**0.5, 0.2, heart),
    )
    image = np.ones((pixels, pixels), np.float32)
    for centre, direction, first, second, value in ellipses:
        local = (pixel_points(pixels) - centre) / direction
        image[np.hypot(local.real / first, local.imag / second) < 1] = value
    return image

"""GREIT's figures of merit (Adler et al., 2009), for the image of one small target."""

import numpy as np

from calderon.geometry.grids import in_disk, pixel_points


def figures_of_merit(change: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """From square images of the unit disk: a reconstructed change, and the true one.

    All but the first are judged on the pixels that reach a quarter of the image's peak.

    Returns:
        `amplitude`, the image's sum over the truth's; `position_error`, how much nearer to the
        centre the image lies, in radii; `resolution`, its radius in radii; `deformation`, its share
        outside the circle of its own area; and `ringing`, what has the wrong sign outside that
        circle over what lies inside it. NaN but for the first if the image shows nothing.

    Example:
        >>> target = np.abs(pixel_points(129) - 0.5) < 0.2
        >>> [round(figure, 2) for figure in figures_of_merit(target / 2, target * 1.0).values()]
        [0.5, 0.0, 0.2, 0.0, 0.0]
    """
    inside = in_disk(truth.shape)
    points, truth = pixel_points(len(truth))[inside], truth[inside]
    image = change[inside] * np.sign(truth.sum())
    figures = [np.nan] * 4
    if image.max() > 0:
        seen = image >= image.max() / 4
        centre, radius = points[seen].mean(), np.sqrt(seen.mean())
        circle = np.abs(points - centre) <= radius
        figures = [
            np.abs(points @ truth / truth.sum()) - np.abs(centre),
            radius,
            1 - circle[seen].mean(),
            np.abs(image[~circle].clip(max=0).sum() / (image[circle].sum() or np.nan)),
        ]
    names = "amplitude", "position_error", "resolution", "deformation", "ringing"
    return dict(zip(names, map(float, [image.sum() / np.abs(truth.sum()), *figures]), strict=True))

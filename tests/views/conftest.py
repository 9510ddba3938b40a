import numpy as np
import pytest

from calderon.data.image import Image
from calderon.data.instruments import load_instrument
from calderon.geometry.canvas import Canvas


def _ellipse(pixels):
    x, y = np.linspace(-2, 2, pixels), np.linspace(-1.2, 1.2, int(0.6 * pixels))
    angles = np.linspace(0, 2 * np.pi, 129)
    points = np.c_[2 * np.cos(angles), 1.2 * np.sin(angles)]
    outline = np.stack([points[:-1], points[1:]], 1)
    return Canvas(
        axes=(x, y),
        inside=np.hypot(x / 2, y[:, None] / 1.2) <= 1,
        outline=np.random.default_rng(0).permutation(outline),
        electrodes=tuple(outline[start : start + 3] for start in range(0, 128, 8)),
        unit="cm",
    )


def _cylinder(pixels):
    x, z = np.linspace(-1, 1, pixels), np.linspace(-0.8, 0.8, int(0.8 * pixels))
    angles = np.arange(8)[:, None] * np.pi / 4 + [-0.1, 0.1, 0.1, -0.1]
    patches = (
        np.c_[np.cos(corners), np.sin(corners), height + np.array([-0.1, -0.1, 0.1, 0.1])]
        for height in (-0.4, 0.4)
        for corners in angles
    )
    return Canvas(
        axes=(x, x, z),
        inside=np.broadcast_to(np.hypot(x, x[:, None]) <= 1, (len(z), pixels, pixels)),
        electrodes=tuple(patch[[[0, 1, 2], [0, 2, 3]]] for patch in patches),
    )


@pytest.fixture(scope="session")
def made_up():
    """Images with a conductor at (0.4, 0.3, -0.2), which grows, and an insulator opposite it."""

    def make(body="disk", frames=1, pixels=48, *, sure=True, draws=0, phase=False, **fields):
        canvas = {"ellipse": _ellipse, "cylinder": _cylinder}.get(body, lambda _: None)(pixels)
        axes = (
            canvas.axes if canvas else [np.linspace(-1, 1, pixels)] * (3 if body == "ball" else 2)
        )
        points = np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1], -1)
        centre = np.array([0.4, 0.3, -0.2])[: len(axes)]
        strength = np.linspace(1, 0, frames, endpoint=False)[::-1].reshape(-1, *[1] * len(axes))

        def objects(conductor, insulator):
            one, other = (np.linalg.norm(points - s * centre, axis=-1) for s in (1, -1))
            logs = 1.5 * strength * (one < conductor) - 1.0 * (other < insulator)
            return (2 * np.exp(logs)).astype(np.float32)

        conductivity = objects(0.25, 0.25)
        if sure:
            fields |= {"lower": 0.97 * objects(0.15, 0.35), "upper": 1.03 * objects(0.35, 0.15)}
        if draws:
            radii = np.random.default_rng(0).uniform(0.15, 0.35, (draws, 2))
            fields["samples"] = np.stack([objects(*pair) for pair in radii], 1)
        if phase:
            fields["susceptivity"] = 0.1 * (conductivity - 2)
        if body == "tank":
            fields["instrument"] = load_instrument("kit4")
        defaults = {"misfit": np.ones(frames), "model": np.full(frames, "made-up")}
        return Image(
            conductivity=conductivity,
            labels=((conductivity < 2) + 2 * (conductivity > 2)).astype(np.uint8),
            baseline=np.full(frames, 2.0),
            noise=np.full(frames, 0.01),
            canvas=canvas,
            **defaults | fields,
        )

    return make

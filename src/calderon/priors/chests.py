"""Random solid chests, from a flat adult's to a deep-keeled animal's.

The ranges are set by judgement, and widely: no traced outline was fitted. Organs are placed in the
chest's box, whose sides are at ±1, with the front at the top.
"""

from dataclasses import dataclass

import numpy as np

from calderon.geometry import polygon
from calderon.geometry.section import disk_mesh, from_disk, pixel_centres, skin_of
from calderon.priors.fields import smooth_fields
from calderon.runtime.chance import log_uniform

_TURNED, _FLAT, _EMPTY = 0.1, 0.07, 0.05
"""The shares of chests whose belt starts off the front, that are a slab, or have no organs."""


def within(margin: np.ndarray, softness: float | np.ndarray = 0.02) -> np.ndarray:
    """1 where `margin` is well above zero and 0 where it is well below, with a soft edge."""
    return 0.5 + 0.5 * np.tanh(margin / (2 * softness))


@dataclass(frozen=True, kw_only=True, eq=False)
class Oval:
    """A superellipse that narrows towards the front by `keel`, with random dents."""

    centre: complex = 0
    half: complex = 1 + 1j
    power: float
    keel: float
    dents: np.ndarray

    def _radius(self, angles: np.ndarray) -> np.ndarray:
        sides = np.abs(np.cos(angles)) ** self.power + np.abs(np.sin(angles)) ** self.power
        dents = np.polynomial.polynomial.polyval(np.exp(1j * angles), self.dents).real
        return sides ** (-1 / self.power) * np.exp(dents)

    def _narrowing(self, y: np.ndarray) -> np.ndarray:
        return (1 - self.keel * y.clip(-1.2, 1.2)) / np.hypot(1, self.keel)

    def outline(self) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, 240, endpoint=False)
        rim = self._radius(angles) * np.exp(1j * angles)
        x, y = rim.real * self._narrowing(rim.imag), rim.imag
        return self.centre + self.half.real * x + 1j * self.half.imag * y

    def margin(self, points: np.ndarray) -> np.ndarray:
        """About how far points lie inside it; negative outside."""
        y = (points - self.centre).imag / self.half.imag
        unit = (points - self.centre).real / self.half.real / self._narrowing(y) + 1j * y
        return (self._radius(np.angle(unit)) - np.abs(unit)) * abs(self.half) / 2**0.5


def _dents(rng: np.random.Generator, size: float) -> np.ndarray:
    """Coefficients of an oval's log radius, mostly alike on the left and the right."""
    orders = np.arange(8)
    even, odd = rng.normal(0, size, (2, 8)) * (orders > 1) / orders.clip(2)
    return (even + 0.5j * odd) * (-1j) ** orders


@dataclass(frozen=True, kw_only=True, eq=False)
class Chest:
    """One body at the end of a breath out. Lengths are such that its skin is 2π round.

    Attributes:
        skin: As `section.skin_of` gives it.
        height, belt: From the belt's middle to the body's end, and to the belt's own edge.
        box: Where each pixel of the disk lies in the anatomy's own box, shape (SIDE²,).
        lungs, heart: The share of each pixel that they fill in the belt's plane.
        aerated: How much of each pixel's lung holds air.
        reach: How far the lungs go below and above the belt.
        tissues: Conductivity in S/m of each triangle: in the thorax, and beyond it.
    """

    skin: np.ndarray
    height: float
    belt: float
    box: np.ndarray
    lungs: np.ndarray
    heart: np.ndarray
    aerated: np.ndarray
    reach: np.ndarray
    tissues: np.ndarray

    def thorax(self, levels: np.ndarray) -> np.ndarray:
        """The share of each layer between `levels` that the lungs reach, above or below."""
        return ((self.reach[:, None] - levels[:-1]) / np.diff(levels)).clip(0, 1).mean(0)

    def conductivity(self, levels: np.ndarray) -> np.ndarray:
        """Shape (layers, triangles)."""
        share = self.thorax(levels)[:, None]
        return share * self.tissues[0] + (1 - share) * self.tissues[1]


def _outline(rng: np.random.Generator) -> tuple[np.ndarray, float, float]:
    """An outline that fills the box; the body's depth over its width; and its keel."""
    aspect = log_uniform(rng, 0.54, 1.55)
    keel = rng.uniform(-0.14, 0.16) + rng.uniform(0, 0.6) * max(aspect - 0.8, 0)
    # Shoulders and hollow flanks make an animal's deep chest less regular than a human's.
    dents = _dents(rng, rng.uniform(0.005, 0.06 + 0.06 * (aspect > 0.8)))
    outline = Oval(power=rng.uniform(1.85, 3), keel=keel, dents=dents).outline()
    # The spine is a groove in some backs and a ridge in others.
    outline *= 1 + rng.normal(0, 0.03) * np.exp(-((outline.real / 0.25) ** 2)) * (outline.imag < 0)
    outline -= polygon.middle(outline)
    return outline.real / outline.real.max() + 1j * outline.imag / outline.imag.max(), aspect, keel


def _organs(
    rng: np.random.Generator, box: np.ndarray, depth: np.ndarray, aspect: float, keel: float
) -> tuple[np.ndarray, ...]:
    """The share of lung, heart, spine and ribs at points `depth` of the way to the skin."""
    uniform = rng.uniform
    # A wall that is thick, or an infant's that is thin, is so all round.
    lean = rng.normal(0, 0.06)
    back = uniform(0.45, 0.88) - uniform(0, 0.25) * max(aspect - 0.75, 0) + lean
    front, side = uniform(0.62, 0.92) + lean, uniform(0.6, 0.92) + lean
    cavity = Oval(
        centre=complex(rng.normal(0, 0.025), (front - back) / 2),
        half=complex(side, (front + back) / 2),
        power=uniform(1.9, 2.9),
        keel=np.clip(keel + rng.normal(0.03, 0.12), -0.3, 0.6),
        dents=_dents(rng, uniform(0.02, 0.1)),
    )
    margin = np.minimum(cavity.margin(box), 0.96 - depth)
    inside = within(margin)
    ribs = within(margin + uniform(0.04, 0.1)) - inside
    # Lying on one side, or a lung that has shrunk, shifts the heart and the vessels.
    size, shift = uniform(0.2, 0.52), rng.normal(0, rng.choice([0.01, 0.15], p=[0.8, 0.2]))
    across, behind = uniform(-0.06, 0.25) + shift, size * uniform(0.6, 1.4) / aspect**0.3
    heart = Oval(
        centre=complex(across, front - behind),
        half=complex(size * aspect**0.3, size * uniform(0.8, 1.25) / aspect**0.3),
        power=2,
        keel=rng.normal(0, 0.1),
        dents=_dents(rng, 0.15),
    )
    radius, forward = uniform(0.1, 0.22), box.imag + back - uniform(-0.05, 0.22)
    vertebra = radius - np.hypot(box.real, forward * aspect * uniform(0.6, 1))
    # Vessels and airways part the lungs: widely high in the chest, and hardly at all low in a pig.
    along = (box.imag + back) / (front + back)
    gap = max(uniform(-0.08, 0.24), 0) * np.interp(along, [0, 0.5, 1], uniform(0.3, 1.5, 3))
    apart = np.abs(box.real - shift - (heart.centre.real - shift) * along * uniform(0, 1))
    apart += 0.05 * (gap == 0) - gap
    # In some, the lungs end well short of the sternum, and sooner on one side.
    tip = front - max(uniform(-0.6, 0.5), 0) + uniform(-0.25, 0.1) * box.real
    hearts, spine = inside * within(heart.margin(box)), within(vertebra)
    lungs = inside * within(np.minimum(apart, tip - box.imag)) * (1 - hearts) * (1 - spine)
    return lungs, hearts, spine, ribs


def random_chest(rng: np.random.Generator) -> Chest:
    uniform = rng.uniform
    outline, aspect, keel = _outline(rng)
    turn = np.exp(1j * rng.normal(0, rng.choice([0.03, 0.15], p=[0.75, 0.25])))
    if rng.random() < _TURNED:
        turn *= -1 if rng.random() < 0.5 else np.exp(2j * np.pi * rng.random())
    turned = turn * (outline.real + 1j * aspect * outline.imag)
    skin, (nodes, triangles) = skin_of(turned), disk_mesh()
    in_disk = np.r_[nodes[triangles].mean(1), pixel_centres().ravel()]
    scale = polygon.stations(turned)[-1] / (2 * np.pi)
    upright = (from_disk(skin, in_disk) * scale + polygon.middle(turned)) / turn
    box, depth = upright.real + 1j * upright.imag / aspect, np.abs(in_disk)
    lungs, heart, spine, ribs = _organs(rng, box, depth, aspect, keel)

    ripples = smooth_fields(rng, box, 4, 0.35)
    wet = box.imag + 0.2 * ripples[0] + rng.normal(0, 0.3) * box.real
    aerated = within(wet - uniform(-2, 0.3), 0.08)
    muscle = uniform(0.2, 0.45) * np.exp(uniform(0, 0.25) * ripples[1])
    fat = within(depth - 1 + max(uniform(-0.04, 0.2), 0) * np.exp(0.3 * ripples[2]) - 0.01, 0.01)
    wall = muscle + fat * (log_uniform(rng, 0.035, 0.3) - muscle)
    wall *= 1 - ribs * max(uniform(-0.5, 0.7), 0)
    wall += spine * (log_uniform(rng, 0.015, 0.15) - wall)
    air = log_uniform(rng, 0.045, 0.22) * np.exp(uniform(0, 0.3) * ripples[3])
    thorax = wall + heart * (uniform(0.3, 0.75) - wall) + lungs * aerated * (air - wall)
    tissues = np.array([thorax, wall])[:, : len(triangles)]
    if rng.random() < _EMPTY:
        tissues = np.full_like(tissues, 0.3)
    flat, pixels = rng.random() < _FLAT, slice(len(triangles), None)
    return Chest(
        skin=skin,
        height=log_uniform(rng, 0.05, 0.7) if flat else uniform(0.7, 2),
        belt=log_uniform(rng, 0.025, 0.16),
        box=box[pixels],
        lungs=lungs[pixels],
        heart=heart[pixels],
        aerated=aerated[pixels],
        reach=np.array([uniform(0.2, 1.3), uniform(0.55, 1.5)]),
        tissues=tissues,
    )

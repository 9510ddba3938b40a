"""Solids and a sheet as they really are, and their frames from a finer mesh than any model's.

Electrodes are 1.5% of the radius off their stated places, contacts are unequal and unknown, gains
are 1% off, and noise is 0.1%. Bodies are functions of points, which share no code with the priors.
"""

from dataclasses import dataclass, replace

import numpy as np
import skfem
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay
from skfem.helpers import dot, grad

from calderon.forward.body import BodyModel
from calderon.geometry.body import Meshed, Outline
from calderon.geometry.builtin import body_instrument
from calderon.geometry.cells import mesh_of
from calderon.geometry.mesh import ElectrodeMesh
from calderon.geometry.named_outlines import named_outline
from calderon.geometry.repair import sound_mesh
from calderon.geometry.sheet import rows_and_columns, sheet

SLIP, GAINS, NOISE = 0.015, 0.01, 0.001


def _misplaced(rng, mesh, radius):
    """Moving nodes keeps the layers regular, where a new mesh would have one for each electrode."""
    around, up = rng.normal(0, SLIP * radius, (2, len(mesh.electrodes)))
    nodes = mesh.nodes.copy()
    for facets, along, rise in zip(mesh.electrodes, around, up, strict=True):
        x, y, _ = centre = mesh.nodes[facets].mean((0, 1))
        near = np.exp(-((np.linalg.norm(mesh.nodes - centre, axis=1) / radius / 0.2) ** 4))
        nodes += np.outer(near, [-y * along / np.hypot(x, y), x * along / np.hypot(x, y), rise])
    return replace(mesh, nodes=nodes)


def misplaced_prism(rng, instrument, cells=130_000):
    return _misplaced(rng, mesh_of(instrument, cells, even=True), instrument.body.radius)


def foreign_cylinder(rng, _):
    """`cylinder2x16` on 100,000 tetrahedra that none of our meshers had a part in."""
    counts = {1.0: 128, 0.955: 128} | {r: round(84 * r) for r in np.linspace(0.9, 0.05, 13)}
    rings = [r * np.exp(2j * np.pi * (np.arange(n) + 0.5) / n) for r, n in counts.items()]
    points = 0.1 * np.concatenate(rings).view(float).reshape(-1, 2)
    disk = skfem.MeshTri(points.T.copy(), Delaunay(points).simplices.T.copy())
    edges = np.interp(range(29), [0, 6, 8, 20, 22, 28], [0, 42.5, 57.5, 142.5, 157.5, 200]) / 1000
    theirs = (disk * skfem.MeshLine(edges)).to_meshtet()
    facets = theirs.facets.T[theirs.boundary_facets()]
    x, y, z = theirs.p[:, facets].mean(2)
    electrodes = [
        facets[(abs(np.angle((x + 1j * y) / place)) < 3 * np.pi / 128) & (abs(z - level) < 0.0075)]
        for level in (0.05, 0.15)
        for place in 1j * np.exp(-2j * np.pi * np.arange(16) / 16)
    ]
    return _misplaced(rng, ElectrodeMesh(theirs.p.T, theirs.t.T, tuple(electrodes)), 0.1)


def head_mesh(refinements, rng=None):
    """An ellipsoid of 16 × 20 × 15 cm, with 32 electrodes 2 cm wide on its upper three quarters."""
    ball, halves, each = skfem.MeshTet.init_ball(refinements), [0.08, 0.1, 0.075], np.arange(32)
    z = 1 - 1.5 * (each + 0.5) / 32
    around = np.sqrt(1 - z**2) * np.exp(1j * np.pi * (3 - 5**0.5) * each)
    places = np.c_[around.real, around.imag, z] + (rng.normal(0, SLIP, (32, 3)) if rng else 0)
    places *= halves / np.linalg.norm(places, axis=1, keepdims=True)
    return sound_mesh(ball.p.T * halves, ball.t.T, centres=places, widths=np.full(32, 0.02))[0]


def head():
    return body_instrument("head", Meshed(mesh=head_mesh(4), unit="m"))


def misplaced_sheet(rng, instrument):
    points, none = named_outline("rectangle", 0.2, 0.2), np.zeros(0)
    centres = rows_and_columns(points, 4, 4) + rng.normal(0, SLIP * 0.1, (16, 2)) @ [1, 1j]
    rim = Outline(points=points, centres=none, widths=none, unit="m")
    body = sheet(rim, centres, np.full(16, 0.008), np.ones(16, bool))
    return mesh_of(replace(instrument, body=body), 14_000)


def _on_cells(mesh, body):
    """The geometric mean over the centre of each cell and points towards its corners."""
    corners = mesh.nodes[mesh.cells]
    return np.exp(body((corners + 2 * mesh.centres[:, None]) / 3).mean(1))


def by_calderon(mesh, contacts, bodies):
    model = BodyModel(mesh)
    return np.concatenate([model.impedance(_on_cells(mesh, b)[None], contacts) for b in bodies])


def by_skfem(mesh, contacts, bodies):
    """The last electrode is the ground."""
    kind = skfem.MeshTri if mesh.dimension == 2 else skfem.MeshTet
    theirs = kind(*map(np.ascontiguousarray, (mesh.nodes.T, mesh.cells.T)))
    basis, masses = skfem.Basis(theirs, theirs.elem(), intorder=1), []
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    for facets, contact in zip(mesh.electrodes, contacts, strict=True):
        own = np.flatnonzero(np.isin(theirs.facets, facets).all(0))
        patch = skfem.FacetBasis(theirs, basis.elem, facets=own)
        masses.append(skfem.BilinearForm(lambda u, v, _: u * v).assemble(patch) / contact)
    loads, matrices = np.array([mass @ np.ones(basis.N) for mass in masses])[:-1], []
    for body in bodies:
        form = skfem.BilinearForm(lambda u, v, w: w["gamma"] * dot(grad(u), grad(v)))
        stiffness = form.assemble(basis, gamma=_on_cells(mesh, body)[:, None]) + sum(masses)
        system = sparse.block_array([[stiffness, -loads.T], [-loads, np.diag(loads.sum(1))]])
        sources = np.eye(system.shape[0], len(loads), -basis.N)
        factors = splu(system.tocsc(), "MMD_AT_PLUS_A", **options)
        matrices.append(np.pad(factors.solve(sources)[basis.N :], (0, 1)))
    return np.array(matrices)


def measured(rng, instrument, mesh, bodies, solver=by_calderon):
    """The reference, which is a mean of a hundred frames, and a frame of each body."""
    protocol, count = instrument.protocol, instrument.electrodes.count
    contacts = 0.02 * instrument.size * rng.lognormal(0, 0.5, count)
    volts = protocol.voltages(solver(mesh, contacts, [lambda p: 0 * p[..., 0], *bodies]))
    for patterns, which in protocol.distinct_meters, protocol.distinct_currents:
        volts *= rng.lognormal(0, GAINS, len(patterns))[which]
    noise = NOISE * np.sqrt(np.square(volts[0]).mean()) * rng.standard_normal(volts.shape)
    return volts[0] + noise[0] / 10, volts[1:] + noise[1:]


@dataclass(frozen=True)
class Space:
    """The upright cylinder, or the ellipsoid, that a solid's objects lie in."""

    middle: np.ndarray
    halves: np.ndarray
    upright: bool

    def place(self, rng, size):
        """In units of the least half axis, from the middle."""
        while True:
            point = rng.uniform(-1, 1, 3)
            if np.linalg.norm(point[: 2 if self.upright else 3]) < 1:
                return point * (self.halves / self.halves.min() * 0.95 - size)

    def body(self, parts):
        def logs(points):
            scaled, out = (points - self.middle) / self.halves.min(), np.zeros(points.shape[:-1])
            for part in parts:
                out = np.where((own := part(scaled)) != 0, own, out)
            return out

        return logs


def _contrast(rng):
    """Plastic, metal, or agar either way."""
    return rng.choice([-4.6, 4.6, -1.2, 1.2], p=[0.35, 0.25, 0.2, 0.2])


def _object(rng, kind, centre, size):
    contrast, turn = _contrast(rng), np.exp(2j * np.pi * rng.random())

    def part(points):
        offsets = points - centre
        flat, z = (offsets[..., :2] @ [1, 1j]) * turn, np.abs(offsets[..., 2])
        inside = {
            "ball": lambda: np.hypot(np.abs(flat), z) < size,
            "rod": lambda: np.abs(flat) < 0.7 * size,
            "box": lambda: np.max([abs(flat.real), abs(flat.imag), z], 0) < 0.8 * size,
            "ring": lambda: np.hypot(np.abs(flat) - 0.7 * size, z) < 0.3 * size,
            "cross": lambda: (
                (np.hypot(np.minimum(abs(flat.real), abs(flat.imag)), z) < 0.25 * size)
                & (abs(flat) < size)
            ),
            "coil": lambda: (
                np.hypot(abs(flat) - 0.7 * size, offsets[..., 2] - 0.22 * size * np.angle(flat))
                < 0.3 * size
            ),
            "cone": lambda: (np.abs(flat) < (size - offsets[..., 2]) / 2) & (z < size),
            "plate": lambda: (np.hypot(flat.real, z) < size) & (abs(flat.imag) < 0.15 * size),
        }
        return contrast * inside[kind]()

    return part


def scattered(rng, space, kinds, count, sizes=(0.2, 0.35)):
    """So many objects that do not overlap, even as seen from above if one is a rod."""
    parts, placed = [], []
    while len(parts) < count:
        kind, size = rng.choice(kinds), rng.uniform(*sizes)
        centre = space.place(rng, size)
        if all(
            np.linalg.norm((centre - other)[: 2 if "rod" in (kind, its) else 3]) > size + reach
            for other, reach, its in placed
        ):
            placed.append((centre, size, kind))
            parts.append(_object(rng, kind, centre, size))
    return space.body(parts)


def usual(rng, space, number):
    return scattered(rng, space, ["ball", "rod", "box"], 1 + number % 3)


def _waves(rng, space):
    numbers, phases = rng.normal(0, 1.5, (3, 12)), rng.uniform(0, 2 * np.pi, 12)
    return space.body([lambda points: 0.15 * np.cos(points @ numbers + phases).sum(-1)])


UNSEEN = {
    "a ring": lambda rng, space: scattered(rng, space, ["ring"], 1, (0.5, 0.7)),
    "a coil or a cross": lambda rng, space: scattered(rng, space, ["coil", "cross"], 1, (0.5, 0.7)),
    "cones and plates": lambda rng, space: scattered(
        rng, space, ["cone", "plate"], 2, (0.35, 0.45)
    ),
    "eight small balls": lambda rng, space: scattered(rng, space, ["ball"], 8, (0.14, 0.2)),
    "smooth waves": _waves,
}
"""Training has none of these, but washers and smooth fields are like the first and the last."""


def touched(rng, number):
    """One to three presses with a cosine's profile, at least 5 cm apart; and their centres."""
    while True:
        centres = rng.uniform(-0.08, 0.08, (1 + number % 3, 2))
        if (np.linalg.norm(centres[:, None] - centres, axis=2) + np.eye(len(centres))).min() > 0.05:
            break
    radii, heights = rng.uniform(0.015, 0.028, len(centres)), rng.uniform(0.6, 1.4, len(centres))

    def logs(points):
        distances = np.linalg.norm(points[..., None, :] - centres, axis=-1) / radii
        return np.cos(np.pi / 2 * distances.clip(max=1)).round(9) @ heights

    return logs, centres

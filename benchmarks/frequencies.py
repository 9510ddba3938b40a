"""Objects that only differ between two frequencies, with no reference; data from scikit-fem.

    python benchmarks/frequencies.py [--bodies 12] [--seed 0] [--method tv]

The tank is taken as round, but its outline is 3% off. Its electrodes are misplaced by up to 5% of
their spacing and have unknown widths, and contacts that fall with the frequency. The water's
admittivity changes too. Each channel's gain is 0.5% off, and 0.05% more between the frequencies.
Noise is 0.1% of each value. Every second tank also holds a plastic rod, which must not show.
"""

import argparse

import numpy as np
import skfem
from measure import report
from scipy import sparse
from scipy.sparse.linalg import splu
from skfem.helpers import dot, grad

import calderon

FREQUENCIES, PIXELS = (1e3, 1e5), 96
AXIS = np.linspace(-1, 1, PIXELS)
POINTS = AXIS + 1j * AXIS[:, None]
INSIDE = np.abs(POINTS) <= 1


def misshapen(rng, refinements):
    """A mesh whose radius is off by 3% at most, in waves of order 2 to 4."""
    disk = skfem.MeshTri.init_circle(refinements)
    points = disk.p[0] + 1j * disk.p[1]
    waves = (points[:, None] ** [2, 3, 4] @ (rng.normal(size=(3, 2)) @ [1, 1j] / [1, 2, 3])).real
    points *= 1 + 0.03 * waves / np.abs(waves).max()
    return skfem.MeshTri(np.array([points.real, points.imag]), disk.t)


def impedance(basis, masses, admittivity):
    stiffness = skfem.BilinearForm(
        lambda u, v, _: admittivity * dot(grad(u), grad(v)), dtype=complex
    )
    loads = np.array([mass @ np.ones(basis.N) for mass in masses])[:-1]
    system = sparse.block_array(
        [[stiffness.assemble(basis) + sum(masses), -loads.T], [-loads, np.diag(loads.sum(1))]]
    )
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    factors = splu(system.tocsc(), "MMD_AT_PLUS_A", **options)
    return np.pad(factors.solve(np.eye(system.shape[0], len(loads), -basis.N))[basis.N :], (0, 1))


def case(rng, count, *, rod, refinements=6):
    """Voltages (1, 2, values); the object's centre; and the log of how much more it changes."""
    basis = skfem.Basis(misshapen(rng, refinements), skfem.ElementTriP1())
    turns = np.arange(count) + rng.uniform(-0.05, 0.05, count)
    half, masses = rng.uniform(0.25, 0.5) * np.pi / count, []
    for middle in 1j * np.exp(-2j * np.pi * turns / count):
        facets = basis.mesh.facets_satisfying(
            lambda x, middle=middle: np.abs(np.angle((x[0] + 1j * x[1]) / middle)) < half, True
        )
        patch = skfem.FacetBasis(basis.mesh, basis.elem, facets=facets)
        masses.append(skfem.BilinearForm(lambda u, v, _: u * v).assemble(patch))

    radius = rng.uniform(0.15, 0.25)
    centre = np.sqrt(rng.random()) * (0.85 - radius) * np.exp(2j * np.pi * rng.random())
    change = rng.choice([-1, 1], p=[0.25, 0.75]) * rng.uniform(0.3, 1.2)
    x, y = np.array(basis.global_coordinates()).mean(2, keepdims=True)
    fixed = np.where(rod & (np.abs(x + 1j * y + 0.6 * centre / abs(centre)) < 0.18), 0.01, 1)
    fixed = fixed * np.where(np.abs(x + 1j * y - centre) < radius, rng.choice([1, 0.5]), 1)
    water = rng.uniform(1, 1.5) * np.exp(1j * rng.uniform(0, 0.3))
    higher = np.where(np.abs(x + 1j * y - centre) < radius, np.exp(change + 0.1j), 1) * water
    contacts = 10 ** rng.uniform(-2, -1) * rng.lognormal(0, 0.3, count)

    protocol, frames = calderon.load_instrument(f"adjacent{count}").protocol, []
    channels = protocol.distinct_currents[1], protocol.distinct_meters[1]
    gains = np.prod([rng.normal(1, 0.005, count)[own] for own in channels], 0)
    for admittivity, share in (fixed + 0j, 1), (fixed * higher, 0.3 * np.exp(-0.5j)):
        layers = [mass / (share * contact) for mass, contact in zip(masses, contacts, strict=True)]
        values = gains * protocol.voltages(impedance(basis, layers, admittivity))
        values *= np.prod([rng.normal(1, 0.0005, count)[own] for own in channels], 0)
        frames.append(values * (1 + 0.001 * rng.normal(size=(len(values), 2)) @ [1, 1j]))
    return np.array([frames]), centre, change * (np.abs(POINTS - centre) < radius)


def scores(image, centre, truth):
    """How far off the strongest change is, and the coverage overall and on the object."""
    logs = np.log1p(image.change[0].clip(-0.99)) * INSIDE
    strong = logs * np.sign(truth.sum()) > np.abs(logs).max() / 2
    distance = abs(POINTS[strong].mean() - centre) if strong.any() else 2
    if image.lower is None:
        return distance, np.nan, np.nan
    lower, upper = (np.log(end[0] / image.baseline[0]) for end in (image.lower, image.upper))
    covered = (lower - 1e-6 <= truth) & (truth <= upper + 1e-6)
    return distance, covered[INSIDE].mean(), covered[truth != 0].mean()


def imaged(voltages, count, **options):
    return calderon.reconstruct(
        voltages,
        instrument=f"adjacent{count}",
        frequencies=FREQUENCIES,
        reference_frequency=FREQUENCIES[0],
        pixels=PIXELS,
        **options,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bodies", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0, help="0 is for reports: tune on others.")
    parser.add_argument("--method")
    options = parser.parse_args()
    for count in 16, 32:
        rows = []
        for number in range(options.bodies):
            rng = np.random.default_rng([options.seed, count, number])
            voltages, *truth = case(rng, count, rod=bool(number % 2))
            rows.append(scores(imaged(voltages, count, method=options.method), *truth))
        distances, coverage, on_object = np.transpose(rows)
        report(f"{count} electrodes: mean distance from the object, radii", distances.mean())
        report("  the greatest", distances.max(), at_most=0.1)
        report("  coverage of the 90% intervals", coverage.mean(), at_least=0.85)
        report("  on the object", on_object.mean(), at_least=0.85)

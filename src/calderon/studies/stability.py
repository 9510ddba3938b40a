"""Section 4.1: by what power of a change in the body its data moves, as that change vanishes."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from calderon.geometry.grids import pixel_points, pixel_radii
from calderon.inverse.extension.stability import ForwardStability, HolderBound, Norm, lp_norms
from calderon.learning.problem import InverseProblem
from calderon.priors.catalogue import Draws, named_sampler
from calderon.runtime.progress import Progress, silent
from calderon.studies.lab import PRIORS
from calderon.studies.plotting import panel_grid
from calderon.studies.tables import Row, Tables, columns, groups

POWERS, CONTRASTS = (1, 2, 4), (2, 4, 9)
BODIES, PIXELS, CELLS = 6, 512, 256
_SHARES, _RADII = np.geomspace(1e-5, 1e-4, 4), np.geomspace(0.04, 0.32, 4)
_NORMS: tuple[Norm, ...] = "kernel", "operator"


def changed(body: np.ndarray, other: np.ndarray) -> dict[str, np.ndarray]:
    """The body moved towards another: a little everywhere, and wholly within small discs."""
    pixels = len(body)
    central = np.where(pixel_radii(pixels) < 0.5, np.abs(other - body), 0)
    # Where they differ most, and of such places the one that lies deepest within them.
    centre = pixel_points(pixels).flat[gaussian_filter(central, pixels / 16).argmax()]
    discs = np.abs(pixel_points(pixels) - centre) < _RADII[:, None, None] / 2
    return {
        "fading": body + _SHARES[:, None, None] * (other - body.astype(float)),
        "shrinking": np.where(discs, other, body),
    }


def chequers(contrast: float, radii: np.ndarray, pixels: int) -> np.ndarray:
    """Quadrants of alternating conductivity, with a conductive disc of each radius where they meet.

    The potential near such a corner goes as r^λ, with λ = (4/π) arctan(contrast^(-1/2)); Kellogg
    (1974). So the data moves as r^(2λ) and ‖γ - γ′‖_p as r^(2/p): Theorem 4.1 needs q ≥ 1/λ.
    """
    points = pixel_points(pixels)
    signs = np.where(abs(points) < radii[:, None, None], 1, np.sign(points.real * points.imag))
    return np.sqrt(contrast) ** (signs * (abs(points) < 0.8))


class Case(NamedTuple):
    """Some pairs of bodies that differ ever less in one way.

    Attributes:
        unknowns: The distances between the bodies in each L^p.
        data: Those between their data in each norm.
    """

    bodies: str
    change: str
    number: int
    unknowns: dict[int, np.ndarray]
    data: dict[str, np.ndarray]


def _of_conductivities(priors: tuple[str, ...]) -> Iterator[Case]:
    def distances(first: np.ndarray, second: np.ndarray, cells: int) -> tuple[Any, Any]:
        pairs = ForwardStability(first, second, cells=cells)
        return {p: pairs.conductivities(p) for p in POWERS}, {n: pairs.data(n) for n in _NORMS}

    for prior, number in product(priors, range(BODIES)):
        body, other = Draws(named_sampler(prior), 2, number, "stability")[:]
        for change, bodies in changed(body, other).items():
            yield Case(prior, change, number, *distances(body, bodies, CELLS // 2))
    for contrast in CONTRASTS:
        bodies = chequers(contrast, _RADII / 2, PIXELS)
        found = distances(bodies[:-1], bodies[1:], CELLS)
        yield Case("chequers", f"contrast {contrast}", 0, *found)


def _of_problem(problem: InverseProblem) -> Iterator[Case]:
    for number in range(BODIES):
        body, other = problem.unknowns(range(2), number, "stability")
        for change, bodies in changed(body, other).items():
            moves = problem.data(bodies) - problem.data(body[None])
            sizes = {p: lp_norms(bodies - body, p) for p in POWERS}
            yield Case("own", change, number, sizes, {"L²": lp_norms(moves, 2)})


def run(
    prior: str | None = None, problem: InverseProblem | None = None, progress: Progress = silent
) -> Tables:
    """Each pair's distances; and for each kind, the least exponent and the greatest ratio."""
    priors = (prior,) if prior else PRIORS
    total = 2 * BODIES if problem else 2 * BODIES * len(priors) + len(CONTRASTS)
    distances: list[Row] = []
    for done, case in enumerate(_of_problem(problem) if problem else _of_conductivities(priors), 1):
        named = {"bodies": case.bodies, "change": case.change, "number": case.number}
        for (p, sizes), (norm, moves) in product(case.unknowns.items(), case.data.items()):
            distances += [
                named | {"p": p, "norm": norm, "unknown": float(size), "data": float(move)}
                for size, move in zip(sizes, moves, strict=True)
            ]
        progress("solving", done / total)
    names, exponents = ("bodies", "change", "p", "norm"), []
    for key, rows in groups(distances, *names):
        bounds = [
            HolderBound.fit(*np.array(columns(pairs, "unknown", "data")))
            for _, pairs in groups(rows, "number")
        ]
        exponent, lipschitz = columns([asdict(bound) for bound in bounds], "exponent", "lipschitz")
        found = {"least_exponent": min(exponent), "lipschitz": max(lipschitz)}
        exponents.append(dict(zip(names, key, strict=True)) | found)
    return {"distances": distances, "exponents": exponents}


def plot(tables: Tables) -> Figure:
    """For each kind of body and each p, how far the data moves in the first norm."""
    first = next(groups(tables["distances"], "norm"))[1]
    fits = dict(groups(tables["exponents"], "bodies", "change", "p", "norm"))
    kinds = dict(groups(first, "bodies"))
    figure, panels = panel_grid("Stability of the forward map", len(kinds), len(POWERS), 3.6)
    for ((kind,), rows), row in zip(kinds.items(), panels, strict=True):
        for axes, ((p, norm), same) in zip(row, groups(rows, "p", "norm"), strict=True):
            for index, ((change,), family) in enumerate(groups(same, "change")):
                for _, pairs in groups(family, "number"):
                    (line,) = axes.loglog(*columns(pairs, "unknown", "data"), f"C{index}.-", lw=0.8)
                line.set_label(f"{change}: {fits[kind, change, p, norm][0]['least_exponent']:.2f}")
            axes.set(title=kind, xlabel=f"distance in $L^{p}$", ylabel=f"of the data, {norm} norm")
            axes.legend(title="least exponent", fontsize=8)
    return figure

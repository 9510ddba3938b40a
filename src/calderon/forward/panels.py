"""The multifrontal elimination of one conductivity, real or complex, with BLAS; and its potentials.

A front's pivot rows are a panel, which becomes those rows of R in K = Rᵀ R, with reciprocals on
the diagonal. The upper half of its complement waits for the parent on one of two stacks, which
alternate with depth, so that it is built where it will be read.
"""

from typing import Any

import numba
import numpy as np

from calderon.forward.blas import LOWER, PLAIN, TRANSPOSED, at, fortran

_STRIP = 8
"""Rows that are finished without BLAS. A power of two."""

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


def workspace(fronts: np.ndarray, n_cells: int, n_ports: int, dtype: np.dtype) -> list[np.ndarray]:
    """The conductivities, factor, stacks and front of potentials. Pages not used cost nothing."""
    size, pivots, left, right = fronts[:, :4].T
    own = fronts[:, 8] % 2 == [[0], [1]]
    waiting = np.cumsum(np.where(own, (size - pivots) ** 2, -(left**2) - right**2), axis=1)
    shapes = (size * pivots).sum(), (2, waiting.max()), size.max() * n_ports
    return [np.ones(n_cells + 1, dtype), *(np.empty(shape, dtype) for shape in shapes)]


@numba.njit(inline="always")
def _subtract(row: Any, weight: Any, other: Any, count: int) -> None:
    for j in range(count):
        row[j] -= weight * other[j]


@_compiled
def factorize(
    fronts: np.ndarray,
    places: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    conductivity: np.ndarray,
    factor: np.ndarray,
    keep: bool,
    stacks: np.ndarray,
    gemm: int,
    syrk: int,
    numbers: np.ndarray,
) -> None:
    """Run a `Plan`, leaving -Bᵀ K⁻¹ B at the foot of the first stack, and R in `factor` if kept."""
    minus, zero, one = at(numbers, 0), at(numbers, 1), at(numbers, 2)
    panel, tops = at(factor, 0), (at(stacks, 0), at(stacks, stacks.shape[1]))
    for f in range(len(fronts)):
        size, pivots, odd = fronts[f, 0], fronts[f, 1], fronts[f, 8] & 1
        rest, complement = size - pivots, tops[odd]
        children = at(tops[1 - odd], -fronts[f, 2] * fronts[f, 2] - fronts[f, 3] * fronts[f, 3])
        for i in range(pivots * size):
            panel[i] = 0
        for e in range(np.uint64(fronts[f, 5]), np.uint64(fronts[f, 6])):
            panel[slots[e]] += values[e] * conductivity[cells[e]]
        for eliminated in range(2):
            place, child = at(places, fronts[f, 4]), children
            for which in range(2, 4):
                count = fronts[f, which]
                for i in range(count):
                    row = np.int64(place[i])
                    if (row >= pivots) == eliminated:
                        target = (
                            at(complement, (row - pivots) * rest - pivots)
                            if eliminated
                            else at(panel, row * size)
                        )
                        source = at(child, i * count)
                        for j in range(i, count):
                            target[place[j]] += source[j]
                place, child = at(place, count), at(child, count * count)
            if eliminated:
                break
            for i in range(pivots):
                diagonal = at(panel, i * size + i)
                if i and i % _STRIP == 0:
                    # The blocks of a recursive halving, without the recursion.
                    done = i & -i
                    above = at(diagonal, -done * size)
                    shape = size - i, min(done, pivots - i), done
                    fortran(
                        gemm,
                        (
                            PLAIN,
                            TRANSPOSED,
                            *shape,
                            minus,
                            above,
                            size,
                            above,
                            size,
                            one,
                            diagonal,
                            size,
                        ),
                    )
                for k in range(1, i % _STRIP + 1):
                    above = at(diagonal, -k * size)
                    _subtract(diagonal, above[0], above, size - i)
                scale = one[0] / np.sqrt(diagonal[0])
                for j in range(size - i):
                    diagonal[j] *= scale
                diagonal[0] = scale
            if rest:
                fortran(
                    syrk,
                    (
                        LOWER,
                        PLAIN,
                        rest,
                        pivots,
                        minus,
                        at(panel, pivots),
                        size,
                        zero,
                        complement,
                        rest,
                    ),
                )
        pushed = at(complement, rest * rest)
        tops = (children, pushed) if odd else (pushed, children)
        panel = at(panel, keep * pivots * size)


@_compiled
def substitute(
    fronts: np.ndarray,
    unknowns: np.ndarray,
    factor: np.ndarray,
    solution: np.ndarray,
    work: np.ndarray,
    gemm: int,
    numbers: np.ndarray,
) -> None:
    """Fill the nodes' rows of `solution` (unknowns, columns) from the ports', root first."""
    minus, one, width = at(numbers, 0), at(numbers, 2), solution.shape[1]
    panel = at(factor, len(factor))
    for f in range(len(fronts) - 1, -1, -1):
        size, pivots, unknown = fronts[f, 0], fronts[f, 1], at(unknowns, fronts[f, 7])
        panel = at(panel, -pivots * size)
        for i in range(size if pivots else 0):
            row, known = at(work, i * width), at(solution, unknown[i] * width)
            for j in range(width):
                row[j] = known[j] if i >= pivots else 0
        for i in range(pivots - 1, -1, -1):
            solved, row = pivots - 1 - i, at(work, i * width)
            if solved % _STRIP == 0:
                done = solved & -solved if solved else size - pivots
                count = min(done, i + 1) if solved else pivots
                top = i + 1 - count
                weights, below = at(panel, top * size + i + 1), at(row, width)
                fortran(
                    gemm,
                    (
                        PLAIN,
                        PLAIN,
                        width,
                        count,
                        done,
                        minus,
                        below,
                        width,
                        weights,
                        size,
                        one,
                        at(work, top * width),
                        width,
                    ),
                )
            diagonal, known = at(panel, i * size + i), at(solution, unknown[i] * width)
            for k in range(1, solved % _STRIP + 1):
                _subtract(row, diagonal[k], at(row, k * width), width)
            scale = diagonal[0]
            for j in range(width):
                row[j] *= scale
                known[j] = row[j]

"""The default on tanks of every kind, with data from scikit-fem.

    python benchmarks/tanks.py [--method tv] [--absolute] [--save new.json] [--against old.json …]

Rings have 8, 16 and 32 electrodes of unknown width and unequal contacts, gains that are 0.5% off,
and 0.1% noise: of each value in one half of the cases, and of the frame's size in the other.
The error is ‖g - t‖₁ / ‖t‖₁ of the log change, with both held within ±1.5, so an empty image has 1.
With --absolute there is no reference, and the image must find the water's conductivity too,
unless the tank is tall.
"""

import argparse
import json
import tempfile
import time
from functools import cache
from pathlib import Path
from zlib import crc32

import numpy as np
from measure import report
from scipy.ndimage import distance_transform_edt
from tank_bodies import FURTHER, KINDS, NEED_A_REFERENCE, TALL, UNFORESEEN, USUAL, water
from tank_solver import Rig, impedance

import calderon

COUNTS = 8, 16, 32
PIXELS, HELD = 96, 1.5
SURE, NEAR, MUCH = 0.03, 0.12, 0.02
"""An image is falsely sure if, on `MUCH` of the body, its interval lies over `SURE` to one side
while no true change that way is within `NEAR` radii."""

AXIS = np.linspace(-1, 1, PIXELS)
POINTS = AXIS + 1j * AXIS[:, None]
INSIDE = np.abs(POINTS) <= 1


def random_rig(seed, count, number, tall):
    rng = np.random.default_rng([seed, count, number])
    contacts = 10 ** rng.uniform(-2.5, -1.3) * rng.lognormal(0, 0.3, count)
    depths = [(1.0, 1.0), (0.7, 1.3), (0.5, 0.5), (1.5, 1.5)][number % 4]
    cover = 0.5 if tall and count == 32 else rng.choice([0.25, 0.5])
    return Rig(float(cover), tuple(contacts), depths if tall else None)


@cache
def empty_impedance(rig):
    return impedance(rig, water)


def solved(kind, count, number, seed, folder):
    """The impedance matrices of a frame and of its reference, and the true log change."""
    rng = np.random.default_rng([seed, count, number, crc32(kind.__name__.encode())])
    (body, before), rig = kind(rng), random_rig(seed, count, number, kind in TALL)
    path = folder / f"{seed}-{kind.__name__}-{count}-{number}.npy"
    if not path.exists():
        reference = empty_impedance(rig) if before is water else impedance(rig, before)
        np.save(path, [impedance(rig, body), reference])
    return np.load(path), body(POINTS, 0) - before(POINTS, 0)


def measured(matrices, skip, rng, *, relative):
    """Frames in rotating order, for a drive with `skip` electrodes between its two."""
    count = matrices.shape[-1]
    drive, meter = np.divmod(np.arange(count * count), count)
    meter = (meter + drive) % count
    sink, other = (drive + 1 + skip) % count, (meter + 1) % count
    values = matrices[:, other, drive] - matrices[:, meter, drive]
    values -= matrices[:, other, sink] - matrices[:, meter, sink]
    values *= rng.normal(1, 0.005, count)[drive] * rng.normal(1, 0.005, count)[meter]
    values = values[:, (meter != drive) & (meter != sink) & (other != drive) & (other != sink)]
    sizes = np.abs(values) if relative else np.sqrt(np.mean(values[1] ** 2))
    return 1e-3 * (values + 0.001 * sizes * rng.standard_normal(values.shape))


def cases(options):
    for kind in KINDS:
        if options.kinds and kind.__name__ not in options.kinds:
            continue
        if options.absolute and kind in NEED_A_REFERENCE:
            continue
        for count in options.counts:
            for number in range(options.bodies):
                matrices, truth = solved(kind, count, number, options.seed, options.cache)
                rng = np.random.default_rng([options.seed, count, number])
                skip = count // 2 - 1 if options.drive == "opposite" else 0
                frames = measured(matrices, skip, rng, relative=number % 2 == number // 4 % 2)
                yield kind.__name__, count, frames, truth


def scores(image, truth, *, tall=False):
    # `measured` scales a flat tank's water to 1. A tall one's level is not that of a sheet.
    water = image.baseline[0] if image.difference or tall else 1

    def held(conductivity):
        return np.log(conductivity[0] / water).clip(-HELD, HELD)

    truth = truth.clip(-HELD, HELD)
    error = np.abs(held(image.conductivity) - truth)[INSIDE].sum() / np.abs(truth[INSIDE]).sum()
    found = {"error": float(error), "misfit": float(image.misfit[0]), "model": str(image.model[0])}
    if image.lower is None:
        return found
    lower, upper = held(image.lower), held(image.upper)
    covered = (lower - 1e-6 <= truth) & (truth <= upper + 1e-6)
    false = np.zeros_like(INSIDE)
    for sure, true in (lower > SURE, truth > 0), (upper < -SURE, truth < 0):
        distance = distance_transform_edt(~(true & INSIDE), AXIS[1] - AXIS[0])
        false |= sure & ((distance > NEAR) | ~true[INSIDE].any())
    return found | {
        "falsely sure": float(false[INSIDE].mean() > MUCH),
        "coverage": float(covered[INSIDE].mean()),
        "on objects": float(covered[INSIDE & (np.abs(truth) > 0.1)].mean()),
        "width": float((upper - lower)[INSIDE].mean()),
    }


def run(options):
    for kind, count, (frame, reference), truth in cases(options):
        start = time.process_time()
        try:
            image = calderon.reconstruct(
                frame,
                reference=None if options.absolute else reference,
                instrument=f"{options.drive}{count}",
                method=options.method,
                model=options.model,
                pixels=PIXELS,
            )
            found = scores(image, truth, tall=kind in [tall.__name__ for tall in TALL])
        except calderon.InputError as error:  # A refusal counts as an empty image.
            found = {"error": 1.0, "model": "refused", "reason": str(error)}
        yield {"kind": kind, "count": count, "seconds": time.process_time() - start, **found}


def mean(rows, score, kinds=None, count=None):
    values = [
        row[score]
        for row in rows
        if score in row and (not kinds or row["kind"] in kinds) and count in (None, row["count"])
    ]
    return np.mean(values) if values else np.nan


def print_table(rows, others):
    """`others` are the rows of earlier runs, the first of which is the default to beat."""
    columns = [*map(str, COUNTS), "error", *others, "ratio", "coverage", "on objects", "false"]
    print(f"{'':18}", *(f"{column[-10:]:>10}" for column in columns))
    groups = {"usual": USUAL, "further": FURTHER, "unforeseen": UNFORESEEN, "all": KINDS}
    ratios = {}
    for name, members in ({kind.__name__: [kind] for kind in KINDS} | groups).items():
        kinds = [kind.__name__ for kind in members]
        errors = [mean(rows, "error", kinds, count) for count in (*COUNTS, None)]
        before = [mean(other, "error", kinds) for other in others.values()]
        ratios[name] = errors[-1] / min(before, default=np.nan)
        honesty = [mean(rows, score, kinds) for score in ("coverage", "on objects", "falsely sure")]
        figures = *errors, *before, ratios[name], *honesty
        print(f"{name:18}", *(f"{figure:10.3f}" for figure in figures))
    if others:
        ratio = mean(rows, "error") / mean(next(iter(others.values())), "error")
        report("Mean error, over that of the first earlier run", ratio, at_most=0.55)
        report("Worst kind, over the best earlier run", np.nanmax([*ratios.values()]), at_most=1.15)
    report("Share of images that are falsely sure", mean(rows, "falsely sure"), at_most=0.01)
    report("Coverage of the 90% intervals", mean(rows, "coverage"), at_least=0.85)
    report("  on the objects' own pixels", mean(rows, "on objects"), at_least=0.85)
    report("  their mean width", mean(rows, "width"))
    names, counts = np.unique([row["model"] for row in rows], return_counts=True)
    print("Imaged by", ", ".join(map("{}: {}".format, names, counts)))


def parser():
    found = argparse.ArgumentParser(description=__doc__)
    found.add_argument("--method")
    found.add_argument("--model")
    found.add_argument("--absolute", action="store_true")
    found.add_argument("--drive", choices=["adjacent", "opposite"], default="adjacent")
    found.add_argument("--seed", type=int, default=0, help="0 is for reports: tune on others.")
    found.add_argument("--bodies", type=int, default=4, help="Of each kind on each ring.")
    found.add_argument("--counts", type=int, nargs="+", default=COUNTS)
    found.add_argument("--kinds", nargs="+")
    found.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "calderon-tanks"))
    found.add_argument("--save", type=Path)
    found.add_argument("--against", type=Path, nargs="+", default=[])
    return found


if __name__ == "__main__":
    options = parser().parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    rows = list(run(options))
    if options.save:
        options.save.write_text(json.dumps(rows))
    print_table(rows, {path.stem: json.loads(path.read_text()) for path in options.against})

"""The lattice operator beside classical methods, on cylinders, a head, a sheet and a chest.

    python benchmarks/solids.py [cylinders] [foreign] [unseen] [head] [sheet] [chest]

Error is ‖g - t‖₁ / ‖t‖₁ of the log change, both held within ±1.5, so an empty image has 1. `tv` is
tuned: it gets the best of some weights on the very bodies that it is scored on. Times are CPU time.
"""

import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np
import solid_bodies as made
from measure import DATA, cpu_seconds, report, timed
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

import calderon
from calderon.geometry.body import Outline, Prism
from calderon.geometry.builtin import body_instrument
from calderon.geometry.instrument import Protocol
from calderon.geometry.named_outlines import evenly, named_outline

VOXELS, HELD = 48, 1.5
WEIGHTS = 1, 5, 25


def cylinder(levels, each, height=0.2, skip=0):
    """20 cm wide, with square electrodes of 15 mm."""
    points, count = named_outline("circle", 0.2), each * len(levels)
    centres = np.tile(evenly(points, each, np.pi / 2, clockwise=True), len(levels))
    section = Outline(points=points, centres=centres, widths=np.full(count, 0.015), unit="m")
    body = Prism(
        section=section, height=height, levels=np.repeat(levels, each), heights=section.widths
    )
    protocol = Protocol.pairs(count, drive_skip=skip, measure_skip=skip, current=1e-3)
    return replace(body_instrument(f"{len(levels)} × {each}", body), protocol=protocol)


def truths(image, bodies):
    points = np.stack(np.meshgrid(*image.axes[::-1], indexing="ij")[::-1], -1)
    return np.array([body(points[image.inside]) for body in bodies])


def logs_of(image, conductivity):
    return np.log(conductivity[:, image.inside] / image.baseline[:, None])


def errors(image, bodies):
    drawn, true = (
        a.clip(-HELD, HELD) for a in (logs_of(image, image.conductivity), truths(image, bodies))
    )
    return np.abs(drawn - true).sum(1) / np.abs(true).sum(1)


def report_intervals(image, bodies, at_least=0.85):
    true, lower, upper = (
        truths(image, bodies),
        *(np.log(end[:, image.inside]) for end in (image.lower, image.upper)),
    )
    covered = (lower <= true) & (true <= upper)
    objects = np.abs(true) > 0.1 * np.abs(true).max(1, keepdims=True)
    report("  share within the 90% interval", covered.mean(), at_least=at_least)
    report(
        "  of the objects", ((covered & objects).sum(1) / objects.sum(1)).mean(), at_least=at_least
    )
    report("  median width of the interval, in log γ", np.median(upper - lower))


def imager(instrument, reference, frames, **options):
    options = {"pixels": VOXELS} | options
    return calderon.prepare(frames[:1], reference=reference, instrument=instrument, **options)


def compared(name, instrument, data, bodies, at_most=None, weights=WEIGHTS, model=None):
    """The default, or a model, against `tv`."""
    image = imager(instrument, *data, model=model)(data[1])
    report(f"{name}: error", ours := errors(image, bodies).mean())
    if weights:
        each = (imager(instrument, *data, method="tv", regularisation=w)(data[1]) for w in weights)
        theirs = [errors(other, bodies).mean() for other in each]
        report(
            f"  over that of tv at the weight {weights[np.argmin(theirs)]}, {min(theirs):.2f}",
            ours / min(theirs),
            at_most=at_most,
        )
    report_intervals(image, bodies, 0.85 if at_most else None)
    report("  share of frames that are flagged", image.outside.mean())
    report("  share that tv drew", (image.model == "tv").mean())


def in_a_cylinder(instrument, draws, seed, mesher=made.misplaced_prism, solver=made.by_calderon):
    """The reference and the frames, and the bodies."""
    rng, half = np.random.default_rng(seed), instrument.body.height / 2
    space = made.Space(np.array([0, 0, half]), np.array([0.1, 0.1, half]), upright=True)
    bodies = [draw(rng, space) for draw in draws]
    return made.measured(rng, instrument, mesher(rng, instrument), bodies, solver), bodies


def usual(count):
    return [
        lambda rng, space, number=number: made.usual(rng, space, number) for number in range(count)
    ]


def cylinders():
    instrument = calderon.load_instrument("cylinder2x16")
    data, bodies = in_a_cylinder(instrument, usual(15), 0)
    compared("Balls, rods and boxes in two rings of 16", instrument, data, bodies, at_most=0.6)
    seconds, draw = timed(lambda: imager(instrument, *data), time.process_time)
    report("  setting up (s)", seconds)
    report(
        "  a volume of 48³, checked (ms)", 1e3 * cpu_seconds(lambda: draw(data[1][0])), at_most=50
    )
    for name, other in {
        "Three rings of 16": calderon.load_instrument("cylinder3x16"),
        "Four rings of 8, 30 cm high": cylinder([0.06, 0.12, 0.18, 0.24], 8, 0.3),
        "Two rings of 20, skip 4, 14 cm high": cylinder([0.04, 0.1], 20, 0.14, 4),
    }.items():
        compared(name, other, *in_a_cylinder(other, usual(4), 1), weights=(5,))


def foreign():
    instrument = calderon.load_instrument("cylinder2x16")
    data = in_a_cylinder(instrument, usual(30), 5, made.foreign_cylinder, made.by_skfem)
    compared("Two rings of 16 by scikit-fem", instrument, *data, at_most=0.6)


def unseen():
    instrument = calderon.load_instrument("cylinder2x16")
    for name, draw in made.UNSEEN.items():
        compared(
            name.capitalize(),
            instrument,
            *in_a_cylinder(instrument, [draw] * 8, 2),
            weights=(5,),
        )


def trained(instrument, minutes, **budget):
    seconds, model = timed(
        lambda: calderon.train(instrument=instrument, **budget), time.process_time
    )
    report(
        f"Training for the {instrument.name}, simulation included (minutes)",
        seconds / 60,
        at_most=minutes,
    )
    return model


def head(model=None):
    instrument, rng = made.head(), np.random.default_rng(3)
    space = made.Space(np.zeros(3), np.array([0.08, 0.1, 0.075]), upright=False)
    bodies = [draw(rng, space) for draw in usual(9)]
    data = made.measured(rng, instrument, made.head_mesh(5, rng), bodies)
    model = model or trained(instrument, 10, steps=1200, count=8000)
    compared("Balls, rods and boxes in a head", instrument, data, bodies, 0.75, model=model)


def places(image, frame, count):
    """The centres of the strongest peaks: each the centroid of what is above half its height."""
    logs = ndimage.gaussian_filter(np.log1p(image.change[frame]), 1).clip(0)
    points, found = np.stack(np.meshgrid(image.x, image.y), -1), []
    for _ in range(count):
        peak = np.unravel_index(logs.argmax(), logs.shape)
        near = np.linalg.norm(points - points[peak], axis=-1) < 0.03
        weights = near * (logs >= logs[peak] / 2) * (logs + 1e-12)
        found.append(np.average(points.reshape(-1, 2), 0, weights.ravel()))
        logs = logs * (np.linalg.norm(points - found[-1], axis=-1) > 0.035)
    return np.array(found)


def position_error(image, centres):
    """The mean distance in mm between each touch and the peak that is matched to it."""
    misses = []
    for frame, true in enumerate(centres):
        distances = np.linalg.norm(places(image, frame, len(true))[:, None] - true, axis=2)
        misses += distances[linear_sum_assignment(distances)].tolist()
    return 1e3 * np.mean(misses)


def sheet(model=None):
    instrument = calderon.load_instrument("sheet")
    model = model or trained(instrument, 3, steps=4000, count=15_000)
    for seed in 4, 5, 6:  # Each is a sheet with errors of its own.
        rng = np.random.default_rng(seed)
        bodies, centres = zip(*(made.touched(rng, number) for number in range(60)), strict=True)
        mesh = made.misplaced_sheet(rng, instrument)
        data = made.measured(rng, instrument, mesh, bodies, made.by_skfem)
        prepared = partial(imager, instrument, *data, pixels=64)
        image = (draw := prepared(model=model))(data[1])
        ours = position_error(image, centres)
        report("One to three touches on 20 cm: error of position (mm)", ours)
        plain, *tuned = (
            position_error(prepared(method="one-step", regularisation=w)(data[1]), centres)
            for w in (None, 0.03, 0.1, 0.3, 1, 3, 10)
        )
        for name, theirs in ("at its defaults", plain), ("tuned", min(tuned)):
            report(f"  over that of one-step {name}, {theirs:.1f} mm", ours / theirs, at_most=0.5)
        report_intervals(image, bodies)
        report("  share of frames that are flagged", image.outside.mean())
    together = cpu_seconds(partial(draw, data[1])) / len(bodies)
    alone = np.mean([cpu_seconds(partial(draw, frame)) for frame in data[1]])
    report("A checked frame of 64² in a recording (ms)", 1e3 * together, at_most=2)
    report("  by itself (ms)", 1e3 * alone, at_most=2)


def zigzag():
    """Two planes of 8 round a chest. Electrode 1 is in the upper one, and 5 on the right."""
    points = named_outline("thorax", 0.34)
    centres = evenly(points, 16, np.pi / 2, clockwise=False)
    section = Outline(points=points, centres=centres, widths=np.full(16, 0.02), unit="m")
    body = Prism(
        section=section, height=0.26, levels=np.tile([0.16, 0.1], 8), heights=section.widths
    )
    return body_instrument("zigzag", body)


def chest(model=None):
    recording = DATA / "lungs" / "vivo150905_t2_001.get"
    image = calderon.reconstruct(recording, instrument=zigzag(), pixels=32, model=model)
    deepest = image.take(np.argsort(image.curve)[: len(image) // 20])
    air = -np.log1p(deepest.change).mean(0)
    parts, count = ndimage.label(air > 0.5 * air.max())
    report("A breathing chest: separate regions above half the peak", count, at_least=2, at_most=2)
    for number in range(1, count + 1):
        x = image.x[np.nonzero(parts == number)[2]].mean()
        report(
            f"  per cent of the body, at x = {100 * x:+.1f} cm",
            100 * (parts == number).sum() / image.inside.sum(),
        )
    return image


if __name__ == "__main__":
    for row in sys.argv[1:] or ["cylinders", "foreign", "unseen", "head", "sheet", "chest"]:
        globals()[row]()

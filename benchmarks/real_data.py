"""The shipped models on real tanks, and the solver and models on the paper authors' data."""

import csv
from dataclasses import replace

import numpy as np
from measure import DATA, report
from scipy import ndimage

import calderon
from calderon.data.truth import read_labels
from calderon.geometry.fourier import truncate, unit_ntd
from calderon.geometry.grids import pixel_points
from calderon.learning.metrics import ktc_score
from calderon.priors.phantoms import heart_and_lungs


def ktc2023_levels():
    folder = DATA / "ktc2023"
    frames = [
        calderon.read(folder / f"data{n}.mat", reference=folder / "ref.mat") for n in range(1, 5)
    ]
    truth = np.concatenate([read_labels(folder / f"true{n}.mat") for n in range(1, 5)])
    voltages = np.concatenate([frame.voltages[:] for frame in frames])
    for level in range(7):
        voltages[:, frames[0].instrument.protocol.touching(np.arange(2 * level))] = np.nan
        yield ktc_score(
            calderon.reconstruct(replace(frames[0], voltages=voltages)).labels, truth
        ).mean()


def kit4_distance(model=None):
    """The greatest distance from a model-labelled place to a separate object of its kind."""
    folder, distances = DATA / "kit4", []
    with (folder / "targets.csv").open() as file:
        for row in csv.DictReader(file):
            image = calderon.reconstruct(
                folder / f"datamat_{row['case']}.mat",
                reference=folder / "datamat_1_0.mat",
                model=model,
            )
            regions, count = ndimage.label(image.labels[0] == 1 + (row["kind"] == "metal"))
            centres = np.array([pixel_points(256)[regions == n + 1].mean() for n in range(count)])
            distances.append(
                np.abs(centres - complex(float(row["x"]), float(row["y"]))).min(initial=2)
            )
    return max(distances)


if __name__ == "__main__":
    scores = list(ktc2023_levels())
    for level, score in enumerate(scores, 1):
        report(
            f"KTC2023 training targets, level {level}", score, at_least=0.92 if level == 1 else None
        )
    report("  sum", sum(scores), at_least=6.58)
    report("KIT4: farthest object from its place, radii", kit4_distance(), at_most=0.1)
    pail = calderon.reconstruct(f"{DATA}/eidors/phantom_16elec_1planeA.mat::vvAvg2")
    place = abs(pixel_points(256)[pail.labels[0] == 1].mean())
    report("The golf ball's distance from the centre, radii", place, at_least=0.4, at_most=0.54)
    chest = calderon.reconstruct(DATA / "eidors/rpi/ACT2000r.txt")
    for organ, kind, known in ("lungs", 1, 0.24), ("heart", 2, 0.75):
        found = chest.conductivity[chest.labels == kind].mean()
        report(
            f"RPI {organ}, absolute: {found:.3f} S/m; relative error",
            abs(found / known - 1),
            at_most=0.25,
        )

    # The authors' kernel is of their phantom upside down.
    kernel, truth = calderon.read(DATA / "paper/kernel_heart.pt"), heart_and_lungs()[::-1]
    theirs, ours = truncate(kernel.ntd[:1], 32), calderon.simulate(conductivity=truth).data.ntd
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs - unit_ntd(32))
    report("Solver against the authors' kernel, share of R(γ) - R(1)", error, at_most=0.01)
    body = calderon.reconstruct(kernel).conductivity[0]
    report("  its image: mean of the heart, which is 6.3", body[truth > 1].mean())
    report("  and of the lungs, which are 0.4", body[truth < 1].mean())

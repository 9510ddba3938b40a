"""The error bars, on bodies of another seed and a finer solver than any model has seen.

Name the parts to run: intervals, alarms, rings, real, refined, speed, sampler, draws, identity.
"""

import sys
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial

import numpy as np
from measure import DATA, best_seconds, report

import calderon
from calderon.data.labels import label
from calderon.data.truth import read_labels
from calderon.forward.noise import add_noise
from calderon.geometry.grids import in_disk, pixel_points, pixel_radii
from calderon.learning.metrics import relative_l1
from calderon.runtime.progress import silent
from calderon.studies.ranks import QUANTITIES, ranked

PRIORS, LEVELS = ("shape", "three-phase", "lognormal"), (0.01, 0.03, 0.2)
COUNT, PIXELS = 200, 86  # Every third of 256 pixels.
RANK_SEED = 2032  # No model was chosen or tuned on it. Take another after doing so.
DISK = in_disk((PIXELS, PIXELS))


@cache
def bodies(prior):
    test = calderon.simulate(prior, COUNT, seed=2027, grid=256)
    return test.conductivity[:, ::3, ::3], test.data.ntd


@cache
def imaged(prior, level, model, distribution="gaussian"):
    rng = np.random.default_rng([PRIORS.index(prior), LEVELS.index(level)])
    ntd = add_noise(bodies(prior)[1], level, rng, distribution)
    return calderon.reconstruct(ntd, model=model, pixels=PIXELS)


def coverage(image, truth):
    return ((image.lower <= truth) & (truth <= image.upper))[:, DISK].mean()


def report_coverage(what, image, truth, smooth):
    if (covered := coverage(image, truth)) > 0.9 and smooth:
        report(what, covered, at_most=0.93)
    else:
        report(what, covered, at_least=0.87 if smooth else 0.88)


def calibration_error(probabilities, labels, region):
    """The mean gap between the likeliest label's chance and how often it is right, in 15 bins."""
    chances = probabilities.max(1)[:, region].ravel()
    right = (probabilities.argmax(1) == labels)[:, region].ravel()
    return np.abs(np.bincount((15 * chances).astype(int), chances - right)).sum() / len(right)


def intervals():
    for prior in PRIORS:
        truth, smooth = bodies(prior)[0], prior == "lognormal"
        widest = np.ptp(np.quantile(truth[:, DISK], [0.05, 0.95], axis=0), axis=0).mean()
        for level in LEVELS:
            own, default = imaged(prior, level, prior), imaged(prior, level, None)
            report_coverage(f"{prior} at {level:.0%}: coverage", own, truth, smooth)
            uniform = imaged(prior, level, prior, "uniform")
            report_coverage("  under uniform noise", uniform, truth, smooth)
            report_coverage("  with no model named", default, truth, smooth)
            for name, image in ("width over the prior's", own), ("  no model named", default):
                width = (image.upper - image.lower)[:, DISK].mean() / widest
                report(f"  {name}", width, at_most=None if smooth else 0.5)
            if not smooth:
                error = calibration_error(own.probabilities, label(np.log(truth)), DISK)
                report("  calibration error of the probabilities", error, at_most=0.02)
            errors = [relative_l1(image.conductivity, truth).mean() for image in (own, default)]
            report(f"  relative L1 with no model named (its own: {errors[0]:.4f})", errors[1])


def alarms():
    """An error has doubled if it is twice the model's mean on its own prior at that noise."""
    for level in LEVELS:
        caught, false = [], []
        for model in PRIORS:
            images = {prior: imaged(prior, level, model) for prior in PRIORS}
            errors = {p: relative_l1(images[p].conductivity, bodies(p)[0]) for p in PRIORS}
            false += list(images.pop(model).outside)
            for prior, image in images.items():
                caught += list(image.outside[errors[prior] > 2 * errors[model].mean()])
        report(
            f"{level:.0%} noise: caught, of {len(caught)} doubled", np.mean(caught), at_least=0.95
        )
        report("  false alarms", np.mean(false), at_most=0.02)


def rings():
    for instrument, prior in ("ktc2023", "inclusions"), ("kit4", "broad"), ("adjacent32", "broad"):
        test = calderon.simulate(
            prior, 100, instrument=instrument, noise=0.002, seed=2027, grid=192
        )
        image, truth = calderon.reconstruct(test, pixels=PIXELS), test.conductivity[:, ::3, ::3]
        report(f"{prior} in {instrument}: coverage", coverage(image, truth), at_least=0.88)
        error = calibration_error(image.probabilities, label(np.log(truth)), DISK)
        report("  calibration error of the probabilities", error, at_most=0.02)
        report("  false alarms", image.outside.mean(), at_most=0.02)


def real():
    if not (folder := DATA / "ktc2023").is_dir():
        return
    files = [
        calderon.read(folder / f"data{n}.mat", reference=folder / "ref.mat") for n in range(1, 5)
    ]
    truth = np.concatenate([read_labels(folder / f"true{n}.mat") for n in range(1, 5)])
    voltages = np.concatenate([file.voltages[:] for file in files])
    for level in 1, 4, 7:
        voltages[:, files[0].instrument.protocol.touching(np.arange(2 * level - 2))] = np.nan
        image = calderon.reconstruct(replace(files[0], voltages=voltages))
        error = calibration_error(image.probabilities, truth, image.inside)
        report(f"KTC2023 training targets, level {level}: calibration error", error)


def refined():
    """Bodies that reach the rim, which those of no polar operator's prior do."""
    z = pixel_points(256)
    truth = np.exp(
        [
            1.6 * (np.abs(z - 0.85) < 0.35),
            1.4 * (np.abs(z + 0.3) < 0.25) - 2.3 * (np.abs(z - 0.9j) < 0.3),
            1.1 * (z.imag > 0.2),
            0.5 * np.sign(np.sin(6 * z.real) * np.sin(6 * z.imag)),
            0.8 * z.real,
        ]
    )
    for instrument, model, noise in (None, "broad", 0.01), ("kit4", "ring16", 0.001):
        test = calderon.simulate(conductivity=truth, instrument=instrument, noise=noise)
        for name in model, None:
            image, known = calderon.reconstruct(test, model=name, pixels=PIXELS), truth[:, ::3, ::3]
            error = np.abs(np.log(image.conductivity / known))[:, DISK].mean()
            report(f"{instrument or 'NtD'}, {name or 'by default'}: mean error of log γ", error)
            report("  coverage", coverage(image, known))


def speed():
    ntd = calderon.simulate("three-phase", 1, noise=0.02, pixels=64, grid=32).data.ntd
    for model in *PRIORS, None:
        seconds = best_seconds(lambda m=model: calderon.reconstruct(ntd, model=m, samples=100))
        report(f"{model or 'no model named'}: 100 draws at 256², s", seconds, at_most=0.2)
    for model in "three-phase", "lognormal":
        seconds = best_seconds(
            lambda m=model: calderon.reconstruct(ntd, model=m, check=False).per_frame(), 50
        )
        report(f"{model}: one image with its intervals and probabilities, ms", 1e3 * seconds)


def sampler():
    """Means over the pixels that the prior varies, and over the frames whose chains converged."""
    ntd, varied = (
        calderon.simulate("lognormal", 9, seed=2028, grid=256).data.ntd,
        pixel_radii(48) < 0.85,
    )
    for level, frames, evaluations in zip(LEVELS, np.split(ntd, 3), (1200, 700, 500), strict=True):
        gaps = []
        for frame in add_noise(frames, level, np.random.default_rng(0)):
            run = calderon.sample_posterior(
                frame, "lognormal", evaluations=evaluations, cells=40, n_modes=12
            )
            if run.converged:
                exact = run.draws(1500, 48)[:, varied]
                flow = calderon.reconstruct(frame, model="lognormal", samples=1500, pixels=48)
                found, spread = flow.samples[0][:, varied], exact.std(0)
                gaps.append(np.abs([found.mean(0) - exact.mean(0), found.std(0) - spread]) / spread)
        means, spreads = np.mean(gaps, (0, 2))
        report(
            f"lognormal at {level:.0%}, {len(gaps)} converged: mean's gap in s.d.",
            means,
            at_most=0.2,
        )
        report("  relative gap of the standard deviation", spreads, at_most=0.2)


def spot(images):
    """The mean over a small disc, which is none of the totals that draws are steered to."""
    return images[..., np.abs(pixel_points(PIXELS) - 0.3) < 0.25].mean(-1, float)


def rank_tests(name, model_of, aims):
    """On 1,000 bodies of each prior, so that a coverage has a standard error of 0.01."""
    options = {"seed": RANK_SEED, "check": False, "quantities": QUANTITIES | {"spot": spot}}
    rows = [r for p in PRIORS for r in ranked(p, model_of(p), 1000, silent, **options)["tests"]]
    for row in rows:
        print("{prior} {noise} {quantity}: coverage {coverage:.3f}, p {p_value:.2g}".format(**row))
    for what, names, aim in ("totals", QUANTITIES, aims), ("spots", ["spot"], False):
        tests = [row for row in rows if row["quantity"] in names]
        rejected = sum(test["p_value"] < 0.01 for test in tests)
        report(f"{name}: of {len(tests)} {what}, rejected", rejected, at_most=1 if aim else None)
        least, most = np.quantile([test["coverage"] for test in tests], [0, 1])
        report("  least coverage", least, at_least=0.86 if aim else None)
        report("  greatest coverage", most, at_most=0.94 if aim else None)


def draws():
    rank_tests("Both flows", calderon.load_model, aims=True)
    for prior in PRIORS:  # The check changes no draw, and costs more than they do.
        for row in ranked(prior, prior, COUNT, silent, seed=RANK_SEED)["tests"][::2]:
            what = f"{prior} at {row['noise']:.0%}: median misfit"
            report(what, row["median_misfit"], at_most=1.5)


def without_flows(prior, field):
    """The prior's model with the identity for its flow of totals, and perhaps for its field's."""
    plain = deepcopy(calderon.load_model(prior).uncertainty)
    plain.totals = None
    if field:
        plain.flow.coefficients = lambda reference, summary: reference
        for weight in plain.flow.operator.layers[1].parameters():
            weight.detach().zero_()  # Gains of 1, by which the fields are normalised.
    return replace(calderon.load_model(prior), uncertainty=plain)


def identity():
    rank_tests("The field flow alone", partial(without_flows, field=False), aims=False)
    rank_tests("The identity", partial(without_flows, field=True), aims=False)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("intervals", "alarms", "rings", "real", "refined", "speed"):
        globals()[part]()

"""The commands. Each parses its arguments, calls the function of its name, and prints."""

import json as json_text
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

import calderon
from calderon.cli.bar import progress_bar
from calderon.runtime.errors import InputError
from calderon.runtime.files import check_output

app = App(
    name="calderon",
    help="Image the conductivity inside a body from currents and voltages on its surface.",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)

Output = Annotated[Path, Parameter(alias="-o")]
OptionalOutput = Annotated[Path | None, Parameter(alias="-o")]
Distribution = Literal["gaussian", "uniform"]

POOR_MISFIT = 3


def _unused(stem: str, suffix: str) -> Path:
    """A name in this folder that overwrites nothing."""
    names = (Path(f"{stem}{f'-{n}' * (n > 1)}{suffix}") for n in range(1, 10**6))
    return next(name for name in names if not os.path.lexists(name))


def _spare_inputs(output: Path, *inputs: Path | str | None) -> None:
    for given in inputs:
        if given and output.exists() and Path(given).exists() and output.samefile(given):
            raise InputError(f"The output would overwrite the input {given}. Choose another name.")


@app.command
def demo(*, output: Output = Path("calderon-demo")) -> None:
    """Simulate a phantom, reconstruct it, and save a picture beside the truth.

    Args:
        output: The folder for the picture.
    """
    picture, error = calderon.demo(output)
    print(
        f"Wrote {picture}: heart and lungs from data with 1% noise, relative L1 error {error:.3f}."
    )


@app.command
def reconstruct(
    file: Path,
    /,
    *,
    reference: str | None = None,
    instrument: str | None = None,
    model: str | None = None,
    method: Literal["learned"] = "learned",
    pixels: int | None = None,
    absolute: bool = False,
    output: OptionalOutput = None,
) -> None:
    """Image the conductivity from a file of boundary data.

    Args:
        file: NtD matrices or kernels, or an instrument's voltages.
        reference: A file, or a frame's number, to measure changes from. A recording picks its own.
        instrument: A built-in name or a TOML file. By default, what the file states or suggests.
        model: A shipped model or a file. By default, the shipped one that explains the data best.
        method: How to reconstruct.
        pixels: Along a side: 256 by default, and 64 for recordings of over 1,000 frames.
        absolute: Use no reference.
        output: A .png, .gif, .npz, .mat or .h5 file. By default, a new .png in this folder.
    """
    import numpy as np

    from calderon.api.image import IMAGE_SUFFIXES, Image, save_images

    output = output or _unused(file.resolve().stem, ".png")
    _spare_inputs(check_output(output, IMAGE_SUFFIXES), file, reference, model)
    models: Counter[str] = Counter()
    figures = []
    with progress_bar() as progress:
        images = calderon.stream(
            file,
            reference=reference,
            instrument=instrument,
            model=model,
            method=method,
            pixels=pixels,
            absolute=absolute,
            progress=progress,
        )

        def watched() -> Iterator[Image]:
            for image in images:
                models.update(image.model.tolist())
                figures.append(np.c_[image.misfit, image.noise])
                yield image

        save_images(watched(), len(images), output)
    misfits, noises = np.concatenate(figures).T
    for note in images.notes:
        print(note)
    frames = f"{len(images)} frames" if len(images) > 1 else "1 frame"
    print(
        f"Wrote {output}: {frames}, model {', '.join(name for name, _ in models.most_common())}, "
        f"noise {np.nanmedian(noises):.2%}, misfit {np.nanmedian(misfits):.2f}."
    )
    if blank := np.isnan(misfits).sum():
        print(f"Blank, with too few values left: {blank} of {frames}.")
    if poor := (misfits > POOR_MISFIT).sum():
        where = f" in {poor} of {frames}" * (len(images) > 1)
        print(f"The misfit is over {POOR_MISFIT}{where}: the image does not explain the data.")


@app.command
def simulate(
    *,
    prior: str | None = None,
    count: Annotated[int, Parameter(alias="-n")] = 1,
    conductivity: str | None = None,
    instrument: str | None = None,
    noise: float = 0.0,
    distribution: Distribution = "gaussian",
    seed: int = 0,
    modes: int | None = None,
    grid: int | None = None,
    pixels: int = 256,
    kernel: int = 0,
    contact: float = 0.01,
    output: Output,
) -> None:
    """Simulate the boundary data of random or given conductivities.

    Args:
        prior: shape, three-phase, lognormal, inclusions, tissue, broad, heart-and-lungs, or a file.
        count: How many to draw from the prior.
        conductivity: A file of images to simulate, in place of a prior.
        instrument: A built-in name or a TOML file. Without one, the data are NtD matrices.
        noise: A fraction: 0.03 for 3%.
        distribution: Of the noise.
        seed: The same seed gives the same samples.
        modes: Highest frequency: 32 by default, and at least twice the electrodes.
        grid: Cells along a side of the solver: 128 by default, and at least twice the modes.
        pixels: Along a side of a named prior's images.
        kernel: Also write the NtD kernel, on this many angles.
        contact: Contact impedance, times the background's conductivity, over the radius.
        output: A .h5, .npz or .mat file. Writing .h5 resumes after a kill.
    """
    _spare_inputs(output, prior, conductivity)
    with progress_bar() as progress:
        simulation = calderon.simulate(
            prior,
            count,
            conductivity=conductivity,
            instrument=instrument,
            noise=noise,
            distribution=distribution,
            seed=seed,
            n_modes=modes,
            grid=grid,
            pixels=pixels,
            kernel=kernel,
            contact=contact,
            output=output,
            progress=progress,
        )
    count = len(simulation.data)
    print(f"Wrote {output}: {count} sample{'s' * (count > 1)}.")


@app.command
def train(
    *,
    prior: str | None = None,
    data: Path | None = None,
    instrument: str | None = None,
    any_ring: bool = False,
    architecture: Literal["polar", "fno"] = "polar",
    minutes: float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    count: Annotated[int | None, Parameter(alias="-n")] = None,
    width: int | None = None,
    depth: int | None = None,
    modes: int | None = None,
    batch: int | None = None,
    noise: float | None = None,
    pixels: int | None = None,
    seed: int = 0,
    device: str | None = None,
    output: OptionalOutput = None,
) -> None:
    """Train a model on simulated data. The same command resumes after a kill.

    Args:
        prior: A prior's name or a file of images. With an instrument it is broad by default.
        data: A dataset, in place of a prior.
        instrument: A built-in name or a TOML file. Without one, the model takes NtD matrices.
        any_ring: Train for all usual protocols, on rings of up to the instrument's electrodes.
        architecture: Our polar operator, or the EIT paper's FNO with its recipe.
        minutes: The budget, simulation included: 0.7 by default, 2.5 with an instrument,
            and 60 for the FNO.
        steps: A budget in steps, which gives the same model at any machine speed.
        epochs: A budget in passes over the bodies, for the FNO.
        count: Bodies to train on. This and the next four suit the budget by default.
        width: Channels of the network.
        depth: Its layers.
        modes: Its angular frequencies, up to 32.
        batch: Bodies in a step.
        noise: One level to train at. By default 0.03 for the FNO, and otherwise all levels.
        pixels: The resolution that the FNO trains at; 128 by default.
        seed: Of the bodies, the first weights and the noise.
        device: cpu or cuda. By default, a GPU if there is one.
        output: The safetensors file to write. By default, a new one in this folder.
    """
    output = output or _unused("model", ".safetensors")
    _spare_inputs(output, prior, data, instrument)
    with progress_bar() as progress:
        model = calderon.train(
            prior,
            data=data,
            instrument=instrument,
            any_ring=any_ring,
            architecture=architecture,
            minutes=minutes,
            steps=steps,
            epochs=epochs,
            count=count,
            hidden_channels=width,
            depth=depth,
            n_modes=modes,
            batch=batch,
            noise=noise,
            pixels=pixels,
            seed=seed,
            device=device,
            output=output,
            progress=progress,
        )
    print(f"Wrote {output}: {model.training['steps']} steps on {model.training['bodies']} bodies.")


@app.command
def evaluate(
    *,
    model: str | None = None,
    data: Path,
    truth: Path | None = None,
    reference: str | None = None,
    instrument: str | None = None,
    noise: float = 0.0,
    distribution: Distribution = "uniform",
    seed: int = 0,
    json: bool = False,
) -> None:
    """Score a model on data whose truth is known.

    Args:
        model: A shipped model or a file. By default, the shipped one that explains the data best.
        data: A file from simulate, or any data together with its truth.
        truth: Conductivity images, or a KTC2023 file of labels, if the data holds none.
        reference: A file, or a frame's number, to measure changes from.
        instrument: A built-in name or a TOML file.
        noise: A level of noise to add to the data: 0.03 for 3%.
        distribution: Of that noise.
        seed: Of that noise.
        json: Print JSON.
    """
    with progress_bar() as progress:
        scores = calderon.evaluate(
            model,
            data,
            truth=truth,
            reference=reference,
            instrument=instrument,
            noise=noise,
            distribution=distribution,
            seed=seed,
            progress=progress,
        )
    lines = (
        f"{name:17}{value:.4g}" if name != "samples" else f"{name:17}{value}"
        for name, value in scores.items()
    )
    print(json_text.dumps(scores) if json else "\n".join(lines))


@app.command
def inspect(
    file: Path,
    /,
    *,
    reference: str | None = None,
    instrument: str | None = None,
    json: bool = False,
    output: OptionalOutput = None,
) -> None:
    """Say what a file holds, which protocol it fits, and how healthy its electrodes are.

    Args:
        file: Boundary data in any format that reconstruct reads.
        reference: A file, or a frame's number, to measure changes from.
        instrument: A built-in name or a TOML file.
        json: Print JSON.
        output: A .png file for a picture.
    """
    found = calderon.inspect(file, reference=reference, instrument=instrument)
    if output:
        found.save(output)
    print(json_text.dumps(found.to_dict()) if json else found.summary())


@app.command
def study(
    name: str,
    /,
    *,
    size: Literal["quick", "paper"] | None = None,
    architecture: Literal["polar", "fno"] | None = None,
    prior: str | None = None,
    data: Path | None = None,
    output: Output = Path("calderon-study"),
) -> None:
    """Run one of the papers' experiments, and write its plots and tables.

    Args:
        name: Of the EIT paper: reconstructions, noise, sample-size, resolution, phantom, dbar.
            Of the discretization paper: factorization, no-go, semilinear.
        size: The default, quick, takes minutes on two cores.
        architecture: Our polar operator, which is the default, or the EIT paper's FNO.
        prior: shape, three-phase or lognormal, in place of all three.
        data: Real measurements, for the comparison of methods.
        output: The folder to write to. The same command resumes from it.
    """
    with progress_bar() as progress:
        written = calderon.study(
            name,
            output,
            size=size,
            architecture=architecture,
            prior=prior,
            data=data,
            progress=progress,
        )
    print("\n".join(f"Wrote {path}" for path in written))

"""The commands that simulate, train, score and experiment."""

import json as json_text
import os
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import calderon
from calderon.cli.bar import progress_bar
from calderon.cli.options import Distribution, Method, OptionalOutput, Output, spare_inputs, unused


def simulate(
    *,
    prior: str | None = None,
    count: Annotated[int, Parameter(alias="-n")] = 1,
    conductivity: str | None = None,
    instrument: str | None = None,
    dimension: Literal[2, 3] | None = None,
    noise: float = 0.0,
    distribution: Distribution = "gaussian",
    seed: int = 0,
    modes: int | None = None,
    grid: int | None = None,
    pixels: int | None = None,
    kernel: int = 0,
    contact: float = 0.01,
    scheduler: str | None = None,
    output: Output,
) -> None:
    """Simulate the boundary data of random or given conductivities.

    Args:
        prior: shape, three-phase, lognormal, inclusions, tissue, broad, heart-and-lungs, or a file.
        count: How many to draw from the prior.
        conductivity: A file of images to simulate, in place of a prior.
        instrument: A built-in name or a TOML file. Without one, the data are NtD matrices.
        dimension: 3 for the unit ball, whose conductivities are volumes.
        noise: A fraction: 0.03 for 3%.
        distribution: Of the noise.
        seed: The same seed gives the same samples.
        modes: Highest frequency: 32 by default, and at least twice the electrodes; 8 in 3D.
        grid: Cells along a side of the solver: 128 by default, and at least twice the modes;
            40 in 3D.
        pixels: Along a side of a named prior's images: 256 by default, and 64 in 3D.
        kernel: Also write the NtD kernel, on this many angles.
        contact: Contact impedance, times the background's conductivity, over the radius.
        scheduler: The address of a Dask scheduler, whose workers then do the solving.
        output: A .h5, .npz or .mat file. Writing .h5 resumes after a kill.
    """
    spare_inputs(output, prior, conductivity)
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
            dimension=dimension,
            scheduler=scheduler,
            output=output,
            progress=progress,
        )
    count = len(simulation.data)
    print(f"Wrote {output}: {count} sample{'s' * (count > 1)}.")


def train(
    *,
    prior: str | None = None,
    data: Path | None = None,
    instrument: str | None = None,
    any_ring: bool = False,
    dimension: Literal[2, 3] | None = None,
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
        dimension: 3 for the unit ball. By default, that of the data.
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
    output = output or unused("model", ".safetensors")
    spare_inputs(output, prior, data, instrument)
    with progress_bar() as progress:
        model = calderon.train(
            prior,
            data=data,
            instrument=instrument,
            any_ring=any_ring,
            dimension=dimension,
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
    if os.environ.get("RANK", "0") == "0":  # Under torchrun, the first process speaks for all.
        steps, count = model.training["steps"], model.training["bodies"]
        print(f"Wrote {output}: {steps} steps on {count} bodies.")


def calibrate(
    *,
    model: str,
    prior: str,
    instrument: str | None = None,
    among: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    count: Annotated[int | None, Parameter(alias="-n")] = None,
    steps: int | None = None,
    seed: int = 0,
    output: Output,
) -> None:
    """Give a trained model new error bars and posterior draws, as train does at its end.

    Args:
        model: A shipped model or a file.
        prior: The one that it was trained on: a name, or a file of images that it has not seen.
        instrument: The one that it was trained for.
        among: The models that it competes with when none is named, itself included.
        count: Bodies to calibrate on.
        steps: Of the flow's training.
        seed: Of the bodies and the noise.
        output: The safetensors file to write.
    """
    spare_inputs(output, prior, instrument)
    sizes: dict[str, Any] = {"count": count, "steps": steps}
    with progress_bar() as progress:
        calderon.calibrate(
            model,
            prior,
            instrument=instrument,
            among=among,
            seed=seed,
            output=output,
            progress=progress,
            **{name: size for name, size in sizes.items() if size is not None},
        )
    print(f"Wrote {output}.")


def evaluate(
    *,
    model: str | None = None,
    data: Path,
    method: Method | None = None,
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
        method: As for reconstruct.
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
            method=method,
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
            Of uncertainty: ranks, limit. Of all methods: comparison.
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

"""A prior or a dataset in, a trained model out."""

from dataclasses import replace
from os import PathLike as OsPath
from pathlib import Path
from typing import Any, Literal

import calderon
from calderon.learning.architectures import ARCHITECTURES, Lattice, usual_architecture
from calderon.runtime.errors import InputError
from calderon.runtime.files import PathLike, check_output, check_space
from calderon.runtime.options import configured, public
from calderon.runtime.progress import Progress, silent

_USUAL_BYTES = 2**24  # A model and its checkpoint.


@public(*ARCHITECTURES.values())
def train(
    prior: "calderon.Prior | None" = None,
    *,
    data: "calderon.Simulation | calderon.Measurement | PathLike | None" = None,
    instrument: Any = None,
    dimension: Literal[2, 3] | None = None,
    architecture: Any = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str | None = None,
    output: PathLike | None = None,
    progress: Progress = silent,
    **options: Any,
) -> "calderon.Model":
    """Train a model on simulated data. The same call resumes after a kill.

    Under `torchrun`, the processes share the simulation and each batch, and the first one writes.

    Args:
        prior: A prior's name or a file of images. In Python also an array, or a function from a
            NumPy generator to an image. With an instrument it is broad by default; for the lattice
            it is objects, and on a sheet touches.
        data: A dataset, in place of a prior.
        instrument: A built-in name, a TOML file or a mesh. Without one, the model takes NtD
            matrices.
        dimension: 3 for the unit ball. By default, that of the data.
        architecture: polar, which is the default and spherical in 3D; lattice, the default for a
            solid, a sheet, or a long or holed body; fno, for the EIT paper's network and recipe;
            or tank or chest, for any usual ring round such a body. In Python also any
            `Architecture`.
        minutes: The budget, simulation included: 0.7 by default, 2.5 with an instrument and 8
            with a solid one. For the FNO it is an hour on a CPU, and the paper's 250 epochs on a
            GPU.
        steps: A budget in steps, which makes the result independent of the machine's speed.
        **options: Listed here.
        seed: The random seed of the bodies, the first weights and the noise.
        device: cpu or cuda. By default, a GPU if there is one.
        output: The safetensors file to write, with checkpoints beside it. The command writes a
            new one here by default.
        progress: Called now and then with the name of a stage and the fraction that is done.
    """
    from calderon.inverse.learned.weights import choose_device
    from calderon.learning.bodies import dimension_of
    from calderon.learning.ranks import is_first, join

    ring = None if instrument is None else calderon.load_instrument(instrument)
    usual = usual_architecture(ring) if options.get("network") is None else "network"
    chosen = configured(usual if architecture is None else architecture, ARCHITECTURES, options)
    if sum(budget is not None for budget in (minutes, steps, options.get("epochs"))) > 1:
        raise InputError("Give the budget in minutes, in steps or in epochs, not in two of them.")
    source: Any = prior if data is None else data
    if own := getattr(chosen, "own_prior", None):
        if not (source is None and ring is None and dimension is None):
            raise InputError(
                f"This architecture draws its own {own} and belts. Give no prior or instrument."
            )
        source, dimension = own, 2
    if source is None and isinstance(chosen, Lattice):
        source = "touches" if ring and ring.is_sheet else "objects"
    if source is None and (ring or dimension == 3):
        source = "broad"
    if source is None or not (prior is None or data is None):
        raise InputError("Give either a prior or a dataset to train on.")
    path = None if output is None else check_output(output)
    if path:
        check_space(path.parent, _USUAL_BYTES)
    place, progress = join(choose_device(device)), progress if is_first() else silent
    budget = calderon.Budget(
        minutes=minutes, steps=steps, seed=seed, device=place, output=path, progress=progress
    )
    bodies = calderon.Bodies(
        source=source,
        labelled=data is not None,
        instrument=ring,
        dimension=dimension_of(source, dimension),
        most=chosen.count,
        seed=seed,
        folder=path and path.absolute().parent,
        progress=progress,
    )
    model = chosen.fit(bodies, budget)
    if hasattr(model, "network") and options.get("network") is None:
        model.network.cpu()
    name = Path(source).name if isinstance(source, str | OsPath) else "custom"
    model = replace(model, training=model.training | {"prior": name})
    if path:
        model = replace(model, name=path.stem)
        if is_first():
            model.save(path)
            if budget.checkpoint:
                budget.checkpoint.unlink(missing_ok=True)
    return model

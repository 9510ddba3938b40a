"""`calderon train` with its default budgets, from nothing to a model."""

import tempfile
from pathlib import Path

from measure import DATA, command, report
from real_data import kit4_distance

import calderon

with tempfile.TemporaryDirectory() as folder:
    model = Path(folder, "model.safetensors")
    report(
        "train --prior shape: seconds",
        command("train", "--prior", "shape", "-o", model)[0],
        at_most=60,
    )
    test = calderon.simulate("shape", 400, seed=2027, grid=384)
    report(
        "  relative L1 at 2% noise",
        calderon.evaluate(model, test, noise=0.02)["relative_l1"],
        at_most=0.264,
    )

    report(
        "train --instrument kit4: seconds",
        command("train", "--instrument", "kit4", "-o", model)[0],
        at_most=180,
    )
    if DATA.is_dir():
        report("  farthest KIT4 object from its place, radii", kit4_distance(model), at_most=0.1)

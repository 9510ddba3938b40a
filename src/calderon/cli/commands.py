"""The commands. Each calls the function of its name, and says what came of it."""

import itertools
import json as json_text
import os
from pathlib import Path
from typing import Any

from cyclopts import App

import calderon
from calderon.cli.signatures import REQUIRED, command_of
from calderon.runtime.files import check_output
from calderon.runtime.words import counted

app = App(
    name="calderon",
    help="Image the conductivity inside a body from currents and voltages on its surface.",
    version=calderon.__version__,
    help_format="plaintext",
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)


def _unused(stem: str, suffix: str) -> Path:
    """A name in this folder that overwrites nothing."""
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (Path(f"{stem}{ending}{suffix}") for ending in endings)
    return next(name for name in names if not os.path.lexists(name))


@app.command
@command_of(calderon.demo)
def demo(progress: object, **options: Any) -> str:
    picture, error = calderon.demo(**options)
    return (
        f"Wrote {picture}: heart and lungs from data with 1% noise, relative L1 error {error:.3f}."
    )


@app.command
@command_of(calderon.reconstruct, positional="FILE...")
def reconstruct(*files: str, output: Any = None, **options: Any) -> str:
    from calderon.cli.live import follow
    from calderon.cli.summary import Summary
    from calderon.data.selection import name_of

    if output is None and files != ("-",):
        output = _unused(name_of(files), ".png")
    if output is not None:
        output = check_output(output, calderon.WRITERS)
    if files == ("-",):
        return follow(output, **options)
    images, summary = calderon.stream(files, **options), Summary()
    images.save(output, summary.watch)
    return "\n".join([*images.notes, f"Wrote {output}: {summary}"])


@app.command
@command_of(calderon.lungs, positional="FILE...")
def lungs(*files: str, output: Any = None, **options: Any) -> str:
    from calderon.cli.summary import aligned
    from calderon.data.selection import name_of

    output = output or _unused(f"{name_of(files)}-lungs", ".png")
    found = calderon.lungs(*files, output=output, **options)
    return "\n".join([*found.notes, aligned(found.summary()), f"Wrote {output}."])


@app.command
@command_of(calderon.inspect, positional="FILE...", json=True)
def inspect(*files: str, progress: object, json: bool = False, **options: Any) -> str:
    found = calderon.inspect(files, **options)
    return json_text.dumps(found.to_dict()) if json else found.summary()


@app.command
@command_of(calderon.simulate, output=REQUIRED)
def simulate(**options: Any) -> str:
    count = len(calderon.simulate(**options).data)
    return f"Wrote {options['output']}: {counted(count, 'sample')}."


@app.command
@command_of(calderon.train)
def train(output: Any = None, **options: Any) -> str:
    output = output or _unused("model", ".safetensors")
    record = calderon.train(output=output, **options).training
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, the first process speaks for all.
        return ""
    return f"Wrote {output}: {record['steps']} steps on {record['bodies']} bodies."


@app.command
@command_of(calderon.calibrate, output=REQUIRED)
def calibrate(**options: Any) -> str:
    calderon.calibrate(**options)
    return f"Wrote {options['output']}."


@app.command
@command_of(calderon.evaluate, json=True, data=REQUIRED)
def evaluate(json: bool = False, **options: Any) -> str:
    scores = calderon.evaluate(**options)
    if json:
        return json_text.dumps(scores)
    forms = dict.fromkeys(scores, ".4g") | {"samples": ""}
    return "\n".join(f"{name:17}{value:{forms[name]}}" for name, value in scores.items())


@app.command
@command_of(calderon.study, positional="NAME", output="calderon-study")
def study(name: str, **options: Any) -> str:
    return "\n".join(f"Wrote {path}" for path in calderon.study(name, **options))

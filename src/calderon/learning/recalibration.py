"""New error bars for a polar operator that is already trained."""

from collections.abc import Sequence
from dataclasses import replace

from calderon.inverse.learned.decoder import RegionDecoder
from calderon.inverse.learned.model import Model
from calderon.inverse.learned.polar import PolarModel
from calderon.learning.architectures import setting
from calderon.learning.bodies import Bodies
from calderon.learning.loop import Schedule
from calderon.learning.polar_bodies import PolarBodies
from calderon.learning.uncertainty import with_error_bars, with_refitted_draws
from calderon.runtime.errors import InputError
from calderon.runtime.table import canonical

_BODIES, _MOST_BODIES, _STEPS = 3000, 40_000, 600


def recalibrated(
    model: Model,
    bodies: Bodies,
    among: Sequence[str],
    count: int | None,
    steps: int | None,
    *,
    draws_only: bool = False,
) -> PolarModel:
    """As `calderon.calibrate`."""
    if not isinstance(model, PolarModel):
        raise InputError("Only polar operators take error bars. Give one from `calderon train`.")
    if model.rings and bodies.instrument is None:
        raise InputError(f"The model was made for {model.rings.name}. Give that instrument.")
    model.check_serves(bodies.instrument)
    if draws_only and (among or not model.uncertainty):
        raise InputError(
            "draws_only goes on from a model's error bars, and leaves its alarm. "
            "Leave it out to fit them all."
        )
    names, own = list(map(canonical, among)), canonical(str(bodies.source))
    if names and own not in names:
        raise InputError("The priors to tell apart leave out the model's own. Name it there too.")
    count = setting("a count of", count, _BODIES, 1, _MOST_BODIES)
    schedule = Schedule(steps=setting("steps", steps, _STEPS, 1, 10**7), seconds=0)
    grid = model.decoder.grid
    # Regions get a finer solver than in training, whose bias would show in their draws' areas.
    cells = 192 if isinstance(model.decoder, RegionDecoder) and not model.rings else 96

    def solved(source: object) -> PolarBodies:
        some = replace(bodies, source=source, most=count)
        return PolarBodies.of(some, *some.on_disk(count), grid, cells)

    usual = solved(bodies.source)
    if not draws_only:
        model = with_error_bars(
            model,
            usual,
            bodies.instrument,
            schedule,
            seed=bodies.seed,
            among=[usual if name == own else solved(name) for name in names],
            progress=bodies.progress,
        )
    return with_refitted_draws(
        model, usual, bodies.instrument, schedule, seed=bodies.seed, progress=bodies.progress
    )

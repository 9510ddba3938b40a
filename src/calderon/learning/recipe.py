"""What the runs of the tank and the lattice operators share: their recipe, and how errors count."""

from dataclasses import dataclass, replace
from typing import Any

from calderon.learning.architectures import MAX_BODIES, Tank, setting
from calderon.learning.loop import Schedule
from calderon.learning.start import RATE_SHARE
from calderon.runtime.errors import InputError

HELD = 1.5
"""Errors of log γ count in full up to this contrast."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides a run, beside its bodies. `start` is the record of an earlier one."""

    schedule: Schedule
    seed: int
    count: int
    batch: int
    width: int
    depth: int
    bfloat16: bool = False
    start: dict[str, Any] | None = None

    def asked(self, options: Tank, start: Any) -> "Recipe":
        """This usual recipe with a user's options, for a new model or one to `start` from."""
        usual = self
        if start:
            if options.width or options.depth:
                raise InputError(
                    "A model that is trained further keeps its size. Leave the size out."
                )
            shape, rate = start.network.shape, RATE_SHARE * self.schedule.rate
            sizes = {"width": shape.hidden_channels, "depth": shape.depth}
            schedule = replace(self.schedule, rate=rate)
            usual = replace(self, schedule=schedule, start=start.training, **sizes)
        return replace(
            usual,
            count=setting("a count of", options.count, usual.count, 1, MAX_BODIES),
            batch=setting("a batch of", options.batch, usual.batch, 4, 4096),
            width=setting("a width of", options.width, usual.width, 4, 1024),
            depth=setting("a depth of", options.depth, usual.depth, 1, 64),
            bfloat16=options.bfloat16,
        )

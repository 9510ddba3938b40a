"""How long work reports on itself; the library never prints."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the name of a stage and the fraction of it that is done."""


def silent(stage: str, fraction: float) -> None:
    """Report nothing."""

"""Giving a command the options and the help of the function of its name."""

import re
from collections.abc import Callable, Sequence
from inspect import Parameter as Argument
from inspect import Signature, getdoc, signature, unwrap
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import Group, Parameter, Token, convert

from calderon.cli.bar import progress_bar
from calderon.inverse.methods import METHODS
from calderon.inverse.options import Imaging, Reading
from calderon.runtime.files import spares_inputs
from calderon.runtime.options import SYNONYMS, declared

_PYTHON_ONLY = "progress", "network", "problem", "rate"
_SHORT = {"output": "-o", "count": "-n"}
REQUIRED = Argument.empty

_HEADINGS = {
    **dict.fromkeys(declared([Reading]), Group("Reading the data", sort_key=1)),
    **dict.fromkeys(declared([Imaging]), Group("Imaging", sort_key=2)),
    **dict.fromkeys(declared(METHODS.values()), Group("For some methods", sort_key=3)),
}
"""Under these, help lists the many options of the commands that read data."""


def _in_any_case(choices: Any, tokens: Sequence[Token]) -> Any:
    return convert(choices, [token.evolve(value=token.value.lower()) for token in tokens])


def _typed(annotation: Any) -> Any:
    """The number, switch or choice that an option takes; all others are text."""
    for kind in annotation, *get_args(annotation):
        if get_origin(kind) is Sequence:
            several = tuple[float, ...] if get_args(kind) == (float,) else tuple[str, ...]
            return Annotated[several, Parameter(consume_multiple=True)]
        if get_origin(kind) is Literal:
            return Annotated[kind, Parameter(converter=_in_any_case)]
        if kind in (bool, int, float):
            return kind
    return str


def _option(argument: Argument, default: Any, heading: Group | None) -> Argument:
    name = argument.name
    aliases = [f"--{other.replace('_', '-')}" for other, own in SYNONYMS.items() if own == name]
    settings = Parameter(
        alias=[*aliases, _SHORT[name]] if name in _SHORT else aliases,
        group=heading or "Parameters",
        negative=f"--no-{name}" if default is True else (),
    )
    annotation: Any = Annotated[_typed(argument.annotation), settings]
    return Argument(name, Argument.KEYWORD_ONLY, default=default, annotation=annotation)


def _unwrapped(function: Callable[..., Any]) -> str:
    """Its docstring with each argument on one line, so that help wraps it to the terminal."""
    return re.sub(r"\n {8}(?=\S)", " ", getdoc(function) or "")


def command_of(
    function: Callable[..., Any], *, positional: str = "", json: bool = False, **defaults: Any
) -> Callable[[Callable[..., str]], Callable[..., None]]:
    """Make a command of `run(**options)`, which is also given `progress` and returns its text.

    Args:
        positional: What help calls the function's first argument, if it is given without a name.
            One that ends in "..." may be given several times.
        json: Whether to add the switch `--json`.
        defaults: Those that differ from the function's.
    """
    own = [a for name, a in signature(function).parameters.items() if name not in _PYTHON_ONLY]
    headings = _HEADINGS if any(a.name == "reference" for a in own) else {}
    written = signature(unwrap(function)).parameters  # These come first, under no heading.
    headings = {name: group for name, group in headings.items() if name not in written}
    named = own[1:] if positional else own
    arguments = [_option(a, defaults.get(a.name, a.default), headings.get(a.name)) for a in named]
    if positional.endswith("..."):
        text: Any = Annotated[str, Parameter(name=positional[:-3], required=True)]
        arguments.insert(0, Argument(own[0].name, Argument.VAR_POSITIONAL, annotation=text))
    elif positional:
        text = Annotated[str, Parameter(name=positional, allow_leading_hyphen=True)]
        arguments.insert(0, Argument(own[0].name, Argument.POSITIONAL_ONLY, annotation=text))
    if json:
        switch = Annotated[bool, Parameter(help="Print JSON.", negative=())]
        arguments.append(Argument("json", Argument.KEYWORD_ONLY, default=False, annotation=switch))

    def decorate(run: Callable[..., str]) -> Callable[..., None]:
        def command(*given: str, **options: Any) -> None:
            with progress_bar() as progress:
                text = spares_inputs(run)(*given, progress=progress, **defaults | options)
            print(text, end="\n" * bool(text))

        command.__name__, command.__doc__ = function.__name__, _unwrapped(function)
        command.__signature__ = Signature(arguments)  # type: ignore[attr-defined]
        return command

    return decorate

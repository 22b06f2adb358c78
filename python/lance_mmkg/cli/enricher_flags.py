"""A flag for each registered enricher."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from lance_mmkg.enrichers.registry import options

Command = Callable[..., None]

SpeechModelOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The name or folder of Whisper, for speech.")
]
SoundModelOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The name or folder of Whisper, for sounds.")
]


def with_enricher_flags(*, with_defaults: bool) -> Callable[[Command], Command]:
    """Show Typer the flags in place of a command's last parameter, `**enrichers`."""

    def decorate(command: Any) -> Command:
        *parameters, _ = inspect.signature(command).parameters.values()
        for name, enricher in options().items():
            flag, is_on = name.replace("_", "-"), with_defaults and enricher.default
            spelling = f"--{flag}/--no-{flag}" if is_on else f"--{flag}"
            option = typer.Option(spelling, help=enricher.help, rich_help_panel="Enrichers")
            kind: Any = Annotated[bool, option]
            command.__annotations__[name] = kind
            parameters.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=is_on, annotation=kind
                )
            )
        command.__signature__ = inspect.Signature(parameters)
        return command

    return decorate

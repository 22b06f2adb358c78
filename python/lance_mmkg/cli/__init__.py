"""The `mmkg` command. Each subcommand is a like-named function in a like-named module."""

import os
from collections.abc import Sequence
from importlib import import_module

import typer

from lance_mmkg.cli.output import print_error
from lance_mmkg.errors import InternalError, MmkgError

COMMANDS = [
    "ingest",
    "enrich",
    "reembed",
    "tag",
    "untag",
    "add-types",
    "link",
    "unlink",
    "update",
    "merge",
    "delete",
    "drop-columns",
    "schema",
    "info",
    "check",
    "rm",
    "compact",
    "backup",
    "restore",
    "index",
    "query",
    "search",
    "supercut",
    "ask",
    "serve",
    "mcp",
]


def build_app() -> typer.Typer:
    """The application with every subcommand registered."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="A multimodal knowledge graph in one Lance folder.")(lambda: None)
    for name in COMMANDS:
        function = name.replace("-", "_")
        app.command(name)(getattr(import_module(f"{__name__}.{function}"), function))
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status. An expected failure prints one line."""
    # Lance warns of conflicts and cleanups that the store handles.
    os.environ.setdefault("LANCE_LOG", "error")
    try:
        build_app()(arguments, prog_name="mmkg")
    except SystemExit as finished:
        return int(finished.code or 0)
    except (MmkgError, OSError) as error:
        print_error(str(error))
        return 1
    except InternalError as error:
        print_error(error.report)
        return os.EX_SOFTWARE
    return 0

"""The `mmkg` command. Each subcommand is a like-named function in a like-named module."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from lance_mmkg.cli.output import print_error
from lance_mmkg.errors import InternalError, MmkgError

COMMANDS = [
    "ingest",
    "enrich",
    "reembed",
    "people",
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
    "transcript",
    "supercut",
    "ask",
    "serve",
    "mcp",
]


def build_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    """The application with some subcommands registered, or every one."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="A multimodal knowledge graph in one Lance folder.")(lambda: None)
    for name in commands:
        function = name.replace("-", "_")
        app.command(name)(getattr(import_module(f"{__name__}.{function}"), function))
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status. An expected failure prints one line."""
    # Lance warns of conflicts and cleanups that the store handles.
    os.environ.setdefault("LANCE_LOG", "error")
    named = [
        name for name in (sys.argv[1:] if arguments is None else arguments)[:1] if name in COMMANDS
    ]
    if arguments is None and named == ["search"]:
        _travel_light()
    try:
        build_app(named or COMMANDS)(arguments, prog_name="mmkg")
    except SystemExit as finished:
        return int(finished.code or 0)
    except (MmkgError, OSError) as error:
        print_error(str(error))
        return 1
    except InternalError as error:
        print_error(error.report)
        return os.EX_SOFTWARE
    return 0


class _WithoutPandas:
    """pyarrow imports pandas wherever it is installed, which takes as long as loading a model."""

    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError("this command runs without pandas", name=fullname)


def _travel_light() -> None:
    """Spare a process that will end after one search the start-up work that it has no use for."""
    gc.disable()
    atexit.register(gc.freeze)  # Python would collect once more as it exits.
    sys.meta_path.insert(0, _WithoutPandas())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

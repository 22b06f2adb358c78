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
    if arguments is None and named in (["query"], ["search"]):
        _shorten_startup()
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
    """An import hook under which pandas seems not to be installed."""

    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError("this command runs without pandas", name=fullname)


def _shorten_startup() -> None:
    """Spare a process that will end after one answer the start-up work that it has no use for."""
    gc.disable()
    atexit.register(_skip_last_collection)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # pyarrow looks for pandas here, and importing it takes as long as loading a model. The hook
    # must not stay, since it would fail PyTorch's own search for pandas.
    sys.meta_path.insert(0, hook := _WithoutPandas())
    try:
        import_module("pyarrow.dataset")
    finally:
        sys.meta_path.remove(hook)


def _skip_last_collection() -> None:
    # PyTorch's compiler reports whatever is left uncollected as a leak.
    if "torch" not in sys.modules:
        gc.freeze()

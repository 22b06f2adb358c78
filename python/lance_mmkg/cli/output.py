"""What the commands print. File names and stored text must not be able to drive a terminal."""

import dataclasses
import json
import re
import sys
from datetime import date
from typing import Any

# Control codes, line separators, codes that reorder text, and bytes of a name that were not UTF-8.
_UNSAFE_IN_JSON = "\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE = re.compile(f"[\x00-\x1f{_UNSAFE_IN_JSON}]")
_LEFT_BY_JSON = re.compile(f"[{_UNSAFE_IN_JSON}]")


def printable(text: str) -> str:
    """The text on one line, with its control codes spelled out. For rich's tables and bars."""
    return _UNSAFE.sub(lambda code: ascii(code[0])[1:-1], text)


def print_lines(*lines: str, stderr: bool = False) -> None:
    """Print each text as one line."""
    _write("\n".join(map(printable, lines)), stderr)


def print_json(value: Any, indent: int | None = 2) -> None:
    """Print one JSON document."""
    text = json.dumps(value, indent=indent, ensure_ascii=False, default=_jsonable)
    _write(_LEFT_BY_JSON.sub(lambda code: f"\\u{ord(code[0]):04x}", text))


def print_commit(version: int, what: str, as_json: bool, **details: Any) -> None:
    """Say which version a command made. JSON has the `details` in place of `what`."""
    if as_json:
        print_json({"version": version, **details})
    else:
        print_lines(f"version {version}: {what}")


def print_error(message: str) -> None:
    """Report a failure on one line."""
    print_lines(" ".join(["error:", *message.splitlines()]), stderr=True)


def _write(text: str, stderr: bool = False) -> None:
    print(text, file=sys.stderr if stderr else sys.stdout, flush=True)


def _jsonable(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.isoformat() if isinstance(value, date) else str(value)

"""Error messages as HTTP and MCP clients get them: with the cause, and with no local path."""

import logging
import re
from urllib.parse import quote

from lance_mmkg.errors import InternalError, InvalidInputError, NotFoundError, QueryError

# Lance drops a path's first slash, so any word with two slashes counts, unless it is an address.
_PATH = re.compile(
    r"""(?<![^\s'"`(\[{=,])(?!https?://|s3://|<graph>)"""
    r"""(?:[\w-]+:(?!//))?(?:file:|[~.]{0,2}/[^\s/]|[^\s/'"`(\[{=,]+/[^\s/]*/)"""
)
_RUST_SOURCE = re.compile(r"[^\s(]*/(?=[^\s/]+/src/\S+\.rs)")

_log = logging.getLogger(__name__)


def public_message(failure: Exception | str, graph_uri: str) -> str:
    """What a client may read of a failure. If anything is left out, the log gets all of it."""
    whole = failure.report if isinstance(failure, InternalError) else str(failure)
    folder = "|".join(re.escape(form.lstrip("/")) for form in (graph_uri, quote(graph_uri)))
    shown = re.sub(rf"(?:file://)?/(?:{folder})\b|\b(?:{folder})(?=/)", "<graph>", whole)
    quotes_the_request = isinstance(failure, QueryError | InvalidInputError | NotFoundError)
    if isinstance(failure, InternalError):
        shown = _RUST_SOURCE.sub("", shown)
    elif not quotes_the_request and (path := _PATH.search(shown)):
        # A path may hold spaces, so nothing says where it ends.
        shown = f"{shown[: path.start()]}... (the server's log has the rest)"
    if shown != whole or isinstance(failure, InternalError):
        _log.error("%r", whole)
    return shown

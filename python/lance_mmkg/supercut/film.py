"""Write a supercut."""

import os
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lance_mmkg.cancellation import check_cancelled
from lance_mmkg.errors import InvalidInputError, MediaError
from lance_mmkg.store import GraphStore
from lance_mmkg.supercut.cuts import Cut, Part, plan_cuts

_SUFFIXES = (".mp4", ".m4v", ".mov", "", ".otio")


@dataclass(frozen=True)
class Supercut:
    """A film or a timeline that has been written."""

    path: Path
    parts: int
    duration: float
    """In seconds: the sum of its parts."""
    copied: bool
    """Whether the pictures were copied as they are stored, with no re-encoding."""


def supercut(
    graph: GraphStore, parts: Part | Iterable[Part], path: str | os.PathLike[str]
) -> Supercut:
    """Join moments and nodes, in the order given. See `MediaGraph.supercut`."""
    path = Path(path)
    if path.suffix.lower() not in _SUFFIXES or path.is_dir():
        raise InvalidInputError(
            f"a supercut is an MP4 file or a timeline, so {path} should end in .mp4 or .otio"
        )
    check_cancelled()
    graph = graph.snapshot()
    cuts, load = plan_cuts(graph, parts), partial(_payload, graph)
    path.parent.mkdir(parents=True, exist_ok=True)
    # A failure must not leave half a film, nor destroy an earlier one.
    unfinished = path.with_name(f".{uuid.uuid4()}{path.suffix}")
    try:
        unfinished.touch()
        if path.suffix.lower() == ".otio":
            from lance_mmkg.supercut.otio import write_timeline

            duration, copied = write_timeline(graph, cuts, load, path.stem, unfinished), False
        else:
            duration, copied = _write_film(cuts, load, unfinished)
        unfinished.replace(path)
    except OSError as error:
        raise MediaError(f"cannot write {path}: {error.strerror}") from error
    finally:
        unfinished.unlink(missing_ok=True)
    return Supercut(path, len(cuts), duration, copied)


def _write_film(
    cuts: Sequence[Cut], load: Callable[[str], bytes], path: Path
) -> tuple[float, bool]:
    from lance_mmkg.media.join import Piece, join

    runs: list[list[Piece]] = []
    for index, cut in enumerate(cuts):
        if not (index and cuts[index - 1].leads_to(cut)):
            runs.append([])
        runs[-1] += map(Piece._make, cut.pieces())
    return join(runs, load, path)


def _payload(graph: GraphStore, node_id: str) -> bytes:
    check_cancelled()
    [payload] = graph.payloads([node_id])
    if not payload:
        raise InvalidInputError(f"node {node_id!r} has no payload to put in a supercut")
    return payload

"""Conversations, kept in SQLite so that they outlive the process, but not what they quote.

Each turn lists its sources. Once one of them is removed or reworded, the turn is deleted, and so
are the session's later turns, which the model wrote with that one in view.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from uuid import NAMESPACE_URL, uuid5

from lance_mmkg.errors import StoreError
from lance_mmkg.store import MEDIA, GraphStore
from lance_mmkg.store.manifests import UNREADABLE

REMEMBERED_TURNS = 8

_FILE = "conversations.sqlite"

# One row a turn, not a LangGraph checkpoint: two questions at once would overwrite each other's.
# A file's `user_version` counts the statements that it has had. Release 0.1.0 made the first two
# without counting them, and its turns have no graph and no sources.
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS turns (session_id TEXT, question TEXT, query TEXT, answer TEXT)",
    "CREATE INDEX IF NOT EXISTS turns_by_session ON turns (session_id)",
    "ALTER TABLE turns ADD COLUMN graph_id TEXT",
    "ALTER TABLE turns ADD COLUMN sources TEXT",
)
# MMKG_CONVERSATIONS may name one file for several graphs.
_IN_SESSION = "session_id = ? AND (graph_id = ? OR graph_id IS NULL)"
_DELETE_UNSOURCED = """
    DELETE FROM turns WHERE session_id IN (SELECT session_id FROM turns WHERE sources IS NULL)"""

_NODES = "MATCH (n:Media|ScreenText) WHERE n.id IN $ids RETURN n.id AS id, n.text AS text"
_ASSETS = "MATCH (a:Asset) WHERE a.id IN $ids RETURN a.id AS id, a.name AS text"
_PEOPLE = "MATCH (a:Person) WHERE a.id IN $ids RETURN a.id AS id, a.name AS text"
_NAMED = """
    MATCH (a:%s) WHERE toLower($text) CONTAINS toLower(a.name)
    RETURN a.id AS id, a.name AS text"""

Source = tuple[str, int | None]
"""A node's, an asset's or a person's id, and the checksum of its text or name if it has one."""


class Turn(NamedTuple):
    question: str
    query: str
    """What was searched for."""
    answer: str


class Conversation:
    """One session's turns about one graph."""

    def __init__(self, graph: GraphStore, session_id: str) -> None:
        self._graph, self.session_id = graph, session_id
        self._path, self._key = _databases_of(graph)[0], (session_id, graph.id)

    def recent_turns(self) -> list[Turn]:
        """The latest turns, oldest first."""
        with _opened(self._path) as database:
            _delete_outdated(database, self._graph, self.session_id)
            rows = database.execute(
                f"SELECT question, query, answer, sources FROM turns WHERE {_IN_SESSION} "
                "ORDER BY rowid DESC LIMIT ?",
                (*self._key, REMEMBERED_TURNS),
            ).fetchall()
        # A turn with no sources may quote what release 0.1.0 went on to remove.
        shows_all = all(sources for *_, sources in rows) or _has_only_grown(self._graph)
        return [Turn(*turn) for *turn, sources in rows[::-1] if sources or shows_all]

    def add(self, turn: Turn, history: Sequence[Turn], ids: Sequence[str]) -> None:
        """Store a turn that drew on earlier turns, nodes and assets, unless any has gone."""
        said = " ".join([self.session_id, *turn])
        sources = _sources(self._graph, _NODES, ids=ids) | _sources(self._graph, _ASSETS, ids=ids)
        for label in ("Asset", "Person"):
            sources |= _sources(self._graph, _NAMED % label, text=said)
        find = f"SELECT 1 FROM turns WHERE {_IN_SESSION} AND (question, query, answer) = (?, ?, ?)"
        with _opened(self._path) as database:
            if all(database.execute(find, (*self._key, *seen)).fetchone() for seen in history):
                database.execute(
                    "INSERT INTO turns VALUES (?, ?, ?, ?, ?, ?)",
                    (self.session_id, *turn, self._graph.id, json.dumps(list(sources))),
                )
                _delete_outdated(database, self._graph, self.session_id)


def forget_removed(graph: GraphStore, *, unsourced: bool) -> None:
    """Erase the turns that drew on what the graph no longer holds.

    With `unsourced`, also the sessions with turns that list no sources, which may quote anything.
    """
    for path in filter(Path.is_file, _databases_of(graph)):
        _erase(path, graph, unsourced)


def copy_conversations(graph: GraphStore, folder: Path) -> None:
    """Give a backup the turns in the graph's folder, but for those about what it lacks."""
    source, target = Path(graph.uri, _FILE), folder / _FILE
    if not source.is_file():
        return
    with (
        _explained(source, "the graph is backed up, but not its conversations"),
        closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", timeout=60, uri=True)) as original,
        closing(sqlite3.connect(target)) as copy,
    ):
        original.backup(copy)
    _erase(target, GraphStore.open(folder), unsourced=False)


def _erase(path: Path, graph: GraphStore, unsourced: bool) -> None:
    with _opened(path, "the graph is up to date, but its conversations are not") as database:
        if unsourced:
            database.execute(_DELETE_UNSOURCED)
        _delete_outdated(database, graph, None)
        database.commit()
        # Rows that SQLite has moved between pages leave copies, which only this clears.
        database.execute("VACUUM")


def _has_only_grown(graph: GraphStore) -> bool:
    """Whether the graph's history is whole, and shows that no node was ever removed."""
    try:
        versions = graph.table(MEDIA).versions()
    except UNREADABLE:
        return False
    counts = [int(version["metadata"]["total_rows"]) for version in versions]
    return versions[0]["version"] == 1 and counts == sorted(counts)


def _delete_outdated(database: sqlite3.Connection, graph: GraphStore, session: str | None) -> None:
    """Hold one session's turns, or everyone's, to the graph's latest version."""
    select = "SELECT rowid, session_id, sources FROM turns WHERE graph_id = ?"
    if session is None:
        rows = database.execute(select, (graph.id,))
    else:
        rows = database.execute(f"{select} AND session_id = ?", (graph.id, session))
    turns = [(row, owner, set(map(tuple, json.loads(sources)))) for row, owner, sources in rows]
    ids = list({id_ for *_, sources in turns for id_, _ in sources})
    if not ids:
        return
    latest = graph.snapshot()
    latest.refresh()
    present = {s for kind in (_NODES, _ASSETS, _PEOPLE) for s in _sources(latest, kind, ids=ids)}
    present |= {(id_, None) for id_, _ in present}
    database.executemany(
        f"DELETE FROM turns WHERE {_IN_SESSION} AND rowid >= ?",
        [(owner, graph.id, row) for row, owner, sources in turns if not sources <= present],
    )


def _sources(graph: GraphStore, cypher: str, **parameters: object) -> set[Source]:
    rows = graph.query(cypher, parameters).to_pylist()
    return {(row["id"], zlib.crc32(row["text"].encode()) if row["text"] else None) for row in rows}


@contextmanager
def _opened(path: Path, failure: str = "cannot keep conversations") -> Iterator[sqlite3.Connection]:
    """The file, in a transaction that keeps other writers out."""
    with _explained(path, failure):
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60)) as database, database:
            database.execute("PRAGMA secure_delete = ON")
            database.execute("BEGIN IMMEDIATE")
            (done,) = database.execute("PRAGMA user_version").fetchone()
            for count, statement in enumerate(_SCHEMA[done:], done + 1):
                database.execute(statement)
                database.execute(f"PRAGMA user_version = {count}")
            yield database


@contextmanager
def _explained(path: Path, failure: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            remedy = f"their file is damaged, so delete {path}"
        else:
            remedy = f"MMKG_CONVERSATIONS can name another file than {path}"
        raise StoreError(f"{failure} ({error}); {remedy}") from error


def _databases_of(graph: GraphStore) -> list[Path]:
    """The file for new turns, and then the others that may hold earlier ones."""
    chosen = os.environ.get("MMKG_CONVERSATIONS")
    paths = [Path(chosen).expanduser()] if chosen else []
    if os.access(graph.uri, os.W_OK):
        paths.append(Path(graph.uri, _FILE))
    name = f"{uuid5(NAMESPACE_URL, graph.uri)}.sqlite"
    return [*paths, Path("~/.local/state/lance-mmkg", name).expanduser()]

"""Conversations, kept in SQLite so that they outlive the process."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from uuid import NAMESPACE_URL, uuid5

from lance_mmkg.errors import StoreError

REMEMBERED_TURNS = 8

# One row a turn, not a LangGraph checkpoint: two questions at once would overwrite each other's.
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS turns (session_id TEXT, question TEXT, query TEXT, answer TEXT);
    CREATE INDEX IF NOT EXISTS turns_by_session ON turns (session_id);"""


class Turn(NamedTuple):
    question: str
    query: str
    """What was searched for."""
    answer: str


class Conversation:
    """One session's turns about one graph."""

    def __init__(self, graph_uri: str, session_id: str) -> None:
        self._path, self.session_id = _database_of(graph_uri), session_id

    def recent_turns(self) -> list[Turn]:
        """The latest turns, oldest first."""
        with self._database() as database:
            rows = database.execute(
                "SELECT question, query, answer FROM turns WHERE session_id = ? "
                "ORDER BY rowid DESC LIMIT ?",
                (self.session_id, REMEMBERED_TURNS),
            )
            return [Turn(*row) for row in rows][::-1]

    def add(self, turn: Turn) -> None:
        """Store a turn."""
        with self._database() as database:
            database.execute("INSERT INTO turns VALUES (?, ?, ?, ?)", (self.session_id, *turn))

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.executescript(_SCHEMA)
                yield database
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"cannot keep conversations in {self._path} ({error}); "
                "MMKG_CONVERSATIONS can name another file"
            ) from error


def _database_of(graph_uri: str) -> Path:
    if chosen := os.environ.get("MMKG_CONVERSATIONS"):
        return Path(chosen).expanduser()
    if os.access(graph_uri, os.W_OK):
        return Path(graph_uri, "conversations.sqlite")
    return Path.home() / ".local/state/lance-mmkg" / f"{uuid5(NAMESPACE_URL, graph_uri)}.sqlite"

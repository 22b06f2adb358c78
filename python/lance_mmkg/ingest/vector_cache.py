"""The vectors that `reembed` has made so far, on disk so that they outlast a kill."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np
from filelock import FileLock
from platformdirs import user_state_path

from lance_mmkg.errors import StoreError


class VectorCache:
    """Vectors by a key that names their model and input. None marks an unreadable input."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        with database:  # What an earlier run could not read may have been repaired.
            database.execute("DELETE FROM vectors WHERE vector IS NULL")

    def __contains__(self, key: str) -> bool:
        return self._select("1", key) is not None

    def __getitem__(self, key: str) -> np.ndarray | None:
        (vector,) = self._select("vector", key)
        return None if vector is None else np.frombuffer(vector, np.float32)

    def add(self, keys: Sequence[str], vectors: Iterable[np.ndarray | None]) -> None:
        stored = (None if v is None else np.asarray(v, np.float32).tobytes() for v in vectors)
        with self._database:
            self._database.executemany(
                "REPLACE INTO vectors VALUES (?, ?)", zip(map(_digest, keys), stored, strict=True)
            )

    def _select(self, column: str, key: str) -> tuple:
        query = f"SELECT {column} FROM vectors WHERE key = ?"
        return self._database.execute(query, [_digest(key)]).fetchone()


@contextmanager
def vector_cache(graph_uri: str) -> Iterator[VectorCache]:
    """A graph's cache, for one process at a time. It is deleted if the block ends well."""
    path = user_state_path("lance-mmkg") / "reembed" / _digest(graph_uri).hex()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        try:
            with closing(sqlite3.connect(path)) as database:
                yield VectorCache(database)
        except sqlite3.Error as error:
            raise StoreError(f"cannot keep the new vectors in {path}: {error}") from error
        path.unlink()


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()

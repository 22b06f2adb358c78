"""What one request may ask of the server."""

from dataclasses import dataclass

MIB = 1 << 20


@dataclass(frozen=True)
class Limits:
    """Limits on requests. One that is passed gives a 4xx that names it."""

    upload_bytes: int = 8192 * MIB
    """The body of an upload."""
    body_bytes: int = 16 * MIB
    """The body of any other request."""
    waiting_jobs: int = 100
    """Uploads that are queued or being ingested."""
    query_seconds: float = 30.0
    """A Cypher query, with the writing of its JSON."""
    query_memory_bytes: int = 1024 * MIB
    """The working memory of a Cypher query."""
    result_rows: int = 100_000
    """The rows of a query's result."""
    result_bytes: int = 64 * MIB
    """A query's result, counted as Arrow data with its payloads."""


def size_text(size: int) -> str:
    """A limit as a message states it."""
    return f"{size} bytes" if size % MIB else f"{size // MIB} MiB"

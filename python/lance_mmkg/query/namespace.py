"""Finds tables by name in a folder."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from lance_mmkg.errors import QueryError


class DirNamespace:
    """A folder or object store prefix in which table `T` is the Lance dataset `T.lance`."""

    def __init__(
        self, base_uri: str | os.PathLike[str], storage_options: Mapping[str, str] | None = None
    ) -> None:
        self.base_uri = os.fspath(base_uri).rstrip("/")
        self._storage_options = dict(storage_options or {})

    def open(self, names: Iterable[str]) -> dict[str, Any]:
        """The latest version of each table. Raises `QueryError` if one cannot be opened."""
        import lance

        datasets = {}
        for name in names:
            uri = f"{self.base_uri}/{name}.lance"
            try:
                datasets[name] = lance.dataset(uri, storage_options=self._storage_options)
            except (ValueError, OSError) as error:
                raise QueryError(f"cannot open table {name} at {uri}: {error}") from error
        return datasets

    def __repr__(self) -> str:
        return f"DirNamespace({self.base_uri!r})"

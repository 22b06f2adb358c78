"""SQL over tables, as in lance-graph, with the similarity functions and `temporal_window`."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from lance_mmkg import _native
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.query.tables import arrow_table, unwrap_lancedb


class SqlEngine:
    """Tables that are read once, whole, and then queried any number of times.

    A table's name is taken in lower case, and its columns' names as they are.
    """

    def __init__(self, datasets: Mapping[str, Any]) -> None:
        if not datasets:
            raise InvalidInputError("No input datasets provided; give a dict of tables by name")
        self._session = _session(_tables(datasets))

    def execute(self, sql: str) -> pa.Table:
        """Run a statement and return all its rows. Raises `QueryError` if it is not valid."""
        return pa.table(self._session.execute(sql))

    def __repr__(self) -> str:
        return "SqlEngine(...)"


class SqlQuery:
    """One statement, to run on any tables. Their names and their columns' are put in lower case."""

    def __init__(self, sql: str) -> None:
        self._sql = sql

    def sql(self) -> str:
        """The statement as it was given."""
        return self._sql

    def execute(self, datasets: Mapping[str, Any]) -> pa.Table:
        """Run the statement and return all its rows. Raises `QueryError` if it is not valid."""
        tables = _tables(datasets)
        folded = {n: t.rename_columns([*map(str.lower, t.column_names)]) for n, t in tables.items()}
        return pa.table(_session(folded).execute(self._sql))

    def explain(self, datasets: Mapping[str, Any]) -> str:
        """The statement's logical and physical plans."""
        plans = SqlQuery(f"EXPLAIN {self._sql}").execute(datasets).to_pydict().values()
        return "\n\n".join(
            f"== {kind.replace('_', ' ').title()} ==\n{plan}"
            for kind, plan in zip(*plans, strict=True)
        )

    def __repr__(self) -> str:
        return f'SqlQuery("{self._sql}")'


def _tables(datasets: Mapping[str, Any]) -> dict[str, pa.Table]:
    return {
        name: arrow_table(f"table {name}", unwrap_lancedb(data), keep=True)
        for name, data in datasets.items()
    }


def _session(tables: Mapping[str, pa.Table]) -> _native.SqlSession:
    return _native.SqlSession([(name.lower(), rows) for name, rows in tables.items()])

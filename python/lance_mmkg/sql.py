"""The similarity functions and a graph's tables, for datafusion-python.

Everything passes through pyarrow, since DataFusion's own FFI crashes across major versions.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset

from lance_mmkg.errors import needs_extra
from lance_mmkg.query import CypherEngine, functions
from lance_mmkg.query.tables import arrow_table, lance_source

with needs_extra("sql"):
    import datafusion

_ROWS_PER_BATCH = 8192
_PAYLOAD_TYPES = (pa.binary(), pa.large_binary())
_ROW = "_rowoffset"


def register(context: datafusion.SessionContext, graph: Any = None) -> None:
    """Add the similarity functions to `context`, and the tables of `graph` if one is given.

    `graph` is a `MediaGraph` or a `CypherEngine`. Its tables are registered as they are now,
    replacing any of the same name, and read only when a query needs them.
    """
    vector = pa.list_(pa.float32())
    signatures = {name: [vector, vector] for name in functions.SIMILARITIES}
    signatures |= {name: [vector, vector, pa.utf8()] for name in functions.WITH_METRIC}
    for name, arguments in signatures.items():
        call = partial(functions.call, name)
        context.register_udf(datafusion.udf(call, arguments, pa.float32(), "immutable", name))
    if graph is None:
        return
    engine = graph if isinstance(graph, CypherEngine) else graph.engine
    for name, data in engine.datasets.items():
        source = lance_source(data)
        if source is None:
            table = context.from_arrow(arrow_table(f"table {name}", data))
        else:
            table = _view(context, name, source)
        # SQL folds a name that is not quoted to lower case.
        quoted = _quote(name.lower())
        context.deregister_table(quoted)
        context.register_table(quoted, table)


def _view(context: datafusion.SessionContext, name: str, source: Any) -> datafusion.DataFrame:
    """A table whose payloads are read only for the rows that pass a query's filters."""
    columns = []
    for field in source.schema:
        if field.type in _PAYLOAD_TYPES:
            take = partial(_take, source, field.name)
            fetch = datafusion.udf(
                take, [pa.uint64()], field.type, "stable", f"{name}.{field.name}"
            )
            columns.append(fetch(datafusion.col(_ROW)).alias(field.name))
        else:
            columns.append(datafusion.col(_quote(field.name)))
    # Without the limit DataFusion hands filters to pyarrow, whose NOT IN keeps nulls.
    return context.read_table(_Rows(source)).limit(source.num_rows).select(*columns)


def _take(source: Any, column: str, rows: pa.UInt64Array) -> pa.Array:
    ascending, order = np.unique(rows.to_numpy(), return_inverse=True)
    return source.take(column, pa.array(ascending))[0].combine_chunks().take(order)


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class _Rows(pyarrow.dataset.Dataset):
    """As much of a pyarrow dataset as DataFusion calls, which pylance's own does not supply.

    It has row numbers in place of payloads, and is its own scanner and single fragment.
    """

    def __init__(self, source: Any, columns: list[str] | None = None) -> None:
        self._source = source
        fields = {field.name: field for field in source.schema if field.type not in _PAYLOAD_TYPES}
        fields[_ROW] = pa.field(_ROW, pa.uint64())
        self.projected_schema = pa.schema(
            fields[n] for n in (fields if columns is None else columns)
        )

    @property
    def schema(self) -> pa.Schema:
        return self.projected_schema

    def get_fragments(self, filter: None = None) -> list["_Rows"]:
        return [self]

    def scanner(self, *_: Any, columns: list[str] | None = None, **__: Any) -> "_Rows":
        return _Rows(self._source, columns)

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        names, total = self.schema.names, self._source.num_rows
        for start in range(0, total, _ROWS_PER_BATCH):
            length = min(_ROWS_PER_BATCH, total - start)
            columns = {n: self._source.scan(n, start, length)[0] for n in names if n != _ROW}
            columns[_ROW] = np.arange(start, start + length, dtype=np.uint64)
            yield from pa.table(columns).select(names).to_batches()

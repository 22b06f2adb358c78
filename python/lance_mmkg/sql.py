"""The similarity functions and a graph's tables, for datafusion-python.

Everything passes through pyarrow, since DataFusion's own FFI crashes across major versions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset

from lance_mmkg.errors import needs_extra
from lance_mmkg.query import CypherEngine, functions
from lance_mmkg.query.tables import arrow_stream, lance_source

with needs_extra("sql"):
    import datafusion

_ROWS_PER_BATCH = 8192
_PAYLOADS_PER_BATCH = 128


def register(context: datafusion.SessionContext, graph: Any = None) -> None:
    """Add the similarity functions to `context`, and the tables of `graph` if one is given.

    `graph` is a `MediaGraph` or a `CypherEngine`. Its tables are registered as they are now,
    replacing any of the same name, and read only when a query needs them.
    """
    vector = pa.list_(pa.float32())
    signatures = dict.fromkeys(functions.SIMILARITIES, (vector, vector))
    signatures |= dict.fromkeys(functions.WITH_METRIC, (vector, vector, pa.utf8()))
    for name, arguments in signatures.items():
        call = partial(functions.call, name)
        context.register_udf(datafusion.udf(call, list(arguments), pa.float32(), "immutable", name))
    if graph is None:
        return
    engine = graph if isinstance(graph, CypherEngine) else graph.engine
    for name, data in engine.datasets.items():
        source = lance_source(data)
        if source is None:
            table = pyarrow.dataset.dataset(pa.table(arrow_stream(f"table {name}", data)))
        else:
            table = _LanceTable(source)
        # SQL folds a name that is not quoted to lower case.
        quoted = '"' + name.lower().replace('"', '""') + '"'
        context.deregister_table(quoted)
        context.register_table(quoted, table)


class _LanceTable(pyarrow.dataset.Dataset):
    """As much of a pyarrow dataset as DataFusion calls, which pylance's own does not supply.

    It is also its own single fragment.
    """

    def __init__(self, source: Any) -> None:
        self._source = source

    @property
    def schema(self) -> pa.Schema:
        return self._source.schema

    def get_fragments(self, filter: Any = None) -> list["_LanceTable"]:
        return [self]

    def scanner(
        self, *_: Any, columns: list[str] | None = None, filter: Any = None, **__: Any
    ) -> "_Scan":
        names = self.schema.names if columns is None else columns
        return _Scan(self._source, pa.schema([self.schema.field(n) for n in names]), filter)


@dataclass
class _Scan:
    """Filters first, and reads the other columns only for the rows that pass."""

    source: Any
    projected_schema: pa.Schema
    condition: pyarrow.dataset.Expression | None

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        schema = self.projected_schema
        has_payloads = any(kind in (pa.binary(), pa.large_binary()) for kind in schema.types)
        step = _PAYLOADS_PER_BATCH if has_payloads else _ROWS_PER_BATCH
        for start in range(0, self.source.num_rows, _ROWS_PER_BATCH):
            passing = self._passing(start, min(_ROWS_PER_BATCH, self.source.num_rows - start))
            for first in range(0, len(passing), step):
                rows = passing[first : first + step]
                if not schema.names:
                    yield pa.record_batch({"row": rows}).select([])
                    continue
                columns = [self.source.take(name, rows)[0] for name in schema.names]
                yield from pa.table(columns, schema=schema).to_batches()

    def _passing(self, start: int, length: int) -> pa.UInt64Array:
        rows = pa.array(np.arange(start, start + length, dtype=np.uint64))
        if self.condition is None:
            return rows
        # An expression does not list its columns, but its text holds all their names.
        names = [name for name in self.source.schema.names if name in str(self.condition)]
        columns = [self.source.scan(name, start, length)[0] for name in names]
        tested = pa.table([rows, *columns], names=["_rowoffset", *names])
        return tested.filter(self.condition)[0].combine_chunks()

"""A table as remote callers may query it: with no local path in it."""

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.query.lance_source import LanceSource

_COLUMN = "source_url"
_REMOTE = r"^(https?|ftps?|rt[sm]ps?|s3a?|gs|az|abfss?|hf)://"
_BARE_NAME = r"^[^/\\:]*$"


class SourceWithoutPaths(LanceSource):
    """Reads a `source_url` as null unless it is a remote address or a bare name.

    The engine never sees the path, so no expression, filter or order can give it away.
    """

    def scan(self, column: str, start: int, length: int) -> pa.Table:
        return _masked_column(super().scan(column, start, length))

    def take(self, column: str, rows: pa.UInt64Array) -> pa.Table:
        return _masked_column(super().take(column, rows))


def _masked_column(table: pa.Table) -> pa.Table:
    (field,) = table.schema
    if field.name != _COLUMN and not pa.types.is_struct(field.type):
        return table
    chunks = [_masked(field.name, chunk) for chunk in table.column(0).chunks]
    return pa.table([pa.chunked_array(chunks, field.type)], table.schema)


def _masked(name: str, values: pa.Array) -> pa.Array:
    if isinstance(values, pa.StructArray) and _COLUMN in values.type.names:
        fields = list(values.type)
        children = [_masked(field.name, values.field(n)) for n, field in enumerate(fields)]
        return pa.StructArray.from_arrays(children, fields=fields, mask=values.is_null())
    if name != _COLUMN or values.type != pa.string():
        return values
    shown = pc.match_substring_regex(values, f"{_REMOTE}|{_BARE_NAME}", ignore_case=True)
    return pc.if_else(shown, values, pa.nulls(len(values), values.type))

"""A Cypher query followed by a vector search, through Lance's index where that is asked for."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg import _native
from lance_mmkg.query.config import GraphConfig, find_name
from lance_mmkg.query.tables import BoundTable
from lance_mmkg.query.vector_search import VectorSearch

if TYPE_CHECKING:
    from lance_mmkg.query.lance_source import LanceSource

Run = Callable[[str, Mapping[str, Any]], pa.RecordBatchReader]

# A filtered search looks at as many passing rows as this many whole partitions hold.
_PROBES = 8


def rerank(
    run: Run,
    config: GraphConfig,
    tables: Mapping[str, BoundTable],
    query: str,
    parameters: Mapping[str, Any],
    search: VectorSearch,
) -> pa.Table:
    """The rows of `query` that are nearest to the search's vector.

    With an index, the clauses before RETURN run first, to list the nodes that pass. The index
    picks the nearest of those, and RETURN runs on them alone, so only their vectors are read.
    """
    parsed = _native.Parsed(query)
    returned = run(query, parameters).schema.names
    if not (search._use_index and search._top_k):
        return search.search(
            run(*_only_nearest(query, parameters, parsed, returned, search)).read_all()
        )
    variable, _, column = search.column.rpartition(".")
    if not variable and len(parsed.variables) == 1 and not find_name(column, returned):
        variable = parsed.variables[0]
        search = replace(search, column=f"{variable}.{column}")
    if parsed.return_start is None or not find_name(variable, parsed.variables):
        return search.search(run(query, parameters).read_all())

    clauses, returning = query[: parsed.return_start], query[parsed.return_start :]
    node, narrowed, searched = _quote(variable), dict(parameters), False
    named = {label.lower() for label in parsed.labels}
    for label in config.nodes:
        source = tables[label.table].lance if label.table in tables else None
        if source is None or label.name.lower() not in named:
            continue
        vectors = find_name(column, source.schema.names)
        if vectors is None:
            continue
        has_label, node_id = f"{node}:{_quote(label.name)}", f"{node}.{_quote(label.id_field)}"
        passing = run(f"{clauses} WITH {node} WHERE {has_label} RETURN {node_id}", narrowed)
        ids = passing.read_all()[0]
        if len(ids):
            name = f"_nearest_{len(narrowed)}"
            narrowed[name] = _nearest_ids(source, label.id_field, ids, vectors, search)
            rank = f"head([_at IN range(0, size(${name})) WHERE ${name}[_at] = {node_id}])"
            clauses += f" WITH * WHERE NOT {has_label} OR {node_id} IN ${name}"
            clauses += f" WITH * ORDER BY {rank} "
        searched = True

    rows = run(clauses + returning, narrowed).read_all()
    if searched and not find_name(search.column, returned):
        return rows
    return search.search(rows)


def _only_nearest(
    query: str,
    parameters: Mapping[str, Any],
    parsed: _native.Parsed,
    returned: list[str],
    search: VectorSearch,
) -> tuple[str, Mapping[str, Any]]:
    """The query with a top-k before its RETURN, if it returns a node's vector for each row."""
    variable, _, column = (find_name(search.column, returned) or "").rpartition(".")
    if not (parsed.returns_each_row and variable in parsed.variables and column.isidentifier()):
        return query, parameters
    name = f"_nearest_{len(parameters)}"
    distance = f"vector_distance({_quote(variable)}.{column}, ${name}, {search._metric.value})"
    top = f" WITH * ORDER BY {distance} LIMIT {search._top_k} "
    start = parsed.return_start
    return query[:start] + top + query[start:], {**parameters, name: search._required_vector()}


def _nearest_ids(
    source: "LanceSource", id_field: str, among: pa.ChunkedArray, vectors: str, search: VectorSearch
) -> list[Any]:
    from lance._dataset.scanner import serialize_row_addrs

    id_column = find_name(id_field, source.schema.names) or id_field
    rows = source.dataset.to_table([id_column], with_row_id=True)
    allowed = rows["_rowid"].filter(pc.is_in(rows[0].cast(among.type), among))
    nearest, allowlist = search._nearest(source.schema.field(vectors)), None
    if len(allowed) < len(rows):
        allowlist = serialize_row_addrs(allowed.to_pylist())
        # Lance stops at the first k rows that pass, which misses nearer ones if few do.
        nearest["minimum_nprobes"] = _PROBES * len(rows) // len(allowed)
    scanner = source.dataset.scanner(
        [id_column],
        nearest=nearest,
        prefilter=True,
        row_addr_allowlist=allowlist,
        disable_scoring_autoprojection=True,
    )
    return scanner.to_table()[0].to_pylist()


def _quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"

"""POST /query."""

import base64
import time
from typing import Annotated, Any

import pyarrow as pa
from fastapi import APIRouter, Request, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic_core import to_json

from lance_mmkg.errors import InvalidInputError, QueryLimitError, QueryTimeoutError
from lance_mmkg.json_text import json_rows
from lance_mmkg.query.results import content_type, with_vector_sizes
from lance_mmkg.server.bodies import Body
from lance_mmkg.server.limits import Limits, size_text
from lance_mmkg.server.payloads import bytes_response, documented
from lance_mmkg.server.state import LatestGraph, ThisServer, turn

ARROW = "application/vnd.apache.arrow.stream"

router = APIRouter(tags=["graph"])

Base64 = Annotated[
    str,
    AfterValidator(lambda text: base64.b64decode("".join(text.split()), validate=True)),
    Field(json_schema_extra={"contentEncoding": "base64"}),
]


class QueryRequest(Body):
    query: str = Field(description="Read-only Cypher.")
    parameters: dict[str, Any] = Field({}, description="Values for the `$names` in the query.")
    binary_parameters: dict[str, Base64] = Field(
        {}, description="Parameters that are bytes, such as a picture, in base64."
    )
    vector_sizes: bool = Field(
        False, description='Give a vector in a node or an edge as `{"dimensions": 768}`.'
    )

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"query": "MATCH (c:Clip) RETURN c.id LIMIT $rows", "parameters": {"rows": 3}}
            ]
        }
    )


class QueryResponse(BaseModel):
    columns: list[str]
    rows: list[dict[str, Any]] = Field(
        description='Payloads appear as `{"bytes": size, "content_type": ..., "base64": ...}`.'
    )


@router.post(
    "/query",
    dependencies=[turn("query")],
    response_model=QueryResponse,
    responses={200: documented(ARROW)},
)
def query(body: QueryRequest, graph: LatestGraph, server: ThisServer, request: Request) -> Response:
    """Run Cypher. With `Accept: application/vnd.apache.arrow.stream` the result is Arrow IPC."""
    if twice := body.parameters.keys() & body.binary_parameters.keys():
        raise InvalidInputError(f"{min(twice)!r} is in both parameters and binary_parameters")
    limits = server.limits
    deadline = time.monotonic() + limits.query_seconds
    with graph.stream(
        body.query,
        body.parameters | body.binary_parameters,
        timeout=limits.query_seconds,
        memory_limit=limits.query_memory_bytes,
    ) as batches:
        table = _read_within(limits, batches)
    if body.vector_sizes:
        table = with_vector_sizes(table)
    if ARROW in request.headers.get("accept", ""):
        return bytes_response(_to_ipc(table), ARROW)
    return bytes_response(_to_json_within(limits, deadline, table), "application/json")


def _read_within(limits: Limits, batches: pa.RecordBatchReader) -> pa.Table:
    """Stop the query as soon as it passes a limit. A result is whole or refused, never cut."""
    kept, rows, size = [], 0, 0
    for batch in batches:
        kept.append(batch)
        rows += batch.num_rows
        size += batch.nbytes
        if rows > limits.result_rows:
            raise QueryLimitError(
                f"the result is over the limit of {limits.result_rows} rows; use SKIP and LIMIT"
            )
        if size > limits.result_bytes:
            raise QueryLimitError(
                f"the result is over the limit of {size_text(limits.result_bytes)}; "
                "use LIMIT, or return ids and fetch the payloads from /media"
            )
    return pa.Table.from_batches(kept, batches.schema)


def _to_ipc(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue())


def _to_json_within(limits: Limits, deadline: float, table: pa.Table) -> memoryview:
    text = bytearray(b'{"columns":' + to_json(table.column_names) + b',"rows":')
    for piece in json_rows(table, _inline):
        text += piece
        if len(text) > limits.result_bytes:
            raise QueryLimitError(
                f"as JSON, the result is over the limit of {size_text(limits.result_bytes)}; "
                f"use LIMIT, leave out embeddings and payloads, or ask for {ARROW}"
            )
        if time.monotonic() > deadline:
            raise QueryTimeoutError(
                f"the query and its JSON passed the time-out of {limits.query_seconds:g} s"
            )
    text += b"}"
    return memoryview(text)


def _inline(payload: pa.Buffer) -> dict[str, Any]:
    return {
        "bytes": payload.size,
        "content_type": content_type(memoryview(payload)),
        "base64": base64.b64encode(payload).decode(),
    }

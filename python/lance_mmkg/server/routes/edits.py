"""GET /schema, and the routes that extend and correct the graph. Each is one commit."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.knowledge.tag import TagReport
from lance_mmkg.server.bodies import Body
from lance_mmkg.server.state import WRITE_TURN, LatestGraph, ThisServer, turn

NodeTable = Literal["MediaNodes", "Entities", "Assets"]
AnyTable = Literal[NodeTable, "TemporalEdges", "SemanticEdges"]
Rows = list[dict[str, Any]]

# They hold local paths, and whether an update changed one would tell what it was.
_HIDDEN_COLUMNS = {"source_url", "metadata"}

router = APIRouter(tags=["edits"])


class Committed(BaseModel):
    version: int = Field(description="The graph's version after the edit.")


class Edge(Body):
    source_id: str
    target_id: str
    type: str


class TypesRequest(Body):
    entities: list[str] = Field([], description="Entity types, such as `TOPIC`.")
    edges: dict[str, Annotated[list[str], Field(min_length=2, max_length=2)]] = Field(
        {}, description="For each edge type, the labels of its source and its target."
    )


class LinkRequest(Body):
    entities: Rows = Field([], description="Each has an `id`, a `type` and a `name`.")
    edges: Rows = Field([], description="Semantic edges: `source_id`, `target_id` and `type`.")


class UnlinkRequest(Body):
    edges: list[Edge]


class UpdateRequest(Body):
    table: AnyTable
    rows: Rows = Field(description="Each has an `id`, or an edge's ends and type, and new values.")


class DeleteRequest(Body):
    node_ids: list[str]
    table: NodeTable | None = Field(None, description="Needed where tables share an id.")


class MergeRequest(Body):
    entity_ids: list[str] = Field(min_length=2, description="The first one stays.")


class DropColumnsRequest(Body):
    table: AnyTable
    columns: list[str]


class _Choice(Body):
    name: str
    node_ids: list[str] | None = None
    video_id: str | None = None
    start: float | None = None
    end: float | None = None


class TagRequest(_Choice):
    type: str = "PERSON"


class UntagRequest(_Choice):
    type: str | None = None


@router.get("/schema", tags=["graph"], dependencies=[turn("query")])
def schema(graph: LatestGraph) -> dict[str, Any]:
    """Labels, properties, edge types with their ends, functions and example queries."""
    return graph.schema()


@router.post("/add-types", dependencies=[WRITE_TURN])
def add_types(body: TypesRequest, server: ThisServer) -> Committed:
    """Declare entity and edge types."""
    return Committed(version=server.graph.add_types(body.entities, body.edges))


@router.post("/link", dependencies=[WRITE_TURN])
def link(body: LinkRequest, server: ThisServer) -> Committed:
    """Add the entities and the edges that the graph lacks."""
    with server.graph.transaction() as transaction:
        transaction.link(body.entities, body.edges)
    return Committed(version=transaction.version)


@router.post("/unlink", dependencies=[WRITE_TURN])
def unlink(body: UnlinkRequest, server: ThisServer) -> Committed:
    """Delete edges."""
    return Committed(version=server.graph.unlink([edge.model_dump() for edge in body.edges]))


@router.post("/update", dependencies=[WRITE_TURN])
def update(body: UpdateRequest, server: ThisServer) -> Committed:
    """Set the given properties of nodes or edges. `null` clears one."""
    if hidden := _HIDDEN_COLUMNS.intersection(column for row in body.rows for column in row):
        raise InvalidInputError(f"{min(hidden)} can be updated only with the library or `mmkg`")
    return Committed(version=server.graph.update(body.table, body.rows))


@router.post("/delete", dependencies=[WRITE_TURN])
def delete(body: DeleteRequest, server: ThisServer) -> Committed:
    """Delete nodes with their edges. An asset takes its media along."""
    return Committed(version=server.graph.delete(body.node_ids, table=body.table))


@router.post("/merge", dependencies=[WRITE_TURN])
def merge(body: MergeRequest, server: ThisServer) -> Committed:
    """Make entities into the first, which keeps every edge."""
    return Committed(version=server.graph.merge(*body.entity_ids))


@router.post("/drop-columns", dependencies=[WRITE_TURN])
def drop_columns(body: DropColumnsRequest, server: ThisServer) -> Committed:
    """Drop columns that a user added."""
    return Committed(version=server.graph.drop_columns(body.table, *body.columns))


@router.post("/tag", dependencies=[WRITE_TURN])
def tag(body: TagRequest, server: ThisServer) -> TagReport:
    """Name an entity on nodes, or on a video from `start` to `end` seconds."""
    return server.graph.tag(**body.model_dump())


@router.post("/untag", dependencies=[WRITE_TURN])
def untag(body: UntagRequest, server: ThisServer) -> TagReport:
    """Take a name off nodes, or off a video from `start` to `end` seconds."""
    return server.graph.untag(**body.model_dump())

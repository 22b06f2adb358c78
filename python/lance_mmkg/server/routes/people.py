"""GET /people, a person's face, and naming a person."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from lance_mmkg.people.listing import Person
from lance_mmkg.server.bodies import Body
from lance_mmkg.server.payloads import documented
from lance_mmkg.server.state import WRITE_TURN, LatestGraph, ThisServer, turn

router = APIRouter(tags=["people"])


class People(BaseModel):
    people: list[Person]


class NameRequest(Body):
    name: str


class Named(BaseModel):
    id: str = Field(description="The person's id from now on.")


@router.get("/people", dependencies=[turn("query")])
def people(graph: LatestGraph) -> People:
    """The people who are seen or heard, the most present first."""
    return People(people=graph.people())


@router.get(
    "/people/{id:path}/face",
    dependencies=[turn("query")],
    response_class=Response,
    responses={200: documented("image/jpeg")},
)
def portrait(id: str, graph: LatestGraph) -> Response:
    """A square picture of a person's clearest face."""
    return Response(graph.portrait(id), media_type="image/jpeg")


@router.put("/people/{id:path}/name", dependencies=[WRITE_TURN])
def name_person(id: str, body: NameRequest, server: ThisServer) -> Named:
    """Name a person everywhere. One who has that name already becomes the same person."""
    return Named(id=server.graph.name_person(id, body.name))

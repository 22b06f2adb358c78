"""POST /chat."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.sse import EventSourceResponse, format_sse_event
from pydantic import BaseModel, ConfigDict, Field

from lance_mmkg.agent import Answer, Step
from lance_mmkg.errors import InternalError, MmkgError
from lance_mmkg.messages import public_message
from lance_mmkg.server.errors import UNEXPECTED
from lance_mmkg.server.routes.search import Hit, Question
from lance_mmkg.server.routes.supercut import SupercutRequest
from lance_mmkg.server.state import LatestGraph, turn

EVENTS = "text/event-stream"

router = APIRouter(tags=["ask"])


class ChatRequest(Question):
    session_id: str | None = Field(None, description="Continues an earlier conversation.")

    model_config = ConfigDict(json_schema_extra={"examples": [{"query": "Why did the car stop?"}]})


class ChatResponse(BaseModel):
    answer: str
    sources: list[Hit] = Field(description='"[1]" in the answer is the first of these.')
    session_id: str
    supercuts: list[SupercutRequest] = Field(
        [],
        exclude_if=lambda films: not films,
        description="Present if a film was asked for. Post each to `/supercut` to get it.",
    )

    @classmethod
    def of(cls, answer: Answer, request: Request) -> "ChatResponse":
        sources = [Hit.of(source, request) for source in answer.sources]
        films = [SupercutRequest.of(film.parts) for film in answer.films]
        return cls(
            answer=answer.answer, sources=sources, session_id=answer.session_id, supercuts=films
        )


@router.post(
    "/chat",
    dependencies=[turn("chat", until="request")],
    response_model=ChatResponse,
    responses={200: {"content": {EVENTS: {}}}},
)
def chat(body: ChatRequest, graph: LatestGraph, request: Request) -> ChatResponse | Response:
    """Answer a question from the library, with its sources.

    With `Accept: text/event-stream`, sends `step` events and then one `answer` or `error` event.
    """
    if EVENTS in request.headers.get("accept", ""):
        steps = graph.ask_stream(body.query, body.session_id, body.video_ids, out=None)
        return EventSourceResponse(
            _events(steps, request, graph.uri), headers={"X-Accel-Buffering": "no"}
        )
    return ChatResponse.of(
        graph.ask(body.query, body.session_id, body.video_ids, out=None), request
    )


def _events(steps: Iterator[Step | Answer], request: Request, graph_uri: str) -> Iterator[bytes]:
    try:
        for step in steps:
            if isinstance(step, Answer):
                yield _event("answer", ChatResponse.of(step, request).model_dump())
            else:
                yield _event("step", asdict(step))
    except (MmkgError, InternalError) as error:
        yield _event("error", {"detail": public_message(error, graph_uri)})
    except Exception:
        yield _event("error", {"detail": UNEXPECTED})
        raise


def _event(name: str, data: dict[str, Any]) -> bytes:
    return format_sse_event(event=name, data_str=json.dumps(data))

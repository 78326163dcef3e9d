"""Routes that send events to agents, and the one that streams live events."""

from typing import Annotated

from fastapi import APIRouter, Header
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse
from pydantic import Field

from selfmod.core.messages import Json
from selfmod.core.names import DEFAULT_USER
from selfmod.core.runs import Run
from selfmod.core.trigger_event import TriggerEvent
from selfmod.server.schemas import Body, Label, brief
from selfmod.server.sse import STREAMS
from selfmod.server.state import Process, State

router = APIRouter(tags=["events"])

Key = Annotated[str | None, Header(max_length=500, description="Requests with the same key run once.")]


class Injection(Body):
    """A payload that is text is the task. The events of one `trigger` run in order."""

    payload: Json
    trigger: Annotated[str, Field(min_length=1, max_length=100)] = "send"
    user: Label = DEFAULT_USER


class Publication(Body):
    type: Label
    payload: Json = None
    source: Annotated[str, Field(max_length=200)] = ""


@router.get("/events", response_class=StreamingResponse, responses=STREAMS)
async def watch_events(state: State, agent: str | None = None) -> EventSourceResponse:
    """What all agents do, or one, from now on."""
    frames = state.live_events.read(state.runtime.get_process(agent).name if agent else None)
    return EventSourceResponse(frames, headers={"X-Accel-Buffering": "no"})


@router.post("/agents/{agent}/events", status_code=202)
async def inject_event(process: Process, body: Injection, idempotency_key: Key = None) -> Run:
    """Put an event in the inbox. Answers once it is on disk."""
    event = TriggerEvent(body.trigger, "manual", body.payload, idempotency_key)
    return brief(await process.inject(event, user=body.user))


@router.post("/agents/{agent}/publish", status_code=202)
async def publish_to_agent(process: Process, body: Publication, idempotency_key: Key = None) -> list[Run]:
    """Fire this agent's `event` and `message` triggers that listen for the type."""
    runs = process.publish(body.type, body.payload, source=body.source, event_id=idempotency_key)
    return [brief(run) for run in runs]


@router.post("/publish", status_code=202)
async def publish(state: State, body: Publication, idempotency_key: Key = None) -> list[Run]:
    """The same for every agent. After a 429 the others have it, so send it again with the same key."""
    runs = state.runtime.publish(body.type, body.payload, source=body.source, event_id=idempotency_key)
    return [brief(run) for run in runs]

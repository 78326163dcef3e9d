"""Server-sent events: the frames of a run's events, and the response that streams them."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import asdict

from fastapi import Request
from fastapi.routing import APIRoute
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic.alias_generators import to_snake
from pydantic_core import to_jsonable_python
from starlette.types import Receive, Scope, Send

from selfmod.core.events import Event
from selfmod.core.messages import Json
from selfmod.server.errors import explain

Frames = AsyncGenerator[ServerSentEvent, None]
# For the OpenAPI schema.
STREAMS: dict[int | str, Json] = {200: {"content": {EventSourceResponse.media_type: {}}}}


def frame(kind: str, **data: Json) -> ServerSentEvent:
    return ServerSentEvent(event=kind, raw_data=json.dumps({"type": kind} | data, default=to_jsonable_python))


def event_frame(event: Event, **more: Json) -> ServerSentEvent:
    """The frame of a run's event, named as its class is, in snake case."""
    return frame(to_snake(type(event).__name__), **more, **asdict(event))


class EventStream(EventSourceResponse):
    """A stream that a handler can return in place of JSON. A failure in it becomes a last frame, `error`.

    FastAPI encodes frames and sends keep-alive comments only for a route that always streams, so this
    hands the request on to one.
    """

    def __init__(self, frames: Frames) -> None:
        super().__init__(())
        self._frames = frames

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._frames):
            await _STREAMING_ROUTE.app({**scope, "frames": self._frames}, receive, send)


async def _stream(request: Request) -> AsyncIterator[ServerSentEvent]:
    try:
        async for each in request.scope["frames"]:
            yield each
    except Exception as error:
        yield frame("error", **explain(error, request.state.role).body.model_dump())


_STREAMING_ROUTE = APIRoute("/", _stream, response_class=EventSourceResponse)

"""Server-sent events: how one is written, and the response that carries them."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict

from pydantic_core import to_jsonable_python
from starlette.responses import StreamingResponse

from selfmod.core.events import Event
from selfmod.core.messages import Json
from selfmod.server.auth import Role
from selfmod.server.errors import explain

KEEP_ALIVE_SECONDS = 15


def frame(kind: str, **data: Json) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | data, default=to_jsonable_python)}\n\n"


def event_frame(event: Event, **more: Json) -> str:
    """Its name is that of the event's class, in snake case."""
    kind = "".join(f"_{c.lower()}" if c.isupper() else c for c in type(event).__name__)[1:]
    return frame(kind, **more, **asdict(event))


class EventStream(StreamingResponse):
    """A failure after the first byte ends the stream with an `error` event."""

    media_type = "text/event-stream"

    def __init__(
        self, frames: AsyncGenerator[str, None], role: Role = "owner", status_code: int = 200
    ) -> None:
        super().__init__(_kept_alive(frames, role), status_code, {"X-Accel-Buffering": "no"})


async def _kept_alive(frames: AsyncGenerator[str, None], role: Role) -> AsyncGenerator[str, None]:
    """Comments keep proxies from closing a quiet stream, and show when its client has gone."""
    queue: asyncio.Queue[str | None] = asyncio.Queue(1)

    async def produce() -> None:
        try:
            async with aclosing(frames):
                async for each in frames:
                    await queue.put(each)
        except Exception as error:
            await queue.put(frame("error", **explain(error, role).body.model_dump()))
        await queue.put(None)

    producer = asyncio.create_task(produce())
    try:
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    text = await queue.get()
            except TimeoutError:
                text = ": still here\n\n"
            if text is None:
                return
            yield text
    finally:
        producer.cancel()

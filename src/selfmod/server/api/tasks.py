"""Sets an agent to work."""

import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from pydantic import Field

from selfmod.core.errors import ConfigError, SelfmodError
from selfmod.core.events import Event, Finished, Retrying, Started, Text
from selfmod.core.guests import guest_of
from selfmod.core.names import DEFAULT_USER, require_label
from selfmod.core.runs import Run
from selfmod.server.answers import Answer, conversation_for, shown
from selfmod.server.auth import Role
from selfmod.server.callers import user_named
from selfmod.server.hub import Process, TheHub, TheRole
from selfmod.server.shapes import Body, Label, Prose
from selfmod.server.sse import EventStream, event_frame, frame

router = APIRouter(prefix="/agents/{agent}", tags=["tasks"])


class Work(Body):
    """`wait` answers once the run ends or waits, `stream` sends its events, and `queue` answers 202 at once."""

    mode: Literal["wait", "stream", "queue"] = "wait"
    user: Label = DEFAULT_USER


class Task(Work):
    task: str
    conversation: Annotated[str, Field(min_length=1, max_length=190)] | None = None


class Reflection(Work):
    focus: Prose = ""
    introspect: bool = False


@router.post("/tasks", response_model=Run | Answer)
async def run_task(
    process: Process, body: Task, hub: TheHub, role: TheRole, response: Response
) -> Run | Answer | EventStream:
    """The run goes on if the client hangs up. The chat token gets an `Answer`, and only the events of the text."""
    hub.require_room(process)
    if user := user_named(role, body.user):
        conversation = conversation_for(role, body.conversation or secrets.token_hex(6))
        events = process.stream(body.task, user=user, conversation=conversation)
    else:
        # The name is all that admits a guest to a conversation, so it must be one that nobody can guess.
        name = require_label("a conversation", body.conversation or secrets.token_hex(16))
        conversation = conversation_for(role, name)
        guest = guest_of(conversation)
        if body.conversation and not hub.records(process).runs.in_conversation(guest, conversation, 1):
            raise ConfigError(
                "There is no such conversation, and a caller with no `user` cannot name a new one. Send a `user`, "
                "or leave `conversation` out and use the one in the answer from then on."
            )
        events = process.stream(body.task, user=guest, conversation=conversation, kind="guest")
    return await _respond(events, body, role, response)


@router.post("/objectives", response_model=Run)
async def start_objective(
    process: Process, body: Task, hub: TheHub, response: Response
) -> Run | Answer | EventStream:
    """A task that may go on over many turns."""
    hub.require_room(process)
    run = process.start_objective(body.task, user=body.user, conversation=body.conversation)
    return await _respond(process.follow(run), body, "owner", response)


@router.post("/reflections", response_model=Run | None)
async def reflect(
    process: Process, body: Reflection, hub: TheHub, response: Response
) -> Run | Answer | EventStream | None:
    """Null if `introspect` finds nothing to reflect on."""
    hub.require_room(process)
    run = process.start_reflection(body.focus, user=body.user, introspect=body.introspect)
    return await _respond(process.follow(run), body, "owner", response) if run else None


async def _respond(
    events: AsyncGenerator[Event, None], work: Work, role: Role, response: Response
) -> Run | Answer | EventStream:
    started = await anext(events)  # The run is stored by now, so a failure to do so is a proper status.
    assert isinstance(started, Started)
    if work.mode == "stream":
        return EventStream(_frames(started, events, role), role)
    async with aclosing(events):
        if work.mode == "wait":
            with suppress(SelfmodError):  # The run will go on, and an error would invite a second one.
                (run,) = [event.run async for event in events if isinstance(event, Finished)]
                return shown(run, role)
    response.status_code = 202
    return shown(started.run, role)


async def _frames(
    started: Started, events: AsyncGenerator[Event, None], role: Role
) -> AsyncGenerator[str, None]:
    async with aclosing(events):
        yield frame("started", run=shown(started.run, role))
        async for event in events:
            if isinstance(event, Finished):
                yield frame("finished", run=shown(event.run, role))
            elif role == "owner" or isinstance(event, Text):
                yield event_frame(event)
            elif isinstance(event, Retrying):
                yield event_frame(Retrying("The request to the model failed."))

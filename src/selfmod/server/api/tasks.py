"""Routes that start a run: tasks, objectives and reflections."""

import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from pydantic import Field

from selfmod.core.anonymous_users import guest_of
from selfmod.core.errors import ConfigError, SelfmodError
from selfmod.core.events import Event, Finished, Retrying, Started, Text
from selfmod.core.names import DEFAULT_USER, require_label
from selfmod.core.runs import Run
from selfmod.server.auth import Role
from selfmod.server.chat_token import Answer, conversation_for, shown, user_named
from selfmod.server.schemas import Body, Label, Prose
from selfmod.server.sse import EventStream, Frames, event_frame, frame
from selfmod.server.state import Process, TheRole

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
    process: Process, body: Task, role: TheRole, response: Response
) -> Run | Answer | EventStream:
    """The run goes on if the client hangs up. The chat token gets an `Answer`, and only the events of the text."""
    if user := user_named(role, body.user):
        conversation = conversation_for(role, body.conversation or secrets.token_hex(6))
        events = process.stream(body.task, user=user, conversation=conversation, bounded=True)
    else:
        # The name is all that admits a guest to a conversation, so it must be one that nobody can guess.
        name = require_label("a conversation", body.conversation or secrets.token_hex(16))
        conversation = conversation_for(role, name)
        guest = guest_of(conversation)
        if body.conversation and not process.records.conversation(conversation, guest, 1):
            raise ConfigError(
                "There is no such conversation, and a caller with no `user` cannot name a new one. Send a `user`, "
                "or leave `conversation` out and use the one in the answer from then on."
            )
        events = process.stream(body.task, user=guest, conversation=conversation, kind="guest", bounded=True)
    return await _respond(events, body, role, response)


@router.post("/objectives", response_model=Run)
async def start_objective(process: Process, body: Task, response: Response) -> Run | Answer | EventStream:
    """A task that may go on over many turns."""
    run = process.start_objective(body.task, user=body.user, conversation=body.conversation, bounded=True)
    return await _respond(process.follow(run), body, "owner", response)


@router.post("/reflections", response_model=Run | None)
async def reflect(
    process: Process, body: Reflection, response: Response
) -> Run | Answer | EventStream | None:
    """Null if `introspect` finds nothing to reflect on."""
    run = process.start_reflection(body.focus, user=body.user, introspect=body.introspect, bounded=True)
    return await _respond(process.follow(run), body, "owner", response) if run else None


async def _respond(
    events: AsyncGenerator[Event, None], work: Work, role: Role, response: Response
) -> Run | Answer | EventStream:
    started = await anext(events)  # The run is stored by now, so a failure to do so is a proper status.
    assert isinstance(started, Started)
    if work.mode == "stream":
        return EventStream(_frames(started, events, role))
    async with aclosing(events):
        if work.mode == "wait":
            with suppress(SelfmodError):  # The run will go on, and an error would invite a second one.
                (run,) = [event.run async for event in events if isinstance(event, Finished)]
                return shown(run, role)
    response.status_code = 202
    return shown(started.run, role)


async def _frames(started: Started, events: AsyncGenerator[Event, None], role: Role) -> Frames:
    async with aclosing(events):
        yield frame("started", run=shown(started.run, role))
        async for event in events:
            if isinstance(event, Finished):
                yield frame("finished", run=shown(event.run, role))
            elif role == "owner" or isinstance(event, Text):
                yield event_frame(event)
            elif isinstance(event, Retrying):
                yield event_frame(Retrying("The request to the model failed."))

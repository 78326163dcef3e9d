"""OpenAI's chat completions, where a model is an agent. Only its text leaves here, never its calls."""

import json
import sys
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Header
from pydantic import BaseModel, Field

from selfmod.core.errors import ConfigError, ModelError, StoreError
from selfmod.core.events import Event, Finished, Retrying, Started, Text, ToolCalled
from selfmod.core.guests import guest_of
from selfmod.core.messages import Json
from selfmod.core.runs import Run
from selfmod.runtime.process import AgentProcess
from selfmod.server.answers import why
from selfmod.server.callers import user_named
from selfmod.server.errors import HttpError, explain
from selfmod.server.hub import TheHub, TheRole
from selfmod.server.open_webui import is_background_request
from selfmod.server.sse import EventStream
from selfmod.server.threads import Thread

router = APIRouter(prefix="/v1", tags=["openai"])

_AGAIN = "\n\n[The reply broke off, and starts again.]\n\n"
_STATUSES = {"waiting": 409, "stopped": 422, "failed": 502}
# The official clients would send the request again, and the task would be done twice.
_FINAL = {"x-should-retry": "false"}


class Part(BaseModel):
    type: str
    text: str = ""


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | Annotated[list[Part], Field(max_length=100, fail_fast=True)] | None = None

    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        if any(part.type != "text" for part in self.content):
            raise ConfigError("An agent reads only text. Leave out images, audio and files.")
        return "\n".join(part.text for part in self.content)


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    """Other keys, such as `temperature` and `tools`, are ignored: the agent has its own."""

    model: str
    messages: list[Message] = Field(min_length=1, max_length=10_000, fail_fast=True)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    user: str | None = None
    safety_identifier: str | None = None
    n: Literal[1] | None = 1


class Usage(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Choice(BaseModel):
    index: int = 0
    message: Message
    finish_reason: Literal["stop"] = "stop"


class Completion(BaseModel):
    id: str
    object: Literal["chat.completion"] = "chat.completion"
    created: int
    model: str
    choices: list[Choice]
    usage: Usage


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "selfmod"


class Models(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


@router.get("/models")
async def list_agents_as_models(hub: TheHub) -> Models:
    return Models(data=[Model(id=process.name) for process in hub.runtime.list_processes()])


@router.get("/models/{model}")
async def get_agent_as_model(model: str, hub: TheHub) -> Model:
    return Model(id=hub.process(model).name)


@router.post("/chat/completions", response_model=Completion)
async def complete_chat(
    body: ChatRequest,
    hub: TheHub,
    role: TheRole,
    x_openwebui_user_id: Annotated[str | None, Header()] = None,
    x_openwebui_task: Annotated[str | None, Header()] = None,
) -> Completion | EventStream:
    process = hub.process(body.model)
    # The header comes first: the front end sets it, while its users can add to the body.
    user = user_named(role, x_openwebui_user_id, body.user, body.safety_identifier)
    messages = [(str(message.role), message.text()) for message in body.messages]
    if messages[-1][0] != "user" or not messages[-1][1].strip():
        raise ConfigError("The last message must be the user's, and must hold text.")
    hub.require_room(process)
    # A version of Open WebUI that does not know the placeholder sends it as it is, with every request.
    background = x_openwebui_task not in (None, "", "{{TASK}}") or is_background_request(messages)
    thread = Thread(hub.records(process), role, None if background else user, messages)
    conversation, task = await thread.take(partial(_window, process))
    events = process.stream(
        task,
        user=user or guest_of(conversation),
        conversation=conversation,
        kind="completion" if background else "task" if user else "guest",
    )
    started = await anext(events)
    assert isinstance(started, Started)
    head = {"id": f"chatcmpl-{started.run.id}", "created": int(time.time()), "model": process.name}
    if body.stream:
        usage = bool(body.stream_options and body.stream_options.include_usage)
        return EventStream(_chunks(events, thread, head, usage), role)
    try:
        (run,) = [event.run async for event in events if isinstance(event, Finished)]
    except Exception as error:
        fault = explain(error, role)
        fault.headers |= _FINAL
        raise fault from None
    _conclude(run, thread, run.answer)
    choice = Choice(message=Message(role="assistant", content=run.answer))
    return Completion.model_validate(head | {"choices": [choice], "usage": _usage(run)})


async def _window(process: AgentProcess) -> int:
    try:
        return await process.context_window()
    except ModelError:  # The run meets the same error, and reports it.
        return sys.maxsize


def _conclude(run: Run, thread: Thread, text: str) -> None:
    if run.status != "done":
        message = f"Run {run.id} has no answer. {why(run, thread.role)}"
        raise HttpError(_STATUSES[run.status], f"run_{run.status}", message, _FINAL)
    with suppress(StoreError):  # The answer still stands. The next request has its history quoted.
        thread.answered(run, text)


def _usage(run: Run) -> Usage:
    return Usage(prompt_tokens=run.input_tokens, completion_tokens=run.output_tokens, total_tokens=run.tokens)


async def _chunks(
    events: AsyncGenerator[Event, None], thread: Thread, head: dict[str, Json], usage: bool
) -> AsyncGenerator[str, None]:
    def chunk(**data: Json) -> str:
        return f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | data)}\n\n"

    def delta(finish: str | None = None, **data: str) -> str:
        return chunk(choices=[{"index": 0, "delta": data, "finish_reason": finish}])

    yield delta(role="assistant", content="")
    sent: list[str] = []
    gap = ""
    async with aclosing(events):
        async for event in events:
            match event:
                case Text(text) if text:
                    sent.append(gap + text)
                    gap = ""
                    yield delta(content=sent[-1])
                case Retrying() if sent and not gap:  # What was sent cannot be taken back.
                    gap = _AGAIN
                case ToolCalled() if sent:
                    gap = gap or "\n\n"
                case Finished(run):
                    # A program may answer with something other than its model's last words.
                    if run.status == "done" and not "".join(sent).rstrip().endswith(run.answer.strip()):
                        sent.append("\n\n" * bool(sent) + run.answer)
                        yield delta(content=sent[-1])
                    _conclude(run, thread, "".join(sent))
                    yield delta("stop")
                    if usage:
                        yield chunk(choices=[], usage=_usage(run).model_dump())
    yield "data: [DONE]\n\n"

"""The routes for chat completions and models, where a model is an agent. They send text, never calls."""

import json
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Literal

from fastapi import APIRouter, Header
from fastapi.sse import ServerSentEvent
from pydantic import BaseModel, Field

from selfmod.core.anonymous_users import guest_of
from selfmod.core.errors import ConfigError
from selfmod.core.events import Event, Finished, Retrying, Started, Text, ToolCalled
from selfmod.core.messages import Json
from selfmod.core.runs import Run
from selfmod.server.chat_token import user_named, why
from selfmod.server.errors import HttpError, explain
from selfmod.server.openai_api.chat_history import ChatHistory
from selfmod.server.openai_api.open_webui import is_background_request
from selfmod.server.sse import EventStream, Frames
from selfmod.server.state import State, TheRole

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
async def list_agents_as_models(state: State) -> Models:
    return Models(data=[Model(id=process.name) for process in state.runtime.list_processes()])


@router.get("/models/{model}")
async def get_agent_as_model(model: str, state: State) -> Model:
    return Model(id=state.runtime.get_process(model).name)


@router.post("/chat/completions", response_model=Completion)
async def complete_chat(
    body: ChatRequest,
    state: State,
    role: TheRole,
    x_openwebui_user_id: Annotated[str | None, Header()] = None,
    x_openwebui_task: Annotated[str | None, Header()] = None,
) -> Completion | EventStream:
    process = state.runtime.get_process(body.model)
    # The header comes first: the front end sets it, while its users can add to the body.
    user = user_named(role, x_openwebui_user_id, body.user, body.safety_identifier)
    messages = [(str(message.role), message.text()) for message in body.messages]
    if messages[-1][0] != "user" or not messages[-1][1].strip():
        raise ConfigError("The last message must be the user's, and must hold text.")
    # A version of Open WebUI that does not know the placeholder sends it as it is, with every request.
    background = x_openwebui_task not in (None, "", "{{TASK}}") or is_background_request(messages)
    history = ChatHistory(process, role, None if background else user, messages)
    async with history.claim() as (conversation, task):
        events = process.stream(
            task,
            user=user or guest_of(conversation),
            conversation=conversation,
            kind="completion" if background else "task" if user else "guest",
            bounded=True,
        )
        started = await anext(events)
    assert isinstance(started, Started)
    head = {"id": f"chatcmpl-{started.run.id}", "created": int(time.time()), "model": process.name}
    if body.stream:
        usage = bool(body.stream_options and body.stream_options.include_usage)
        return EventStream(_chunks(events, history, head, usage))
    try:
        (run,) = [event.run async for event in events if isinstance(event, Finished)]
    except Exception as error:
        fault = explain(error, role)
        fault.headers |= _FINAL
        raise fault from None
    _conclude(run, history, run.answer)
    choice = Choice(message=Message(role="assistant", content=run.answer))
    return Completion.model_validate(head | {"choices": [choice], "usage": _usage(run)})


def _conclude(run: Run, history: ChatHistory, text: str) -> None:
    if run.status != "done":
        message = f"Run {run.id} has no answer. {why(run, history.role)}"
        raise HttpError(_STATUSES[run.status], f"run_{run.status}", message, _FINAL)
    history.answered(run, text)


def _usage(run: Run) -> Usage:
    return Usage(prompt_tokens=run.input_tokens, completion_tokens=run.output_tokens, total_tokens=run.tokens)


async def _chunks(
    events: AsyncGenerator[Event, None], history: ChatHistory, head: dict[str, Json], usage: bool
) -> Frames:
    def chunk(**data: Json) -> ServerSentEvent:
        return ServerSentEvent(raw_data=json.dumps(head | {"object": "chat.completion.chunk"} | data))

    def delta(finish: str | None = None, **data: str) -> ServerSentEvent:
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
                    _conclude(run, history, "".join(sent))
                    yield delta("stop")
                    if usage:
                        yield chunk(choices=[], usage=_usage(run).model_dump())
    yield ServerSentEvent(raw_data="[DONE]")

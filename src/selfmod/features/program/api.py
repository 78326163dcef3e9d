"""Answers what a program asks during one step. It trusts nothing that the program sends."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Annotated, Protocol

from pydantic import ConfigDict, Field, ValidationError, validate_call

from selfmod.core.arguments import Signature
from selfmod.core.errors import ContextOverflow, Refusal
from selfmod.core.messages import Json, Message, Note, Reply, ToolCall, ToolResult, ToolSpec, UserMessage
from selfmod.core.text import clip
from selfmod.features.tools.paths import require_tool_name
from selfmod.features.tools.schema import tidy

MAX_REQUESTS = 300
MAX_OWN_TOOLS = 50

Prose = Annotated[str, Field(max_length=1_000_000)]
_ROLES = {UserMessage: "user", Note: "note", Reply: "assistant", ToolResult: "tool"}


class ProgramFault(Exception):
    """The program crashed, hung or broke the interface's rules. The text is for the model."""


@dataclass(frozen=True)
class Question:
    system: str
    tools: Sequence[ToolSpec]
    model: str
    recent: int | None
    quiet: bool


class StepBackend(Protocol):
    """A step's surroundings: a real run, or a rehearsal in the gate."""

    system_prompt: str
    tools: Sequence[ToolSpec]
    models: list[str]

    def view(self) -> dict[str, Json]:
        """The attributes of `agent`, but for those above."""

    def messages(self) -> Sequence[Message]: ...

    def unanswered(self) -> list[ToolCall]: ...

    async def ask(self, question: Question) -> Reply: ...

    async def dispatch(self, calls: Sequence[ToolCall]) -> list[ToolResult]: ...

    def resolve(self, result: ToolResult) -> None: ...

    async def use(self, name: str, arguments: str) -> ToolResult: ...

    async def consult(self, text: str, system: str, model: str) -> str: ...

    def note(self, text: str) -> None: ...

    async def compact(self, must: bool) -> None: ...


class ProgramApi:
    """`reply` is the last that the program was given. `overflow` is set if its last request did not fit."""

    def __init__(self, backend: StepBackend, trusted: bool = False) -> None:
        self.reply: Reply | None = None
        self.overflow: ContextOverflow | None = None
        self._backend = backend
        self._trusted = trusted
        self._requests = 0

    async def __call__(self, name: str, payload: Json) -> dict[str, Json]:
        self._requests += 1
        if self._requests > MAX_REQUESTS:
            raise ProgramFault(f"It made more than {MAX_REQUESTS} requests of the host in one step.")
        if name not in _REQUESTS or not isinstance(payload, dict) or "self" in payload:
            return {
                "error": "A program has no files, network or commands of its own. Call a tool with agent.use."
            }
        try:
            return {
                "value": await (getattr(ProgramApi, name) if self._trusted else _validated(name))(
                    self, **payload
                )
            }
        except ContextOverflow as error:
            self.overflow = error
            return {"error": str(error), "overflow": True}
        except Refusal as refusal:
            return {"error": f"agent.{name}: {refusal}"}
        except ValidationError as error:
            fault = error.errors()[0]
            return {"error": f"agent.{name}: {clip(str(fault['loc'][0]), 100)}: {fault['msg']}."}

    async def offer(self) -> Json:
        return {
            "system_prompt": self._backend.system_prompt,
            "tools": [vars(tool) for tool in self._backend.tools],
        }

    async def ask(
        self,
        system: Prose | None,
        tools: list[str | dict[str, Json]],
        model: str | None,
        recent: Annotated[int, Field(ge=1)] | None,
        quiet: bool,
    ) -> Json:
        backend = self._backend
        if self.reply and (open_calls := backend.unanswered()):
            raise Refusal(
                f"the call to {clip(open_calls[0].name, 100)} has no result yet. Dispatch or resolve it."
            )
        system = backend.system_prompt if system is None else system
        self.overflow = None
        self.reply = await backend.ask(
            Question(system, self._offered(tools), self._model(model), recent, quiet)
        )
        return {
            "text": self.reply.text,
            "calls": [[call.id, call.name, call.arguments] for call in self.reply.calls],
        }

    async def dispatch(self, ids: list[str]) -> Json:
        calls = [self._call(each) for each in dict.fromkeys(ids)]
        return [[result.text, result.ok] for result in await self._backend.dispatch(calls)] if calls else []

    async def resolve(self, call_id: str, text: Prose, ok: bool) -> None:
        call = self._call(call_id)
        if call in self._backend.unanswered():  # A step that is run again may have got this far before.
            self._backend.resolve(ToolResult(call.id, call.name, text, ok))

    async def use(self, name: str, arguments: str) -> Json:
        result = await self._backend.use(name, arguments)
        return [result.text, result.ok]

    async def consult(
        self, text: Annotated[Prose, Field(pattern=r"\S")], system: Prose, model: str | None
    ) -> str:
        return await self._backend.consult(text, system, self._model(model))

    async def note(self, text: Annotated[str, Field(pattern=r"\S", max_length=50_000)]) -> None:
        self._backend.note(text)

    async def history(self, recent: Annotated[int, Field(ge=1)]) -> Json:
        return [[_ROLES[type(message)], message.text] for message in self._backend.messages()[-recent:]]

    async def compact(self, must: bool) -> None:
        if not self._backend.unanswered():
            await self._backend.compact(must)

    def _call(self, call_id: str) -> ToolCall:
        if (
            call := next((call for call in self.reply.calls if call.id == call_id), None)
            if self.reply
            else None
        ):
            return call
        raise Refusal("that call is not one of the last reply's. To call a tool yourself, use agent.use.")

    def _model(self, name: str | None) -> str:
        if name is not None and name not in self._backend.models:
            raise Refusal(f"the owner allows only these models: {', '.join(self._backend.models)}.")
        return name or self._backend.models[0]

    def _offered(self, tools: list[str | dict[str, Json]]) -> list[ToolSpec]:
        if sum(isinstance(tool, dict) for tool in tools) > MAX_OWN_TOOLS:
            raise Refusal(f"a program may define {MAX_OWN_TOOLS} tools.")
        hosts = {tool.name: tool for tool in self._backend.tools}
        specs = [_own_tool(json.dumps(tool)) if isinstance(tool, dict) else hosts.get(tool) for tool in tools]
        # A host's tool that was made later under the same name gives way, so that it cannot break the program.
        return list({spec.name: spec for spec in specs if spec}.values())


_REQUESTS = ("offer", "ask", "dispatch", "resolve", "use", "consult", "note", "history", "compact")


@cache
def _validated(name: str) -> Callable[..., Awaitable[Json]]:
    checked: Callable[..., Awaitable[Json]] = validate_call(config=ConfigDict(strict=True))(
        getattr(ProgramApi, name)
    )
    return checked


@lru_cache(maxsize=256)
def _own_tool(text: str) -> ToolSpec:
    match json.loads(text):
        case {"name": str(name), "description": str(description), "parameters": dict(parameters)}:
            require_tool_name(name)
            spec = ToolSpec(name, description[:1000], tidy(parameters))
            Signature(spec)
            return spec
    raise Refusal("a Tool needs a name, a description and a dict of parameters.")

"""Maps a conversation to pydantic-ai's messages, in a form that the strictest provider accepts."""

import json
import re
import weakref
import zlib
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_core import from_json

from selfmod.core.messages import Json, Message, Note, Reply, ToolCall, ToolResult, UserMessage
from selfmod.models.hosted import native

NOTE_HEADING = "[Note from the host, not from the user]"
_OPENING = Note("The conversation starts here.")
_CARRY_ON = Note("Continue.")

Source = TypeVar("Source")
Mapped = TypeVar("Mapped")


class Memo(Generic[Source, Mapped]):
    """Remembers a function's result for each object while that object lives. It needs no hash."""

    def __init__(self, function: Callable[[Source], Mapped]) -> None:
        self._function = function
        self._known: dict[int, tuple[weakref.ref[Source], Mapped]] = {}

    def __call__(self, source: Source) -> Mapped:
        key, known = id(source), self._known
        if key not in known:
            known[key] = weakref.ref(source, lambda _: known.pop(key, None)), self._function(source)
        return known[key][1]


class History:
    """The mapping for one model. Each message is mapped alone, so a longer history keeps its prefix."""

    def __init__(self, maker: str, provider: str) -> None:
        self._maker = maker
        self._provider = provider
        self._mapped = Memo(self._map)

    def __call__(self, messages: Sequence[Message]) -> list[ModelMessage]:
        history: list[ModelMessage] = []
        previous: Message | None = None
        for message in messages:
            mapped = self._mapped(message)
            if isinstance(message, ToolResult) and isinstance(previous, ToolResult):
                # Anthropic wants all results of a reply in one message.
                history[-1] = ModelRequest([*history[-1].parts, *mapped.parts])
            elif mapped.parts:
                history.append(mapped)
            previous = message
        # Some providers insist that the user has both the first word and the last.
        if not history or isinstance(history[0], ModelResponse):
            history.insert(0, self._mapped(_OPENING))
        if isinstance(history[-1], ModelResponse):
            history.append(self._mapped(_CARRY_ON))
        return history

    def _map(self, message: Message) -> ModelMessage:
        match message:
            case UserMessage(text):
                return ModelRequest([UserPromptPart(_or(text, "(empty message)"))])
            case Note(text):
                return ModelRequest([UserPromptPart(f"{NOTE_HEADING}\n{encodable(text)}")])
            case ToolResult(call_id, name, text, ok):
                part = ToolReturnPart(
                    _fit(name, 64),
                    _or(text, "(no output)"),
                    _fit(call_id, 40),
                    outcome="success" if ok else "failed",
                )
                return ModelRequest([part])
            case Reply():
                return self._response(message)

    def _response(self, reply: Reply) -> ModelResponse:
        text = encodable(reply.text)
        calls = [
            ToolCallPart(_fit(call.name, 64), _arguments(call), _fit(call.id, 40)) for call in reply.calls
        ]
        if reply.native and (
            response := native.unpack(reply.native, self._maker, self._provider, text, calls)
        ):
            return response
        parts: list[ModelResponsePart] = [TextPart(text)] if text.strip() else []
        return ModelResponse([*parts, *calls])


def encodable(text: str) -> str:
    """A lone surrogate, as from an undecodable file name, cannot be sent as UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _or(text: str, placeholder: str) -> str:
    return encodable(text) if text.strip() else placeholder


def _fit(name: str, limit: int) -> str:
    """A name or id that providers accept. The checksum keeps different ones different."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and 0 < len(name) <= limit:
        return name
    return f"{plain[: limit - 9]}_{zlib.crc32(encodable(name).encode()):08x}"


def _arguments(call: ToolCall) -> dict[str, Json]:
    """Providers take only an object, so anything else goes back wrapped, for the model to see its mistake."""
    try:
        arguments = from_json(call.arguments.encode() or b"{}")
        # NaN and 1e999 can be read, but not sent.
        json.dumps(arguments, allow_nan=False)
    except ValueError:
        arguments = None
    return arguments if isinstance(arguments, dict) else {"INVALID_JSON": encodable(call.arguments)}

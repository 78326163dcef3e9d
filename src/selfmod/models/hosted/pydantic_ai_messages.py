"""Maps a conversation to pydantic-ai's messages."""

from collections.abc import Sequence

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

from selfmod.core.identity_cache import IdentityCache
from selfmod.core.messages import Message, Reply, ToolResult
from selfmod.models.hosted import reasoning
from selfmod.models.hosted.sanitize import arguments_of, encodable, fit, framed, text_of


class MessageMapper:
    """Maps messages for one model, each one alone, so that a longer conversation keeps its prefix."""

    def __init__(self, maker: str, provider: str) -> None:
        self._maker = maker
        self._provider = provider
        self._mapped = IdentityCache(self._map)

    def __call__(self, messages: Sequence[Message]) -> list[ModelMessage]:
        history: list[ModelMessage] = []
        previous: Message | None = None
        for message in framed(messages):
            mapped = self._mapped(message)
            if isinstance(message, ToolResult) and isinstance(previous, ToolResult):
                # Anthropic wants all results of a reply in one message.
                history[-1] = ModelRequest([*history[-1].parts, *mapped.parts])
            else:
                history.append(mapped)
            previous = message
        return history

    def _map(self, message: Message) -> ModelMessage:
        match message:
            case ToolResult(call_id, name, _, ok):
                part = ToolReturnPart(
                    fit(name, 64), text_of(message), fit(call_id, 40), outcome="success" if ok else "failed"
                )
                return ModelRequest([part])
            case Reply():
                return self._response(message)
        return ModelRequest([UserPromptPart(text_of(message))])

    def _response(self, reply: Reply) -> ModelResponse:
        text = encodable(reply.text)
        calls = [
            ToolCallPart(fit(call.name, 64), arguments_of(call), fit(call.id, 40)) for call in reply.calls
        ]
        if reply.native and (
            response := reasoning.unpack(reply.native, self._maker, self._provider, text, calls)
        ):
            return response
        parts: list[ModelResponsePart] = [TextPart(text)] if text.strip() else []
        return ModelResponse([*parts, *calls])

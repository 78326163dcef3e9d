"""What a conversation is made of, and what a model is asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

Json: TypeAlias = Any


@dataclass(frozen=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is a JSON Schema of type object."""

    name: str
    description: str
    parameters: dict[str, Json]


class MetaToolSpec(ToolSpec):
    """That of a tool which selfmod itself provides."""


@dataclass(frozen=True)
class ToolCall:
    """`arguments` is the JSON text as the model wrote it, so it may be malformed, as may `name`."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Usage:
    """What requests cost. The tokens are `estimated` if the provider reported none. If the model is `unpriced`,
    `dollars` is zero.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    estimated: bool = False
    unpriced: bool = False

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.dollars + other.dollars,
            self.estimated or other.estimated,
            self.unpriced or other.unpriced,
        )


@dataclass(frozen=True)
class UserMessage:
    text: str


@dataclass(frozen=True)
class Note:
    """Something that the host tells the model, such as a summary of earlier messages."""

    text: str


@dataclass(frozen=True)
class Reply:
    """A model's turn. `native` is whatever its provider needs back later, such as signed reasoning.

    `ending` is the provider's finish reason, such as "stop", "length" or "content_filter".
    """

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    model: str = ""
    native: str = ""
    ending: str = "stop"


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    name: str
    text: str
    ok: bool = True


Message: TypeAlias = UserMessage | Note | Reply | ToolResult


@dataclass(frozen=True)
class Request:
    """In `messages`, each reply is followed at once by one result for each of its calls, in their order."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()

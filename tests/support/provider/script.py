"""What the provider is told to say, and what it reports having seen."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Turn:
    """A reply. A call's arguments are a dict, or a string that is sent as it is.

    `cut` breaks the stream inside its last call, or else its text: True drops the connection, "clean" ends
    the response properly, "error" sends an error event, "garbled" half an event, "stall" goes silent, and
    "endless" never stops. `cached` is how many of the input tokens are reported as read from the cache.
    `stop` is "end", "length" or "filter", in the format's own word, or else a finish reason that is sent as it is.
    Without `usage`, a Chat Completions stream reports none.
    """

    text: str = ""
    calls: Sequence[tuple[str, dict | str]] = ()
    thinking: str = ""
    cut: bool | Literal["clean", "error", "garbled", "stall", "endless"] = False
    stop: str = "end"
    cached: int = 0
    usage: bool = True

    def written_calls(self) -> list[tuple[str, str]]:
        return [(name, args if isinstance(args, str) else json.dumps(args)) for name, args in self.calls]

    @property
    def tokens(self) -> int:
        return 1 + len(self.text + self.thinking + "".join(args for _, args in self.written_calls())) // 4


@dataclass(frozen=True)
class Fail:
    """An HTTP error. With `quota`, it is the format's own way to say that the credit is spent."""

    status: int
    retry_after: float | None = None
    message: str = "The request failed."
    quota: bool = False


@dataclass
class Seen:
    """An accepted request. `body` is its JSON, parsed but untouched, and `raw` its bytes.

    `messages` has one (role, text) for each user message, reply and tool result, in every format.
    """

    format: str
    body: dict[str, Any]
    system: str = ""
    tools: list[str] = field(default_factory=list)
    messages: list[tuple[str, str]] = field(default_factory=list)
    raw: bytes = b""
    organization: str | None = None

    @property
    def tokens(self) -> int:
        return len(self.raw) // 4


def halves(text: str) -> list[str]:
    """The deltas in which a text is streamed."""
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]

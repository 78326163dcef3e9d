"""Estimates of how much of a model's context things take. No tokenizer fits every model, so they err high."""

import json
from collections.abc import Iterable

from selfmod.core.identity_cache import IdentityCache
from selfmod.core.messages import Message, Reply, Request, ToolSpec, Usage

BYTES_PER_TOKEN = 3


def tokens_of(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode())) // BYTES_PER_TOKEN + 1


def tokens_in(message: Message) -> int:
    calls = message.calls if isinstance(message, Reply) else ()
    return 4 + tokens_of(message.text) + sum(8 + tokens_of(call.arguments) for call in calls)


def tokens_for(tools: Iterable[ToolSpec]) -> int:
    return sum(map(_tokens_for_tool, tools))


@IdentityCache
def _tokens_for_tool(tool: ToolSpec) -> int:
    return tokens_of(tool.description + json.dumps(tool.parameters)) + 8


def chars_within(tokens: int, text: str) -> int:
    """How many characters of a text like this one make `tokens`."""
    return max(200, len(text) * tokens // tokens_of(text))


def tokens_sent(request: Request) -> int:
    return tokens_of(request.system) + tokens_for(request.tools) + sum(map(tokens_in, request.messages))


def with_estimates(usage: Usage, request: Request, written: int) -> Usage:
    """`usage`, with an estimate for each count that was not reported. `written` estimates the reply's tokens."""
    given, made = usage.input_tokens or tokens_sent(request), usage.output_tokens or written
    if (given, made) == (usage.input_tokens, usage.output_tokens):
        return usage
    return Usage(given, made, usage.dollars, estimated=True, unpriced=not usage.dollars)

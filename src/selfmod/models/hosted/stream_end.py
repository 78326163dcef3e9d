"""What both clients do when a stream has ended. Whether its reply is whole is decided in `runtime/run/`."""

from collections.abc import Iterable
from dataclasses import replace

from selfmod.core.messages import Request, ToolCall, Usage
from selfmod.core.tokens import BYTES_PER_TOKEN, with_estimates
from selfmod.models.hosted.retries import Transient


def stated_ending(name: str, reason: str | None) -> str:
    if not reason or reason in ("error", "failed"):
        raise Transient(f"The reply from {name} broke off before its end.")
    return reason


def with_arguments(calls: Iterable[ToolCall]) -> tuple[ToolCall, ...]:
    return tuple(call if call.arguments else replace(call, arguments="{}") for call in calls)


def tokens_used(request: Request, given: int, made: int, characters: int) -> Usage:
    """The tokens of one attempt, from those reported and the characters that it streamed."""
    if not (given or made or characters):
        return Usage()
    written = characters // BYTES_PER_TOKEN
    # Anthropic reports one token at the start, which stands if the stream breaks.
    return with_estimates(Usage(given, made if made > 1 or written < 10 else 0), request, written)

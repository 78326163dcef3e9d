"""Decides whether a stream that has ended holds a whole reply."""

from collections.abc import Sequence
from dataclasses import replace

from selfmod.core.errors import ModelError, Rejected
from selfmod.core.messages import ToolCall
from selfmod.models.hosted.patience import Transient


def whole_calls(name: str, reason: str | None, calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    """Raises unless the reply can be used. `reason` is why it ended, in the words of Chat Completions."""
    if reason == "content_filter":
        raise Rejected(f"{name} refused to answer, or its content filter stopped it. Reword the request.")
    if reason in (None, "error"):
        raise Transient(f"The reply from {name} broke off before its end.")
    if reason == "length" and not calls:
        raise ModelError(
            f"{name} reached its token limit before it finished its answer. "
            "Ask for a shorter one, or lower the thinking effort."
        )
    # A call that was cut before its first argument must not pass for a call without arguments.
    cut = calls[-1] if reason == "length" else None
    return tuple(
        call if call.arguments else replace(call, arguments="{" if call is cut else "{}") for call in calls
    )

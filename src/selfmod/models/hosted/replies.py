"""Decides whether a finished stream is a whole reply, and reads it."""

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_core import to_json

from selfmod.core.errors import ContextOverflow, ModelError
from selfmod.core.messages import Reply, ToolCall, Usage
from selfmod.models.hosted import native
from selfmod.models.hosted.patience import Transient


def read_reply(response: ModelResponse, name: str, maker: str, *, chat_completions: bool) -> Reply:
    reason = response.finish_reason
    stated = (response.provider_details or {}).get("finish_reason")
    if reason == "content_filter":
        raise ModelError(f"{name} refused to answer, or its content filter stopped it. Reword the request.")
    # For a Chat Completions stream that just ends, pydantic-ai makes up "stop". Only the stated reason tells.
    if reason == "error" or (not stated and (reason is None or chat_completions)):
        raise Transient(f"The reply from {name} broke off before its end.")
    if stated == "model_context_window_exceeded":
        raise ContextOverflow(f"The reply of {name} ran past the end of its context.")
    if reason == "length" and not response.tool_calls:
        raise ModelError(
            f"{name} reached its token limit before it finished its answer. "
            "Ask for a shorter one, or lower the thinking effort."
        )
    cut_part = response.parts[-1] if reason == "length" else None
    return Reply(
        text="".join(part.content for part in response.parts if isinstance(part, TextPart)),
        calls=tuple(_call(part, cut=part is cut_part) for part in response.tool_calls),
        usage=Usage(response.usage.input_tokens, response.usage.output_tokens, _dollars(response)),
        model=name,
        native=native.pack(response, maker),
    )


def _call(part: ToolCallPart, *, cut: bool) -> ToolCall:
    arguments = to_json(part.args).decode() if isinstance(part.args, dict) and part.args else part.args
    # A call that was cut before its first argument must not pass for a call without arguments.
    return ToolCall(part.tool_call_id, part.tool_name, str(arguments or ("{" if cut else "{}")))


def _dollars(response: ModelResponse) -> float:
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return 0.0

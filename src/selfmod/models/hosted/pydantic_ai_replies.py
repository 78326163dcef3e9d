"""Reads what pydantic-ai returns and raises."""

from copy import copy
from dataclasses import replace
from json import JSONDecodeError

from pydantic_ai import exceptions as raised
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_core import to_json

from selfmod.core.messages import Reply, Request, ToolCall, Usage
from selfmod.models.hosted import reasoning
from selfmod.models.hosted.failures import Fault, Kind
from selfmod.models.hosted.stream_end import stated_ending, tokens_used, with_arguments

_PASSING = (
    raised.ModelConnectionError,
    raised.ModelServerError,
    raised.ModelUnavailableError,
    raised.UnexpectedModelBehavior,
)
_KINDS: dict[type[Exception], Kind] = {
    raised.ModelContextWindowExceededError: "overflow",
    raised.ModelQuotaExceededError: "quota",
    raised.ModelAuthenticationError: "key",
    raised.ModelNotFoundError: "missing",
    raised.ModelRateLimitError: "rate",
    raised.ModelTimeoutError: "timeout",
    raised.ModelRequestRejectedError: "rejected",
    raised.ContentFilterError: "rejected",
    raised.UserError: "rejected",
    **dict.fromkeys(_PASSING, "passing"),
}


def read_reply(response: ModelResponse, name: str, maker: str, *, chat_completions: bool) -> Reply:
    reason, stated = response.finish_reason, (response.provider_details or {}).get("finish_reason")
    # For a Chat Completions stream that just ends, pydantic-ai makes up "stop". Only the stated reason tells.
    made_up = chat_completions and reason == "stop" and not stated
    # Its word for a reason that it knows is the same for all providers, but "error" stands for too many.
    ending = stated if reason == "error" and stated else reason or stated
    return Reply(
        text="".join(part.content for part in response.parts if isinstance(part, TextPart)),
        calls=with_arguments(map(_call, response.tool_calls)),
        model=name,
        native=reasoning.pack(response, maker),
        ending=stated_ending(name, None if made_up else ending),
    )


def _call(part: ToolCallPart) -> ToolCall:
    arguments = to_json(part.args).decode() if isinstance(part.args, dict) and part.args else part.args
    return ToolCall(part.tool_call_id, part.tool_name, str(arguments or ""))


def read_usage(request: Request, response: ModelResponse, characters: int) -> Usage:
    used = tokens_used(request, response.usage.input_tokens, response.usage.output_tokens, characters)
    if used.estimated:
        response.usage = copy(response.usage)
        response.usage.input_tokens, response.usage.output_tokens = used.input_tokens, used.output_tokens
    try:
        return replace(used, dollars=float(response.cost().total_price), unpriced=False)
    except (LookupError, ValueError):
        return replace(used, unpriced=bool(used.input_tokens))


def fault_of(error: Exception) -> Fault:
    garbled = isinstance(error.__cause__, JSONDecodeError | UnicodeDecodeError) or getattr(
        error, "in_stream", False
    )
    kind = next((kind for cls, kind in _KINDS.items() if isinstance(error, cls)), None)
    said = getattr(error, "body", None) or error
    if isinstance(error, raised.ModelConnectionError):
        kind, said = "unreachable" if error.phase == "connect" else kind, _root_cause(error)
    status, retry_after, nearest = (
        getattr(error, key, None) for key in ("status_code", "retry_after", "suggested_model_id")
    )
    return Fault(kind or ("passing" if garbled else "other"), said, status, retry_after, nearest)


def _root_cause(error: BaseException) -> str:
    """The SDKs say only "Connection error". The reason, such as a bad certificate, is further down."""
    return (error.__cause__ and _root_cause(error.__cause__)) or str(error)

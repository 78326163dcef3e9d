"""Reads what pydantic-ai returns and raises."""

from json import JSONDecodeError

from pydantic_ai import exceptions as raised
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_core import to_json

from selfmod.core.errors import ContextOverflow
from selfmod.core.messages import Reply, ToolCall, Usage
from selfmod.models.hosted import native
from selfmod.models.hosted.ending import whole_calls
from selfmod.models.hosted.failures import Fault, Kind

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
    raised.UserError: "rejected",
    **dict.fromkeys(_PASSING, "passing"),
}


def read_reply(response: ModelResponse, name: str, maker: str, *, chat_completions: bool) -> Reply:
    reason, stated = response.finish_reason, (response.provider_details or {}).get("finish_reason")
    if stated == "model_context_window_exceeded":
        raise ContextOverflow(f"The reply of {name} ran past the end of its context.")
    # For a Chat Completions stream that just ends, pydantic-ai makes up "stop". Only the stated reason tells.
    made_up = chat_completions and reason == "stop" and not stated
    return Reply(
        text="".join(part.content for part in response.parts if isinstance(part, TextPart)),
        calls=whole_calls(name, None if made_up else reason or stated, list(map(_call, response.tool_calls))),
        usage=Usage(response.usage.input_tokens, response.usage.output_tokens, _dollars(response)),
        model=name,
        native=native.pack(response, maker),
    )


def _call(part: ToolCallPart) -> ToolCall:
    arguments = to_json(part.args).decode() if isinstance(part.args, dict) and part.args else part.args
    return ToolCall(part.tool_call_id, part.tool_name, str(arguments or ""))


def _dollars(response: ModelResponse) -> float:
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return 0.0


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

"""`Reply.native`: what a provider needs back from a reply, beyond its text and calls.

It is the reply's outline, in JSON: thinking in full, and for text and calls only their places and item ids.
Their content always comes from the reply, so a redaction there leaves no second copy here.
"""

import json
from dataclasses import replace

from pydantic_ai.messages import ModelResponse, ModelResponsePart, TextPart, ThinkingPart, ToolCallPart
from pydantic_core import to_json

from selfmod.core.messages import Json

_QUOTING_DETAILS = ("annotations", "citations", "logprobs")
# Anthropic's record that it discarded outdated thinking. Without it, each later request is refused once.
_RESPONSE_DETAILS = ("input_transformations",)


def pack(response: ModelResponse, maker: str) -> str:
    """`maker` identifies the model and its address. The result is empty when nothing needs to go back."""
    outline: list[dict[str, Json]] = []
    end = 0
    for part in response.parts:
        if isinstance(part, TextPart):
            end += len(part.content)
            if part.content.strip():
                outline.append({"kind": "text", "end": end, **_identifiers(part)})
        elif isinstance(part, ToolCallPart):
            outline.append({"kind": "call", **_identifiers(part)})
        elif isinstance(part, ThinkingPart) and _wanted_back(part, response):
            signed = {"signature": part.signature} if part.signature else {}
            outline.append({"kind": "thinking", "content": part.content, **signed, **_identifiers(part)})
    # OpenAI refuses a reasoning item that nothing follows.
    while outline and outline[-1]["kind"] == "thinking":
        outline.pop()
    details = {
        key: value for key, value in (response.provider_details or {}).items() if key in _RESPONSE_DETAILS
    }
    if not details and not any(
        entry["kind"] == "thinking" or "provider_details" in entry for entry in outline
    ):
        return ""
    return to_json({"maker": maker, "parts": outline, **({"details": details} if details else {})}).decode()


def unpack(
    native: str, maker: str, provider: str, text: str, calls: list[ToolCallPart]
) -> ModelResponse | None:
    """The reply in its outline, or None if another model made that or the reply no longer fits it."""
    try:
        packed = json.loads(native)
        if packed["maker"] != maker:
            return None
        parts = _fill(packed["parts"], provider, text, calls)
    except (ValueError, LookupError, TypeError):
        return None
    return ModelResponse(parts, provider_name=provider, provider_details=packed.get("details"))


def _fill(
    outline: list[Json], provider: str, text: str, calls: list[ToolCallPart]
) -> list[ModelResponsePart]:
    # The last piece takes the rest, since a redaction changes the length.
    ends = [entry["end"] for entry in outline if entry["kind"] == "text"]
    pieces = [text[start:end] for start, end in zip([0, *ends], [*ends[:-1], None], strict=False)]
    if sum(entry["kind"] == "call" for entry in outline) != len(calls):
        raise ValueError("calls were added or removed")
    if any(bool(piece.strip()) != bool(ends) for piece in pieces):
        raise ValueError("text was added or removed")
    next_piece, next_call = iter(pieces), iter(calls)
    parts: list[ModelResponsePart] = []
    for entry in outline:
        identifiers = {
            "id": entry.get("id"),
            "provider_details": entry.get("provider_details"),
            "provider_name": provider,
        }
        if entry["kind"] == "text":
            parts.append(TextPart(next(next_piece), **identifiers))
        elif entry["kind"] == "call":
            parts.append(replace(next(next_call), **identifiers))
        else:
            parts.append(ThinkingPart(entry["content"], signature=entry.get("signature"), **identifiers))
    return parts


def _identifiers(part: TextPart | ToolCallPart | ThinkingPart) -> dict[str, Json]:
    details = {
        key: value for key, value in (part.provider_details or {}).items() if key not in _QUOTING_DETAILS
    }
    return {key: value for key, value in (("id", part.id), ("provider_details", details)) if value}


def _wanted_back(part: ThinkingPart, response: ModelResponse) -> bool:
    """Signed thinking always is. Chat Completions servers ask for their plain thinking only beside calls."""
    plain_field = part.id in ("reasoning", "reasoning_content")
    return bool(part.signature or part.provider_details or (plain_field and response.tool_calls))
